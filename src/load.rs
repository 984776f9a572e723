//! What happens when the library is loaded, and when the process exits. The larger functions that
//! run then share a section, so that every program that preloads it takes fewer page faults.

use core::ffi::{c_char, c_int};
use core::sync::atomic::{AtomicBool, Ordering::Relaxed};
use outwards::internals::report::{crash, execinfo, note_standard_error};
use outwards::internals::space::local;
use outwards::internals::sys::environment;

#[used]
#[unsafe(link_section = ".init_array")]
static CONSTRUCTOR: extern "C" fn(c_int, *const *const c_char) = on_load;

#[used]
#[unsafe(link_section = ".fini_array")]
static DESTRUCTOR: unsafe extern "C" fn() = crash::before_exit;

/// Only glibc passes the arguments.
#[unsafe(link_section = ".text.outwards_load")]
extern "C" fn on_load(_argc: c_int, argv: *const *const c_char) {
    local::set_up();
    // A program that links or loads the library means to take traces. Preloading reaches many that
    // never will, and they are spared the page faults.
    if !environment::is_set("LD_PRELOAD") {
        super::flat::warm_up();
    }
    if cfg!(target_env = "gnu") {
        // SAFETY: glibc passes the process's arguments.
        unsafe { execinfo::note_arguments(argv) };
    }
    super::interpose::set_up();
    note_standard_error();
    start_reports_early();
    IS_SETTLED.store(true, Relaxed);
}

/// Whether `OUTWARDS_SIGNALS` has been dealt with.
static IS_SETTLED: AtomicBool = AtomicBool::new(false);

/// Does what `OUTWARDS_SIGNALS` asks for, unless the constructor has. Not signal-safe.
#[inline]
pub fn start_reports_early() {
    #[cold]
    fn start() {
        // A process may hold several copies of the library, and one report is enough.
        if crash::is_asked_for()
            && !IS_SETTLED.swap(true, Relaxed)
            && super::loader::first_definition(c"outwards_set_report_options").is_none()
        {
            note_standard_error();
            crash::set_up(super::interpose::report_on);
        }
    }
    if !IS_SETTLED.load(Relaxed) {
        start();
    }
}
