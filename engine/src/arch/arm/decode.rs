//! Arm and Thumb instructions as [`Effect`]s.
//!
//! Only what moves the stack pointer, saves and restores registers or changes the flow is
//! described. A conditional instruction is taken not to run, unless it branches or calls.
//!
//! yaxpeax-arm, which decodes AArch64 for us, cannot do this job. Its version 0.5 has no VFP or
//! NEON, so it lacks `vpush` and `vpop`, which move the stack pointer. Of the 326,000 instructions
//! in Debian's armhf libc it refuses 1%, every one of those among them, and panics on two.

use crate::arch::effect::{
    Condition, Effect, Flow, Instruction, InstructionSet, Reg, SCRATCH, Sum, Target,
};
use crate::arch::translation::{Translation, field, signed};

pub static ARM: InstructionSet = InstructionSet {
    decode: |bytes, address| {
        let mut out = Translation::new(4);
        let flow = arm(&mut out, u32::from_le_bytes(*bytes.first_chunk()?), address);
        Some(out.finish(4, flow))
    },
    alignment: 4,
    frame_pointer: 11,
    ..THUMB
};

pub static THUMB: InstructionSet = InstructionSet {
    decode: thumb,
    word: 4,
    alignment: 2,
    may_be_call: |_| true,
    longest_call: 4,
    call_alignment: 8,
    stack_pointer: SP,
    frame_pointer: 7,
    link: Some(LINK),
    result: 0,
    preserved: &[4, 5, 6, 7, 8, 9, 10, 11],
};

const SP: Reg = 13;
const LINK: Reg = 14;
const PC: Reg = 15;

/// Tells the two sets apart by the words around `address`, the nearest counting most. Samples do
/// not say which it is. In Debian's C library this is wrong at 3 addresses in 1,000.
pub fn set_at(
    read: &mut dyn FnMut(u64, &mut [u8]) -> usize,
    address: u64,
) -> &'static InstructionSet {
    let vote = |distance: i64| {
        let mut word = [0; 4];
        read(address.wrapping_add_signed(4 * distance), &mut word);
        let for_arm = match word[3] {
            // Calculations, loads and stores under the condition "always".
            0xe1..=0xe3 | 0xe5 => 4,
            0xe0 | 0xe4 | 0xe8..=0xee | 0x0a | 0x1a => 1,
            // Constants, Arm's other branches and its vector loads.
            0x00..0x20 | 0x80..0x90 | 0xc0..0xd0 | 0xe0..0xf0 | 0xf4 | 0xf5 => 0,
            top if top & 0xf == 0xa => 0,
            _ => -2,
        };
        for_arm * (7 - distance.abs()).pow(2)
    };
    if address.is_multiple_of(4) && (-6..=6).map(vote).sum::<i64>() > 0 {
        &ARM
    } else {
        &THUMB
    }
}

fn register(bits: u32, shift: u32) -> Reg {
    field(bits, shift, 4) as Reg
}

fn relative(from: u64, offset: i64) -> u64 {
    (from.wrapping_add_signed(offset) as u32).into()
}

fn jump_through(register: Reg) -> Flow {
    match register {
        LINK => Flow::Return {
            to: LINK,
            arguments: 0,
        },
        _ => Flow::Jump(Target::Register(register)),
    }
}

/// The callee is in the other set, so it stands at an address that cannot be read.
fn call_other_set(out: &mut Translation) -> Flow {
    out.set(SCRATCH, Sum::number(0));
    Flow::Call(Target::Register(SCRATCH))
}

/// `ldm` and `stm`, whose bits are the same in both sets.
fn several(out: &mut Translation, bits: u32) -> Flow {
    let (base, is_load, registers) = (register(bits, 16), field(bits, 20, 1) == 1, bits & 0xffff);
    let size = 4 * i64::from(registers.count_ones());
    let (lowest, change) =
        [(4 - size, -size), (0, size), (-size, -size), (4, size)][field(bits, 23, 2) as usize];
    out.add(Effect::Several {
        registers,
        at: Sum::of(base, lowest),
        is_load,
    });
    if field(bits, 21, 1) == 1 {
        out.set(base, Sum::of(base, change));
    }
    after_load(base, is_load && registers >> PC != 0)
}

