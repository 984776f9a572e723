//! The libraries that we pass calls on to. None of this is signal-safe.

use crate::loader::{lookup, quietly};
use core::ffi::{CStr, c_int, c_void};
use core::mem::MaybeUninit;
use outwards::internals::sys::syscall::keeping_errno;

/// The definition that follows ours in the scope that we were loaded into.
#[cfg(feature = "libgcc")]
pub fn next_definition(symbol: &CStr) -> Option<usize> {
    lookup(libc::RTLD_NEXT, symbol)
}

/// A handle from the loader. Its library stays loaded while it exists.
pub struct Library(*mut c_void);

// SAFETY: the loader's functions take a handle from any thread.
unsafe impl Sync for Library {}
// SAFETY: as above.
unsafe impl Send for Library {}

impl Library {
    /// `flags` is `RTLD_NOLOAD` or 0.
    pub fn open(path: &CStr, flags: c_int) -> Option<Self> {
        // SAFETY: the path is terminated.
        quietly(|| unsafe { libc::dlopen(path.as_ptr(), libc::RTLD_LAZY | flags) }).map(Self)
    }

    /// Its dependencies are the global scope.
    #[cfg(feature = "libc")]
    pub fn program() -> Option<Self> {
        // SAFETY: the path may be null.
        quietly(|| unsafe { libc::dlopen(core::ptr::null(), libc::RTLD_LAZY) }).map(Self)
    }

    pub fn around(address: usize) -> Option<Self> {
        let mut info = MaybeUninit::uninit();
        // SAFETY: `dladdr` fills `info` unless it returns 0, and names each module that it knows.
        let path = unsafe {
            if libc::dladdr(address as *const c_void, info.as_mut_ptr()) == 0 {
                return None;
            }
            CStr::from_ptr(info.assume_init().dli_fname)
        };
        Self::open(path, libc::RTLD_NOLOAD)
    }

    /// The first definition in the library or its dependencies, unless that is ours.
    pub fn find(&self, symbol: &CStr) -> Option<usize> {
        lookup(self.0, symbol)
    }
}

impl Drop for Library {
    fn drop(&mut self) {
        // SAFETY: the handle is open, and is not used again.
        keeping_errno(|| unsafe { libc::dlclose(self.0) });
    }
}
