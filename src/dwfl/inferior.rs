//! The process that a session is about.

use super::dump::Dump;
use super::error::Error;
use super::handle::Pointer;
use alloc::boxed::Box;
use alloc::vec::Vec;
use core::cell::{Cell, OnceCell, RefCell};
use core::ffi::CStr;
use libc::pid_t;
use outwards::internals::elf;
use outwards::internals::space::foreign::{Process, Root};
use outwards::internals::sys::heap::try_box;

#[derive(Default)]
pub struct Inferior {
    /// Keeps what the client has been given until `dwfl_end`. Chosen with the first process.
    files: OnceCell<elf::Session>,
    process: RefCell<Option<Process>>,
    /// Whether the process is the one that we run in.
    pub is_own: Cell<bool>,
    /// The bits of a return address that the client has said are a signature, or 0.
    pub signature: Cell<u64>,
    dumps: RefCell<Vec<Box<Dump>>>,
}

impl Inferior {
    /// `look` must not call the client.
    #[inline]
    pub fn with_process<R>(&self, look: impl FnOnce(&mut Process) -> Option<R>) -> Option<R> {
        look(self.process.try_borrow_mut().ok()?.as_mut()?)
    }

    /// A copy of `text` that lasts as long as the session.
    pub fn keep(&self, text: &CStr) -> Option<&CStr> {
        CStr::from_bytes_with_nul(self.keep_bytes(text.to_bytes_with_nul())?).ok()
    }

    pub fn keep_bytes(&self, bytes: &[u8]) -> Option<&[u8]> {
        self.files.get()?.keep(bytes)
    }

    pub fn address_mask(&self) -> Option<u64> {
        Some(!self.signature.get()).filter(|&mask| mask != u64::MAX)
    }

    pub fn root(&self, is_own: bool) -> Option<Root> {
        // The files of our own process are kept for its traces anyway.
        let files = (self.files.get().cloned()).or(is_own.then_some(elf::Session::PROCESS));
        let files = files.or_else(|| elf::Session::pooled().inspect(elf::Session::linger))?;
        Root::new(self.files.get_or_init(|| files), c"").ok()
    }

    /// The core in `elf`, which lasts as long as the session. Without `program`, one that the
    /// session has already will do.
    pub fn dump(&self, elf: Pointer, program: Option<&[u8]>) -> Result<&'static Dump, Error> {
        let mut dumps = self.dumps.try_borrow_mut().map_err(|_| Error::InUse)?;
        let known = dumps.iter().rposition(|dump| dump.is_of(elf));
        let index = known.filter(|_| program.is_none()).unwrap_or(dumps.len());
        if index == dumps.len() {
            let root = self.root(false).ok_or(Error::NoMemory)?;
            let dump = try_box(Dump::new(elf, root, program.unwrap_or_default())?);
            dumps.try_reserve(1).map_err(|_| Error::NoMemory)?;
            dumps.push(dump.ok_or(Error::NoMemory)?);
        }
        // SAFETY: the box does not move with the list, and only the session's end drops it.
        Ok(unsafe { &*core::ptr::from_ref(&*dumps[index]) })
    }

    /// Makes `pid` the session's process, unless it has one and `must_change` is false.
    pub fn choose_process(&self, pid: pid_t, must_change: bool) -> Option<()> {
        let mut process = self.process.try_borrow_mut().ok()?;
        if (process.as_ref()).is_none_or(|old| must_change && old.pid() != pid) {
            // SAFETY: it has no precondition.
            let is_own = pid == unsafe { libc::getpid() };
            *process = Some(Process::new(pid, self.root(is_own)?));
            self.is_own.set(is_own);
        }
        Some(())
    }
}
