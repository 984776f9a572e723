//! Turns the pointers that clients pass into Rust values.

extern crate std;

use super::status::{OUTWARDS_ERROR_ARGUMENT, OUTWARDS_ERROR_UNSUPPORTED};
use core::ffi::{CStr, c_char, c_int};
use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

/// No version's struct will be larger, so more means an unset field.
const LARGEST: usize = 4096;

/// # Safety
/// `pointer` must be null or valid for `'a`.
#[inline]
pub(super) unsafe fn required<'a, T>(pointer: *const T) -> Result<&'a T, c_int> {
    // SAFETY: the caller's promise.
    unsafe { pointer.as_ref() }.ok_or(OUTWARDS_ERROR_ARGUMENT)
}

/// `None` for a null pointer or an empty string.
///
/// # Safety
/// Any other must be to a terminated string that is valid for `'a`.
pub(super) unsafe fn path<'a>(pointer: *const c_char) -> Option<&'a Path> {
    // SAFETY: the caller's promise.
    let bytes = unsafe { pointer.as_ref().map(|_| CStr::from_ptr(pointer)) }?.to_bytes();
    (!bytes.is_empty()).then(|| Path::new(OsStr::from_bytes(bytes)))
}

/// # Safety
/// `start` must be null or readable for `size` items for `'a`.
#[inline]
pub(super) unsafe fn items<'a, T>(start: *const T, size: usize) -> Result<&'a [T], c_int> {
    match size {
        0 => Ok(&[]),
        _ if start.is_null() || size > isize::MAX as usize / size_of::<T>() => {
            Err(OUTWARDS_ERROR_ARGUMENT)
        }
        // SAFETY: the caller's promise.
        _ => Ok(unsafe { core::slice::from_raw_parts(start, size) }),
    }
}

/// A place for a result, which need not have a value yet.
///
/// # Safety
/// `pointer` must be null or writable for `'a`.
#[inline]
pub(super) unsafe fn output<'a, T>(
    pointer: *mut T,
) -> Result<&'a mut core::mem::MaybeUninit<T>, c_int> {
    // SAFETY: the caller's promise.
    unsafe { pointer.cast::<core::mem::MaybeUninit<T>>().as_mut() }.ok_or(OUTWARDS_ERROR_ARGUMENT)
}

/// Reads a struct that begins with its own size, as an older or a newer client laid it out.
/// Fields that the client lacks are zero, as all are for NULL; fields that we lack must be zero.
///
/// # Safety
/// Zeros must be a valid `T`, and `pointer` null or readable for as many bytes as it says.
#[inline]
pub(super) unsafe fn sized<T>(pointer: *const T) -> Result<T, c_int> {
    // SAFETY: the caller's promises.
    unsafe {
        let mut value: T = core::mem::zeroed();
        let Some(&size) = pointer.cast::<usize>().as_ref() else {
            return Ok(value);
        };
        if size == size_of::<T>() {
            return Ok(pointer.read());
        }
        if !(size_of::<usize>()..=LARGEST).contains(&size) {
            return Err(OUTWARDS_ERROR_UNSUPPORTED);
        }
        let (known, unknown) = core::slice::from_raw_parts(pointer.cast::<u8>(), size)
            .split_at(size.min(size_of::<T>()));
        (&raw mut value)
            .cast::<u8>()
            .copy_from_nonoverlapping(known.as_ptr(), known.len());
        if unknown.iter().all(|&byte| byte == 0) {
            Ok(value)
        } else {
            Err(OUTWARDS_ERROR_UNSUPPORTED)
        }
    }
}

/// Fills in a struct that begins with its own size, which the client has set and which stays.
/// Fields that the client lacks are left out, and fields that we lack become zero.
///
/// # Safety
/// `T` must begin with a `usize`, and `pointer` be null or writable for as many bytes as it says.
#[inline]
pub(super) unsafe fn store_sized<T>(pointer: *mut T, value: &T) -> Result<(), c_int> {
    // SAFETY: the caller's promises.
    unsafe {
        let size = *required(pointer.cast::<usize>())?;
        if !(size_of::<usize>()..=LARGEST).contains(&size) {
            return Err(OUTWARDS_ERROR_UNSUPPORTED);
        }
        let (bytes, known) = (pointer.cast::<u8>(), size.min(size_of::<T>()));
        bytes.copy_from_nonoverlapping(core::ptr::from_ref(value).cast(), known);
        bytes.add(known).write_bytes(0, size - known);
        pointer.cast::<usize>().write(size);
    }
    Ok(())
}
