//! Our handles, told apart from those of the real libdw.

use core::ffi::{c_char, c_int, c_void};
use core::ops::Deref;

/// libdw's objects start with an aligned pointer or a small index.
const TAG: u32 = 0xd3f1_a5c1;

pub type Pointer = *mut c_void;
/// A callback for each module.
pub type Visit =
    unsafe extern "C" fn(Pointer, *mut Pointer, *const c_char, u64, argument: Pointer) -> c_int;

/// Clients' callbacks call us again, so handles are only ever shared.
#[repr(C)]
pub struct Handle<T> {
    tag: u32,
    value: T,
}

impl<T> Handle<T> {
    pub fn new(value: T) -> Self {
        Self { tag: TAG, value }
    }

    pub fn pointer(&self) -> Pointer {
        core::ptr::from_ref(self).cast_mut().cast()
    }

    /// # Safety
    /// `pointer` must be null, or a live handle of this kind from either library.
    #[inline]
    pub unsafe fn recognise<'a>(pointer: Pointer) -> Option<&'a Self> {
        // SAFETY: each of those has four bytes, and only ours have the tag there.
        unsafe { (*pointer.cast::<u32>().as_ref()? == TAG).then(|| &*pointer.cast()) }
    }
}

impl<T> Deref for Handle<T> {
    type Target = T;

    fn deref(&self) -> &T {
        &self.value
    }
}

/// A type of handle.
pub trait Kind: Sized {
    /// The session of a handle of libdw's, or null if that cannot be told.
    ///
    /// # Safety
    /// The handle must be live.
    unsafe fn session_of(_real: Pointer) -> Pointer {
        core::ptr::null_mut()
    }

    /// The value of ours for which a handle of libdw's stands at present.
    fn stand_in(_real: Pointer) -> Option<*const Handle<Self>> {
        None
    }
}

/// Stores a result where the client wants it, if it does.
///
/// # Safety
/// `place` must be null or writable.
#[inline]
pub unsafe fn give<T>(place: *mut T, value: impl FnOnce() -> T) {
    if !place.is_null() {
        // SAFETY: the caller's promise.
        unsafe { place.write(value()) };
    }
}
