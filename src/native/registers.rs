//! Register sets as clients give and get them.

use super::status::OUTWARDS_ERROR_MISSING_REGISTER;
use crate::arch::{Arch, Registers, Slot, slots_in};
use core::ffi::c_int;

/// The link register, on processors that have one.
pub const OUTWARDS_REGISTER_LINK: u32 = 60;
/// The frame pointer.
pub const OUTWARDS_REGISTER_FP: u32 = 61;
/// The stack pointer.
pub const OUTWARDS_REGISTER_SP: u32 = 62;
/// The instruction pointer.
pub const OUTWARDS_REGISTER_IP: u32 = 63;

/// Some of a frame's registers. The integer registers have their DWARF numbers. The four
/// `OUTWARDS_REGISTER_` numbers are further names that work on every processor, and prevail.
#[repr(C)]
pub struct outwards_registers {
    /// Bit n is set if `values[n]` is known.
    pub mask: u64,
    pub values: [u64; 64],
}

fn common_names<A: Arch>() -> impl Iterator<Item = (usize, Slot)> {
    let always = [
        (OUTWARDS_REGISTER_FP, A::FP),
        (OUTWARDS_REGISTER_SP, A::SP),
        (OUTWARDS_REGISTER_IP, A::IP),
    ];
    let link = A::LINK.map(|slot| (OUTWARDS_REGISTER_LINK, slot));
    let vector_length = A::VECTOR_LENGTH.map(|it| (it.dwarf.into(), it.slot));
    always
        .into_iter()
        .chain(link)
        .chain(vector_length.filter(|&(number, _)| number < OUTWARDS_REGISTER_LINK))
        .map(|(number, slot)| (number as usize, slot))
}

impl outwards_registers {
    /// The registers of a frame that a walk can start from.
    pub(super) fn to_start<A: Arch>(&self) -> Result<Registers<A>, c_int> {
        let own = slots_in(self.mask).map(|slot| (usize::from(slot), slot));
        let named = common_names::<A>().filter(|(number, _)| self.mask >> number & 1 != 0);
        let registers: Registers<A> = own
            .chain(named)
            .map(|(number, slot)| (slot, self.values[number]))
            .collect();
        registers
            .get(A::IP)
            .and(registers.get(A::SP))
            .ok_or(OUTWARDS_ERROR_MISSING_REGISTER)?;
        Ok(registers)
    }

    /// Those of `registers` that are in the mask `wanted`.
    pub(super) fn new<A: Arch>(registers: &Registers<A>, wanted: u64) -> Self {
        let mut set = Self {
            mask: 0,
            values: [0; _],
        };
        let own = slots_in(registers.known()).map(|slot| (usize::from(slot), slot));
        for (number, slot) in own
            .chain(common_names::<A>())
            .filter(|(_, slot)| wanted >> slot & 1 != 0)
        {
            if let Some(value) = registers.get(slot) {
                set.mask |= 1 << number;
                set.values[number] = value;
            }
        }
        set
    }
}
