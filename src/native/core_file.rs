//! Core files and their threads.

use super::arguments::{required, store_sized, string};
use super::registers::outwards_registers;
use super::space::{outwards_space, outwards_space_options};
use super::status::{
    self, OUTWARDS_ERROR_ARCH, OUTWARDS_ERROR_ARGUMENT, OUTWARDS_ERROR_FILE_CORRUPT,
    OUTWARDS_ERROR_NO_MEMORY, OUTWARDS_ERROR_NOT_CORE, OUTWARDS_OK,
};
use crate::arch::with_arch;
use crate::space::foreign::{BadCore, Core};
use crate::sys::side_stack;
use alloc::sync::Arc;
use core::ffi::{c_char, c_int};

/// A thread of a core file.
#[repr(C)]
pub struct outwards_thread {
    /// `sizeof(outwards_thread)`, set by the caller.
    pub size: usize,
    pub id: i32,
    /// The signal that ended the process, or 0. The first thread is the one that took it.
    pub signal: i32,
    /// For `outwards_trace_registers` and `outwards_cursor_init_registers`.
    pub registers: outwards_registers,
}

/// Makes a space with the memory, mappings and threads of a core file of any architecture. If
/// the file is overwritten, the space loses its memory and threads. Returns 0 or an error.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn outwards_space_open_core(
    path: *const c_char,
    options: *const outwards_space_options,
    space: *mut *mut outwards_space,
) -> c_int {
    // SAFETY: the client's promises.
    unsafe {
        outwards_space::hand_out(space, || {
            let (root, program) = outwards_space_options::read(options)?;
            let opened = Core::open(string(required(path)?), root, program);
            let (core, mappings) = opened.map_err(|bad| match bad {
                BadCore::File(fault) => status::of_fault(fault),
                BadCore::NotCore => OUTWARDS_ERROR_NOT_CORE,
                BadCore::UnknownProcessor => OUTWARDS_ERROR_ARCH,
            })?;
            let core = side_stack::run(|| Arc::new(core)).ok_or(OUTWARDS_ERROR_NO_MEMORY)?;
            Ok(outwards_space {
                mappings,
                core: Some(core),
            })
        })
    }
}

/// Returns how many threads a core file has, or 0 for any other space.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn outwards_space_thread_count(space: *const outwards_space) -> usize {
    // SAFETY: the client's promise.
    let core = unsafe { space.as_ref() }.and_then(|space| space.core.as_deref());
    core.map_or(0, Core::thread_count)
}

/// Describes a core file's thread, counting from 0. Set `thread->size` first. Returns 0 or an error.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn outwards_space_thread(
    space: *const outwards_space,
    index: usize,
    thread: *mut outwards_thread,
) -> c_int {
    status::of(|| {
        // SAFETY: the client's promise.
        let core = unsafe { required(space) }?.core.as_deref();
        let core =
            (core.filter(|core| index < core.thread_count())).ok_or(OUTWARDS_ERROR_ARGUMENT)?;
        let found = core.thread(index).ok_or(OUTWARDS_ERROR_FILE_CORRUPT)?;
        let registers = with_arch!(core.processor(), |A| {
            outwards_registers::new(&found.registers::<A>(), !0)
        });
        let described = outwards_thread {
            size: size_of::<outwards_thread>(),
            id: found.id,
            signal: found.signal,
            registers: registers.ok_or(OUTWARDS_ERROR_ARCH)?,
        };
        // SAFETY: the client's promise.
        unsafe { store_sized(thread, &described) }?;
        Ok(OUTWARDS_OK)
    })
}
