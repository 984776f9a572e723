#![doc = include_str!("../README.md")]
#![cfg_attr(not(test), no_std)]
#![allow(
    clippy::new_without_default,
    reason = "it takes the internals for public"
)]

extern crate alloc;

pub use api::{
    AddressSpace, Architecture, Backtrace, Code, CodeLine, Cursor, Dump, FileKind, FileSummary,
    Frame, FrameSource, Interpreter, InterpreterQuery, Location, Locations, Mapping, ModuleInfo,
    ObjectFile, Registers, Registration, Report, Sample, Session, Signal, SpaceOptions, Start,
    ThisProcess, Thread, WalkOptions,
};
pub use error::Error;
pub use report::escape::Printable;
pub use report::{Format, Refusal, Style};
pub use unwind::End;

// Each module imports only those listed after it, and `unwind` and `symbols` do not know each other.
#[doc(hidden)]
pub mod internals;

#[warn(missing_docs)]
mod api;

mod report;

mod unwind;

mod symbols;

mod space;

mod elf;

mod arch;

mod sys;

#[warn(missing_docs)]
mod error;
