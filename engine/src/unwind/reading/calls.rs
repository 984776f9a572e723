//! What the instruction before a return address says. These checks run at each use of an inferred
//! rule, on the caller's stack, so they allocate nothing and keep their frames small.

use super::code::ReadBytes;
use crate::arch::effect::{
    Effect, Flow, Instruction, InstructionSet, LONGEST_INSTRUCTION, Sum, Target,
};
use crate::arch::{Arch, Registers};
use crate::space::{Space, read_word, return_address};
use crate::unwind::Frame;

/// Memory is readable or not in aligned blocks of at least this size.
const PAGE: u64 = 4096;

/// Whether a call instruction ends at `address`. `None` if this processor's cannot be read.
pub fn follows_call<A: Arch>(space: &mut dyn Space, address: u64) -> Option<bool> {
    let read = &mut |at, into: &mut [u8]| space.read_code(at, into);
    Some(
        PrecedingBytes::read(A::instructions(read, address)?, read, address)
            .any_call(&mut |_| true),
    )
}

/// Where the call that ends at `address` leads, if it is a direct one.
pub fn direct_callee<A: Arch>(space: &mut dyn Space, address: u64) -> Option<u64> {
    let read = &mut |at, into: &mut [u8]| space.read_code(at, into);
    let mut callee = None;
    PrecedingBytes::read(A::instructions(read, address)?, read, address).any_call(&mut |call| {
        if let Flow::Call(Target::Address(target)) = call.flow {
            callee = Some(target);
        }
        true
    });
    callee
}

/// Whether the code at `address` begins by taking its stack pointer from another register, as that
/// to which `makecontext` makes a function return does.
#[inline(never)]
pub fn changes_stack<A: Arch>(space: &mut dyn Space, address: u64) -> bool {
    let mut code = [0; 2 * LONGEST_INSTRUCTION];
    let count = space.read_code(address, &mut code);
    let mut offset = 0;
    // The first may be a landing pad.
    (0..2).any(|_| {
        let decoded = A::INSTRUCTIONS.and_then(|set| (set.decode)(code.get(offset..count)?, 0));
        decoded.is_some_and(|instruction| {
            offset += usize::from(instruction.length);
            matches!(instruction.effects[..], [Effect::Set { to, value }]
                if to == A::SP && value != Sum::of(A::SP, value.offset))
        })
    })
}

/// Where a frame returns to, if it is at its function's first instruction.
pub fn return_address_at_entry<A: Arch>(space: &mut dyn Space, frame: &Frame<A>) -> Option<u64> {
    match A::LINK {
        Some(link) => Some(return_address::<A>(space, frame.registers.get(link)?)),
        None => read_word::<A>(space, frame.position().sp),
    }
}

/// Whether the call that ends at `address` leads to `callee`, given the registers just after it.
pub fn leads_to<A: Arch>(
    space: &mut dyn Space,
    address: u64,
    registers: &Registers<A>,
    callee: u64,
) -> bool {
    let Some(set) = A::instructions(&mut |at, into| space.read_code(at, into), address) else {
        return false;
    };
    let before_call = |register| {
        let pushed = register == A::SP && set.link.is_none();
        Some(
            registers
                .get(register)?
                .wrapping_add(if pushed { A::WORD.into() } else { 0 }),
        )
    };
    let evaluate = |sum: Sum| {
        let base = sum.base.map_or(Some(0), before_call)?;
        let (index, scale) = sum.index.map_or(Some((0, 0)), |(index, scale)| {
            Some((before_call(index)?, scale))
        })?;
        let scaled = index.wrapping_mul(scale as u64);
        Some(A::wrap(
            base.wrapping_add(scaled).wrapping_add_signed(sum.offset),
        ))
    };
    let before = PrecedingBytes::read(set, &mut |at, into| space.read_code(at, into), address);
    before.any_call(&mut |call| {
        let target = match (call.flow, &call.effects[..]) {
            (Flow::Call(Target::Address(target)), _) => Some(target),
            (Flow::Call(Target::Register(register)), []) => before_call(register),
            (_, &[Effect::Load { from, .. }]) => {
                evaluate(from).and_then(|slot| read_word::<A>(space, slot))
            }
            _ => None,
        };
        target == Some(callee)
    })
}

/// The bytes before an address, as many as a call can have.
pub(super) struct PrecedingBytes {
    set: &'static InstructionSet,
    end: u64,
    count: usize,
    bytes: [u8; LONGEST_INSTRUCTION],
}

impl PrecedingBytes {
    pub(super) fn read(set: &'static InstructionSet, read: ReadBytes, end: u64) -> Self {
        let mut bytes = [0; _];
        let longest = u64::from(set.longest_call).min(end);
        let in_page = longest.min(end.wrapping_sub(1) % PAGE + 1);
        let is_readable =
            |&count: &u64| read(end - count, &mut bytes[..count as usize]) as u64 == count;
        let count = [longest, in_page]
            .into_iter()
            .find(is_readable)
            .unwrap_or(0) as usize;
        Self {
            set,
            end,
            count,
            bytes,
        }
    }

    /// Whether some of the last bytes are a call that is accepted. Several lengths may decode.
    #[inline(never)]
    pub(super) fn any_call(&self, accept: &mut dyn FnMut(&Instruction) -> bool) -> bool {
        /// The length of the commonest call on x86, which is tried first.
        const DIRECT: usize = 5;
        let lengths = (1..=self.count.min(DIRECT))
            .rev()
            .chain(DIRECT + 1..=self.count);
        lengths
            .filter(|length| length.is_multiple_of(self.set.alignment.into()))
            .filter(|length| (self.set.may_be_call)(&self.bytes[self.count - length..self.count]))
            .any(|length| {
                let bytes = &self.bytes[self.count - length..self.count];
                (self.set.decode)(bytes, self.end - length as u64)
                    .as_ref()
                    .is_some_and(|call| {
                        usize::from(call.length) == length
                            && matches!(call.flow, Flow::Call(_))
                            && accept(call)
                    })
            })
    }
}
