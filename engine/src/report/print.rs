//! Printing a trace that a client has taken.

use super::fold::RecursionFolder;
use super::formats;
use super::model::{Ending, Frame, Report, Thread};
use super::naming::{self, Modules};
use super::output::Output;
use super::settings::Format;
use crate::error::Error;
use crate::sys::side_stack;
use crate::unwind::End;
use alloc::string::String;
use alloc::vec;
use core::ffi::c_int;
use core::fmt::Write;

/// How to show a trace.
#[derive(Clone, Copy, Debug, Default)]
#[non_exhaustive]
pub struct Style {
    /// Text by default.
    pub format: Format,
    /// Whether to go on past `main` or the thread's first function.
    pub keeps_start_up: bool,
}

impl From<Format> for Style {
    fn from(format: Format) -> Self {
        Self {
            format,
            keeps_start_up: false,
        }
    }
}

pub struct Trace<'a, 'b> {
    pub modules: Modules<'a>,
    pub frames: &'b mut dyn Iterator<Item = Frame<'static>>,
    /// Why the walk ended, if that is known.
    pub end: Option<End>,
}

impl Trace<'_, '_> {
    pub fn print(mut self, style: Style, descriptor: c_int) -> Result<(), Error> {
        print(descriptor, &mut |output| {
            self.write(style, descriptor, output);
            Ok(())
        })
    }

    pub fn format(mut self, style: Style) -> Result<String, Error> {
        const NO_DESCRIPTOR: c_int = -1;
        let mut text = String::new();
        side_stack::run(|| self.write(style, NO_DESCRIPTOR, &mut text))
            .ok_or(Error::OutOfMemory)?;
        Ok(text)
    }

    fn write(&mut self, style: Style, descriptor: c_int, out: &mut dyn Write) {
        let mut folder = RecursionFolder::keeping_all(style.format);
        self.frames.for_each(|frame| folder.push(frame));
        let thread = Thread {
            frames: folder.finish(),
            ending: self.end.map_or(Ending::Unknown, Ending::Walked),
            ..Thread::default()
        };
        let mut report = Report {
            threads: vec![thread],
            ..Report::default()
        };
        naming::complete(&mut report, self.modules, style.keeps_start_up);
        formats::write(&report, style.format, descriptor, out);
    }
}

/// Composes text on the side stack, and writes it once the thread can take signals again.
pub(super) fn print(
    descriptor: c_int,
    compose: &mut dyn FnMut(&mut Output) -> Result<(), Error>,
) -> Result<(), Error> {
    let mut output = Output::new(descriptor);
    side_stack::run(|| compose(&mut output)).ok_or(Error::OutOfMemory)??;
    output.finish().map_err(|_| Error::Output)
}
