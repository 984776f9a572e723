//! The spaces that have threads: core files and live processes.

use super::arguments::{path as path_at, required, store_sized};
use super::registers::outwards_registers;
use super::space::{outwards_space, outwards_space_options};
use super::status::{self, OUTWARDS_OK};
use core::ffi::{c_char, c_int};
use outwards::Error;

/// A thread of a core file or of a live process.
#[repr(C)]
pub struct outwards_thread {
    /// `sizeof(outwards_thread)`, set by the caller.
    pub size: usize,
    pub id: i32,
    /// In a core file, the signal that ended the process; the first thread took it. Otherwise 0.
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
        outwards_space::hand_out(space, options, |session, options| {
            let missing = if path.is_null() {
                Error::Argument
            } else {
                Error::FileMissing
            };
            session.open_core(path_at(path).ok_or(missing)?, options)
        })
    }
}

/// Makes a space with the mappings and threads of a live process, as they are at this moment. The
/// process stands still while its stacks are copied, and has gone on when this returns. Other memory
/// is read from it when a walk or a lookup first needs that. It needs no `root`, even in a container.
/// Returns 0 or an error.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn outwards_space_attach(
    pid: i32,
    options: *const outwards_space_options,
    space: *mut *mut outwards_space,
) -> c_int {
    // SAFETY: the client's promises.
    unsafe {
        outwards_space::hand_out(space, options, |session, options| {
            session.attach(pid as u32, options)
        })
    }
}

/// Returns how many threads a core file or a live process has, or 0 for any other space.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn outwards_space_thread_count(space: *const outwards_space) -> usize {
    // SAFETY: the client's promise.
    unsafe { space.as_ref() }.map_or(0, |space| space.0.thread_count())
}

/// Describes a space's thread, counting from 0. Set `thread->size` first. Returns 0 or an error.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn outwards_space_thread(
    space: *const outwards_space,
    index: usize,
    thread: *mut outwards_thread,
) -> c_int {
    status::of(|| {
        // SAFETY: the client's promise.
        let found = unsafe { required(space) }?
            .0
            .thread(index)
            .map_err(status::of_error)?;
        let described = outwards_thread {
            size: size_of::<outwards_thread>(),
            id: found.id,
            signal: found.signal,
            registers: found.registers.into(),
        };
        // SAFETY: the client's promise.
        unsafe { store_sized(thread, &described) }?;
        Ok(OUTWARDS_OK)
    })
}
