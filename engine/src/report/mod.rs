//! Traces as text, and the crash handler.
//!
//! Frames go through `fold` into a `model`, `naming` fills it in, and one of the `formats` writes
//! it to an `output`. All of that runs on the side stack.

pub mod annotations;
pub mod crash;
pub mod escape;
pub mod execinfo;
mod fold;
mod formats;
mod log;
mod model;
mod naming;
mod output;
mod print;
mod saved;
mod saved_text;
mod settings;
mod signals;
mod start_up;
mod stored;
mod threads;

pub use log::{Log, note_standard_error};
pub use model::Frame;
pub use naming::Modules;
pub use print::{Style, Trace};
pub use saved::Refusal;
pub use saved_text::for_each as for_each_saved;
pub use settings::{Destination, Format, Settings};
pub use signals::{dumps_core, is_at_stack_end};
pub use stored::{explain_stored, print_found, print_stored};
pub use threads::{Listed, Received, print_threads};
