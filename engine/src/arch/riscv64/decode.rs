//! RISC-V instructions as [`Effect`]s: those that build frames, and those that change the flow.

use crate::arch::effect::{Condition, Effect, Flow, Instruction, InstructionSet, Reg, Sum, Target};
use crate::arch::translation::{Translation, field, signed};

pub static INSTRUCTIONS: InstructionSet = InstructionSet {
    decode,
    word: 8,
    alignment: 2,
    may_be_call: |_| true,
    longest_call: 4,
    call_alignment: 16,
    stack_pointer: SP,
    frame_pointer: 8,
    link: Some(LINK),
    result: 10,
    preserved: &[8, 9, 18, 19, 20, 21, 22, 23, 24, 25, 26, 27],
};

const LINK: Reg = 1;
const SP: Reg = 2;

fn decode(bytes: &[u8], address: u64) -> Option<Instruction> {
    let mut out = Translation::new(8);
    let (length, flow) = match u16::from_le_bytes(*bytes.first_chunk()?) {
        half if half & 3 != 3 => (2, compressed(&mut out, half.into(), address)),
        _ => (
            4,
            full(&mut out, u32::from_le_bytes(*bytes.first_chunk()?), address),
        ),
    };
    Some(out.finish(length, flow))
}

/// Puts an immediate together. `places` says where each bit goes, from bit `top` downwards.
fn gather(bits: u32, top: u32, places: &[u8]) -> u32 {
    let moved = (0..)
        .zip(places)
        .map(|(index, place)| field(bits, top - index, 1) << place);
    moved.sum()
}

/// x0 stands for zero.
fn plus(base: Reg, offset: i64) -> Sum {
    Sum {
        base: (base != 0).then_some(base),
        index: None,
        offset,
    }
}

/// A jump that leaves the next address in `link`.
fn jump(out: &mut Translation, link: Reg, target: Target, next: u64) -> Flow {
    match (link, target) {
        (LINK, _) => Flow::Call(target),
        (0, Target::Register(LINK)) => Flow::Return {
            to: LINK,
            arguments: 0,
        },
        // The PLT links through t1, and the routines that save registers through t0.
        _ => {
            out.set(link, Sum::number(next as i64));
            Flow::Jump(target)
        }
    }
}

fn full(out: &mut Translation, bits: u32, address: u64) -> Flow {
    let [to, left, right] = [7, 15, 20].map(|shift| field(bits, shift, 5) as Reg);
    let (immediate, upper) = (signed(bits >> 20, 12), signed(bits & !0xfff, 32));
    let next = address.wrapping_add(4);
    match (bits & 0x7f, field(bits, 12, 3)) {
        _ if bits == 0x13 => return Flow::Idle,
        _ if bits == 0x10_0073 => return Flow::Trap,
        (0x6f, _) => {
            let offset = bits >> 31 << 20
                | field(bits, 21, 10) << 1
                | field(bits, 20, 1) << 11
                | bits & 0xf_f000;
            return jump(
                out,
                to,
                Target::Address(address.wrapping_add_signed(signed(offset, 21))),
                next,
            );
        }
        (0x67, _) => {
            if immediate != 0 {
                out.set(left, plus(left, immediate));
            }
            return jump(out, to, Target::Register(left), next);
        }
        (0x63, _) => {
            let offset =
                gather(bits, 31, &[12, 10, 9, 8, 7, 6, 5]) | gather(bits, 11, &[4, 3, 2, 1, 11]);
            return Flow::Branch(
                address.wrapping_add_signed(signed(offset, 13)),
                Condition::Other,
            );
        }
        (0x23, 3) => out.transfer(right, plus(left, immediate & !31 | i64::from(to)), false),
        (0x03, 3) => out.transfer(to, plus(left, immediate), true),
        (0x13 | 0x1b, 0) => out.set(to, plus(left, immediate)),
        (0x33, 0) if bits >> 25 == 0 && right != 0 => out.set(to, plus(left, 0).indexed(right, 1)),
        (0x37, _) => out.set(to, Sum::number(upper)),
        (0x17, _) => out.set(to, Sum::number(upper.wrapping_add_unsigned(address))),
        (0x03 | 0x13 | 0x1b | 0x2f | 0x33 | 0x3b, _) => out.add(Effect::Clobber(to)),
        _ => {}
    }
    Flow::Next
}

fn compressed(out: &mut Translation, bits: u32, address: u64) -> Flow {
    let [to, from] = [7, 2].map(|shift| field(bits, shift, 5) as Reg);
    let [short_to, short_from] = [to & 7 | 8, from & 7 | 8];
    let parts = |high: &[u8], low: &[u8]| gather(bits, 12, high) | gather(bits, 6, low);
    let small = signed(parts(&[5], &[4, 3, 2, 1, 0]), 6);
    let relative = |offset, width| address.wrapping_add_signed(signed(offset, width));
    match (bits & 3, bits >> 13) {
        _ if bits == 1 => return Flow::Idle,
        _ if bits == 0 || bits == 0x9002 => return Flow::Trap,
        (0, 0) => out.set(
            short_from,
            plus(SP, parts(&[5, 4, 9, 8, 7, 6], &[2, 3]).into()),
        ),
        (0, 2) => out.add(Effect::Clobber(short_from)),
        (0, kind @ (3 | 7)) => out.transfer(
            short_from,
            plus(short_to, parts(&[5, 4, 3], &[7, 6]).into()),
            kind == 3,
        ),
        (1, 0 | 1) => out.set(to, plus(to, small)),
        (1, 2) => out.set(to, Sum::number(small)),
        (1, 3) if to == SP => out.set(SP, plus(SP, signed(parts(&[9], &[4, 6, 8, 7, 5]), 10))),
        (1, 3) => out.set(to, Sum::number(small << 12)),
        (1, 4) => out.add(Effect::Clobber(short_to)),
        (1, 5) => {
            return Flow::Jump(Target::Address(relative(
                parts(&[11, 4, 9, 8, 10, 6], &[7, 3, 2, 1, 5]),
                12,
            )));
        }
        (1, _) => {
            return Flow::Branch(
                relative(parts(&[8, 4, 3], &[7, 6, 2, 1, 5]), 9),
                Condition::Other,
            );
        }
        (2, 0 | 2) => out.add(Effect::Clobber(to)),
        (2, 3) => out.transfer(to, plus(SP, parts(&[5], &[4, 3, 8, 7, 6]).into()), true),
        (2, 4) if from == 0 => {
            return jump(
                out,
                field(bits, 12, 1) as Reg,
                Target::Register(to),
                address.wrapping_add(2),
            );
        }
        (2, 4) if field(bits, 12, 1) == 0 => out.set(to, plus(from, 0)),
        (2, 4) => out.set(to, plus(to, 0).indexed(from, 1)),
        (2, 7) => out.transfer(
            from,
            plus(SP, parts(&[5, 4, 3, 8, 7, 6], &[]).into()),
            false,
        ),
        _ => {}
    }
    Flow::Next
}
