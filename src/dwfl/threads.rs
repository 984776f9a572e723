//! A session's threads: the client's own, those of a process that ptrace stops, or a core's.

use super::attachment::{Attachment, Callbacks};
use super::error::{self, Error};
use super::export::export;
use super::frames::{self, VisitFrame, Walk};
use super::handle::{Handle, Kind, Pointer};
use super::session::Session;
use super::spaces::ClientMemory;
use super::{GO_ON, beside, registers};
use core::cell::{Cell, RefCell};
use core::ffi::{c_int, c_uint};
use core::ptr::null_mut;
use libc::pid_t;
use outwards::Registers;
use outwards::internals::arch::{Arch, Host, Processor, with_arch};
use outwards::internals::space::foreign::{self, Bytes, Snapshot, Stopped};
use outwards::internals::sys::syscall::Errno;

type VisitThread = unsafe extern "C" fn(thread: Pointer, argument: Pointer) -> c_int;

/// A `Dwfl_Thread`.
pub struct Thread<'a> {
    pub session: &'a Handle<Session>,
    id: Cell<pid_t>,
    /// The client's own value for the thread, or its place among those of a core.
    argument: Cell<Pointer>,
    /// Present while the client is being asked for registers.
    initial: RefCell<Option<(Processor, Registers)>>,
}

impl Kind for Thread<'_> {}

impl<'a> Thread<'a> {
    fn new(session: &'a Handle<Session>, id: pid_t) -> Handle<Self> {
        Handle::new(Self {
            session,
            id: Cell::new(id),
            argument: Cell::new(null_mut()),
            initial: RefCell::new(None),
        })
    }

    fn set_registers(
        &self,
        first: c_int,
        count: u32,
        value: Option<impl Fn(u32) -> u64>,
    ) -> Option<()> {
        let mut initial = self.initial.try_borrow_mut().ok()?;
        let (processor, all) = initial.as_mut().or_else(|| Error::BadArgument.set())?;
        if let (registers::SIGNATURE, 1, Some(value)) = (first, count, &value) {
            self.session.inferior.signature.set(value(0));
            return Some(());
        }
        let set = |value| {
            with_arch!(*processor, |A| registers::set::<A>(
                all, first, count, value
            ))?
        };
        value.and_then(set).or_else(|| Error::BadRegister.set())
    }
}

/// Visits threads until `visit` gives a result. `Some(None)` if it never does.
fn each_thread(
    session: &Handle<Session>,
    mut visit: impl FnMut(&Handle<Thread>) -> Option<c_int>,
) -> Option<Option<c_int>> {
    match session.attachment.get() {
        Attachment::None(error) => error.set(),
        Attachment::Ptrace { pid, .. } => match foreign::threads(pid) {
            Ok(ids) => Some((ids.into_iter()).find_map(|id| visit(&Thread::new(session, id)))),
            Err(errno) => Error::System(errno).set(),
        },
        Attachment::Core { dump, .. } => {
            let mut all = (0..).map_while(|index| Some((index, dump.core.thread(index)?.id)));
            Some(all.find_map(|(index, id)| {
                let thread = Thread::new(session, id);
                thread
                    .argument
                    .set(core::ptr::without_provenance_mut(index));
                visit(&thread)
            }))
        }
        Attachment::Client {
            callbacks,
            argument,
            ..
        } => {
            let (next, thread) = (callbacks.next_thread?, Thread::new(session, 0));
            loop {
                // SAFETY: the client gave the function and its argument.
                match unsafe { next(session.pointer(), argument, thread.argument.as_ptr()) } {
                    ..0 => return Error::Callback.set_if_none(),
                    0 => return Some(None),
                    id => thread.id.set(id),
                }
                if let Some(result) = visit(&thread) {
                    return Some(Some(result));
                }
            }
        }
    }
}

fn frames_of_id(session: &Handle<Session>, id: pid_t, visit: VisitFrame) -> Option<c_int> {
    let thread = Thread::new(session, id);
    match session.attachment.get() {
        Attachment::Ptrace { .. } => frames_of(&thread, visit),
        Attachment::Client {
            callbacks:
                &Callbacks {
                    get_thread: Some(get),
                    ..
                },
            argument,
            ..
        } => {
            // SAFETY: the client gave the function and its argument.
            match unsafe { get(session.pointer(), id, argument, thread.argument.as_ptr()) } {
                true => frames_of(&thread, visit),
                false => Error::Callback.set_if_none(),
            }
        }
        _ => {
            let walk = |it: &Handle<Thread>| {
                (it.id.get() == id).then(|| frames_of(it, visit).unwrap_or(-1))
            };
            each_thread(session, walk)?.or_else(|| Error::System(Errno(libc::ESRCH)).set())
        }
    }
}

