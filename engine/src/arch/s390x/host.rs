//! The live registers of an IBM Z thread.

pub use crate::arch::live::{Caller, context_offset, context_registers};
use crate::arch::{Block, Slot};

pub const CALLER_SLOTS: [Slot; 8] = [6, 7, 8, 9, 10, 11, 12, 13];
pub const CONTEXT_REGISTERS: Block = Block::At(super::CONTEXT_MACHINE);

/// See [`Caller`].
#[doc(hidden)]
#[macro_export]
macro_rules! __with_caller {
    ($target:path) => {
        core::arch::naked_asm!(
            ".cfi_startproc",
            "stmg %r6, %r15, 48(%r15)",
            ".cfi_offset %r6, -112",
            ".cfi_offset %r14, -48",
            // Without this, libgcc takes the biased CFA for the stack pointer.
            ".cfi_offset %r15, -40",
            "aghi %r15, -232",
            ".cfi_adjust_cfa_offset 232",
            "stmg %r6, %r14, 160(%r15)",
            "lgr %r6, %r5",
            "lgr %r5, %r4",
            "lgr %r4, %r3",
            "lgr %r3, %r2",
            "la %r2, 160(%r15)",
            "brasl %r14, {}@PLT",
            "lmg %r6, %r15, 280(%r15)",
            ".cfi_adjust_cfa_offset -232",
            "br %r14",
            ".cfi_endproc",
            sym $target,
        )
    };
}
pub use __with_caller as with_caller;