fn after_load(base: Reg, has_loaded_pc: bool) -> Flow {
    match base {
        _ if !has_loaded_pc => Flow::Next,
        SP => Flow::Return {
            to: PC,
            arguments: 0,
        },
        _ => Flow::Jump(Target::Register(PC)),
    }
}

/// Loads or stores consecutive words. `mode` is the bits "before", "up" and "write back".
fn transfer(
    out: &mut Translation,
    registers: &[Reg],
    base: Reg,
    is_load: bool,
    distance: u32,
    mode: [bool; 3],
) -> Flow {
    let [is_before, is_up, writes_back] = mode;
    let offset = i64::from(distance) * if is_up { 1 } else { -1 };
    for (&register, place) in registers.iter().zip([0, 4]) {
        out.transfer(
            register,
            Sum::of(base, place + offset * i64::from(is_before)),
            is_load,
        );
    }
    if writes_back {
        out.set(base, Sum::of(base, offset));
    }
    after_load(base, is_load && registers == [PC])
}

/// `vpush` and `vpop`, whose bits are the same in both sets.
fn move_for_vectors(out: &mut Translation, bits: u32) {
    if bits & 0x0e2f_0e00 == 0x0c2d_0a00 {
        let sign = if field(bits, 23, 1) == 1 { 4 } else { -4 };
        out.set(SP, Sum::of(SP, sign * i64::from(bits & 0xff)));
    }
}

fn arm(out: &mut Translation, bits: u32, address: u64) -> Flow {
    let (pc, bit) = (address.wrapping_add(8), |at| field(bits, at, 1) == 1);
    let (base, to, last) = (register(bits, 16), register(bits, 12), register(bits, 0));
    let target = relative(pc, 4 * signed(bits, 24));
    let mode = [bit(24), bit(23), bit(21) || !bit(24)];
    match (bits >> 28, bits & 0x0fff_ffff) {
        (0xf, 0x0a00_0000..0x0c00_0000) => return call_other_set(out),
        (0xf, _) => {}
        (_, 0x0b00_0000..0x0c00_0000) => return Flow::Call(Target::Address(target)),
        (_, 0x012f_ff30..0x012f_ff40) => return Flow::Call(Target::Register(last)),
        (0..=0xd, 0x0a00_0000..0x0b00_0000) => return Flow::Branch(target, Condition::Other),
        (0..=0xd, 0x012f_ff1e) => return Flow::MayReturn(LINK),
        (0..=0xd, _) => {}
        (_, 0x0a00_0000..0x0b00_0000) => return Flow::Jump(Target::Address(target)),
        (_, 0x012f_ff10..0x012f_ff20) => return jump_through(last),
        (_, 0x0320_f000) => return Flow::Idle,
        (_, 0x0800_0000..0x0a00_0000) => return several(out, bits),
        (_, 0x0400_0000..0x0600_0000) if !bit(22) => {
            return transfer(out, &[to], base, bit(20), bits & 0xfff, mode);
        }
        (_, 0x0c00_0000..) => move_for_vectors(out, bits),
        _ if bits & 0x0ff0_00f0 == 0x07f0_00f0 => return Flow::Trap,
        _ if bits & 0x0e50_00d0 == 0x0040_00d0 => {
            let distance = field(bits, 8, 4) << 4 | bits & 0xf;
            return transfer(out, &[to, to + 1], base, !bit(5), distance, mode);
        }
        _ if bits & 0x0fef_0ff0 == 0x01a0_0000 && to == PC => return jump_through(last),
        _ if bits & 0x0fef_0ff0 == 0x01a0_0000 => out.set(to, Sum::of(last, 0)),
        _ if matches!(field(bits, 21, 7), 0x12 | 0x14) && to != PC => {
            let amount = i64::from((bits & 0xff).rotate_right(2 * field(bits, 8, 4)));
            let amount = if bit(23) { amount } else { -amount };
            out.set(
                to,
                if base == PC {
                    Sum::number(relative(pc, amount) as i64)
                } else {
                    Sum::of(base, amount)
                },
            );
        }
        _ if to == SP
            && bits & 0x0c00_0000 == 0
            && bits & 0x0200_0090 != 0x90
            && field(bits, 23, 2) != 2 =>
        {
            out.add(Effect::Clobber(SP))
        }
        _ => {}
    }
    Flow::Next
}

