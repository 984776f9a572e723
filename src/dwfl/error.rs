//! Each thread's last error. Our codes lie above libdw's, so that either kind finds its message.

use core::ffi::{CStr, c_int};
use core::sync::atomic::Ordering::Relaxed;
use outwards::End;
use outwards::internals::sys::syscall::Errno;
use outwards::internals::sys::thread::ThreadState;

/// Plus the place of an error in the list below.
pub const FIRST_OWN: c_int = 0x0100_0000;
/// Plus a value of `errno`.
pub const FIRST_SYSTEM: c_int = 0x0101_0000;

macro_rules! errors {
    ($($variant:ident = $message:literal,)*) => {
        #[derive(Clone, Copy)]
        pub enum Error {
            $($variant,)*
            System(Errno),
        }

        enum Ordinal { $($variant,)* }

        pub const MESSAGES: &[&CStr] = &[$($message,)*];

        impl Error {
            fn code(self) -> c_int {
                match self {
                    $(Self::$variant => FIRST_OWN + Ordinal::$variant as c_int,)*
                    Self::System(Errno(number)) => FIRST_SYSTEM + (number & 0xffff),
                }
            }
        }
    };
}

errors! {
    NoMemory = c"out of memory",
    BadArgument = c"invalid argument",
    UnknownHandle = c"the handle is not this library's, and libdw is not loaded",
    InUse = c"the session is in the middle of another call",
    NoFile = c"the module's file is missing or unreadable, or is not ELF",
    NoDebugInformation = c"the module has no debug information",
    NoLine = c"no source line covers the address",
    NoProcessor = c"no reported module is for a supported processor",
    NotAttached = c"the session is not attached to a process",
    AlreadyAttached = c"the session is attached to a process already",
    BadRegister = c"the processor has no such register",
    UnknownRegister = c"a register's value is not known in this frame",
    NoRule = c"no unwind rule covers the address",
    Unreadable = c"the stack could not be read",
    NoProgress = c"the stack leads round in a circle",
    Callback = c"a callback of the client failed",
    OldLibdw = c"the loaded libdw lacks this function",
    NotCore = c"the file is not a core file, or is damaged",
}

impl Error {
    /// Makes this the thread's last error, and returns `None`.
    pub fn set<T>(self) -> Option<T> {
        let last = &ThreadState::current().dwfl_error;
        last.store(self.code() as usize, Relaxed);
        None
    }

    /// Like [`Error::set`], unless the client's callback has left an error that says more.
    pub fn set_if_none<T>(self) -> Option<T> {
        match ThreadState::current().dwfl_error.load(Relaxed) {
            0 => self.set(),
            _ => None,
        }
    }

    /// What the calls that read `/proc` return: an `errno`, or else -1.
    pub fn status(self) -> c_int {
        match self {
            Self::System(Errno(number)) => number,
            _ => -1,
        }
    }

    /// What a walk that came to `end` returns. After any but the outermost frame, the error is set.
    pub fn of_end(end: End) -> Option<c_int> {
        match end {
            End::Outermost => Some(0),
            End::Unreadable => Self::Unreadable.set(),
            End::NoProgress => Self::NoProgress.set(),
            End::UnknownRegister => Self::UnknownRegister.set(),
            _ => Self::NoRule.set(),
        }
    }
}

pub fn take() -> c_int {
    let last = &ThreadState::current().dwfl_error;
    let code = last.load(Relaxed);
    last.store(0, Relaxed);
    code as c_int
}
