//! Why a walk ended.

use super::Position;
use crate::space::foreign::Snapshot;
use core::ffi::CStr;
use core::fmt;

/// Why a walk ended. The frames up to there are true.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum End {
    /// The last frame has no caller: the trace is whole.
    Outermost,
    /// There are more frames than there was room for.
    BufferFull,
    /// Nothing tells how to reach the last frame's caller.
    NoRule,
    /// The last frame leads to memory that is unreadable or outside the given bounds.
    Unreadable,
    /// The frames lead round in a circle.
    NoProgress,
    /// Reaching the last frame's caller takes a register that was not given or not saved.
    UnknownRegister,
    /// The copy of the stack, or the core file, ends before the last frame's caller.
    StackTruncated,
    /// The last frame is in another process's code, whose mapping or file is missing or wrong.
    NoFile,
}

impl End {
    /// What [`Display`](fmt::Display) writes.
    pub fn message(self) -> &'static CStr {
        match self {
            Self::Outermost => c"reached the outermost frame",
            Self::BufferFull => c"the buffer is full",
            Self::NoRule => c"no rule leads to the next frame",
            Self::Unreadable => c"the next frame is in unreadable memory",
            Self::NoProgress => c"the frames lead round in a circle",
            Self::UnknownRegister => c"the next frame depends on an unknown register",
            Self::StackTruncated => c"the copy of the stack is too short or truncated",
            Self::NoFile => c"the last frame's mapping or file is missing or wrong",
        }
    }

    /// Why a walk ended at `last`, in the terms of what its snapshot lacks.
    #[inline]
    pub(crate) fn in_snapshot(self, view: &mut Snapshot, last: Position) -> Self {
        match self {
            Self::NoRule if view.lacks_file_at(last.instruction()) => Self::NoFile,
            Self::NoRule | Self::Unreadable | Self::UnknownRegister if view.has_overrun_stack() => {
                Self::StackTruncated
            }
            _ => self,
        }
    }
}

impl fmt::Display for End {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        out.write_str(self.message().to_str().unwrap_or_default())
    }
}
