//! The live registers of an IBM Z thread.

pub use crate::arch::live::{Caller, context_offset, context_place, context_registers};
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

/// The body of a naked function that stores its caller's general and floating-point registers in
/// the `ucontext_t` that it is given, and returns 0. It makes no system call.
#[doc(hidden)]
#[macro_export]
macro_rules! __get_context {
    () => {
        core::arch::naked_asm!(
            ".cfi_startproc",
            "lgr %r1, %r2",
            "lghi %r2, 0",
            "stg %r14, 48(%r1)",
            "stmg %r0, %r15, 56(%r1)",
            ".irp number, 0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15",
            "std %f\\number, 256 + 8 * \\number(%r1)",
            ".endr",
            "br %r14",
            ".cfi_endproc",
        )
    };
}
pub use __get_context as get_context;

/// f8 to f15.
#[inline(always)]
pub fn preserved_floats() -> [u64; 8] {
    let mut values = [0; _];
    // SAFETY: it writes only the array.
    unsafe {
        core::arch::asm!(
            ".irp number, 8, 9, 10, 11, 12, 13, 14, 15",
            "std %f\\number, 8 * \\number - 64(%r1)",
            ".endr",
            in("r1") &raw mut values,
        );
    }
    values
}

/// Goes on at the address in r1, with r0 to r15 and f8 to f15 as given.
///
/// # Safety
/// They must be those of a live frame, and the frames inside it must have nothing to drop.
#[unsafe(naked)]
pub unsafe extern "C" fn jump(values: &[u64; 16], floats: &[u64; 8]) -> ! {
    core::arch::naked_asm!(
        ".cfi_startproc",
        ".cfi_undefined %r14",
        ".irp number, 8, 9, 10, 11, 12, 13, 14, 15",
        "ld %f\\number, 8 * \\number - 64(%r3)",
        ".endr",
        "lmg %r0, %r15, 0(%r2)",
        "br %r1",
        ".cfi_endproc",
    )
}
