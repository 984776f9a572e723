//! `unw_cursor_t`: what it holds, and its steps.

use super::abi::{BAD_FRAME, BAD_REGISTER, INVALID, UNSPECIFIED, Word, code};
use super::coredump::Dump;
use super::processor;
use super::processor::float_homes::FloatHomes;
use super::ptrace::Tracee;
use super::target::Target;
use core::ffi::c_int;
use core::mem::MaybeUninit;
use outwards::End;
use outwards::internals::arch::{Host, Registers, slots_in};
use outwards::internals::space::{Local, Space};
use outwards::internals::unwind::rule::Kind;
use outwards::internals::unwind::{Cursor, Frame, Position, RegisterLocation};

/// What a client's cursor holds. It owns nothing, so the client may copy or abandon it.
#[derive(Clone, Copy)]
#[repr(C)]
pub struct UnwCursor {
    /// It comes first, for [`CursorPointer`].
    route: Route,
    /// The answer of `unw_is_signal_frame`.
    pub is_signal_frame: bool,
    /// Whether a step found no caller. The instruction pointer then reads as 0.
    pub has_ended: bool,
    pub began_exactly: bool,
    /// Bytes to pop on resuming, because the frame will not go on after its call.
    pub abandoned_arguments: u32,
    pub cursor: Cursor<Host>,
    /// The last signal trampoline that the walk crossed.
    pub trampoline: Option<Position>,
    process: Local,
    pub target: Target,
    /// It takes no room on a processor whose cursors have no floating-point registers.
    pub floats: [Option<Trail>; processor::HAS_FLOATS as usize],
}

const _: () = assert!(size_of::<UnwCursor>() <= processor::CURSOR_WORDS * size_of::<Word>());

/// How a walk reaches memory and tables. The numbers are odd, unlike a pointer's first byte.
#[derive(Clone, Copy, PartialEq, Eq)]
#[repr(u8)]
pub enum Route {
    Local = 0xb1,
    /// As `Local`, up to the first frame in code that only the client's list of modules may know.
    LocalWhileKnown = 0xb3,
    /// The argument is from `_UPT_create`.
    Tracee = 0xb5,
    Accessors = 0xb7,
    /// The argument is from `_UCD_create`.
    Dump = 0xb9,
}

/// What a client passes for a cursor. When a thread is cancelled in a program that links Debian's
/// libunwind, that library takes libgcc's context for its own and passes it to us. Such a context
/// begins with a pointer.
#[derive(Clone, Copy)]
#[repr(transparent)]
pub struct CursorPointer(*mut UnwCursor);

/// The last frame whose floating-point registers were asked for. The next question goes on from
/// there, so a walk stays linear, and one that never asks pays nothing.
#[derive(Clone, Copy)]
pub struct Trail {
    pub registers: Registers<Host>,
    pub is_exact: bool,
    pub homes: FloatHomes,
    /// Those of [`processor::PRESERVED`] that the client has set, as a mask.
    pub written: u64,
}

impl CursorPointer {
    #[inline(always)]
    fn beginning_with<'a>(self, is_route: impl Fn(u8) -> bool) -> Option<&'a mut UnwCursor> {
        // SAFETY: only clients make this type, of a pointer that is null or valid during their call.
        unsafe { is_route(*self.0.cast::<u8>().as_ref()?).then(|| &mut *self.0) }
    }

    pub fn get<'a>(self) -> Option<&'a mut UnwCursor> {
        self.beginning_with(|first| {
            first & 1 != 0 && (Route::Local as u8..=Route::Dump as u8).contains(&first)
        })
    }

    /// The commonest kind of cursor, for the calls that are made at every frame.
    #[inline(always)]
    pub fn local<'a>(self) -> Option<&'a mut UnwCursor> {
        self.beginning_with(|first| first == Route::Local as u8)
    }

    /// The code that `job` returns, if this is a cursor.
    #[inline]
    pub fn with(self, job: impl FnOnce(&mut UnwCursor) -> c_int) -> c_int {
        self.get().map_or(INVALID, job)
    }
}

/// A step, as the engine takes it.
type Advance<'a> = &'a dyn Fn(&mut Cursor<Host>, &mut dyn Space) -> Result<Kind, End>;

#[inline(never)]
pub fn step_in(cursor: &mut Cursor<Host>, mut space: &mut dyn Space) -> Result<Kind, End> {
    cursor.step(&mut space)
}

impl UnwCursor {
    #[inline(always)]
    pub fn new(target: Target, route: Route, registers: Registers<Host>, is_exact: bool) -> Self {
        Self {
            cursor: Cursor::new(Frame::new(registers, is_exact)),
            target,
            route,
            process: Local::new(),
            trampoline: None,
            abandoned_arguments: 0,
            is_signal_frame: false,
            has_ended: false,
            began_exactly: is_exact,
            floats: [None; _],
        }
    }

    /// Runs `job` on the engine's cursor and its view of the target.
    pub fn with_space<R>(&mut self, job: impl FnOnce(&mut Cursor<Host>, &mut dyn Space) -> R) -> R {
        let (mut job, mut result) = (Some(job), MaybeUninit::uninit());
        self.enter(&mut |cursor, space| {
            if let Some(job) = job.take() {
                result.write(job(cursor, space));
            }
        });
        // SAFETY: `enter` makes its call exactly once.
        unsafe { result.assume_init() }
    }

