//! IBM Z instructions as [`Effect`]s: those that build frames, and those that change the flow.

use crate::arch::effect::{
    Condition, Effect, Flow, Instruction, InstructionSet, Reg, SCRATCH, Sum, Target,
};
use crate::arch::translation::{Translation, field, signed};

pub static INSTRUCTIONS: InstructionSet = InstructionSet {
    decode,
    word: 8,
    alignment: 2,
    may_be_call: |_| true,
    longest_call: 6,
    call_alignment: 8,
    stack_pointer: 15,
    frame_pointer: 11,
    link: Some(LINK),
    result: 2,
    preserved: &[6, 7, 8, 9, 10, 11, 12, 13],
};

const LINK: Reg = 14;
const ALWAYS: Reg = 15;

/// An instruction's first byte, the two digits of its second, and the four bytes after those.
struct Fields {
    opcode: u8,
    first: Reg,
    second: Reg,
    rest: u32,
    address: u64,
    next: u64,
}

fn decode(bytes: &[u8], address: u64) -> Option<Instruction> {
    let length = [2, 4, 4, 6][usize::from(bytes.first()? >> 6)];
    let mut padded = [0; 6];
    padded[..length].copy_from_slice(bytes.get(..length)?);
    let [opcode, digits, rest @ ..] = padded;
    let fields = Fields {
        opcode,
        first: digits >> 4,
        second: digits & 0xf,
        rest: u32::from_be_bytes(rest),
        address,
        next: address.wrapping_add(length as u64),
    };
    let mut out = Translation::new(8);
    let flow = fields.flow(&mut out).unwrap_or_else(|| {
        fields.calculate(&mut out);
        Flow::Next
    });
    Some(out.finish(length as u8, flow))
}

impl Fields {
    /// The 32-bit number of the opcodes from 0xc0 to 0xcf, and the 16-bit one of the others.
    fn immediate(&self) -> i64 {
        match self.opcode {
            0xc0..=0xcf => signed(self.rest, 32),
            _ => signed(self.rest >> 16, 16),
        }
    }

    fn relative(&self) -> u64 {
        self.address.wrapping_add_signed(2 * self.immediate())
    }

    /// A base and a displacement, and perhaps an index. As either, r0 stands for zero.
    fn place(&self, index: Reg) -> Sum {
        let base = (self.rest >> 28) as Reg;
        Sum {
            base: (base != 0).then_some(base),
            index: (index != 0).then_some((index, 1)),
            offset: signed(self.rest >> 8, 8) << 12 | i64::from(field(self.rest, 16, 12)),
        }
    }

    fn flow(&self, out: &mut Translation) -> Option<Flow> {
        let target = Target::Address(self.relative());
        Some(match (self.opcode, self.first, self.second) {
            (0, ..) => Flow::Trap,
            (0x07, _, 0) | (0x07 | 0x47, 0, _) | (0xa7 | 0xc0, 0, 4) => Flow::Idle,
            (0x07, ALWAYS, LINK) => Flow::Return {
                to: LINK,
                arguments: 0,
            },
            (0x07, _, LINK) => Flow::MayReturn(LINK),
            (0x07, ALWAYS, to) => Flow::Jump(Target::Register(to)),
            (0x47, ALWAYS, index) => {
                out.set(SCRATCH, self.place(index));
                Flow::Jump(Target::Register(SCRATCH))
            }
            (0x0d, LINK, to @ 1..) => Flow::Call(Target::Register(to)),
            (0xa7 | 0xc0, LINK, 5) => Flow::Call(target),
            (0xa7 | 0xc0, link, 5) => {
                out.set(link, Sum::number(self.next as i64));
                Flow::Jump(target)
            }
            (0xa7 | 0xc0, ALWAYS, 4) => Flow::Jump(target),
            (0xa7, _, 4 | 6 | 7) | (0xc0, _, 4) | (0x84 | 0x85, ..) => {
                Flow::Branch(self.relative(), Condition::Other)
            }
            (0xec, ..) if matches!(self.rest as u8, 0x44 | 0x45 | 0x64 | 0x65 | 0x76..=0x7f) => {
                Flow::Branch(self.relative(), Condition::Other)
            }
            _ => return None,
        })
    }

    fn calculate(&self, out: &mut Translation) {
        let Self { first, second, .. } = *self;
        // Leaf functions keep registers in f0 to f7, whose DWARF numbers put the even ones first.
        let float = |number: Reg| 16 + number / 2 + number % 2 * 4;
        let [left, right] = [20, 16].map(|shift| field(self.rest, shift, 4) as Reg);
        let suffix = match self.opcode {
            0xa7 | 0xc0..=0xcf => second,
            0xb3 | 0xb9 => first << 4 | second,
            _ => self.rest as u8,
        };
        match (self.opcode, suffix) {
            (0x41, _) | (0xe3, 0x71) => out.set(first, self.place(second)),
            (0xa7, 9) | (0xc0, 1) => out.set(first, Sum::number(self.immediate())),
            (0xa7, 0xb) | (0xc2, 8) => out.set(first, Sum::of(first, self.immediate())),
            (0xec, 0xd9) => out.set(first, Sum::of(second, self.immediate())),
            (0xc0, 0) => out.set(first, Sum::number(self.relative() as i64)),
            (0xc4, 8) => out.transfer(first, Sum::number(self.relative() as i64), true),
            (0xb9, 0x04) => out.set(left, Sum::of(right, 0)),
            (0xb9, 0x08) => out.set(left, Sum::of(left, 0).indexed(right, 1)),
            (0xb9, 0x09) => out.set(left, Sum::of(left, 0).indexed(right, -1)),
            (0xb3, 0xc1) if left < 8 => out.set(float(left), Sum::of(right, 0)),
            (0xb3, 0xcd) if right < 8 => out.set(left, Sum::of(float(right), 0)),
            (0xe3, 0x04 | 0x24) => out.transfer(first, self.place(second), suffix == 0x04),
            (0xeb, 0x04 | 0x24) if first <= second => out.add(Effect::Several {
                registers: (2 << second) - (1 << first),
                at: self.place(0),
                is_load: suffix == 0x04,
            }),
            (0xb9, 0x00..=0x1f | 0x80..=0x87 | 0xe2..=0xeb) => out.add(Effect::Clobber(left)),
            (0xe3, 0x02 | 0x08..=0x18) | (0xeb, 0x0a..=0x0d) | (0xec, 0x51..=0x5d) | (0xa5, _) => {
                out.add(Effect::Clobber(first))
            }
            _ => {}
        }
    }
}
