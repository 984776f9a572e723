//! A walk one frame at a time, which shows how each was found.

use super::arguments::{output, required};
use super::frame::outwards_frame;
use super::registers::outwards_registers;
use super::sample::{Start, outwards_sample};
use super::space::outwards_space;
use super::status::{self, OUTWARDS_OK};
use super::trace::outwards_walk_options;
use super::walk::{Blank, OpenCursor};
use crate::arch::host::{self, Caller, with_caller};
use crate::unwind::rule::Source;
use core::ffi::{c_char, c_int, c_void};

/// The frame is the one at which the walk began.
pub const OUTWARDS_SOURCE_START: c_int = 0;
/// The frame was interrupted, and the kernel saved its registers.
pub const OUTWARDS_SOURCE_SIGNAL_FRAME: c_int = 1;
/// A table that was registered for generated code.
pub const OUTWARDS_SOURCE_REGISTERED: c_int = 2;
/// A module's `.eh_frame`.
pub const OUTWARDS_SOURCE_EH_FRAME: c_int = 3;
/// A module's `.debug_frame`.
pub const OUTWARDS_SOURCE_DEBUG_FRAME: c_int = 4;
/// Reading the instructions of code that has no table.
pub const OUTWARDS_SOURCE_INSTRUCTIONS: c_int = 5;
/// The frame pointer.
pub const OUTWARDS_SOURCE_FRAME_POINTER: c_int = 6;
/// The info tables of code that GHC compiled.
pub const OUTWARDS_SOURCE_HASKELL: c_int = 7;
/// A module's `.ARM.exidx`.
pub const OUTWARDS_SOURCE_ARM_EXIDX: c_int = 8;

/// A walk in progress. It holds no resource, and a copy goes on from the same place. It is valid
/// while the frames that it has yet to reach are, and while its space is unchanged.
#[repr(C)]
pub struct outwards_cursor {
    pub opaque: [u64; 256],
}

fn source_number(source: Source) -> c_int {
    match source {
        Source::SignalTrampoline => OUTWARDS_SOURCE_SIGNAL_FRAME,
        Source::Registered => OUTWARDS_SOURCE_REGISTERED,
        Source::EhFrame => OUTWARDS_SOURCE_EH_FRAME,
        Source::Haskell => OUTWARDS_SOURCE_HASKELL,
        Source::DebugFrame | Source::Go => OUTWARDS_SOURCE_DEBUG_FRAME,
        Source::ArmExidx => OUTWARDS_SOURCE_ARM_EXIDX,
        Source::Instructions | Source::FunctionEntry => OUTWARDS_SOURCE_INSTRUCTIONS,
        Source::FramePointer => OUTWARDS_SOURCE_FRAME_POINTER,
    }
}

/// Sets up a cursor whose first frame is the function that makes this call. Returns 0 or an
/// error. All calls on a cursor of this process are async-signal-safe.
#[unsafe(naked)]
#[cfg_attr(target_abi = "elfv1", unsafe(link_section = ".opd,\"aw\" #"))]
#[unsafe(no_mangle)]
pub unsafe extern "C" fn outwards_cursor_init(
    cursor: *mut outwards_cursor,
    options: *const outwards_walk_options,
) -> c_int {
    with_caller!(begin_at_caller)
}

unsafe extern "C" fn begin_at_caller(
    caller: &Caller,
    cursor: *mut outwards_cursor,
    options: *const outwards_walk_options,
) -> c_int {
    // SAFETY: the client's promises.
    status::of(|| unsafe { Blank::new(cursor, options, false)?.here(caller.registers(), false) })
}

/// Sets up a cursor for the frames that `outwards_trace_context` gives.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn outwards_cursor_init_context(
    cursor: *mut outwards_cursor,
    context: *const c_void,
    options: *const outwards_walk_options,
) -> c_int {
    // SAFETY: the client's promises.
    status::of(|| unsafe {
        let blank = Blank::new(cursor, options, false)?;
        required(context.cast::<u8>())?;
        blank.here(
            host::context_registers(context),
            blank.options.starts_exact(),
        )
    })
}

