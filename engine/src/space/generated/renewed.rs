//! A value that any lookup may bring up to date, even in a signal handler.

use crate::sys::claims::Claim;
use crate::sys::published::Published;
use crate::sys::{side_stack, tasks};
use core::sync::atomic::AtomicU32;
use core::sync::atomic::Ordering::{Acquire, Relaxed, Release};

pub struct Renewed<T> {
    value: Published<T>,
    /// Tells the process of the thread that is writing, so that one that `fork` has left behind is
    /// passed over. 0 if there is none.
    writer: AtomicU32,
}

impl<T: Clone + Default> Renewed<T> {
    pub const fn new() -> Self {
        Self {
            value: Published::new(),
            writer: AtomicU32::new(0),
        }
    }

    /// See [`Published::read`].
    #[inline]
    pub fn read<R>(&self, look: impl FnOnce(&T) -> Option<R>) -> Option<R> {
        self.value.read(look)
    }

    /// Publishes a changed copy of the value. `change` runs on a side stack. Returns false if memory
    /// is exhausted, or another thread is still at it after the wait that a [`Claim`] allows.
    pub fn renew(&self, change: &mut dyn FnMut(&mut T)) -> bool {
        let renewed = side_stack::run(|| {
            let _claim = self.claim();
            let own = tasks::process_id().cast_unsigned() | 1 << 31;
            (self.writer.swap(own, Acquire) != own).then_some(())?;
            // SAFETY: the swap has made this thread the only writer.
            let replaced = side_stack::attempt(|| unsafe { self.value.replace(change) });
            self.writer.store(0, Release);
            replaced?
        });
        renewed.flatten().is_some()
    }

    /// If another thread is renewing the value, waits for that as for any table and returns true.
    pub fn await_news(&self) -> bool {
        self.writer.load(Relaxed) != 0 && side_stack::run(|| drop(self.claim())).is_some()
    }

    fn claim(&self) -> Option<Claim> {
        Claim::take(core::ptr::from_ref(self).addr())
    }
}
