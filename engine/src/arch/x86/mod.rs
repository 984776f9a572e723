//! The instructions of x86-64 and i386.
//!
//! One decoder, for 64-bit code, serves both, which halves their share of the library. The few
//! opcodes that mean something else in 32-bit code are picked out first.

pub mod leaf;
mod translate;
mod vector;

use arrayvec::ArrayVec;
use yaxpeax_arch::LengthedInstruction;
use yaxpeax_x86::long_mode::{self, RegSpec, register_class as class};

use super::effect::{
    Effect, Effects, Flow, Instruction, InstructionSet, Reg, SCRATCH, Sum, Target, Width,
};
use translate::Translation;

pub static X86_64: InstructionSet = InstructionSet {
    decode: |bytes, address| LONG.decode(bytes, address),
    preserved: &[3, 6, 12, 13, 14, 15],
    ..LONG.instruction_set()
};

pub static I386: InstructionSet = InstructionSet {
    decode: |bytes, address| only_32_bit(bytes).or_else(|| PROTECTED.decode(bytes, address)),
    preserved: &[3, 5, 6, 7],
    ..PROTECTED.instruction_set()
};

// How instructions encode the registers.
const AX: u8 = 0;
const CX: u8 = 1;
const DX: u8 = 2;
const SP: u8 = 4;
const BP: u8 = 5;
const SI: u8 = 6;
const DI: u8 = 7;
const R11: u8 = 11;

struct Mode {
    word: u8,
    /// The DWARF numbers of the first eight encodings. The others are their own numbers.
    numbers: [Reg; 8],
}

const LONG: Mode = Mode {
    word: 8,
    numbers: [0, 2, 1, 3, 7, 6, 4, 5],
};
const PROTECTED: Mode = Mode {
    word: 4,
    numbers: [0, 1, 2, 3, 4, 5, 6, 7],
};

impl Mode {
    const fn instruction_set(&self) -> InstructionSet {
        InstructionSet {
            decode: |_, _| None,
            word: self.word,
            alignment: 1,
            // The opcode may follow a prefix or two.
            may_be_call: |bytes| {
                let mut starts = bytes.array_windows().take(3);
                starts
                    .any(|&[opcode, next]| opcode == 0xe8 || opcode == 0xff && next & 0x38 == 0x10)
            },
            longest_call: 9,
            call_alignment: 16,
            stack_pointer: self.number(SP),
            frame_pointer: self.number(BP),
            link: None,
            result: self.number(AX),
            preserved: &[],
        }
    }

    fn decode(&self, bytes: &[u8], address: u64) -> Option<Instruction> {
        // Zeros would pass for `add %al, (%rax)`, but they are always filling or data. A run of
        // any length ends with the last pair.
        if let [0, 0, rest @ ..] = bytes {
            let length = if rest.first() == Some(&0) { 1 } else { 2 };
            return Some(Instruction {
                length,
                effects: Effects::new(),
                flow: Flow::Trap,
            });
        }
        // Each check of a return address comes here, mostly while the decoder is out of the processor's cache.
        if let [0xe8, a, b, c, d, ..] = *bytes
            && let distance = i32::from_le_bytes([a, b, c, d])
            && distance != 0
        {
            let callee = address.wrapping_add(5).wrapping_add_signed(distance.into());
            return Some(Instruction {
                length: 5,
                effects: Effects::new(),
                flow: Flow::Call(Target::Address(callee & u64::MAX >> (64 - 8 * self.word))),
            });
        }
        let Some((decoded, length)) = decode(bytes) else {
            return self.unknown_vector(bytes);
        };
        let next = address.wrapping_add(length.into());
        let mut translation = Translation {
            mode: self,
            decoded: &decoded,
            next,
            effects: Effects::new(),
        };
        let flow = match bytes {
            // Code finds its own address by calling the next instruction, a `pop`.
            [0xe8, 0, 0, 0, 0, 0x58..=0x5f, ..] => {
                translation.set(SCRATCH, Sum::number(next as i64));
                translation.push(Some(SCRATCH));
                Flow::Next
            }
            // The assembler's filling in 32-bit code: `lea 0(%esi), %esi` and `mov %esi, %esi`.
            [0x8d, 0x76, 0, ..]
            | [0x8d, 0x74, 0x26, 0, ..]
            | [0x8d, 0xb6, 0, 0, 0, 0, ..]
            | [0x8d, 0xb4, 0x26, 0, 0, 0, 0, ..]
            | [0x89, 0xf6, ..]
                if self.word == 4 =>
            {
                Flow::Idle
            }
            _ => translation.flow()?,
        };
        Some(Instruction {
            length,
            effects: translation.effects,
            flow,
        })
    }

    fn unknown_vector(&self, bytes: &[u8]) -> Option<Instruction> {
        let layout = vector::layout(bytes)?;
        // The operands are as long as those of a `mov` with the same bytes.
        let mut stand_in = ArrayVec::<u8, 7>::from_iter([0x8b]);
        stand_in.extend(bytes.iter().skip(layout.operands).take(6).copied());
        let length = layout.operands as u8 + decode(&stand_in)?.1 - 1 + layout.immediate_bytes;
        let result = layout
            .result
            .map(|encoding| Effect::Clobber(self.number(encoding)));
        plain(bytes, length, result)
    }

    const fn number(&self, encoding: u8) -> Reg {
        if encoding < 8 {
            self.numbers[encoding as usize]
        } else {
            encoding
        }
    }

    /// The general register that is or contains `register`.
    fn enclosing(&self, register: RegSpec) -> Option<Reg> {
        match register.class() {
            class::Q | class::D | class::W | class::RB => Some(self.number(register.num())),
            class::B => Some(self.number(register.num() % 4)),
            _ => None,
        }
    }

    /// In 32-bit code, the decoder gives 64-bit names to the registers that hold addresses.
    fn whole(&self, register: RegSpec) -> Option<Reg> {
        self.enclosing(register)
            .filter(|_| register.width() >= self.word)
    }

    const fn whole_width(&self) -> Width {
        Width {
            bytes: self.word,
            signed: false,
        }
    }
}

fn decode(bytes: &[u8]) -> Option<(long_mode::Instruction, u8)> {
    let decoded = long_mode::InstDecoder::default().decode_slice(bytes).ok()?;
    Some((decoded, decoded.len().to_const() as u8))
}

fn only_32_bit(bytes: &[u8]) -> Option<Instruction> {
    let prefixes = bytes
        .iter()
        .take(2)
        .take_while(|byte| matches!(byte, 0x64..=0x66))
        .count();
    let (length, effect) = match *bytes.get(prefixes)? {
        // inc and dec
        opcode @ 0x40..=0x4f => (1, Some(Effect::Clobber(opcode & 7))),
        // mov, to or from an absolute address
        0xa0 | 0xa1 => (5, Some(Effect::Clobber(AX))),
        0xa2 | 0xa3 => (5, None),
        _ => return None,
    };
    plain(bytes, prefixes as u8 + length, effect)
}

fn plain(bytes: &[u8], length: u8, effect: Option<Effect>) -> Option<Instruction> {
    let effects = effect.into_iter().collect();
    (usize::from(length) <= bytes.len()).then_some(Instruction {
        length,
        effects,
        flow: Flow::Next,
    })
}
