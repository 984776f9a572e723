//! What happens when the library is loaded, and when the process exits. The larger functions that
//! run then share a section, so that every program that preloads it takes fewer page faults.

use core::ffi::{c_char, c_int};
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
    super::interpose::setting::settle();
}
