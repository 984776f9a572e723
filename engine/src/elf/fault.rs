//! Why part of a file cannot be had.

use crate::error::Error;
use crate::sys::syscall::Errno;
use core::fmt;

/// Why a file, or a part of one, is of no use.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Fault {
    /// No descriptor or no memory.
    Exhausted,
    /// The file has been cut short or overwritten since it was opened.
    Changed,
    Missing,
    /// It exists, but cannot be opened or mapped.
    Unreadable,
    Corrupt,
    /// It belongs to another build.
    Mismatched,
    OtherProcessor,
    /// It is a debug file, where the program or library itself is needed.
    WithoutCode,
    TooLarge,
    /// It is compressed in a way that is not known here.
    Unsupported,
    /// Its format is older or newer than those that are known here.
    OtherVersion,
}

impl Fault {
    /// Whether a later attempt, or one through another copy of the file, may succeed. Such a fault
    /// is never remembered.
    #[inline]
    pub fn passes(self) -> bool {
        matches!(self, Self::Exhausted | Self::Changed)
    }

    /// Completes a sentence about the file or section at fault.
    pub fn predicate(self) -> &'static str {
        match self {
            Self::Exhausted => "could not be read for lack of memory or file descriptors",
            Self::Changed => "was truncated or overwritten while it was in use",
            Self::Missing => "is missing",
            Self::Unreadable => "cannot be read",
            Self::Corrupt => "is truncated or corrupt",
            Self::Mismatched => "belongs to another build",
            Self::OtherProcessor => "is for another processor",
            Self::WithoutCode => "holds only debug information, and no code",
            Self::TooLarge => "is past the limit on decompressed size",
            Self::Unsupported => "uses an unknown compression",
            Self::OtherVersion => "is in an unknown version of its format",
        }
    }
}

impl fmt::Display for Fault {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        write!(out, "the file {}", self.predicate())
    }
}

impl core::error::Error for Fault {}

impl From<Fault> for Error {
    fn from(fault: Fault) -> Self {
        match fault {
            Fault::Exhausted => Self::OutOfMemory,
            Fault::Missing | Fault::WithoutCode => Self::FileMissing,
            Fault::Corrupt | Fault::Changed => Self::FileCorrupt,
            Fault::Mismatched => Self::FileMismatch,
            Fault::OtherProcessor => Self::FileArchitecture,
            Fault::Unreadable | Fault::TooLarge | Fault::Unsupported | Fault::OtherVersion => {
                Self::FileUnreadable
            }
        }
    }
}

impl From<Errno> for Fault {
    fn from(Errno(code): Errno) -> Self {
        match code {
            libc::EMFILE | libc::ENFILE | libc::ENOMEM | libc::EAGAIN | libc::EINTR => {
                Self::Exhausted
            }
            libc::ENOENT | libc::ENOTDIR | libc::ENAMETOOLONG => Self::Missing,
            _ => Self::Unreadable,
        }
    }
}

impl From<gimli::Error> for Fault {
    fn from(_: gimli::Error) -> Self {
        Self::Corrupt
    }
}

impl From<object::Error> for Fault {
    fn from(_: object::Error) -> Self {
        Self::Corrupt
    }
}

/// Lets a caller carry on without a part that is lost for good.
pub trait Optional<T> {
    /// Turns every fault that does not [pass](Fault::passes) into `None`.
    fn optional(self) -> Result<Option<T>, Fault>;
}

impl<T> Optional<T> for Result<T, Fault> {
    #[inline]
    fn optional(self) -> Result<Option<T>, Fault> {
        match self {
            Err(fault) if fault.passes() => Err(fault),
            other => Ok(other.ok()),
        }
    }
}
