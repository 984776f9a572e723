//! The live registers of a RISC-V thread.

pub use crate::arch::live::{Caller, context_offset, context_registers};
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
