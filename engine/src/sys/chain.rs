//! A list that only grows, shared without a lock.

use super::private::{Box, Private, try_box};
use core::marker::PhantomData;
use core::sync::atomic::AtomicPtr;
use core::sync::atomic::Ordering::{AcqRel, Acquire};

/// A linked list whose items stay in place until it is dropped. They are in the private heap.
pub struct Chain<T> {
    head: AtomicPtr<Link<T>>,
    /// Threads share the items, and one may drop what another added.
    items: PhantomData<*mut T>,
}

// SAFETY: the chain owns its items.
unsafe impl<T: Send> Send for Chain<T> {}
// SAFETY: a shared chain takes items from any thread, and lends them to all.
unsafe impl<T: Send + Sync> Sync for Chain<T> {}

struct Link<T> {
    item: T,
    next: *mut Link<T>,
}

impl<T> Default for Chain<T> {
    fn default() -> Self {
        Self::new()
    }
}

impl<T> Chain<T> {
    pub const fn new() -> Self {
        Self {
            head: AtomicPtr::new(core::ptr::null_mut()),
            items: PhantomData,
        }
    }

    /// The items, newest first.
    #[inline]
    pub fn iter(&self) -> impl Iterator<Item = &T> {
        self.items_from(self.head.load(Acquire))
    }

    #[inline]
    fn items_from(&self, head: *mut Link<T>) -> impl Iterator<Item = &T> {
        // SAFETY: published links do not change, and are freed only with the chain.
        unsafe { core::iter::successors(head.as_ref(), |link| link.next.as_ref()) }
            .map(|link| &link.item)
    }

    /// Adds `item` and returns it, unless one of the `newest` items is a twin of it, which is then
    /// returned. `None` means that memory is exhausted.
    pub fn insert(&self, item: T, newest: usize, are_twins: impl Fn(&T, &T) -> bool) -> Option<&T> {
        let mut link = try_box(Link {
            item,
            next: self.head.load(Acquire),
        })?;
        loop {
            let mut others = self.items_from(link.next).take(newest);
            if let Some(twin) = others.find(|old| are_twins(old, &link.item)) {
                return Some(twin);
            }
            let (next, new) = (link.next, Box::into_raw(link));
            match self.head.compare_exchange(next, new, AcqRel, Acquire) {
                Ok(_) => return self.items_from(new).next(),
                Err(head) => {
                    // SAFETY: the link was not published, so it is still ours.
                    link = unsafe { Box::from_raw_in(new, Private) };
                    link.next = head;
                }
            }
        }
    }
}

impl<T> Drop for Chain<T> {
    fn drop(&mut self) {
        let mut next = *self.head.get_mut();
        while !next.is_null() {
            // SAFETY: links are boxes, and nothing borrows the chain any more.
            next = unsafe { Box::from_raw_in(next, Private) }.next;
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use alloc::sync::Arc;

    #[test]
    fn racing_threads_agree_on_one_twin_and_all_are_dropped() {
        let (chain, token) = (Chain::new(), Arc::new(()));
        let add_all = || {
            let add = |number| chain.insert((number, token.clone()), usize::MAX, |a, b| a.0 == b.0);
            Vec::from_iter((0..200).map(|number| core::ptr::from_ref(add(number).unwrap()).addr()))
        };
        let seen = std::thread::scope(|scope| {
            [(); 4]
                .map(|()| scope.spawn(add_all))
                .map(|thread| thread.join().unwrap())
        });
        assert!(seen.iter().all(|places| *places == seen[0]));
        assert_eq!(Arc::strong_count(&token), 201);
        drop(chain);
        assert_eq!(Arc::strong_count(&token), 1);
    }
}
