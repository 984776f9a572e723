//! Our handles, told apart from those of the real libdw.

use core::ffi::c_void;
use core::ops::Deref;

/// libdw's objects start with an aligned pointer or a small index.
const TAG: u32 = 0xd3f1_a5c1;

pub type Pointer = *mut c_void;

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

/// Exports a function whose first argument is a handle. A null one gives `$failure`. One of libdw's
/// is forwarded to libdw, unless a `beside` clause takes it, with the closure that forwards.
macro_rules! export {
    (fn $name:ident $arguments:tt -> $result:ty, or $failure:expr, $body:block) => {
        export!(fn $name $arguments -> $result, or $failure, $body, beside |_real, forward| forward());
    };
    (
        fn $name:ident($this:ident: $kind:ty $(, $argument:ident: $type:ty)* $(,)?) -> $result:ty,
        or $failure:expr, $body:block, beside |$real:ident, $forward:ident| $beside:expr
    ) => {
        #[unsafe(no_mangle)]
        pub unsafe extern "C" fn $name(handle: Pointer $(, $argument: $type)*) -> $result {
            use super::elfutils::{Real, call};
            use super::handle::Kind;
            // Apart, so that our own handles do not pay for its frame.
            #[inline(never)]
            unsafe extern "C" fn foreign(handle: Pointer $(, $argument: $type)*) -> $result {
                // SAFETY: the client gives a live handle.
                let session = || unsafe { <$kind>::session_of(handle) };
                let real = (!handle.is_null()).then(|| Real::of_client(handle, session));
                let Some(real) = real.flatten() else {
                    return $failure;
                };
                let forward = || {
                    call!(real.copy, $name(handle $(, $argument)*) -> $result)
                        .or_else(|| super::error::Error::OldLibdw.set())
                        .unwrap_or($failure)
                };
                let ($real, $forward) = (real, forward);
                $beside
            }
            // SAFETY: the client gives a handle of this kind, and a stand-in outlasts the call.
            match unsafe { Handle::<$kind>::recognise(handle).or_else(|| <$kind>::stand_in(handle)?.as_ref()) } {
                Some($this) => $body,
                // SAFETY: as above.
                None => unsafe { foreign(handle $(, $argument)*) },
            }
        }
    };
}
pub(super) use export;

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
