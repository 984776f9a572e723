//! A `Dwfl`: the modules of one process, as they were when they were last reported.

use super::attachment::Attachment;
use super::elfutils::{Real, call};
use super::error::{self, Error};
use super::export::export;
use super::handle::{Handle, Kind, Pointer, Visit};
use super::inferior::Inferior;
use super::module::ReportedModule;
use super::{GO_ON, beside};
use alloc::boxed::Box;
use alloc::vec::Vec;
use core::cell::{Cell, RefCell};
use core::ffi::{CStr, c_char, c_int};
use core::ptr::null_mut;
use libc::pid_t;
use outwards::internals::sys::heap::try_box;
use outwards::internals::sys::side_stack;

type Modules = Vec<Box<Handle<ReportedModule>>>;
#[derive(Default)]
pub struct Session {
    pub inferior: Inferior,
    /// Lowest first.
    modules: RefCell<Modules>,
    /// Modules of earlier reports. The client may still have their handles.
    retired: RefCell<Modules>,
    /// Whether the end of this report frees the retired modules.
    is_replacing: Cell<bool>,
    pub attachment: Cell<Attachment>,
}

impl Kind for Session {
    unsafe fn session_of(real: Pointer) -> Pointer {
        real
    }
}

impl Session {
    /// The result lasts until a report removes it.
    #[inline]
    fn pick(
        &self,
        choose: impl FnOnce(&[Box<Handle<ReportedModule>>]) -> Option<&Handle<ReportedModule>>,
    ) -> Option<&Handle<ReportedModule>> {
        let modules = self.modules.try_borrow().ok()?;
        // SAFETY: the box does not move with the list, and the client may not use a module while
        // it ends the report that removes it.
        Some(unsafe { &*core::ptr::from_ref(choose(&modules)?) })
    }

    pub fn module(&self, index: usize) -> Option<&Handle<ReportedModule>> {
        self.pick(|modules| modules.get(index).map(Box::as_ref))
    }

    #[inline]
    pub fn module_at(&self, address: u64) -> Option<&Handle<ReportedModule>> {
        self.pick(|modules| {
            let after = modules.partition_point(|module| module.extent.address <= address);
            let module = modules.get(after.checked_sub(1)?)?;
            module.extent.contains(address).then_some(module)
        })
    }

    fn retire_all(&self) -> Option<()> {
        let mut modules = self.modules.try_borrow_mut().ok()?;
        let mut retired = self.retired.try_borrow_mut().ok()?;
        retired.try_reserve(modules.len()).ok()?;
        retired.append(&mut modules);
        Some(())
    }

    fn report(&self, pid: pid_t) -> Result<(), Error> {
        self.inferior
            .choose_process(pid, true)
            .ok_or(Error::InUse)?;
        let listed = self.inferior.with_process(|process| {
            let listed = (process.mapped())
                .map(|all| side_stack::run(|| ReportedModule::list(&self.inferior, pid, all)));
            Some(listed)
        });
        let listed = listed.ok_or(Error::InUse)?.map_err(Error::System)?;
        self.replace_modules(listed.ok_or(Error::NoMemory)?)
    }

    /// Returns the number of modules.
    fn report_core(&self, elf: Pointer, program: &[u8]) -> Result<usize, Error> {
        let dump = self.inferior.dump(elf, Some(program))?;
        let listed = side_stack::run(|| ReportedModule::list_dumped(&self.inferior, dump));
        let listed = listed.ok_or(Error::NoMemory)?;
        let count = listed.len();
        self.inferior.is_own.set(false);
        self.replace_modules(listed).map(|()| count)
    }

    /// A module that is reported again keeps its handle.
    fn replace_modules(&self, mut listed: Modules) -> Result<(), Error> {
        self.retire_all().ok_or(Error::NoMemory)?;
        let mut retired = self.retired.take();
        // Highest first, so that a list that has not changed is taken from the end.
        retired.sort_unstable_by_key(|old| core::cmp::Reverse(old.extent.address));
        for new in &mut listed {
            let from = retired.partition_point(|old| old.extent.address > new.extent.address);
            let mut same_start = (retired.iter().skip(from))
                .take_while(|old| old.extent.address == new.extent.address);
            if let Some(at) = same_start.position(|old| old.is_same_as(new)) {
                let later = core::mem::replace(new, retired.remove(from + at));
                new.renew(&later);
            }
        }
        self.retired.replace(retired);
        self.modules.replace(listed);
        Ok(())
    }

