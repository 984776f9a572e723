//! The live registers of an x86-64 thread.

use super::{CONTEXT_OFFSETS, X86_64};
pub use crate::arch::live::{Caller, context_offset, context_place, context_registers};
use crate::arch::{Arch, Block, Registers, Slot};
use core::ffi::c_void;

/// rbx, rbp and r12 to r15.
pub const CALLER_SLOTS: [Slot; 6] = [3, 6, 12, 13, 14, 15];
pub const CONTEXT_REGISTERS: Block = Block::At(0);

/// See [`Caller`].
#[doc(hidden)]
#[macro_export]
macro_rules! __with_caller {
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
pub use __with_caller as with_caller;

/// The body of a naked function that stores its caller's general registers and floating-point
/// modes in the `ucontext_t` that it is given, and returns 0. It makes no system call.
#[doc(hidden)]
#[macro_export]
macro_rules! __get_context {
    () => {
        core::arch::naked_asm!(
            ".cfi_startproc",
            ".set .Loffset, 40",
            ".irp name, r8, r9, r10, r11, r12, r13, r14, r15, rdi, rsi, rbp, rbx, rdx, rax, rcx",
            "movq %\\name, .Loffset(%rdi)",
            ".set .Loffset, .Loffset + 8",
            ".endr",
            "leaq 8(%rsp), %rax",
            "movq %rax, 160(%rdi)",
            "movq (%rsp), %rax",
            "movq %rax, 168(%rdi)",
            // `fpregs` points to `__fpregs_mem`.
            "leaq 424(%rdi), %rax",
            "movq %rax, 224(%rdi)",
            "fnstcw (%rax)",
            "stmxcsr 24(%rax)",
            "xorl %eax, %eax",
            "ret",
            ".cfi_endproc",
            options(att_syntax),
        )
    };
}
pub use __get_context as get_context;

/// Sets the floating-point modes of `context`, and gives the registers with which the call that
/// filled it returns once more, with 0.
///
/// # Safety
/// `context` must come from [`get_context`] or the C library.
pub unsafe fn enter_context(context: *const c_void) -> Registers<X86_64> {
    // SAFETY: the caller's promise.
    unsafe {
        let modes = context.byte_add(224).cast::<*const c_void>().read(); // `fpregs`
        core::arch::asm!("fldcw [{0}]", "ldmxcsr [{0} + 24]", in(reg) modes);
        let mut registers = context_registers(context);
        registers.set(0, Some(0));
        registers
    }
}

/// Goes on with these registers, by a `ret` that no shadow stack would allow. Unknown ones become 0.
///
/// # Safety
/// They must be those of a live frame, and the frames inside it must have nothing to drop.
pub unsafe fn jump(registers: &Registers<X86_64>) -> ! {
    /// The address goes just below the target's red zone. The other values first move below
    /// that, since they may lie there now.
    #[unsafe(naked)]
    unsafe extern "C" fn load(values: &[u64; 17]) -> ! {
        core::arch::naked_asm!(
            ".cfi_startproc",
            ".cfi_undefined rip",
            "subq $136, %rsp",
            "movq 56(%rdi), %rax",
            "subq $136, %rax",
            "pushq %rax",
            ".irp slot, 15, 14, 13, 12, 11, 10, 9, 8, 6, 5, 4, 3, 2, 1, 0",
            "pushq 8 * \\slot(%rdi)",
            ".endr",
            "movq 128(%rdi), %rcx",
            "movq %rcx, (%rax)",
            ".irp name, rax, rdx, rcx, rbx, rsi, rdi, rbp, r8, r9, r10, r11, r12, r13, r14, r15, rsp",
            "popq %\\name",
            ".endr",
            "retq $128",
            ".cfi_endproc",
            options(att_syntax),
        )
    }
    // SAFETY: the caller's promise.
    unsafe {
        load(&core::array::from_fn(|slot| {
            registers.get(slot as Slot).unwrap_or(0)
        }))
    }
}

/// Returns from the signal handler whose trampoline has the stack pointer `sp`, with the known
/// ones of these registers in place of those that the kernel saved.
///
/// # Safety
/// As for [`jump`], and the handler must be running on this thread.
pub unsafe fn return_from_signal(sp: u64, registers: &Registers<X86_64>) -> ! {
    // SAFETY: the kernel left a `ucontext_t` at `sp`, and reads it back from there.
    unsafe {
        for (slot, offset) in (0..).zip(CONTEXT_OFFSETS) {
            if let Some(value) = registers.get(slot) {
                (sp as *mut u64).byte_add(offset.into()).write(value);
            }
        }
        core::arch::asm!("mov rsp, {}", "syscall", in(reg) sp, in("rax") libc::SYS_rt_sigreturn, options(noreturn))
    }
}

/// The top of the calling function's shadow stack, or 0 if the thread has none.
#[inline(always)]
pub fn shadow_stack_pointer() -> u64 {
    let mut top = 0;
    // SAFETY: without a shadow stack, and on older processors, the instruction does nothing.
    unsafe { core::arch::asm!("rdsspq {}", inout(reg) top, options(nostack, preserves_flags)) };
    top
}

/// Changes `registers`, so that going on with them first pops the shadow stack up to `top`. That
/// takes rcx, rsi, rdi and the flags, which no call preserves or returns.
pub fn pop_shadow_stack_first(registers: &mut Registers<X86_64>, top: u64) {
    const RCX: Slot = 2;
    const RSI: Slot = 4;
    #[unsafe(naked)]
    unsafe extern "C" fn pop_and_jump() {
        core::arch::naked_asm!(
            ".cfi_startproc",
            ".cfi_def_cfa rsp, 0",
            ".cfi_register rip, rsi",
            "2:",
            "mov rdi, rcx",
            "rdsspq rdi",
            "cmp rdi, rcx",
            "jae 3f",
            "mov edi, 1",
            "incsspq rdi",
            "jmp 2b",
            "3:",
            "notrack jmp rsi",
            ".cfi_endproc",
        )
    }
    registers.set(RCX, Some(top));
    registers.set(RSI, registers.get(X86_64::IP));
    registers.set(X86_64::IP, Some(pop_and_jump as *const () as u64));
}

/// Like [`jump`], but it suits a shadow stack and does not set r10 and r11.
///
/// # Safety
/// As for [`jump`].
pub unsafe fn jump_without_return(registers: &Registers<X86_64>) -> ! {
    let values: [u64; 17] = core::array::from_fn(|slot| registers.get(slot as Slot).unwrap_or(0));
    // SAFETY: the caller's promise. All values are read before the stack pointer passes them.
    unsafe {
        core::arch::asm!(
            ".set .Lvalue, 0",
            ".irp name, rax, rdx, rcx, rbx, rsi, rdi, rbp, r10, r8, r9",
            "movq .Lvalue(%r11), %\\name",
            ".set .Lvalue, .Lvalue + 8",
            ".endr",
            ".irp number, 12, 13, 14, 15",
            "movq 8 * \\number(%r11), %r\\number",
            ".endr",
            "movq 128(%r11), %r11",
            "movq %r10, %rsp",
            "notrack jmpq *%r11",
            in("r11") &values,
            options(att_syntax, noreturn),
        )
    }
}

/// No call preserves a floating-point register.
pub fn preserved_floats() -> [u64; 0] {
    []
}

/// # Safety
/// None; other processors read the signal frame at `sp`.
pub unsafe fn interrupted_floats(_sp: u64) -> [u64; 0] {
    []
}

/// The top of the shadow stack in the client, for the target of [`with_caller`], or 0.
#[inline(always)]
pub fn clients_shadow_stack() -> u64 {
    match shadow_stack_pointer() {
        0 => 0,
        top => top + 16,
    }
}

/// Jumps to a landing pad with the preserved registers, rax and rdx.
///
/// # Safety
/// As for [`jump`]. With a shadow stack, `top` must be the frame's.
#[inline(always)]
pub unsafe fn land(registers: &mut Registers<X86_64>, top: Option<u64>) -> ! {
    // SAFETY: the caller's promise. All values are read before the stack pointer passes them.
    unsafe {
        if let Some(top) = top {
            pop_shadow_stack_first(registers, top);
            jump_without_return(registers);
        }
        core::arch::asm!(
            "mov rbx, rdi",
            "mov rbp, r8",
            "mov rsp, rsi",
            "notrack jmp rcx",
            in("rax") registers.raw(0),
            in("rdx") registers.raw(1),
            in("rdi") registers.raw(3),
            in("r8") registers.raw(6),
            in("r12") registers.raw(12),
            in("r13") registers.raw(13),
            in("r14") registers.raw(14),
            in("r15") registers.raw(15),
            in("rsi") registers.raw(X86_64::SP),
            in("rcx") registers.raw(X86_64::IP),
            options(noreturn),
        )
    }
}
