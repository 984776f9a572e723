//! The live registers of a 32-bit x86 thread.

pub use crate::arch::live::{Caller, context_offset, context_place, context_registers};
use crate::arch::{Block, Slot};

/// ebx, ebp, esi and edi.
pub const CALLER_SLOTS: [Slot; 4] = [3, 5, 6, 7];
pub const CONTEXT_REGISTERS: Block = Block::At(super::CONTEXT_MACHINE);

/// See [`Caller`]. It realigns the stack, which older code keeps at a multiple of only 4.
#[doc(hidden)]
#[macro_export]
macro_rules! __with_caller {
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
pub use __with_caller as with_caller;

/// The body of a naked function that stores its caller's general registers in the `ucontext_t`
/// that it is given, and returns 0. It makes no system call.
#[doc(hidden)]
#[macro_export]
macro_rules! __get_context {
    () => {
        core::arch::naked_asm!(
            ".cfi_startproc",
            "movl 4(%esp), %eax",
            ".set .Loffset, 36",
            ".irp name, edi, esi, ebp, esp, ebx, edx, ecx",
            "movl %\\name, .Loffset(%eax)",
            ".set .Loffset, .Loffset + 4",
            ".endr",
            "addl $4, 48(%eax)",
            "movl $0, 64(%eax)",
            // `fpregs`: no floating-point register outlasts a call.
            "movl $0, 96(%eax)",
            "movl (%esp), %ecx",
            "movl %ecx, 76(%eax)",
            "xorl %eax, %eax",
            "ret",
            ".cfi_endproc",
            options(att_syntax),
        )
    };
}
pub use __get_context as get_context;

/// Goes on with these registers, by slot.
///
/// # Safety
/// They must be those of a live frame, and the frames inside it must have nothing to drop.
#[unsafe(naked)]
pub unsafe extern "C" fn jump(values: &[u32; 9]) -> ! {
    core::arch::naked_asm!(
        ".cfi_startproc",
        ".cfi_undefined eip",
        "movl 4(%esp), %eax",
        "movl 16(%eax), %ecx",
        "subl $4, %ecx",
        "movl 32(%eax), %edx",
        "movl %edx, (%ecx)",
        "pushl %ecx",
        ".irp slot, 7, 6, 5, 3, 2, 1, 0",
        "pushl 4 * \\slot(%eax)",
        ".endr",
        ".irp name, eax, ecx, edx, ebx, ebp, esi, edi, esp",
        "popl %\\name",
        ".endr",
        "ret",
        ".cfi_endproc",
        options(att_syntax),
    )
}
