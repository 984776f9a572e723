//! What the native calls return.

use core::ffi::{c_char, c_int};
use outwards::{End, Error};

/// Success. Errors are negative, and the reasons for which a walk ends are positive.
pub const OUTWARDS_OK: c_int = 0;
/// A pointer that must be given is NULL, or a value is out of range.
pub const OUTWARDS_ERROR_ARGUMENT: c_int = -1;
/// A struct's `size` is too small, or it sets a field or a flag that this version does not know.
pub const OUTWARDS_ERROR_UNSUPPORTED: c_int = -2;
/// Memory is exhausted.
pub const OUTWARDS_ERROR_NO_MEMORY: c_int = -3;
/// The instruction pointer or the stack pointer is not among the given registers.
pub const OUTWARDS_ERROR_MISSING_REGISTER: c_int = -4;
/// An unwind table is unreadable or malformed.
pub const OUTWARDS_ERROR_BAD_TABLE: c_int = -5;
/// The architecture is unknown, or a 64-bit sample was given for a 32-bit space.
pub const OUTWARDS_ERROR_ARCH: c_int = -6;
/// The mapping overlaps one that the space has.
pub const OUTWARDS_ERROR_OVERLAP: c_int = -7;
/// A file or a folder was not found.
pub const OUTWARDS_ERROR_FILE_MISSING: c_int = -8;
/// A file is there, but cannot be opened or mapped.
pub const OUTWARDS_ERROR_FILE_UNREADABLE: c_int = -9;
/// A file is truncated, corrupt or not an ELF file.
pub const OUTWARDS_ERROR_FILE_CORRUPT: c_int = -10;
/// A file has another build id, or no segment at the mapping's offset.
pub const OUTWARDS_ERROR_FILE_MISMATCH: c_int = -11;
/// A file is for another architecture than the space.
pub const OUTWARDS_ERROR_FILE_ARCH: c_int = -12;
/// A file is not an ELF core file. A compressed one must be unpacked first.
pub const OUTWARDS_ERROR_NOT_CORE: c_int = -13;
/// Writing to the file descriptor failed.
pub const OUTWARDS_ERROR_OUTPUT: c_int = -14;
/// The text has no JSON report, or one that is damaged or too large.
pub const OUTWARDS_ERROR_NOT_REPORT: c_int = -15;
/// The report's format is that of a later version of the library.
pub const OUTWARDS_ERROR_REPORT_VERSION: c_int = -16;
/// The system refused a signal handler, or it has been put in front of four others already.
pub const OUTWARDS_ERROR_HANDLER: c_int = -17;
/// There is no such process, or it has ended.
pub const OUTWARDS_ERROR_NO_PROCESS: c_int = -18;
/// The system does not let this process trace that one.
pub const OUTWARDS_ERROR_PERMISSION: c_int = -19;

/// The last frame has no caller: the trace is whole.
pub const OUTWARDS_END_OUTERMOST: c_int = 1;
/// There are more frames than there was room for.
pub const OUTWARDS_END_BUFFER_FULL: c_int = 2;
/// Nothing tells how to reach the last frame's caller.
pub const OUTWARDS_END_NO_RULE: c_int = 3;
/// The last frame leads to memory that is unreadable or outside the given bounds.
pub const OUTWARDS_END_UNREADABLE: c_int = 4;
/// The frames lead round in a circle.
pub const OUTWARDS_END_NO_PROGRESS: c_int = 5;
/// Reaching the last frame's caller takes a register that was not given or not saved.
pub const OUTWARDS_END_UNKNOWN_REGISTER: c_int = 6;
/// The copy of the stack, or the core file, ends before the last frame's caller.
pub const OUTWARDS_END_STACK_TRUNCATED: c_int = 7;
/// The last frame is in another process's code, whose mapping or file is missing or wrong.
pub const OUTWARDS_END_NO_FILE: c_int = 8;

