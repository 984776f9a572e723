//! Where a session gets its threads from.

use super::dump::Dump;
use super::error::Error;
use super::handle::Pointer;
use libc::pid_t;
use outwards::internals::arch::Processor;

pub type ReadWord = unsafe extern "C" fn(Pointer, u64, *mut u64, Pointer) -> bool;

/// `Dwfl_Thread_Callbacks`
#[repr(C)]
#[derive(Clone, Copy)]
pub struct Callbacks {
    pub next_thread: Option<unsafe extern "C" fn(Pointer, Pointer, *mut Pointer) -> pid_t>,
    pub get_thread: Option<unsafe extern "C" fn(Pointer, pid_t, Pointer, *mut Pointer) -> bool>,
    pub memory_read: Option<ReadWord>,
    pub set_initial_registers: Option<unsafe extern "C" fn(Pointer, Pointer) -> bool>,
    detach: Option<unsafe extern "C" fn(Pointer, Pointer)>,
    pub thread_detach: Option<unsafe extern "C" fn(Pointer, Pointer)>,
}

#[derive(Clone, Copy)]
pub enum Attachment {
    /// Why there is none.
    None(Error),
    Client {
        pid: pid_t,
        processor: Processor,
        /// The client keeps them for as long as the session lasts.
        callbacks: &'static Callbacks,
        argument: Pointer,
    },
    Ptrace {
        pid: pid_t,
        is_stopped: bool,
    },
    Core {
        pid: pid_t,
        /// The session keeps it.
        dump: &'static Dump,
    },
}

impl Default for Attachment {
    fn default() -> Self {
        Self::None(Error::NotAttached)
    }
}

impl Attachment {
    pub fn detach(self, session: Pointer) {
        if let Self::Client {
            callbacks,
            argument,
            ..
        } = self
            && let Some(detach) = callbacks.detach
        {
            // SAFETY: the client gave the function and its argument.
            unsafe { detach(session, argument) };
        }
    }
}
