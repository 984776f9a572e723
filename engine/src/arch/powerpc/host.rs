//! The live registers of a PowerPC thread.

pub use super::preserved;
pub use crate::arch::live::{Caller, context_offset, context_place, context_registers};
use crate::arch::{Block, Slot};

pub const CALLER_SLOTS: [Slot; 18] = [
    14, 15, 16, 17, 18, 19, 20, 21, 22, 23, 24, 25, 26, 27, 28, 29, 30, 31,
];
pub const CONTEXT_REGISTERS: Block = match size_of::<usize>() {
    8 => Block::At(super::CONTEXT_64),
    _ => Block::Behind(super::CONTEXT_32),
};

/// See [`Caller`]. The function has one entry point, so it finds its own table of contents and
/// hands its caller's back.
///
/// Under the ELFv1 ABI it begins with the descriptor that [`crate::arch::naked`] calls for.
#[cfg(target_arch = "powerpc64")]
#[doc(hidden)]
#[macro_export]
macro_rules! __with_caller {
    ($target:path) => {
        core::arch::naked_asm!(
            #[cfg(target_abi = "elfv1")]
            ".quad 3f, .TOC.@tocbase, 0; .pushsection .text; .balign 4; 3:",
            ".cfi_startproc",
            "mflr 0",
            "std 0, 16(1)",
            "stdu 1, -272(1)",
            ".cfi_def_cfa_offset 272",
            ".cfi_offset 65, 16",
            "std 2, 112(1)",
            // A descriptor has replaced the caller's by now.
            #[cfg(not(target_abi = "elfv1"))]
            ".cfi_offset 2, -160",
            ".irp saved, 14, 15, 16, 17, 18, 19, 20, 21, 22, 23, 24, 25, 26, 27, 28, 29, 30, 31",
            "std \\saved, 8 + 8 * \\saved(1)",
            ".endr",
            "std 0, 264(1)",
            "bcl 20, 31, 2f",
            "2: mflr 2",
            "addis 2, 2, (.TOC. - 2b)@ha",
            "addi 2, 2, (.TOC. - 2b)@l",
            "mr 7, 6",
            "mr 6, 5",
            "mr 5, 4",
            "mr 4, 3",
            "addi 3, 1, 120",
            "bl {}",
            "nop",
            "ld 2, 112(1)",
            "ld 0, 288(1)",
            "mtlr 0",
            "addi 1, 1, 272",
            ".cfi_def_cfa_offset 0",
            ".cfi_restore 2",
            "blr",
            ".cfi_endproc",
            #[cfg(target_abi = "elfv1")]
            ".popsection",
            sym $target,
        )
    };
}

/// See [`Caller`].
#[cfg(target_arch = "powerpc")]
#[doc(hidden)]
#[macro_export]
macro_rules! __with_caller {
    ($target:path) => {
        core::arch::naked_asm!(
            ".cfi_startproc",
            "mflr 0",
            "stw 0, 4(1)",
            "stwu 1, -96(1)",
            ".cfi_def_cfa_offset 96",
            ".cfi_offset 65, 4",
            "stmw 14, 20(1)",
            "stw 0, 92(1)",
            "mr 7, 6",
            "mr 6, 5",
            "mr 5, 4",
            "mr 4, 3",
            "addi 3, 1, 20",
            "bl {}",
            "lwz 0, 100(1)",
            "mtlr 0",
            "addi 1, 1, 96",
            ".cfi_def_cfa_offset 0",
            "blr",
            ".cfi_endproc",
            sym $target,
        )
    };
}
pub use __with_caller as with_caller;
