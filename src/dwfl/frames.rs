//! A walk that hands each frame to the client.

use super::GO_ON;
use super::error::Error;
use super::handle::{Handle, Pointer, export, give};
use super::inferior::Inferior;
use super::registers;
use super::spaces::{ClientMemory, LocalSpace, RemoteSpace};
use core::cell::UnsafeCell;
use core::ffi::{c_int, c_uint};
use core::ptr::null_mut;
use outwards::Registers;
use outwards::internals::arch::{Arch, Host, Processor, with_arch};
use outwards::internals::space::Space;
use outwards::internals::unwind::{AnyCursor, Cursor};

pub type Callback = unsafe extern "C" fn(frame: Pointer, argument: Pointer) -> c_int;

#[derive(Clone, Copy)]
pub struct VisitFrame(Callback, Pointer);

impl VisitFrame {
    pub fn new(callback: Option<Callback>, argument: Pointer) -> Option<Self> {
        let visit = callback.map(|callback| Self(callback, argument));
        visit.or_else(|| Error::BadArgument.set())
    }
}

/// A `Dwfl_Frame`.
pub struct Frame {
    thread: Pointer,
    address: u64,
    /// Whether `address` is an instruction that was about to run, or a signal trampoline.
    is_activation: bool,
    register_count: u32,
    /// It outlives the frame, and nothing else uses it while the client has that.
    unwinding: *mut Unwinding<dyn Space>,
}

struct Unwinding<S: ?Sized> {
    cursor: AnyCursor,
    space: S,
}

impl Frame {
    fn register(&self, number: u32) -> Result<u64, Error> {
        if number >= self.register_count {
            return Err(Error::BadRegister);
        }
        // SAFETY: see `unwinding`.
        let Unwinding { cursor, space } = unsafe { &mut *self.unwinding };
        cursor
            .register(space, number as u16)
            .ok_or(Error::UnknownRegister)
    }
}

/// Gives 0 after the outermost frame, the callback's result if that ends the walk, and otherwise
/// `None`. Without `memory`, the process itself is read.
pub fn walk(
    inferior: &Inferior,
    thread: Pointer,
    (processor, initial): &(Processor, Registers),
    memory: Option<ClientMemory>,
    visit: VisitFrame,
) -> Option<c_int> {
    if let Some(memory) = memory.filter(|_| inferior.is_own.get()) {
        return walk_in::<Host>(thread, initial, LocalSpace::new(memory), visit);
    }
    let space = RemoteSpace::new(inferior, *processor, memory);
    with_arch!(*processor, |A| walk_in::<A>(thread, initial, space, visit))?
}

#[inline(never)]
fn walk_in<A: Arch>(
    thread: Pointer,
    initial: &Registers,
    space: impl Space,
    VisitFrame(callback, argument): VisitFrame,
) -> Option<c_int>
where
    AnyCursor: From<Cursor<A>>,
{
    let first = registers::first_frame::<A>(initial);
    let first = first.or_else(|| Error::UnknownRegister.set())?;
    let cursor = Cursor::new(first).into();
    let unwinding = UnsafeCell::new(Unwinding { cursor, space });
    // SAFETY: only the lifetime changes, and no frame outlives this function.
    let erased = unsafe {
        core::mem::transmute::<*mut Unwinding<dyn Space + '_>, *mut Unwinding<dyn Space>>(
            unwinding.get(),
        )
    };
    let mut is_first = true;
    loop {
        // SAFETY: the client has no frame at this point.
        let Unwinding { cursor, space } = unsafe { &mut *unwinding.get() };
        let cursor = cursor.downcast::<A>()?;
        if !core::mem::take(&mut is_first)
            && let Err(end) = cursor.step(space)
        {
            return Error::of_end(end).map_or(Some(0), Error::set);
        }
        let here = cursor.position();
        let frame = Handle::new(Frame {
            thread,
            address: here.ip,
            is_activation: here.is_exact || cursor.is_at_signal_trampoline(space),
            register_count: registers::count::<A>(),
            unwinding: erased,
        });
        // SAFETY: the client gives a function that takes this argument.
        match unsafe { callback(frame.pointer(), argument) } {
            GO_ON => {}
            result => return Some(result),
        }
    }
}

export!(fn dwfl_frame_pc(frame: Frame, address: *mut u64, is_activation: *mut bool) -> bool, or false, {
    // SAFETY: the client gives a place for each result, or null.
    unsafe {
        give(address, || frame.address);
        give(is_activation, || frame.is_activation);
    }
    true
});

export!(fn dwfl_frame_reg(frame: Frame, number: c_uint, value: *mut u64) -> c_int, or -1, {
    match frame.register(number) {
        Ok(known) => {
            // SAFETY: the client gives a place for the value, or null.
            unsafe { give(value, || known) };
            0
        }
        Err(error @ Error::UnknownRegister) => error.set().unwrap_or(1),
        Err(error) => error.set().unwrap_or(-1),
    }
});

export!(fn dwfl_frame_thread(frame: Frame) -> Pointer, or null_mut(), {
    frame.thread
});
