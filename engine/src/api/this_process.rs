//! Walks of this process.

use super::frame::as_room;
use super::{Cursor, Frame, Locations, Registers, WalkOptions};
use crate::arch::host::{self, Caller, with_caller};
use crate::arch::{self, Host, naked};
use crate::error::Error;
use crate::space::generated::interpreters::{self, InterpretedFrames};
use crate::space::{Local, local};
use crate::unwind::{self, End, Trace, start};
use core::ffi::c_void;
use core::mem::MaybeUninit;

/// The address space of this process, made ready for walks from signal handlers.
///
/// Each of its walks is async-signal-safe, the first included, and notices `dlopen` and `dlclose`
/// by itself. None does more than a few milliseconds of work on code that has no unwind tables.
///
/// ```
/// use outwards::{End, Frame, ThisProcess};
///
/// let process = ThisProcess::new();
/// let mut frames = [Frame::default(); 64];
/// let (count, end) = process.trace(&Default::default(), &mut frames); // in a handler
/// assert_eq!(end, End::Outermost);
///
/// let mut locations = frames[..count].iter().flat_map(|&frame| process.lookup(frame)); // later
/// assert!(locations.any(|location| location.function == Some(c"main")));
/// ```
#[derive(Clone, Copy, Debug)]
pub struct ThisProcess {
    may_allocate: bool,
}

impl ThisProcess {
    /// For programs whose global allocator is async-signal-safe, and for calls that need not be.
    #[doc(hidden)]
    pub const ALLOCATING: Self = Self { may_allocate: true };

    /// Lists the loaded modules, and reads those of their unwind tables that are not in memory. This
    /// allocates and takes the loader's lock, so call it before any handler needs the result.
    ///
    /// A module that is loaded later and has only `.debug_frame` is unwound by its instructions, until
    /// this is called again.
    pub fn new() -> Self {
        local::finish_set_up();
        local::loaded_modules()
            .iter()
            .flatten()
            .for_each(unwind::dwarf::index_tables);
        Self {
            may_allocate: false,
        }
    }

    /// Stores the calling thread's frames, innermost first, from the function that makes this call.
    /// Gives their number, and why the walk ended.
    #[inline(always)]
    pub fn trace(self, options: &WalkOptions, frames: &mut [Frame]) -> (usize, End) {
        let walk =
            |caller: &Caller| self.fill(&mut start::from_caller(caller), options, as_room(frames));
        at_caller(walk).unwrap_or((0, End::NoRule))
    }

    /// Like [`Self::trace`], from the interrupted instruction.
    ///
    /// # Safety
    /// `context` must be the `ucontext_t` that a signal handler got as its third argument, or one of
    /// `getcontext`, and the frames that it leads to must not change during the call.
    #[inline]
    pub unsafe fn trace_context(
        self,
        context: *const c_void,
        options: &WalkOptions,
        frames: &mut [Frame],
    ) -> (usize, End) {
        // SAFETY: the caller's promise.
        let trace = &mut unsafe { start::from_context(context, !options.is_from_return_address) };
        self.fill(trace, options, as_room(frames))
    }

    /// A walk from a frame whose registers are known, such as that of a parked coroutine.
    ///
    /// # Errors
    /// [`Error::MissingRegister`]
    ///
    /// # Safety
    /// While the cursor is in use, the memory that the registers lead to must not be changed or unmapped.
    pub unsafe fn cursor(
        self,
        registers: &Registers,
        options: &WalkOptions,
    ) -> Result<Cursor<'static>, Error> {
        let first = unwind::Frame::new(registers.to_start()?, !options.is_from_return_address);
        Ok(Cursor::here(self.view(options), first, options))
    }

    /// Like [`Self::cursor`], from a `ucontext_t`.
    ///
    /// # Safety
    /// As for [`Self::trace_context`], for as long as the cursor is in use.
    pub unsafe fn cursor_at_context(
        self,
        context: *const c_void,
        options: &WalkOptions,
    ) -> Cursor<'static> {
        // SAFETY: the caller's promise.
        let registers = unsafe { host::context_registers(context) };
        let first = unwind::Frame::new(registers, !options.is_from_return_address);
        Cursor::here(self.view(options), first, options)
    }

    /// The functions that are active in a frame. This allocates when it reads a file.
    #[inline]
    pub fn lookup(self, frame: Frame) -> Locations<'static> {
        Locations::new(None, frame)
    }

    #[inline]
    fn view(self, options: &WalkOptions) -> Local {
        Local::within(options.stack.start, options.stack.end).allocating_if(self.may_allocate)
    }
}

