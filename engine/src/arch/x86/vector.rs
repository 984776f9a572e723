//! Vector instructions that the decoder does not know, such as those on AVX-512's mask registers.
//!
//! All that have a VEX, XOP or EVEX prefix share one layout, so they can be stepped over.

/// What follows the opcode of such an instruction.
pub struct Layout {
    /// Where the ModRM byte is.
    pub operands: usize,
    pub immediate_bytes: u8,
    /// The encoding of the general register that the instruction writes.
    pub result: Option<u8>,
}

pub fn layout(bytes: &[u8]) -> Option<Layout> {
    let (map, operands) = match *bytes {
        [0xc5, ..] => (1, 3),
        [0xc4, second, ..] if matches!(second & 0x1f, 1..=3) => (second & 0x1f, 4),
        [0x8f, second, ..] if matches!(second & 0x1f, 8 | 9) => (second & 0x1f, 4),
        [0x62, second, ..] if matches!(second & 0x0f, 1..=3 | 5 | 6) => (second & 0x0f, 5),
        _ => return None,
    };
    let (opcode, modrm) = (*bytes.get(operands - 1)?, *bytes.get(operands)?);
    let immediate = matches!((map, opcode), (3 | 8, _) | (1, 0x70..=0x73 | 0xc2 | 0xc4..=0xc6));
    // `kmov` to a general register. The prefix holds the number's fourth bit, inverted.
    let result = ((map, opcode) == (1, 0x93)).then_some(modrm >> 3 & 7 | (!bytes[1] >> 4 & 8));
    Some(Layout {
        operands,
        immediate_bytes: immediate.into(),
        result,
    })
}
