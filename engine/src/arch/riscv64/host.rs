//! The live registers of a RISC-V thread.

pub use crate::arch::live::{Caller, context_offset, context_place, context_registers};
use crate::arch::{Block, Slot};
use crate::sys::syscall::auxiliary;

/// s1 to s11, then s0.
pub const CALLER_SLOTS: [Slot; 12] = [9, 18, 19, 20, 21, 22, 23, 24, 25, 26, 27, 8];
pub const CONTEXT_REGISTERS: Block = Block::At(super::CONTEXT_PC);

/// See [`Caller`].
#[doc(hidden)]
#[macro_export]
macro_rules! __with_caller {
    ($target:path) => {
        core::arch::naked_asm!(
            ".cfi_startproc",
            "addi sp, sp, -112",
            ".cfi_def_cfa_offset 112",
            ".irp number, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11",
            "sd s\\number, 8 * \\number(sp)",
            ".endr",
            "sd s0, 96(sp)",
            "sd ra, 104(sp)",
            ".cfi_offset ra, -8",
            "mv a4, a3",
            "mv a3, a2",
            "mv a2, a1",
            "mv a1, a0",
            "addi a0, sp, 8",
            "call {}",
            "ld ra, 104(sp)",
            ".cfi_restore ra",
            "addi sp, sp, 112",
            ".cfi_def_cfa_offset 0",
            "ret",
            ".cfi_endproc",
            sym $target,
        )
    };
}
pub use __with_caller as with_caller;

/// vlenb, if the processor has vectors.
pub fn vector_length() -> Option<u64> {
    const HWCAP_V: usize = 1 << (b'V' - b'A');
    (auxiliary(libc::AT_HWCAP) & HWCAP_V != 0).then(|| {
        let vlenb;
        // SAFETY: the processor has the register, and reading it changes only the output.
        unsafe { core::arch::asm!("csrr {}, 0xc22", out(reg) vlenb, options(nomem, nostack)) };
        vlenb
    })
}

/// The body of a naked function that stores its caller's general and preserved floating-point
/// registers in the `ucontext_t` that it is given, and returns 0. It makes no system call.
#[doc(hidden)]
#[macro_export]
macro_rules! __get_context {
    () => {
        core::arch::naked_asm!(
            ".cfi_startproc",
            ".option push",
            ".option arch, +d",
            "sd ra, 176(a0)",
            ".irp number, 1, 2, 3, 4, 5, 6, 7, 8, 9, 11, 12, 13, 14, 15, 16, 17, 18, 19, 20, 21, 22, 23, 24, 25, 26, 27, 28, 29, 30, 31",
            "sd x\\number, 176 + 8 * \\number(a0)",
            ".endr",
            "sd zero, 176 + 8 * 10(a0)",
            ".irp number, 8, 9, 18, 19, 20, 21, 22, 23, 24, 25, 26, 27",
            "fsd f\\number, 432 + 8 * \\number(a0)",
            ".endr",
            "li a0, 0",
            "ret",
            ".option pop",
            ".cfi_endproc",
        )
    };
}
pub use __get_context as get_context;

/// fs0 to fs11.
#[inline(always)]
pub fn preserved_floats() -> [u64; 12] {
    let mut values = [0; _];
    // SAFETY: it writes only the array.
    unsafe {
        core::arch::asm!(
            ".irp number, 0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11",
            "fsd fs\\number, 8 * \\number({})",
            ".endr",
            in(reg) &raw mut values,
        );
    }
    values
}

/// Goes on with pc, x1 to x31 and fs0 to fs11 as given. gp and tp stay the thread's, and t1 and t2
/// are scratch.
///
/// # Safety
/// They must be those of a live frame, and the frames inside it must have nothing to drop.
#[unsafe(naked)]
pub unsafe extern "C" fn jump(values: &[u64; 32], floats: &[u64; 12]) -> ! {
    core::arch::naked_asm!(
        ".cfi_startproc",
        ".cfi_undefined ra",
        ".option push",
        ".option arch, +d",
        ".irp number, 0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11",
        "fld fs\\number, 8 * \\number(a1)",
        ".endr",
        ".option pop",
        "ld t1, 0(a0)",
        "ld t2, 16(a0)",
        ".irp number, 1, 5, 8, 9, 11, 12, 13, 14, 15, 16, 17, 18, 19, 20, 21, 22, 23, 24, 25, 26, 27, 28, 29, 30, 31, 10",
        "ld x\\number, 8 * \\number(a0)",
        ".endr",
        "mv sp, t2",
        "jr t1",
        ".cfi_endproc",
    )
}
