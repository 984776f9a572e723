//! Processors and their registers, as run-time values.

use crate::arch::{self, Arch, Host, Processor, Slot, slots_in};
use crate::error::Error;
use core::fmt;

/// A processor, with its word size and byte order. Any host unwinds any of them.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Architecture(pub(super) Processor);

impl Architecture {
    /// That of this process.
    pub const HOST: Self = Self(Host::PROCESSOR);

    /// From `e_machine | EI_CLASS << 16 | EI_DATA << 24` of an ELF header.
    ///
    /// # Errors
    /// [`Error::Architecture`] unless it is x86, Arm or PowerPC with 32 or 64 bits, s390x or riscv64.
    pub fn from_elf(id: u32) -> Result<Self, Error> {
        let processor = Some(Processor(id)).filter(|processor| processor.is_supported());
        processor.map(Self).ok_or(Error::Architecture)
    }

    /// The number that [`Self::from_elf`] takes.
    pub fn to_elf(self) -> u32 {
        self.0.0
    }
}

/// Some of a frame's registers. The integer registers have their DWARF numbers. [`Self::IP`] and the
/// three numbers beside it are further names that work on every processor, and prevail.
///
/// It has the layout of `outwards_registers` in the C interface.
///
/// ```
/// use outwards::Registers;
/// let registers = Registers::default().with(Registers::IP, 0x401000).with(Registers::SP, 0x7ffc0000);
/// assert_eq!(registers.get(Registers::IP), Some(0x401000));
/// assert_eq!(registers.get(Registers::FP), None);
/// ```
#[repr(C)]
#[derive(Clone)]
pub struct Registers {
    mask: u64,
    values: [u64; 64],
}

impl Default for Registers {
    fn default() -> Self {
        Self {
            mask: 0,
            values: [0; _],
        }
    }
}

impl Registers {
    /// The link register, on processors that have one.
    pub const LINK: u8 = 60;
    /// The frame pointer.
    pub const FP: u8 = 61;
    /// The stack pointer.
    pub const SP: u8 = 62;
    /// The instruction pointer.
    pub const IP: u8 = 63;

    /// `None` if the register is unknown.
    #[inline]
    pub fn get(&self, number: u8) -> Option<u64> {
        let value = *self.values.get(usize::from(number))?;
        (self.mask >> number & 1 != 0).then_some(value)
    }

    /// A number past 63 is ignored.
    #[inline]
    pub fn set(&mut self, number: u8, value: u64) {
        if let Some(place) = self.values.get_mut(usize::from(number)) {
            *place = value;
            self.mask |= 1 << number;
        }
    }

    /// Like [`Self::set`], by value.
    #[must_use]
    pub fn with(mut self, number: u8, value: u64) -> Self {
        self.set(number, value);
        self
    }

    /// The known registers' numbers, in rising order, and their values.
    #[inline]
    pub fn iter(&self) -> impl Iterator<Item = (u8, u64)> {
        slots_in(self.mask).filter_map(|number| Some((number, self.get(number)?)))
    }

    /// Each number and the slot that it stands for, those that prevail last.
    fn numbering<A: Arch>(own: u64) -> impl Iterator<Item = (u8, Slot)> {
        let link = A::LINK.map(|slot| (Self::LINK, slot));
        let vector_length =
            A::VECTOR_LENGTH.and_then(|it| Some((u8::try_from(it.dwarf).ok()?, it.slot)));
        (slots_in(own).map(|slot| (slot, slot)))
            .chain([(Self::FP, A::FP), (Self::SP, A::SP), (Self::IP, A::IP)])
            .chain(link)
            .chain(vector_length.filter(|&(number, _)| number < Self::LINK))
    }

    /// The registers of a frame that a walk can start from.
    pub(super) fn to_start<A: Arch>(&self) -> Result<arch::Registers<A>, Error> {
        let known = Self::numbering::<A>(self.mask)
            .filter_map(|(number, slot)| Some((slot, self.get(number)?)));
        let registers: arch::Registers<A> = known.collect();
        registers
            .get(A::IP)
            .and(registers.get(A::SP))
            .ok_or(Error::MissingRegister)?;
        Ok(registers)
    }

    /// Those of `registers` whose slots are in the mask `wanted`.
    pub(super) fn of<A: Arch>(registers: &arch::Registers<A>, wanted: u64) -> Self {
        let mut set = Self::default();
        for (number, slot) in Self::numbering::<A>(registers.known()) {
            if let Some(value) = registers.get(slot).filter(|_| wanted >> slot & 1 != 0) {
                set.set(number, value);
            }
        }
        set
    }
}

impl fmt::Debug for Registers {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        out.debug_map().entries(self.iter()).finish()
    }
}
