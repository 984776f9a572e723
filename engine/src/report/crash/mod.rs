//! The crash handler: reports a signal, and then lets happen what would have happened without it.

pub mod awaited;
pub mod chain;
mod compose;
pub mod confinement;
mod delivery;
mod entry;
mod exits;
pub mod imports;
pub mod origins;
pub mod report_file;
mod route;
mod runtimes;
mod threads;
mod turn;

pub use super::signals::FATAL;
pub use exits::{before_exit, before_signal};
pub use route::rely_on_calls;
pub use threads::note_prctl;

use super::output::complain;
use super::settings::{self, Settings};
use super::signals;
use crate::sys::{environment, side_stack, signal_stack};
use alloc::boxed::Box;
use core::ffi::c_int;
use core::ptr::null_mut;
use core::sync::atomic::AtomicPtr;
use core::sync::atomic::Ordering::{AcqRel, Acquire, Release};

/// Settings are never freed, since a handler may be reading them.
static SETTINGS: AtomicPtr<Settings> = AtomicPtr::new(null_mut());

pub enum InstallError {
    NoSuchSignal,
    NoMemory,
    /// The system refused, or the program has had too many different handlers.
    CannotInstall,
}

pub fn is_asked_for() -> bool {
    environment::is_set(settings::SIGNALS)
}

/// Does what `OUTWARDS_SIGNALS` asks for, through a function that ends in [`report_on`].
pub fn set_up(report_on: fn(c_int) -> Result<(), InstallError>) {
    for number in side_stack::run(settings::chosen_signals).unwrap_or_default() {
        if report_on(number).is_err() {
            let name = signals::name(number);
            side_stack::run(|| complain(format_args!("cannot install a handler for {name}")));
        }
    }
}

/// Turns on reports for a signal, in front of whatever handles it now. Not signal-safe.
pub fn report_on(number: c_int) -> Result<(), InstallError> {
    if !signals::can_be_reported(number) {
        return Err(InstallError::NoSuchSignal);
    }
    crate::space::local::set_up();
    if settings().is_none() {
        let read = side_stack::run(|| Box::into_raw(Box::new(Settings::from_environment())));
        let _ = SETTINGS.compare_exchange(
            null_mut(),
            read.ok_or(InstallError::NoMemory)?,
            AcqRel,
            Acquire,
        );
    }
    compose::reserve_memory();
    if number == libc::SIGSEGV {
        // Without it, only an overflow goes unreported.
        signal_stack::provide();
    }
    chain::watch(number).ok_or(InstallError::CannotInstall)
}

/// Replaces the settings, those of the environment too. `make` runs on a side stack.
pub fn configure(make: impl FnOnce() -> Settings) -> Option<()> {
    side_stack::run(|| SETTINGS.store(Box::into_raw(Box::new(make())), Release))
}

fn settings() -> Option<&'static Settings> {
    // SAFETY: the pointer is null or a leaked box.
    unsafe { SETTINGS.load(Acquire).as_ref() }
}
