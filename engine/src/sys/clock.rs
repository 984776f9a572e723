//! Time, and waiting for a limited time.

use super::syscall::syscall;
use core::cell::Cell;
use core::ffi::{c_int, c_long, c_short};
use core::sync::atomic::{AtomicU32, Ordering::SeqCst};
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

/// When the machine started, since 1970.
pub fn boot_time() -> Duration {
    read(libc::CLOCK_REALTIME).saturating_sub(read(libc::CLOCK_BOOTTIME))
}

/// A count of milliseconds that moves every few, and wraps around. The vDSO gives it without a system
/// call, whatever the machine's clock source is.
pub fn coarse_milliseconds() -> u32 {
    // SAFETY: zeros are a valid time, and the call only fills that.
    let time = super::syscall::keeping_errno(|| unsafe {
        let mut time: libc::timespec = core::mem::zeroed();
        libc::clock_gettime(libc::CLOCK_MONOTONIC_COARSE, &mut time);
        time
    });
    let whole = (time.tv_sec as u32).wrapping_mul(1000);
    whole.wrapping_add(time.tv_nsec as u32 / 1_000_000)
}

/// Asks `is_done`, ever less often, until it says yes. False if `limit` passes first.
pub fn wait_until(limit: Duration, mut is_done: impl FnMut() -> bool) -> bool {
    repeat(limit, &mut is_done, &|waited| {
        poll(-1, 0, (waited / 8).max(Duration::from_millis(1)));
    })
}

fn repeat(limit: Duration, is_done: &mut dyn FnMut() -> bool, pause: &dyn Fn(Duration)) -> bool {
    let start = read(libc::CLOCK_MONOTONIC);
    // The count ends the wait where the clock cannot be read.
    for _ in 0..limit.as_millis() {
        if is_done() {
            return true;
        }
        let waited = read(libc::CLOCK_MONOTONIC).saturating_sub(start);
        if waited > limit {
            break;
        }
        pause(waited);
    }
    false
}

/// Lets any number of threads wait without taking the processors from the one that they wait for.
pub struct EventCount(AtomicU32);

impl EventCount {
    pub const fn new() -> Self {
        Self(AtomicU32::new(0))
    }

    pub fn notify_all(&self) {
        self.0.fetch_add(1, SeqCst);
        self.futex(libc::FUTEX_WAKE, i32::MAX as u32);
    }

    /// Like [`wait_until`], but asks only after a notification, and once a second.
    pub fn wait_until(&self, limit: Duration, mut is_done: impl FnMut() -> bool) -> bool {
        let count = Cell::new(0);
        let mut is_done = || {
            count.set(self.0.load(SeqCst));
            is_done()
        };
        repeat(limit, &mut is_done, &|_| {
            self.futex(libc::FUTEX_WAIT, count.get())
        })
    }

    fn futex(&self, operation: c_int, value: u32) {
        let (operation, second): (_, Time) = (operation | libc::FUTEX_PRIVATE_FLAG, [1, 0]);
        let arguments = [
            self.0.as_ptr() as usize,
            operation as usize,
            value as usize,
            second.as_ptr() as usize,
        ];
        // SAFETY: the call only reads the word and the time.
        let _ = unsafe { syscall(libc::SYS_futex, arguments) };
    }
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
