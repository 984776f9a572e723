//! The registers that a call preserves and no walk follows. Only resuming a frame needs them.

use crate::arch::naked;
use crate::sys::syscall::auxiliary;

/// v20 to v31, f14 to f31, and the condition register once for each of its fields 2 to 4. Each
/// begins with the bytes that storing it gives.
pub type Preserved = [u128; 33];

pub fn has_vectors() -> bool {
    const PPC_FEATURE_HAS_ALTIVEC: usize = 0x1000_0000;
    auxiliary(libc::AT_HWCAP) & PPC_FEATURE_HAS_ALTIVEC != 0
}

#[inline(always)]
pub fn current() -> Preserved {
    let mut values = [0; _];
    // SAFETY: it writes only the array, and touches vectors only if the processor has them.
    unsafe {
        core::arch::asm!(
            ".irp number, 14, 15, 16, 17, 18, 19, 20, 21, 22, 23, 24, 25, 26, 27, 28, 29, 30, 31",
            "stfd \\number, 16 * (\\number - 2)(4)",
            ".endr",
            "mfcr 6",
            ".irp field, 0, 1, 2",
            "stw 6, 480 + 16 * \\field(4)",
            ".endr",
            "cmpwi 5, 0",
            "beq 2f",
            ".irp number, 20, 21, 22, 23, 24, 25, 26, 27, 28, 29, 30, 31",
            "stvx \\number, 0, 4",
            "addi 4, 4, 16",
            ".endr",
            "2:",
            inout("r4") &raw mut values => _,
            in("r5") usize::from(has_vectors()),
            out("r6") _,
            out("cr0") _,
        );
    }
    values
}

naked! {
    /// Goes on with these, and with r1 to r31 and the address as given. The fields of the condition
    /// register all come from its first copy. r13 stays the thread's, and with 32 bits so does r2.
    ///
    /// # Safety
    /// They must be those of a live frame, and the frames inside it must have nothing to drop.
    pub unsafe extern "C" fn jump(values: &[usize; 33], preserved: &Preserved, has_vectors: bool) -> ! {
        core::arch::naked_asm!(
            #[cfg(target_abi = "elfv1")]
            ".quad 3f, .TOC.@tocbase, 0; .pushsection .text; .balign 4; 3:",
            ".cfi_startproc",
            ".cfi_undefined 65",
            ".macro outwards_load to, slot",
            #[cfg(target_arch = "powerpc64")]
            "ld \\to, 8 * \\slot(3)",
            #[cfg(target_arch = "powerpc")]
            "lwz \\to, 4 * \\slot(3)",
            ".endm",
            ".irp number, 14, 15, 16, 17, 18, 19, 20, 21, 22, 23, 24, 25, 26, 27, 28, 29, 30, 31",
            "lfd \\number, 16 * (\\number - 2)(4)",
            "outwards_load \\number, \\number",
            ".endr",
            "lwz 6, 480(4)",
            "mtcrf 0x38, 6",
            "cmpwi 5, 0",
            "beq 2f",
            ".irp number, 20, 21, 22, 23, 24, 25, 26, 27, 28, 29, 30, 31",
            "lvx \\number, 0, 4",
            "addi 4, 4, 16",
            ".endr",
            "2:",
            "outwards_load 0, 32",
            "mtctr 0",
            "mtlr 0",
            "outwards_load 0, 1",
            #[cfg(target_arch = "powerpc64")]
            "outwards_load 2, 2",
            ".irp number, 4, 5, 6, 7, 8, 9, 10, 11, 12, 3",
            "outwards_load \\number, \\number",
            ".endr",
            ".purgem outwards_load",
            "mr 1, 0",
            "bctr",
            ".cfi_endproc",
            #[cfg(target_abi = "elfv1")]
            ".popsection",
        )
    }
}
