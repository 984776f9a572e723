//! What differs between the processors on which Haskell frames are walked.

use crate::arch::{Arch, Slot};
use object::elf;

/// Both have little-endian words of this size.
pub const WORD: u64 = 8;
/// The room that `StgRun` leaves on the C stack, for Haskell code to spill registers.
pub const SPILL_AREA: u64 = 16384;

pub struct Abi {
    /// GHC's `Sp`.
    pub stack: Slot,
    /// GHC's `SpLim`, a fixed distance into the current chunk of the stack.
    pub limit: Slot,
    /// GHC's `BaseReg`.
    pub base: Slot,
    /// That of a C function's first argument.
    pub argument: Slot,
    /// How far Haskell code lowers the C stack for a call whose arguments fit in registers.
    pub call_area: u64,
    /// How far above the spill area `StgRun` has its return address, unless it aligns its frame.
    pub return_slot: u64,
    /// Part of the instruction with which it makes that area.
    pub reservation: &'static [u8],
}

impl Abi {
    #[inline]
    pub fn of<A: Arch>() -> Option<&'static Self> {
        match A::MACHINE {
            elf::EM_X86_64 => Some(&Self {
                stack: 6,
                limit: 15,
                base: 13,
                argument: 5,
                call_area: 8,
                return_slot: 48,
                reservation: b"\x40\0\0",
            }),
            elf::EM_AARCH64 => Some(&Self {
                stack: 20,
                limit: 28,
                base: 19,
                argument: 0,
                call_area: 16,
                return_slot: 168,
                reservation: b"\xff\x13\x40\xd1",
            }),
            _ => None,
        }
    }
}
