//! The modules of another process, as one walk sees them.

use super::mappings::Resolved;
use crate::arch::Processor;
use crate::elf::Fault;
use crate::space::{Key, KeyRange, Module};

/// What a walk has checked of the places that it came to.
#[derive(Clone, Copy)]
pub(super) struct Code {
    /// A rule is right only for the processor of its module.
    pub processor: Processor,
    pub keys: KeyRange,
    /// The id of the module file that was last found unchanged, or 0.
    intact: usize,
}

impl Code {
    #[inline]
    pub fn new(processor: Processor) -> Self {
        Self {
            processor,
            keys: KeyRange::NONE,
            intact: 0,
        }
    }

    /// Has the next file that is read checked again.
    #[inline]
    pub(crate) fn doubt_files(&mut self) {
        self.intact = 0;
    }

    /// Why the bytes of a place's file cannot be used.
    pub(crate) fn fault(&mut self, place: &Resolved) -> Option<Fault> {
        let Some(module) = place.module.as_ref().filter(|_| place.fault.is_none()) else {
            return place.fault;
        };
        if place.processor != Some(self.processor) {
            return Some(Fault::OtherProcessor);
        }
        if self.intact != module.origin().id() {
            if module.own_file().is_err() {
                return Some(Fault::Mismatched);
            }
            self.intact = module.origin().id();
        }
        None
    }

    /// The module at `address`, if its bytes may be asked for. A stand-in has none to give.
    pub fn module<'a>(&mut self, place: &'a Resolved, address: u64) -> Option<&'a Module> {
        let module = place
            .module
            .as_ref()
            .filter(|module| module.owns(address))?;
        (place.fault.is_some() || self.fault(place).is_none()).then_some(module)
    }

    /// Reads bytes that are the same in the process as in the file, and returns how many.
    pub fn read(&mut self, place: &Resolved, address: u64, into: &mut [u8]) -> usize {
        let is_constant = |module: &&Module| {
            let segment = module.layout().segment_at(module.link_address(address));
            segment.is_some_and(|segment| !segment.writable || segment.executable)
        };
        let module = self.module(place, address).filter(is_constant);
        module.map_or(0, |module| module.read(address, into))
    }

    #[inline]
    pub fn key(&mut self, place: &Resolved, address: u64) -> Option<Key> {
        let module = place.module.as_ref().filter(|_| place.fault.is_none())?;
        if place.processor != Some(self.processor) {
            return None;
        }
        if !place.keys.contains(address) {
            return KeyRange::of_segment(module, address).map(|keys| keys.guess(address));
        }
        self.keys = place.keys;
        Some(self.keys.guess(address))
    }
}
