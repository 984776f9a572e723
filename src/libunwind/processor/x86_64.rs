//! x86-64. The register numbers are DWARF's, and `unw_context_t` is `ucontext_t`.

use super::resuming::ResumedFrame;
use super::shadow_stack;
use core::ffi::{CStr, c_int, c_void};
use outwards::internals::arch::host::{self, get_context};
use outwards::internals::arch::{Arch, Host, Slot};
use outwards::internals::unwind::Position;

pub use super::no_floats::*;
pub use host::{context_place, context_registers};

/// The processor's part of each symbol.
macro_rules! name {
    () => {
        "x86_64"
    };
}
pub(crate) use name;

/// The size of `unw_cursor_t`.
pub const CURSOR_WORDS: usize = 127;
/// The size of a register state. Clients reuse the memory of one for another.
pub const STATE_BYTES: usize = 184;
/// The slots that carry an exception to its landing pad, as a mask. Writing one changes the
/// cursor alone.
pub const EXCEPTION_SLOTS: u64 = 0b11;
/// The slots that cannot be written, as a mask.
pub const READ_ONLY_SLOTS: u64 = 1 << Host::SP;
/// Whether `unw_get_proc_info` makes up a procedure of one byte where it knows of none.
pub const INVENTS_PROCEDURES: bool = true;

/// By register number.
pub const REGISTER_NAMES: &[&CStr] = &[
    c"RAX", c"RDX", c"RCX", c"RBX", c"RSI", c"RDI", c"RBP", c"RSP", c"R8", c"R9", c"R10", c"R11",
    c"R12", c"R13", c"R14", c"R15", c"RIP",
];
const CFA: c_int = 17;

/// The slot of a register number.
#[inline]
pub fn slot(number: c_int) -> Option<Slot> {
    match number {
        0..CFA => Some(number as Slot),
        CFA => Some(Host::SP),
        _ => None,
    }
}

/// The register number of a slot.
pub fn number(slot: Slot) -> Option<c_int> {
    Some(slot.into()).filter(|&number| number < CFA)
}

pub fn is_floating_point(_number: c_int) -> bool {
    false
}

/// Whether these instructions begin an entry of a lazy procedure linkage table.
pub fn is_plt_entry(code: &[u8]) -> bool {
    // jmp *slot(%rip); push $index; jmp resolver
    matches!(code, [0xff, 0x25, _, _, _, _, 0x68, _, _, _, _, 0xe9, ..])
}

/// Goes on in `frame`, through the kernel if there is a trampoline. Returns only an error.
///
/// # Safety
/// `frame` must be a live frame of this thread, and `trampoline` the last on the way to it.
pub unsafe fn resume(frame: &ResumedFrame, trampoline: Option<Position>) -> c_int {
    let registers = frame.registers;
    // SAFETY: the caller's promise.
    unsafe {
        match trampoline {
            _ if host::shadow_stack_pointer() != 0 => {
                shadow_stack::resume(registers, frame.position.sp, trampoline.is_some())
            }
            Some(trampoline) => host::return_from_signal(trampoline.sp, &registers),
            None => host::jump(&registers),
        }
    }
}

#[unsafe(naked)]
#[unsafe(export_name = symbol!("_U", getcontext))]
unsafe extern "C" fn getcontext(context: *mut c_void) -> c_int {
    get_context!()
}

export! {
    ["_U"] fn setcontext(context: *const c_void) -> c_int {
        // SAFETY: the client gives a context whose frame is still live.
        unsafe {
            let registers = host::enter_context(context);
            match (host::shadow_stack_pointer(), registers.get(Host::SP)) {
                (1.., Some(sp)) => shadow_stack::resume(registers, sp, false),
                _ => host::jump(&registers),
            }
        }
    }
}

/// Each register's offset in `struct user`.
#[unsafe(no_mangle)]
static _UPT_reg_offset: [c_int; 17] = [
    80, 96, 88, 40, 104, 112, 32, 152, 72, 64, 56, 48, 24, 16, 8, 0, 128,
];

/// The bits of a return address that hold its signature.
#[unsafe(no_mangle)]
extern "C" fn _UPT_ptrauth_insn_mask(_space: *const c_void, _traced: *mut c_void) -> usize {
    0
}
