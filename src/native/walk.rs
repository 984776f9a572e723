//! What an `outwards_cursor` holds: a cursor of any processor, and its view of a space.

use super::arguments::{output, required};
use super::cursor::outwards_cursor;
use super::frame::outwards_frame;
use super::registers::outwards_registers;
use super::sample::Start;
use super::status::{self, OUTWARDS_ERROR_ARCH, OUTWARDS_ERROR_ARGUMENT, OUTWARDS_OK};
use super::trace::outwards_walk_options;
use crate::arch::{Arch, Host, Processor, Registers, with_arch};
use crate::space::foreign::Snapshot;
use crate::space::{Local, Space};
use crate::unwind::rule::Source;
use crate::unwind::{Cursor, End, Frame, Position, TraceEntry};
use core::ffi::c_int;

const MARK: u64 = u64::from_be_bytes(*b"outwards");

#[repr(C)]
struct Stored<'a, A: Arch> {
    head: Head<'a>,
    cursor: Cursor<A>,
}

#[repr(C)]
struct Head<'a> {
    /// Tells a cursor that was set up from one that was not.
    mark: u64,
    processor: Processor,
    view: View<'a>,
    /// What led to the current frame, unless it is the first.
    source: Option<Source>,
    /// How many steps the next call takes before it gives a frame.
    steps_due: usize,
}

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
}

/// A client's cursor that is about to be set up.
pub(super) struct Blank {
    place: *mut outwards_cursor,
    pub options: outwards_walk_options,
}

impl Blank {
    /// # Safety
    /// The pointers must be null or valid for as long as the result is in use.
    pub unsafe fn new(
        place: *mut outwards_cursor,
        options: *const outwards_walk_options,
        takes_copy: bool,
    ) -> Result<Self, c_int> {
        // SAFETY: the caller's promise.
        unsafe {
            output(place.cast::<u64>())?.write(0);
            let options = outwards_walk_options::read(options, takes_copy)?;
            Ok(Self { place, options })
        }
    }

    pub fn here(&self, registers: Registers<Host>, is_exact: bool) -> Result<c_int, c_int> {
        let view = View::Here(self.options.this_process());
        self.fill(view, Frame::new(registers, is_exact))
    }

    #[inline(never)]
    pub fn elsewhere(&self, start: &Start) -> Result<c_int, c_int> {
        let filled = with_arch!(start.processor, |A| {
            let (first, view) = start.begin::<A>(&self.options)?;
            let frame = Frame::<A>::new(start.registers(), first.is_exact);
            self.fill(View::Elsewhere(view), frame)
        });
        filled.ok_or(OUTWARDS_ERROR_ARCH)?
    }

    fn fill<A: Arch>(&self, view: View, frame: Frame<A>) -> Result<c_int, c_int> {
        const { assert!(size_of::<Stored<A>>() <= size_of::<outwards_cursor>()) };
        let head = Head {
            mark: MARK,
            processor: A::PROCESSOR,
            view,
            source: None,
            steps_due: self.options.skip,
        };
        let cursor = Cursor::new(frame);
        // SAFETY: `new` found the place writable, and it has the room.
        unsafe {
            self.place
                .cast::<Stored<A>>()
                .write(Stored { head, cursor })
        };
        Ok(OUTWARDS_OK)
    }
}

/// A [`Cursor`] of any processor.
trait AnyCursor {
    fn position(&self) -> Position;
    fn step(&mut self, space: &mut dyn Space) -> Result<Source, End>;
    fn is_at_trampoline(&self, view: &mut View) -> bool;
    fn registers(&mut self, space: &mut dyn Space) -> outwards_registers;
}

impl<A: Arch> AnyCursor for Cursor<A> {
    fn position(&self) -> Position {
        self.position()
    }

    fn step(&mut self, space: &mut dyn Space) -> Result<Source, End> {
        Ok(self.step_by_rule(space)?.source)
    }

    fn is_at_trampoline(&self, view: &mut View) -> bool {
        match view {
            View::Here(space) => {
                A::PROCESSOR == Host::PROCESSOR && self.is_at_signal_trampoline(space)
            }
            View::Elsewhere(space) => self.is_at_signal_trampoline(space),
        }
    }

    fn registers(&mut self, space: &mut dyn Space) -> outwards_registers {
        let frame = self.frame(space);
        let preserved = A::PRESERVED | 1 << A::IP | 1 << A::SP;
        outwards_registers::new(
            &frame.registers,
            if frame.is_exact { !0 } else { preserved },
        )
    }
}

/// A client's cursor that has been set up.
pub(super) struct OpenCursor<'a> {
    head: &'a mut Head<'a>,
    cursor: &'a mut dyn AnyCursor,
}

impl OpenCursor<'_> {
    /// # Safety
    /// `cursor` must be null or valid, with its space and its stack, while the result is in use.
    pub unsafe fn of(cursor: *mut outwards_cursor) -> Result<Self, c_int> {
        // SAFETY: the caller's promise; only `fill` writes the mark, and with it the processor.
        unsafe {
            if *required(cursor.cast::<u64>())? != MARK {
                return Err(OUTWARDS_ERROR_ARGUMENT);
            }
            let walk = with_arch!((*cursor.cast::<Head>()).processor, |A| {
                let Stored::<A> { head, cursor } = &mut *cursor.cast();
                Self { head, cursor }
            });
            walk.ok_or(OUTWARDS_ERROR_ARGUMENT)
        }
    }

    pub fn position(&self) -> Position {
        self.cursor.position()
    }

    pub fn source(&self) -> Option<Source> {
        self.head.source
    }

    fn resume(&mut self) {
        if let View::Elsewhere(view) = &mut self.head.view {
            view.resume();
        }
    }

    pub fn registers(&mut self) -> outwards_registers {
        self.resume();
        self.cursor.registers(self.head.view.space())
    }

    pub fn next(&mut self) -> Result<outwards_frame, c_int> {
        self.resume();
        let Self { head, cursor } = self;
        for _ in 0..core::mem::replace(&mut head.steps_due, 1) {
            let step = cursor.step(head.view.space());
            head.source = Some(step.map_err(|end| match &mut head.view {
                View::Here(_) => status::of_end(end),
                View::Elsewhere(view) => status::of_end(end.in_snapshot(view, cursor.position())),
            })?);
        }
        let is_trampoline = cursor.is_at_trampoline(&mut head.view);
        let mut frame = outwards_frame::of(cursor.position(), is_trampoline);
        if let View::Here(process) = &mut head.view {
            // The next step would enter the frame's module anyway.
            process.key(frame.instruction());
            if let Some(id_at) = process.load_ids() {
                frame.remember_load(id_at);
            }
        }
        Ok(frame)
    }
}
