//! What Haskell code is about to do to its stack.
//!
//! Between two jumps the top of the stack is in flux: it may hold the function's arguments, the
//! frame that it is returning from, or part of one that it is building. The instructions ahead
//! tell which slots are the function's own.

use crate::arch::Arch;
use crate::arch::effect::{Effect, Flow, LONGEST_INSTRUCTION, Sum, Target};
use crate::arch::x86_64::X86_64;
use crate::space::Space;
use crate::sys::side_stack;

const MOST_INSTRUCTIONS: usize = 256;

/// A safe call is followed by one to `resumeThread`, and then `add $8, %rsp; mov %rax, %r13`.
const RESUMPTION: &[u8] = b"\x48\x83\xc4\x08\x49\x89\xc5";

/// Whether the thread is suspended at `ip`, so that the collector may run.
pub fn is_in_safe_call(space: &mut dyn Space, ip: u64) -> bool {
    let mut code = [0; 80];
    space.read_code(ip, &mut code);
    code.windows(RESUMPTION.len())
        .any(|bytes| bytes == RESUMPTION)
}

/// Whether two addresses could be in one function.
pub fn is_near(a: u64, b: u64) -> bool {
    a.abs_diff(b) < 1 << 20
}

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
    pub fn of(space: &mut dyn Space, ip: u64) -> Self {
        let mut future = Self::default();
        side_stack::run(|| future.follow(space, ip));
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

    fn follow(&mut self, space: &mut dyn Space, mut ip: u64) -> Option<()> {
        let decode = X86_64::INSTRUCTIONS?.decode;
        let mut moved = 0i64;
        for _ in 0..MOST_INSTRUCTIONS {
            let mut code = [0; LONGEST_INSTRUCTION];
            let count = space.read_code(ip, &mut code);
            let instruction = decode(&code[..count], ip)?;
            let mut loaded = None;
            for effect in instruction.effects {
                let in_stack = |sum: Sum| {
                    moved
                        .checked_add(sum.offset)
                        .filter(|_| (sum.base, sum.index) == (Some(X86_64::FP), None))
                };
                match effect {
                    Effect::Set {
                        to: X86_64::FP,
                        value,
                    } => moved = in_stack(value)?,
                    Effect::Load { to: X86_64::FP, .. } | Effect::Clobber(X86_64::FP) => {
                        return None;
                    }
                    Effect::Load { to, from, .. } => {
                        loaded = in_stack(from).map(|offset| (to, offset))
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
