//! The live registers of a 64-bit Arm thread.

pub use crate::arch::live::{Caller, context_offset, context_place};
use crate::arch::{Block, Host, Registers, Slot, live};
use crate::sys::probe::{is_page_readable, page_start};
use crate::sys::syscall::auxiliary;
use core::ffi::c_void;

pub const CALLER_SLOTS: [Slot; 11] = [19, 20, 21, 22, 23, 24, 25, 26, 27, 28, 29];
pub const CONTEXT_REGISTERS: Block = Block::At(super::CONTEXT_X0);

/// See [`Caller`].
#[doc(hidden)]
#[macro_export]
macro_rules! __with_caller {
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
pub use __with_caller as with_caller;

/// The bits of a return address that are not its signature. They depend on the kernel's
/// configuration, so the processor is asked. One that cannot sign ignores the instruction.
#[inline]
pub fn address_mask() -> u64 {
    let mut mask = u64::MAX >> 9;
    // SAFETY: `xpaclri` changes only the link register.
    unsafe { core::arch::asm!("hint #7", inout("lr") mask, options(pure, nomem, nostack)) };
    mask
}

/// VG, if the processor has SVE.
pub fn vector_length() -> Option<u64> {
    const HWCAP_SVE: usize = 1 << 22;
    (auxiliary(libc::AT_HWCAP) & HWCAP_SVE != 0).then(|| {
        let vg;
        // SAFETY: the processor has the instruction, `cntd x0`, which changes only that register.
        unsafe { core::arch::asm!(".inst 0x04e0e3e0", out("x0") vg, options(nomem, nostack)) };
        vg
    })
}

/// # Safety
/// `context` must point to a `ucontext_t` or a `unw_context_t`.
#[inline]
pub unsafe fn context_registers(context: *const c_void) -> Registers<Host> {
    /// Both have a floating-point record, up to here.
    const SIZE: u64 = 992;
    let start = context.expose_provenance() as u64;
    let mut read = |address: u64| {
        let is_near = page_start(address) <= page_start(start + SIZE - 1);
        let is_readable = address.is_multiple_of(8) && (is_near || is_page_readable(address));
        // SAFETY: the word is aligned, and in a page of the context or one that was just probed.
        is_readable.then(|| unsafe { (address as *const u64).read_volatile() })
    };
    // SAFETY: the caller's promise.
    let mut registers = unsafe { live::context_registers(context) };
    registers.set(super::VG, super::vg_in_context(start, &mut read));
    registers
}

/// The low halves of v8 to v15.
#[inline(always)]
pub fn preserved_floats() -> [u64; 8] {
    let mut values = [0; 8];
    // SAFETY: it writes only the array.
    unsafe {
        core::arch::asm!(
            "stp d8, d9, [{0}]",
            "stp d10, d11, [{0}, #16]",
            "stp d12, d13, [{0}, #32]",
            "stp d14, d15, [{0}, #48]",
            in(reg) &raw mut values,
        );
    }
    values
}

/// Goes on with x0 to x30, sp, pc and d8 to d15 as given, except for the scratch pair x16 and x17.
///
/// # Safety
/// They must be those of a live frame, and the frames inside it must have nothing to drop.
#[unsafe(naked)]
pub unsafe extern "C" fn jump(values: &[u64; 33], floats: &[u64; 8]) -> ! {
    core::arch::naked_asm!(
        ".cfi_startproc",
        ".cfi_undefined x30",
        ".irp number, 8, 9, 10, 11, 12, 13, 14, 15",
        "ldr d\\number, [x1], #8",
        ".endr",
        "ldp x16, x17, [x0, #248]",
        ".irp number, 30, 29, 28, 27, 26, 25, 24, 23, 22, 21, 20, 19, 18, 15, 14, 13, 12, 11, 10, 9, 8, 7, 6, 5, 4, 3, 2, 1, 0",
        "ldr x\\number, [x0, #(8 * \\number)]",
        ".endr",
        "mov sp, x16",
        "ret x17",
        ".cfi_endproc",
    )
}

/// d8 to d15 as a signal found them, from the floating-point record that follows the general registers.
///
/// # Safety
/// `sp` must be that of a live signal trampoline.
pub unsafe fn interrupted_floats(sp: u64) -> [u64; 8] {
    let vectors = (sp + u64::from(super::SIGINFO_SIZE) + super::RECORDS + 16) as *const [u64; 2];
    // SAFETY: the caller's promise.
    core::array::from_fn(|index| unsafe { vectors.add(8 + index).read() }[0])
}

/// The libraries are not marked for a guarded control stack, so a process with them has none.
pub fn clients_shadow_stack() -> u64 {
    0
}

/// Jumps to a landing pad.
///
/// # Safety
/// As for [`jump`].
#[inline(always)]
pub unsafe fn land(registers: &mut Registers<Host>, _shadow_stack: Option<u64>) -> ! {
    let values = core::array::from_fn(|slot| registers.raw(slot as Slot));
    let floats = core::array::from_fn(|index| registers.raw(super::D8 + index as Slot));
    // SAFETY: the caller's promise.
    unsafe { jump(&values, &floats) }
}
