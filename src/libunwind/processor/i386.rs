//! 32-bit x86. The register numbers are not in DWARF's order, and `unw_context_t` is `ucontext_t`.

use super::bytes_at;
use super::resuming::{ResumedFrame, edit_signal_frame};
use core::ffi::{CStr, c_int, c_void};
use outwards::internals::arch::host::{self, get_context};
use outwards::internals::arch::{Arch, Host, Slot};
use outwards::internals::elf::Extent;
use outwards::internals::space::{Space, read_word};
use outwards::internals::unwind::Position;

pub use host::{context_place, context_registers};
pub use in_context as in_signal_frame;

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

pub const HAS_FLOATS: bool = true;
pub const FLOAT_BYTES: usize = 16;
pub const PRESERVED: &[u16] = &[];

/// No table tells of these, so libunwind's numbers serve.
pub fn float_register(number: c_int) -> Option<u16> {
    is_floating_point(number).then_some(number as u16)
}

pub fn saved_size(_register: u16) -> u64 {
    0
}

/// `fpregs` points to what `fsave` stores, and to what `fxsave` stores after that.
pub fn in_context(space: &mut dyn Space, saved_sp: u64, register: u16) -> Option<Extent> {
    let state = read_word::<Host>(space, saved_sp.wrapping_add(48)).filter(|&it| it != 0)?;
    let (kind, place) = in_register_set(register)?;
    let start = if kind == NT_PRXFPREG { 112 } else { 0 };
    bytes_at(state, start + place.address as u16, place.size)
}

const NT_PRXFPREG: u32 = 0x46e6_2b7f;

pub fn in_register_set(register: u16) -> Option<(u32, Extent)> {
    Some(match register {
        11..19 => (
            libc::NT_PRFPREG as u32,
            bytes_at(28, 10 * (register - 11), 10)?,
        ),
        27..43 => (NT_PRXFPREG, bytes_at(160, 8 * (register - 27), 8)?),
        _ => (NT_PRXFPREG, bytes_at(160, 16 * (register - 53), 16)?),
    })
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
