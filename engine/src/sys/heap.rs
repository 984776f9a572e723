//! The private heap. It never waits: a thread that finds an arena busy, perhaps with the very
//! call that it interrupted, takes the next one, and at worst asks the kernel.

use super::thread::ThreadState;
use super::{Mapping, side_stack};
use alloc::boxed::Box;
use alloc::vec::Vec;
use core::alloc::{GlobalAlloc, Layout};
use core::cell::UnsafeCell;
use core::mem::MaybeUninit;
use core::ptr::null_mut;
use core::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use core::sync::atomic::{AtomicBool, AtomicPtr};
use dlmalloc::Dlmalloc;

const ARENA_COUNT: usize = 8;
/// Blocks of this size get a mapping of their own, which goes back to the kernel with them.
const LARGE: usize = 128 << 10;
/// The byte after each block says where it came from: an arena's index, or this.
const MAPPED: u8 = u8::MAX;
/// A whole number of pages on every processor.
const GRANULE: usize = 64 << 10;

static ARENAS: [Arena; ARENA_COUNT] = [const { Arena::new() }; _];

/// The global allocator's memory for a `T`, or `None` when there is none. Code that is not on a
/// side stack allocates only through this function and its siblings, here and in [`super::private`].
pub fn try_uninit<T>() -> Option<Box<MaybeUninit<T>>> {
    const { assert!(size_of::<T>() > 0) };
    // SAFETY: the layout is not empty, and the block is the global allocator's, as `Box` needs.
    unsafe {
        let block = alloc::alloc::alloc(Layout::new::<T>());
        (!block.is_null()).then(|| Box::from_raw(block.cast()))
    }
}

pub fn try_box<T>(value: T) -> Option<Box<T>> {
    Some(Box::write(try_uninit()?, value))
}

pub fn try_copy<T: Copy>(items: &[T]) -> Option<Vec<T>> {
    let mut copy = Vec::new();
    copy.try_reserve_exact(items.len()).ok()?;
    copy.extend_from_slice(items);
    Some(copy)
}

#[repr(align(128))]
struct Arena {
    busy: AtomicBool,
    /// Blocks that were freed while the arena was busy, linked through their first word.
    deferred: AtomicPtr<u8>,
    blocks: UnsafeCell<Dlmalloc<Kernel>>,
}

// SAFETY: `blocks` is reached only by whoever set `busy`.
unsafe impl Sync for Arena {}

impl Arena {
    const fn new() -> Self {
        Self {
            busy: AtomicBool::new(false),
            deferred: AtomicPtr::new(null_mut()),
            blocks: UnsafeCell::new(Dlmalloc::new_with_allocator(Kernel)),
        }
    }

    fn try_with<R>(&self, job: impl FnOnce(&mut Dlmalloc<Kernel>) -> R) -> Option<R> {
        if self.busy.swap(true, Acquire) {
            return None;
        }
        // SAFETY: setting `busy` gave us the arena.
        let blocks = unsafe { &mut *self.blocks.get() };
        if !self.deferred.load(Relaxed).is_null() {
            let mut block = self.deferred.swap(null_mut(), Acquire);
            while !block.is_null() {
                // SAFETY: `free` linked these blocks of this arena, which nobody else uses.
                unsafe {
                    let next = block.cast::<*mut u8>().read();
                    blocks.c_free(block);
                    block = next;
                }
            }
        }
        let result = job(blocks);
        self.busy.store(false, Release);
        Some(result)
    }

    /// # Safety
    /// `block` must be this arena's, and is not used again.
    unsafe fn free(&self, block: *mut u8) {
        // SAFETY: the block is ours, and dlmalloc's smallest holds an aligned pointer.
        unsafe {
            if self.try_with(|blocks| blocks.c_free(block)).is_none() {
                let _ = self.deferred.fetch_update(Release, Relaxed, |next| {
                    block.cast::<*mut u8>().write(next);
                    Some(block)
                });
            }
        }
    }
}

pub struct Heap(());

impl Heap {
    /// An allocator that, when memory is exhausted on a side stack, abandons the job there.
    ///
    /// # Safety
    /// Every job must allow what [`side_stack::abandon_job`] asks, wherever it allocates from this.
    pub const unsafe fn abandoning_jobs() -> Self {
        Self(())
    }

    /// A block of `size` bytes, and where it came from.
    fn take(size: usize, align: usize) -> Option<(*mut u8, u8)> {
        if size < LARGE {
            let first = ThreadState::current().ticket();
            for index in (0..ARENA_COUNT).map(|step| first.wrapping_add(step) % ARENA_COUNT) {
                // SAFETY: the alignment is a power of two.
                let block = ARENAS[index].try_with(|blocks| unsafe { blocks.malloc(size, align) });
                if let Some(block) = block.filter(|block| !block.is_null()) {
                    return Some((block, index as u8));
                }
            }
        }
        let block = Mapping::anonymous(size).ok()?.into_raw();
        Some((block, MAPPED))
    }

    /// # Safety
    /// A block must have one byte more than `size`.
    unsafe fn hand_out(taken: Option<(*mut u8, u8)>, size: usize) -> *mut u8 {
        let Some((block, origin)) = taken else {
            // SAFETY: whoever made the allocator promised that.
            unsafe { side_stack::abandon_job() };
            return null_mut();
        };
        // SAFETY: the caller's promise.
        unsafe { block.add(size).write(origin) };
        block
    }
}

