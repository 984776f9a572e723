//! A `Dwfl`: the modules of one process, as they were when they were last reported.

use super::GO_ON;
use super::attachment::Attachment;
use super::elfutils::{self, forward};
use super::error::Error;
use super::handle::{Handle, Pointer, export};
use super::inferior::Inferior;
use super::module::{ReportedModule, dwfl_linux_proc_find_elf, dwfl_standard_find_debuginfo};
use crate::loader::is_ours;
use alloc::boxed::Box;
use alloc::vec::Vec;
use core::cell::{Cell, RefCell};
use core::ffi::{CStr, c_char, c_int};
use core::ptr::null_mut;
use libc::pid_t;
use outwards::internals::arch::host::{Caller, with_caller};
use outwards::internals::arch::naked;
use outwards::internals::space::{Local, Space};
use outwards::internals::sys::heap::try_box;
use outwards::internals::sys::side_stack;

type Modules = Vec<Box<Handle<ReportedModule>>>;
type Visit =
    unsafe extern "C" fn(Pointer, *mut Pointer, *const c_char, u64, argument: Pointer) -> c_int;

/// `Dwfl_Callbacks`
#[repr(C)]
pub struct Finders {
    find_elf: usize,
    find_debuginfo: usize,
    section_address: usize,
    debuginfo_path: *const *const c_char,
}

impl Finders {
    /// Whether they ask for the files that the engine finds by itself.
    unsafe fn are_standard(&self) -> bool {
        // The address may be the one that the loader binds the name to, or either library's own.
        let is = |given: usize, bound: *const (), name: &CStr| {
            [0, bound as usize].contains(&given)
                || Local::new()
                    .loaded_module(given as u64)
                    .as_ref()
                    .is_some_and(is_ours)
                || elfutils::library().and_then(|library| library.find(name)) == Some(given)
        };
        is(self.find_elf, dwfl_linux_proc_find_elf as _, c"dwfl_linux_proc_find_elf")
            && is(self.find_debuginfo, dwfl_standard_find_debuginfo as _, c"dwfl_standard_find_debuginfo")
            // SAFETY: the client gives the address of its variable, or null.
            && unsafe { self.debuginfo_path.as_ref() }.is_none_or(|path| path.is_null())
    }
}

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

    /// A module that is reported again keeps its handle.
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
        let mut listed = listed.ok_or(Error::NoMemory)?;
        self.retire_all().ok_or(Error::NoMemory)?;
        let mut retired = self.retired.take();
        // Highest first, so that a list that has not changed is taken from the end.
        retired.sort_unstable_by_key(|old| core::cmp::Reverse(old.extent.address));
        for new in &mut listed {
            let from = retired.partition_point(|old| old.extent.address > new.extent.address);
            let mut same_start = (retired.iter().skip(from))
                .take_while(|old| old.extent.address == new.extent.address);
            if let Some(at) = same_start.position(|old| old.is_same_as(new)) {
                *new = retired.remove(from + at);
                new.doubt();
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

naked! {
    #[unsafe(no_mangle)]
    pub unsafe extern "C" fn dwfl_begin(finders: *const Finders) -> Pointer {
        with_caller!(begin)
    }
}

/// A client that needs more than we offer gets a session of the real libdw, if that is loaded.
unsafe extern "C" fn begin(caller: &Caller, finders: *const Finders) -> Pointer {
    // SAFETY: the client gives its callbacks.
    let session = match unsafe { finders.as_ref().map(|finders| finders.are_standard()) } {
        None => Error::BadArgument.set(),
        Some(are_standard)
            if !are_standard && elfutils::library().is_some()
                || elfutils::is_needed_by(caller.ip().wrapping_sub(1)) =>
        {
            forward!(dwfl_begin(finders: *const Finders) -> Pointer)
        }
        Some(_) => try_box(Handle::new(Session::default()))
            .map(|session| Box::into_raw(session).cast())
            .or_else(|| Error::NoMemory.set()),
    };
    session.unwrap_or_default()
}

export!(fn dwfl_end(session: Session) -> (), or (), {
    session.attachment.get().detach(session.pointer());
    // SAFETY: `begin` made the box, and the client does not use it again.
    drop(unsafe { Box::from_raw(session.pointer().cast::<Handle<Session>>()) });
});

export!(fn dwfl_report_begin(session: Session) -> (), or (), {
    session.is_replacing.set(true);
    session.retire_all().or_else(|| Error::NoMemory.set());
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
});

export!(fn dwfl_report_end(session: Session, removed: Option<Visit>, argument: Pointer) -> c_int, or -1, {
    session.end_report(removed, argument)
});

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
