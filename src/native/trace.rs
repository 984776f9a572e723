//! Whole traces into an array.

use super::arguments::{items, output, required, sized};
use super::frame::outwards_frame;
use super::registers::outwards_registers;
use super::sample::outwards_sample;
use super::space::outwards_space;
use super::status::{self, OUTWARDS_ERROR_ARGUMENT, OUTWARDS_ERROR_UNSUPPORTED};
use crate::buffer::buffer;
use core::ffi::{c_int, c_void};
use core::mem::MaybeUninit;
use outwards::internals::arch::host::{Caller, with_caller};
use outwards::internals::arch::naked;
use outwards::internals::unwind::start;
use outwards::{End, Error, Frame, Registers, Start, ThisProcess, WalkOptions};

/// The libraries' allocator is async-signal-safe.
pub(super) const HERE: ThisProcess = ThisProcess::ALLOCATING;

/// The instruction pointer of the given context or registers is a return address, as after
/// `getcontext` or in a parked coroutine, and not an interrupted instruction.
pub const OUTWARDS_WALK_FROM_RETURN_ADDRESS: u64 = 1;

/// How to walk. Set `size` and leave zero what you do not need. NULL stands for all zeros.
#[repr(C)]
pub struct outwards_walk_options {
    /// `sizeof(outwards_walk_options)`
    pub size: usize,
    /// How many of the innermost frames to leave out.
    pub skip: usize,
    /// `OUTWARDS_WALK_` bits.
    pub flags: u64,
    /// The lowest stack address that may be read.
    pub stack_start: u64,
    /// One past the highest stack address that may be read, or 0 for no limit.
    pub stack_end: u64,
    /// With registers of another process: a copy of its memory from `stack_start` up to
    /// `stack_end`. Otherwise NULL.
    pub stack_copy: *const c_void,
    /// For another process: when the stack was sampled, in nanoseconds of `CLOCK_MONOTONIC`, or 0 for
    /// now. It tells which of a jitdump's functions was at an address.
    pub time: u64,
}

/// What an `outwards_walk_options` says.
pub(super) struct Options<'a> {
    pub walk: WalkOptions,
    stack_copy: &'a [u8],
}

impl<'a> Options<'a> {
    /// # Safety
    /// `options` must be null or as large as it says, and its copy of the stack valid for `'a`.
    #[inline]
    pub unsafe fn read(
        options: *const outwards_walk_options,
        takes_copy: bool,
    ) -> Result<Self, c_int> {
        // SAFETY: the caller's promise; all fields are integers or pointers.
        let given = unsafe { sized(options) }?;
        let has_copy = !given.stack_copy.is_null();
        let end = if given.stack_end == 0 {
            u64::MAX
        } else {
            given.stack_end
        };
        if has_copy && (!takes_copy || given.stack_end == 0) || given.stack_start > end {
            return Err(OUTWARDS_ERROR_ARGUMENT);
        }
        if given.flags & !OUTWARDS_WALK_FROM_RETURN_ADDRESS != 0 {
            return Err(OUTWARDS_ERROR_UNSUPPORTED);
        }
        let mut walk = WalkOptions::default();
        (walk.skip, walk.stack) = (given.skip, given.stack_start..end);
        walk.is_from_return_address = given.flags != 0;
        walk.time = given.time;
        let size = usize::try_from(if has_copy { end - given.stack_start } else { 0 });
        // SAFETY: the caller's promise.
        let stack_copy = unsafe { items(given.stack_copy.cast(), size.unwrap_or(usize::MAX)) }?;
        Ok(Self { walk, stack_copy })
    }

    pub fn start(&self, registers: &'a Registers) -> Start<'a> {
        Start::CopiedStack {
            registers,
            address: self.walk.stack.start,
            bytes: self.stack_copy,
        }
    }
}

/// The arguments that all of these calls share.
struct Request<'a> {
    options: Options<'a>,
    frames: &'a mut [MaybeUninit<Frame>],
    count: &'a mut usize,
}

