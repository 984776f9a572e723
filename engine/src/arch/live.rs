//! The live registers of this process's threads, from what the host's module says of them.

use super::{Arch, Block, Host, Registers, Slot, host};
use core::ffi::c_void;

/// The registers of the function that called the library, just below that function's frame.
///
/// The host's `with_caller!(target)` leaves them there. It is the body of a naked function of up
/// to four word-sized arguments, and calls the `extern "C"` function `target` with a `&Caller` and
/// then those arguments, so that a walk starts in the client's frame and not in ours.
#[repr(C)]
pub struct Caller {
    saved: [usize; host::CALLER_SLOTS.len()],
    return_address: usize,
}

impl Caller {
    #[inline]
    pub fn ip(&self) -> u64 {
        Host::code_address(self.return_address as u64)
    }

    #[inline]
    pub fn sp(&self) -> u64 {
        core::ptr::from_ref(self).wrapping_add(1) as u64
    }

    #[inline]
    pub fn fp(&self) -> u64 {
        const INDEX: usize = {
            let mut index = 0;
            while host::CALLER_SLOTS[index] != Host::FP {
                index += 1;
            }
            index
        };
        self.saved[INDEX] as u64
    }

    /// The values of the host's `CALLER_SLOTS`.
    #[inline(always)]
    pub fn saved(&self) -> &[usize] {
        &self.saved
    }

    pub fn registers(&self) -> Registers<Host> {
        let link = Host::LINK.map(|slot| (slot, self.return_address as u64));
        host::CALLER_SLOTS
            .into_iter()
            .zip(self.saved.map(|value| value as u64))
            .chain([(Host::IP, self.ip()), (Host::SP, self.sp())])
            .chain(link)
            .collect()
    }
}

/// # Safety
/// `context` must point to a `ucontext_t`, as far as its general registers.
#[inline]
pub unsafe fn context_registers(context: *const c_void) -> Registers<Host> {
    // SAFETY: the caller's promise.
    let block = unsafe { context_block(context) };
    // SAFETY: as above.
    let read = |offset: u16| unsafe { block.byte_add(offset.into()).read_unaligned() };
    let mut registers: Registers<Host> = (0..)
        .zip(Host::SIGNAL_FRAMES[0].saved_at)
        .map(|(slot, &offset)| (slot, read(offset) as u64))
        .collect();
    registers.set(Host::IP, registers.get(Host::IP).map(Host::code_address));
    registers
}

/// Where a `ucontext_t` has a register, if it holds it itself.
pub fn context_offset(slot: Slot) -> Option<usize> {
    let Block::At(start) = host::CONTEXT_REGISTERS else {
        return None;
    };
    let offset = Host::SIGNAL_FRAMES[0].saved_at.get(usize::from(slot))?;
    Some((start + offset).into())
}

/// Where the `ucontext_t` at `context` has a register.
///
/// # Safety
/// As for [`context_registers`].
pub unsafe fn context_place(context: *const c_void, slot: Slot) -> Option<*mut usize> {
    let &offset = Host::SIGNAL_FRAMES[0].saved_at.get(usize::from(slot))?;
    // SAFETY: the caller's promise.
    Some(unsafe { context_block(context) }.wrapping_byte_add(offset.into()))
}

#[inline]
unsafe fn context_block(context: *const c_void) -> *mut usize {
    let at = |offset: u16| context.wrapping_byte_add(offset.into()).cast_mut();
    match host::CONTEXT_REGISTERS {
        Block::At(offset) => at(offset).cast(),
        // SAFETY: the caller gives a context.
        Block::Behind(offset) => unsafe { at(offset).cast::<*mut usize>().read_unaligned() },
    }
}
