//! A session's threads: the client's own, or those of a process that ptrace stops.

use super::attachment::{Attachment, Callbacks};
use super::error::{self, Error};
use super::frames::{self, VisitFrame};
use super::handle::{Handle, Pointer, export};
use super::session::Session;
use super::{GO_ON, registers, spaces};
use core::cell::{Cell, RefCell};
use core::ffi::{c_int, c_uint};
use core::ptr::null_mut;
use libc::pid_t;
use outwards::Registers;
use outwards::internals::arch::{Arch, Host, Processor, with_arch};
use outwards::internals::space::foreign::{self, Stopped};
use outwards::internals::sys::syscall::Errno;

type VisitThread = unsafe extern "C" fn(thread: Pointer, argument: Pointer) -> c_int;

/// A `Dwfl_Thread`.
pub struct Thread<'a> {
    pub session: &'a Handle<Session>,
    id: Cell<pid_t>,
    /// The client's own value for the thread.
    argument: Cell<Pointer>,
    /// Present while the client is being asked for registers.
    initial: RefCell<Option<(Processor, Registers)>>,
}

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
    match thread.session.attachment.get() {
        Attachment::None(error) => error.set(),
        Attachment::Ptrace { is_stopped, .. } => {
            let id = thread.id.get();
            let stop = (!is_stopped).then(|| Stopped::new(id)).transpose();
            match stop.and_then(|stop| Ok((stop, registers::of_stopped(id)?))) {
                Ok((_stop, initial)) => frames::walk(
                    &thread.session.inferior,
                    thread.pointer(),
                    &initial,
                    None,
                    visit,
                ),
                Err(errno) => Error::System(errno).set(),
            }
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
            let memory = spaces::ClientMemory {
                read: callbacks.memory_read,
                session: thread.session.pointer(),
                argument,
                processor,
            };
            let result = frames::walk(
                &thread.session.inferior,
                thread.pointer(),
                &initial,
                Some(memory),
                visit,
            );
            if let Some(detach) = callbacks.thread_detach {
                // SAFETY: as above.
                unsafe { detach(thread.pointer(), thread.argument.get()) };
            }
            result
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
    _elf: Pointer,
    pid: pid_t,
    callbacks: Option<&'static Callbacks>,
    argument: Pointer,
) -> bool, or false, {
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
});

export!(fn dwfl_linux_proc_attach(session: Session, id: pid_t, is_stopped: bool) -> c_int, or -1, {
    let make = || {
        let ids = foreign::threads(id).map_err(Error::System)?;
        let pid = *ids.first().ok_or(Error::System(Errno(libc::ESRCH)))?;
        session.inferior.choose_process(pid, false).ok_or(Error::InUse)?;
        Ok(Attachment::Ptrace { pid, is_stopped })
    };
    attach(session, make).map_or_else(Error::status, |()| 0)
});

export!(fn dwfl_pid(session: Session) -> pid_t, or -1, {
    match session.attachment.get() {
        Attachment::None(error) => error.set().unwrap_or(-1),
        Attachment::Client { pid, .. } | Attachment::Ptrace { pid, .. } => pid,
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
});

export!(fn dwfl_thread_getframes(thread: Thread, callback: Option<frames::Callback>, argument: Pointer) -> c_int, or -1, {
    let visit = VisitFrame::new(callback, argument);
    visit.and_then(|visit| frames_of(thread, visit)).unwrap_or(-1)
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
});

export!(fn dwfl_thread_state_register_pc(thread: Thread, address: u64) -> (), or (), {
    thread.set_registers(registers::PC, 1, Some(|_| address));
});
