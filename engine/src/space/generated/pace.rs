//! How often a source is checked for news, which takes system calls.

use crate::sys::clock::coarse_milliseconds;
use core::sync::atomic::{AtomicU32, Ordering::Relaxed};

/// No check is put off for more milliseconds than this.
const LONGEST_WAIT: u32 = 20_000;

/// Allows a burst of checks, and then one in each period. So a program that looks up little sees
/// every change at once, and a profiler sees it soon.
pub struct Pace {
    /// When the checks so far will have been paid for, or 0.
    due: AtomicU32,
    period: u32,
    burst: u32,
}

impl Pace {
    /// For a look at a file's status, or at a list in memory.
    pub const fn brisk() -> Self {
        Self::new(10, 32)
    }

    /// For a reading of the process's mappings.
    pub const fn slow() -> Self {
        Self::new(1000, 8)
    }

    const fn new(period: u32, burst: u32) -> Self {
        let due = AtomicU32::new(0);
        Self { due, period, burst }
    }

    fn debt(&self, now: u32) -> u32 {
        let due = self.due.load(Relaxed);
        let debt = Some(due.wrapping_sub(now)).filter(|&debt| due != 0 && debt <= LONGEST_WAIT);
        debt.unwrap_or(0)
    }

    /// Whether a check may be made now. If so, it is counted.
    pub fn allows(&self) -> bool {
        let now = coarse_milliseconds();
        let debt = self.debt(now);
        let is_allowed = debt <= self.period * self.burst;
        if is_allowed {
            (self.due).store(now.wrapping_add(debt + self.period), Relaxed);
        }
        is_allowed
    }

    /// A check that has found news is free.
    pub fn refund(&self) {
        self.due.fetch_sub(self.period, Relaxed);
    }

    /// Puts later checks off, after one that was dear.
    pub fn charge(&self, milliseconds: usize) {
        let bounded = milliseconds.min(LONGEST_WAIT as usize / 2);
        self.due.fetch_add(bounded as u32, Relaxed);
    }

    /// Allows at least one more check.
    pub fn allow_one(&self) {
        let (now, most) = (coarse_milliseconds(), self.period * self.burst);
        if self.debt(now) > most {
            self.due.store(now.wrapping_add(most), Relaxed);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_burst_is_allowed_and_then_one_in_a_period() {
        let (pace, start) = (Pace::slow(), std::time::Instant::now());
        let allowed = (0..10_000).filter(|_| pace.allows()).count() as u64;
        assert!((9..=10 + start.elapsed().as_secs()).contains(&allowed));
        pace.allow_one();
        for _ in 0..100 {
            assert!(pace.allows());
            pace.refund();
        }
    }
}