fn frames_of(thread: &Handle<Thread>, visit: VisitFrame) -> Option<c_int> {
    let (session, inferior) = (thread.session, &thread.session.inferior);
    let visit = &mut |frame: &Handle<frames::Frame>| visit.call(frame.pointer());
    let outcome = match session.attachment.get() {
        Attachment::None(error) => return error.set(),
        Attachment::Ptrace { is_stopped, .. } => {
            let id = thread.id.get();
            let stop = (!is_stopped).then(|| Stopped::new(id)).transpose();
            match stop.and_then(|stop| Ok((stop, registers::of_stopped(id)?))) {
                Ok((_stop, initial)) => thread.walk(&initial, visit).in_process(inferior, None),
                Err(errno) => return Error::System(errno).set(),
            }
        }
        Attachment::Core { dump, .. } => {
            let (core, processor) = (&dump.core, dump.core.processor());
            let initial = registers::of(processor, &core.thread(thread.argument.get().addr())?);
            let mut space = Snapshot::new(&dump.mappings, processor, Bytes::default(), Some(core));
            thread.walk(&initial, visit).in_space(&mut space)
        }
        Attachment::Client {
            processor,
            callbacks,
            argument,
            ..
        } => {
            let ask = callbacks.set_initial_registers?;
            *thread.initial.try_borrow_mut().ok()? = Some((processor, Registers::default()));
            // SAFETY: the client gave the function and its argument.
            let is_given = unsafe { ask(thread.pointer(), thread.argument.get()) };
            let initial = thread.initial.try_borrow_mut().ok()?.take();
            let initial = initial.filter(|_| is_given);
            let initial = initial.or_else(|| Error::Callback.set_if_none())?;
            let memory = ClientMemory::new(callbacks, session.pointer(), argument, inferior);
            let outcome = thread
                .walk(&initial, visit)
                .in_process(inferior, Some(&memory));
            if let Some(detach) = callbacks.thread_detach {
                // SAFETY: as above.
                unsafe { detach(thread.pointer(), thread.argument.get()) };
            }
            outcome
        }
    };
    outcome.map_or_else(Error::of_end, Some)
}

impl Handle<Thread<'_>> {
    fn walk<'a>(
        &self,
        initial: &'a (Processor, Registers),
        visit: &'a mut dyn FnMut(&Handle<frames::Frame>) -> c_int,
    ) -> Walk<'a> {
        let thread = self.pointer();
        Walk {
            thread,
            initial,
            visit,
        }
    }
}

/// The processor of the first reported module that has code.
fn processor_of(session: &Session) -> Option<Processor> {
    let mut modules = (0..).map_while(|index| session.module(index));
    if session.inferior.is_own.get() {
        return modules.next().map(|_| Host::PROCESSOR);
    }
    modules
        .filter(|module| module.has_code())
        .filter_map(|module| Some(module.module()?.layout().processor()))
        .find(|processor| processor.is_supported())
}

/// A failure is kept, as the error of later calls.
fn attach(
    session: &Session,
    make: impl FnOnce() -> Result<Attachment, Error>,
) -> Result<(), Error> {
    let result = match session.attachment.get() {
        Attachment::None(_) => {
            let made = make();
            session
                .attachment
                .set(made.unwrap_or_else(Attachment::None));
            made.map(drop)
        }
        _ => Err(Error::AlreadyAttached),
    };
    result.inspect_err(|error| _ = error.set::<()>())
}

export!(fn dwfl_attach_state(
    session: Session,
    elf: Pointer,
    pid: pid_t,
    callbacks: Option<&'static Callbacks>,
    argument: Pointer,
) -> bool, or false, {
    // Without libdw there need be no libelf to read it.
    let _ = elf;
    let suffice = |it: &&Callbacks| it.next_thread.is_some() && it.set_initial_registers.is_some();
    let make = || {
        Ok(Attachment::Client {
            pid,
            callbacks: callbacks.filter(suffice).ok_or(Error::BadArgument)?,
            processor: processor_of(session).ok_or(Error::NoProcessor)?,
            argument,
        })
    };
    attach(session, make).is_ok()
}, beside |session, forward| {
    let is_attached = forward();
    if is_attached && let Some(callbacks) = callbacks {
        beside::note_client(session, elf, callbacks, argument);
    }
    is_attached
});

