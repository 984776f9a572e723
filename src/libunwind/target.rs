//! Calls to the accessors of an address space.

use super::abi::{
    Accessors, Argument, BAD_REGISTER, INVALID, NO_INFO, Outcome, ProcedureInfo, Space, Word,
    outcome,
};
use super::address_space::AddressSpace;
use super::{dynamic, procedures, processor};
use crate::arch::Slot;
use crate::elf::Extent;
use crate::space::accessors::{Accessed, Client, RuleLocation};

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
        let space = unsafe { space.as_ref() }.ok_or(INVALID)?;
        Ok(Self { space, argument })
    }

    #[inline]
    pub fn accessors(&self) -> Accessors {
        self.space.accessors()
    }

    /// The target as the engine sees it.
    pub fn view(&self) -> Accessed<'_> {
        Accessed::new(self, self.space.cache())
    }

    /// Reads the word at `address`, or writes the one given.
    pub fn access_memory(&self, address: u64, new: Option<Word>) -> Outcome<Word> {
        let access = self.accessors().access_mem.ok_or(INVALID)?;
        let (mut value, is_write) = (new.unwrap_or(0), new.is_some().into());
        // SAFETY: see `new`.
        outcome(unsafe {
            access(
                self.space,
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
        outcome(unsafe { access(self.space, number, &mut value, is_write, self.argument) })?;
        Ok(value)
    }

    /// Asks `find_proc_info` about `address`, and then the target's list of generated code.
    pub fn procedure(&self, address: u64, needs_rules: bool) -> Outcome<ProcedureInfo> {
        /// The client may write the member that [`ProcedureInfo`] leaves out.
        #[repr(C)]
        #[derive(Default)]
        struct Whole(ProcedureInfo, [Word; 2]);

        let mut whole = Whole::default();
        let info = (&raw mut whole).cast();
        let found = self.accessors().find_proc_info.map_or(NO_INFO, |find| {
            // SAFETY: see `new`.
            unsafe {
                find(
                    self.space,
                    address as Word,
                    info,
                    needs_rules.into(),
                    self.argument,
                )
            }
        });
        match outcome(found) {
            Err(NO_INFO) => dynamic::procedure(self, address, needs_rules),
            found => found.map(|()| whole.0),
        }
    }
}

impl Client for Target {
    fn word(&self, address: u64) -> Outcome<u64> {
        self.access_memory(address, None).map(|word| word as u64)
    }

    fn function(&self, address: u64) -> Outcome<Option<(Extent, RuleLocation)>> {
        let info = match self.procedure(address, true) {
            Err(NO_INFO) => return Ok(None),
            info => info?,
        };
        let code = Extent {
            address: info.start as u64,
            size: info.end.saturating_sub(info.start) as u64,
        };
        // SAFETY: the accessor passes on what one of our searches wrote.
        Ok(unsafe { procedures::place(&info) }.map(|place| (code, place)))
    }
}
