//! What the small decoders share.

use super::effect::{Effect, Effects, Flow, Instruction, Reg, Sum};

/// The effects of one instruction, as they are found.
pub struct Translation {
    word: u8,
    effects: Effects,
}

impl Translation {
    pub fn new(word: u8) -> Self {
        Self {
            word,
            effects: Effects::new(),
        }
    }

    pub fn add(&mut self, effect: Effect) {
        self.effects.extend([effect]);
    }

    pub fn set(&mut self, to: Reg, value: Sum) {
        self.add(Effect::Set { to, value });
    }

    /// Loads or stores a whole word.
    pub fn transfer(&mut self, register: Reg, place: Sum, is_load: bool) {
        self.add(Effect::transfer(register, place, self.word, is_load));
    }

    pub fn finish(self, length: u8, flow: Flow) -> Instruction {
        Instruction {
            length,
            effects: self.effects,
            flow,
        }
    }
}

pub fn field(bits: u32, shift: u32, width: u32) -> u32 {
    bits >> shift & ((1 << width) - 1)
}

/// The number in the lowest `width` bits, in two's complement.
pub fn signed(bits: u32, width: u32) -> i64 {
    ((bits << (32 - width)) as i32 >> (32 - width)).into()
}
