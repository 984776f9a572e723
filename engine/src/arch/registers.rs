//! A set of registers, of which some are known.

use super::{Arch, Slot};

#[derive(Clone, Copy)]
pub struct Registers<A: Arch> {
    values: A::Values,
    known: u64,
}

impl<A: Arch> Registers<A> {
    pub const UNKNOWN: Self = Self {
        values: A::ZEROS,
        known: 0,
    };

    /// Reads an `elf_gregset_t`, as far as it goes.
    pub(crate) fn of_status(words: &[u8]) -> Self {
        let values = words.chunks_exact(A::WORD.into()).map(A::number);
        A::STATUS_REGISTERS.iter().copied().zip(values).collect()
    }

    #[inline]
    pub fn get(&self, slot: Slot) -> Option<u64> {
        let value = *self.values.as_ref().get(usize::from(slot))?;
        (self.known >> slot & 1 != 0).then_some(value)
    }

    /// Sets or forgets a register. A slot that the processor lacks is ignored.
    #[inline]
    pub fn set(&mut self, slot: Slot, value: Option<u64>) {
        if let Some(place) = self.values.as_mut().get_mut(usize::from(slot)) {
            *place = A::wrap(value.unwrap_or(0));
            self.known = self.known & !(1 << slot) | u64::from(value.is_some()) << slot;
        }
    }

    /// The value in a slot that the processor has, known or not.
    #[inline(always)]
    pub fn raw(&self, slot: Slot) -> u64 {
        self.values.as_ref()[usize::from(slot)]
    }

    #[inline(always)]
    pub fn raw_mut(&mut self, slot: Slot) -> &mut u64 {
        &mut self.values.as_mut()[usize::from(slot)]
    }

    /// Takes the slots of a mask for known, whatever they hold.
    pub fn presume(&mut self, mask: u64) {
        self.known |= mask;
    }

    /// The known slots, as a mask.
    pub fn known(&self) -> u64 {
        self.known
    }
}

impl<A: Arch> FromIterator<(Slot, u64)> for Registers<A> {
    #[inline]
    fn from_iter<I: IntoIterator<Item = (Slot, u64)>>(values: I) -> Self {
        let mut registers = Self::UNKNOWN;
        values
            .into_iter()
            .for_each(|(slot, value)| registers.set(slot, Some(value)));
        registers
    }
}

/// The slots of a mask, in rising order.
pub fn slots_in(mask: u64) -> impl Iterator<Item = Slot> {
    core::iter::successors(Some(mask), |rest| Some(rest & rest.wrapping_sub(1)))
        .take_while(|&rest| rest != 0)
        .map(|rest| rest.trailing_zeros() as Slot)
}
