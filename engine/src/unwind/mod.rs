//! Turns registers and a space into frames.
//!
//! A [`rule::Rule`] for an address comes from one of the `sources` and is cached. Most rules also
//! pack into a word, and then a step needs only a [`Position`]: that is the `short` step, which
//! [`Trace`] runs in the `tuned` loop. Any rule can be applied to a whole [`Frame`]: that is the
//! `general` step. A [`Cursor`] takes short steps while it can, and works out the other registers
//! only when something needs them.

mod cache;
mod cursor;
pub mod dwarf;
mod exidx;
mod faulty_tables;
mod first_frame;
mod frame;
mod frame_record;
mod general;
mod go;
mod haskell;
mod inferred;
mod junk;
mod memo;
mod plausible;
pub mod procedure;
mod progress;
mod reading;
pub mod registration;
pub mod rule;
mod scratch;
mod short;
mod sources;
mod stored;
mod trace;
mod tuned;

pub use cache::words::touch_first_page;
pub use cursor::Cursor;
pub use frame::{Frame, Home, Position};
pub use general::rule_at;
pub use trace::{Trace, TraceEntry};

/// Why a walk ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum End {
    /// The last frame has no caller: the trace is whole.
    Outermost,
    BufferFull,
    NoRule,
    Unreadable,
    /// The rules lead round in a circle.
    NoProgress,
    /// The rule needs a register that was not given or not saved.
    UnknownRegister,
    /// What [`End::in_snapshot`] makes of the others: the copy of the stack ends too soon.
    StackTruncated,
    /// Or the last frame's file cannot be had.
    NoFile,
}

impl End {
    pub const ALL: [Self; 8] = [
        Self::Outermost,
        Self::BufferFull,
        Self::NoRule,
        Self::Unreadable,
        Self::NoProgress,
        Self::UnknownRegister,
        Self::StackTruncated,
        Self::NoFile,
    ];

    /// Why a walk ended at `last`, in the terms of what its snapshot lacks.
    #[inline]
    pub fn in_snapshot(self, view: &mut crate::space::foreign::Snapshot, last: Position) -> Self {
        match self {
            Self::NoRule if view.lacks_file_at(last.instruction()) => Self::NoFile,
            Self::NoRule | Self::Unreadable | Self::UnknownRegister if view.has_overrun_stack() => {
                Self::StackTruncated
            }
            _ => self,
        }
    }
}
