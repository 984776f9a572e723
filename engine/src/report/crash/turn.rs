//! One report at a time, and no other end for a process while its crash is being reported.
//!
//! Threads are known by their ids, so what a parent left here means nothing after `fork`. Every
//! wait has a limit.

use crate::sys::clock::{EventCount, seconds_since_1970};
use crate::sys::tasks;
use core::sync::atomic::Ordering::SeqCst;
use core::sync::atomic::{AtomicI32, AtomicU32};
use core::time::Duration;

const LONGEST_REPORT: Duration = Duration::from_secs(60);
/// From the end of a fatal report to the end of the process. If that does not come, life goes on.
const LONGEST_END: Duration = Duration::from_secs(5);

/// Rings when a turn ends, and when the other threads are asked for their stacks or let go.
pub static NEWS: EventCount = EventCount::new();

static REPORTER: AtomicI32 = AtomicI32::new(0);
/// The thread whose signal ends the process, and when it finished its report.
static CRASHED: AtomicI32 = AtomicI32::new(0);
static REPORTED_AT: AtomicU32 = AtomicU32::new(0);

fn is_another_thread(id: i32) -> bool {
    id != 0 && id != tasks::own_id() && tasks::signal(id, 0).is_ok()
}

fn is_end_due() -> bool {
    let since = (seconds_since_1970() as u32).wrapping_sub(REPORTED_AT.load(SeqCst));
    u64::from(since) <= LONGEST_END.as_secs()
}

fn is_another_busy() -> bool {
    is_another_thread(REPORTER.load(SeqCst))
        || is_another_thread(CRASHED.load(SeqCst)) && is_end_due()
}

pub fn is_ours() -> bool {
    let reporter = REPORTER.load(SeqCst);
    reporter != 0 && reporter == tasks::own_id()
}

/// Runs `report` in this thread's turn, and `meanwhile` now and then before. A crash is reported
/// once, however many signals it takes to end the process. Signals must be blocked.
pub fn take(is_fatal: bool, meanwhile: &dyn Fn(), report: &dyn Fn()) {
    let own = tasks::own_id();
    if is_ours() || CRASHED.load(SeqCst) == own && is_end_due() {
        return;
    }
    let has_turn = NEWS.wait_until(LONGEST_REPORT, || {
        meanwhile();
        let last = REPORTER.load(SeqCst);
        if is_another_thread(last)
            || is_another_busy()
            || REPORTER
                .compare_exchange(last, own, SeqCst, SeqCst)
                .is_err()
        {
            return false;
        }
        // A whole fatal report may lie between the look and the exchange.
        let is_too_late = is_another_busy();
        if is_too_late {
            REPORTER.store(0, SeqCst);
        }
        !is_too_late
    });
    if has_turn {
        CRASHED.store(if is_fatal { own } else { 0 }, SeqCst);
        report();
        REPORTED_AT.store(seconds_since_1970() as u32, SeqCst);
        REPORTER.store(0, SeqCst);
        let_go();
    }
}

/// Wakes the threads that wait, unless they would only go on waiting for the end.
pub fn let_go() {
    if !has_crashed() {
        NEWS.notify_all();
    }
}

pub fn has_crashed() -> bool {
    CRASHED.load(SeqCst) != 0
}

/// Lets another thread finish its report and, if that is of a crash, end the process.
pub fn wait_for_others() {
    if is_another_busy() {
        NEWS.wait_until(LONGEST_REPORT, || !is_another_busy());
    }
}
