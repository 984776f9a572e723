//! A lock that its holder may take again. It waits, so no trace may use it.

use super::thread::ThreadState;
use core::cell::UnsafeCell;
use core::sync::atomic::{AtomicUsize, Ordering::Relaxed};

pub struct Lock<T> {
    mutex: UnsafeCell<libc::pthread_mutex_t>,
    /// Only the holder ever sees its own number here.
    holder: AtomicUsize,
    value: T,
}

// SAFETY: one thread at a time reaches the value.
unsafe impl<T: Send> Sync for Lock<T> {}

fn this_thread() -> usize {
    core::ptr::from_ref(ThreadState::current()) as usize
}

impl<T> Lock<T> {
    pub const fn new(value: T) -> Self {
        Self {
            mutex: UnsafeCell::new(libc::PTHREAD_MUTEX_INITIALIZER),
            holder: AtomicUsize::new(0),
            value,
        }
    }

    pub fn with<R>(&'static self, job: impl FnOnce(&T) -> R) -> R {
        if self.holder.load(Relaxed) == this_thread() {
            return job(&self.value);
        }
        // SAFETY: the mutex is initialised and does not move.
        unsafe { libc::pthread_mutex_lock(self.mutex.get()) };
        self.holder.store(this_thread(), Relaxed);
        let result = job(&self.value);
        self.holder.store(0, Relaxed);
        // SAFETY: we hold it.
        unsafe { libc::pthread_mutex_unlock(self.mutex.get()) };
        result
    }

    /// Runs `job` only if this thread is inside [`Lock::with`]. Never waits.
    pub fn if_held<R>(&self, job: impl FnOnce(&T) -> R) -> Option<R> {
        (self.holder.load(Relaxed) == this_thread()).then(|| job(&self.value))
    }
}