/// For entry points of the C libraries, whose buffers need not be initialised.
#[doc(hidden)]
impl ThisProcess {
    #[inline]
    pub fn fill(
        self,
        trace: &mut Trace<Host, impl Fn() -> arch::Registers<Host>>,
        options: &WalkOptions,
        room: &mut [MaybeUninit<Frame>],
    ) -> (usize, End) {
        fill_in(&mut self.view(options), trace, options.skip, room)
    }

    /// # Safety
    /// As for [`Self::cursor`].
    #[inline]
    pub unsafe fn fill_from_registers(
        self,
        registers: &Registers,
        options: &WalkOptions,
        room: &mut [MaybeUninit<Frame>],
    ) -> Result<(usize, End), Error> {
        let registers = registers.to_start::<Host>()?;
        let first = unwind::Frame::new(registers, !options.is_from_return_address).position();
        Ok(self.fill(&mut Trace::new(first, || registers), options, room))
    }

    /// # Safety
    /// The caller's frame must outlast the use of the cursor.
    pub unsafe fn cursor_at_caller(
        self,
        caller: &Caller,
        options: &WalkOptions,
    ) -> Cursor<'static> {
        Cursor::here(
            self.view(options),
            unwind::Frame::new(caller.registers(), false),
            options,
        )
    }
}

#[inline]
pub(super) fn fill_in(
    view: &mut Local,
    trace: &mut Trace<Host, impl Fn() -> arch::Registers<Host>>,
    skip: usize,
    room: &mut [MaybeUninit<Frame>],
) -> (usize, End) {
    let (count, end) = match interpreters::are_any() {
        false => (trace.fill_after(view, skip, room), trace.end()),
        true => fill_with_interpreters(view, trace, skip, room),
    };
    if let Some(mut id_at) = view.load_ids() {
        // SAFETY: the walk has stored that many.
        let stored = unsafe { room[..count].assume_init_mut() };
        stored
            .iter_mut()
            .for_each(|frame| frame.remember_load(&mut id_at));
    }
    (count, end)
}

/// Goes one frame at a time, to learn each one's part of the stack.
#[cold]
#[inline(never)]
fn fill_with_interpreters(
    view: &mut Local,
    trace: &mut Trace<Host, impl Fn() -> arch::Registers<Host>>,
    skip: usize,
    room: &mut [MaybeUninit<Frame>],
) -> (usize, End) {
    let (mut interpreted, mut seen) = (InterpretedFrames::new(0), 0usize);
    let mut store = |frame: Frame| {
        let place = seen.checked_sub(skip).map(|index| room.get_mut(index));
        let fits = place.is_none_or(|place| place.map(|place| place.write(frame)).is_some());
        seen += usize::from(fits);
        fits
    };
    let end = loop {
        let (sp, mut native) = (trace.position().sp, [Frame::default()]);
        if trace.fill_after(view, 0, as_room(&mut native)) == 0 {
            break trace.end();
        }
        let ([frame], stack) = (native, [sp, trace.position().sp]);
        if !frame.is_signal_trampoline() {
            let accept = &mut |address| store(Frame::interpreted(address));
            interpreted.visit(frame.address(), frame.is_exact(), stack, accept);
        }
        if !store(frame) {
            break End::BufferFull;
        }
    };
    (seen.saturating_sub(skip), end)
}

/// Runs `job` with the registers of the function that this is inlined into.
#[inline(always)]
pub(super) fn at_caller<R>(job: impl FnOnce(&Caller) -> R) -> Option<R> {
    type Job<'a> = &'a mut dyn FnMut(&Caller);

    naked! {
        extern "C" fn save_registers(job: &mut Job) {
            with_caller!(run)
        }
    }

    extern "C" fn run(caller: &Caller, job: &mut Job) {
        job(caller);
    }

    let (mut job, mut result) = (Some(job), None);
    let mut job: Job = &mut |caller| result = job.take().map(|job| job(caller));
    save_registers(&mut job);
    result
}
