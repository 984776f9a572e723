//! A value that writers replace in turn while readers, signal handlers among them, never wait.

use super::thread::ThreadState;
use super::{Chain, side_stack};
use core::cell::UnsafeCell;
use core::ptr::null_mut;
use core::sync::atomic::Ordering::SeqCst;
use core::sync::atomic::{AtomicPtr, AtomicUsize};

/// A reader keeps only its own version alive, however long it is descheduled or stopped.
pub struct Published<T> {
    newest: AtomicPtr<Version<T>>,
    /// They are emptied and filled again but never freed, so a reader may count itself into one
    /// before it knows that this is still the newest.
    versions: Chain<Version<T>>,
    writer: UnsafeCell<libc::pthread_mutex_t>,
}

struct Version<T> {
    /// The writer changes it only in a version that is not the newest, and has no readers.
    value: UnsafeCell<Option<T>>,
    readers: [Readers; 8],
}

/// Threads spread over several counts, each in a cache line of its own.
#[derive(Default)]
#[repr(align(64))]
struct Readers(AtomicUsize);

// SAFETY: readers share values, and whichever writer comes next drops them.
unsafe impl<T: Send + Sync> Sync for Published<T> {}

impl<T: Clone + Default> Default for Published<T> {
    fn default() -> Self {
        Self::new()
    }
}

impl<T: Clone + Default> Published<T> {
    pub const fn new() -> Self {
        Self {
            newest: AtomicPtr::new(null_mut()),
            versions: Chain::new(),
            writer: UnsafeCell::new(libc::PTHREAD_MUTEX_INITIALIZER),
        }
    }

    /// Looks at the newest value. Gives `None` if there has never been one.
    #[inline]
    pub fn read<R>(&self, look: impl FnOnce(&T) -> Option<R>) -> Option<R> {
        loop {
            // SAFETY: versions last as long as `self`.
            let version = unsafe { self.newest.load(SeqCst).as_ref() }?;
            let readers = &version.readers;
            let Readers(count) = &readers[ThreadState::current().ticket() % readers.len()];
            count.fetch_add(1, SeqCst);
            if core::ptr::eq(self.newest.load(SeqCst), version) {
                // SAFETY: it was the newest after we were counted, so no writer touches it.
                let result = unsafe { &*version.value.get() }.as_ref().and_then(look);
                count.fetch_sub(1, SeqCst);
                return result;
            }
            count.fetch_sub(1, SeqCst);
        }
    }

    /// Publishes a changed copy of the value. `change` runs on a side stack; if memory is
    /// exhausted, nothing is published and the result is false. Do not call this on a side stack.
    pub fn update(&self, change: impl FnOnce(&mut T)) -> bool {
        // SAFETY: the mutex is initialised and does not move.
        unsafe { libc::pthread_mutex_lock(self.writer.get()) };
        // SAFETY: we hold the mutex.
        let done = side_stack::run(|| unsafe { self.replace(change) });
        // SAFETY: as above.
        unsafe { libc::pthread_mutex_unlock(self.writer.get()) };
        done.flatten().is_some()
    }

    /// Forgets the writer that a `fork` left behind. Its readers keep a version each, for good.
    ///
    /// # Safety
    /// The process must have no other thread.
    pub unsafe fn reset_in_child(&self) {
        // SAFETY: no thread is using the mutex.
        unsafe { self.writer.get().write(libc::PTHREAD_MUTEX_INITIALIZER) };
    }

    /// Like [`Self::update`], for writers that take turns in their own way. Call it on a side stack.
    ///
    /// # Safety
    /// No other thread may be in this call or in [`Self::update`].
    pub unsafe fn replace(&self, change: impl FnOnce(&mut T)) -> Option<()> {
        // SAFETY: only the writer changes values, and that is us.
        let is_empty = |version: &&Version<T>| unsafe { &*version.value.get() }.is_none();
        let mut value = self.read(|value| Some(value.clone())).unwrap_or_default();
        change(&mut value);
        let newest = self.versions.iter().find(is_empty).or_else(|| {
            let empty = Version {
                value: UnsafeCell::new(None),
                readers: Default::default(),
            };
            self.versions.insert(empty, 0, |_, _| false)
        })?;
        // SAFETY: an empty version is not the newest, and those who had read it have left.
        unsafe { *newest.value.get() = Some(value) };
        (self.newest).store(core::ptr::from_ref(newest).cast_mut(), SeqCst);
        for older in self.versions.iter().filter(|it| !is_empty(it)) {
            let is_unread = || older.readers.iter().all(|count| count.0.load(SeqCst) == 0);
            if !core::ptr::eq(older, newest) && is_unread() {
                // SAFETY: whoever counts itself in from now on sees that it is not the newest.
                drop(unsafe { &mut *older.value.get() }.take());
            }
        }
        Some(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use alloc::sync::Arc;
    use core::sync::atomic::AtomicBool;

    #[test]
    fn a_slow_reader_keeps_only_its_own_version() {
        let (published, token) = (Published::<Option<Arc<()>>>::new(), Arc::new(()));
        published.update(|value| *value = Some(token.clone()));
        published.read(|_| {
            (0..100).for_each(|_| assert!(published.update(|_| {})));
            assert_eq!(Arc::strong_count(&token), 3);
            Some(())
        });
        published.update(|_| {});
        assert_eq!(Arc::strong_count(&token), 2);
        drop(published);
        assert_eq!(Arc::strong_count(&token), 1);
    }

    #[test]
    fn readers_see_whole_versions_in_order() {
        let (published, is_done) = (Published::<Vec<u32>>::new(), AtomicBool::new(false));
        let read = || {
            let mut last = 0;
            while !is_done.load(SeqCst) {
                published.read(|numbers| {
                    assert!(numbers.iter().all(|&it| it == numbers[0] && it >= last));
                    last = numbers[0];
                    Some(())
                });
            }
        };
        std::thread::scope(|scope| {
            (0..4).for_each(|_| drop(scope.spawn(read)));
            (0..5000).for_each(|round| _ = published.update(|all| *all = vec![round; 50]));
            is_done.store(true, SeqCst);
        });
    }
}
