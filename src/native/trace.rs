//! Whole traces into an array.

use super::arguments::{output, required, sized};
use super::frame::outwards_frame;
use super::registers::outwards_registers;
use super::sample::{Start, outwards_sample};
use super::space::outwards_space;
use super::status::{
    self, OUTWARDS_ERROR_ARCH, OUTWARDS_ERROR_ARGUMENT, OUTWARDS_ERROR_UNSUPPORTED,
};
use crate::arch::host::{Caller, with_caller};
use crate::arch::{Arch, Host, Registers, with_arch};
use crate::space::{Local, Space};
use crate::start;
use crate::unwind::{Frame, Trace};
use core::ffi::{c_int, c_void};
use core::mem::MaybeUninit;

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
}

impl outwards_walk_options {
    /// # Safety
    /// `options` must be null or as large as it says.
    #[inline]
    pub(super) unsafe fn read(options: *const Self, takes_copy: bool) -> Result<Self, c_int> {
        // SAFETY: the caller's promise; all fields are integers or pointers.
        let mut options = unsafe { sized(options) }?;
        if !options.stack_copy.is_null() && (!takes_copy || options.stack_end == 0) {
            return Err(OUTWARDS_ERROR_ARGUMENT);
        }
        if options.stack_end == 0 {
            options.stack_end = u64::MAX;
        }
        if options.flags & !OUTWARDS_WALK_FROM_RETURN_ADDRESS != 0 {
            return Err(OUTWARDS_ERROR_UNSUPPORTED);
        }
        if options.stack_start > options.stack_end {
            Err(OUTWARDS_ERROR_ARGUMENT)
        } else {
            Ok(options)
        }
    }

    #[inline]
    pub(super) fn starts_exact(&self) -> bool {
        self.flags & OUTWARDS_WALK_FROM_RETURN_ADDRESS == 0
    }

    #[inline]
    pub(super) fn this_process(&self) -> Local {
        Local::within(self.stack_start, self.stack_end)
    }
}

/// The arguments that all of these calls share.
struct Request<'a> {
    options: outwards_walk_options,
    frames: &'a mut [MaybeUninit<outwards_frame>],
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
                options: outwards_walk_options::read(options, takes_copy)?,
                frames: start::buffer(frames, capacity),
                count,
            })
        }
    }

    #[inline]
    fn answer<A: Arch>(
        &mut self,
        space: &mut impl Space,
        trace: &mut Trace<A, impl Fn() -> Registers<A>>,
    ) -> c_int {
        *self.count = trace.fill_after(space, self.options.skip, self.frames);
        status::of_end(trace.end())
    }

    #[inline]
    fn answer_here(&mut self, trace: &mut Trace<Host, impl Fn() -> Registers<Host>>) -> c_int {
        let mut process = self.options.this_process();
        let end = self.answer(&mut process, trace);
        if let Some(mut id_at) = process.load_ids() {
            // SAFETY: the walk has stored that many.
            let stored = unsafe { self.frames[..*self.count].assume_init_mut() };
            stored
                .iter_mut()
                .for_each(|frame| frame.remember_load(&mut id_at));
        }
        end
    }

    #[inline]
    fn answer_elsewhere(&mut self, start: &Start) -> Result<c_int, c_int> {
        with_arch!(start.processor, |A| self.answer_as::<A>(start)).ok_or(OUTWARDS_ERROR_ARCH)?
    }

    #[inline(never)]
    fn answer_as<A: Arch>(&mut self, start: &Start) -> Result<c_int, c_int> {
        let (first, mut view) = start.begin::<A>(&self.options)?;
        let mut trace = Trace::<A, _>::new(first, || start.registers());
        self.answer(&mut view, &mut trace);
        Ok(status::of_end(
            trace.end().in_snapshot(&mut view, trace.position()),
        ))
    }
}

/// Stores up to `capacity` frames of the calling thread, innermost first, and their number in
/// `*count`. The first is the function that makes this call. Returns why the walk ended
/// (`OUTWARDS_END_`), or an error. Async-signal-safe, the first call included.
#[unsafe(naked)]
#[cfg_attr(target_abi = "elfv1", unsafe(link_section = ".opd,\"aw\" #"))]
#[unsafe(no_mangle)]
pub unsafe extern "C" fn outwards_trace(
    options: *const outwards_walk_options,
    frames: *mut outwards_frame,
    capacity: usize,
    count: *mut usize,
) -> c_int {
    with_caller!(trace_caller)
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
        Ok(request.answer_here(&mut start::from_caller(caller)))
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
        let trace = &mut start::from_context(context, request.options.starts_exact());
        Ok(request.answer_here(trace))
    })
}

/// Like `outwards_trace`, from the registers that the caller knows: the instruction pointer and
/// the stack pointer at least, and best also the frame pointer and the link register. The stack
/// must not change during the call; the options can bound it. In a space that is not a core file,
/// they also give a copy of it.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn outwards_trace_registers(
    space: *const outwards_space,
    registers: *const outwards_registers,
    options: *const outwards_walk_options,
    frames: *mut outwards_frame,
    capacity: usize,
    count: *mut usize,
) -> c_int {
    status::of(|| {
        // SAFETY: the client's promises.
        let (mut request, registers) = unsafe {
            (
                Request::new(options, !space.is_null(), frames, capacity, count)?,
                required(registers)?,
            )
        };
        // SAFETY: the client's promises.
        unsafe {
            if let Some(space) = space.as_ref() {
                let start = Start::of_registers(space, registers, &request.options)?;
                return request.answer_elsewhere(&start);
            }
        }
        let registers = registers.to_start::<Host>()?;
        let start = Frame::new(registers, request.options.starts_exact()).position();
        Ok(request.answer_here(&mut Trace::new(start, || registers)))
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
        request.answer_elsewhere(&Start::of_sample(space, sample)?)
    })
}
