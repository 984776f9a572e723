//! Finds a module in the loader's own list, where the C library has no `_dl_find_object`.
//!
//! Only the list's nodes are read, and those with checks: another thread may be unloading any
//! module but the one that is asked for. What a pass finds is kept until the list changes.

use super::generation::{self, Rendezvous};
use super::spans::{self, Span};
use crate::elf::Extent;
use crate::sys::probe::{self, page_start};
use core::ffi::c_char;
use core::ptr::{null, null_mut};
use core::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use core::sync::atomic::{AtomicPtr, AtomicUsize};

/// The public part of the loader's `struct link_map`.
#[repr(C)]
pub struct LinkMap {
    pub bias: usize,
    pub path: *const c_char,
    pub dynamic: usize,
    pub next: *const LinkMap,
    previous: *const LinkMap,
}

const WORD: usize = size_of::<usize>();
/// Of a node, with its private part.
const MOST_WORDS: usize = 256;
/// A pass is repeated when the list changes under it.
const MOST_PASSES: usize = 4;

static FIRST: AtomicPtr<LinkMap> = AtomicPtr::new(null_mut());
/// The word of a node that has the module's first address, or 0. In glibc its end follows, and in
/// musl its length.
static SPAN_INDEX: AtomicUsize = AtomicUsize::new(0);

/// Finds the list, and the private fields of a node by their values for the modules that are loaded
/// now. Returns the first node. Takes the loader's lock.
///
/// A static program has no such module until it calls `dlopen`, so this may be called again.
pub fn set_up(modules: impl Iterator<Item = Extent> + Clone) -> Option<*const LinkMap> {
    if SPAN_INDEX.load(Acquire) == 0 {
        let rendezvous = Rendezvous::find()?;
        let first = first_in_own_namespace().unwrap_or(rendezvous.first());
        // The program's span is not always what its headers say.
        let libraries = nodes(first, null(), size_of::<LinkMap>() / WORD).skip(1);
        let index = libraries.flatten().find_map(|node| {
            // SAFETY: the node was found readable.
            let dynamic = unsafe { (*node).dynamic } as u64;
            span_index(node, modules.clone().find(|it| it.contains(dynamic))?)
        })?;
        generation::set_up(rendezvous, first);
        FIRST.store(first.cast_mut(), Relaxed);
        SPAN_INDEX.store(index, Release);
    }
    Some(FIRST.load(Relaxed))
}

/// `dlmopen` makes lists that the rendezvous does not lead to.
fn first_in_own_namespace() -> Option<*const LinkMap> {
    cfg_select! {
        target_env = "gnu" => {
            const RTLD_DL_LINKMAP: core::ffi::c_int = 2;
            let (mut info, mut own) = (core::mem::MaybeUninit::uninit(), null_mut());
            let address = (&raw const FIRST).cast();
            // SAFETY: the call fills both, and the nodes before ours stay while a library is loading.
            unsafe {
                libc::dladdr1(address, info.as_mut_ptr(), &mut own, RTLD_DL_LINKMAP);
                let own = own.cast::<LinkMap>().as_ref();
                let first = core::iter::successors(own, |node| node.previous.as_ref()).last();
                first.map(core::ptr::from_ref)
            }
        }
        _ => None,
    }
}

fn span_index(node: *const LinkMap, module: Extent) -> Option<usize> {
    let rounded = |end: u64| end.checked_next_multiple_of(64 << 10);
    let length = |words: usize| (words * WORD) as u64;
    let start = node.addr() as u64;
    let readable = probe::first_gap(start, start + length(MOST_WORDS))
        .map_or(MOST_WORDS, |gap| gap.saturating_sub(start) as usize / WORD);
    (size_of::<LinkMap>() / WORD..readable.saturating_sub(1)).find(|&index| {
        // SAFETY: those words were found readable.
        let span = unsafe { span_at(node, index) };
        span.start as u64 == page_start(module.address)
            && rounded(span.end as u64) == rounded(module.end())
    })
}

/// # Safety
/// The word at `index` and the next must be readable.
unsafe fn span_at(node: *const LinkMap, index: usize) -> Span {
    // SAFETY: the caller's promise.
    let [start, second] = unsafe {
        node.cast::<usize>()
            .add(index)
            .cast::<[usize; 2]>()
            .read_volatile()
    };
    let end = match cfg!(target_env = "musl") {
        true => start.wrapping_add(second),
        false => second,
    };
    Span { start, end, node }
}

