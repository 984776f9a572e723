//! The live registers of a 32-bit x86 thread.

pub use crate::arch::live::{Caller, context_registers};
use crate::arch::{Block, Slot};

/// ebx, ebp, esi and edi.
pub const CALLER_SLOTS: [Slot; 4] = [3, 5, 6, 7];
pub const CONTEXT_REGISTERS: Block = Block::At(super::CONTEXT_MACHINE);

/// See [`Caller`]. It realigns the stack, which older code keeps at a multiple of only 4.
macro_rules! with_caller {
    ($target:path) => {
        core::arch::naked_asm!(
            ".cfi_startproc",
            ".irp saved, edi, esi, ebp, ebx",
            "push \\saved",
            ".cfi_adjust_cfa_offset 4",
            ".endr",
            "lea ebp, [esp + 4]",
            ".cfi_def_cfa ebp, 16",
            ".cfi_offset ebp, -16",
            "mov eax, esp",
            "and esp, -16",
            "sub esp, 12",
            ".irp argument, 32, 28, 24, 20",
            "push dword ptr [eax + \\argument]",
            ".endr",
            "push eax",
            "call {}",
            "mov esp, ebp",
            "pop ebp",
            ".cfi_def_cfa esp, 12",
            ".cfi_restore ebp",
            "add esp, 8",
            ".cfi_def_cfa_offset 4",
            "ret",
            ".cfi_endproc",
            sym $target,
        )
    };
}
pub(crate) use with_caller;
