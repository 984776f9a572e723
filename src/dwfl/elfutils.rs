//! The real libdw, if the process has it.

use super::error::{self, Error};
use crate::library::{Library, next_definition};
use crate::loader::is_ours;
use core::ffi::CStr;
use core::sync::atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed};
use outwards::internals::space::{Local, Space};
use outwards::internals::sys::Once;
use outwards::internals::sys::heap::try_box;

/// Once found, it stays loaded.
static LIBRARY: Once<Library> = Once::new();

/// Calls libdw's function of this name. `None`, with the error set, if there is none.
macro_rules! forward {
    ($name:ident($($argument:ident: $type:ty),*) -> $result:ty) => {{
        static ADDRESS: core::sync::atomic::AtomicUsize = core::sync::atomic::AtomicUsize::new(0);
        let name = concat!(stringify!($name), "\0");
        super::elfutils::function(name, &ADDRESS).map(|address| {
            type Function = unsafe extern "C" fn($($type),*) -> $result;
            // SAFETY: libdw's function has the type of ours, and the client's promises hold.
            unsafe { core::mem::transmute::<usize, Function>(address)($($argument),*) }
        })
    }};
}
pub(super) use forward;

/// The next error is libdw's to report, so this forgets ours.
pub fn function(name: &str, cache: &AtomicUsize) -> Option<usize> {
    error::take();
    if cache.load(Relaxed) == 0 {
        let name = CStr::from_bytes_with_nul(name.as_bytes()).ok()?;
        let found = library().and_then(|library| library.find(name));
        cache.store(found.or_else(|| Error::UnknownHandle.set())?, Relaxed);
    }
    Some(cache.load(Relaxed))
}

fn keep(library: Option<Library>) -> Option<&'static Library> {
    let library = try_box(library?)?;
    Some(LIBRARY.get_or_init(|| library))
}

fn following() -> Option<Library> {
    Library::around(next_definition(c"dwfl_begin")?)
}

/// A plugin may have brought it, outside our scope.
pub fn library() -> Option<&'static Library> {
    let loaded = || Library::open(c"libdw.so.1", libc::RTLD_NOLOAD);
    let is_other = |library: &Library| library.find(c"dwfl_begin").is_some();
    (LIBRARY.get()).or_else(|| keep(following().or_else(loaded).filter(is_other)))
}

/// Whether libdw may have an error to report. Only the first call asks the loader.
pub fn is_in_use() -> bool {
    static HAS_ASKED: AtomicBool = AtomicBool::new(false);
    if LIBRARY.get().is_none() && !HAS_ASKED.load(Relaxed) {
        keep(following());
        HAS_ASKED.store(true, Relaxed);
    }
    LIBRARY.get().is_some()
}

/// Whether the module around `code` imports a function of libdwfl that we lack. That function
/// would crash on our handles.
pub fn is_needed_by(code: u64) -> bool {
    struct Verdict(bool);
    let mut process = Local::new();
    let (Some(client), Some(ours)) = (
        process.loaded_module(code),
        process.loaded_module(is_needed_by as *const () as u64),
    ) else {
        return false;
    };
    let judge = || {
        let (wanted, offered) = (client.dynamic_symbols().ok()?, ours.dynamic_symbols().ok()?);
        let is_missing = |name: &&CStr| {
            !names_of_libdwfl(offered.strings()).any(|offered| offered == *name)
                && library().is_some_and(|library| library.find(name).is_some())
        };
        let missing = names_of_libdwfl(wanted.strings()).find(is_missing);
        Some(Verdict(missing.is_some()))
    };
    !is_ours(&client) && client.image().attached(judge).is_some_and(|it| it.0)
}

fn names_of_libdwfl(strings: &[u8]) -> impl Iterator<Item = &CStr> {
    strings
        .split_inclusive(|&byte| byte == 0)
        .filter(|name| name.starts_with(b"dwfl_"))
        .filter_map(|name| CStr::from_bytes_with_nul(name).ok())
}
