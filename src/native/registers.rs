//! Register sets as clients give and get them.

use outwards::Registers;

/// The link register, on processors that have one.
pub const OUTWARDS_REGISTER_LINK: u32 = 60;
/// The frame pointer.
pub const OUTWARDS_REGISTER_FP: u32 = 61;
/// The stack pointer.
pub const OUTWARDS_REGISTER_SP: u32 = 62;
/// The instruction pointer.
pub const OUTWARDS_REGISTER_IP: u32 = 63;

const _: () = {
    assert!(OUTWARDS_REGISTER_LINK == Registers::LINK as u32);
    assert!(OUTWARDS_REGISTER_FP == Registers::FP as u32);
    assert!(OUTWARDS_REGISTER_SP == Registers::SP as u32);
    assert!(OUTWARDS_REGISTER_IP == Registers::IP as u32);
};

/// Some of a frame's registers. The integer registers have their DWARF numbers. The four
/// `OUTWARDS_REGISTER_` numbers are further names that work on every processor, and prevail.
#[repr(C)]
pub struct outwards_registers {
    /// Bit n is set if `values[n]` is known.
    pub mask: u64,
    pub values: [u64; 64],
}

impl From<Registers> for outwards_registers {
    fn from(registers: Registers) -> Self {
        // SAFETY: they have one layout, of which any bits are valid. Pointers are cast likewise.
        unsafe { core::mem::transmute(registers) }
    }
}
