//! perf maps: lines of `START SIZE NAME`, with the numbers in hexadecimal.

use super::table::Table;
use super::timeline::{Batch, Listed};
use crate::arch::{Arch, Processor, x86_64::X86_64};
use crate::elf::Extent;
use crate::space::foreign::Bytes;

const LONGEST_LINE: usize = 1 << 20;

#[derive(Clone, Default)]
pub struct Parser {
    /// The text so far ends within a line that is too long.
    is_skipping: bool,
    pub is_damaged: bool,
}

impl Parser {
    /// Adds the whole lines of `text`, and returns how many bytes they have.
    pub fn parse(&mut self, text: &[u8], batch: &mut Batch) -> usize {
        let mut used = 0;
        while let Some(length) = text[used..].iter().position(|&byte| byte == b'\n') {
            let line = text[used..][..length].trim_ascii();
            used += length + 1;
            if !core::mem::take(&mut self.is_skipping) && !line.is_empty() {
                let function = function(line).filter(|_| length <= LONGEST_LINE);
                self.is_damaged |=
                    !function.is_some_and(|(code, name)| batch.push(code, name, None));
            }
        }
        if text.len() - used > LONGEST_LINE {
            (self.is_skipping, self.is_damaged, used) = (true, true, text.len());
        }
        used
    }
}

fn function(line: &[u8]) -> Option<(Extent, &[u8])> {
    let (address, rest) = number(line)?;
    let (size, name) = number(rest)?;
    (!name.contains(&0)).then_some((Extent { address, size }, name))
}

/// A number, and what follows the white space after it.
fn number(text: &[u8]) -> Option<(u64, &[u8])> {
    let ([b'0', b'x' | b'X', digits @ ..] | digits) = text;
    let mut value = 0u64;
    for (count, &byte) in digits.iter().enumerate() {
        match char::from(byte).to_digit(16) {
            Some(digit) => value = value.checked_mul(16)? | u64::from(digit),
            None if count == 0 => break,
            None if byte.is_ascii_whitespace() => {
                return Some((value, digits[count..].trim_ascii_start()));
            }
            None => break,
        }
    }
    None
}

/// Whether this is one of the trampolines by which CPython 3.12 and 3.13 make their functions visible
/// on x86-64. Those keep no frame pointer, and a sample does not hold their instructions:
/// `endbr64` perhaps, and then `sub $8,%rsp; call *%rcx; add $8,%rsp; ret`.
pub fn is_python_trampoline(function: &Listed, processor: Processor) -> bool {
    processor == X86_64::PROCESSOR
        && matches!(function.code.size, 11 | 15)
        && function.name().starts_with(b"py::")
}

/// Allocates.
pub fn python_trampoline_table(code: Extent) -> Table {
    const CIE: [u8; 20] = [
        16, 0, 0, 0, 0, 0, 0, 0, 1, 0, 1, 0x78, 16, 0x0c, 7, 8, 0x90, 1, 0, 0,
    ];
    const ADVANCE: u8 = 0x40;
    const CFA_OFFSET: u8 = 0x0e;
    let prologue = code.size as u8 - 7;
    let bytes = &[
        &CIE[..],
        &[28, 0, 0, 0, 24, 0, 0, 0],
        &code.address.to_le_bytes(),
        &code.size.to_le_bytes(),
        &[ADVANCE | prologue, CFA_OFFSET, 16],
        &[ADVANCE | 6, CFA_OFFSET, 8, 0, 0],
    ]
    .concat();
    let mut table = Table::default();
    table.add_copy(Bytes { address: 0, bytes }, X86_64::PROCESSOR);
    table
}
