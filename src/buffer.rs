//! The arrays that clients give for traces.

use core::mem::MaybeUninit;

/// A null pointer is an empty array.
///
/// # Safety
/// Any other pointer must be to `capacity` writable items.
#[inline]
pub unsafe fn buffer<'a, T>(start: *mut T, capacity: usize) -> &'a mut [MaybeUninit<T>] {
    if start.is_null() {
        return &mut [];
    }
    // SAFETY: the caller's promise. No array is larger than the bound.
    unsafe {
        core::slice::from_raw_parts_mut(
            start.cast(),
            capacity.min(isize::MAX as usize / size_of::<T>()),
        )
    }
}
