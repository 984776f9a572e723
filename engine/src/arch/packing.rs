//! Ways to pack a [`ShortStep`] that several processors share.

use super::ShortStep;

/// For processors whose return address is always at the same place.
pub struct FixedReturn {
    pub return_depth: i64,
    /// The size takes 11 bits, in these units.
    pub size_unit: u64,
    /// The frame pointer's depth takes 3 bits, in these units.
    pub fp_unit: i64,
}

impl FixedReturn {
    pub fn pack(&self, step: ShortStep) -> u16 {
        ((step.size / self.size_unit) as u16) << 3 | (step.fp_depth / self.fp_unit) as u16 & 7
    }

    #[inline]
    pub fn unpack(&self, packed: u16, from_fp: bool) -> ShortStep {
        ShortStep {
            from_fp,
            size: u64::from(packed >> 3) * self.size_unit,
            return_depth: self.return_depth,
            fp_depth: i64::from(packed & 7) * self.fp_unit,
        }
    }
}

/// For processors that save the link register near the top of a frame, and the frame pointer
/// just below it.
pub struct SavedPair {
    pub word: i64,
    /// The size takes 10 bits, in these units.
    pub size_unit: u64,
}

impl SavedPair {
    const HAS_FP: u16 = 1 << 10;

    pub fn pack(&self, step: ShortStep) -> u16 {
        ((step.return_depth / self.word) as u16) << 11
            | if step.fp_depth == 0 { 0 } else { Self::HAS_FP }
            | (step.size / self.size_unit) as u16 & (Self::HAS_FP - 1)
    }

    #[inline]
    pub fn unpack(&self, packed: u16, from_fp: bool) -> ShortStep {
        let return_depth = i64::from(packed >> 11) * self.word;
        ShortStep {
            from_fp,
            size: u64::from(packed & (Self::HAS_FP - 1)) * self.size_unit,
            return_depth,
            fp_depth: i64::from(packed & Self::HAS_FP != 0) * (return_depth + self.word),
        }
    }
}
