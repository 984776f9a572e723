//! Registers as `perf_event_open` records them.

use super::{Arch, NO_SLOT, Registers, Slot, slots_in};

pub struct PerfRegisters<'a> {
    /// Which of perf's numbers are given.
    pub mask: u64,
    /// One for each bit of the mask, in the host's byte order.
    pub values: &'a [[u8; 8]],
    /// Whether the kernel was a 64-bit one.
    pub is_wide: bool,
}

/// The numbers that stand for a slot, as a mask, under a kernel of the same width and a wide one.
const fn numbers<A: Arch>(slot: Slot) -> [u64; 2] {
    const fn among(numbering: &[Slot], slot: Slot) -> u64 {
        match numbering {
            [] => 0,
            [first, rest @ ..] => (*first == slot) as u64 | among(rest, slot) << 1,
        }
    }
    [
        among(A::PERF_REGISTERS, slot),
        among(A::WIDE_PERF_REGISTERS, slot),
    ]
}

impl PerfRegisters<'_> {
    /// Where two numbers stand for one register, the higher prevails.
    pub fn all<A: Arch>(&self) -> Registers<A> {
        let numbering = if self.is_wide {
            A::WIDE_PERF_REGISTERS
        } else {
            A::PERF_REGISTERS
        };
        let slot = |number| numbering.get(usize::from(number)).copied();
        let slots = slots_in(self.mask).map(|number| slot(number).unwrap_or(NO_SLOT));
        (slots.zip(self.values.iter().copied().map(u64::from_ne_bytes))).collect()
    }

    /// The instruction, stack and frame pointers, which are all that most walks need.
    #[inline(always)]
    pub fn position<A: Arch>(&self) -> [Option<u64>; 3] {
        [
            self.get::<A>(const { numbers::<A>(A::IP) }),
            self.get::<A>(const { numbers::<A>(A::SP) }),
            self.get::<A>(const { numbers::<A>(A::FP) }),
        ]
    }

    #[inline(always)]
    fn get<A: Arch>(&self, [narrow, wide]: [u64; 2]) -> Option<u64> {
        let numbers = if self.is_wide { wide } else { narrow };
        let number = (self.mask & numbers).checked_ilog2()?;
        let absent = !self.mask & ((1 << number) - 1);
        // Masks mostly begin without gaps, and counting bits may take many instructions.
        let index = if absent == 0 {
            number
        } else {
            core::hint::cold_path();
            number - absent.count_ones()
        };
        Some(A::wrap(u64::from_ne_bytes(
            *self.values.get(index as usize)?,
        )))
    }
}