// SAFETY: blocks come from dlmalloc or are whole mappings, and nothing that the library
// allocates is aligned to more than a page. Each goes back to where its last byte says.
unsafe impl GlobalAlloc for Heap {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        // SAFETY: the extra byte is asked for.
        unsafe { Self::hand_out(Self::take(layout.size() + 1, layout.align()), layout.size()) }
    }

    unsafe fn alloc_zeroed(&self, layout: Layout) -> *mut u8 {
        // SAFETY: the block has that size. A large one is a new mapping, best left untouched.
        unsafe {
            let block = self.alloc(layout);
            if !block.is_null() && layout.size() < LARGE {
                block.write_bytes(0, layout.size());
            }
            block
        }
    }

    unsafe fn dealloc(&self, block: *mut u8, layout: Layout) {
        // SAFETY: `hand_out` recorded the origin after the block.
        unsafe {
            match ARENAS.get(usize::from(block.add(layout.size()).read())) {
                Some(arena) => arena.free(block),
                None => drop(Mapping::from_raw(block, layout.size() + 1)),
            }
        }
    }

    unsafe fn realloc(&self, block: *mut u8, layout: Layout, size: usize) -> *mut u8 {
        // SAFETY: a large block is a mapping with the extra byte; others are copied within bounds.
        unsafe {
            if layout.size().min(size) >= LARGE {
                let mut mapping = Mapping::from_raw(block, layout.size() + 1);
                let resized = mapping.resize(size + 1).is_ok();
                let block = mapping.into_raw();
                return Self::hand_out(resized.then_some((block, MAPPED)), size);
            }
            let moved = self.alloc(Layout::from_size_align_unchecked(size, layout.align()));
            if !moved.is_null() {
                moved.copy_from_nonoverlapping(block, layout.size().min(size));
                self.dealloc(block, layout);
            }
            moved
        }
    }
}

struct Kernel;

// SAFETY: regions are new, zeroed, page-aligned mappings of the size asked for.
unsafe impl dlmalloc::Allocator for Kernel {
    fn alloc(&self, size: usize) -> (*mut u8, usize, u32) {
        Mapping::anonymous(size).map_or((null_mut(), 0, 0), |region| (region.into_raw(), size, 0))
    }

    fn remap(&self, _: *mut u8, _: usize, _: usize, _: bool) -> *mut u8 {
        null_mut()
    }

    fn free_part(&self, region: *mut u8, size: usize, kept: usize) -> bool {
        self.free(region.wrapping_add(kept), size - kept)
    }

    #[allow(clippy::not_unsafe_ptr_arg_deref, reason = "the trait's signature")]
    fn free(&self, region: *mut u8, size: usize) -> bool {
        // SAFETY: dlmalloc gives back only unused pages that `alloc` gave it.
        drop(unsafe { Mapping::from_raw(region, size) });
        true
    }

    fn can_release_part(&self, _: u32) -> bool {
        true
    }

    fn allocates_zeros(&self) -> bool {
        true
    }

    fn page_size(&self) -> usize {
        GRANULE
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    // SAFETY: these tests run no job on a side stack.
    static HEAP: Heap = unsafe { Heap::abandoning_jobs() };

    #[test]
    fn blocks_keep_their_bytes_among_more_threads_than_arenas() {
        let churn = |seed: u8| {
            let mut random = fastrand::Rng::with_seed(seed.into());
            let mut held = Vec::new();
            for _ in 0..200 {
                let [size, new_size] =
                    [(); 2].map(|()| 1 + (random.usize(..2 * LARGE) >> (random.u8(..2) * 8)));
                let layout = Layout::from_size_align(size, 1 << random.u8(..8)).unwrap();
                // SAFETY: each block is used within its size, and freed once with its layout.
                unsafe {
                    let holds = |block: *mut u8, size, byte| {
                        core::slice::from_raw_parts(block, size) == vec![byte; size]
                    };
                    let block = HEAP.alloc_zeroed(layout);
                    assert!(block.addr().is_multiple_of(layout.align()) && holds(block, size, 0));
                    block.write_bytes(seed, size);
                    let block = HEAP.realloc(block, layout, new_size);
                    assert!(holds(block, size.min(new_size), seed));
                    block.write_bytes(seed, new_size);
                    held.push((
                        block,
                        Layout::from_size_align(new_size, layout.align()).unwrap(),
                    ));
                    if held.len() > 8 {
                        let (block, layout) = held.swap_remove(random.usize(..8));
                        assert!(holds(block, layout.size(), seed));
                        HEAP.dealloc(block, layout);
                    }
                }
            }
        };
        std::thread::scope(|scope| {
            (1..=ARENA_COUNT as u8 + 2).for_each(|seed| drop(scope.spawn(move || churn(seed))));
        });
    }

    #[test]
    fn a_block_that_is_freed_into_a_busy_arena_is_used_again() {
        let arena = Arena::new();
        // SAFETY: the alignment is a power of two.
        let take = || arena.try_with(|blocks| unsafe { blocks.malloc(100, 8) });
        let block = take().unwrap();
        arena.try_with(|_| {
            assert_eq!(take(), None);
            // SAFETY: the block is the arena's.
            unsafe { arena.free(block) };
        });
        assert_eq!(take(), Some(block));
    }
}
