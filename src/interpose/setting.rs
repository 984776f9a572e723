//! `OUTWARDS_SIGNALS` is obeyed at the constructor, or at the first new thread if that comes sooner.

use crate::loader::first_definition;
use core::sync::atomic::{AtomicBool, Ordering::Relaxed};
use outwards::internals::report::{crash, note_standard_error};

/// Whether `OUTWARDS_SIGNALS` has been dealt with.
static IS_SETTLED: AtomicBool = AtomicBool::new(false);

/// Does what `OUTWARDS_SIGNALS` asks for, unless the constructor has. Not signal-safe.
#[inline]
pub fn obey() {
    #[cold]
    fn start() {
        // A process may hold several copies of the library, and one report is enough.
        if crash::is_asked_for()
            && !IS_SETTLED.swap(true, Relaxed)
            && first_definition(c"outwards_set_report_options").is_none()
        {
            note_standard_error();
            crash::set_up(super::report_on);
        }
    }
    if !IS_SETTLED.load(Relaxed) {
        start();
    }
}

#[inline]
pub fn settle() {
    obey();
    IS_SETTLED.store(true, Relaxed);
}