    fn end_report(&self, removed: Option<Visit>, argument: Pointer) -> c_int {
        while self.is_replacing.get()
            && let Some(module) = (self.retired.try_borrow_mut().ok()).and_then(|mut all| all.pop())
        {
            let result = removed.map_or(GO_ON, |removed| visit(&module, removed, argument));
            if result != GO_ON {
                // The list still has room for it, unless the callback has made a report.
                let mut retired = self.retired.take();
                if retired.try_reserve(1).is_ok() {
                    retired.push(module);
                }
                self.retired.replace(retired);
                return result;
            }
        }
        self.is_replacing.set(false);
        0
    }
}

fn visit(module: &Handle<ReportedModule>, callback: Visit, argument: Pointer) -> c_int {
    let (name, start) = (module.name.as_ptr(), module.extent.address);
    // SAFETY: the client gives a function that takes this argument.
    unsafe {
        callback(
            module.pointer(),
            module.user_data.as_ptr(),
            name,
            start,
            argument,
        )
    }
}

/// With a libdw in the process the session is that library's, since any of its functions may come
/// to get it. Ours have no use for the client's `Dwfl_Callbacks`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn dwfl_begin(finders: Pointer) -> Pointer {
    let session = match beside::libdw(null_mut) {
        Some(copy) => {
            error::take();
            let made = call!(copy, dwfl_begin(finders) -> Pointer).filter(|made| !made.is_null());
            made.inspect(|&pointer| beside::note_begun(Real { copy, pointer }))
        }
        None if finders.is_null() => Error::BadArgument.set(),
        None => try_box(Handle::new(Session::default()))
            .map(|session| Box::into_raw(session).cast())
            .or_else(|| Error::NoMemory.set()),
    };
    session.unwrap_or_default()
}

export!(fn dwfl_end(session: Session) -> (), or (), {
    session.attachment.get().detach(session.pointer());
    // SAFETY: `dwfl_begin` made the box, and the client does not use it again.
    drop(unsafe { Box::from_raw(session.pointer().cast::<Handle<Session>>()) });
}, beside |session, forward| beside::end(session, forward));

export!(fn dwfl_report_begin(session: Session) -> (), or (), {
    session.is_replacing.set(true);
    session.retire_all().or_else(|| Error::NoMemory.set());
}, beside |session, forward| {
    beside::note_report(session, None);
    forward();
});

export!(fn dwfl_report_begin_add(session: Session) -> (), or (), {
    session.is_replacing.set(false);
});

export!(fn dwfl_linux_proc_report(session: Session, pid: pid_t) -> c_int, or -1, {
    let Err(error) = session.report(pid) else {
        return 0;
    };
    error.set::<()>();
    error.status()
}, beside |session, forward| {
    beside::note_report(session, Some(pid));
    forward()
});

export!(fn dwfl_core_file_report(session: Session, elf: Pointer, program: *const c_char) -> c_int, or -1, {
    // SAFETY: the client gives a path, or null.
    let program = (!program.is_null()).then(|| unsafe { CStr::from_ptr(program) }.to_bytes());
    let reported = session.report_core(elf, program.unwrap_or_default());
    reported.map_or_else(|error| error.set().unwrap_or(-1), |count| count as c_int)
});

export!(fn dwfl_report_end(session: Session, removed: Option<Visit>, argument: Pointer) -> c_int, or -1, {
    session.end_report(removed, argument)
}, beside |session, forward| beside::end_report(session, removed, argument).unwrap_or_else(forward));

export!(fn dwfl_addrmodule(session: Session, address: u64) -> Pointer, or null_mut(), {
    session.module_at(address).map_or(null_mut(), Handle::pointer)
});

export!(fn dwfl_getmodules(session: Session, callback: Option<Visit>, argument: Pointer, offset: isize) -> isize, or -1, {
    let (Some(callback), Ok(mut next)) = (callback, usize::try_from(offset)) else {
        return Error::BadArgument.set().unwrap_or(-1);
    };
    while let Some(module) = session.module(next) {
        next += 1;
        if visit(module, callback, argument) != GO_ON {
            return next as isize;
        }
    }
    0
});
