//! Calls to the accessors of an address space.

use super::abi::{
    Accessors, Argument, BAD_REGISTER, Float, INVALID, Outcome, Space, Word, outcome,
};
use super::address_space::AddressSpace;
use super::processor;
use core::ffi::c_int;
use outwards::internals::arch::Slot;

/// An address space, and the argument that its accessors get.
#[derive(Clone, Copy)]
pub struct Target {
    pub space: &'static AddressSpace,
    pub argument: Argument,
}

impl Target {
    /// # Safety
    /// `space` must be null or stay valid while the target is in use, and its accessors must be
    /// safe to call with `argument`.
    #[inline]
    pub unsafe fn new(space: Space, argument: Argument) -> Outcome<Self> {
        // SAFETY: the caller's promise.
        let space = unsafe { space.cast::<AddressSpace>().as_ref() }.ok_or(INVALID)?;
        Ok(Self { space, argument })
    }

    #[inline]
    pub fn accessors(&self) -> Accessors {
        self.space.accessors()
    }

    /// Reads the word at `address`, or writes the one given.
    pub fn access_memory(&self, address: u64, new: Option<Word>) -> Outcome<Word> {
        let access = self.accessors().access_mem.ok_or(INVALID)?;
        let (mut value, is_write) = (new.unwrap_or(0), new.is_some().into());
        // SAFETY: see `new`.
        outcome(unsafe {
            access(
                self.space.handle(),
                address as Word,
                &mut value,
                is_write,
                self.argument,
            )
        })?;
        Ok(value)
    }

    /// Reads a register of the innermost frame, or writes the value given.
    pub fn access_register(&self, slot: Slot, new: Option<Word>) -> Outcome<Word> {
        let access = self.accessors().access_reg.ok_or(BAD_REGISTER)?;
        let number = processor::number(slot).ok_or(BAD_REGISTER)?;
        let (mut value, is_write) = (new.unwrap_or(0), new.is_some().into());
        // SAFETY: see `new`.
        outcome(unsafe {
            access(
                self.space.handle(),
                number,
                &mut value,
                is_write,
                self.argument,
            )
        })?;
        Ok(value)
    }

    /// Likewise, for the floating-point register with a number.
    pub fn access_float(&self, number: c_int, new: Option<Float>) -> Outcome<Float> {
        let access = self.accessors().access_fpreg.ok_or(BAD_REGISTER)?;
        let (mut value, is_write) = (new.unwrap_or_default(), new.is_some().into());
        let place = (&raw mut value).cast();
        // SAFETY: see `new`.
        outcome(unsafe { access(self.space.handle(), number, place, is_write, self.argument) })?;
        Ok(value)
    }
}
