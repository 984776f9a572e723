//! Our walk, inside libdw's.
//!
//! libdw stops the thread and gives the first frame. Once the client has read a frame through us,
//! the engine goes on from there, and that frame's handle stands for each of the engine's frames.
//! If the engine cannot reach the end, libdw catches up in silence and gives whatever else it
//! finds. So the client gets no fewer frames than before, and libdw's own errors.

use super::modules::{RealModule, ReportedSpace, Stack};
use super::table::Table;
use super::{Memory, Record};
use crate::dwfl::elfutils::{Real, call};
use crate::dwfl::frames::{Callback, Frame, VisitFrame, Walk};
use crate::dwfl::handle::{Handle, Pointer};
use crate::dwfl::spaces::ClientMemory;
use crate::dwfl::{GO_ON, registers};
use core::ffi::{c_int, c_uint};
use core::hash::BuildHasher;
use core::ptr::null_mut;
use libc::pid_t;
use outwards::internals::arch::{Arch, Host, Processor, with_arch};
use outwards::{End, Registers};
use rustc_hash::FxBuildHasher;

/// `DWARF_CB_ABORT`
const STOP: c_int = 1;

/// How far libdw may go on beyond our last frame, on another path than ours, to give its result.
/// It does not notice when it runs in a circle.
const MOST_STRAY_FRAMES: usize = 256;

/// One of libdw's frames, while a client has it from us.
#[derive(Default)]
struct Shown {
    stands_for: Option<*const Handle<Frame>>,
    is_read: bool,
}

static SHOWN: Table<Shown> = Table::new();

/// The engine's frame for which one of libdw's stands.
#[inline]
pub fn frame_behind(real: Pointer) -> Option<*const Handle<Frame>> {
    SHOWN.with(real, |shown| {
        shown.is_read = true;
        shown.stands_for
    })?
}

/// The addresses of a walk's frames so far.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
struct Trail {
    count: usize,
    hash: u64,
}

impl Trail {
    fn add(&mut self, address: u64) {
        self.count += 1;
        // The lowest bit may select Thumb.
        self.hash = FxBuildHasher.hash_one((self.hash, address >> 1));
    }
}

struct Relay {
    /// Any handle of libdw's.
    libdw: Real,
    visit: VisitFrame,
    initial: Option<(Processor, Registers)>,
    theirs: Trail,
    /// The frames that the client had when the engine stopped. `None` before it starts.
    shown: Option<Trail>,
    has_strayed: bool,
    /// Replaces libdw's.
    result: Option<c_int>,
}

/// `start` is libdw's call, which takes a callback and its argument.
pub fn relay(
    libdw: Real,
    visit: VisitFrame,
    start: impl FnOnce(Callback, Pointer) -> Option<c_int>,
) -> Option<c_int> {
    unsafe extern "C" fn on_frame(pointer: Pointer, relay: Pointer) -> c_int {
        // SAFETY: libdw passes the argument on.
        let relay = unsafe { &mut *relay.cast::<Relay>() };
        relay.take(Real {
            pointer,
            ..relay.libdw
        })
    }
    let mut relay = Relay {
        libdw,
        visit,
        initial: None,
        theirs: Trail::default(),
        shown: None,
        has_strayed: false,
        result: None,
    };
    let theirs = start(on_frame, (&raw mut relay).cast());
    relay.result.or(theirs)
}

impl Relay {
    /// Takes libdw's next frame.
    fn take(&mut self, frame: Real) -> c_int {
        self.theirs.add(address_of(frame));
        match self.shown {
            None => self.show_and_go_on(frame),
            Some(shown) if self.theirs.count <= shown.count => {
                self.has_strayed = self.theirs != shown;
                GO_ON
            }
            Some(_) if !self.has_strayed => self.visit.call(frame.pointer),
            Some(shown) if self.theirs.count - shown.count <= MOST_STRAY_FRAMES => GO_ON,
            Some(_) => self.stop(0),
        }
    }

    fn stop(&mut self, result: c_int) -> c_int {
        self.result = Some(result);
        STOP
    }

    fn show_and_go_on(&mut self, frame: Real) -> c_int {
        SHOWN.with_entry(frame.pointer, |shown| *shown = Shown::default());
        let mut result = self.visit.call(frame.pointer);
        if result == GO_ON
            && let Some(thread) = Thread::of(frame)
        {
            if self.theirs.count == 1 {
                self.initial = thread.registers(frame);
            }
            if SHOWN.with(frame.pointer, |shown| shown.is_read) == Some(true)
                && let Some(ours) = self.go_on(&thread, frame.pointer)
            {
                result = self.stop(ours);
            }
        }
        SHOWN.remove(frame.pointer);
        result
    }