fn is_wide(first: u16) -> bool {
    first >= 0xe800
}

fn thumb(bytes: &[u8], address: u64) -> Option<Instruction> {
    let half = |at: usize| Some(u16::from_le_bytes(*bytes.get(at..)?.first_chunk()?));
    let (mut out, first, pc) = (Translation::new(4), half(0)?, address.wrapping_add(4));
    let (length, flow) = match first {
        // `it`: a branch over up to four instructions.
        0xbf00..0xc000 if first & 0xf != 0 => {
            let step = |end: usize, _| end + if half(end).is_some_and(is_wide) { 4 } else { 2 };
            let end = (first.trailing_zeros()..4).fold(2, step);
            (
                2,
                Flow::Branch(relative(address, end as i64), Condition::Other),
            )
        }
        // `tbb` and `tbh` lead to their first case, which has the same frame as the others.
        0xe8df if half(2)? & 0xffe0 == 0xf000 => {
            let case = half(4)? & if half(2)? & 0x10 == 0 { 0xff } else { 0xffff };
            (
                4,
                Flow::Jump(Target::Address(relative(pc, 2 * i64::from(case)))),
            )
        }
        _ if is_wide(first) => (
            4,
            wide(&mut out, u32::from(first) << 16 | u32::from(half(2)?), pc),
        ),
        _ => (2, narrow(&mut out, first.into(), pc)),
    };
    Some(out.finish(length, flow))
}

fn narrow(out: &mut Translation, bits: u32, pc: u64) -> Flow {
    let low = |shift| field(bits, shift, 3) as Reg;
    let number = |width| i64::from(field(bits, 0, width));
    let (to, from) = (low(0) | (field(bits, 7, 1) as Reg) << 3, register(bits, 3));
    match bits {
        0x1c00..0x1e00 => out.set(low(0), Sum::of(low(3), low(6).into())),
        0x3000..0x3800 => out.set(low(8), Sum::of(low(8), number(8))),
        0x3800..0x4000 => out.set(low(8), Sum::of(low(8), -number(8))),
        0x4400..0x4500 => out.add(Effect::Clobber(to)),
        0x46c0 | 0xbf00 => return Flow::Idle,
        0x4600..0x4700 if to == PC => return jump_through(from),
        0x4600..0x4700 => out.set(to, Sum::of(from, 0)),
        // `bx pc` begins a stub in Arm code, which makes a tail call.
        0x4778 => {
            out.transfer(SCRATCH, Sum::number(0), true);
            return jump_through(SCRATCH);
        }
        0x4700..0x4780 => return jump_through(from),
        0x4780..0x4800 => return Flow::Call(Target::Register(from)),
        0x9000..0xa000 => out.transfer(low(8), Sum::of(SP, 4 * number(8)), bits >= 0x9800),
        0xa800..0xb000 => out.set(low(8), Sum::of(SP, 4 * number(8))),
        0xb000..0xb080 => out.set(SP, Sum::of(SP, 4 * number(7))),
        0xb080..0xb100 => out.set(SP, Sum::of(SP, -4 * number(7))),
        0xb400..0xb600 => {
            return several(out, 0xe92d_0000 | bits & 0xff | field(bits, 8, 1) << LINK);
        }
        0xbc00..0xbe00 => return several(out, 0xe8bd_0000 | bits & 0xff | field(bits, 8, 1) << PC),
        _ if bits & 0xf500 == 0xb100 => {
            let distance = field(bits, 9, 1) << 6 | field(bits, 3, 5) << 1;
            return Flow::Branch(relative(pc, distance.into()), Condition::Other);
        }
        0xbe00..0xbf00 | 0xde00..0xdf00 => return Flow::Trap,
        0xd000..0xde00 => return Flow::Branch(relative(pc, 2 * signed(bits, 8)), Condition::Other),
        0xe000.. => return Flow::Jump(Target::Address(relative(pc, 2 * signed(bits, 11)))),
        _ => {}
    }
    Flow::Next
}

