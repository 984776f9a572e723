//! 32-bit Arm. The register numbers are DWARF's, and `unw_context_t` is r0 to r15.

use super::preserving::preserved_floats;
use super::resuming::{ResumedFrame, edit_signal_frame, saved_at};
use core::ffi::{CStr, c_int, c_void};
use outwards::internals::arch::host::{self, get_context};
use outwards::internals::arch::{Arch, Host, Registers, Slot};
use outwards::internals::unwind::{Position, RegisterLocation};

pub use super::no_floats::*;

/// The processor's part of each symbol.
macro_rules! name {
    () => {
        "arm"
    };
}
pub(crate) use name;

pub const CURSOR_WORDS: usize = 4096;
pub const STATE_BYTES: usize = 256;
pub const EXCEPTION_SLOTS: u64 = 0b11;
pub const READ_ONLY_SLOTS: u64 = 1 << Host::SP;
pub const INVENTS_PROCEDURES: bool = false;

pub const REGISTER_NAMES: &[&CStr] = &[
    c"r0", c"r1", c"r2", c"r3", c"r4", c"r5", c"r6", c"r7", c"r8", c"r9", c"r10", c"fp", c"ip",
    c"sp", c"lr", c"pc",
];
const LINK: Slot = 14;
const CFA: c_int = 288;

#[inline]
pub fn slot(number: c_int) -> Option<Slot> {
    match number {
        0..16 => Some(number as Slot),
        CFA => Some(Host::SP),
        _ => None,
    }
}

pub fn number(slot: Slot) -> Option<c_int> {
    (slot < 16).then_some(slot.into())
}

pub fn is_floating_point(number: c_int) -> bool {
    matches!(number, 64..128 | 192..200 | 256..288)
}

pub fn is_plt_entry(code: &[u8]) -> bool {
    // add ip, pc, high; add ip, ip, middle; ldr pc, [ip, low]!
    matches!(
        code,
        [
            _,
            _,
            0x8f,
            0xe2,
            _,
            _,
            0x8c,
            0xe2,
            _,
            0xf0..=0xff,
            0xbc,
            0xe5,
            ..
        ]
    )
}

/// # Safety
/// `context` must point to a `unw_context_t`.
pub unsafe fn context_place(context: *const c_void, slot: Slot) -> Option<*mut usize> {
    // SAFETY: the caller's promise.
    unsafe { host::context_place(host::context_around(context), slot) }
}

/// # Safety
/// `context` must point to a `unw_context_t`.
pub unsafe fn context_registers(context: *const c_void) -> Registers<Host> {
    // SAFETY: the caller's promise.
    unsafe { host::context_registers(host::context_around(context)) }
}

/// Whether the frame's code is Thumb, which the address says until a walk takes the bit off.
///
/// # Safety
/// The walk must have begun at a context.
unsafe fn is_thumb(frame: &ResumedFrame) -> bool {
    let original = match frame.ip_home {
        // SAFETY: the caller's promise.
        RegisterLocation::Register(Host::IP) => {
            unsafe { frame.context.cast::<u32>().add(15).read() }.into()
        }
        _ => frame.registers.get(LINK).unwrap_or(0),
    };
    (frame.position.ip | original) & 1 != 0
}

/// # Safety
/// `frame` must be a live frame of this thread, and `trampoline` the last on the way to it.
pub unsafe fn resume(frame: &ResumedFrame, trampoline: Option<Position>) -> c_int {
    let floats = preserved_floats(frame.position);
    let mut registers = frame.registers;
    // SAFETY: the caller's promise.
    unsafe {
        let mut is_thumb = is_thumb(frame);
        if let Some(trampoline) = trampoline {
            if let Some(pc) = saved_at(trampoline, Host::IP).filter(|_| !frame.position.is_exact) {
                leave_interrupted_code(pc, is_thumb, floats);
            }
            registers.set(Host::IP, registers.get(Host::IP).map(Host::code_address));
            registers = edit_signal_frame(trampoline, &registers);
            // In Arm code the trampoline's first instruction ends with this byte.
            is_thumb = (trampoline.ip as *const u8).add(3).read() != 0xe3;
        }
        let mut values =
            core::array::from_fn(|slot| registers.get(slot as Slot).unwrap_or(0) as u32);
        values[15] |= u32::from(is_thumb);
        host::jump(&values, &floats)
    }
}

/// Prepares a signal frame to return to a frame other than the interrupted one.
///
/// # Safety
/// `pc` must be where the kernel saved that register.
unsafe fn leave_interrupted_code(pc: *mut usize, is_thumb: bool, floats: [u64; 8]) {
    const THUMB: usize = 1 << 5;
    const IF_THEN: usize = 0x0600_fc00;
    const VFP_MAGIC: usize = 0x5646_5001;
    // SAFETY: the status register follows, and the first coprocessor record comes 140 bytes on.
    unsafe {
        let (status, record) = (pc.add(1), pc.byte_add(140));
        *status = *status & !(THUMB | IF_THEN) | if is_thumb { THUMB } else { 0 };
        if *record == VFP_MAGIC {
            record
                .byte_add(8 + 8 * 8)
                .cast::<[u64; 8]>()
                .write_unaligned(floats);
        }
    }
}

#[unsafe(naked)]
#[unsafe(export_name = symbol!("_U", getcontext))]
unsafe extern "C" fn getcontext(context: *mut c_void) -> c_int {
    get_context!()
}
