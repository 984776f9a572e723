//! Finds out whether memory can be read, without touching it.

use super::syscall::{Errno, syscall};
use core::sync::atomic::{AtomicBool, Ordering::Relaxed};

/// The smallest page of any supported processor: access is the same throughout one.
pub const PAGE: u64 = 4096;

static IS_UNDER_VALGRIND: AtomicBool = AtomicBool::new(false);

pub fn page_start(address: u64) -> u64 {
    address & !(PAGE - 1)
}

/// Whether the page that holds `address` can be read at this moment.
pub fn is_page_readable(address: u64) -> bool {
    seems_readable(address) && is_probe_sound()
}

/// For a page that was readable once: whether it is known not to be any more.
pub fn is_page_gone(address: u64) -> bool {
    !seems_readable(address) && is_probe_sound()
}

/// A seccomp filter, which may come at any time, can give the answer that means "readable".
fn is_probe_sound() -> bool {
    const NEVER_MAPPED: usize = !(PAGE as usize - 1);
    is_under_valgrind() || offer_mask(NEVER_MAPPED) == Err(Errno(libc::EFAULT))
}

fn seems_readable(address: u64) -> bool {
    // To the kernel, address 0 means that there is no mask to read.
    let Ok(page @ 1..) = usize::try_from(page_start(address)) else {
        return false;
    };
    if is_under_valgrind() {
        return is_readable_as_remote(page);
    }
    offer_mask(page) == Err(Errno(libc::EINVAL))
}

fn offer_mask(address: usize) -> Result<usize, Errno> {
    const NO_SUCH_ACTION: usize = !0;
    const MASK_SIZE: usize = 8;
    // SAFETY: the kernel copies the mask in, or fails to, and then rejects the action.
    unsafe {
        syscall(
            libc::SYS_rt_sigprocmask,
            [NO_SUCH_ACTION, address, 0, MASK_SIZE],
        )
    }
}

/// Valgrind prints a warning for each of the usual probes. This one is slower, and quiet.
pub fn adapt_to_valgrind() {
    IS_UNDER_VALGRIND.store(true, Relaxed);
}

pub fn is_under_valgrind() -> bool {
    IS_UNDER_VALGRIND.load(Relaxed)
}

#[cold]
fn is_readable_as_remote(address: usize) -> bool {
    let mut byte = 0u8;
    let (local, remote) = ([&raw mut byte as usize, 1], [address, 1]);
    // SAFETY: both arrays are an `iovec` of one byte, and only `byte` is written.
    unsafe {
        let pid = syscall(libc::SYS_getpid, []).unwrap_or(0);
        syscall(
            libc::SYS_process_vm_readv,
            [
                pid,
                local.as_ptr() as usize,
                1,
                remote.as_ptr() as usize,
                1,
                0,
            ],
        ) == Ok(1)
    }
}

/// The first page from `start` up to `end` that cannot be read.
pub fn first_gap(start: u64, end: u64) -> Option<u64> {
    let mut pages = (page_start(start)..end).step_by(PAGE as usize);
    let first = pages.clone().next()?;
    let gap = pages.find(|&page| !seems_readable(page));
    if gap == Some(first) || is_probe_sound() {
        gap
    } else {
        Some(first)
    }
}

/// The `length` bytes at `address`, if all can be read at this moment.
///
/// # Safety
/// They must stay mapped while the result is in use.
pub unsafe fn bytes<'a>(address: u64, length: usize) -> Option<&'a [u8]> {
    let end = address.checked_add(length as u64)?;
    // SAFETY: every page was just found readable, and the caller keeps it so.
    (address != 0 && first_gap(address, end).is_none())
        .then(|| unsafe { core::slice::from_raw_parts(address as *const u8, length) })
}

/// Copies bytes that may be anybody's. It never calls `memcpy`, which a sanitizer would intercept
/// and fault for touching a red zone.
///
/// # Safety
/// The bytes at `address` must be readable.
#[inline]
pub unsafe fn copy(address: u64, into: &mut [u8]) {
    #[repr(C, packed)]
    struct Unaligned(usize);

    let (words, bytes) = into.as_chunks_mut::<{ size_of::<usize>() }>();
    let mut from = address as *const u8;
    // SAFETY: the caller's promise.
    unsafe {
        for word in words {
            *word = { from.cast::<Unaligned>().read_volatile().0 }.to_ne_bytes();
            from = from.add(size_of::<usize>());
        }
        for (offset, byte) in bytes.iter_mut().enumerate() {
            *byte = from.add(offset).read_volatile();
        }
    }
}
