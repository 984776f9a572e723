//! Values that are known only in terms of the registers and memory at the start of a path.

use crate::arch::effect::{Reg, Width};

/// `base + offset`
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Value {
    pub base: Base,
    pub offset: i64,
}

/// Registers and memory are as they were at the start.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Base {
    Zero,
    Register(Reg),
    /// `*(register + at)`
    Word {
        register: Reg,
        at: i32,
    },
    /// `*(*(register + at) + then)`
    WordOfWord {
        register: Reg,
        at: i32,
        then: i32,
    },
    /// `sp + amount`, as where a function has kept the size of a frame that it aligned.
    Raised(Operand),
    /// `*(sp + amount + then)`
    WordOfRaised {
        amount: Operand,
        then: i32,
    },
    /// `*address`
    Global(u64),
    /// Some element of the array at `table`, times `scale`.
    Element {
        table: u64,
        width: Width,
        scale: i8,
    },
    /// A sum with an unknown term. Two of these need not be equal.
    Computed,
    /// Unknown, but equal to whatever has the same number.
    Opaque(u32),
}

/// `register`, or `*(register + at)`
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Operand {
    pub register: Reg,
    pub at: Option<i16>,
}

impl Value {
    pub const fn of(base: Base) -> Self {
        Self { base, offset: 0 }
    }

    pub const fn plus(self, amount: i64) -> Self {
        Self {
            offset: self.offset.wrapping_add(amount),
            ..self
        }
    }

    /// `self - other`, if that is known.
    pub fn minus(self, other: Self) -> Option<i64> {
        (self.base == other.base && self.is_definite())
            .then(|| self.offset.wrapping_sub(other.offset))
    }

    pub fn number(self) -> Option<i64> {
        (self.base == Base::Zero).then_some(self.offset)
    }

    /// Whether equal descriptions mean equal values.
    pub fn is_definite(self) -> bool {
        !matches!(self.base, Base::Computed | Base::Element { .. })
    }

    /// Where the value was loaded from, if it is a word of the initial memory.
    pub fn origin(self) -> Option<Self> {
        let (base, offset) = match self.base {
            _ if self.offset != 0 => return None,
            Base::Global(address) => (Base::Zero, address as i64),
            Base::WordOfRaised { amount, then } => (Base::Raised(amount), then.into()),
            Base::Word { register, at } => (Base::Register(register), at.into()),
            Base::WordOfWord { register, at, then } => (Base::Word { register, at }, then.into()),
            _ => return None,
        };
        Some(Self { base, offset })
    }
}
