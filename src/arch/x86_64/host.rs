//! The live registers of an x86-64 thread.

use super::{CALLEE_SAVED, CONTEXT_OFFSETS, X86_64};
use crate::arch::{Arch, Registers};
use core::ffi::c_void;

/// The body of a naked function of up to four word-sized arguments. It calls the `extern "C"`
/// function `$target` with a `&Caller` and then those arguments, so that a walk starts in the
/// client's frame and not in ours.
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

/// The registers of the function that called the library, as [`with_caller`] leaves them on the
/// stack, just below that function's frame.
#[repr(C)]
pub struct Caller {
    callee_saved: [u64; 6],
    return_address: u64,
}

impl Caller {
    #[inline]
    pub fn ip(&self) -> u64 {
        self.return_address
    }

    #[inline]
    pub fn sp(&self) -> u64 {
        core::ptr::from_ref(self).wrapping_add(1) as u64
    }

    #[inline]
    pub fn fp(&self) -> u64 {
        self.callee_saved[1]
    }

    pub fn registers(&self) -> Registers<X86_64> {
        let own = [(X86_64::IP, self.ip()), (X86_64::SP, self.sp())];
        CALLEE_SAVED
            .into_iter()
            .zip(self.callee_saved)
            .chain(own)
            .collect()
    }
}

/// # Safety
/// `context` must point to a `ucontext_t`, as far as its general registers.
#[inline]
pub unsafe fn context_registers(context: *const c_void) -> Registers<X86_64> {
    // SAFETY: the offsets are those of the general registers.
    let read = |offset: u16| unsafe {
        context
            .byte_add(offset.into())
            .cast::<u64>()
            .read_unaligned()
    };
    (0..).zip(CONTEXT_OFFSETS.map(read)).collect()
}
