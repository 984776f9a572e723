//! A value that writers replace in turn while readers, signal handlers among them, never wait.

use super::side_stack;
use alloc::boxed::Box;
use core::cell::UnsafeCell;
use core::ptr::null_mut;
use core::sync::atomic::Ordering::{Relaxed, SeqCst};
use core::sync::atomic::{AtomicPtr, AtomicUsize};

pub struct Published<T> {
    newest: AtomicPtr<Version<T>>,
    readers: AtomicUsize,
    writer: UnsafeCell<libc::pthread_mutex_t>,
}

struct Version<T> {
    value: T,
    /// Kept until a writer sees a moment without readers. Only writers use it.
    older: AtomicPtr<Version<T>>,
}

// SAFETY: readers share values, and whichever writer comes next drops them.
unsafe impl<T: Send + Sync> Sync for Published<T> {}

impl<T: Clone + Default> Published<T> {
    pub const fn new() -> Self {
        Self {
            newest: AtomicPtr::new(null_mut()),
            readers: AtomicUsize::new(0),
            writer: UnsafeCell::new(libc::PTHREAD_MUTEX_INITIALIZER),
        }
    }

    /// Looks at the newest value. Gives `None` if there has never been one.
    #[inline]
    pub fn read<R>(&self, look: impl FnOnce(&T) -> Option<R>) -> Option<R> {
        if self.newest.load(Relaxed).is_null() {
            return None;
        }
        self.readers.fetch_add(1, SeqCst);
        // SAFETY: no version that we can see is freed while we are counted.
        let result = look(unsafe { &(*self.newest.load(SeqCst)).value });
        self.readers.fetch_sub(1, SeqCst);
        result
    }

    /// Publishes a changed copy of the value. `change` runs on a side stack; if memory is
    /// exhausted, nothing is published and the result is false. Do not call this on a side stack.
    pub fn update(&self, change: impl FnOnce(&mut T)) -> bool {
        // SAFETY: the mutex is initialised and does not move.
        unsafe { libc::pthread_mutex_lock(self.writer.get()) };
        let is_done = side_stack::run(|| self.replace(change)).is_some();
        // SAFETY: we hold it.
        unsafe { libc::pthread_mutex_unlock(self.writer.get()) };
        is_done
    }

    /// Forgets the readers and the writer that a `fork` left behind.
    ///
    /// # Safety
    /// The process must have no other thread.
    pub unsafe fn reset_in_child(&self) {
        self.readers.store(0, SeqCst);
        // SAFETY: no thread is using the mutex.
        unsafe { self.writer.get().write(libc::PTHREAD_MUTEX_INITIALIZER) };
    }

    fn replace(&self, change: impl FnOnce(&mut T)) {
        let older = self.newest.load(SeqCst);
        // SAFETY: only the writer frees versions, and that is us.
        let mut value =
            unsafe { older.as_ref() }.map_or_else(T::default, |older| older.value.clone());
        change(&mut value);
        let newest: &Version<T> = Box::leak(Box::new(Version {
            value,
            older: older.into(),
        }));
        self.newest
            .store(core::ptr::from_ref(newest).cast_mut(), SeqCst);
        if self.readers.load(SeqCst) == 0 {
            // SAFETY: earlier readers have finished, and later ones see the newest version.
            unsafe { Version::free(newest.older.swap(null_mut(), Relaxed)) };
        }
    }
}

impl<T> Version<T> {
    /// # Safety
    /// Nobody may use `unused` or the versions before it any more.
    unsafe fn free(mut unused: *mut Self) {
        while !unused.is_null() {
            // SAFETY: the caller's promise.
            unused = unsafe { Box::from_raw(unused) }.older.into_inner();
        }
    }
}

impl<T> Drop for Published<T> {
    fn drop(&mut self) {
        // SAFETY: there are no readers left.
        unsafe { Version::free(*self.newest.get_mut()) };
    }
}
