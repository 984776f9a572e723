//! Modules that `dlopen` brought, which may be gone or replaced at any time.

use super::image::Loaded;
use super::link_map::{self, LinkMap};
use super::loads::{Certainty, Load};
use super::{generation, serial};
use crate::space::Module;
use crate::sys::probe::page_start;
use crate::sys::syscall::auxiliary;
use core::ffi::{c_int, c_void};
use core::mem::MaybeUninit;
use core::ptr::null_mut;
use core::sync::atomic::AtomicPtr;
use core::sync::atomic::Ordering::Relaxed;

/// `struct dl_find_object`. Its later fields differ between processors.
#[repr(C)]
struct Found {
    flags: u64,
    start: usize,
    end: usize,
    link_map: *const LinkMap,
    rest: MaybeUninit<[u64; 10]>,
}

type FindObject = unsafe extern "C" fn(usize, *mut Found) -> c_int;

static FIND_OBJECT: AtomicPtr<c_void> = AtomicPtr::new(null_mut());

/// Looks up `_dl_find_object`. Linking to it would make glibc 2.35 a requirement.
pub fn set_up() {
    let found = generation::symbol(libc::RTLD_DEFAULT, c"_dl_find_object");
    FIND_OBJECT.store(found.unwrap_or(null_mut()), Relaxed);
    if let Some((_, program)) = find_object(auxiliary(libc::AT_ENTRY) as u64) {
        // SAFETY: the entry point lies in the program.
        unsafe { serial::set_up(program.cast()) };
    }
}

/// Without that function, turns to the loader's list. `modules` are those that are loaded now.
pub fn fall_back_on_list(modules: &[Module]) {
    if FIND_OBJECT.load(Relaxed).is_null()
        && let Some(first) = link_map::set_up(modules.iter().map(Module::span))
        && generation::is_programs_list()
    {
        // SAFETY: that list begins with the program.
        unsafe { serial::set_up(first.cast()) };
    }
}

#[inline(always)]
fn loaded(address: u64) -> Option<Loaded> {
    let (start, pointer) = find_object(address)?;
    // SAFETY: the record lasts while its module is loaded.
    let (map, serial) = unsafe { (&*pointer, serial::of(pointer.cast())) };
    Some(Loaded {
        path: map.path,
        bias: map.bias as u64,
        start,
        dynamic: map.dynamic as u64,
        is_program: false,
        serial,
    })
}

/// The load around `address`, if it is the one that was last seen there. Each walk comes here when
/// it enters a module that was loaded later.
#[inline(always)]
pub fn known_load(address: u64, certainty: Certainty) -> Option<&'static Load> {
    Load::known(&loaded(address)?, certainty)
}

#[inline]
pub fn load(address: u64, certainty: Certainty) -> Option<&'static Load> {
    Load::of(&loaded(address)?, certainty).filter(|load| load.module().owns(address))
}

/// Where the module around `address` has its `.eh_frame_hdr`, if `_dl_find_object` tells. It needs no memory.
#[cfg(any(target_arch = "x86_64", target_arch = "aarch64"))]
pub fn eh_frame_header(address: u64) -> Option<u64> {
    let mut found = MaybeUninit::uninit();
    // SAFETY: on these processors the loader puts it first among the rest.
    Some(unsafe {
        ask_loader(address, &mut found)??
            .rest
            .as_ptr()
            .cast::<u64>()
            .read()
    })
    .filter(|&it| it != 0)
}

/// The first page and the loader's record of the module around `address`. Takes no lock.
#[inline]
fn find_object(address: u64) -> Option<(u64, *const LinkMap)> {
    let mut found = MaybeUninit::uninit();
    let Some(found) = ask_loader(address, &mut found) else {
        return link_map::find(address);
    };
    let found = found.filter(|found| !found.link_map.is_null())?;
    Some((page_start(found.start as u64), found.link_map))
}

/// `None` without `_dl_find_object`.
#[inline(always)]
fn ask_loader(address: u64, found: &mut MaybeUninit<Found>) -> Option<Option<&Found>> {
    // SAFETY: the pointer is null or that function, which fills `found` when it returns 0.
    unsafe {
        let find =
            core::mem::transmute::<*mut c_void, Option<FindObject>>(FIND_OBJECT.load(Relaxed))?;
        let is_found = usize::try_from(address).is_ok_and(|it| find(it, found.as_mut_ptr()) == 0);
        Some(is_found.then(|| found.assume_init_ref()))
    }
}
