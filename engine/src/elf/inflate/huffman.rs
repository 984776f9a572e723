//! Decoding tables for deflate's prefix codes.

/// What a code stands for. From the lowest bit: eight bits for the length of the code and its
/// extra bits, four for the code's alone, four flags, and a literal or a base value.
#[derive(Clone, Copy)]
pub struct Symbol(u32);

impl Symbol {
    const LITERAL: u32 = 1 << 12;
    /// A length or a distance.
    const NUMBER: u32 = 1 << 13;
    const END_OF_BLOCK: u32 = 1 << 14;
    /// The value is where the table for the code's remaining bits starts.
    const LINK: u32 = 1 << 15;
    const INVALID: Self = Self(0);

    pub fn literal(value: usize) -> Self {
        Self((value as u32) << 16 | Self::LITERAL)
    }

    fn number(base: usize, extra_bits: usize) -> Self {
        Self((base as u32) << 16 | Self::NUMBER | extra_bits as u32)
    }

    /// The meaning of a symbol of the literal/length alphabet.
    pub fn literal_or_length(symbol: usize) -> Self {
        match symbol {
            0..256 => Self::literal(symbol),
            256 => Self(Self::END_OF_BLOCK),
            257..265 => Self::number(symbol - 254, 0),
            265..285 => {
                let extra_bits = (symbol - 261) / 4;
                Self::number(3 + ((4 + (symbol - 261) % 4) << extra_bits), extra_bits)
            }
            285 => Self::number(258, 0),
            _ => Self::INVALID,
        }
    }

    pub fn distance(symbol: usize) -> Self {
        match symbol {
            0..4 => Self::number(symbol + 1, 0),
            4..30 => Self::number(1 + ((2 + symbol % 2) << (symbol / 2 - 1)), symbol / 2 - 1),
            _ => Self::INVALID,
        }
    }

    pub fn is_literal(self) -> bool {
        self.0 & Self::LITERAL != 0
    }

    pub fn is_number(self) -> bool {
        self.0 & Self::NUMBER != 0
    }

    pub fn is_end_of_block(self) -> bool {
        self.0 & Self::END_OF_BLOCK != 0
    }

    /// With its extra bits.
    pub fn bit_count(self) -> u32 {
        self.0 & 63
    }

    pub fn base(self) -> usize {
        (self.0 >> 16) as usize
    }

    /// A length or a distance, from the bits that start with its code.
    pub fn value(self, bits: u64) -> usize {
        self.base() + ((bits & !(u64::MAX << self.bit_count())) >> (self.0 >> 8 & 15)) as usize
    }
}

const LONGEST_CODE: usize = 15;

/// Indexed by the next `BITS` bits of input, and for a longer code again by the rest.
pub struct Table<const BITS: usize, const SIZE: usize>([Symbol; SIZE]);

impl<const BITS: usize, const SIZE: usize> Table<BITS, SIZE> {
    const REST: usize = 1 << (LONGEST_CODE - BITS);

    pub fn new() -> Self {
        Self([Symbol::INVALID; SIZE])
    }

    /// Takes on the canonical code whose symbols have these `lengths`, each at most 15. `None` if
    /// there are too many short ones.
    pub fn build(&mut self, lengths: &[u8], meaning: impl Fn(usize) -> Symbol) -> Option<()> {
        let mut next_codes = [0u32; LONGEST_CODE + 1];
        for &length in lengths {
            next_codes[usize::from(length)] += 1;
        }
        let mut code = 0;
        for next in &mut next_codes[1..] {
            (*next, code) = (code << 1, (code << 1) + *next);
        }
        if code > 1 << LONGEST_CODE {
            return None;
        }
        self.0[..1 << BITS].fill(Symbol::INVALID);
        let mut used = 1 << BITS;
        for (symbol, &length) in lengths.iter().enumerate().filter(|(_, n)| **n > 0) {
            let length = usize::from(length);
            // Codes are packed from their highest bit on.
            let bits = (next_codes[length].reverse_bits() >> (32 - length)) as usize;
            next_codes[length] += 1;
            let (entries, step) = if length <= BITS {
                (&mut self.0[bits..1 << BITS], 1 << length)
            } else {
                let first = bits % (1 << BITS);
                if self.0[first].0 & Symbol::LINK == 0 {
                    self.0[first] = Symbol((used as u32) << 16 | Symbol::LINK);
                    self.0
                        .get_mut(used..used + Self::REST)?
                        .fill(Symbol::INVALID);
                    used += Self::REST;
                }
                let rest = self.0[first].base();
                let entries = &mut self.0[rest + (bits >> BITS)..rest + Self::REST];
                (entries, 1 << (length - BITS))
            };
            let symbol = Symbol(meaning(symbol).0 + length as u32 * 0x101);
            entries.iter_mut().step_by(step).for_each(|it| *it = symbol);
        }
        Some(())
    }

    /// The symbol that `bits` start with, or a link that [`Table::complete`] follows.
    #[inline(always)]
    pub fn first(&self, bits: u64) -> Symbol {
        self.0[bits as usize % (1 << BITS)]
    }

    #[inline(always)]
    pub fn complete(&self, first: Symbol, bits: u64) -> Symbol {
        if first.0 & Symbol::LINK == 0 {
            return first;
        }
        core::hint::cold_path();
        self.0[(first.base() + (bits >> BITS) as usize % Self::REST) % SIZE]
    }
}
