//! The generated code of another process.

extern crate std;

use super::arguments::path;
use super::code::outwards_code;
use super::space::outwards_space;
use super::status::{self, OUTWARDS_ERROR_ARGUMENT};
use super::trace::HERE;
use core::ffi::{c_char, c_int};
use core::time::Duration;
use outwards::{AddressSpace, Error};
use std::time::SystemTime;

/// # Safety
/// `space` must be null, or a space that no other call is using.
unsafe fn change(
    space: *mut outwards_space,
    change: impl FnOnce(&mut AddressSpace) -> Result<(), Error>,
) -> c_int {
    // SAFETY: the caller's promise.
    let space = unsafe { space.as_mut() }.ok_or(Error::Argument);
    status::of_result(space.and_then(|space| change(&mut space.0)))
}

/// Says which process a space for samples stands for, so that its perf map, its jitdump and its GDB
/// JIT interface are found. The spaces of live processes and core files know already. `started` is
/// when the process began, to within a second, in nanoseconds since 1970; it may be 0 while the
/// process runs. In a copy of a space, what the parent had generated keeps its names. Returns 0 or an
/// error.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn outwards_space_set_process(
    space: *mut outwards_space,
    pid: i32,
    started: u64,
) -> c_int {
    let time = SystemTime::UNIX_EPOCH.checked_add(Duration::from_nanos(started));
    let time = time.filter(|_| started != 0);
    // SAFETY: the client's promise.
    unsafe { change(space, |it| it.set_process(pid.cast_unsigned(), time)) }
}

/// Names generated code by the perf map at `file`, whoever owns it, and by no other. Returns 0 or an
/// error.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn outwards_space_set_perf_map(
    space: *mut outwards_space,
    file: *const c_char,
) -> c_int {
    // SAFETY: the client's promises.
    unsafe {
        change(space, |it| {
            it.set_perf_map(path(file).ok_or(Error::Argument)?)
        })
    }
}

/// Like `outwards_space_set_perf_map`, for a jitdump. One that is among the space's mappings needs no
/// such call.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn outwards_space_set_jitdump(
    space: *mut outwards_space,
    file: *const c_char,
) -> c_int {
    // SAFETY: the client's promises.
    unsafe {
        change(space, |it| {
            it.set_jitdump(path(file).ok_or(Error::Argument)?)
        })
    }
}

/// Lets the next lookups see all that a process's perf map, jitdump and GDB JIT interface hold by now.
/// Without it, a run of lookups may lag behind them by some milliseconds. Async-signal-safe for this
/// process.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn outwards_refresh_code(space: *const outwards_space) {
    // SAFETY: the client's promise.
    match unsafe { space.as_ref() } {
        Some(space) => space.0.refresh_code(),
        None => HERE.refresh_code(),
    }
}

/// Like `outwards_register_code`, for code of another process. It needs `start` and `length`, and with
/// a table `eh_frame_size`. The table serves outside that process's modules. Where the space has no
/// mapping yet, the code becomes one without a file. Returns 0 or an error.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn outwards_space_add_code(
    space: *mut outwards_space,
    code: *const outwards_code,
) -> c_int {
    // SAFETY: the client's promises.
    status::of(|| unsafe {
        let given = outwards_code::read(code)?;
        if !given.eh_frame.is_null() && given.eh_frame_size == 0 {
            return Err(OUTWARDS_ERROR_ARGUMENT);
        }
        let lines = given.lines()?;
        let code = given.to_code(&lines, given.eh_frame_size)?;
        Ok(change(space, |space| space.add_code(&code)))
    })
}

/// Removes the code that was last added to a space with this `start`. Returns 0 or an error.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn outwards_space_remove_code(
    space: *mut outwards_space,
    start: u64,
) -> c_int {
    // SAFETY: the client's promise.
    unsafe { change(space, |space| space.remove_code(start)) }
}