const ERRORS: [(c_int, Error); 17] = [
    (OUTWARDS_ERROR_ARGUMENT, Error::Argument),
    (OUTWARDS_ERROR_NO_MEMORY, Error::OutOfMemory),
    (OUTWARDS_ERROR_MISSING_REGISTER, Error::MissingRegister),
    (OUTWARDS_ERROR_ARCH, Error::Architecture),
    (OUTWARDS_ERROR_OVERLAP, Error::Overlap),
    (OUTWARDS_ERROR_FILE_MISSING, Error::FileMissing),
    (OUTWARDS_ERROR_FILE_UNREADABLE, Error::FileUnreadable),
    (OUTWARDS_ERROR_FILE_CORRUPT, Error::FileCorrupt),
    (OUTWARDS_ERROR_FILE_MISMATCH, Error::FileMismatch),
    (OUTWARDS_ERROR_FILE_ARCH, Error::FileArchitecture),
    (OUTWARDS_ERROR_NOT_CORE, Error::NotCore),
    (OUTWARDS_ERROR_OUTPUT, Error::Output),
    (OUTWARDS_ERROR_NOT_REPORT, Error::NotReport),
    (OUTWARDS_ERROR_REPORT_VERSION, Error::ReportVersion),
    (OUTWARDS_ERROR_NO_PROCESS, Error::NoProcess),
    (OUTWARDS_ERROR_PERMISSION, Error::Permission),
    (OUTWARDS_ERROR_BAD_TABLE, Error::BadTable),
];

const ENDS: [(c_int, End); 8] = [
    (OUTWARDS_END_OUTERMOST, End::Outermost),
    (OUTWARDS_END_BUFFER_FULL, End::BufferFull),
    (OUTWARDS_END_NO_RULE, End::NoRule),
    (OUTWARDS_END_UNREADABLE, End::Unreadable),
    (OUTWARDS_END_NO_PROGRESS, End::NoProgress),
    (OUTWARDS_END_UNKNOWN_REGISTER, End::UnknownRegister),
    (OUTWARDS_END_STACK_TRUNCATED, End::StackTruncated),
    (OUTWARDS_END_NO_FILE, End::NoFile),
];

/// Describes an error or the end of a walk, in a static string. Async-signal-safe.
#[unsafe(no_mangle)]
pub extern "C" fn outwards_strerror(status: c_int) -> *const c_char {
    let text = match status {
        OUTWARDS_OK => c"success",
        OUTWARDS_ERROR_UNSUPPORTED => {
            c"a struct has a size, field or flag that this version does not support"
        }
        OUTWARDS_ERROR_HANDLER => c"the signal handler cannot be installed",
        _ => match ERRORS.iter().find(|(number, _)| *number == status) {
            Some((_, error)) => error.message(),
            None => to_end(status).map_or(c"unknown status", End::message),
        },
    };
    text.as_ptr()
}

#[inline]
pub(super) fn of_end(end: End) -> c_int {
    let found = ENDS.into_iter().find(|&(_, known)| known == end);
    found.map_or(OUTWARDS_END_NO_RULE, |(number, _)| number)
}

pub(super) fn to_end(status: c_int) -> Option<End> {
    ENDS.into_iter()
        .find_map(|(number, end)| (number == status).then_some(end))
}

pub(super) fn of_error(error: Error) -> c_int {
    let found = ERRORS.into_iter().find(|&(_, known)| known == error);
    found.map_or(OUTWARDS_ERROR_UNSUPPORTED, |(number, _)| number)
}

pub(super) fn of_result(result: Result<(), Error>) -> c_int {
    result.map_or_else(of_error, |()| OUTWARDS_OK)
}

/// Runs the body of a call, whose early returns are statuses too.
#[inline(always)]
pub(super) fn of(body: impl FnOnce() -> Result<c_int, c_int>) -> c_int {
    body().unwrap_or_else(|status| status)
}
