//! The calls with which a program takes a blocked signal, so that no handler sees it.

use super::{hooks, is_on};
use core::ffi::c_int;
use core::mem::zeroed;
use libc::{siginfo_t, sigset_t, timespec};
use outwards::internals::report::crash::awaited;

hooks! {
    exported fn sigwait(set: *const sigset_t, number: *mut c_int) -> c_int = real {
        if !is_on() || set.is_null() {
            return real(set, number);
        }
        let mut info = zeroed();
        loop {
            match wait(&*set, &mut info, None) {
                ..0 if *libc::__errno_location() == libc::EINTR => {}
                ..0 => return *libc::__errno_location(),
                taken => break *number = taken,
            }
        }
        0
    }
    exported fn sigwaitinfo(set: *const sigset_t, info: *mut siginfo_t) -> c_int = real {
        if !is_on() || set.is_null() {
            return real(set, info);
        }
        wait(&*set, info.as_mut().unwrap_or(&mut zeroed()), None)
    }
    exported fn sigtimedwait(set: *const sigset_t, info: *mut siginfo_t, limit: *const timespec) -> c_int = real {
        if !is_on() || set.is_null() {
            return real(set, info, limit);
        }
        wait(&*set, info.as_mut().unwrap_or(&mut zeroed()), limit.as_ref())
    }
    exported fn signalfd(descriptor: c_int, set: *const sigset_t, flags: c_int) -> c_int = real {
        if !is_on() {
            return real(descriptor, set, flags);
        }
        let descriptor = real(descriptor, set, flags);
        if descriptor >= 0 && awaited::claim(&*set) {
            super::super::signal_reads::watch(descriptor);
        }
        descriptor
    }
}

/// `sigtimedwait`, with a report. It is a part of its hook's frame, which the report leaves out.
#[inline(always)]
fn wait(set: &sigset_t, info: &mut siginfo_t, limit: Option<&timespec>) -> c_int {
    type Real = unsafe extern "C" fn(&sigset_t, &mut siginfo_t, Option<&timespec>) -> c_int;
    // SAFETY: the function is `sigtimedwait`.
    let real = unsafe { core::mem::transmute::<usize, Real>(sigtimedwait::HOOK.real()) };
    let (start, mut left) = (limit.map_or(0, |_| nanoseconds_now()), limit.copied());
    awaited::claim(set);
    loop {
        // SAFETY: the arguments are references.
        let number = unsafe { real(&awaited::with_unclaimed(set), info, left.as_ref()) };
        // SAFETY: as above.
        let is_asked_for = number < 0 || unsafe { libc::sigismember(set, number) } == 1;
        if number > 0 && (is_asked_for || awaited::keep(info)) {
            // SAFETY: the caller is a hook.
            unsafe { awaited::report(info, cfg!(feature = "libc")) };
        }
        if is_asked_for {
            return number;
        }
        if let Some((left, limit)) = left.as_mut().zip(limit) {
            let rest = (nanoseconds(limit) - (nanoseconds_now() - start)).max(0);
            (left.tv_sec, left.tv_nsec) = ((rest / SECOND) as _, (rest % SECOND) as _);
        }
    }
}

const SECOND: i64 = 1_000_000_000;

#[allow(
    clippy::useless_conversion,
    reason = "the fields are narrower with 32 bits"
)]
fn nanoseconds(time: &timespec) -> i64 {
    (i64::from(time.tv_sec).saturating_mul(SECOND)).saturating_add(time.tv_nsec.into())
}

fn nanoseconds_now() -> i64 {
    // SAFETY: zeros are a valid time, and the call only fills it.
    unsafe {
        let mut now = zeroed();
        libc::clock_gettime(libc::CLOCK_MONOTONIC, &mut now);
        nanoseconds(&now)
    }
}
