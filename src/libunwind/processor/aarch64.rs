//! 64-bit Arm. The register numbers are DWARF's, and `unw_context_t` begins like `ucontext_t`.

use super::resuming::{ResumedFrame, edit_signal_frame, preserved_floats};
use core::ffi::{CStr, c_int};
use outwards::internals::arch::{Arch, Host, Slot, host};
use outwards::internals::unwind::Position;

pub use host::{context_offset, context_registers};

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
    let floats = preserved_floats(frame.position);
    let mut registers = frame.registers;
    // SAFETY: the caller's promise.
    unsafe {
        if let Some(trampoline) = trampoline {
            store_floats(trampoline.sp, &floats);
            registers = edit_signal_frame(trampoline, &registers);
        }
        host::jump(
            &core::array::from_fn(|slot| registers.get(slot as Slot).unwrap_or(0)),
            &floats,
        )
    }
}

/// Writes d8 to d15 into each record of a signal frame that has the vector registers.
///
/// # Safety
/// `sp` must be the stack pointer of a live trampoline.
unsafe fn store_floats(sp: u64, floats: &[u64; 8]) {
    const FIRST_RECORD: usize = 128 + 464;
    const HEADER: usize = 16;
    const FPSIMD: u32 = 0x4650_8001;
    const SVE: u32 = 0x5356_4501;
    let mut record = (sp as *mut u32).wrapping_byte_add(FIRST_RECORD);
    // SAFETY: each record starts with its kind and size, and the last has a size of 0.
    unsafe {
        while let size @ 1.. = *record.add(1) as usize {
            let stride = match *record {
                FPSIMD => Some(16),
                SVE if size > HEADER => Some(*record.add(2) as u16 as usize),
                _ => None,
            };
            for (number, &value) in (8..).zip(floats) {
                if let Some(stride) = stride {
                    record
                        .byte_add(HEADER + number * stride)
                        .cast::<u64>()
                        .write(value);
                }
            }
            record = record.byte_add(size);
        }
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
