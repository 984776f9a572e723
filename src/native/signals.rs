//! Reports of crashes and other signals.

use super::arguments::sized;
use super::print::style;
use super::status::{
    self, OUTWARDS_ERROR_ARGUMENT, OUTWARDS_ERROR_HANDLER, OUTWARDS_ERROR_NO_MEMORY, OUTWARDS_OK,
};
use core::ffi::{CStr, c_char, c_int};
use outwards::internals::report::crash::{self, InstallError};
use outwards::internals::report::{Destination, Log, Settings};
use outwards::internals::sys::signal_stack;

/// Stands for `SIGSEGV`, `SIGBUS`, `SIGILL`, `SIGFPE`, `SIGABRT`, `SIGTRAP` and `SIGSYS`.
pub const OUTWARDS_FATAL_SIGNALS: c_int = 0;

/// Adds the traces of all other threads to a report. `OUTWARDS_PRINT_` bits stay below this one.
pub const OUTWARDS_REPORT_ALL_THREADS: u32 = 65536;

/// How to report signals. Set `size` and leave zero what you do not need. NULL stands for all zeros.
#[repr(C)]
pub struct outwards_report_options {
    /// `sizeof(outwards_report_options)`
    pub size: usize,
    /// An `OUTWARDS_FORMAT_` value.
    pub format: u32,
    /// `OUTWARDS_PRINT_` and `OUTWARDS_REPORT_` bits.
    pub flags: u32,
    /// A file to append to, with `%p` for the process id and `%%` for `%`. It is copied.
    pub path: *const c_char,
    /// Without a path: the file descriptor to write to, or 0 for standard error.
    pub descriptor: i64,
}

/// Turns on reports for one signal, or for `OUTWARDS_FATAL_SIGNALS`. After a report the program
/// ends as it would have, except that `SIGQUIT`, `SIGUSR1` and `SIGUSR2` no longer end it. The
/// program's handlers, present and future, run as before, and a fault that one recovers from is not
/// reported. A static program calls this again after it has set a handler. For `SIGSEGV`, the
/// calling thread and all later ones get a signal stack. Returns 0 or an error. Not
/// async-signal-safe.
#[unsafe(no_mangle)]
pub extern "C" fn outwards_report_on_signal(number: c_int) -> c_int {
    let numbers = match number {
        OUTWARDS_FATAL_SIGNALS => &crash::FATAL[..],
        _ => &[number],
    };
    match numbers
        .iter()
        .copied()
        .try_for_each(crate::interpose::report_on)
    {
        Ok(()) => OUTWARDS_OK,
        Err(InstallError::NoSuchSignal) => OUTWARDS_ERROR_ARGUMENT,
        Err(InstallError::NoMemory) => OUTWARDS_ERROR_NO_MEMORY,
        Err(InstallError::CannotInstall) => OUTWARDS_ERROR_HANDLER,
    }
}

/// Says how signals are reported from now on, in place of the environment's settings. It turns on
/// none. Returns 0 or an error. Not async-signal-safe.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn outwards_set_report_options(
    options: *const outwards_report_options,
) -> c_int {
    status::of(|| {
        // SAFETY: the client's promise; zeros are valid for each field.
        let options = unsafe { sized(options) }?;
        let style = style(options.format, options.flags & !OUTWARDS_REPORT_ALL_THREADS)?;
        let log = match c_int::try_from(options.descriptor) {
            Ok(0 | libc::STDERR_FILENO) => Log::STANDARD_ERROR,
            Ok(descriptor @ 1..) => Log::chosen(descriptor),
            _ => return Err(OUTWARDS_ERROR_ARGUMENT),
        };
        // SAFETY: the client gives a terminated path or NULL.
        let path =
            (!options.path.is_null()).then(|| unsafe { CStr::from_ptr(options.path) }.to_bytes());
        let settings = || Settings {
            style,
            has_all_threads: options.flags & OUTWARDS_REPORT_ALL_THREADS != 0,
            destination: path.map_or(Destination::Descriptor(log), Destination::file),
        };
        crash::configure(settings).ok_or(OUTWARDS_ERROR_NO_MEMORY)?;
        Ok(OUTWARDS_OK)
    })
}

/// Gives the calling thread an alternate signal stack, unless it has one, so that an overflow of
/// its stack can be reported. Only threads that are older than the reports, and those of a static
/// program, need this. The stack is freed when the thread ends. Returns 0 or an error. Not
/// async-signal-safe.
#[unsafe(no_mangle)]
pub extern "C" fn outwards_prepare_thread() -> c_int {
    signal_stack::provide().map_or(OUTWARDS_ERROR_NO_MEMORY, |()| OUTWARDS_OK)
}
