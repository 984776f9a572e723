//! Values under the addresses of libdw's handles. Nothing waits, so a `fork`, a signal or an
//! exception in the client's code can at worst leave one value out of reach.

use crate::dwfl::handle::Pointer;
use core::cell::UnsafeCell;
use core::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use core::sync::atomic::{AtomicBool, AtomicUsize};
use outwards::internals::sys::Once;
use outwards::internals::sys::heap::try_box;

const BUCKETS: usize = 1021;
const FREE: usize = 0;

/// A value that one caller at a time may use. Others go without.
#[derive(Default)]
pub struct TryLock<T> {
    is_busy: AtomicBool,
    value: UnsafeCell<T>,
}

// SAFETY: one thread at a time has the value, and none of ours belongs to a thread.
unsafe impl<T> Sync for TryLock<T> {}
// SAFETY: as above.
unsafe impl<T> Send for TryLock<T> {}

impl<T> TryLock<T> {
    pub const fn new(value: T) -> Self {
        Self {
            is_busy: AtomicBool::new(false),
            value: UnsafeCell::new(value),
        }
    }

    #[inline]
    pub fn with<R>(&self, job: impl FnOnce(&mut T) -> R) -> Option<R> {
        if self.is_busy.swap(true, Acquire) {
            return None;
        }
        // SAFETY: the flag has made the value ours.
        let result = job(unsafe { &mut *self.value.get() });
        self.is_busy.store(false, Release);
        Some(result)
    }
}

/// Its nodes are used again, and never freed.
pub struct Table<T>([Once<Node<T>>; BUCKETS]);

#[derive(Default)]
struct Node<T> {
    key: AtomicUsize,
    value: TryLock<T>,
    next: Once<Self>,
}

impl<T: Default> Table<T> {
    pub const fn new() -> Self {
        Self([const { Once::new() }; _])
    }

    #[inline]
    fn find(&self, key: Pointer) -> Option<&Node<T>> {
        let first = self.0[key.addr() % BUCKETS].get();
        let mut nodes = core::iter::successors(first, |node| node.next.get());
        nodes.find(|node| node.key.load(Acquire) == key.addr() && key.addr() != FREE)
    }

    fn add(&self, key: Pointer) -> Option<&Node<T>> {
        let mut link = &self.0[key.addr() % BUCKETS];
        loop {
            let new = || try_box(Node::default()).ok_or(());
            let node = link.get_or_try_init(new).ok()?;
            if (node
                .key
                .compare_exchange(FREE, key.addr(), Acquire, Relaxed))
            .is_ok()
            {
                return Some(node);
            }
            link = &node.next;
        }
    }

    /// `None` if there is no value, or it is in use.
    #[inline]
    pub fn with<R>(&self, key: Pointer, job: impl FnOnce(&mut T) -> R) -> Option<R> {
        self.find(key)?.value.with(job)
    }

    /// Like [`Table::with`], but a missing value starts as the default.
    #[inline]
    pub fn with_entry<R>(&self, key: Pointer, job: impl FnOnce(&mut T) -> R) -> Option<R> {
        self.find(key).or_else(|| self.add(key))?.value.with(job)
    }

    pub fn remove(&self, key: Pointer) -> Option<T> {
        let node = self.find(key)?;
        let value = node.value.with(core::mem::take)?;
        node.key.store(FREE, Release);
        Some(value)
    }
}
