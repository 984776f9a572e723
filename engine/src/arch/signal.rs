//! The frames that the kernel builds for signal handlers.

/// A signal trampoline, and where the interrupted registers are while it runs.
#[derive(Clone, Copy)]
pub struct SignalFrame {
    pub code: &'static [u8],
    /// The offsets in `code` of the instructions that this describes. A trampoline that moves its
    /// stack pointer has one description for each value.
    pub instructions: &'static [u8],
    pub registers: Block,
    /// Each slot's offset in the block. The slots past the end keep their values.
    pub saved_at: &'static [u16],
}

/// Where a block of saved registers is, counted from a stack pointer or a `ucontext_t`.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Block {
    At(u16),
    /// A pointer to it is at this offset.
    Behind(u16),
}

/// The offsets of registers that are saved in the order of their slots.
pub const fn in_order<const N: usize>(word: u16) -> [u16; N] {
    let (mut offsets, mut slot) = ([0; N], 0);
    while slot < N {
        offsets[slot] = slot as u16 * word;
        slot += 1;
    }
    offsets
}
