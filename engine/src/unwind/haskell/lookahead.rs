//! What Haskell code is about to do to its stack.
//!
//! Between two jumps the top of the stack is in flux: it may hold the function's arguments, the
//! frame that it is returning from, or part of one that it is building. The instructions ahead
//! tell which slots are the function's own.

use super::abi::Abi;
use crate::arch::effect::{Effect, Flow, InstructionSet, LONGEST_INSTRUCTION, Sum, Target};
use crate::space::Space;
use crate::sys::side_stack;

const MOST_INSTRUCTIONS: usize = 256;

/// Offsets are in bytes from the present stack pointer.
#[derive(Default)]
pub struct PendingStackEffects {
    /// Everything below this is popped.
    popped: u64,
    /// A bit for each of the first words, set if it is overwritten.
    overwritten: u128,
    /// The slot through which the path returns, if it ends so.
    returns_through: Option<u64>,
}

impl PendingStackEffects {
    /// Follows one path, up to the first indirect jump: no other leads into a caller's code.
    pub fn of(space: &mut dyn Space, set: &InstructionSet, abi: &Abi, ip: u64) -> Self {
        let mut future = Self::default();
        side_stack::run(|| future.follow(space, set, abi, ip));
        future
    }

    /// Whether the slot at `offset` outlasts the function.
    pub fn keeps(&self, offset: u64) -> bool {
        offset >= self.popped && self.overwritten & bit(offset) == 0
    }

    /// The caller's frame, if the function is seen to return to it.
    pub fn return_slot(&self) -> Option<u64> {
        self.returns_through.filter(|&offset| self.keeps(offset))
    }

    fn follow(
        &mut self,
        space: &mut dyn Space,
        set: &InstructionSet,
        abi: &Abi,
        mut ip: u64,
    ) -> Option<()> {
        let (mut moved, mut loaded) = (0i64, None);
        for _ in 0..MOST_INSTRUCTIONS {
            let mut code = [0; LONGEST_INSTRUCTION];
            let count = space.read_code(ip, &mut code);
            let instruction = (set.decode)(&code[..count], ip)?;
            for effect in instruction.effects {
                let in_stack = |sum: Sum| {
                    moved
                        .checked_add(sum.offset)
                        .filter(|_| (sum.base, sum.index) == (Some(abi.stack), None))
                };
                match effect {
                    Effect::Set { to, value } if to == abi.stack => moved = in_stack(value)?,
                    Effect::Load { to, .. } | Effect::Clobber(to) if to == abi.stack => {
                        return None;
                    }
                    Effect::Load { to, from, .. } => {
                        loaded = in_stack(from).map(|offset| (to, offset))
                    }
                    Effect::Set { to, .. } | Effect::Clobber(to) => {
                        loaded = loaded.filter(|&(register, _)| register != to)
                    }
                    Effect::Store { to, .. } => {
                        self.overwritten |= in_stack(to).map_or(0, |offset| bit(offset as u64))
                    }
                    _ => {}
                }
                self.popped = self.popped.max(moved.max(0) as u64);
            }
            ip = match instruction.flow {
                Flow::Jump(Target::Address(target)) => target,
                Flow::Jump(Target::Register(register)) => {
                    let is_return = loaded == Some((register, moved));
                    self.returns_through = u64::try_from(moved).ok().filter(|_| is_return);
                    break;
                }
                Flow::Return { .. } | Flow::Trap => break,
                _ => ip.wrapping_add(instruction.length.into()),
            };
        }
        Some(())
    }
}

fn bit(offset: u64) -> u128 {
    u32::try_from(offset / 8)
        .ok()
        .and_then(|word| 1u128.checked_shl(word))
        .unwrap_or(0)
}
