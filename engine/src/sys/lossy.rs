//! A 64-bit atomic for processors that have none. It serves caches only: a load that meets a store
//! gives 0, and of two stores that meet one is lost.

use core::sync::atomic::Ordering::{self, Acquire, Relaxed, Release};
use core::sync::atomic::{AtomicU32, fence};

pub struct LossyU64 {
    /// Odd during a store.
    sequence: AtomicU32,
    halves: [AtomicU32; 2],
}

impl LossyU64 {
    pub const fn new(value: u64) -> Self {
        Self {
            sequence: AtomicU32::new(0),
            halves: [
                AtomicU32::new(value as u32),
                AtomicU32::new((value >> 32) as u32),
            ],
        }
    }

    #[inline]
    pub fn load(&self, _: Ordering) -> u64 {
        let before = self.sequence.load(Acquire) & !1;
        let [low, high] = self.halves.each_ref().map(|half| half.load(Relaxed));
        fence(Acquire);
        if self.sequence.load(Relaxed) != before {
            return 0;
        }
        u64::from(high) << 32 | u64::from(low)
    }

    pub fn store(&self, value: u64, _: Ordering) {
        let before = self.sequence.fetch_or(1, Acquire);
        if before & 1 == 0 {
            fence(Release);
            self.halves[0].store(value as u32, Relaxed);
            self.halves[1].store((value >> 32) as u32, Relaxed);
            self.sequence.store(before.wrapping_add(2), Release);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_load_never_mixes_two_stores() {
        let word = LossyU64::new(0);
        std::thread::scope(|scope| {
            for _ in 0..3 {
                scope.spawn(|| {
                    for half in 1..200_000 {
                        word.store(half << 32 | half, Relaxed);
                        let seen = word.load(Relaxed);
                        assert_eq!(seen >> 32, seen & 0xffff_ffff);
                    }
                });
            }
        });
        word.store(1 << 40 | 7, Relaxed);
        assert_eq!(word.load(Relaxed), 1 << 40 | 7);
    }
}