    /// Gives the client the engine's frames after libdw's. `None` leaves the rest to libdw.
    fn go_on(&mut self, thread: &Thread, handle: Pointer) -> Option<c_int> {
        let (theirs, visit) = (self.theirs, self.visit);
        let shown = self.shown.insert(theirs);
        let (mut ours, mut sp, mut is_in_step) = (Trail::default(), 0, false);
        let mut on_frame = |frame: &Handle<Frame>| {
            ours.add(frame.position().ip);
            sp = frame.position().sp;
            if is_in_step {
                *shown = ours;
                return visit.call(handle);
            }
            if ours.count < theirs.count {
                return GO_ON;
            }
            let stand_in = |shown: &mut Shown| shown.stands_for = Some(frame);
            is_in_step = ours == theirs && SHOWN.with(handle, stand_in).is_some();
            if is_in_step { GO_ON } else { STOP }
        };
        let (outcome, unreadable) = thread.walk(Walk {
            thread: thread.thread.pointer,
            initial: self.initial.as_ref()?,
            visit: &mut on_frame,
        })?;
        match outcome {
            _ if !is_in_step => None,
            Ok(result) => Some(result),
            Err(End::Outermost) => Some(0),
            // The client's copy of the stack ends here, as a sample's does. libdw calls that whole.
            Err(End::Unreadable) if unreadable.is_some_and(|address| address >= sp) => Some(0),
            Err(_) => None,
        }
    }
}

fn address_of(Real { copy, pointer }: Real) -> u64 {
    let mut address = 0_u64;
    call!(copy, dwfl_frame_pc(pointer, &raw mut address, null_mut::<bool>()) -> bool);
    address
}

/// A `Dwfl_Thread` of a session whose memory we can read.
struct Thread<'a> {
    thread: Real,
    session: Real,
    record: &'a Record,
    memory: &'a Memory,
}

impl Thread<'_> {
    fn of(frame: Real) -> Option<Self> {
        let thread =
            frame.sibling(call!(frame.copy, dwfl_frame_thread(frame.pointer) -> Pointer)?)?;
        let session =
            frame.sibling(call!(frame.copy, dwfl_thread_dwfl(thread.pointer) -> Pointer)?)?;
        // SAFETY: a session may not end during a walk.
        let record = unsafe { Record::of(session.pointer) }?;
        Some(Self {
            thread,
            session,
            record,
            memory: record.memory.get()?,
        })
    }

    fn registers(&self, first: Real) -> Option<(Processor, Registers)> {
        let Real { copy, pointer } = first;
        let address = address_of(first);
        let processor = match *self.memory {
            Memory::Process(_) => {
                let id = call!(copy, dwfl_thread_tid(self.thread.pointer) -> pid_t)?;
                return registers::of_stopped(id).ok();
            }
            Memory::Core(ref core) => core.processor,
            Memory::Client { processor, .. } => processor
                .or_else(|| self.record.inferior.is_own.get().then_some(Host::PROCESSOR))
                .or_else(|| RealModule::at(self.session, address)?.elf()?.0.processor())?,
        };
        let read = |number: c_uint| {
            let mut value = 0_u64;
            let status = call!(copy, dwfl_frame_reg(pointer, number, &raw mut value) -> c_int)?;
            Some((status == 0).then_some(value))
        };
        let all = with_arch!(processor, |A| registers::gather::<A>(address, &read));
        first.forget_error();
        Some((processor, all??))
    }

    /// Also gives the last address that a client's callback could not read.
    fn walk(&self, walk: Walk) -> Option<(Result<c_int, End>, Option<u64>)> {
        let (inferior, processor) = (&self.record.inferior, walk.initial.0);
        let reported = |stack| ReportedSpace::new(self.session, self.record, processor, stack);
        match *self.memory {
            Memory::Process(pid) => {
                inferior.choose_process(pid, true)?;
                inferior.with_process(|process| {
                    process.has_run();
                    Some(())
                });
                Some((walk.in_process(inferior, None), None))
            }
            Memory::Core(ref core) => {
                Some((walk.in_space(&mut reported(Stack::Core(core))?), None))
            }
            Memory::Client {
                callbacks,
                argument,
                ..
            } => {
                let memory = ClientMemory::new(callbacks, self.session.pointer, argument, inferior);
                let outcome = match inferior.is_own.get() && processor == Host::PROCESSOR {
                    true => walk.in_process(inferior, Some(&memory)),
                    false => {
                        let stack = Stack::Client(&memory);
                        let (session, record) = (self.session, self.record);
                        walk.in_space(&mut ReportedSpace::new(session, record, processor, stack)?)
                    }
                };
                Some((outcome, memory.unreadable.get()))
            }
        }
    }
}
