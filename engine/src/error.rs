//! The error of every public call.

use core::ffi::CStr;
use core::fmt;

/// Why a call failed. A walk that ends early has not failed: see [`End`](crate::End).
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Error {
    /// Memory, or the process's file descriptors, are exhausted.
    OutOfMemory,
    /// A range is empty or wraps around, an index is too high, or a path is too long or holds a NUL.
    Argument,
    /// The instruction pointer or the stack pointer is not among the given registers.
    MissingRegister,
    /// The architecture is unknown, or a 64-bit sample was given for a 32-bit space.
    Architecture,
    /// The mapping overlaps one that the space has.
    Overlap,
    /// A file or a folder was not found.
    FileMissing,
    /// A file is there, but cannot be opened or mapped.
    FileUnreadable,
    /// A file is truncated, corrupt or not an ELF file.
    FileCorrupt,
    /// A file has another build id, or no segment at the mapping's offset.
    FileMismatch,
    /// A file is for another architecture than the space.
    FileArchitecture,
    /// A file is not an ELF core file. A compressed one must be unpacked first.
    NotCore,
    /// Writing to the file descriptor failed.
    Output,
    /// The text has no JSON report, or one that is damaged or too large.
    NotReport,
    /// The report's format is that of a later version of the library.
    ReportVersion,
    /// There is no such process, or it has ended.
    NoProcess,
    /// The system does not let this process trace that one.
    Permission,
    /// An unwind table that was given for generated code is malformed.
    BadTable,
}

impl Error {
    /// What [`Display`](fmt::Display) writes.
    pub fn message(self) -> &'static CStr {
        match self {
            Self::OutOfMemory => c"memory is exhausted",
            Self::Argument => c"an argument is NULL or out of range",
            Self::MissingRegister => c"the instruction pointer or the stack pointer is missing",
            Self::Architecture => c"the architecture is unknown, or is not that of the sample",
            Self::Overlap => c"the mapping overlaps another",
            Self::FileMissing => c"the file or folder is missing",
            Self::FileUnreadable => c"the file cannot be read",
            Self::FileCorrupt => c"the file is truncated, corrupt or not an ELF file",
            Self::FileMismatch => c"the file has another build id or other segments",
            Self::FileArchitecture => c"the file is for another architecture",
            Self::NotCore => c"the file is not an uncompressed ELF core file",
            Self::Output => c"writing failed",
            Self::NotReport => c"the text has no JSON report, or one that is damaged or larger than 64 MiB",
            Self::ReportVersion => c"the report needs a later version of outwards",
            Self::NoProcess => c"there is no such process",
            Self::BadTable => c"the unwind table is unreadable or malformed",
            Self::Permission => {
                c"the process cannot be traced: it is this one or another user's, has a tracer already, \
                  or kernel.yama.ptrace_scope forbids it"
            }
        }
    }
}

impl fmt::Display for Error {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        out.write_str(self.message().to_str().unwrap_or_default())
    }
}

impl core::error::Error for Error {}
