//! 64-bit little-endian PowerPC. `unw_context_t` is `ucontext_t`.

use crate::arch::{Arch, Host, Slot, host};
use crate::capi::libunwind::abi::INVALID;
use crate::capi::libunwind::walk::Walk;
use crate::unwind::Position;
use core::ffi::{CStr, c_int};

pub use host::{context_offset, context_registers};

/// The processor's part of each symbol.
macro_rules! name {
    () => {
        "ppc64"
    };
}
pub(crate) use name;

pub const CURSOR_WORDS: usize = 280;
pub const STATE_BYTES: usize = 256;
pub const EXCEPTION_SLOTS: u64 = 0b1111 << 12;
pub const READ_ONLY_SLOTS: u64 = 1 << Host::SP;
pub const INVENTS_PROCEDURES: bool = false;

pub const REGISTER_NAMES: &[&CStr] = &{
    let general = [
        c"GPR0", c"GPR1", c"GPR2", c"GPR3", c"GPR4", c"GPR5", c"GPR6", c"GPR7", c"GPR8", c"GPR9",
        c"GPR10", c"GPR11", c"GPR12", c"GPR13", c"GPR14", c"GPR15", c"GPR16", c"GPR17", c"GPR18",
        c"GPR19", c"GPR20", c"GPR21", c"GPR22", c"GPR23", c"GPR24", c"GPR25", c"GPR26", c"GPR27",
        c"GPR28", c"GPR29", c"GPR30", c"GPR31",
    ];
    let mut names = [c"???"; NIP as usize + 1];
    names.split_at_mut(32).0.copy_from_slice(&general);
    (names[LR as usize], names[NIP as usize]) = (c"LR", c"NIP");
    names
};
const LR: c_int = 65;
const NIP: c_int = 114;

#[inline]
pub fn slot(number: c_int) -> Option<Slot> {
    match number {
        0..32 => Some(number as Slot),
        LR => Host::LINK,
        NIP => Some(Host::IP),
        _ => None,
    }
}

pub fn number(wanted: Slot) -> Option<c_int> {
    [wanted.into(), LR, NIP]
        .into_iter()
        .find(|&number| slot(number) == Some(wanted))
}

pub fn is_floating_point(number: c_int) -> bool {
    (32..64).contains(&number)
}

pub fn is_plt_entry(code: &[u8]) -> bool {
    // std r2, 24(r1); addis r12, r2, high or ld r12, low(r2)
    matches!(code, [0x18, 0, 0x41, 0xf8, _, _, 0x82, 0x3d | 0xe9, ..])
}

/// No walk follows the condition, floating-point and vector registers that calls preserve.
pub unsafe fn resume(_: &mut Walk, _: Option<Position>) -> c_int {
    INVALID
}
