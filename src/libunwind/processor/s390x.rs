//! IBM Z. The floating-point registers are not in DWARF's order, and `unw_context_t` is `ucontext_t`.

use super::preserving::{leave_through_kernel, recover_preserved};
use super::{ResumedFrame, bytes_at};
use core::ffi::{CStr, c_int, c_void};
use outwards::internals::arch::host::{self, get_context};
use outwards::internals::arch::{Arch, Host, Slot};
use outwards::internals::elf::Extent;
use outwards::internals::space::Space;
use outwards::internals::unwind::Position;

pub use host::{context_place, context_registers};
pub use in_context as in_signal_frame;

/// The processor's part of each symbol.
macro_rules! name {
    () => {
        "s390x"
    };
}
pub(crate) use name;

pub const CURSOR_WORDS: usize = 384;
pub const STATE_BYTES: usize = 256;
pub const EXCEPTION_SLOTS: u64 = 0b11;
pub const READ_ONLY_SLOTS: u64 = 1 << Host::SP;
pub const INVENTS_PROCEDURES: bool = true;

pub const REGISTER_NAMES: &[&CStr] = &[
    c"R0", c"R1", c"R2", c"R3", c"R4", c"R5", c"R6", c"R7", c"R8", c"R9", c"R10", c"R11", c"R12",
    c"R13", c"R14", c"R15", c"F0", c"F1", c"F2", c"F3", c"F4", c"F5", c"F6", c"F7", c"F8", c"F9",
    c"F10", c"F11", c"F12", c"F13", c"F14", c"F15", c"IP",
];
const F0: c_int = 16;
const IP: c_int = 32;
/// libunwind leaves out the 160 bytes by which DWARF's lies higher.
const CFA: c_int = 33;
/// DWARF's numbers for f0 to f15.
const FLOATS: [u16; 16] = [
    16, 20, 17, 21, 18, 22, 19, 23, 24, 28, 25, 29, 26, 30, 27, 31,
];

#[inline]
pub fn slot(number: c_int) -> Option<Slot> {
    match number {
        0..F0 => Some(number as Slot),
        IP => Some(Host::IP),
        CFA => Some(Host::SP),
        _ => None,
    }
}

pub fn number(slot: Slot) -> Option<c_int> {
    match slot {
        Host::IP => Some(IP),
        _ => Some(slot.into()).filter(|&number| number < F0),
    }
}

pub fn is_floating_point(number: c_int) -> bool {
    (F0..IP).contains(&number)
}

pub const HAS_FLOATS: bool = true;
pub const FLOAT_BYTES: usize = 8;
pub const PRESERVED: &[u16] = FLOATS.split_at(8).1;

pub fn float_register(number: c_int) -> Option<u16> {
    is_floating_point(number).then(|| FLOATS[(number - F0) as usize])
}

pub fn saved_size(_register: u16) -> u64 {
    8
}

/// r15 is followed by the access registers, and then as in the register set.
pub fn in_context(_: &mut dyn Space, saved_sp: u64, register: u16) -> Option<Extent> {
    let (_, place) = in_register_set(register)?;
    bytes_at(saved_sp, 8 + 16 * 4 + place.address as u16, 8)
}

/// The control register comes first.
pub fn in_register_set(register: u16) -> Option<(u32, Extent)> {
    let index = FLOATS.iter().position(|&each| each == register)?;
    Some((libc::NT_PRFPREG as u32, bytes_at(8, 8 * index as u16, 8)?))
}

pub fn is_plt_entry(code: &[u8]) -> bool {
    // larl %r1, slot; lg %r1, 0(%r1); br %r1
    matches!(code, [0xc0, 0x10, _, _, _, _, rest @ ..] if rest.starts_with(b"\xe3\x10\x10\0\0\x04\x07\xf1"))
}

/// # Safety
/// `frame` must be a live frame of this thread, and `trampoline` the last on the way to it.
pub unsafe fn resume(frame: &ResumedFrame, trampoline: Option<Position>) -> c_int {
    let current = || host::preserved_floats().map(|value| value.to_ne_bytes());
    let floats = recover_preserved(frame, current, &mut |_, _, _| {});
    // SAFETY: the caller's promise.
    unsafe {
        let mut registers = leave_through_kernel(trampoline, frame.registers, &floats);
        registers.set(1, registers.get(Host::IP));
        let values = core::array::from_fn(|slot| registers.get(slot as Slot).unwrap_or(0));
        host::jump(&values, &floats.map(|value| value.double()))
    }
}

#[unsafe(naked)]
#[unsafe(export_name = symbol!("_U", getcontext))]
unsafe extern "C" fn getcontext(context: *mut c_void) -> c_int {
    get_context!()
}
