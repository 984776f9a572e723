//! Boxes and vectors in the private heap, whatever the program's global allocator is. A walk of
//! this process allocates only these, so it is async-signal-safe in any program.

use allocator_api2::alloc::{AllocError, Allocator};
use core::alloc::{GlobalAlloc, Layout};
use core::ptr::NonNull;

pub type Box<T> = allocator_api2::boxed::Box<T, Private>;
pub type Vec<T> = allocator_api2::vec::Vec<T, Private>;

/// When memory is exhausted on a side stack, it abandons the job there. Elsewhere use only the
/// calls that can fail.
#[derive(Clone, Copy)]
pub struct Private;

pub fn try_box<T>(value: T) -> Option<Box<T>> {
    Some(Box::write(Box::try_new_uninit_in(Private).ok()?, value))
}

pub fn try_copy<T: Copy>(items: &[T]) -> Option<Vec<T>> {
    let mut copy = Vec::new_in(Private);
    copy.try_reserve_exact(items.len()).ok()?;
    copy.extend_from_slice(items);
    Some(copy)
}

// SAFETY: only the engine starts jobs, and no client's code runs in them.
#[cfg(not(all(test, sanitized)))]
static HEAP: super::heap::Heap = unsafe { super::heap::Heap::abandoning_jobs() };
/// AddressSanitizer knows the bounds and lifetimes of only the system's blocks.
#[cfg(all(test, sanitized))]
static HEAP: std::alloc::System = std::alloc::System;

// SAFETY: blocks are the heap's, and all values of the type stand for that one heap.
unsafe impl Allocator for Private {
    #[inline]
    fn allocate(&self, layout: Layout) -> Result<NonNull<[u8]>, AllocError> {
        let block = match layout.size() {
            0 => core::ptr::without_provenance_mut(layout.align()),
            // SAFETY: the layout is not empty.
            _ => unsafe { HEAP.alloc(layout) },
        };
        let block = NonNull::new(block).ok_or(AllocError)?;
        Ok(NonNull::slice_from_raw_parts(block, layout.size()))
    }

    #[inline]
    unsafe fn deallocate(&self, block: NonNull<u8>, layout: Layout) {
        if layout.size() > 0 {
            // SAFETY: `allocate` gave exactly that size, so this is the block's own layout.
            unsafe { HEAP.dealloc(block.as_ptr(), layout) }
        }
    }
}
