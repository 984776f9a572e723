//! Another process, as a lookup sees it.

use super::{Mappings, Memory};
use crate::space::Module;
use crate::space::generated::Moment;

#[derive(Clone, Copy)]
pub struct Target<'a> {
    pub mappings: &'a Mappings,
    pub memory: Option<&'a dyn Memory>,
    /// Tells which of the functions that were generated at an address is meant.
    pub moment: Moment,
}

impl<'a> Target<'a> {
    #[inline]
    pub fn at(self, moment: Moment) -> Self {
        Self { moment, ..self }
    }

    #[inline]
    pub fn module(self, address: u64) -> Option<&'a Module> {
        self.mappings.module(address, self.memory)
    }
}
