//! Traces and stored reports as text.

extern crate std;

use super::arguments::{items, sized};
use super::frame::outwards_frame;
use super::space::outwards_space;
use super::status::{self, OUTWARDS_ERROR_ARGUMENT, OUTWARDS_ERROR_UNSUPPORTED};
use core::ffi::{CStr, c_char, c_int};
use outwards::internals::report;
use outwards::{Backtrace, Format, Style};
use std::os::fd::BorrowedFd;

/// For people: numbered and aligned, with recursion folded. A terminal also gets a source line,
/// and colour unless `NO_COLOR` is set.
pub const OUTWARDS_FORMAT_TEXT: u32 = 0;
/// One object on one line, which `outwards_print_stored` reads.
pub const OUTWARDS_FORMAT_JSON: u32 = 1;
/// Valgrind's `at` and `by` lines.
pub const OUTWARDS_FORMAT_VALGRIND: u32 = 2;
/// Valgrind's `stack` and `frame` elements.
pub const OUTWARDS_FORMAT_XML: u32 = 3;

/// Goes on past `main` or the thread's first function.
pub const OUTWARDS_PRINT_ALL_FRAMES: u32 = 1;

/// How to print. Set `size` and leave zero what you do not need. NULL stands for all zeros.
#[repr(C)]
pub struct outwards_print_options {
    /// `sizeof(outwards_print_options)`
    pub size: usize,
    /// An `OUTWARDS_FORMAT_` value.
    pub format: u32,
    /// `OUTWARDS_PRINT_` bits.
    pub flags: u32,
}

pub(super) fn style(format: u32, flags: u32) -> Result<Style, c_int> {
    let format = match format {
        _ if flags & !OUTWARDS_PRINT_ALL_FRAMES != 0 => return Err(OUTWARDS_ERROR_UNSUPPORTED),
        OUTWARDS_FORMAT_TEXT => Format::Text,
        OUTWARDS_FORMAT_JSON => Format::Json,
        OUTWARDS_FORMAT_VALGRIND => Format::Valgrind,
        OUTWARDS_FORMAT_XML => Format::Xml,
        _ => return Err(OUTWARDS_ERROR_UNSUPPORTED),
    };
    let mut style = Style::from(format);
    style.keeps_start_up = flags != 0;
    Ok(style)
}

/// Names `count` frames and prints them to a file descriptor. `end` is what the walk returned, so
/// that a short trace says so, or 0 if that is unknown. Writing waits and raises signals as
/// `write` does. Returns 0 or an error. Async-signal-safe for this process, the first call included.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn outwards_print(
    space: *const outwards_space,
    frames: *const outwards_frame,
    count: usize,
    end: c_int,
    options: *const outwards_print_options,
    descriptor: c_int,
) -> c_int {
    status::of(|| {
        // SAFETY: the client's promises; the options are all integers.
        let (frames, options) = unsafe { (items(frames.cast(), count)?, sized(options)?) };
        let style = style(options.format, options.flags)?;
        if descriptor < 0 {
            return Err(OUTWARDS_ERROR_ARGUMENT);
        }
        // SAFETY: the client's promises.
        let (space, to) = unsafe { (space.as_ref(), BorrowedFd::borrow_raw(descriptor)) };
        let trace = Backtrace::of_frames(space.map(|space| &space.0), frames, status::to_end(end));
        Ok(status::of_result(trace.print(style, to)))
    })
}

/// Prints the stored JSON reports or traces in `size` bytes of text, with the names that can be
/// found now. They may be indented, in an array or within a log, and have 64 MiB each. Each module
/// is looked for by its build id: among the `file_count` programs, libraries or debug files at the
/// paths in `files`, and then in the usual places. Returns 0, also when names are still missing, or
/// an error; the reports that are whole are printed even so. Not async-signal-safe.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn outwards_print_stored(
    json: *const c_char,
    size: usize,
    files: *const *const c_char,
    file_count: usize,
    options: *const outwards_print_options,
    descriptor: c_int,
) -> c_int {
    status::of(|| {
        // SAFETY: the client's promises; the options are all integers.
        let (json, files, options) = unsafe {
            (
                items(json.cast::<u8>(), size)?,
                items(files, file_count)?,
                sized(options)?,
            )
        };
        let style = style(options.format, options.flags)?;
        if descriptor < 0 || files.iter().any(|path| path.is_null()) {
            return Err(OUTWARDS_ERROR_ARGUMENT);
        }
        // SAFETY: the client gives terminated paths.
        let files = &mut files
            .iter()
            .map(|&path| unsafe { CStr::from_ptr(path) }.to_bytes());
        Ok(status::of_result(report::print_stored(
            json, files, style, descriptor,
        )))
    })
}

/// Tells why `outwards_print_stored` refuses some or all of a text. Stores in `buffer` a terminated
/// string with a line for each refusal, as far as they fit in `capacity` bytes, such as
/// "line 3, column 410: the report is cut short". Returns 0 if there is none, and otherwise the
/// same error. Not async-signal-safe.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn outwards_explain_stored(
    json: *const c_char,
    size: usize,
    buffer: *mut c_char,
    capacity: usize,
) -> c_int {
    status::of(|| {
        // SAFETY: the client's promise.
        let json = unsafe { items(json.cast::<u8>(), size) }?;
        if buffer.is_null() || !(1..=isize::MAX as usize).contains(&capacity) {
            return Err(OUTWARDS_ERROR_ARGUMENT);
        }
        // SAFETY: the client gives so many bytes, and zeros make them initialised.
        let buffer = unsafe {
            buffer.write_bytes(0, capacity);
            core::slice::from_raw_parts_mut(buffer.cast(), capacity - 1)
        };
        Ok(status::of_result(report::explain_stored(json, buffer)))
    })
}
