//! `unw_addr_space_t`: a table of accessors, and what has been learnt through it.

use super::abi::{AccessorTable, Accessors, GetName, INVALID, Space, UNSPECIFIED, Word};
use alloc::boxed::Box;
use core::cell::UnsafeCell;
use core::ffi::{c_int, c_void};
use core::ptr::null_mut;
use core::sync::atomic::{AtomicBool, AtomicPtr, Ordering::Relaxed};
use outwards::internals::arch::{Arch, Host};
use outwards::internals::space::accessors::Functions;
use outwards::internals::space::{Local, Space as _, read_word};
use outwards::internals::sys::heap::try_box;
use outwards::internals::unwind::procedure;

const CACHE_NONE: c_int = 0;
/// `__LITTLE_ENDIAN` or `__BIG_ENDIAN`.
const OWN_BYTE_ORDER: c_int = if Host::BIG_ENDIAN { 4321 } else { 1234 };

type VisitModule = unsafe extern "C" fn(&libc::dl_phdr_info, usize, *mut c_void) -> c_int;
/// A function like `dl_iterate_phdr`.
pub type IterateModules = unsafe extern "C" fn(VisitModule, *mut c_void) -> c_int;

pub struct AddressSpace {
    /// `unw_get_accessors` lets the client change these.
    accessors: UnsafeCell<AccessorTable>,
    /// The word that followed the client's first eight accessors. Its table may have ended there.
    doubtful: Word,
    is_this_process: bool,
    may_cache: AtomicBool,
    functions: Functions,
    iterate_modules: AtomicPtr<c_void>,
}

// SAFETY: a client that changes the accessors must keep other threads away meanwhile.
unsafe impl Sync for AddressSpace {}

impl AddressSpace {
    pub const fn of_this_process(accessors: AccessorTable) -> Self {
        Self::new(accessors, 0, true)
    }

    const fn new(accessors: AccessorTable, doubtful: Word, is_this_process: bool) -> Self {
        Self {
            accessors: UnsafeCell::new(accessors),
            doubtful,
            is_this_process,
            may_cache: AtomicBool::new(false),
            functions: Functions::new(),
            iterate_modules: AtomicPtr::new(null_mut()),
        }
    }

    /// Keeps what follows a client's table too, if that can be read.
    fn copying(common: &Accessors) -> Self {
        let mut later = [[0; size_of::<Word>()]; 3];
        let end = core::ptr::from_ref(common)
            .wrapping_add(1)
            .expose_provenance();
        Local::new().read(end as u64, later.as_flattened_mut());
        let [ninth, unused @ ..] = later.map(Word::from_ne_bytes);
        let table = AccessorTable {
            common: *common,
            // SAFETY: any word is a value, and `file_accessor` checks this one.
            get_elf_filename: unsafe { core::mem::transmute::<Word, Option<GetName>>(ninth) },
            unused,
        };
        Self::new(table, ninth, false)
    }

    /// The ninth accessor. Only a client of release 1.8 can ask for a file's name, or one of our own
    /// header, whose table is followed by anything. So it must be another function.
    pub fn file_accessor(&self) -> Option<GetName> {
        // SAFETY: see `Sync`.
        let table = unsafe { *self.accessors.get() };
        // SAFETY: each member is a pointer.
        let others = unsafe { core::mem::transmute::<Accessors, [Word; 8]>(table.common) };
        table.get_elf_filename.filter(|&accessor| {
            let code = match accessor as Word as u64 {
                descriptor if cfg!(target_abi = "elfv1") => {
                    read_word::<Host>(&mut Local::new(), descriptor).unwrap_or(0)
                }
                address => Host::code_address(address),
            };
            accessor as Word != self.doubtful
                || !others.contains(&self.doubtful)
                    && procedure::start::<Host>(&mut Local::new(), code) == Some(code)
        })
    }

    #[inline]
    pub const fn handle(&self) -> Space {
        core::ptr::from_ref(self).cast()
    }

    #[inline]
    pub fn accessors(&self) -> Accessors {
        // SAFETY: see `Sync`.
        unsafe { (*self.accessors.get()).common }
    }

    #[inline]
    pub fn is_this_process(&self) -> bool {
        self.is_this_process
    }

    /// Where the accessors' answers may be kept. Keeping one takes a lock, which a walk of this
    /// process must not.
    pub fn cache(&self) -> Option<&Functions> {
        (self.may_cache.load(Relaxed) && !self.is_this_process()).then_some(&self.functions)
    }

    /// The client's stand-in for `dl_iterate_phdr`.
    #[inline]
    pub fn iterate_modules(&self) -> Option<IterateModules> {
        // SAFETY: the pointer is null or such a function.
        unsafe { core::mem::transmute(self.iterate_modules.load(Relaxed)) }
    }
}

export! {
    ["_U", "_UL"] fn create_addr_space(
        accessors: *const Accessors,
        byte_order: c_int,
    ) -> *mut AddressSpace {
        // SAFETY: the client gives a table or NULL.
        unsafe { accessors.as_ref() }
            .filter(|_| matches!(byte_order, 0 | OWN_BYTE_ORDER))
            .and_then(|accessors| try_box(AddressSpace::copying(accessors)))
            .map_or(null_mut(), Box::into_raw)
    }
}

export! {
    ["_U", "_UL"] fn destroy_addr_space(space: *mut AddressSpace) {
        // SAFETY: the client gives a space or NULL.
        if unsafe { space.as_ref() }.is_some_and(|space| !space.is_this_process()) {
            // SAFETY: `create_addr_space` made it, and the client has finished with it.
            drop(unsafe { Box::from_raw(space) });
        }
    }
}

export! {
    ["_U"] fn get_accessors(space: Option<&AddressSpace>) -> *mut AccessorTable {
        space.map_or(null_mut(), |space| space.accessors.get())
    }
}

export! {
    /// Forgets every address, as libunwind does whatever the range.
    ["_U"] fn flush_cache(space: Option<&AddressSpace>, _start: Word, _end: Word) {
        space.inspect(|space| space.functions.forget());
    }
}

export! {
    ["_U", "_UL"] fn set_caching_policy(space: Option<&AddressSpace>, policy: c_int) -> c_int {
        space.map_or(INVALID, |space| {
            if space.may_cache.swap(policy != CACHE_NONE, Relaxed) != (policy != CACHE_NONE) {
                space.functions.forget();
            }
            0
        })
    }
}

export! {
    /// The cache sizes itself. No flag is defined.
    ["_U", "_UL"] fn set_cache_size(
        space: Option<&AddressSpace>,
        _size: usize,
        flag: c_int,
    ) -> c_int {
        if space.is_some() && flag == 0 {
            0
        } else {
            UNSPECIFIED
        }
    }
}

export! {
    ["_U", "_UL"] fn set_iterate_phdr_function(
        space: Option<&AddressSpace>,
        function: *mut c_void,
    ) {
        space.inspect(|space| space.iterate_modules.store(function, Relaxed));
    }
}
