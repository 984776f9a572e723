//! Values that are read from files on demand.

use super::{Fault, Optional};
use crate::sys::claims::Claim;
use crate::sys::heap::try_box;
use crate::sys::{Once, side_stack};

/// A value, or the lasting reason for its absence, made on the side stack when first asked for.
pub struct Lazy<T>(Once<Result<T, Fault>>);

impl<T> Default for Lazy<T> {
    fn default() -> Self {
        Self(Once::new())
    }
}

impl<T> Lazy<T> {
    /// The value, if it has been made.
    #[inline]
    pub fn peek(&self) -> Option<&T> {
        self.0.get()?.as_ref().ok()
    }

    /// The value or the reason for its absence, if either is known.
    #[inline]
    pub fn outcome(&self) -> Option<Result<&T, Fault>> {
        Some(self.0.get()?.as_ref().map_err(|fault| *fault))
    }

    /// Threads that ask while another is running `make` mostly wait for it (see [`Claim`]). If
    /// several do run it, all get the first result.
    #[inline]
    pub fn get(&self, make: impl FnOnce() -> Result<T, Fault>) -> Result<&T, Fault> {
        let stored = match self.0.get() {
            Some(stored) => stored,
            None => self.fill(make)?,
        };
        stored.as_ref().map_err(|fault| *fault)
    }

    #[cold]
    #[inline(never)]
    fn fill(&self, make: impl FnOnce() -> Result<T, Fault>) -> Result<&Result<T, Fault>, Fault> {
        let filled = side_stack::run(|| {
            let _claim = Claim::take(core::ptr::from_ref(self).addr());
            self.0.get_or_try_init(|| match make() {
                Err(fault) if fault.passes() => Err(fault),
                lasting => Ok(lasting.into()),
            })
        });
        filled.ok_or(Fault::Exhausted)?
    }
}

/// A [`Lazy`] that is made again when its file has been overwritten. The earlier values stay, since
/// what they have lent may be in use, and what they had read is still true.
pub struct Renewable<T> {
    value: Lazy<T>,
    successor: Once<Self>,
}

impl<T> Default for Renewable<T> {
    fn default() -> Self {
        Self {
            value: Lazy::default(),
            successor: Once::new(),
        }
    }
}

impl<T> Renewable<T> {
    /// Gives the first value, unless there is one.
    pub fn set(&self, first: Result<T, Fault>) -> Result<(), Fault> {
        self.value.get(|| first).optional().map(drop)
    }

    /// The values that have been made, oldest first.
    pub fn iter(&self) -> impl Iterator<Item = &T> {
        core::iter::successors(Some(self), |this| this.successor.get())
            .filter_map(|this| this.value.peek())
    }

    /// The latest value, unless the attempt to make it failed.
    #[inline]
    pub fn newest(&self) -> Option<&T> {
        let mut this = self;
        while let Some(successor) = this.successor.get() {
            this = successor;
        }
        this.value.peek()
    }

    /// Gives `read` the oldest value, and the next for as long as it fails with [`Fault::Changed`]
    /// on one that `is_stale`.
    #[inline]
    pub fn read<'a, R>(
        &'a self,
        make: impl Fn() -> Result<T, Fault>,
        is_stale: impl Fn(&T) -> bool,
        read: impl Fn(&'a T) -> Result<R, Fault>,
    ) -> Result<R, Fault> {
        let mut this = self;
        loop {
            let value = this.value.get(&make)?;
            match read(value) {
                Err(Fault::Changed) if is_stale(value) => this = this.successor()?,
                result => return result,
            }
        }
    }

    #[cold]
    fn successor(&self) -> Result<&Self, Fault> {
        (self.successor).get_or_try_init(|| try_box(Self::default()).ok_or(Fault::Exhausted))
    }
}

#[cfg(test)]
mod tests {
    use super::Lazy;
    use core::sync::atomic::{AtomicUsize, Ordering::SeqCst};
    use std::sync::Barrier;
    use std::thread;
    use std::time::Duration;

    #[test]
    fn a_herd_does_the_work_about_once() {
        const THREADS: usize = 32;
        let (value, runs, gate) = (Lazy::default(), AtomicUsize::new(0), Barrier::new(THREADS));
        let work = || {
            runs.fetch_add(1, SeqCst);
            thread::sleep(Duration::from_millis(100));
            Ok(7)
        };
        thread::scope(|scope| {
            for _ in 0..THREADS {
                scope.spawn(|| {
                    gate.wait();
                    assert_eq!(value.get(work), Ok(&7));
                });
            }
        });
        assert!(runs.load(SeqCst) <= 4, "{runs:?}");
    }

    #[test]
    fn a_holder_that_is_stuck_is_passed() {
        let (value, started, finished) = (Lazy::default(), Barrier::new(2), Barrier::new(2));
        let stuck = || {
            started.wait();
            finished.wait();
            Ok(1)
        };
        thread::scope(|scope| {
            scope.spawn(|| assert_eq!(value.get(stuck), Ok(&2)));
            started.wait();
            assert_eq!(value.get(|| Ok(2)), Ok(&2));
            finished.wait();
        });
    }
}
