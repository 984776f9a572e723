//! 32-bit x86. The register numbers are not in DWARF's order, and `unw_context_t` is `ucontext_t`.

use super::resuming::{ResumedFrame, edit_signal_frame};
use core::ffi::{CStr, c_int, c_void};
use outwards::internals::arch::host::{self, get_context};
use outwards::internals::arch::{Arch, Host, Slot};
use outwards::internals::unwind::Position;

pub use host::{context_offset, context_registers};

/// The processor's part of each symbol.
macro_rules! name {
    () => {
        "x86"
    };
}
pub(crate) use name;

pub const CURSOR_WORDS: usize = 127;
pub const STATE_BYTES: usize = 96;
pub const EXCEPTION_SLOTS: u64 = 0b101;
pub const READ_ONLY_SLOTS: u64 = 1 << Host::SP;
pub const INVENTS_PROCEDURES: bool = true;

pub const REGISTER_NAMES: &[&CStr] = &[
    c"eax", c"edx", c"ecx", c"ebx", c"esi", c"edi", c"ebp", c"esp", c"eip", c"eflags", c"trapno",
];
/// By register number.
const SLOTS: [Slot; 9] = [0, 2, 1, 3, 6, 7, 5, 4, 8];
const CFA: c_int = 52;

#[inline]
pub fn slot(number: c_int) -> Option<Slot> {
    let general = SLOTS.get(number as usize).copied();
    general.or((number == CFA).then_some(Host::SP))
}

pub fn number(slot: Slot) -> Option<c_int> {
    (0..)
        .zip(SLOTS)
        .find_map(|(number, each)| (each == slot).then_some(number))
}

pub fn is_floating_point(number: c_int) -> bool {
    matches!(number, 11..19 | 27..43 | 53..61)
}

pub fn is_plt_entry(code: &[u8]) -> bool {
    // jmp *slot or *slot(%ebx); push $index; jmp resolver
    matches!(
        code,
        [0xff, 0x25 | 0xa3, _, _, _, _, 0x68, _, _, _, _, 0xe9, ..]
    )
}

/// # Safety
/// `frame` must be a live frame of this thread, and `trampoline` the last on the way to it.
pub unsafe fn resume(frame: &ResumedFrame, trampoline: Option<Position>) -> c_int {
    let own = frame.registers;
    // SAFETY: the caller's promise.
    unsafe {
        let registers = trampoline.map_or(own, |at| edit_signal_frame(at, &own));
        host::jump(&core::array::from_fn(|slot| {
            registers.get(slot as Slot).unwrap_or(0) as u32
        }))
    }
}

#[unsafe(naked)]
#[unsafe(export_name = symbol!("_U", getcontext))]
unsafe extern "C" fn getcontext(context: *mut c_void) -> c_int {
    get_context!()
}
