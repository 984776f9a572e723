//! The code that the kernel calls in place of a program's handler.
//!
//! There are many entries, which differ only in an index. Each asks [`super::route`] what to run.
//! On x86-64 and aarch64 it then jumps there, so that a handler finds none of our frames, and it
//! can take the kernel's frame along to another stack.

use crate::arch::host::with_caller;
use crate::arch::naked;
use core::ffi::{c_int, c_void};
use libc::{sighandler_t, siginfo_t};

/// A handler, which may leave out any of the last arguments.
pub type Handler = unsafe extern "C" fn(c_int, *mut siginfo_t, *mut c_void, index: usize);

/// The arguments of an entry.
#[repr(C)]
pub struct Call {
    pub number: usize,
    pub info: *mut siginfo_t,
    pub context: *mut c_void,
    pub index: usize,
    /// What is added to the stack pointer before the handler starts.
    shift: usize,
}

naked! {
    unsafe extern "C" fn route(call: &mut Call) -> sighandler_t {
        with_caller!(super::route::route)
    }
}

#[cfg(not(any(target_arch = "x86_64", target_arch = "aarch64")))]
pub use calling::*;
#[cfg(any(target_arch = "x86_64", target_arch = "aarch64"))]
pub use jumping::*;

#[cfg(any(target_arch = "x86_64", target_arch = "aarch64"))]
mod jumping {
    use super::*;
    use crate::sys::probe;

    pub const COUNT: usize = 256;
    const IS_X86: bool = cfg!(target_arch = "x86_64");
    const STRIDE: usize = if IS_X86 { 10 } else { 12 };
    /// From a [`Call`] up to the entry's first stack pointer, and from there to the context.
    const FRAME_AT: usize = if IS_X86 { 40 } else { 64 };
    const CONTEXT_AT: usize = if IS_X86 { 8 } else { size_of::<siginfo_t>() };

    pub fn address(index: usize) -> sighandler_t {
        entries as *const () as usize + index * STRIDE
    }

    pub fn index_of(handler: sighandler_t) -> Option<usize> {
        Some(handler.wrapping_sub(address(0)) / STRIDE).filter(|&index| index < COUNT)
    }

    #[cfg(target_arch = "x86_64")]
    #[unsafe(naked)]
    unsafe extern "C" fn entries() {
        core::arch::naked_asm!(
            ".cfi_startproc",
            ".set .Lentry, 0",
            ".rept {count}",
            "movl $.Lentry, %ecx",
            // The long form of `jmp`, whatever the distance.
            ".byte 0xe9",
            ".long 2f - . - 4",
            ".set .Lentry, .Lentry + 1",
            ".endr",
            "2:",
            ".irp word, $0, %rcx, %rdx, %rsi, %rdi",
            "pushq \\word",
            ".cfi_adjust_cfa_offset 8",
            ".endr",
            "movq %rsp, %rdi",
            "call {route}",
            "movq %rax, %r11",
            ".irp name, rdi, rsi, rdx, rcx, rax",
            "popq %\\name",
            ".cfi_adjust_cfa_offset -8",
            ".endr",
            "addq %rax, %rsp",
            "xorl %eax, %eax",
            "notrack jmpq *%r11",
            ".cfi_endproc",
            count = const COUNT,
            route = sym route,
            options(att_syntax),
        )
    }

    #[cfg(target_arch = "aarch64")]
    #[unsafe(naked)]
    unsafe extern "C" fn entries() {
        core::arch::naked_asm!(
            ".cfi_startproc",
            ".set .Lentry, 0",
            ".rept {count}",
            "bti c",
            "mov x3, #.Lentry",
            "b 2f",
            ".set .Lentry, .Lentry + 1",
            ".endr",
            "2:",
            "stp x0, x1, [sp, #-64]!",
            ".cfi_def_cfa_offset 64",
            "stp x2, x3, [sp, #16]",
            "str xzr, [sp, #32]",
            "stp x29, x30, [sp, #48]",
            ".cfi_offset x29, -16",
            ".cfi_offset x30, -8",
            "mov x0, sp",
            "bl {route}",
            "mov x16, x0",
            "ldp x0, x1, [sp]",
            "ldp x2, x3, [sp, #16]",
            "ldr x4, [sp, #32]",
            "ldp x29, x30, [sp, #48]",
            ".cfi_restore x29",
            ".cfi_restore x30",
            // The kernel's frame has a frame record.
            "add x29, x29, x4",
            "add x4, x4, #64",
            "add sp, sp, x4",
            ".cfi_def_cfa_offset 0",
            "br x16",
            ".cfi_endproc",
            count = const COUNT,
            route = sym route,
        )
    }

