//! A walk that hands each frame to the client.

use super::GO_ON;
use super::error::Error;
use super::handle::{Handle, Pointer, export, give};
use super::inferior::Inferior;
use super::spaces::{ClientMemory, Foreign, Own};
use crate::arch::{Arch, Host, Processor, Registers, Slot, slots_in, with_arch};
use crate::space::Space;
use crate::space::foreign::Status;
use crate::sys::syscall::Errno;
use crate::unwind::{self, Cursor};
use core::cell::UnsafeCell;
use core::ffi::{c_int, c_uint};
use core::ptr::null_mut;
use libc::pid_t;
use object::elf;

/// Stands for the instruction pointer, which has no DWARF number on some processors.
pub const PC: c_int = -1;

pub type Callback = unsafe extern "C" fn(frame: Pointer, argument: Pointer) -> c_int;

#[derive(Clone, Copy)]
pub struct VisitFrame(Callback, Pointer);

impl VisitFrame {
    pub fn new(callback: Option<Callback>, argument: Pointer) -> Option<Self> {
        let visit = callback.map(|callback| Self(callback, argument));
        visit.or_else(|| Error::BadArgument.set())
    }
}

/// How many DWARF register numbers libdwfl accepts. Those without a slot are never known.
fn register_count<A: Arch>() -> u32 {
    match A::MACHINE {
        elf::EM_386 => 9,
        elf::EM_ARM => 16,
        elf::EM_X86_64 => 17,
        elf::EM_S390 => 32,
        elf::EM_RISCV => 66,
        elf::EM_AARCH64 => 97,
        _ => 145,
    }
}

/// The registers of a thread's first frame, by their slots.
pub struct Initial {
    processor: Processor,
    values: [u64; 64],
    known: u64,
}

impl Initial {
    pub fn new(processor: Processor) -> Self {
        Self {
            processor,
            values: [0; _],
            known: 0,
        }
    }

    pub fn of_stopped(thread: pid_t) -> Result<Self, Errno> {
        let status = Status::of_stopped(thread)?;
        let mut this = Self::new(status.processor());
        with_arch!(status.processor(), |A| {
            let registers = status.thread(thread).registers::<A>();
            for slot in slots_in(registers.known()) {
                this.put(slot, registers.get(slot).unwrap_or(0));
            }
        });
        Ok(this)
    }

    #[inline]
    fn put(&mut self, slot: Slot, value: u64) {
        if let Some(place) = self.values.get_mut(usize::from(slot)) {
            *place = value;
            self.known |= 1 << slot;
        }
    }

    /// Sets `count` registers by their DWARF numbers. `None` if some number is out of range.
    pub fn set(&mut self, first: c_int, count: u32, value: impl Fn(u32) -> u64) -> Option<()> {
        with_arch!(self.processor, |A| self.set_as::<A>(first, count, value))?
    }

    fn set_as<A: Arch>(
        &mut self,
        first: c_int,
        count: u32,
        value: impl Fn(u32) -> u64,
    ) -> Option<()> {
        if (first, count) == (PC, 1) {
            self.put(A::IP, value(0));
            return Some(());
        }
        let first = u32::try_from(first).ok()?;
        let end = first.checked_add(count)?;
        for number in first..end.min(register_count::<A>()) {
            if let Some(slot) = A::slot(number as u16) {
                self.put(slot, value(number - first));
            }
        }
        (end <= register_count::<A>()).then_some(())
    }

    /// Without an instruction pointer, the walk starts at the return address.
    fn frame<A: Arch>(&self) -> Option<unwind::Frame<A>> {
        let value = |slot: Slot| (slot, self.values[usize::from(slot) % self.values.len()]);
        let mut registers: Registers<A> = slots_in(self.known).map(value).collect();
        let ip = registers.get(A::IP).or_else(|| registers.get(A::LINK?))?;
        registers.set(A::IP, Some(A::code_address(ip)));
        Some(unwind::Frame::new(registers, true))
    }
}

/// A `Dwfl_Frame`.
pub struct Frame {
    thread: Pointer,
    address: u64,
    /// Whether `address` is an instruction that was about to run, or a signal trampoline.
    is_activation: bool,
    /// It outlives the frame, and nothing else uses it while the client has that.
    walk: *mut dyn Walk,
}

trait Walk {
    fn register(&mut self, number: u32) -> Result<u64, Error>;
}

impl<A: Arch, S: Space> Walk for (Cursor<A>, S) {
    fn register(&mut self, number: u32) -> Result<u64, Error> {
        if number >= register_count::<A>() {
            return Err(Error::BadRegister);
        }
        let (cursor, space) = self;
        let value = A::slot(number as u16).and_then(|slot| cursor.frame(space).registers.get(slot));
        value.ok_or(Error::UnknownRegister)
    }
}

/// Gives 0 after the outermost frame, the callback's result if that ends the walk, and otherwise
/// `None`. Without `memory`, the process itself is read.
pub fn walk(
    inferior: &Inferior,
    thread: Pointer,
    initial: &Initial,
    memory: Option<ClientMemory>,
    visit: VisitFrame,
) -> Option<c_int> {
    if let Some(memory) = memory.filter(|_| inferior.is_own.get()) {
        return walk_in::<Host>(thread, initial, Own::new(memory), visit);
    }
    let space = Foreign::new(inferior, initial.processor, memory);
    with_arch!(initial.processor, |A| walk_in::<A>(
        thread, initial, space, visit
    ))?
}

#[inline(never)]
fn walk_in<A: Arch>(
    thread: Pointer,
    initial: &Initial,
    space: impl Space,
    VisitFrame(callback, argument): VisitFrame,
) -> Option<c_int> {
    let first = initial.frame::<A>();
    let first = first.or_else(|| Error::UnknownRegister.set())?;
    let walk = UnsafeCell::new((Cursor::new(first), space));
    // SAFETY: only the lifetime changes, and no frame outlives this function.
    let erased = unsafe {
        core::mem::transmute::<*mut (dyn Walk + '_), *mut (dyn Walk + 'static)>(walk.get())
    };
    let mut is_first = true;
    loop {
        // SAFETY: the client has no frame at this point.
        let (cursor, space) = unsafe { &mut *walk.get() };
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
            walk: erased,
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
    // SAFETY: see `Frame::walk`.
    match unsafe { &mut *frame.walk }.register(number) {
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
