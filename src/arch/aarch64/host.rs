//! The live registers of a 64-bit Arm thread.

pub use crate::arch::live::{Caller, context_registers};
use crate::arch::{Block, Slot};

pub const CALLER_SLOTS: [Slot; 11] = [19, 20, 21, 22, 23, 24, 25, 26, 27, 28, 29];
pub const CONTEXT_REGISTERS: Block = Block::At(super::CONTEXT_X0);

/// See [`Caller`].
macro_rules! with_caller {
    ($target:path) => {
        core::arch::naked_asm!(
            ".cfi_startproc",
            "bti c",
            "stp x19, x20, [sp, #-96]!",
            ".cfi_def_cfa_offset 96",
            "stp x21, x22, [sp, #16]",
            "stp x23, x24, [sp, #32]",
            "stp x25, x26, [sp, #48]",
            "stp x27, x28, [sp, #64]",
            "stp x29, x30, [sp, #80]",
            ".cfi_offset x29, -16",
            ".cfi_offset x30, -8",
            "add x29, sp, #80",
            "mov x4, x3",
            "mov x3, x2",
            "mov x2, x1",
            "mov x1, x0",
            "mov x0, sp",
            "bl {}",
            "ldp x29, x30, [sp, #80]",
            ".cfi_restore x29",
            ".cfi_restore x30",
            "add sp, sp, #96",
            ".cfi_def_cfa_offset 0",
            "ret",
            ".cfi_endproc",
            sym $target,
        )
    };
}
pub(crate) use with_caller;

/// The bits of a return address that are not its signature. They depend on the kernel's
/// configuration, so the processor is asked. One that cannot sign ignores the instruction.
#[inline]
pub fn address_mask() -> u64 {
    let mut mask = u64::MAX >> 9;
    // SAFETY: `xpaclri` changes only the link register.
    unsafe { core::arch::asm!("hint #7", inout("lr") mask, options(pure, nomem, nostack)) };
    mask
}
