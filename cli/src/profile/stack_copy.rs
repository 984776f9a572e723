//! The registers and the stack that the kernel has copied into a sample.

use linux_perf_data::Endianness;
use linux_perf_data::linux_perf_event_reader::{RawData, RawEventRecord, SampleRecord};
use std::ops::Range;

pub struct StackCopy {
    pub is_64_bit: bool,
    pub mask: u64,
    pub registers: Range<usize>,
    pub stack: Range<usize>,
}

impl StackCopy {
    /// Appends a sample's registers and the valid part of its stack.
    pub fn append(
        sample: &SampleRecord,
        raw: &RawEventRecord,
        bytes: &mut Vec<u8>,
    ) -> Option<Self> {
        const ABI_32: u64 = 1;
        sample.user_regs.as_ref()?;
        let (RawData::Single(record), (RawData::Single(stack), valid)) =
            (raw.data, sample.user_stack?)
        else {
            return None;
        };
        // The parser does not tell the ABI. That and the registers come before the stack and its size.
        let end = stack
            .as_ptr()
            .addr()
            .checked_sub(record.as_ptr().addr() + 8)?;
        let length = 8 * (1 + usize::from(raw.parse_info.user_regs_count));
        let words = record
            .get(end.checked_sub(length)?..end)?
            .as_chunks()
            .0
            .iter();
        let mut words = words.map(|&word| match raw.parse_info.endian {
            Endianness::LittleEndian => u64::from_le_bytes(word),
            Endianness::BigEndian => u64::from_be_bytes(word),
        });
        let (is_64_bit, start) = (words.next()? != ABI_32, bytes.len());
        words.for_each(|word| bytes.extend_from_slice(&word.to_ne_bytes()));
        let middle = bytes.len();
        bytes.extend_from_slice(&stack[..valid.min(stack.len() as u64) as usize]);
        Some(Self {
            is_64_bit,
            mask: raw.parse_info.sample_regs_user,
            registers: start..middle,
            stack: middle..bytes.len(),
        })
    }
}
