//! Asks the loader for other libraries' definitions of our names. None of this is signal-safe.

use crate::space::{Local, Module, Space};
use crate::sys::syscall::keeping_errno;
use core::ffi::{CStr, c_int, c_void};
use core::mem::MaybeUninit;

pub fn is_ours(module: &Module) -> bool {
    module.owns(is_ours as *const () as u64)
}

/// The definition that follows ours in the scope that we were loaded into.
pub fn next_definition(symbol: &CStr) -> Option<usize> {
    lookup(libc::RTLD_NEXT, symbol)
}

/// The definition that the process uses, unless that is ours.
pub fn first_definition(symbol: &CStr) -> Option<usize> {
    lookup(libc::RTLD_DEFAULT, symbol)
}

fn lookup(scope: *mut c_void, symbol: &CStr) -> Option<usize> {
    // SAFETY: the scope is a handle or a constant that stands for one, and the name is terminated.
    let address = quietly(|| unsafe { libc::dlsym(scope, symbol.as_ptr()) })? as usize;
    let module = Local::new().loaded_module(address as u64);
    (!module.as_ref().is_some_and(is_ours)).then_some(address)
}

/// Takes the message of a failure, so that the host never sees it.
fn quietly(call: impl FnOnce() -> *mut c_void) -> Option<*mut c_void> {
    keeping_errno(|| {
        let result = call();
        if result.is_null() {
            // SAFETY: it has no precondition.
            unsafe { libc::dlerror() };
        }
        (!result.is_null()).then_some(result)
    })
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
