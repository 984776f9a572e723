//! Lists the loaded modules through findshlibs. This takes the loader's lock, so no trace does it.

extern crate std;

use super::image::Loaded;
use crate::space::Module;
use crate::sys::heap::try_uninit;
use crate::sys::probe::page_start;
use crate::sys::syscall::{auxiliary, keeping_errno};
use alloc::vec::Vec;
use findshlibs::{Segment, SharedLibrary, TargetSharedLibrary};
use std::os::unix::ffi::OsStrExt;

/// The modules in the loader's order, or `None` if memory is exhausted.
pub fn take() -> Option<Vec<Module>> {
    // findshlibs allocates the program's name and cannot survive a failure, so make room first.
    drop(core::hint::black_box(try_uninit::<
        [u8; 4 * libc::PATH_MAX as usize],
    >()?));
    let mut modules = Vec::new();
    let mut is_whole = true;
    keeping_errno(|| {
        TargetSharedLibrary::each(|library| {
            if let Some(module) = module_of(library) {
                is_whole &= modules
                    .try_reserve(1)
                    .map(|()| modules.push(module))
                    .is_ok();
            }
        });
    });
    is_whole.then_some(modules)
}

fn module_of(library: &TargetSharedLibrary) -> Option<Module> {
    let address_of = |segment: &<TargetSharedLibrary as SharedLibrary>::Segment| {
        segment.actual_virtual_memory_address(library).0 as u64
    };
    let loadable = || library.segments().filter(|segment| segment.is_load());
    let entry = findshlibs::Avma(auxiliary(libc::AT_ENTRY));
    let is_program = loadable().any(|segment| segment.contains_avma(library, entry));
    let has = |name| library.segments().find(|segment| segment.name() == name);

    let name = library.name().as_bytes();
    if name
        .rsplit(|&byte| byte == b'/')
        .next()
        .is_some_and(|file| file.starts_with(b"vgpreload_core"))
    {
        crate::sys::probe::adapt_to_valgrind();
    }
    // The kernel's name for the program is the loader's when it was started as `ld.so program`.
    let is_misnamed = name.is_empty() || has("INTERP").is_some() && auxiliary(libc::AT_BASE) == 0;
    let name = match auxiliary(libc::AT_EXECFN) {
        given @ 1.. if is_program && is_misnamed => given as *const u8,
        _ => name.as_ptr(),
    };
    let loaded = Loaded {
        // Both are C strings; findshlibs only hides the terminator.
        path: name.cast(),
        bias: library.virtual_memory_bias().0 as u64,
        start: page_start(loadable().map(|segment| address_of(&segment)).min()?),
        dynamic: has("DYNAMIC").map_or(0, |segment| address_of(&segment)),
        is_program,
        serial: None,
    };
    loaded.module()
}
