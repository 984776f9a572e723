//! Keeps the standard library's own symbolizer out of the libraries.
//!
//! findshlibs brings in std, whose panic handler can print a backtrace with a second copy of gimli
//! and a decompressor. Stable Rust has no switch for that. The printer begins by asking for the
//! working directory, so a private `getcwd` that does not return lets the optimiser drop the rest.
//! A panic still prints its message, and would have aborted next in any case.

core::arch::global_asm!(".hidden getcwd");

#[unsafe(no_mangle)]
extern "C" fn getcwd(_: *mut core::ffi::c_char, _: usize) -> *mut core::ffi::c_char {
    // SAFETY: no preconditions.
    unsafe { libc::abort() }
}
