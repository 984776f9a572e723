//! Finds out whether memory can be read, without touching it.

use super::syscall::{Errno, syscall};

/// The smallest page of any supported processor: access is the same throughout one.
pub const PAGE: u64 = 4096;

pub fn page_start(address: u64) -> u64 {
    address & !(PAGE - 1)
}

/// Whether the page that holds `address` can be read at this moment.
pub fn is_page_readable(address: u64) -> bool {
    const NO_SUCH_ACTION: usize = !0;
    const MASK_SIZE: usize = 8;
    // To the kernel, address 0 means that there is no mask to read.
    let Ok(page @ 1..) = usize::try_from(page_start(address)) else {
        return false;
    };
    // SAFETY: the kernel copies the mask in, or fails to, and then rejects the action.
    let result = unsafe {
        syscall(
            libc::SYS_rt_sigprocmask,
            [NO_SUCH_ACTION, page, 0, MASK_SIZE],
        )
    };
    result == Err(Errno(libc::EINVAL))
}

/// The first page from `start` up to `end` that cannot be read.
pub fn first_gap(start: u64, end: u64) -> Option<u64> {
    (page_start(start)..end)
        .step_by(PAGE as usize)
        .find(|&page| !is_page_readable(page))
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
