//! For the processors on which libunwind's cursors give no floating-point register.

use core::ffi::c_int;
use outwards::internals::elf::Extent;
use outwards::internals::space::Space;

pub use in_context as in_signal_frame;

pub const HAS_FLOATS: bool = false;
/// The size of `unw_fpreg_t`.
pub const FLOAT_BYTES: usize = if cfg!(target_arch = "arm") { 8 } else { 16 };
/// By DWARF's numbers, the registers other than general ones that a call preserves.
pub const PRESERVED: &[u16] = &[];

/// DWARF's number for a floating-point register.
pub fn float_register(_number: c_int) -> Option<u16> {
    None
}

/// How many bytes a function saves of one of [`PRESERVED`].
pub fn saved_size(_register: u16) -> u64 {
    0
}

/// Where a register is in the context or signal frame that has the stack pointer at `saved_sp`.
pub fn in_context(_: &mut dyn Space, _saved_sp: u64, _register: u16) -> Option<Extent> {
    None
}

/// The type of ptrace's register set that has a register, and its place there.
pub fn in_register_set(_register: u16) -> Option<(u32, Extent)> {
    None
}
