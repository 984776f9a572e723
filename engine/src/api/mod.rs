//! The public interface.

extern crate std;

mod backtrace;
mod code;
mod cursor;
mod files;
mod frame;
mod location;
mod registers;
mod report;
mod session;
mod space;
mod start;
mod this_process;

pub use backtrace::Backtrace;
pub use code::{Code, CodeLine, Interpreter, InterpreterQuery, Registration};
pub use cursor::{Cursor, FrameSource};
pub use files::{FileKind, FileSummary, ObjectFile};
pub use frame::Frame;
pub use location::{Location, Locations, ModuleInfo};
pub use registers::{Architecture, Registers};
pub use report::{Dump, Report, Signal};
pub use session::{Session, SpaceOptions};
pub use space::{AddressSpace, Mapping, Thread};
pub use start::{Sample, Start, WalkOptions};
pub use this_process::ThisProcess;
