//! A walk that hands each frame to the client.

use super::error::Error;
use super::handle::{Handle, Pointer};
use super::inferior::Inferior;
use super::spaces::{ClientMemory, LocalSpace, RemoteSpace};
use super::{GO_ON, registers};
use core::cell::{Cell, RefCell};
use core::ffi::c_int;
use outwards::internals::arch::{Arch, Host, Processor, with_arch};
use outwards::internals::space::Space;
use outwards::internals::unwind::rule::{Rule, Source};
use outwards::internals::unwind::{AnyCursor, Cursor, Position, rule_at};
use outwards::{End, Registers};

pub type Callback = unsafe extern "C" fn(frame: Pointer, argument: Pointer) -> c_int;

#[derive(Clone, Copy)]
pub struct VisitFrame(Callback, Pointer);

impl VisitFrame {
    pub fn new(callback: Option<Callback>, argument: Pointer) -> Option<Self> {
        let visit = callback.map(|callback| Self(callback, argument));
        visit.or_else(|| Error::BadArgument.set())
    }

    #[inline]
    pub fn call(self, frame: Pointer) -> c_int {
        // SAFETY: the client gives a function that takes this argument.
        unsafe { self.0(frame, self.1) }
    }
}

/// `Dwfl_Unwound_Source`
#[repr(C)]
pub enum Unwound {
    Initial = 1,
    EhFrame,
    DebugFrame,
    /// In elfutils, by the code for the processor.
    Inferred,
    Unknown,
}

/// A `Dwfl_Frame`. One value stands for each frame of a walk in turn.
pub struct Frame {
    pub thread: Pointer,
    here: Cell<Position>,
    callee: Cell<Option<Position>>,
    register_count: u32,
    source_at: fn(&mut dyn Space, Position) -> Option<Source>,
    /// It outlives the frame.
    unwinding: *const RefCell<Unwinding<dyn Space>>,
}

struct Unwinding<S: ?Sized> {
    cursor: AnyCursor,
    space: S,
}

impl Frame {
    #[inline]
    pub fn position(&self) -> Position {
        self.here.get()
    }

    #[inline]
    fn ask<R>(&self, ask: impl FnOnce(&mut AnyCursor, &mut dyn Space) -> Option<R>) -> Option<R> {
        // SAFETY: see `unwinding`.
        let unwinding = &mut *unsafe { &*self.unwinding }.try_borrow_mut().ok()?;
        ask(&mut unwinding.cursor, &mut unwinding.space)
    }

    /// Whether the address is an instruction that was about to run, or a signal trampoline. Only
    /// this looks at the frame's module, which a client may report once it has the address.
    pub fn is_activation(&self) -> bool {
        self.position().is_exact
            || self.ask(|cursor, space| Some(cursor.is_at_signal_trampoline(space))) == Some(true)
    }

    pub fn register(&self, number: u32) -> Result<u64, Error> {
        if number >= self.register_count {
            return Err(Error::BadRegister);
        }
        let value = self.ask(|cursor, space| cursor.register(space, number as u16));
        value.ok_or(Error::UnknownRegister)
    }

    pub fn unwound(&self) -> Unwound {
        let Some(callee) = self.callee.get() else {
            return Unwound::Initial;
        };
        match self.ask(|_, space| (self.source_at)(space, callee)) {
            Some(Source::EhFrame | Source::Registered | Source::SignalTrampoline) => {
                Unwound::EhFrame
            }
            Some(Source::DebugFrame | Source::Go) => Unwound::DebugFrame,
            _ => Unwound::Inferred,
        }
    }
}

/// One walk of a thread. It gives the first result of `visit` that is not [`GO_ON`], or else why
/// there are no more frames.
pub struct Walk<'a> {
    pub thread: Pointer,
    pub initial: &'a (Processor, Registers),
    pub visit: &'a mut dyn FnMut(&Handle<Frame>) -> c_int,
}

impl Walk<'_> {
    /// Without `memory`, the process itself is read.
    pub fn in_process(
        self,
        inferior: &Inferior,
        memory: Option<&ClientMemory>,
    ) -> Result<c_int, End> {
        let (processor, sp) = (self.initial.0, self.initial.1.get(Host::SP).unwrap_or(0));
        match memory.filter(|_| inferior.is_own.get()) {
            Some(memory) => self.run::<Host>(LocalSpace::new(memory, sp)),
            None => self.in_space(&mut RemoteSpace::new(inferior, processor, memory)),
        }
    }

    pub fn in_space(self, space: &mut dyn Space) -> Result<c_int, End> {
        with_arch!(self.initial.0, |A| self.run::<A>(space)).unwrap_or(Err(End::NoRule))
    }

    #[inline(never)]
    fn run<A: Arch>(self, space: impl Space) -> Result<c_int, End>
    where
        AnyCursor: From<Cursor<A>>,
    {
        let first = registers::first_frame::<A>(&self.initial.1).ok_or(End::UnknownRegister)?;
        let cursor = AnyCursor::from(Cursor::new(first));
        let unwinding = RefCell::new(Unwinding { cursor, space });
        let frame = Handle::new(Frame {
            thread: self.thread,
            here: Cell::new(cursor.position()),
            callee: Cell::new(None),
            register_count: registers::count::<A>(),
            source_at: |space, at| {
                let mut rule = Rule::blank();
                rule_at::<A>(space, at, &mut rule).map(|()| rule.head.source)
            },
            // SAFETY: only the lifetime changes, and the frame does not outlive this function.
            unwinding: unsafe {
                core::mem::transmute::<
                    *const RefCell<Unwinding<dyn Space + '_>>,
                    *const RefCell<Unwinding<dyn Space>>,
                >(&raw const unwinding)
            },
        });
        loop {
            match (self.visit)(&frame) {
                GO_ON => {}
                result => return Ok(result),
            }
            let Unwinding { cursor, space } = &mut *unwinding.borrow_mut();
            let cursor = cursor.downcast::<A>().ok_or(End::NoRule)?;
            cursor.step(space)?;
            (frame.callee).set(Some(frame.here.replace(cursor.position())));
        }
    }
}
