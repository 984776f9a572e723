//! A walk one frame at a time, which shows how each was found.

use super::arguments::{output, required};
use super::frame::outwards_frame;
use super::registers::outwards_registers;
use super::space::{outwards_space, require_this_process};
use super::status::{self, OUTWARDS_ERROR_ARGUMENT, OUTWARDS_OK};
use super::trace::outwards_walk_options;
use crate::arch::host::{self, Caller, with_caller};
use crate::arch::{Arch, Host, Registers};
use crate::space::Local;
use crate::unwind::rule::Source;
use crate::unwind::{Cursor, Frame, TraceEntry};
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

/// A walk in progress. It holds no resource, and a copy goes on from the same place. It is valid
/// while the frames that it has yet to reach are.
#[repr(C)]
pub struct outwards_cursor {
    pub opaque: [u64; 256],
}

#[repr(C)]
struct Walk {
    /// Tells a cursor that was set up from one that was not.
    mark: u64,
    cursor: Cursor<Host>,
    process: Local,
    source: c_int,
    /// How many steps the next call takes before it gives a frame.
    steps_due: usize,
}

const MARK: u64 = u64::from_be_bytes(*b"outwards");
const _: () = assert!(size_of::<Walk>() <= size_of::<outwards_cursor>());

impl Walk {
    /// Sets up a client's cursor at the frame that `first` gives.
    ///
    /// # Safety
    /// The pointers must be null or valid.
    unsafe fn begin(
        cursor: *mut outwards_cursor,
        options: *const outwards_walk_options,
        first: impl FnOnce(&outwards_walk_options) -> Result<(Registers<Host>, bool), c_int>,
    ) -> c_int {
        // SAFETY: the caller's promise; a cursor has room for a walk.
        status::of(|| unsafe {
            output(cursor.cast::<u64>())?.write(0);
            let options = outwards_walk_options::read(options)?;
            let (registers, is_exact) = first(&options)?;
            cursor.cast::<Self>().write(Self {
                mark: MARK,
                cursor: Cursor::new(Frame::new(registers, is_exact)),
                process: options.this_process(),
                source: OUTWARDS_SOURCE_START,
                steps_due: options.skip,
            });
            Ok(OUTWARDS_OK)
        })
    }

    /// # Safety
    /// `cursor` must be null or valid for `'a`.
    unsafe fn of<'a>(cursor: *mut outwards_cursor) -> Result<&'a mut Self, c_int> {
        // SAFETY: the caller's promise; only `begin` writes the mark.
        unsafe {
            (*required(cursor.cast::<u64>())? == MARK)
                .then(|| &mut *cursor.cast())
                .ok_or(OUTWARDS_ERROR_ARGUMENT)
        }
    }

    fn next(&mut self) -> Result<outwards_frame, c_int> {
        for _ in 0..core::mem::replace(&mut self.steps_due, 1) {
            self.source = match self
                .cursor
                .step_by_rule(&mut self.process)
                .map_err(status::of_end)?
                .source
            {
                Source::SignalTrampoline => OUTWARDS_SOURCE_SIGNAL_FRAME,
                Source::Registered => OUTWARDS_SOURCE_REGISTERED,
                Source::EhFrame => OUTWARDS_SOURCE_EH_FRAME,
                Source::Haskell => OUTWARDS_SOURCE_HASKELL,
                Source::DebugFrame => OUTWARDS_SOURCE_DEBUG_FRAME,
                Source::Instructions => OUTWARDS_SOURCE_INSTRUCTIONS,
                Source::FramePointer => OUTWARDS_SOURCE_FRAME_POINTER,
            };
        }
        let is_trampoline = self.cursor.is_at_signal_trampoline(&mut self.process);
        Ok(outwards_frame::of(self.cursor.position(), is_trampoline))
    }
}

/// Sets up a cursor whose first frame is the function that makes this call. Returns 0 or an
/// error. All cursor calls are async-signal-safe.
#[unsafe(naked)]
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
    unsafe { Walk::begin(cursor, options, |_| Ok((caller.registers(), false))) }
}

/// Sets up a cursor for the frames that `outwards_trace_context` gives.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn outwards_cursor_init_context(
    cursor: *mut outwards_cursor,
    context: *const c_void,
    options: *const outwards_walk_options,
) -> c_int {
    // SAFETY: the client's promises.
    unsafe {
        Walk::begin(cursor, options, |options| {
            required(context.cast::<u8>())?;
            Ok((host::context_registers(context), options.starts_exact()))
        })
    }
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
    unsafe {
        Walk::begin(cursor, options, |options| {
            require_this_process(space)?;
            Ok((required(registers)?.to_start()?, options.starts_exact()))
        })
    }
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
        let (walk, frame) = unsafe { (Walk::of(cursor)?, output(frame)?) };
        frame.write(walk.next()?);
        Ok(OUTWARDS_OK)
    })
}

/// Returns the current frame's stack pointer, or 0 for a cursor that is not set up.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn outwards_cursor_stack_pointer(cursor: *mut outwards_cursor) -> u64 {
    // SAFETY: the client's promise.
    unsafe { Walk::of(cursor) }.map_or(0, |walk| walk.cursor.position().sp)
}

/// Returns what led from the frame before to the current one (`OUTWARDS_SOURCE_`), or an error.
/// Later versions may add sources.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn outwards_cursor_source(cursor: *mut outwards_cursor) -> c_int {
    // SAFETY: the client's promise.
    status::of(|| Ok(unsafe { Walk::of(cursor) }?.source))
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
        let (walk, registers) = unsafe { (Walk::of(cursor)?, output(registers)?) };
        let frame = walk.cursor.frame(&mut walk.process);
        let wanted = if frame.is_exact {
            !0
        } else {
            Host::PRESERVED | 1 << Host::IP | 1 << Host::SP
        };
        registers.write(outwards_registers::new(&frame.registers, wanted));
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
        OUTWARDS_SOURCE_INSTRUCTIONS => c"instructions",
        OUTWARDS_SOURCE_FRAME_POINTER => c"frame pointer",
        OUTWARDS_SOURCE_HASKELL => c"Haskell frame",
        _ => c"unknown source",
    };
    name.as_ptr()
}
