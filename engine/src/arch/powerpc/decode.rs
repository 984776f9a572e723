//! PowerPC instructions as [`Effect`]s: those that build frames, and those that change the flow.

use crate::arch::effect::{Condition, Effect, Flow, Instruction, InstructionSet, Reg, Sum, Target};
use crate::arch::translation::{Translation, field, signed};

/// The count register borrows the number of the instruction address.
const COUNT: Reg = 32;
const LINK: Reg = 33;

pub const fn instructions<const WORD: u8, const BIG_ENDIAN: bool>() -> InstructionSet {
    InstructionSet {
        decode: |bytes, address| {
            let read = if BIG_ENDIAN {
                u32::from_be_bytes
            } else {
                u32::from_le_bytes
            };
            Some(decode(read(*bytes.first_chunk()?), address, WORD))
        },
        word: WORD,
        alignment: 4,
        may_be_call: |_| true,
        longest_call: 4,
        call_alignment: 16,
        stack_pointer: 1,
        frame_pointer: 31,
        link: Some(LINK),
        result: 3,
        preserved: &[
            14, 15, 16, 17, 18, 19, 20, 21, 22, 23, 24, 25, 26, 27, 28, 29, 30, 31,
        ],
    }
}

#[inline(never)]
fn decode(bits: u32, address: u64, word: u8) -> Instruction {
    const PREFIX: u32 = 1;
    let mut out = Translation::new(word);
    let flow = match bits {
        0x6000_0000 | 0x6042_0000 => Flow::Idle,
        0 | 0x7fe0_0008 => Flow::Trap,
        0x4000_0000..0x5000_0000 => branch(&mut out, bits, address),
        _ => {
            calculate(&mut out, bits, word == 8);
            Flow::Next
        }
    };
    out.finish(if bits >> 26 == PREFIX { 8 } else { 4 }, flow)
}

fn branch(out: &mut Translation, bits: u32, address: u64) -> Flow {
    let (links, is_certain) = (bits & 1 == 1, field(bits, 21, 5) & 0x14 == 0x14);
    let target = |width| address.wrapping_add_signed(signed(bits & !3, width));
    let next = address.wrapping_add(4);
    match (bits >> 26, field(bits, 1, 10)) {
        // Position-independent code finds itself so.
        (16, _) if links && (target(16) == next || field(bits, 16, 10) == 20 << 5 | 31) => {
            out.set(LINK, Sum::number(next as i64));
            if target(16) == next {
                Flow::Next
            } else {
                Flow::Jump(Target::Address(target(16)))
            }
        }
        (16, _) if links => Flow::Call(Target::Address(target(16))),
        (16, _) => Flow::Branch(target(16), Condition::Other),
        (18, _) if links => Flow::Call(Target::Address(target(26))),
        (18, _) => Flow::Jump(Target::Address(target(26))),
        (19, 16) if links => Flow::Call(Target::Register(LINK)),
        (19, 16) if is_certain => Flow::Return {
            to: LINK,
            arguments: 0,
        },
        (19, 16) => Flow::MayReturn(LINK),
        (19, 528) if links => Flow::Call(Target::Register(COUNT)),
        (19, 528) if is_certain => Flow::Jump(Target::Register(COUNT)),
        _ => Flow::Next,
    }
}

fn calculate(out: &mut Translation, bits: u32, is_64: bool) {
    let [t, a, b] = [21, 16, 11].map(|shift| field(bits, shift, 5) as Reg);
    // As a base, r0 stands for zero.
    let plus = |offset| Sum {
        base: (a != 0).then_some(a),
        index: None,
        offset,
    };
    let special = [(0x100, LINK), (0x120, COUNT)]
        .into_iter()
        .find(|(code, _)| *code == field(bits, 11, 10));
    let mut access = |offset, is_load, updates| {
        out.transfer(t, plus(offset), is_load);
        if updates {
            out.set(a, plus(offset));
        }
    };
    match (bits >> 26, field(bits, 1, 10), special) {
        (opcode @ (32 | 33 | 36 | 37), ..) if !is_64 => {
            access(signed(bits, 16), opcode < 36, opcode & 1 == 1)
        }
        (opcode @ (58 | 62), ..) if bits & 2 == 0 => {
            access(signed(bits & !3, 16), opcode == 58, bits & 1 == 1)
        }
        (opcode @ (46 | 47), ..) => out.add(Effect::Several {
            registers: u32::MAX << t,
            at: plus(signed(bits, 16)),
            is_load: opcode == 46,
        }),
        (14, ..) => out.set(t, plus(signed(bits, 16))),
        (15, ..) => out.set(t, plus(signed(bits, 16) << 16)),
        // `ori` completes a constant after `lis`.
        (24, ..) => out.set(a, Sum::of(t, (bits & 0xffff).into())),
        (31, 444, _) if t == b => out.set(a, Sum::of(t, 0)),
        (31, 266, _) => out.set(t, Sum::of(a, 0).indexed(b, 1)),
        (31, 339, Some((_, from))) => out.set(t, Sum::of(from, 0)),
        (31, 467, Some((_, to))) => out.set(to, Sum::of(t, 0)),
        // `stdux` and `stwux` make large frames.
        (31, 181 | 183, _) => {
            out.transfer(t, Sum::of(a, 0).indexed(b, 1), false);
            out.set(a, Sum::of(a, 0).indexed(b, 1));
        }
        (7 | 8 | 12 | 13 | 32..=35 | 40..=43 | 58, ..) | (31, 21 | 23 | 40 | 104 | 341, _) => {
            out.add(Effect::Clobber(t))
        }
        (20..=30, ..) => out.add(Effect::Clobber(a)),
        _ => {}
    }
}
