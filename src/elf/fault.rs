//! Why part of a file cannot be had, and values that are read from files on demand.

use crate::sys::syscall::Errno;
use crate::sys::{Once, side_stack};

/// Why a file, or a part of one, is of no use.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Fault {
    /// No descriptor or no memory. A later attempt may succeed, so this is never remembered.
    Starved,
    Missing,
    /// It exists, but cannot be opened or mapped.
    Unreadable,
    Corrupt,
    /// It belongs to another build.
    Mismatched,
    OtherProcessor,
    TooLarge,
    /// It is compressed in a way that is not known here.
    Unsupported,
}

impl Fault {
    /// Completes a sentence about the file or section at fault.
    pub fn predicate(self) -> &'static str {
        match self {
            Self::Starved => "could not be read for lack of memory or file descriptors",
            Self::Missing => "is missing",
            Self::Unreadable => "cannot be read",
            Self::Corrupt => "is truncated or corrupt",
            Self::Mismatched => "belongs to another build",
            Self::OtherProcessor => "is for another processor",
            Self::TooLarge => "is past the limit on decompressed size",
            Self::Unsupported => "uses an unknown compression",
        }
    }
}

impl From<Errno> for Fault {
    fn from(Errno(code): Errno) -> Self {
        match code {
            libc::EMFILE | libc::ENFILE | libc::ENOMEM | libc::EAGAIN | libc::EINTR => {
                Self::Starved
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
    /// Turns every fault but [`Fault::Starved`] into `None`.
    fn optional(self) -> Result<Option<T>, Fault>;
}

impl<T> Optional<T> for Result<T, Fault> {
    #[inline]
    fn optional(self) -> Result<Option<T>, Fault> {
        match self {
            Err(Fault::Starved) => Err(Fault::Starved),
            other => Ok(other.ok()),
        }
    }
}

/// A value, or the lasting reason for its absence, made on the side stack when first asked for.
pub struct Lazy<T>(Once<Result<T, Fault>>);

impl<T> Default for Lazy<T> {
    fn default() -> Self {
        Self(Once::new())
    }
}

impl<T> Lazy<T> {
    /// The value, if it has been made.
    #[inline]
    pub fn peek(&self) -> Option<&T> {
        self.0.get()?.as_ref().ok()
    }

    /// Several threads may run `make` at once; all of them get the first result.
    #[inline]
    pub fn get(&self, make: impl FnOnce() -> Result<T, Fault>) -> Result<&T, Fault> {
        let stored = match self.0.get() {
            Some(stored) => stored,
            None => self.fill(make).ok_or(Fault::Starved)?,
        };
        stored.as_ref().map_err(|fault| *fault)
    }

    #[cold]
    #[inline(never)]
    fn fill(&self, make: impl FnOnce() -> Result<T, Fault>) -> Option<&Result<T, Fault>> {
        side_stack::run(|| match make() {
            Err(Fault::Starved) => None,
            lasting => Some(self.0.get_or_init(|| lasting.into())),
        })?
    }
}
