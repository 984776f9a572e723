//! The live registers of a 32-bit Arm thread.

pub use crate::arch::live::{Caller, context_registers};
use crate::arch::{Block, Slot};

pub const CALLER_SLOTS: [Slot; 8] = [4, 5, 6, 7, 8, 9, 10, 11];
pub const CONTEXT_REGISTERS: Block = Block::At(super::CONTEXT_R0);

/// See [`Caller`]. Pushing r3 first makes it the fifth argument.
macro_rules! with_caller {
    ($target:path) => {
        core::arch::naked_asm!(
            ".fnstart",
            "push {{r3-r11, lr}}",
            ".save {{r3-r11, lr}}",
            "mov r3, r2",
            "mov r2, r1",
            "mov r1, r0",
            "add r0, sp, #4",
            "bl {}",
            "pop {{r3-r11, pc}}",
            ".fnend",
            sym $target,
        )
    };
}
pub(crate) use with_caller;
