//! Steps over x86-64 instructions that surely leave the stack pointer alone.
//!
//! A profiler's samples fall in hundreds of leaf functions, each time with nothing of ours in the
//! processor's cache. The decoder is 200 times the size of this, and fetching it would be most of
//! the cost of such a profile.

/// What follows an opcode, and which of that may name a general register that is written.
type Form = u8;

const PLAIN: Form = 0x80;
const MODRM: Form = PLAIN | 0x40;
const REG: Form = MODRM | 0x20;
const RM: Form = MODRM | 0x10;
const BOTH: Form = REG | RM;
const UNKNOWN: Form = 0;

// The immediate operand.
const IMMEDIATE: Form = 0x0f;
const BYTE: Form = 1;
/// Four bytes, or two after an operand-size prefix.
const SIZED: Form = 4;
/// Like [`SIZED`], or eight after REX.W.
const FULL: Form = 8;

const RSP: u8 = 4;
const LONGEST: usize = 15;

static FORMS: [[Form; 256]; 2] = {
    let (mut forms, mut opcode) = ([[UNKNOWN; _]; _], 0);
    while opcode < 256 {
        forms[0][opcode] = one_byte_form(opcode as u8);
        forms[1][opcode] = two_byte_form(opcode as u8);
        opcode += 1;
    }
    forms
};

const fn one_byte_form(opcode: u8) -> Form {
    match opcode {
        ..0x40 => match opcode & 7 {
            ..4 => BOTH,
            4 => PLAIN | BYTE,
            5 => PLAIN | SIZED,
            _ => UNKNOWN,
        },
        // These name the register in their last three bits.
        0x94 | 0xb4 | 0xbc => UNKNOWN,
        0x84..=0x87 => BOTH,
        0x63 | 0x8a | 0x8b | 0x8d => REG,
        0x69 => REG | SIZED,
        0x6b => REG | BYTE,
        0x80 | 0x83 | 0xc0 | 0xc1 | 0xc6 => RM | BYTE,
        0x81 | 0xc7 => RM | SIZED,
        0x88 | 0x89 | 0xd0..=0xd3 | 0xf6 | 0xf7 | 0xfe | 0xff => RM,
        0xd8..=0xdf => MODRM,
        0x70..=0x7f | 0xa8 | 0xb0..=0xb7 | 0xe3 | 0xeb => PLAIN | BYTE,
        0xa9 | 0xe9 => PLAIN | SIZED,
        0xb8..=0xbf => PLAIN | FULL,
        0x90..=0x99 | 0xa4..=0xa7 | 0xaa..=0xaf | 0xc3 | 0xcc | 0xf4 | 0xfc | 0xfd => PLAIN,
        _ => UNKNOWN,
    }
}

const fn two_byte_form(opcode: u8) -> Form {
    match opcode {
        0x2c | 0x2d | 0x40..=0x50 | 0xaf | 0xb6..=0xb8 | 0xbc..=0xbf | 0xd7 => REG,
        0xc5 => REG | BYTE,
        0x1e | 0x7e | 0x90..=0x9f | 0xae => RM,
        0xba => RM | BYTE,
        0xa3 | 0xa5 | 0xab | 0xad | 0xb0 | 0xb1 | 0xb3 | 0xbb | 0xc0 | 0xc1 | 0xc3 => BOTH,
        0xa4 | 0xac => BOTH | BYTE,
        0x70..=0x73 | 0xc2 | 0xc4 | 0xc6 => MODRM | BYTE,
        0x0d | 0x10..=0x18 | 0x1f | 0x28..=0x2f | 0x51..=0x76 | 0x7c..=0x7f | 0xd0..=0xfe => MODRM,
        0x80..=0x8f => PLAIN | SIZED,
        0x05 | 0x0b | 0x31 | 0x77 | 0xc8..=0xcb | 0xcd..=0xcf => PLAIN,
        _ => UNKNOWN,
    }
}

