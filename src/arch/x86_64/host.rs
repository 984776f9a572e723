//! The live registers of an x86-64 thread.

pub use crate::arch::live::{Caller, context_registers};
use crate::arch::{Block, Slot};

/// rbx, rbp and r12 to r15.
pub const CALLER_SLOTS: [Slot; 6] = [3, 6, 12, 13, 14, 15];
pub const CONTEXT_REGISTERS: Block = Block::At(0);

/// See [`Caller`].
macro_rules! with_caller {
    ($target:path) => {
        core::arch::naked_asm!(
            ".cfi_startproc",
            "sub rsp, 56",
            ".cfi_adjust_cfa_offset 56",
            "mov [rsp + 8], rbx",
            "mov [rsp + 16], rbp",
            "mov [rsp + 24], r12",
            "mov [rsp + 32], r13",
            "mov [rsp + 40], r14",
            "mov [rsp + 48], r15",
            "mov r8, rcx",
            "mov rcx, rdx",
            "mov rdx, rsi",
            "mov rsi, rdi",
            "lea rdi, [rsp + 8]",
            "call {}",
            "add rsp, 56",
            ".cfi_adjust_cfa_offset -56",
            "ret",
            ".cfi_endproc",
            sym $target,
        )
    };
}
pub(crate) use with_caller;
