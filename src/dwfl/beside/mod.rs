//! What we add to the sessions of a real libdw. Every handle stays libdw's own, so any call may
//! pass us by: what we know of a handle is kept apart from it, under its address.

mod core_memory;
mod modules;
mod scopes;
pub mod symbols;
mod table;
pub mod walk;

use super::GO_ON;
use super::attachment::Callbacks;
use super::copies::{Copies, Loaded, Marker};
use super::elfutils::{Elf, Real, call};
use super::error::{self, Error};
use super::handle::{Pointer, Visit};
use super::inferior::Inferior;
use alloc::boxed::Box;
use core::cell::{OnceCell, RefCell};
use core::ffi::{CStr, c_char, c_int};
use core::ptr::{NonNull, null_mut};
use core_memory::CoreMemory;
use libc::pid_t;
use modules::Modules;
use outwards::internals::arch::Processor;
use outwards::internals::sys::heap::try_box;
use table::Table;

/// What we know of a session.
pub struct Record {
    pub libdw: &'static Loaded,
    pub inferior: Inferior,
    /// libdw attaches a session once at most.
    memory: OnceCell<Memory>,
    modules: RefCell<Option<Modules>>,
}

/// What a session is attached to.
enum Memory {
    Client {
        /// `None` if the modules are to tell.
        processor: Option<Processor>,
        /// The client keeps them for as long as the session lasts.
        callbacks: &'static Callbacks,
        argument: Pointer,
    },
    Process(pid_t),
    Core(CoreMemory),
}

static RECORDS: Table<Option<NonNull<Record>>> = Table::new();

impl Record {
    /// # Safety
    /// The record goes when its session ends.
    pub unsafe fn of<'a>(session: Pointer) -> Option<&'a Self> {
        // SAFETY: the caller's promise.
        Some(unsafe { RECORDS.with(session, |record| *record)??.as_ref() })
    }

    /// The session's record, which is new if we have not seen the session yet.
    fn with<R>(session: Real, job: impl FnOnce(&Self) -> R) -> Option<R> {
        let new = || {
            let record = try_box(Self {
                libdw: session.copy,
                inferior: Inferior::default(),
                memory: OnceCell::new(),
                modules: RefCell::new(None),
            });
            Some(NonNull::from(Box::leak(record?)))
        };
        let record = RECORDS.with_entry(session.pointer, |record| {
            *record = record.or_else(new);
            *record
        });
        // SAFETY: the session is live.
        Some(job(unsafe { record??.as_ref() }))
    }

    fn take(session: Pointer) -> Option<Box<Self>> {
        // SAFETY: it came from a box, which only the table had.
        Some(unsafe { Box::from_raw(RECORDS.remove(session)??.as_ptr()) })
    }
}

struct Libdw;
impl Marker for Libdw {
    const NAME: &CStr = c"dwfl_report_module";
}

/// The libdw that the present call is for. `session` gives the call's session, or null.
#[inline]
pub fn libdw(session: impl FnOnce() -> Pointer) -> Option<&'static Loaded> {
    static COPIES: Copies<Libdw> = Copies::new();
    // SAFETY: the client is using the session, so it has not ended.
    COPIES.choose(|| Some(unsafe { Record::of(session()) }?.libdw))
}

/// The next error is libdw's to report, so this forgets ours.
#[inline]
pub fn of_client(pointer: Pointer, session: impl FnOnce() -> Pointer) -> Option<Real> {
    error::take();
    let copy = libdw(session).or_else(|| Error::UnknownHandle.set())?;
    Some(Real { copy, pointer })
}

pub fn note_begun(session: Real) {
    // An earlier session at this address may have ended without us.
    Record::take(session.pointer);
    Record::with(session, |_| ());
}

pub fn end(session: Real, forward: impl FnOnce()) {
    unsafe extern "C" fn forget(
        module: Pointer,
        _: *mut Pointer,
        _: *const c_char,
        _: u64,
        _: Pointer,
    ) -> c_int {
        symbols::forget(module);
        GO_ON
    }
    let (Real { copy, pointer }, none) = (session, null_mut::<()>());
    call!(copy, dwfl_getmodules(pointer, forget as Visit, none, 0_isize) -> isize);
    // First, since another thread may get the address as soon as it is free.
    Record::take(pointer);
    forward();
}

/// Notes whether the session's modules are now those of the process that we run in.
pub fn note_report(session: Real, pid: Option<pid_t>) {
    // SAFETY: it has no precondition.
    let is_own = pid.is_some_and(|pid| pid == unsafe { libc::getpid() });
    Record::with(session, |record| record.inferior.is_own.set(is_own));
}

/// `dwfl_report_end`, which frees the modules that were not reported again.
pub fn end_report(session: Real, removed: Option<Visit>, argument: Pointer) -> Option<c_int> {
    type Context = (Real, Option<Visit>, Pointer);
    unsafe extern "C" fn forget(
        module: Pointer,
        user_data: *mut Pointer,
        name: *const c_char,
        start: u64,
        context: Pointer,
    ) -> c_int {
        // SAFETY: libdw passes the context on, and the client's function takes its argument.
        let (session, result) = unsafe {
            let (session, removed, argument) = *context.cast::<Context>();
            let tell = |removed: Visit| removed(module, user_data, name, start, argument);
            (session, removed.map_or(GO_ON, tell))
        };
        symbols::forget(module);
        Record::with(session, |record| {
            _ = record.modules.try_borrow_mut().map(|mut all| all.take());
        });
        result
    }
    let (Real { copy, pointer }, context): (_, Context) = (session, (session, removed, argument));
    call!(copy, dwfl_report_end(pointer, forget as Visit, &raw const context) -> c_int)
}

fn note_memory(session: Real, memory: Memory) {
    Record::with(session, |record| _ = record.memory.set(memory));
}

pub fn note_client(session: Real, elf: Pointer, callbacks: &'static Callbacks, argument: Pointer) {
    let processor = session.sibling(elf).and_then(|elf| Elf(elf).processor());
    let memory = Memory::Client {
        processor,
        callbacks,
        argument,
    };
    note_memory(session, memory);
}

pub fn note_process(session: Real) {
    if let Some(pid) = call!(session.copy, dwfl_pid(session.pointer) -> pid_t) {
        note_memory(session, Memory::Process(pid));
    }
}

pub fn note_core(session: Real, elf: Pointer) {
    if let Some(core) = session.sibling(elf).map(Elf).and_then(CoreMemory::new) {
        note_memory(session, Memory::Core(core));
    }
}

/// Notes which bits of a return address are a signature, for the session of a thread.
pub fn note_signature(thread: Real, bits: u64) {
    let session = call!(thread.copy, dwfl_thread_dwfl(thread.pointer) -> Pointer);
    if let Some(session) = session.and_then(|session| thread.sibling(session)) {
        Record::with(session, |record| record.inferior.signature.set(bits));
    }
}
