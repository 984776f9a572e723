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

/// Exports a function whose first argument is a handle. The real libdw gets those that are not
/// ours, and a null one gives `$failure`.
macro_rules! export {
    (fn $name:ident($this:ident: $kind:ty $(, $argument:ident: $type:ty)* $(,)?) -> $result:ty, or $failure:expr, $body:block) => {
        #[unsafe(no_mangle)]
        pub unsafe extern "C" fn $name(handle: Pointer $(, $argument: $type)*) -> $result {
            // Apart, so that our own handles do not pay for its frame.
            #[inline(never)]
            unsafe extern "C" fn foreign(handle: Pointer $(, $argument: $type)*) -> $result {
                if handle.is_null() {
                    return $failure;
                }
                super::elfutils::forward!($name(handle: Pointer $(, $argument: $type)*) -> $result)
                    .unwrap_or($failure)
            }
            // SAFETY: the client gives a handle of this kind.
            match unsafe { Handle::<$kind>::recognise(handle) } {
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
