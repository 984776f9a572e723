//! glibc's calls that turn the addresses of `backtrace` into text.

use alloc::vec::Vec;
use arrayvec::ArrayVec;
use core::ffi::{c_char, c_int, c_void};
use core::ptr::null_mut;
use outwards::internals::report::execinfo::{BacktraceSymbol, Dialect, Entries};
use outwards::internals::sys::output::write_all;
use outwards::internals::sys::syscall::keeping_errno;

type Address = *mut c_void;

const USUAL_LINE: usize = 128;

/// # Safety
/// `buffer` must be null or hold `size` addresses.
unsafe fn entries(
    buffer: *const Address,
    size: c_int,
) -> impl ExactSizeIterator<Item = BacktraceSymbol> {
    let count = if buffer.is_null() {
        0
    } else {
        size.try_into().unwrap_or(0)
    };
    // SAFETY: the caller's promise.
    let address = move |at: usize| unsafe { buffer.add(at).read() }.addr() as u64;
    let mut entries = Entries::default();
    (0..count).map(move |at| entries.next(address(at)))
}

/// One block from `malloc`, with the pointers and then their strings.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn backtrace_symbols(
    buffer: *const Address,
    size: c_int,
) -> *mut *mut c_char {
    // SAFETY: the client's promise.
    let entries = unsafe { entries(buffer, size) };
    let (count, mut text, mut is_whole) = (entries.len(), Vec::new(), true);
    let _ = text.try_reserve(count.saturating_mul(USUAL_LINE));
    let mut add = |bytes: &[u8]| {
        is_whole &= text
            .try_reserve(bytes.len())
            .map(|()| text.extend_from_slice(bytes))
            .is_ok();
    };
    for entry in entries {
        entry.write(Dialect::Strings, &mut add);
        add(b"\0");
    }
    if !is_whole {
        return null_mut();
    }
    // SAFETY: the block has room for the pointers and the text, which holds `count` strings.
    unsafe {
        let total = (count * size_of::<Address>()).saturating_add(text.len());
        let block = keeping_errno(|| libc::malloc(total)).cast::<*mut c_char>();
        if !block.is_null() {
            let mut string = block.add(count).cast::<c_char>();
            string.copy_from_nonoverlapping(text.as_ptr().cast(), text.len());
            for at in 0..count {
                block.add(at).write(string);
                string = string.add(libc::strlen(string) + 1);
            }
        }
        block
    }
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn __backtrace_symbols(
    buffer: *const Address,
    size: c_int,
) -> *mut *mut c_char {
    // SAFETY: the client's promise.
    unsafe { backtrace_symbols(buffer, size) }
}

/// Async-signal-safe. A line of ordinary length is one `write`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn backtrace_symbols_fd(
    buffer: *const Address,
    size: c_int,
    descriptor: c_int,
) {
    // SAFETY: the client's promise.
    for entry in unsafe { entries(buffer, size) } {
        write_line(&entry, descriptor);
    }
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn __backtrace_symbols_fd(
    buffer: *const Address,
    size: c_int,
    descriptor: c_int,
) {
    // SAFETY: the client's promise.
    unsafe { backtrace_symbols_fd(buffer, size, descriptor) }
}

/// Apart, so that the line and the lookup never take stack together.
#[inline(never)]
fn write_line(entry: &BacktraceSymbol, descriptor: c_int) {
    let mut line = ArrayVec::<u8, 1024>::new();
    let mut add = |bytes: &[u8]| {
        if line.try_extend_from_slice(bytes).is_err() {
            let _ = write_all(descriptor, &line).and_then(|()| write_all(descriptor, bytes));
            line.clear();
        }
    };
    entry.write(Dialect::Descriptor, &mut add);
    add(b"\n");
    let _ = write_all(descriptor, &line);
}
