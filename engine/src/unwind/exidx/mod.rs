//! Rules from `.ARM.exidx` and `.ARM.extab`, the tables of Arm's exception handling ABI.
//!
//! They describe a function's body, so they hold at its calls but not in its prologue or epilogue.

mod opcodes;

use super::rule::Rule;
use crate::arch::Arch;
use crate::elf::Extent;
use crate::space::{Module, Space};

/// Linkers give this to all code that came without a table.
const CANNOT_UNWIND: u32 = 1;
const IS_COMPACT: u32 = 1 << 31;

/// All addresses are run-time addresses.
pub struct ExidxEntry<'a> {
    /// Linkers merge neighbours whose entries are equal, so it may be several functions.
    pub code: Extent,
    pub personality: Option<u64>,
    pub lsda: Option<u64>,
    words: &'a [[u8; 4]],
    /// How many bytes of the first word are not opcodes.
    header_size: usize,
}

impl<'a> ExidxEntry<'a> {
    pub fn find<A: Arch>(module: &'a Module, address: u64) -> Option<Self> {
        let index = module.layout().arm_exidx.filter(|_| A::HAS_EXIDX)?;
        let wanted = module.link_address(address);
        let segment = module.layout().code_segment_at(wanted)?.memory;
        let bytes = module.bytes_at(index.address)?;
        let bytes = bytes.get(..index.size as usize).unwrap_or(bytes);
        let rows = bytes.as_chunks::<4>().0.as_chunks::<2>().0;
        let place = |word: &[u8; 4]| {
            let offset = word.as_ptr().addr() - bytes.as_ptr().addr();
            index.address.wrapping_add(offset as u64)
        };
        let start_of = |[start, _]: &[[u8; 4]; 2]| relative(start, place(start)) & !1;
        let after = rows.partition_point(|row| start_of(row) <= wanted);
        let row = rows.get(after.checked_sub(1)?)?;
        let end = rows.get(after).map_or(segment.end(), start_of);

        let (words, words_at) = match u32::from_le_bytes(row[1]) {
            CANNOT_UNWIND => return None,
            IS_COMPACT.. => (&row[1..], place(&row[1])),
            _ => {
                let at = relative(&row[1], place(&row[1]));
                (module.bytes_at(at)?.as_chunks().0, at)
            }
        };
        let at_run_time = |address: u64| A::wrap(address.wrapping_add(module.bias()));
        let (first, header_size, more, personality) = match *words.first()? {
            [.., 0x80] => (0, 1, 0, None),
            [_, _, more, 0x81 | 0x82] => (0, 2, more, None),
            [.., 0x83..=0xff] => return None,
            // Every compiler's personality routine puts opcodes in this form before its own data.
            routine => (1, 1, words.get(1)?[3], Some(relative(&routine, words_at))),
        };
        let last = first + usize::from(more);
        Some(Self {
            code: Extent {
                address: at_run_time(start_of(row)),
                size: end.saturating_sub(start_of(row)),
            },
            personality: personality.map(at_run_time),
            lsda: personality.map(|_| at_run_time(words_at.wrapping_add(4 * (last as u64 + 1)))),
            words: words.get(first..=last)?,
            header_size,
        })
    }
}

/// The address that a 31-bit offset at `place` leads to.
fn relative(word: &[u8; 4], place: u64) -> u64 {
    let offset = i32::from_le_bytes(*word) << 1 >> 1;
    (place as u32).wrapping_add_signed(offset).into()
}

/// Writes the rule of the function around `address`.
#[inline(never)]
pub fn rule_at<A: Arch>(space: &mut dyn Space, address: u64, rule: &mut Rule) -> Option<()> {
    let module = A::HAS_EXIDX.then(|| space.loaded_module(address))??;
    let entry = ExidxEntry::find::<A>(&module, address)?;
    let bytes = entry.words.iter().flat_map(|word| word.iter().rev());
    opcodes::describe(&mut bytes.copied().skip(entry.header_size), rule)
}
