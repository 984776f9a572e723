//! Tells whether the loader's list has changed, without a lock or a system call.
//!
//! glibc counts its loads and its modules, but `dl_iterate_phdr` tells the counts only under a lock.
//! So their words are looked for once, by their values. musl never unloads, and its list has changed
//! when it has grown.

use super::link_map::{self, LinkMap};
use crate::sys::probe;
use crate::sys::syscall::keeping_errno;
use core::ffi::{CStr, c_int, c_void};
use core::ptr::{null, null_mut};
use core::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use core::sync::atomic::{AtomicI32, AtomicPtr, AtomicU32};

/// `struct r_debug`, through which the loader speaks to debuggers.
#[repr(C)]
pub struct Rendezvous {
    version: c_int,
    first: AtomicPtr<LinkMap>,
    breakpoint: usize,
    state: AtomicI32,
}

const RT_CONSISTENT: i32 = 0;
const RT_DELETE: i32 = 2;

/// Null if the list in use is not the one that it describes.
static RENDEZVOUS: AtomicPtr<Rendezvous> = AtomicPtr::new(null_mut());
/// In glibc, the count of modules and every word that may be the count of loads. One that is not
/// costs only a needless pass.
static COUNTERS: [AtomicPtr<AtomicU32>; 8] = [const { AtomicPtr::new(null_mut()) }; _];
/// In musl, the last node of a `dlopen` that has succeeded. One that fails frees its nodes.
static SETTLED: AtomicPtr<LinkMap> = AtomicPtr::new(null_mut());

/// A failure's message is taken so that the host never sees it.
pub fn symbol(scope: *mut c_void, name: &CStr) -> Option<*mut c_void> {
    // SAFETY: the name is terminated.
    keeping_errno(|| unsafe {
        let found = libc::dlsym(scope, name.as_ptr());
        if found.is_null() {
            libc::dlerror();
        }
        (!found.is_null()).then_some(found)
    })
}

impl Rendezvous {
    pub fn find() -> Option<&'static Self> {
        unsafe extern "C" {
            #[link_name = crate::sys::support_symbol!("17linked_rendezvous")]
            safe fn linked_rendezvous() -> *mut c_void;
        }
        let found = if cfg!(target_env = "musl") {
            let pointer = symbol(libc::RTLD_DEFAULT, c"_dl_debug_addr")?;
            // SAFETY: that variable is a pointer.
            unsafe { pointer.cast::<*mut c_void>().read() }
        } else {
            // A program that names the structure has a stale copy, which comes first in a search.
            symbol(libc::RTLD_NEXT, c"_r_debug").unwrap_or_else(|| linked_rendezvous())
        };
        // SAFETY: the structure is static.
        unsafe { found.cast::<Self>().as_ref() }
    }

    pub fn first(&self) -> *const LinkMap {
        self.first.load(Acquire)
    }
}

pub fn set_up(rendezvous: &'static Rendezvous, first: *const LinkMap) {
    if first != rendezvous.first() {
        return;
    }
    RENDEZVOUS.store(core::ptr::from_ref(rendezvous).cast_mut(), Relaxed);
    if cfg!(target_env = "musl") {
        SETTLED.store(first.cast_mut(), Relaxed);
    } else if let Some(globals) = symbol(libc::RTLD_DEFAULT, c"_rtld_global") {
        // SAFETY: the function has the type of a callback, and takes that pointer.
        keeping_errno(|| unsafe { libc::dl_iterate_phdr(Some(find_counters), globals) });
    }
}

/// The loader's variables begin with the first node and the count of modules. The count of loads
/// follows the 16 namespaces and the locks.
unsafe extern "C" fn find_counters(
    info: *mut libc::dl_phdr_info,
    _: usize,
    globals: *mut c_void,
) -> c_int {
    const POINTER: usize = size_of::<usize>();
    const SEARCHED: usize = 384 * POINTER;
    // SAFETY: the loader's variables are static and aligned, and it describes a module.
    let (first, words, loads) = unsafe {
        if probe::bytes(globals.addr() as u64, SEARCHED).is_none() {
            return 1;
        }
        let words = core::slice::from_raw_parts(globals.cast::<AtomicU32>(), SEARCHED / 4);
        let first = globals.cast::<*const LinkMap>().read();
        (first, &words[POINTER / 4..], (*info).dlpi_adds as u32)
    };
    let candidates = words[1..].iter().filter(|word| word.load(Relaxed) == loads);
    if rendezvous().is_some_and(|it| it.first() == first)
        && (1..COUNTERS.len()).contains(&candidates.clone().count())
    {
        for (slot, word) in COUNTERS.iter().zip(words[..1].iter().chain(candidates)) {
            slot.store(core::ptr::from_ref(word).cast_mut(), Relaxed);
        }
    }
    1
}

fn rendezvous() -> Option<&'static Rendezvous> {
    // SAFETY: the pointer is null or to the static structure.
    unsafe { RENDEZVOUS.load(Relaxed).as_ref() }
}

fn state() -> Option<i32> {
    Some(rendezvous()?.state.load(Acquire))
}

pub fn is_programs_list() -> bool {
    rendezvous().is_some()
}

pub fn may_be_unloading() -> bool {
    state().is_none_or(|state| state == RT_DELETE)
}

/// The node after which a pass must stop, or null.
pub fn last_settled() -> *const LinkMap {
    SETTLED.load(Acquire)
}

/// A number that changes with the list, if there is a way to tell.
#[inline]
pub fn current() -> Option<usize> {
    if cfg!(target_env = "musl") {
        return settle().map(|last| last.addr());
    }
    // SAFETY: each pointer is null or to one of the loader's variables.
    let counters = (COUNTERS.iter()).map_while(|slot| unsafe { slot.load(Relaxed).as_ref() });
    let mix = |hash: usize, count| hash.wrapping_mul(0x9e37_79b1).wrapping_add(count);
    let counts = counters.map(|counter| counter.load(Acquire) as usize);
    Some(mix(counts.reduce(mix)?, state()? as usize))
}

fn settle() -> Option<*const LinkMap> {
    let last = last_settled();
    // SAFETY: a settled node is never freed.
    let next = (!last.is_null()).then(|| unsafe { (&raw const (*last).next).read_volatile() })?;
    if !next.is_null() && state() == Some(RT_CONSISTENT) {
        let words = size_of::<LinkMap>() / size_of::<usize>();
        let tail = || link_map::nodes(last, null(), words).last().flatten();
        // It was in the list before and after a moment at which no `dlopen` was under way.
        if let Some(found) = tail()
            && state() == Some(RT_CONSISTENT)
            && tail() == Some(found)
        {
            let _ = SETTLED.compare_exchange(last.cast_mut(), found.cast_mut(), Release, Relaxed);
        }
    }
    Some(last_settled())
}
