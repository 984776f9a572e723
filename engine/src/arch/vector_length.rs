//! The length of scalable vectors. A frame that holds some has a size that depends on it.

use super::Slot;

/// The register by which a processor's tables name that length.
pub struct VectorLength {
    pub slot: Slot,
    pub dwarf: u16,
    /// `DW_OP_bregx` with that number.
    pub operation: &'static [u8],
    /// The values that it can have, in rising order.
    pub possible: &'static [u64],
    /// The register sets of core files and ptrace that may tell it. A later one prevails.
    pub register_sets: &'static [u32],
    /// Reads it from one of those, of which the first 48 bytes are enough.
    pub in_register_set: fn(kind: u32, bytes: &[u8]) -> Option<u64>,
    /// Reads it from the frame of a signal trampoline, if it can differ from the handler's.
    pub in_signal_frame: fn(sp: u64, read: ReadWord) -> Option<u64>,
}

pub type ReadWord<'a> = &'a mut dyn FnMut(u64) -> Option<u64>;