    impl Call {
        /// Where the kernel's frame starts, if the entry was called with nothing between.
        pub fn kernel_frame(&self) -> Option<usize> {
            let start = core::ptr::from_ref(self).addr() + FRAME_AT;
            (self.context.addr() == start + CONTEXT_AT).then_some(start)
        }

        /// Copies the kernel's frame by `shift` bytes, and has the handler start below the copy.
        ///
        /// # Safety
        /// `frame` must be the whole frame, `shift` a multiple of 64, and the memory there free.
        pub unsafe fn move_frame(&mut self, frame: core::ops::Range<usize>, shift: usize) {
            let copy = frame.start.wrapping_add(shift) as *mut u8;
            self.info = self.info.wrapping_byte_add(shift);
            self.context = self.context.wrapping_byte_add(shift);
            self.shift = shift;
            // SAFETY: the caller's promise. The kernel's frame has just one pointer into itself.
            unsafe {
                let copy = core::slice::from_raw_parts_mut(copy, frame.len());
                probe::copy(frame.start as u64, copy);
                if let Some(pointer) = inner_pointer(self.context).filter(|&it| *it != 0) {
                    *pointer = (*pointer).wrapping_add(shift);
                }
            }
        }
    }

    /// `fpregs` on x86-64. On aarch64, `datap` of the `extra_context` among the context's records.
    ///
    /// # Safety
    /// The context must be as the kernel wrote it.
    unsafe fn inner_pointer(context: *mut c_void) -> Option<*mut usize> {
        const FPREGS_AT: usize = 224;
        const RECORDS_AT: usize = crate::arch::aarch64::RECORDS as usize;
        const EXTRA_MAGIC: u32 = 0x4558_5401;
        if IS_X86 {
            return Some(context.wrapping_byte_add(FPREGS_AT).cast());
        }
        let mut record = context.wrapping_byte_add(RECORDS_AT).cast::<[u32; 2]>();
        loop {
            // SAFETY: each record starts with its kind and its size, and an empty one is last.
            match unsafe { record.read() } {
                [EXTRA_MAGIC, _] => return Some(record.wrapping_add(1).cast()),
                [_, 0] => return None,
                [_, size] => record = record.wrapping_byte_add(size as usize),
            }
        }
    }
}

#[cfg(not(any(target_arch = "x86_64", target_arch = "aarch64")))]
mod calling {
    use super::*;

    pub const COUNT: usize = 32;

    macro_rules! entries {
        ($($index:literal)*) => { [$(entry::<$index>),*] };
    }

    static ENTRIES: [unsafe extern "C" fn(c_int, *mut siginfo_t, *mut c_void); COUNT] = entries!(
        0 1 2 3 4 5 6 7 8 9 10 11 12 13 14 15 16 17 18 19 20 21 22 23 24 25 26 27 28 29 30 31
    );

    pub fn address(index: usize) -> sighandler_t {
        ENTRIES[index] as sighandler_t
    }

    pub fn index_of(handler: sighandler_t) -> Option<usize> {
        (0..COUNT).find(|&index| address(index) == handler)
    }

    unsafe extern "C" fn entry<const INDEX: usize>(
        number: c_int,
        info: *mut siginfo_t,
        context: *mut c_void,
    ) {
        let mut call = Call {
            number: number as usize,
            info,
            context,
            index: INDEX,
            shift: 0,
        };
        // SAFETY: the route leads to a handler of this signal.
        unsafe {
            core::mem::transmute::<sighandler_t, Handler>(route(&mut call))(
                number, info, context, INDEX,
            );
        }
    }

    /// Here the kernel's frame stays where it is.
    impl Call {
        pub fn kernel_frame(&self) -> Option<usize> {
            None
        }

        pub unsafe fn move_frame(&mut self, _: core::ops::Range<usize>, _: usize) {}
    }
}
