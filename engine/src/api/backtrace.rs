//! A whole trace, and its text.

use super::frame::as_room;
use super::std::os::fd::{AsRawFd, BorrowedFd};
use super::this_process::{at_caller, fill_in};
use super::{AddressSpace, Frame, Locations};
use crate::error::Error;
use crate::report::{self, Modules, Style};
use crate::space::{Local, local};
use crate::unwind::{End, start};
use alloc::borrow::Cow;
use alloc::string::String;
use alloc::vec::Vec;
use core::fmt;

/// The frames of a thread, innermost first. They are named only when they are shown.
///
/// `{}` shows them up to `main` or the thread's first function, and `{:#}` shows all.
///
/// ```
/// #[inline(never)]
/// fn where_am_i() -> String {
///     outwards::Backtrace::capture().to_string()
/// }
/// assert!(where_am_i().lines().next().unwrap().contains("where_am_i"));
/// ```
#[derive(Clone)]
pub struct Backtrace<'a> {
    /// `None` for this process.
    space: Option<&'a AddressSpace>,
    frames: Cow<'a, [Frame]>,
    end: Option<End>,
}

impl Backtrace<'static> {
    /// Traces the calling thread, from the function that makes this call. This allocates; a signal
    /// handler needs [`ThisProcess::trace`](super::ThisProcess::trace).
    #[inline(never)]
    pub fn capture() -> Self {
        local::finish_set_up();
        let captured = at_caller(|caller| {
            Self::collect(None, |frames| {
                let (view, trace) = (
                    &mut Local::without_budget(),
                    &mut start::from_caller(caller),
                );
                Ok(fill_in(view, trace, 1, as_room(frames)))
            })
        });
        captured
            .and_then(Result::ok)
            .unwrap_or(Self::of_frames(None, &[], None))
    }
}

impl<'a> Backtrace<'a> {
    /// More than a stack of a gigabyte holds.
    const MOST_FRAMES: usize = 1 << 26;

    /// For frames that were stored earlier, in a space or else in this process. `end` is why their walk
    /// ended, so that a short trace says so.
    pub fn of_frames(
        space: Option<&'a AddressSpace>,
        frames: &'a [Frame],
        end: Option<End>,
    ) -> Self {
        Self {
            space,
            frames: frames.into(),
            end,
        }
    }

    /// Gives `trace` ever larger buffers, until one suffices.
    pub(super) fn collect(
        space: Option<&'a AddressSpace>,
        mut trace: impl FnMut(&mut [Frame]) -> Result<(usize, End), Error>,
    ) -> Result<Self, Error> {
        let mut frames = Vec::new();
        loop {
            frames.resize((4 * frames.len()).max(64), Frame::default());
            let (count, end) = trace(&mut frames)?;
            if end != End::BufferFull || count >= Self::MOST_FRAMES {
                frames.truncate(count);
                return Ok(Self {
                    space,
                    frames: frames.into(),
                    end: Some(end),
                });
            }
        }
    }

    /// The frames, innermost first.
    pub fn frames(&self) -> &[Frame] {
        &self.frames
    }

    /// Why there are no more, if that is known. [`End::Outermost`] means that the trace is whole.
    pub fn end(&self) -> Option<End> {
        self.end
    }

    /// The functions that are active in each frame, innermost first.
    pub fn locations(&self) -> impl Iterator<Item = super::Location<'a>> {
        (self.frames.iter()).flat_map(|&frame| Locations::new(self.space, frame))
    }

    /// The trace in one of the formats, without colour.
    ///
    /// # Errors
    /// [`Error::OutOfMemory`]
    pub fn format(&self, style: Style) -> Result<String, Error> {
        self.with_report(|trace| trace.format(style))
    }

    /// Writes the trace. As text on a terminal it gets a source line, and colour unless `NO_COLOR` is set.
    ///
    /// # Errors
    /// [`Error::Output`] or [`Error::OutOfMemory`]
    #[inline]
    pub fn print(&self, style: Style, to: BorrowedFd) -> Result<(), Error> {
        self.with_report(|trace| trace.print(style, to.as_raw_fd()))
    }

    pub(super) fn report_frames(&self) -> impl Iterator<Item = report::Frame<'static>> {
        (0..).zip(self.frames()).map(|(index, frame)| {
            report::Frame::new(
                index,
                frame.address(),
                frame.is_exact(),
                frame.is_signal_trampoline(),
            )
            .in_load(frame.load())
        })
    }

    #[inline]
    fn with_report<R>(&self, show: impl FnOnce(report::Trace) -> R) -> R {
        let frames = &mut self.report_frames();
        let modules = self
            .space
            .map_or(Modules::Local, |space| Modules::Foreign(space.target()));
        show(report::Trace {
            modules,
            frames,
            end: self.end,
        })
    }
}

impl fmt::Display for Backtrace<'_> {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        let style = Style {
            keeps_start_up: out.alternate(),
            ..Style::default()
        };
        match self.format(style) {
            Ok(text) => out.write_str(text.trim_end_matches('\n')),
            Err(error) => write!(out, "{:?} ({error})", self.frames),
        }
    }
}

impl fmt::Debug for Backtrace<'_> {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        (out.debug_struct("Backtrace")
            .field("frames", &self.frames)
            .field("end", &self.end))
        .finish()
    }
}
