//! GCC's AddressSanitizer refuses to start behind a preloaded library, for fear that it defines
//! `malloc`. This one does not.

use crate::loader::quietly;
use core::ffi::c_char;
use core::sync::atomic::{AtomicBool, Ordering::Relaxed};

const OURS: &[u8] = b"verify_asan_link_order=0:";

#[unsafe(no_mangle)]
unsafe extern "C" fn __asan_default_options() -> *const c_char {
    // SAFETY: the sanitizer is the caller.
    unsafe { default_options() }
}

/// The options of a library that follows us are kept. The exported name may lead to the throw library,
/// so this one is apart.
///
/// # Safety
/// Only the sanitizer may call it, which it does once, before it or anything else is set up.
#[inline(never)]
pub unsafe extern "C" fn default_options() -> *const c_char {
    type Options = unsafe extern "C" fn() -> *const u8;
    static mut ALL: [u8; 1024] = [0; _];
    static HAS_BEGUN: AtomicBool = AtomicBool::new(false);
    let all = (&raw mut ALL).cast::<u8>();
    // If the throw library follows us, its definition leads back here.
    if HAS_BEGUN.swap(true, Relaxed) {
        return all.cast();
    }
    // SAFETY: the next definition returns null or a C string. The copy is bounded, and volatile
    // since the sanitizer's `memcpy` and `strlen` are not ready.
    unsafe {
        let next = quietly(|| libc::dlsym(libc::RTLD_NEXT, c"__asan_default_options".as_ptr()));
        let theirs = next.map(|next| core::mem::transmute::<*mut libc::c_void, Options>(next)());
        let theirs = theirs.filter(|&it| !it.is_null() && it != all).into_iter();
        let theirs = theirs.flat_map(|it| (0..).map(move |at| it.add(at).read_volatile()));
        let bytes = OURS.iter().copied().chain(theirs.take_while(|&it| it != 0));
        for (at, byte) in (0..1023).zip(bytes) {
            all.add(at).write_volatile(byte);
        }
    }
    all.cast()
}
