//! What a memo says is true for any thread at any time. Threads therefore borrow memos from a
//! fixed pool, one call at a time, and own nothing. A memo that is never given back, after a
//! `longjmp` out of a signal handler or in a forked child, costs only speed.

use super::Memo;
use crate::sys::OnDemand;
use crate::sys::thread::ThreadState;
use core::cell::UnsafeCell;
use core::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use core::sync::atomic::{AtomicBool, AtomicUsize};

const COUNT: usize = 32;

/// Counts the flushes.
#[unsafe(link_section = ".data.outwards_trace")]
static EPOCH: AtomicUsize = AtomicUsize::new(0);

#[repr(C, align(64))]
struct Pooled {
    is_lent: AtomicBool,
    /// The count when the memo was last cleared.
    epoch: AtomicUsize,
    memo: UnsafeCell<Memo>,
}

// SAFETY: `memo` is reached only by whoever set `is_lent`.
unsafe impl Sync for Pooled {}

/// The first trace that asks for one maps it, so that no repeated trace makes a system call.
// SAFETY: zeros are a valid value of every field.
#[unsafe(link_section = ".data.outwards_trace")]
static POOL: [OnDemand<Pooled>; COUNT] = [const { unsafe { OnDemand::zeroed() } }; _];

/// A memo that no other walk uses.
pub struct MemoGuard(&'static Pooled);

impl MemoGuard {
    /// The calling thread's memo or, if that is in use, the next. Never waits.
    #[inline]
    pub fn take(is_new_trace: bool) -> Option<Self> {
        let ticket = ThreadState::current().ticket();
        let mut guard = Self::of(ticket).or_else(|| {
            core::hint::cold_path();
            Self::of(ticket.wrapping_add(1))
        })?;
        let epoch = EPOCH.load(Acquire);
        if guard.0.epoch.load(Relaxed) != epoch {
            guard.0.epoch.store(epoch, Relaxed);
            guard.memo().clear();
        }
        if is_new_trace {
            guard.memo().begin_trace();
        }
        Some(guard)
    }

    #[inline]
    fn of(ticket: usize) -> Option<Self> {
        let pooled = POOL[ticket % COUNT].get_or_map()?;
        (!pooled.is_lent.swap(true, Acquire)).then(|| Self(pooled))
    }

    #[inline]
    pub fn memo(&mut self) -> &mut Memo {
        // SAFETY: the memo is ours until the guard is dropped.
        unsafe { &mut *self.0.memo.get() }
    }
}

impl Drop for MemoGuard {
    #[inline]
    fn drop(&mut self) {
        self.0.is_lent.store(false, Release);
    }
}

/// Forgets every trace. Must follow the flush of the rules that they were made from.
pub fn flush() {
    EPOCH.fetch_add(1, Release);
}