/// The length of the instruction at the start of `code`, if it is one of those.
#[inline]
pub fn length(code: &[u8]) -> Option<usize> {
    let is_prefix = |byte: &&u8| matches!(byte, 0x2e | 0x3e | 0x64..=0x67 | 0xf0 | 0xf2 | 0xf3);
    let prefixes = code.iter().take_while(is_prefix).count();
    let (rex, rest) = match &code[prefixes..] {
        &[rex @ 0x40..=0x4f, ref rest @ ..] => (rex, rest),
        rest => (0, rest),
    };
    let is_vex = matches!(rest, [0xc4 | 0xc5, ..]);
    // VEX and EVEX give the opcode map, and a third register, inverted.
    let (map, third, rest) = match rest {
        [0x0f, 0x38, rest @ ..] => (2, 0, rest),
        [0x0f, 0x3a, rest @ ..] => (3, 0, rest),
        [0x0f, rest @ ..] | [0xc5, _, rest @ ..] => (1, 0, rest),
        [0xc4, map, third, rest @ ..] => ((map & 0x1f).max(1), !third >> 3 & 15, rest),
        [0x62, map, _, _, rest @ ..] => ((map & 0x0f).max(1), 0, rest),
        _ => (0, 0, rest),
    };
    let (&opcode, operands) = rest.split_first()?;
    let modrm = operands.first().copied().unwrap_or(0);
    let (mode, reg, rm) = (modrm >> 6, modrm >> 3 & 7, modrm & 7);
    let form = match (map, opcode) {
        (0, 0xf6) if reg < 2 => RM | BYTE,
        (0, 0xf7) if reg < 2 => RM | SIZED,
        // All but `inc`, `dec` and `jmp`.
        (0, 0xff) if !matches!(reg, 0 | 1 | 4) => UNKNOWN,
        // AVX-512's mask registers.
        (1, 0x41..=0x4b | 0x90..=0x92 | 0x98 | 0x99) if is_vex => MODRM,
        (1, 0x93) if is_vex => REG,
        (0 | 1, _) => FORMS[usize::from(map)][usize::from(opcode)],
        (2, ..0x80 | 0x83..0xe0) => MODRM,
        (2, _) if third != RSP => BOTH,
        (3, 0x14..=0x17 | 0xf0) => BOTH | BYTE,
        (3, _) => MODRM | BYTE,
        _ => UNKNOWN,
    };
    let has = |part: Form| form & part == part;
    let names_rsp = has(REG) && reg == RSP || has(RM) && mode == 3 && rm == RSP;
    // An even opcode works on bytes, and without REX that number is ah's.
    if form == UNKNOWN || names_rsp && (map, opcode & 1, rex) != (0, 0, 0) {
        return None;
    }
    let has_sib = mode != 3 && rm == 4;
    let base = match has_sib {
        true => operands.get(1).map_or(0, |sib| sib & 7),
        false => rm,
    };
    let displacement = match (mode, base) {
        (0, 5) | (2, _) => 4,
        (1, _) => 1,
        _ => 0,
    };
    let address = usize::from(has(MODRM)) * (1 + usize::from(has_sib) + displacement);
    let (is_wide, is_narrow) = (rex & 8 != 0, code[..prefixes].contains(&0x66));
    let immediate = match form & IMMEDIATE {
        // Processors disagree on such a jump.
        SIZED if is_narrow && (map == 1 || opcode == 0xe9) => return None,
        FULL if is_wide => 8,
        SIZED | FULL if is_narrow && !is_wide => 2,
        SIZED | FULL => 4,
        bytes => usize::from(bytes),
    };
    let length = code.len() - operands.len() + address + immediate;
    (length <= code.len().min(LONGEST)).then_some(length)
}

#[cfg(test)]
mod tests {
    use super::length;
    use yaxpeax_x86::long_mode::{Operand, RegSpec};

    #[test]
    fn agrees_with_the_decoder() {
        let starts: [&[u8]; _] = [
            &[],
            &[0x48],
            &[0x66],
            &[0x66, 0x49],
            &[0x0f],
            &[0x66, 0x0f],
            &[0xf3, 0x48, 0x0f],
            &[0xf2, 0x0f],
            &[0x66, 0x0f, 0x38],
            &[0x66, 0x48, 0x0f, 0x3a],
            &[0xc5],
            &[0xc4, 0xe2],
            &[0xc4, 0xe3],
            &[0x62, 0xf1],
            &[0x62, 0xf2],
        ];
        let (mut random, mut compared) = (fastrand::Rng::with_seed(1), 0);
        for start in starts.iter().cycle().take(300_000) {
            let mut code = [0; 16];
            random.fill(&mut code);
            code[..start.len()].copy_from_slice(start);
            let Some((ours, (decoded, theirs))) = length(&code).zip(super::super::decode(&code))
            else {
                continue;
            };
            assert_eq!(ours, usize::from(theirs), "{code:02x?}");
            assert_eq!(length(&code[..ours - 1]), None, "{code:02x?}");
            let is_stack_pointer = |index| {
                let names = [
                    RegSpec::rsp(),
                    RegSpec::esp(),
                    RegSpec::sp(),
                    RegSpec::spl(),
                ];
                matches!(decoded.operand(index), Operand::Register { reg } if names.contains(&reg))
            };
            // The destination comes first. A hint such as `nop` has none.
            let is_hint = code[..ours]
                .windows(2)
                .any(|it| matches!(it, [0x0f, 0x0d | 0x18 | 0x1f]));
            let is_written = decoded.operand_count() > 0 && is_stack_pointer(0) && !is_hint;
            assert!(!is_written, "{code:02x?}");
            compared += 1;
        }
        assert!(compared > 50_000, "only {compared}");
    }

    #[test]
    fn refuses_what_uses_the_stack_unasked() {
        let pushes_and_pops = (0x50..=0x5f).chain([0x68, 0x6a, 0x8f, 0x9c, 0x9d]);
        let others = [0xc2, 0xc8, 0xc9, 0xca, 0xcb, 0xcd, 0xcf, 0xe8];
        for opcode in pushes_and_pops.chain(others) {
            assert_eq!(length(&[opcode, 0, 0, 0, 0, 0]), None, "{opcode:#x}");
        }
        let longer = [[0xff, 0xd0], [0xff, 0x30], [0x0f, 0xa0], [0x0f, 0xa9]];
        for code in longer.into_iter().chain([[0x48, 0x94], [0x41, 0x54]]) {
            assert_eq!(length(&code), None, "{code:02x?}");
        }
    }
}
