//! The registers that a call preserves and no walk follows. Only resuming a frame needs them.

use super::Ppc64le;
use crate::arch::{Arch, Dialect, Slot};

/// v20 to v31, f14 to f31, and the condition register once for each of its fields 2 to 4.
pub type Preserved = [u128; 33];

const FLOATS: usize = 12;
const CONDITIONS: usize = 30;

/// Reads unwind tables with each register's index in [`Preserved`] as its slot. The registers that
/// a frame can be found by share the slots past those.
pub const DIALECT: &Dialect = &Dialect {
    slot: |dwarf| match dwarf {
        97..=108 => Some(dwarf as Slot - 97),
        46..=63 => Some((dwarf - 46) as Slot + FLOATS as Slot),
        70..=72 => Some((dwarf - 70) as Slot + CONDITIONS as Slot),
        0..=31 => Some(33),
        65 => Some(34),
        _ => None,
    },
    ..*Ppc64le::DIALECT
};

/// Where a signal frame has a register, and which of the 128 bits there are its own.
///
/// # Safety
/// `r0` must be where the kernel saved that register.
pub unsafe fn in_signal_frame(r0: *mut usize, index: usize) -> (*mut u128, u128) {
    // SAFETY: 48 general and 33 floating-point words are followed by a pointer to the vectors.
    unsafe {
        match index {
            ..FLOATS => ((*r0.add(48 + 33) as *mut u128).add(20 + index), u128::MAX),
            FLOATS..CONDITIONS => (r0.add(48 + 14 + index - FLOATS).cast(), u64::MAX.into()),
            _ => (r0.add(38).cast(), 0xf0_0000 >> (4 * (index - CONDITIONS))),
        }
    }
}

#[inline(always)]
pub fn current() -> Preserved {
    let mut values = [0; _];
    // SAFETY: it writes only the array.
    unsafe {
        core::arch::asm!(
            ".irp number, 20, 21, 22, 23, 24, 25, 26, 27, 28, 29, 30, 31",
            "stvx \\number, 0, 4",
            "addi 4, 4, 16",
            ".endr",
            ".irp number, 14, 15, 16, 17, 18, 19, 20, 21, 22, 23, 24, 25, 26, 27, 28, 29, 30, 31",
            "stfd \\number, 16 * (\\number - 14)(4)",
            ".endr",
            "mfcr 5",
            ".irp field, 0, 1, 2",
            "stw 5, 288 + 16 * \\field(4)",
            ".endr",
            inout("r4") &raw mut values => _,
            out("r5") _,
        );
    }
    values
}

/// Goes on with these, and with r1 to r31 and the address as given. r13 stays the thread's.
///
/// # Safety
/// They must be those of a live frame, and the frames inside it must have nothing to drop.
#[unsafe(naked)]
pub unsafe extern "C" fn jump(values: &[u64; 33], preserved: &Preserved) -> ! {
    core::arch::naked_asm!(
        ".cfi_startproc",
        ".cfi_undefined 65",
        ".irp number, 20, 21, 22, 23, 24, 25, 26, 27, 28, 29, 30, 31",
        "lvx \\number, 0, 4",
        "addi 4, 4, 16",
        ".endr",
        ".irp number, 14, 15, 16, 17, 18, 19, 20, 21, 22, 23, 24, 25, 26, 27, 28, 29, 30, 31",
        "lfd \\number, 16 * (\\number - 14)(4)",
        "ld \\number, 8 * \\number(3)",
        ".endr",
        ".irp field, 0, 1, 2",
        "lwz 5, 288 + 16 * \\field(4)",
        "mtcrf 32 >> \\field, 5",
        ".endr",
        "ld 0, 256(3)",
        "mtctr 0",
        "mtlr 0",
        "ld 0, 8(3)",
        ".irp number, 2, 4, 5, 6, 7, 8, 9, 10, 11, 12, 3",
        "ld \\number, 8 * \\number(3)",
        ".endr",
        "mr 1, 0",
        "bctr",
        ".cfi_endproc",
    )
}
