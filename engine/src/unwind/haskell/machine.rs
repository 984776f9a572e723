//! Runs a few instructions that have no branch among them, on values that may be unknown.

use crate::arch::effect::{Effect, Flow, InstructionSet, LONGEST_INSTRUCTION, Reg, SCRATCH, Sum};
use crate::space::Space;

/// No register that is wanted here holds 0, so that stands for an unknown value.
const UNKNOWN: u64 = 0;

/// `and $imm8, %rsp`
const ALIGNS_STACK: [u8; 3] = *b"\x48\x83\xe4";

pub struct Machine {
    pub set: &'static InstructionSet,
    ip: u64,
    values: [u64; SCRATCH as usize + 1],
}

impl Machine {
    pub fn new(set: &'static InstructionSet, ip: u64) -> Self {
        let values = [UNKNOWN; _];
        Self { set, ip, values }
    }

    pub fn get(&self, register: Reg) -> Option<u64> {
        let value = self.values.get(usize::from(register));
        value.copied().filter(|&value| value != UNKNOWN)
    }

    pub fn put(&mut self, register: Reg, value: Option<u64>) {
        if let Some(place) = self.values.get_mut(usize::from(register)) {
            *place = value.unwrap_or(UNKNOWN);
        }
    }

    fn sum(&self, sum: Sum) -> Option<u64> {
        let base = sum.base.map_or(Some(0), |base| self.get(base))?;
        (sum.index.is_none()).then_some(base.wrapping_add_signed(sum.offset))
    }

    /// Runs one instruction, and moves to the one after it whatever its flow. Only the stack is
    /// read, and nothing is written: `stored` is told of each known value and its address.
    #[inline(never)]
    pub fn step(
        &mut self,
        space: &mut dyn Space,
        stored: &mut dyn FnMut(u64, u64),
    ) -> Option<Flow> {
        let mut code = [0; LONGEST_INSTRUCTION];
        let count = space.read_code(self.ip, &mut code);
        let decoded = (self.set.decode)(&code[..count], self.ip);
        let (instruction, sp) = (decoded.as_ref()?, self.set.stack_pointer);
        for &effect in &instruction.effects {
            match effect {
                Effect::Set { to, value } => self.put(to, self.sum(value)),
                Effect::Load { to, from, width } => {
                    let address = self.sum(from).filter(|_| from.base == Some(sp));
                    let mut word = [0; 8];
                    let is_read =
                        width.bytes == 8 && address.is_some_and(|it| space.read(it, &mut word));
                    self.put(to, is_read.then_some(u64::from_le_bytes(word)));
                }
                Effect::Store { to, value } => {
                    if let (Some(value), Some(to)) =
                        (value.and_then(|it| self.get(it)), self.sum(to))
                    {
                        stored(value, to);
                    }
                }
                Effect::Clobber(to) if to == sp && code.starts_with(&ALIGNS_STACK) => {
                    self.put(sp, self.get(sp).map(|it| it & code[3] as i8 as u64));
                }
                Effect::Clobber(to) | Effect::ExtendSign(to) => self.put(to, None),
                Effect::Several { .. } | Effect::Compare(..) => {}
            }
        }
        self.ip = self.ip.wrapping_add(instruction.length.into());
        Some(instruction.flow)
    }
}
