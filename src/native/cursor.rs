//! A walk one frame at a time, which shows how each was found.

use super::arguments::{output, required};
use super::frame::outwards_frame;
use super::registers::outwards_registers;
use super::sample::outwards_sample;
use super::space::outwards_space;
use super::status::{self, OUTWARDS_ERROR_ARGUMENT, OUTWARDS_OK};
use super::trace::{HERE, Options, outwards_walk_options};
use core::ffi::{c_char, c_int, c_void};
use core::mem::MaybeUninit;
use outwards::internals::arch::host::{Caller, with_caller};
use outwards::internals::arch::naked;
use outwards::{Cursor, Frame, FrameSource};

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
/// The table of code that Go compiled.
pub const OUTWARDS_SOURCE_GO: c_int = 9;

/// A walk in progress. It holds no resource, and a copy goes on from the same place. It is valid
/// while the frames that it has yet to reach are, and while its space is unchanged.
#[repr(C)]
pub struct outwards_cursor {
    pub opaque: [u64; 256],
}

/// What an `outwards_cursor` holds.
#[repr(C)]
struct Stored<'a> {
    /// Tells a cursor that was set up from one that was not.
    mark: u64,
    cursor: MaybeUninit<Cursor<'a>>,
}

const MARK: u64 = u64::from_be_bytes(*b"outwards");
const _: () = assert!(size_of::<Stored>() <= size_of::<outwards_cursor>());

impl outwards_cursor {
    /// # Safety
    /// `place` must be null or writable, and what the cursor borrows must outlast its use.
    #[inline]
    unsafe fn set_up<'a>(
        place: *mut Self,
        make: impl FnOnce() -> Result<Cursor<'a>, c_int>,
    ) -> c_int {
        status::of(|| {
            // SAFETY: the caller's promise. With its mark, the place is a valid `Stored`.
            let stored = unsafe {
                output(place.cast::<u64>())?.write(0);
                &mut *place.cast::<Stored>()
            };
            stored.cursor.write(make()?);
            stored.mark = MARK;
            Ok(OUTWARDS_OK)
        })
    }

    /// # Safety
    /// `place` must be null or valid, with its space and its stack, while the result is in use.
    unsafe fn open<'a>(place: *mut Self) -> Result<&'a mut Cursor<'a>, c_int> {
        // SAFETY: the caller's promise; only `set_up` writes the mark.
        unsafe {
            let stored = place
                .cast::<Stored>()
                .as_mut()
                .filter(|stored| stored.mark == MARK);
            Ok(stored
                .ok_or(OUTWARDS_ERROR_ARGUMENT)?
                .cursor
                .assume_init_mut())
        }
    }
}

fn source_number(source: FrameSource) -> c_int {
    match source {
        FrameSource::SignalFrame => OUTWARDS_SOURCE_SIGNAL_FRAME,
        FrameSource::Registered => OUTWARDS_SOURCE_REGISTERED,
        FrameSource::EhFrame => OUTWARDS_SOURCE_EH_FRAME,
        FrameSource::Haskell => OUTWARDS_SOURCE_HASKELL,
        FrameSource::DebugFrame => OUTWARDS_SOURCE_DEBUG_FRAME,
        FrameSource::ArmExidx => OUTWARDS_SOURCE_ARM_EXIDX,
        FrameSource::Go => OUTWARDS_SOURCE_GO,
        FrameSource::Instructions => OUTWARDS_SOURCE_INSTRUCTIONS,
        FrameSource::FramePointer => OUTWARDS_SOURCE_FRAME_POINTER,
        _ => OUTWARDS_SOURCE_START,
    }
}

naked! {
    /// Sets up a cursor whose first frame is the function that makes this call. Returns 0 or an
    /// error. All calls on a cursor of this process are async-signal-safe.
    #[unsafe(no_mangle)]
    pub unsafe extern "C" fn outwards_cursor_init(
        cursor: *mut outwards_cursor,
        options: *const outwards_walk_options,
    ) -> c_int {
        with_caller!(begin_at_caller)
    }
}

unsafe extern "C" fn begin_at_caller(
    caller: &Caller,
    cursor: *mut outwards_cursor,
    options: *const outwards_walk_options,
) -> c_int {
    // SAFETY: the client's promises.
    unsafe {
        outwards_cursor::set_up(cursor, || {
            Ok(HERE.cursor_at_caller(caller, &Options::read(options, false)?.walk))
        })
    }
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
        outwards_cursor::set_up(cursor, || {
            let options = Options::read(options, false)?;
            required(context.cast::<u8>())?;
            Ok(HERE.cursor_at_context(context, &options.walk))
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
        outwards_cursor::set_up(cursor, || {
            let options = Options::read(options, !space.is_null())?;
            let registers = required(registers.cast())?;
            let made = match space.as_ref() {
                None => HERE.cursor(registers, &options.walk),
                Some(space) => space.0.cursor(options.start(registers), &options.walk),
            };
            made.map_err(status::of_error)
        })
    }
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
    unsafe {
        outwards_cursor::set_up(cursor, || {
            let (options, start) = (
                Options::read(options, false)?,
                outwards_sample::read(sample)?,
            );
            required(space)?
                .0
                .cursor(start, &options.walk)
                .map_err(status::of_error)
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
        let (walk, frame) = unsafe {
            (
                outwards_cursor::open(cursor)?,
                output(frame.cast::<Frame>())?,
            )
        };
        frame.write(walk.next_frame().map_err(status::of_end)?);
        Ok(OUTWARDS_OK)
    })
}

/// Returns the current frame's stack pointer, or 0 for a cursor that is not set up.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn outwards_cursor_stack_pointer(cursor: *mut outwards_cursor) -> u64 {
    // SAFETY: the client's promise.
    unsafe { outwards_cursor::open(cursor) }.map_or(0, |walk| walk.stack_pointer())
}

/// Returns what led from the frame before to the current one (`OUTWARDS_SOURCE_`), or an error.
/// Later versions may add sources.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn outwards_cursor_source(cursor: *mut outwards_cursor) -> c_int {
    // SAFETY: the client's promise.
    let source = unsafe { outwards_cursor::open(cursor) }.map(|walk| walk.source());
    status::of(|| source.map(source_number))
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
        let (walk, registers) = unsafe { (outwards_cursor::open(cursor)?, output(registers)?) };
        registers.write(walk.registers().into());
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
        OUTWARDS_SOURCE_GO => c"Go's table",
        _ => c"unknown source",
    };
    name.as_ptr()
}
