//! A walk one frame at a time, on any processor.

use super::{AddressSpace, Frame, Registers, Start, WalkOptions};
use crate::arch::{Arch, Host, with_arch};
use crate::error::Error;
use crate::space::foreign::Snapshot;
use crate::space::{Local, Space};
use crate::unwind::rule::Source;
use crate::unwind::{self, AnyCursor, End, TraceEntry};
use core::fmt;

/// What led from the frame before to a cursor's current one.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum FrameSource {
    /// The frame is the one at which the walk began.
    Start,
    /// The frame was interrupted, and the kernel saved its registers.
    SignalFrame,
    /// A table that was registered for generated code.
    Registered,
    /// A module's `.eh_frame`.
    EhFrame,
    /// A module's `.debug_frame`.
    DebugFrame,
    /// Reading the instructions of code that has no table.
    Instructions,
    /// The frame pointer.
    FramePointer,
    /// The info tables of code that GHC compiled.
    Haskell,
    /// A module's `.ARM.exidx`.
    ArmExidx,
    /// The table of code that Go compiled.
    Go,
}

impl FrameSource {
    fn of(source: Source) -> Self {
        match source {
            Source::SignalTrampoline => Self::SignalFrame,
            Source::Registered => Self::Registered,
            Source::EhFrame => Self::EhFrame,
            Source::Haskell => Self::Haskell,
            Source::DebugFrame => Self::DebugFrame,
            Source::Go | Source::GoRuntime => Self::Go,
            Source::ArmExidx => Self::ArmExidx,
            Source::Instructions | Source::FunctionEntry => Self::Instructions,
            Source::FramePointer => Self::FramePointer,
        }
    }
}

/// A walk in progress, which shows each frame's registers and how it was found. It is slower than
/// a trace into a buffer. It holds no resource, and a clone goes on from the same place.
///
/// ```no_run
/// # use outwards::{Session, Start};
/// let core = Session::new()?.open_core("core", Default::default())?;
/// let thread = core.thread(0)?;
/// let mut cursor = core.cursor(Start::Registers(&thread.registers), &Default::default())?;
/// while let Ok(frame) = cursor.next_frame() {
///     println!("{frame:?} by {:?}: {:x?}", cursor.source(), cursor.registers());
/// }
/// # Ok::<(), outwards::Error>(())
/// ```
#[derive(Clone)]
pub struct Cursor<'a> {
    view: View<'a>,
    source: FrameSource,
    /// How many steps the next call takes before it gives a frame.
    steps_due: usize,
    cursor: AnyCursor,
}

const _: () = assert!(!core::mem::needs_drop::<Cursor>());

#[derive(Clone)]
enum View<'a> {
    Here(Local),
    Elsewhere(Snapshot<'a>),
}

impl View<'_> {
    fn space(&mut self) -> &mut dyn Space {
        match self {
            Self::Here(space) => space,
            Self::Elsewhere(space) => space,
        }
    }

    /// Files may have changed since the last call.
    fn resume(&mut self) {
        if let Self::Elsewhere(view) = self {
            view.resume();
        }
    }
}

impl<'a> Cursor<'a> {
    #[inline]
    pub(super) fn here(view: Local, first: unwind::Frame<Host>, options: &WalkOptions) -> Self {
        Self::new(View::Here(view), unwind::Cursor::new(first).into(), options)
    }

    #[inline(never)]
    pub(super) fn elsewhere(
        space: &'a AddressSpace,
        start: &Start<'a>,
        options: &WalkOptions,
    ) -> Result<Self, Error> {
        let processor = start.processor(space)?;
        let cursor = with_arch!(processor, |A| {
            let is_exact = start.position::<A>(space, options)?.is_exact;
            let first = unwind::Frame::<A>::new(start.registers(space), is_exact);
            AnyCursor::from(unwind::Cursor::new(first))
        });
        let cursor = cursor.ok_or(Error::Architecture)?;
        let view = start.view(space, processor, cursor.position().sp, options);
        Ok(Self::new(View::Elsewhere(view), cursor, options))
    }

    #[inline]
    fn new(view: View<'a>, cursor: AnyCursor, options: &WalkOptions) -> Self {
        Self {
            view,
            source: FrameSource::Start,
            steps_due: options.skip,
            cursor,
        }
    }

    /// Moves to the next frame, which at first is the innermost.
    ///
    /// # Errors
    /// Why there is none. The cursor then stays at the last.
    pub fn next_frame(&mut self) -> Result<Frame, End> {
        let Self { view, cursor, .. } = self;
        view.resume();
        for _ in 0..core::mem::replace(&mut self.steps_due, 1) {
            let step = cursor
                .step_by_rule(view.space())
                .map_err(|end| match view {
                    View::Here(_) => end,
                    View::Elsewhere(view) => end.in_snapshot(view, cursor.position()),
                })?;
            self.source = FrameSource::of(step.source);
        }
        let is_trampoline = cursor.is_at_signal_trampoline(view.space());
        let mut frame = Frame::of(cursor.position(), is_trampoline);
        if let View::Elsewhere(view) = view {
            frame.remember_moment(view);
        } else if let View::Here(process) = view {
            // The next step would enter the frame's module anyway.
            process.key(frame.instruction());
            if let Some(id_at) = process.load_ids() {
                frame.remember_load(id_at);
            }
        }
        Ok(frame)
    }

    /// The current frame's stack pointer.
    pub fn stack_pointer(&self) -> u64 {
        self.cursor.position().sp
    }

    /// What led to the current frame.
    pub fn source(&self) -> FrameSource {
        self.source
    }

    /// The current frame's known registers. In a frame that made a call, those are at most the ones
    /// that calls preserve.
    pub fn registers(&mut self) -> Registers {
        fn known<A: Arch>(frame: &unwind::Frame<A>) -> Registers {
            let preserved = A::PRESERVED | 1 << A::IP | 1 << A::SP;
            Registers::of(
                &frame.registers,
                if frame.is_exact { !0 } else { preserved },
            )
        }
        self.view.resume();
        unwind::with_cursor!(&mut self.cursor, |cursor| known(
            cursor.frame(self.view.space())
        ))
    }
}

impl fmt::Debug for Cursor<'_> {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        (out.debug_struct("Cursor")
            .field("position", &self.cursor.position()))
        .finish_non_exhaustive()
    }
}
