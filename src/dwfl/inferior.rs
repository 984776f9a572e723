//! The process that a session is about.

use core::cell::{Cell, OnceCell, RefCell};
use core::ffi::CStr;
use libc::pid_t;
use outwards::internals::elf;
use outwards::internals::space::foreign::{Process, Root};

#[derive(Default)]
pub struct Inferior {
    /// Keeps what the client has been given until `dwfl_end`. Chosen with the first process.
    files: OnceCell<elf::Session>,
    process: RefCell<Option<Process>>,
    /// Whether the process is the one that we run in.
    pub is_own: Cell<bool>,
}

impl Inferior {
    /// `look` must not call the client.
    #[inline]
    pub fn with_process<R>(&self, look: impl FnOnce(&mut Process) -> Option<R>) -> Option<R> {
        look(self.process.try_borrow_mut().ok()?.as_mut()?)
    }

    /// A copy of `text` that lasts as long as the session.
    pub fn keep(&self, text: &CStr) -> Option<&CStr> {
        CStr::from_bytes_with_nul(self.files.get()?.keep(text.to_bytes_with_nul())?).ok()
    }

    /// Makes `pid` the session's process, unless it has one and `must_change` is false.
    pub fn choose_process(&self, pid: pid_t, must_change: bool) -> Option<()> {
        let mut process = self.process.try_borrow_mut().ok()?;
        if (process.as_ref()).is_none_or(|old| must_change && old.pid() != pid) {
            // SAFETY: it has no precondition.
            let is_own = pid == unsafe { libc::getpid() };
            // The files of our own process are kept for its traces anyway.
            let files = self
                .files
                .get()
                .cloned()
                .or(is_own.then_some(elf::Session::PROCESS));
            let files = files.or_else(|| elf::Session::pooled().inspect(elf::Session::linger))?;
            let root = Root::new(self.files.get_or_init(|| files), c"").ok()?;
            *process = Some(Process::new(pid, root));
            self.is_own.set(is_own);
        }
        Some(())
    }
}
