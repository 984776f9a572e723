//! 64-bit Arm. The register numbers are DWARF's, and `unw_context_t` begins like `ucontext_t`.

use super::preserving::{leave_through_kernel, preserved_floats};
use super::{ResumedFrame, bytes_at};
use crate::libunwind::abi::Float;
use core::ffi::{CStr, c_int};
use outwards::internals::arch::{Arch, Host, Slot, host};
use outwards::internals::elf::Extent;
use outwards::internals::space::{Space, read_word};
use outwards::internals::unwind::Position;

pub use host::{context_place, context_registers};

/// The processor's part of each symbol.
macro_rules! name {
    () => {
        "aarch64"
    };
}
pub(crate) use name;

pub const CURSOR_WORDS: usize = 250;
pub const STATE_BYTES: usize = 256;
pub const EXCEPTION_SLOTS: u64 = 0b1111;
pub const READ_ONLY_SLOTS: u64 = 1 << Host::SP;
pub const INVENTS_PROCEDURES: bool = false;

pub const REGISTER_NAMES: &[&CStr] = &[
    c"x0", c"x1", c"x2", c"x3", c"x4", c"x5", c"x6", c"x7", c"x8", c"x9", c"x10", c"x11", c"x12",
    c"x13", c"x14", c"x15", c"ip0", c"ip1", c"x18", c"x19", c"x20", c"x21", c"x22", c"x23", c"x24",
    c"x25", c"x26", c"x27", c"x28", c"fp", c"lr", c"sp", c"pc", c"pstate",
];

#[inline]
pub fn slot(number: c_int) -> Option<Slot> {
    (0..=32).contains(&number).then_some(number as Slot)
}

pub fn number(slot: Slot) -> Option<c_int> {
    (slot <= 32).then_some(slot.into())
}

pub fn is_floating_point(number: c_int) -> bool {
    (64..96).contains(&number)
}

pub const HAS_FLOATS: bool = true;
pub const FLOAT_BYTES: usize = 16;
pub const PRESERVED: &[u16] = &[72, 73, 74, 75, 76, 77, 78, 79];
const V0: u16 = 64;
/// From the stack pointer to the records that follow the general registers, and their headers' size.
const RECORDS: u16 = 32;
const HEADER: u16 = 16;

pub fn float_register(number: c_int) -> Option<u16> {
    is_floating_point(number).then_some(number as u16)
}

pub fn saved_size(_register: u16) -> u64 {
    8
}

/// The floating-point record comes first.
pub fn in_context(_: &mut dyn Space, saved_sp: u64, register: u16) -> Option<Extent> {
    bytes_at(saved_sp, RECORDS + HEADER + 16 * (register - V0), 16)
}

/// If SVE's record has the registers too, the kernel takes them back from there. Each record starts
/// with its kind and size.
pub fn in_signal_frame(space: &mut dyn Space, saved_sp: u64, register: u16) -> Option<Extent> {
    const SVE: u32 = 0x5356_4501;
    let mut record = saved_sp.wrapping_add(RECORDS.into());
    for _ in 0..8 {
        let header = read_word::<Host>(space, record)?;
        if header as u32 == SVE && header >> 32 > HEADER.into() {
            let length = read_word::<Host>(space, record.wrapping_add(8))? & 0xffff;
            return bytes_at(
                record.wrapping_add(length * u64::from(register - V0)),
                HEADER,
                16,
            );
        }
        record = record.wrapping_add(header >> 32);
    }
    in_context(space, saved_sp, register)
}

pub fn in_register_set(register: u16) -> Option<(u32, Extent)> {
    let place = bytes_at(0, 16 * (register - V0), 16)?;
    Some((libc::NT_PRFPREG as u32, place))
}

pub fn is_plt_entry(code: &[u8]) -> bool {
    // adrp x16, page; ldr x17, [x16, offset]; add x16, x16, offset; br x17
    matches!(
        code,
        [
            _,
            _,
            _,
            0x90 | 0xb0 | 0xd0 | 0xf0,
            0x11,
            _,
            _,
            0xf9,
            0x10,
            _,
            _,
            0x91,
            0x20,
            0x02,
            0x1f,
            0xd6,
            ..
        ]
    )
}

/// # Safety
/// `frame` must be a live frame of this thread, and `trampoline` the last on the way to it.
pub unsafe fn resume(frame: &ResumedFrame, trampoline: Option<Position>) -> c_int {
    let mut floats = preserved_floats(frame.position);
    for (value, written) in floats.iter_mut().zip(frame.written_floats) {
        *value = written.unwrap_or(*value);
    }
    let saved = floats.map(|value| Float::of(&value.to_ne_bytes()));
    // SAFETY: the caller's promise.
    unsafe {
        let registers = leave_through_kernel(trampoline, frame.registers, &saved);
        host::jump(
            &core::array::from_fn(|slot| registers.get(slot as Slot).unwrap_or(0)),
            &floats,
        )
    }
}

/// Each register's offset in `struct user_pt_regs`.
#[unsafe(no_mangle)]
static _UPT_reg_offset: [c_int; 98] = {
    let (mut offsets, mut number) = ([0; _], 0);
    while number < REGISTER_NAMES.len() {
        offsets[number] = 8 * number as c_int;
        number += 1;
    }
    offsets
};