impl Request<'_> {
    /// # Safety
    /// The pointers must be null or as the exported functions describe.
    #[inline]
    unsafe fn new(
        options: *const outwards_walk_options,
        takes_copy: bool,
        frames: *mut outwards_frame,
        capacity: usize,
        count: *mut usize,
    ) -> Result<Self, c_int> {
        // SAFETY: the caller's promise.
        unsafe {
            let count = output(count)?.write(0);
            if frames.is_null() && capacity > 0 {
                return Err(OUTWARDS_ERROR_ARGUMENT);
            }
            Ok(Self {
                options: Options::read(options, takes_copy)?,
                frames: buffer(frames.cast(), capacity),
                count,
            })
        }
    }

    #[inline]
    fn answer(
        &mut self,
        walk: impl FnOnce(&WalkOptions, &mut [MaybeUninit<Frame>]) -> Result<(usize, End), Error>,
    ) -> Result<c_int, c_int> {
        let (count, end) = walk(&self.options.walk, self.frames).map_err(status::of_error)?;
        *self.count = count;
        Ok(status::of_end(end))
    }
}

naked! {
    /// Stores up to `capacity` frames of the calling thread, innermost first, and their number in
    /// `*count`. The first is the function that makes this call. Returns why the walk ended
    /// (`OUTWARDS_END_`), or an error. Async-signal-safe, the first call included.
    #[unsafe(no_mangle)]
    pub unsafe extern "C" fn outwards_trace(
        options: *const outwards_walk_options,
        frames: *mut outwards_frame,
        capacity: usize,
        count: *mut usize,
    ) -> c_int {
        with_caller!(trace_caller)
    }
}

unsafe extern "C" fn trace_caller(
    caller: &Caller,
    options: *const outwards_walk_options,
    frames: *mut outwards_frame,
    capacity: usize,
    count: *mut usize,
) -> c_int {
    status::of(|| {
        // SAFETY: the client's promises.
        let mut request = unsafe { Request::new(options, false, frames, capacity, count) }?;
        request
            .answer(|options, room| Ok(HERE.fill(&mut start::from_caller(caller), options, room)))
    })
}

/// Like `outwards_trace`, from the `ucontext_t` that a signal handler gets as its third argument.
/// The first frame is the interrupted instruction.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn outwards_trace_context(
    context: *const c_void,
    options: *const outwards_walk_options,
    frames: *mut outwards_frame,
    capacity: usize,
    count: *mut usize,
) -> c_int {
    // SAFETY: the client's promises.
    status::of(|| unsafe {
        let mut request = Request::new(options, false, frames, capacity, count)?;
        required(context.cast::<u8>())?;
        let trace = &mut start::from_context(context, !request.options.walk.is_from_return_address);
        request.answer(|options, room| Ok(HERE.fill(trace, options, room)))
    })
}

/// Like `outwards_trace`, from the registers that the caller knows: the instruction pointer and
/// the stack pointer at least, and best also the frame pointer and the link register. The stack
/// must not change during the call; the options can bound it. In a space without memory of
/// its own, they also give a copy of it.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn outwards_trace_registers(
    space: *const outwards_space,
    registers: *const outwards_registers,
    options: *const outwards_walk_options,
    frames: *mut outwards_frame,
    capacity: usize,
    count: *mut usize,
) -> c_int {
    // SAFETY: the client's promises.
    status::of(|| unsafe {
        let mut request = Request::new(options, !space.is_null(), frames, capacity, count)?;
        let registers = required(registers.cast())?;
        let start = request.options.start(registers);
        request.answer(|options, room| match space.as_ref() {
            Some(space) => space.0.trace_uninit(&start, options, room),
            None => HERE.fill_from_registers(registers, options, room),
        })
    })
}

/// Like `outwards_trace`, for a sample of the process whose mappings `space` has. The first frame is
/// the sampled instruction. Any number of threads may do this at once.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn outwards_trace_sample(
    space: *const outwards_space,
    sample: *const outwards_sample,
    options: *const outwards_walk_options,
    frames: *mut outwards_frame,
    capacity: usize,
    count: *mut usize,
) -> c_int {
    // SAFETY: the client's promises.
    status::of(|| unsafe {
        let mut request = Request::new(options, false, frames, capacity, count)?;
        let (start, space) = (outwards_sample::read(sample)?, required(space)?);
        request.answer(|options, room| space.0.trace_uninit(&start, options, room))
    })
}
