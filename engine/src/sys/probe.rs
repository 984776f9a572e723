//! Finds out whether memory can be read, without touching it.

use super::syscall::{Errno, syscall};
use core::sync::atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed};

/// The smallest page of any supported processor: access is the same throughout one.
pub const PAGE: u64 = 4096;

static IS_UNDER_VALGRIND: AtomicBool = AtomicBool::new(false);

pub fn page_start(address: u64) -> u64 {
    address & !(PAGE - 1)
}

/// Whether the page that holds `address` can be read at this moment.
pub fn is_page_readable(address: u64) -> bool {
    search(page_start(address), 1, UP) == Some(None)
}

/// For a page that was readable once: whether it is known not to be any more.
pub fn is_page_gone(address: u64) -> bool {
    matches!(search(page_start(address), 1, UP), Some(Some(_)))
}

/// The first page from `start` up to `end` that cannot be read.
pub fn first_gap(start: u64, end: u64) -> Option<u64> {
    let first = page_start(start);
    search(first, end.saturating_sub(first).div_ceil(PAGE), UP).unwrap_or(Some(first))
}

/// The last such page. No page below it is probed.
pub fn last_gap(start: u64, end: u64) -> Option<u64> {
    let last = page_start(end.checked_sub(1)?);
    let count = end.saturating_sub(page_start(start)).div_ceil(PAGE);
    search(last, count, DOWN).unwrap_or(Some(last))
}

const UP: i64 = PAGE as i64;
const DOWN: i64 = -UP;

/// Has the kernel read from a page, and tells whether it could. `None` if the call was refused.
type Method = fn(usize) -> Option<bool>;

/// A method is used only once those before it have failed. Seccomp filters often kill for the last.
const METHODS: [Method; 3] = [as_signal_mask, as_futex, as_remote_memory];
/// The index of the one that last worked.
static METHOD: AtomicUsize = AtomicUsize::new(0);

/// The first unreadable one of `count` pages. `None` if no method works.
#[inline(never)]
fn search(first: u64, count: u64, step: i64) -> Option<Option<u64>> {
    if count == 0 {
        return Some(None);
    }
    let usual = METHOD.load(Relaxed);
    // Filters belong to threads, so this one may be allowed an earlier method.
    (usual..usual + METHODS.len()).find_map(|index| {
        let index = index % METHODS.len();
        let gap = search_with(index, first, count, step)?;
        if index != usual {
            METHOD.store(index, Relaxed);
        }
        Some(gap)
    })
}

/// An emulator, or a seccomp filter that may come at any time, can give one answer for every page.
/// So answers count only if they differ, and the method is tested if they do not.
#[inline]
fn search_with(index: usize, first: u64, count: u64, step: i64) -> Option<Option<u64>> {
    let (method, mut page) = (METHODS[index], first);
    for _ in 0..count {
        // To the kernel, address 0 means that there is nothing to read.
        let Ok(address @ 1..) = usize::try_from(page) else {
            return (page == first || can_say_no(index)).then_some(Some(page));
        };
        if !method(address)? {
            let always_mapped = page_start((&raw const METHOD).addr() as u64) as usize;
            return (page != first || method(always_mapped)?).then_some(Some(page));
        }
        page = page.wrapping_add_signed(step);
    }
    can_say_no(index).then_some(None)
}

/// A probe that faults takes ten times as long as one that does not. So the usual method is given
/// one such page, and from then on no mask at all, which only a filter objects to.
fn can_say_no(index: usize) -> bool {
    const NEVER_MAPPED: usize = !(PAGE as usize - 1);
    static HAS_SAID_NO: AtomicBool = AtomicBool::new(false);
    if index == 0 && HAS_SAID_NO.load(Relaxed) {
        return offer_mask(0).is_ok();
    }
    let says_no = METHODS[index](NEVER_MAPPED) == Some(false);
    HAS_SAID_NO.fetch_or(says_no && index == 0, Relaxed);
    says_no
}

fn offer_mask(address: usize) -> Result<usize, Errno> {
    const NO_SUCH_ACTION: usize = !0;
    const MASK_SIZE: usize = 8;
    let arguments = [NO_SUCH_ACTION, address, 0, MASK_SIZE];
    // SAFETY: the kernel copies the mask in, or fails to, and then rejects the action.
    unsafe { syscall(libc::SYS_rt_sigprocmask, arguments) }
}

/// qemu-user up to 6.2 rejects the action before it reads the mask.
fn as_signal_mask(address: usize) -> Option<bool> {
    match offer_mask(address) {
        Err(Errno(libc::EINVAL)) => Some(true),
        Err(Errno(libc::EFAULT)) => Some(false),
        _ => None,
    }
}

#[cold]
fn as_futex(address: usize) -> Option<bool> {
    /// No lock has this value, so the call cannot take a wake-up from a thread that waits there.
    const UNLIKELY: usize = 0x7f4a_7c15;
    let wait = (libc::FUTEX_WAIT | libc::FUTEX_PRIVATE_FLAG) as usize;
    let no_time = [0u64; 2];
    let arguments = [address, wait, UNLIKELY, no_time.as_ptr() as usize];
    // SAFETY: the kernel only compares the word, and reads a `timespec`.
    match unsafe { syscall(libc::SYS_futex, arguments) } {
        Err(Errno(libc::EAGAIN | libc::ETIMEDOUT)) => Some(true),
        Err(Errno(libc::EFAULT)) => Some(false),
        _ => None,
    }
}

#[cold]
fn as_remote_memory(address: usize) -> Option<bool> {
    // SAFETY: the call has no arguments.
    let own = unsafe { syscall(libc::SYS_gettid, []) }.ok()?;
    match super::ptrace::read_memory(own as libc::pid_t, address as u64, &mut [0]) {
        Ok(1) => Some(true),
        Err(Errno(libc::EFAULT)) => Some(false),
        _ => None,
    }
}

/// Valgrind prints a warning for each probe by the other methods.
pub fn adapt_to_valgrind() {
    IS_UNDER_VALGRIND.store(true, Relaxed);
    METHOD.store(METHODS.len() - 1, Relaxed);
}

pub fn is_under_valgrind() -> bool {
    IS_UNDER_VALGRIND.load(Relaxed)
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
