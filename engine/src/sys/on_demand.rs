//! Caches that take their memory when they are first needed. Static memory would count against
//! the limit of a host that calls `mlockall`, whether it ever takes a trace or not.

use super::Mapping;
use core::marker::PhantomData;
use core::ptr::null_mut;
use core::sync::atomic::Ordering::{AcqRel, Acquire, Relaxed};
use core::sync::atomic::{AtomicPtr, AtomicUsize};

/// A `T` that starts as zeros, in a mapping of its own. It is never dropped.
pub struct OnDemand<T> {
    value: AtomicPtr<T>,
    attempts: Backoff,
    shared: PhantomData<T>,
}

impl<T> OnDemand<T> {
    /// # Safety
    /// Zeros must be a valid `T`, and it may be aligned to a page at most.
    pub const unsafe fn zeroed() -> Self {
        Self {
            value: AtomicPtr::new(null_mut()),
            attempts: Backoff::new(),
            shared: PhantomData,
        }
    }

    /// The value, if it has been mapped.
    #[inline]
    pub fn get(&self) -> Option<&T> {
        // SAFETY: the pointer is null, or to a valid `T` that is never unmapped.
        unsafe { self.value.load(Acquire).as_ref() }
    }

    /// `None` if there is no memory for it.
    #[inline]
    pub fn get_or_map(&self) -> Option<&T> {
        self.get().or_else(|| self.map())
    }

    #[cold]
    #[inline(never)]
    fn map(&self) -> Option<&T> {
        let mapping = self.attempts.map(size_of::<T>())?;
        mapping.fill_if_small();
        let value = mapping.start().cast();
        if (self.value)
            .compare_exchange(null_mut(), value, AcqRel, Acquire)
            .is_ok()
        {
            mapping.into_raw();
        }
        self.get()
    }
}

/// Asks ever more rarely for memory that is refused and can be done without.
pub struct Backoff(AtomicUsize);

impl Backoff {
    pub const fn new() -> Self {
        Self(AtomicUsize::new(0))
    }

    pub fn map(&self, length: usize) -> Option<Mapping> {
        const LONGEST_PAUSE: usize = 1 << 12;
        let turn = self.0.fetch_add(1, Relaxed) % LONGEST_PAUSE;
        let mapping = (turn.count_ones() <= 1).then(|| Mapping::anonymous(length).ok())??;
        self.0.store(0, Relaxed);
        Some(mapping)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn racing_threads_share_one_zeroed_value() {
        // SAFETY: zeros are valid numbers.
        let counts = unsafe { OnDemand::<[AtomicUsize; 5000]>::zeroed() };
        assert!(counts.get().is_none());
        let add = || loop {
            // A thread that comes while others are mapping may be told to pause.
            if let Some(counts) = counts.get_or_map() {
                break counts
                    .iter()
                    .for_each(|count| _ = count.fetch_add(1, Relaxed));
            }
        };
        std::thread::scope(|scope| (0..4).for_each(|_| drop(scope.spawn(add))));
        assert!(
            counts
                .get()
                .unwrap()
                .iter()
                .all(|count| count.load(Relaxed) == 4)
        );
    }
}
