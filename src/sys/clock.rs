//! Time, and waiting for a limited time.

use super::syscall::syscall;
use core::ffi::{c_int, c_long, c_short};
use core::time::Duration;

/// The `timespec` of the system calls used here, which the C library's may not be.
type Time = [c_long; 2];

fn read(clock: libc::clockid_t) -> Duration {
    let mut time: Time = [0; _];
    // SAFETY: the call only fills `time`.
    let _ = unsafe {
        syscall(
            libc::SYS_clock_gettime,
            [clock as usize, time.as_mut_ptr() as usize],
        )
    };
    Duration::new(time[0] as u64, time[1] as u32)
}

pub fn seconds_since_1970() -> u64 {
    read(libc::CLOCK_REALTIME).as_secs()
}

/// Asks `is_done` every millisecond until it says yes or `limit` has passed. Gives its last answer.
pub fn wait_until(limit: Duration, mut is_done: impl FnMut() -> bool) -> bool {
    let start = read(libc::CLOCK_MONOTONIC);
    // The count ends the wait where the clock cannot be read.
    for _ in 0..limit.as_millis() {
        if is_done() {
            return true;
        }
        if read(libc::CLOCK_MONOTONIC).saturating_sub(start) > limit {
            return false;
        }
        poll(-1, 0, Duration::from_millis(1));
    }
    is_done()
}

/// Waits for `events` on a descriptor, or for a signal. False if `limit` passes first.
pub(super) fn poll(fd: c_int, events: c_short, limit: Duration) -> bool {
    let mut entry = libc::pollfd {
        fd,
        events,
        revents: 0,
    };
    let mut time: Time = [limit.as_secs() as _, limit.subsec_nanos() as _];
    let arguments = [&raw mut entry as usize, 1, time.as_mut_ptr() as usize];
    // SAFETY: there is one entry, and no signal mask.
    unsafe { syscall(libc::SYS_ppoll, arguments) != Ok(0) }
}
