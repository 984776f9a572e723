//! Turns registers and a space into frames.
//!
//! A [`rule::Rule`] for an address comes from one of the `sources` and is cached. Most rules also
//! pack into a word, and then a step needs only a [`Position`]: that is the `short` step, which
//! [`Trace`] runs in the `tuned` loop. Any rule can be applied to a whole [`Frame`]: that is the
//! `general` step. A [`Cursor`] takes short steps while it can, and works out the other registers
//! only when something needs them.

mod any_cursor;
mod cache;
mod cursor;
pub mod dwarf;
mod end;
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
pub mod start;
pub mod stopped;
mod stored;
#[cfg(any(target_arch = "x86_64", target_arch = "aarch64"))]
pub mod throwing;
mod trace;
mod tuned;

pub use any_cursor::AnyCursor;
pub(crate) use any_cursor::with_cursor;
pub use cache::words::touch_first_page;
pub use cursor::Cursor;
pub use end::End;
pub use frame::{Frame, Position, RegisterLocation};
pub use general::rule_at;
pub use trace::{Trace, TraceEntry};