/// Sets up a cursor for the frames that `outwards_trace_registers` gives.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn outwards_cursor_init_registers(
    cursor: *mut outwards_cursor,
    space: *const outwards_space,
    registers: *const outwards_registers,
    options: *const outwards_walk_options,
) -> c_int {
    // SAFETY: the client's promises.
    status::of(|| unsafe {
        let blank = Blank::new(cursor, options, !space.is_null())?;
        let registers = required(registers)?;
        match space.as_ref() {
            None => blank.here(registers.to_start()?, blank.options.starts_exact()),
            Some(space) => blank.elsewhere(&Start::of_registers(space, registers, &blank.options)?),
        }
    })
}

/// Sets up a cursor for the frames that `outwards_trace_sample` gives. The sample's stack must
/// outlast it.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn outwards_cursor_init_sample(
    cursor: *mut outwards_cursor,
    space: *const outwards_space,
    sample: *const outwards_sample,
    options: *const outwards_walk_options,
) -> c_int {
    // SAFETY: the client's promises.
    status::of(|| unsafe {
        Blank::new(cursor, options, false)?.elsewhere(&Start::of_sample(space, sample)?)
    })
}

/// Moves to the next frame, which at first is the innermost, stores it in `*frame` and returns 0.
/// If there is none, it stays at the last and returns why (`OUTWARDS_END_`), or an error.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn outwards_cursor_next(
    cursor: *mut outwards_cursor,
    frame: *mut outwards_frame,
) -> c_int {
    status::of(|| {
        // SAFETY: the client's promises.
        let (mut walk, frame) = unsafe { (OpenCursor::of(cursor)?, output(frame)?) };
        frame.write(walk.next()?);
        Ok(OUTWARDS_OK)
    })
}

/// Returns the current frame's stack pointer, or 0 for a cursor that is not set up.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn outwards_cursor_stack_pointer(cursor: *mut outwards_cursor) -> u64 {
    // SAFETY: the client's promise.
    unsafe { OpenCursor::of(cursor) }.map_or(0, |walk| walk.position().sp)
}

/// Returns what led from the frame before to the current one (`OUTWARDS_SOURCE_`), or an error.
/// Later versions may add sources.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn outwards_cursor_source(cursor: *mut outwards_cursor) -> c_int {
    // SAFETY: the client's promise.
    let source = unsafe { OpenCursor::of(cursor) }.map(|walk| walk.source());
    status::of(|| Ok(source?.map_or(OUTWARDS_SOURCE_START, source_number)))
}

/// Stores the current frame's known registers. In a frame that made a call, those are at most the
/// ones that calls preserve. Returns 0 or an error.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn outwards_cursor_registers(
    cursor: *mut outwards_cursor,
    registers: *mut outwards_registers,
) -> c_int {
    status::of(|| {
        // SAFETY: the client's promises.
        let (mut walk, registers) = unsafe { (OpenCursor::of(cursor)?, output(registers)?) };
        registers.write(walk.registers());
        Ok(OUTWARDS_OK)
    })
}

/// Names an `OUTWARDS_SOURCE_` value, in a static string.
#[unsafe(no_mangle)]
pub extern "C" fn outwards_source_name(source: c_int) -> *const c_char {
    let name = match source {
        OUTWARDS_SOURCE_START => c"start",
        OUTWARDS_SOURCE_SIGNAL_FRAME => c"signal frame",
        OUTWARDS_SOURCE_REGISTERED => c"registered table",
        OUTWARDS_SOURCE_EH_FRAME => c".eh_frame",
        OUTWARDS_SOURCE_DEBUG_FRAME => c".debug_frame",
        OUTWARDS_SOURCE_ARM_EXIDX => c".ARM.exidx",
        OUTWARDS_SOURCE_INSTRUCTIONS => c"instructions",
        OUTWARDS_SOURCE_FRAME_POINTER => c"frame pointer",
        OUTWARDS_SOURCE_HASKELL => c"Haskell frame",
        _ => c"unknown source",
    };
    name.as_ptr()
}
