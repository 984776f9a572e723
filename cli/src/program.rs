//! Starts the user's program as it would have started without us.

use crate::console::shown;
use std::ffi::OsString;
use std::os::unix::process::CommandExt;
use std::process::{Command, ExitCode};
use std::sync::atomic::{AtomicU32, Ordering::Relaxed};
use std::{fmt, io, mem, ptr};

/// The signals that were ignored when we started, as a mask. systemd starts services so with `SIGPIPE`.
static IGNORED: AtomicU32 = AtomicU32::new(0);

/// By `main`, Rust's runtime has changed that signal.
#[used]
#[unsafe(link_section = ".init_array")]
static CONSTRUCTOR: extern "C" fn() = note_ignored_signals;

extern "C" fn note_ignored_signals() {
    for signal in 1..32 {
        // SAFETY: zeros are a valid action, and the call only fills it in.
        let action = unsafe {
            let mut action: libc::sigaction = mem::zeroed();
            libc::sigaction(signal, ptr::null(), &mut action);
            action.sa_sigaction
        };
        IGNORED.fetch_or(u32::from(action == libc::SIG_IGN) << signal, Relaxed);
    }
}

pub fn was_ignored(signal: libc::c_int) -> bool {
    IGNORED.load(Relaxed) >> signal & 1 != 0
}

/// `words` are the program and its arguments.
pub fn command(words: &[OsString]) -> Command {
    let mut command = Command::new(&words[0]);
    // SAFETY: `signal` is async-signal-safe, and installs no handler here.
    unsafe {
        command.args(&words[1..]).pre_exec(|| {
            for signal in (1..32).filter(|&it| was_ignored(it)) {
                libc::signal(signal, libc::SIG_IGN);
            }
            Ok(())
        })
    };
    command
}

#[derive(Debug)]
pub struct CannotStart(pub OsString, pub io::Error);

impl CannotStart {
    /// As a shell has it.
    pub fn status(&self) -> ExitCode {
        ExitCode::from(if self.1.kind() == io::ErrorKind::NotFound {
            127
        } else {
            126
        })
    }
}

impl fmt::Display for CannotStart {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        write!(out, "cannot run {}: {}", shown(self.0.as_ref()), self.1)
    }
}

impl std::error::Error for CannotStart {}