export!(fn dwfl_linux_proc_attach(session: Session, id: pid_t, is_stopped: bool) -> c_int, or -1, {
    let make = || {
        let ids = foreign::threads(id).map_err(Error::System)?;
        let pid = *ids.first().ok_or(Error::System(Errno(libc::ESRCH)))?;
        session.inferior.choose_process(pid, false).ok_or(Error::InUse)?;
        Ok(Attachment::Ptrace { pid, is_stopped })
    };
    attach(session, make).map_or_else(Error::status, |()| 0)
}, beside |session, forward| {
    let status = forward();
    if status == 0 {
        beside::note_process(session);
    }
    status
});

export!(fn dwfl_core_file_attach(session: Session, elf: Pointer) -> c_int, or -1, {
    let mut attached = -1;
    let make = || {
        let dump = session.inferior.dump(elf, None)?;
        attached = dump.core.process_id().ok_or(Error::NotCore)?;
        Ok(Attachment::Core { pid: attached, dump })
    };
    attach(session, make).map_or(-1, |()| attached)
}, beside |session, forward| {
    let pid = forward();
    if pid >= 0 {
        beside::note_core(session, elf);
    }
    pid
});

export!(fn dwfl_pid(session: Session) -> pid_t, or -1, {
    match session.attachment.get() {
        Attachment::None(error) => error.set().unwrap_or(-1),
        Attachment::Client { pid, .. } | Attachment::Ptrace { pid, .. } | Attachment::Core { pid, .. } => pid,
    }
});

export!(fn dwfl_getthreads(session: Session, callback: Option<VisitThread>, argument: Pointer) -> c_int, or -1, {
    let Some(callback) = callback else {
        return Error::BadArgument.set().unwrap_or(-1);
    };
    let visit = |thread: &Handle<Thread>| {
        // SAFETY: the client gives a function that takes this argument.
        Some(unsafe { callback(thread.pointer(), argument) }).filter(|&result| result != GO_ON)
    };
    each_thread(session, visit).map_or(-1, |result| {
        result.unwrap_or_else(|| {
            error::take();
            0
        })
    })
});

export!(fn dwfl_getthread_frames(
    session: Session,
    id: pid_t,
    callback: Option<frames::Callback>,
    argument: Pointer,
) -> c_int, or -1, {
    let visit = VisitFrame::new(callback, argument);
    visit.and_then(|visit| frames_of_id(session, id, visit)).unwrap_or(-1)
}, beside |session, forward| {
    let start = |ours, relay| call!(session.copy, dwfl_getthread_frames(session.pointer, id, ours, relay) -> c_int);
    let visit = VisitFrame::new(callback, argument);
    visit.and_then(|visit| beside::walk::relay(session, visit, start)).unwrap_or_else(forward)
});

export!(fn dwfl_thread_getframes(thread: Thread, callback: Option<frames::Callback>, argument: Pointer) -> c_int, or -1, {
    let visit = VisitFrame::new(callback, argument);
    visit.and_then(|visit| frames_of(thread, visit)).unwrap_or(-1)
}, beside |thread, forward| {
    let start = |ours, relay| call!(thread.copy, dwfl_thread_getframes(thread.pointer, ours, relay) -> c_int);
    let visit = VisitFrame::new(callback, argument);
    visit.and_then(|visit| beside::walk::relay(thread, visit, start)).unwrap_or_else(forward)
});

export!(fn dwfl_thread_tid(thread: Thread) -> pid_t, or -1, {
    thread.id.get()
});

export!(fn dwfl_thread_dwfl(thread: Thread) -> Pointer, or null_mut(), {
    thread.session.pointer()
});

export!(fn dwfl_thread_state_registers(thread: Thread, first: c_int, count: c_uint, values: *const u64) -> bool, or false, {
    // SAFETY: the client gives that many values. Only those of real registers are read.
    let value = |index: u32| unsafe { values.add(index as usize).read() };
    thread.set_registers(first, count, (!values.is_null()).then_some(value)).is_some()
}, beside |thread, forward| {
    if (first, count) == (registers::SIGNATURE, 1) {
        // SAFETY: the client gives one value.
        beside::note_signature(thread, unsafe { values.read() });
    }
    forward()
});

export!(fn dwfl_thread_state_register_pc(thread: Thread, address: u64) -> (), or (), {
    thread.set_registers(registers::PC, 1, Some(|_| address));
});
