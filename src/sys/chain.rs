//! A set that only grows, shared without a lock.

use super::heap::try_box;
use alloc::boxed::Box;
use core::marker::PhantomData;
use core::sync::atomic::AtomicPtr;
use core::sync::atomic::Ordering::{AcqRel, Acquire};

/// A linked list whose items live for the rest of the process.
pub struct Chain<T: 'static> {
    head: AtomicPtr<Link<T>>,
    shared: PhantomData<&'static T>,
}

struct Link<T> {
    item: T,
    next: *mut Link<T>,
}

impl<T> Chain<T> {
    pub const fn new() -> Self {
        Self {
            head: AtomicPtr::new(core::ptr::null_mut()),
            shared: PhantomData,
        }
    }

    /// The items, newest first.
    pub fn iter(&self) -> impl Iterator<Item = &'static T> + use<T> {
        Self::items_from(self.head.load(Acquire))
    }

    fn items_from(head: *mut Link<T>) -> impl Iterator<Item = &'static T> {
        // SAFETY: published links are never changed or freed.
        unsafe { core::iter::successors(head.as_ref(), |link| link.next.as_ref()) }
            .map(|link| &link.item)
    }

    /// Adds `item` and returns it, unless the chain has a twin of it, which is then returned.
    /// `None` means that memory is exhausted.
    pub fn insert(&self, item: T, are_twins: impl Fn(&T, &T) -> bool) -> Option<&'static T> {
        let mut link = try_box(Link {
            item,
            next: self.head.load(Acquire),
        })?;
        loop {
            if let Some(twin) = Self::items_from(link.next).find(|old| are_twins(old, &link.item)) {
                return Some(twin);
            }
            let (next, new) = (link.next, Box::into_raw(link));
            match self.head.compare_exchange(next, new, AcqRel, Acquire) {
                Ok(_) => return Self::items_from(new).next(),
                Err(head) => {
                    // SAFETY: the link was not published, so it is still ours.
                    link = unsafe { Box::from_raw(new) };
                    link.next = head;
                }
            }
        }
    }
}

#[cfg(fuzzing)]
impl<T> Chain<T> {
    /// Drops the newest items, but keeps their memory, since caches know them by their addresses.
    ///
    /// # Safety
    /// Nothing may use those items again, nor the chain meanwhile.
    pub unsafe fn discard_while(&self, is_unwanted: impl Fn(&T) -> bool) {
        // SAFETY: the caller's promise.
        unsafe {
            while let Some(link) = self.head.load(Acquire).as_mut()
                && is_unwanted(&link.item)
            {
                self.head.swap(link.next, AcqRel);
                (&raw mut link.item).drop_in_place();
            }
        }
    }
}

#[cfg(fuzzing)]
impl<T> Drop for Chain<T> {
    fn drop(&mut self) {
        let mut next = *self.head.get_mut();
        while !next.is_null() {
            // SAFETY: links are boxes, and whoever discards a chain's owner is done with them.
            next = unsafe { Box::from_raw(next) }.next;
        }
    }
}