    /// Returns the code for memory that `job` could not read.
    fn enter(&mut self, job: &mut dyn FnMut(&mut Cursor<Host>, &mut dyn Space)) -> c_int {
        self.choose_route();
        if let Some(traced) = self.traced() {
            job(&mut self.cursor, &mut traced.space());
            INVALID
        } else if self.route == Route::Dump
            // SAFETY: the route says what the argument is.
            && let Ok(dump) = unsafe { Dump::of(self.target.argument) }
        {
            job(&mut self.cursor, &mut dump.space());
            INVALID
        } else if self.route == Route::Accessors {
            let mut view = self.target.view();
            job(&mut self.cursor, &mut view);
            view.failure().unwrap_or(UNSPECIFIED)
        } else {
            job(&mut self.cursor, &mut self.process);
            UNSPECIFIED
        }
    }

    fn traced<'a>(&self) -> Option<&'a mut Tracee> {
        // SAFETY: the route says what the argument is, and a handle serves one call at a time.
        (self.route == Route::Tracee).then(|| unsafe { Tracee::of(self.target.argument) }.ok())?
    }

    /// Puts a question about the current frame to the accessors.
    pub fn consult<R>(&self, ask: impl FnOnce(Target) -> R) -> R {
        self.traced().into_iter().for_each(Tracee::trust_walk);
        let answer = ask(self.target);
        self.traced().into_iter().for_each(Tracee::distrust_walk);
        answer
    }

    fn choose_route(&mut self) {
        let address = self.cursor.position().instruction();
        if self.route == Route::LocalWhileKnown && self.process.loaded_module(address).is_none() {
            self.route = Route::Accessors;
        }
    }

    #[inline(always)]
    fn step_locally(&mut self) -> c_int {
        match self.cursor.step_quickly(&mut self.process) {
            Some(()) => self.conclude(self.cursor.position(), Ok(Kind::Call), UNSPECIFIED),
            None => self.step_here(),
        }
    }

    #[inline(never)]
    fn step_here(&mut self) -> c_int {
        let from = self.cursor.position();
        let result = self.cursor.step(&mut self.process);
        self.conclude(from, result, UNSPECIFIED)
    }

    #[inline(never)]
    fn step_elsewhere(&mut self) -> c_int {
        self.choose_route();
        if self.route != Route::Accessors {
            return self.advance(&step_in);
        }
        let (target, from) = (self.target, self.cursor.position());
        let mut view = target.view();
        if let Err(code) = view.require_answer(from.instruction())
            && !self
                .cursor
                .is_at_signal_trampoline(&mut (&mut view as &mut dyn Space))
        {
            return code;
        }
        let mut result = step_in(&mut self.cursor, &mut view);
        if result == Err(End::UnknownRegister) && self.fetch_registers() {
            result = step_in(&mut self.cursor, &mut view);
        }
        self.conclude(from, result, view.failure().unwrap_or(UNSPECIFIED))
    }

    /// Takes a step, and returns what `unw_step` would.
    pub fn advance(&mut self, step: Advance) -> c_int {
        let (from, mut result) = (self.cursor.position(), Err(End::NoRule));
        let mut unreadable = self.enter(&mut |cursor, space| result = step(cursor, space));
        if result == Err(End::UnknownRegister) && self.fetch_registers() {
            unreadable = self.enter(&mut |cursor, space| result = step(cursor, space));
        }
        self.conclude(from, result, unreadable)
    }

    #[inline(always)]
    fn conclude(&mut self, from: Position, result: Result<Kind, End>, unreadable: c_int) -> c_int {
        (self.abandoned_arguments, self.has_ended) = (0, false);
        self.is_signal_frame = result == Ok(Kind::Signal);
        if self.is_signal_frame {
            self.trampoline = Some(from);
        }
        match result {
            Ok(_) => 1,
            Err(end) => self.end(end, unreadable),
        }
    }

    #[cold]
    fn end(&mut self, end: End, unreadable: c_int) -> c_int {
        // Blocks that were read earlier would hide that the thread has gone.
        if self.traced().is_some_and(|traced| !traced.is_stopped()) {
            return unreadable;
        }
        // A guess that cannot be read is no error, unless the stack itself is out of reach.
        if (self.route, end) == (Route::Accessors, End::NoRule) {
            let sp = self.cursor.position().sp;
            return code(self.target.access_memory(sp, None).map(drop));
        }
        self.has_ended = end == End::Outermost;
        match end {
            End::Unreadable | End::StackTruncated => unreadable,
            End::NoProgress => BAD_FRAME,
            End::UnknownRegister => BAD_REGISTER,
            _ => 0,
        }
    }

    /// Asks the accessors for each register that is still where the walk began and was not read
    /// yet. Returns whether that gave any.
    #[cold]
    pub fn fetch_registers(&mut self) -> bool {
        let target = self.target;
        let mut has_gained = false;
        self.with_space(|cursor, space| {
            cursor.edit(space, |frame| {
                for slot in slots_in(!frame.registers.known()) {
                    if let RegisterLocation::Register(original) = frame.home(slot)
                        && let Ok(value) = target.access_register(original, None)
                    {
                        frame.registers.set(slot, Some(value as u64));
                        has_gained = true;
                    }
                }
            })
        });
        has_gained
    }
}

#[cold]
#[inline(never)]
fn step_any(cursor: CursorPointer) -> c_int {
    cursor.with(UnwCursor::step_elsewhere)
}

export! {
    ["_U", "_UL"] fn step(cursor: CursorPointer) -> c_int {
        match cursor.local() {
            Some(walk) => walk.step_locally(),
            None => step_any(cursor),
        }
    }
}

export! {
    ["_U", "_UL"] fn is_signal_frame(cursor: CursorPointer) -> c_int {
        cursor.with(|walk| walk.is_signal_frame.into())
    }
}
