//! Signals that a program reads from a `signalfd`. `read` is too common to export, so it is
//! redirected only in the modules that make such descriptors, once one is for a reported signal.

use super::{hooks, redirect, redirect_to};
use core::ffi::{c_int, c_void};
use core::sync::atomic::AtomicUsize;
use core::sync::atomic::Ordering::{Relaxed, SeqCst};
use libc::signalfd_siginfo;
use outwards::internals::report::crash::{awaited, imports};
use outwards::internals::space::local;
use outwards::internals::sys::syscall::keeping_errno;

/// A bit for each such descriptor, which it shares with others.
static DESCRIPTORS: AtomicUsize = AtomicUsize::new(0);

fn bit(descriptor: c_int) -> usize {
    1usize.rotate_left(descriptor as u32)
}

hooks! {
    redirected fn read(descriptor: c_int, buffer: *mut c_void, size: usize) -> isize = real {
        if !may_be_signals(descriptor, size) {
            return real(descriptor, buffer, size);
        }
        report(descriptor, buffer, real(descriptor, buffer, size))
    }
    #[cfg(target_env = "gnu")]
    redirected fn __read_chk(descriptor: c_int, buffer: *mut c_void, size: usize, room: usize) -> isize = real {
        if !may_be_signals(descriptor, size) {
            return real(descriptor, buffer, size, room);
        }
        report(descriptor, buffer, real(descriptor, buffer, size, room))
    }
}

fn may_be_signals(descriptor: c_int, size: usize) -> bool {
    DESCRIPTORS.load(Relaxed) & bit(descriptor) != 0 && size >= size_of::<signalfd_siginfo>()
}

/// Passes `length` on. It is a part of its hook's frame, which the report leaves out.
///
/// # Safety
/// `length` must be the result of a read into `buffer`.
#[inline(always)]
unsafe fn report(descriptor: c_int, buffer: *const c_void, length: isize) -> isize {
    const SIZE: isize = size_of::<signalfd_siginfo>() as isize;
    for at in 0..if length % SIZE == 0 { length / SIZE } else { 0 } {
        // SAFETY: the buffer has so many bytes, any of which are valid, and the caller is a hook.
        unsafe {
            let record = buffer
                .cast::<signalfd_siginfo>()
                .offset(at)
                .read_unaligned();
            match awaited::of_record(descriptor, &record) {
                Some(info) => awaited::report(&info, cfg!(feature = "libc")),
                None => continue,
            }
        }
    }
    length
}

#[inline(never)]
pub fn watch(descriptor: c_int) {
    DESCRIPTORS.fetch_or(bit(descriptor), Relaxed);
    let unknown = HOOKS.iter().filter(|hook| hook.real.load(SeqCst) == 0);
    keeping_errno(|| unknown.for_each(|hook| hook.find_real(false)));
    redirect(&|| {
        let modules = local::loaded_modules().unwrap_or_default();
        for module in modules.iter().filter(|it| imports::has(it, c"signalfd")) {
            redirect_to(&[HOOKS], module);
        }
    });
}