fn wide(out: &mut Translation, bits: u32, pc: u64) -> Flow {
    let bit = |at| field(bits, at, 1) == 1;
    let (base, first, to) = (register(bits, 16), register(bits, 12), register(bits, 8));
    let twelve = field(bits, 26, 1) << 11 | field(bits, 12, 3) << 8 | bits & 0xff;
    let sign = if bit(23) { -1 } else { 1 };
    match bits >> 20 {
        0xf00..0xf80 if bit(15) => return wide_branch(out, bits, pc),
        0xe88..0xe8c | 0xe90..0xe94 => return several(out, bits),
        0xe86 | 0xe87 | 0xe8e | 0xe8f | 0xe94..0xe98 | 0xe9c..0xea0 => {
            return transfer(
                out,
                &[first, to],
                base,
                bit(20),
                4 * (bits & 0xff),
                [bit(24), bit(23), bit(21)],
            );
        }
        0xf8c | 0xf8d => {
            return transfer(
                out,
                &[first],
                base,
                bit(20),
                bits & 0xfff,
                [true, true, false],
            );
        }
        0xf84 | 0xf85 if bit(11) && base != PC => {
            return transfer(
                out,
                &[first],
                base,
                bit(20),
                bits & 0xff,
                [bit(10), bit(9), bit(8)],
            );
        }
        0xf85 if first == PC => {
            out.add(Effect::Clobber(PC));
            return jump_through(PC);
        }
        0xec0..0xee0 => move_for_vectors(out, bits),
        0xf20 | 0xf2a | 0xf60 | 0xf6a => out.set(to, Sum::of(base, sign * i64::from(twelve))),
        0xf10 | 0xf11 | 0xf1a | 0xf1b | 0xf50 | 0xf51 | 0xf5a | 0xf5b if to != PC => {
            let amount = match twelve {
                ..0x100 => twelve,
                0x100..0x400 => {
                    (bits & 0xff) * [0x1_0001, 0x100_0100, 0x101_0101][twelve as usize / 0x100 - 1]
                }
                _ => (0x80 | twelve & 0x7f).rotate_right(twelve >> 7),
            };
            out.set(to, Sum::of(base, sign * i64::from(amount)));
        }
        0xea0..0xec0 | 0xf00..0xf80 if to == SP => out.add(Effect::Clobber(SP)),
        _ => {}
    }
    Flow::Next
}

fn wide_branch(out: &mut Translation, bits: u32, pc: u64) -> Flow {
    let [sign, j1, j2] = [26, 13, 11].map(|at| field(bits, at, 1));
    let low = field(bits, 0, 11);
    let far = sign << 23
        | (j1 ^ sign ^ 1) << 22
        | (j2 ^ sign ^ 1) << 21
        | field(bits, 16, 10) << 11
        | low;
    let near = sign << 19 | j2 << 18 | j1 << 17 | field(bits, 16, 6) << 11 | low;
    let target = Target::Address(relative(pc, 2 * signed(far, 24)));
    match bits & 0x5000 {
        0x5000 => Flow::Call(target),
        0x4000 => call_other_set(out),
        0x1000 => Flow::Jump(target),
        _ if field(bits, 23, 3) != 7 => {
            Flow::Branch(relative(pc, 2 * signed(near, 20)), Condition::Other)
        }
        _ if bits == 0xf3af_8000 => Flow::Idle,
        _ => Flow::Next,
    }
}
