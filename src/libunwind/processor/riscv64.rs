//! 64-bit RISC-V. The register numbers are DWARF's, and `unw_context_t` is `ucontext_t`.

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
        "riscv"
    };
}
pub(crate) use name;

pub const CURSOR_WORDS: usize = 4096;
pub const STATE_BYTES: usize = 256;
pub const EXCEPTION_SLOTS: u64 = 0b1111 << 10;
pub const READ_ONLY_SLOTS: u64 = 1 << Host::SP;
pub const INVENTS_PROCEDURES: bool = true;

pub const REGISTER_NAMES: &[&CStr] = &[
    c"zero", c"ra", c"sp", c"gp", c"tp", c"t0", c"t1", c"t2", c"s0", c"s1", c"a0", c"a1", c"a2",
    c"a3", c"a4", c"a5", c"a6", c"a7", c"s2", c"s3", c"s4", c"s5", c"s6", c"s7", c"s8", c"s9",
    c"s10", c"s11", c"t3", c"t4", c"t5", c"t6", c"f0", c"f1", c"f2", c"f3", c"f4", c"f5", c"f6",
    c"f7", c"f8", c"f9", c"f10", c"f11", c"f12", c"f13", c"f14", c"f15", c"f16", c"f17", c"f18",
    c"f19", c"f20", c"f21", c"f22", c"f23", c"f24", c"f25", c"f26", c"f27", c"f28", c"f29", c"f30",
    c"f31", c"pc",
];
const F0: u16 = 32;
const PC: c_int = 64;

#[inline]
pub fn slot(number: c_int) -> Option<Slot> {
    match number {
        1..32 => Some(number as Slot),
        PC => Some(Host::IP),
        _ => None,
    }
}

pub fn number(slot: Slot) -> Option<c_int> {
    match slot {
        Host::IP => Some(PC),
        _ => (slot < 32).then_some(slot.into()),
    }
}

pub fn is_floating_point(number: c_int) -> bool {
    (F0.into()..PC).contains(&number)
}

pub const HAS_FLOATS: bool = true;
pub const FLOAT_BYTES: usize = 8;
pub const PRESERVED: &[u16] = &[40, 41, 50, 51, 52, 53, 54, 55, 56, 57, 58, 59];

pub fn float_register(number: c_int) -> Option<u16> {
    is_floating_point(number).then_some(number as u16)
}

pub fn saved_size(_register: u16) -> u64 {
    8
}

/// f0 follows x31.
pub fn in_context(_: &mut dyn Space, saved_sp: u64, register: u16) -> Option<Extent> {
    bytes_at(saved_sp, 8 * (register - u16::from(Host::SP)), 8)
}

pub fn in_register_set(register: u16) -> Option<(u32, Extent)> {
    Some((
        libc::NT_PRFPREG as u32,
        bytes_at(0, 8 * (register - F0), 8)?,
    ))
}

pub fn is_plt_entry(code: &[u8]) -> bool {
    // auipc t3, high; ld t3, low(t3); jalr t1, t3
    matches!(
        code,
        [0x17, _, _, _, 0x03, 0x3e, _, _, 0x67, 0x03, 0x0e, 0, ..]
    )
}

/// # Safety
/// `frame` must be a live frame of this thread, and `trampoline` the last on the way to it.
pub unsafe fn resume(frame: &ResumedFrame, trampoline: Option<Position>) -> c_int {
    let current = || host::preserved_floats().map(|value| value.to_ne_bytes());
    let floats = recover_preserved(frame, current, &mut |_, _, _| {});
    // SAFETY: the caller's promise.
    unsafe {
        let registers = leave_through_kernel(trampoline, frame.registers, &floats);
        let values = core::array::from_fn(|slot| registers.get(slot as Slot).unwrap_or(0));
        host::jump(&values, &floats.map(|value| value.double()))
    }
}

#[unsafe(naked)]
#[unsafe(export_name = symbol!("_U", getcontext))]
unsafe extern "C" fn getcontext(context: *mut c_void) -> c_int {
    get_context!()
}