/// The nodes from `first` up to `last` or the end, each with so many readable words. Where the list
/// is broken the last item is `None`.
pub fn nodes(
    first: *const LinkMap,
    last: *const LinkMap,
    words: usize,
) -> impl Iterator<Item = Option<*const LinkMap>> {
    let (mut node, mut previous) = (first, null::<LinkMap>());
    core::iter::from_fn(move || {
        let this = Some(core::mem::replace(&mut node, null())).filter(|it| !it.is_null())?;
        // SAFETY: the node is read at once. It is on the heap, where it stays readable if it is freed.
        let links = unsafe {
            let bytes = probe::bytes(this.addr() as u64, words * WORD);
            (bytes.filter(|_| this.is_aligned())).map(|_| this.read_volatile())
        };
        // That also rules out a cycle.
        let follows = |links: &LinkMap| links.previous == previous && this != first;
        let links = links.filter(|links| previous.is_null() || follows(links));
        previous = this;
        Some(links.map(|links| {
            node = if this == last { null() } else { links.next };
            this
        }))
    })
}

/// The first page and the loader's record of the module around `address`. Takes no lock, and makes
/// no system call while the list stays as it is.
#[inline(never)]
pub fn find(address: u64) -> Option<(u64, *const LinkMap)> {
    let (address, index) = (usize::try_from(address).ok()?, SPAN_INDEX.load(Acquire));
    let mut passes = 0..if index == 0 { 0 } else { MOST_PASSES };
    let span = passes.find_map(|_| {
        let now = generation::current();
        let kept = now.and_then(|now| spans::find(now, address));
        let found = kept.or_else(|| pass(address, index, now))?;
        // A change elsewhere in the list can hide the module, but not put another in its place.
        (found.is_some() || now == generation::current()).then_some(found)
    })??;
    // A module is unmapped before it leaves the list.
    let is_mapped = !generation::may_be_unloading() || probe::is_page_readable(span.start as u64);
    is_mapped.then_some((page_start(span.start as u64), span.node))
}

/// Reads the whole list. `None` if it is broken before the module.
#[cold]
#[inline(never)]
fn pass(address: usize, index: usize, generation: Option<usize>) -> Option<Option<Span>> {
    let mut writer = generation.and_then(spans::Writer::new);
    let mut found = None;
    // The program is known already, and in a static one its node spans everything.
    let skipped = usize::from(generation::is_programs_list());
    for node in nodes(FIRST.load(Relaxed), generation::last_settled(), index + 2).skip(skipped) {
        let Some(node) = node else {
            return found.map(Some);
        };
        // SAFETY: those words were found readable.
        let span = unsafe { span_at(node, index) };
        // A small library may lie in the gap between the loader's own segments, and comes after it.
        found = Some(span).filter(|span| span.contains(address)).or(found);
        writer = writer.and_then(|writer| writer.with(span));
    }
    if let Some(writer) = writer.filter(|_| generation == generation::current()) {
        writer.publish();
    }
    Some(found)
}

#[cfg(all(test, target_env = "gnu"))]
mod tests {
    use super::*;

    /// Runs with any glibc, also one that has no need of this module.
    #[test]
    fn the_list_agrees_with_dladdr() {
        crate::space::local::set_up();
        let modules = crate::space::local::startup_modules().unwrap();
        set_up(modules.iter().map(|module| module.span())).unwrap();
        for _ in 0..3 {
            let before = generation::current().unwrap();
            // SAFETY: the library is the C library's own, and is used only while it is open.
            unsafe {
                let library = libc::dlopen(c"libresolv.so.2".as_ptr(), libc::RTLD_NOW);
                let function = libc::dlsym(library, c"inet_net_ntop".as_ptr());
                let mut info = core::mem::zeroed();
                assert_ne!(libc::dladdr(function, &mut info), 0);
                let expected = (info.dli_fbase as u64, library.cast_const().cast());
                assert_eq!(find(function as u64), Some(expected));
                let kept = spans::find(generation::current().unwrap(), function.addr());
                assert!(kept.is_some_and(|span| span.is_some()));
                assert_eq!(find(&raw const info as u64), None);
                libc::dlclose(library);
                assert_eq!(find(function as u64), None);
            }
            assert_ne!(generation::current(), Some(before));
        }
    }
}
