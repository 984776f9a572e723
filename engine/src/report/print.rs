//! Printing a trace that a client has taken.

use super::fold::Folder;
use super::formats;
use super::model::{Ending, Frame, Report, Thread};
use super::naming::{self, Modules};
use super::output::Output;
use super::settings::Format;
use crate::sys::side_stack;
use crate::unwind::End;
use alloc::vec;
use core::ffi::c_int;

#[derive(Clone, Copy, Default)]
pub struct Style {
    pub format: Format,
    /// Whether to go on past `main` or the thread's start.
    pub keeps_start_up: bool,
}

pub enum Failure {
    NoMemory,
    Output,
    NotAReport,
    LaterVersion,
}

/// `end` is why the walk ended, if that is known.
pub fn print_trace(
    modules: Modules,
    frames: &mut dyn Iterator<Item = Frame<'static>>,
    end: Option<End>,
    style: Style,
    descriptor: c_int,
) -> Result<(), Failure> {
    print(descriptor, &mut |output| {
        let mut folder = Folder::keeping_all(style.format);
        frames.for_each(|frame| folder.push(frame));
        let thread = Thread {
            frames: folder.finish(),
            ending: end.map_or(Ending::Unknown, Ending::Walked),
            ..Thread::default()
        };
        let mut report = Report {
            threads: vec![thread],
            ..Report::default()
        };
        naming::complete(&mut report, modules, style.keeps_start_up);
        formats::write(&report, style.format, descriptor, output);
        Ok(())
    })
}

/// Composes text on the side stack, and writes it once the thread can take signals again.
pub(super) fn print(
    descriptor: c_int,
    compose: &mut dyn FnMut(&mut Output) -> Result<(), Failure>,
) -> Result<(), Failure> {
    let mut output = Output::new(descriptor);
    side_stack::run(|| compose(&mut output)).ok_or(Failure::NoMemory)??;
    output.finish().map_err(|_| Failure::Output)
}
