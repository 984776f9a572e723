//! The live registers of a 32-bit Arm thread.

pub use crate::arch::live::{Caller, context_offset, context_place, context_registers};
use crate::arch::{Block, Slot};

pub const CALLER_SLOTS: [Slot; 8] = [4, 5, 6, 7, 8, 9, 10, 11];
pub const CONTEXT_REGISTERS: Block = Block::At(super::CONTEXT_R0);

/// See [`Caller`]. Pushing r3 first makes it the fifth argument.
#[doc(hidden)]
#[macro_export]
macro_rules! __with_caller {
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
pub use __with_caller as with_caller;

/// The `ucontext_t` that would have r0 to r15 at `registers`.
pub fn context_around(registers: *const core::ffi::c_void) -> *const core::ffi::c_void {
    registers.wrapping_byte_sub(super::CONTEXT_R0.into())
}

/// The body of a naked function that stores its caller's r0 to r15 at its argument, and returns 0.
#[doc(hidden)]
#[macro_export]
macro_rules! __get_context {
    () => {
        core::arch::naked_asm!(
            ".fnstart",
            "stm r0, {{r0-r12}}",
            "str sp, [r0, #52]",
            "str lr, [r0, #56]",
            "str lr, [r0, #60]",
            "mov r1, #0",
            "str r1, [r0]",
            "mov r0, #0",
            "bx lr",
            ".fnend",
        )
    };
}
pub use __get_context as get_context;

/// d8 to d15.
#[inline(always)]
pub fn preserved_floats() -> [u64; 8] {
    let mut values = [0; 8];
    // SAFETY: it writes only the array.
    #[cfg(target_abi = "eabihf")]
    unsafe {
        core::arch::asm!("vstmia {}, {{d8-d15}}", in(reg) &raw mut values);
    }
    values
}

/// Goes on with r0 to r11, sp, pc and d8 to d15 as given. The lowest bit of pc selects Thumb.
///
/// # Safety
/// They must be those of a live frame, and the frames inside it must have nothing to drop.
pub unsafe fn jump(values: &[u32; 16], floats: &[u64; 8]) -> ! {
    // SAFETY: the caller's promise.
    unsafe {
        core::arch::asm!(
            #[cfg(target_abi = "eabihf")]
            "vldmia r1, {{d8-d15}}",
            "ldr ip, [r0, #60]",
            "ldr lr, [r0, #52]",
            "ldm r0, {{r0-r11}}",
            "mov sp, lr",
            "bx ip",
            in("r0") values,
            in("r1") floats,
            options(noreturn),
        )
    }
}
