//! zlib streams (RFC 1950 and 1951).
//!
//! Inflating is most of the time that compressed debug information costs. This decoder keeps no
//! window beside its output, and where it has got to is a small value from which it can resume.

mod huffman;
#[cfg(test)]
mod tests;

use alloc::boxed::Box;
use core::ops::Range;

use huffman::{Symbol, Table};

/// How far back in the output a stream can refer.
pub const WINDOW: usize = 32 << 10;
/// How far the decoder may write past the place where it is to stop.
pub const SLACK: usize = 320;

const LITERALS_AND_LENGTHS: usize = 288;
const DISTANCES: usize = 32;

#[derive(Clone, Copy, PartialEq)]
enum Next {
    StreamHeader,
    BlockHeader,
    StoredBytes(usize),
    Symbols,
    Checksum,
}

/// With the last [`WINDOW`] bytes of output, all that it takes to go on.
#[derive(Clone, Copy)]
pub struct State {
    bits: Bits,
    next: Next,
    is_last_block: bool,
    code_lengths: [u8; LITERALS_AND_LENGTHS + DISTANCES],
    checksum: u32,
}

impl State {
    pub const START: Self = Self {
        bits: Bits {
            offset: 0,
            buffer: 0,
            count: 0,
        },
        next: Next::StreamHeader,
        is_last_block: false,
        code_lengths: [0; _],
        checksum: 0,
    };

    /// How much of the input has been read.
    pub fn consumed(&self) -> usize {
        self.bits.offset - self.bits.count as usize / 8
    }

    /// Whether a stream has just ended, with the right checksum.
    pub fn is_at_end(&self) -> bool {
        self.next == Next::StreamHeader
    }
}

/// Reads the input from its lowest bits up. Past its end there are zeros.
#[derive(Clone, Copy)]
struct Bits {
    offset: usize,
    buffer: u64,
    count: u32,
}

impl Bits {
    /// Leaves at least 56 bits counted, and all 64 true.
    #[inline(always)]
    fn refill(&mut self, input: &[u8]) {
        #[cold]
        fn last_bytes(rest: &[u8]) -> u64 {
            (rest.iter().rev()).fold(0, |word, &byte| word << 8 | u64::from(byte))
        }
        let word = match input.get(self.offset..self.offset + 8) {
            Some(bytes) => u64::from_le_bytes(bytes.try_into().unwrap_or_default()),
            None => last_bytes(input.get(self.offset..).unwrap_or_default()),
        };
        self.buffer |= word << self.count;
        self.offset += (self.count as usize ^ 63) / 8;
        self.count |= 56;
    }

    #[inline(always)]
    fn skip(&mut self, count: u32) {
        self.buffer >>= count;
        self.count -= count;
    }

    fn take(&mut self, input: &[u8], count: u32) -> usize {
        self.refill(input);
        let value = self.buffer & !(u64::MAX << count);
        self.skip(count);
        value as usize
    }

    /// Whole bytes, from the next boundary of one.
    fn take_bytes<'a>(&mut self, input: &'a [u8], length: usize) -> Option<&'a [u8]> {
        let start = self.offset - self.count as usize / 8;
        (self.offset, self.buffer, self.count) = (start + length, 0, 0);
        input.get(start..start + length)
    }
}

pub struct Inflater {
    state: State,
    literals_and_lengths: Table<11, 8192>,
    distances: Table<8, 4096>,
}

impl Inflater {
    pub fn resume(state: &State) -> Option<Box<Self>> {
        let mut inflater = Box::new(Self {
            state: *state,
            literals_and_lengths: Table::new(),
            distances: Table::new(),
        });
        if state.next == Next::Symbols {
            inflater.build_tables()?;
        }
        Some(inflater)
    }

    pub fn state(&self) -> &State {
        &self.state
    }

    /// Writes from `wanted.start` on, until it has reached `wanted.end` or the end of a stream, and
    /// returns how far it got. `ld -r` puts streams end to end, so another call goes on with the
    /// next. `None` if the input is damaged.
    ///
    /// # Safety
    /// `output` must be readable up to `wanted.start`, and from there writable, by this thread
    /// alone, up to [`SLACK`] bytes past `wanted.end`.
    pub unsafe fn inflate(
        &mut self,
        input: &[u8],
        output: *mut u8,
        wanted: Range<usize>,
    ) -> Option<usize> {
        let mut at = wanted.start;
        while at < wanted.end {
            let start = at;
            match self.state.next {
                Next::StreamHeader => self.read_stream_header(input)?,
                Next::BlockHeader => self.read_block_header(input)?,
                Next::StoredBytes(0) => self.end_block(),
                Next::StoredBytes(left) => {
                    let length = left.min(wanted.end - at);
                    let bytes = self.state.bits.take_bytes(input, length)?;
                    // SAFETY: the bytes end within `wanted`.
                    unsafe { output.add(at).copy_from(bytes.as_ptr(), length) };
                    self.state.next = Next::StoredBytes(left - length);
                    at += length;
                }
                // SAFETY: the caller's promise.
                Next::Symbols => at = unsafe { self.decode(input, output, at, wanted.end) }?,
                Next::Checksum => {
                    let expected = self.state.bits.take_bytes(input, 4)?;
                    self.state.next = Next::StreamHeader;
                    return (expected == self.state.checksum.to_be_bytes()).then_some(at);
                }
            }
            // SAFETY: these bytes have just been written.
            let written = unsafe { core::slice::from_raw_parts(output.add(start), at - start) };
            self.state.checksum = zlib_rs::adler32::adler32(self.state.checksum, written);
            if self.state.consumed() > input.len() {
                return None;
            }
        }
        Some(at)
    }

    fn read_stream_header(&mut self, input: &[u8]) -> Option<()> {
        const DEFLATE: u8 = 8;
        const PRESET_DICTIONARY: u8 = 32;
        let &[method, flags] = self.state.bits.take_bytes(input, 2)?.first_chunk()?;
        (self.state.next, self.state.checksum) = (Next::BlockHeader, 1);
        let is_intact = u16::from_be_bytes([method, flags]).is_multiple_of(31);
        (is_intact && method & 0x8f == DEFLATE && flags & PRESET_DICTIONARY == 0).then_some(())
    }

    fn read_block_header(&mut self, input: &[u8]) -> Option<()> {
        let state = &mut self.state;
        state.is_last_block = state.bits.take(input, 1) == 1;
        match state.bits.take(input, 2) {
            0 => {
                let &[low, high, not_low, not_high] =
                    state.bits.take_bytes(input, 4)?.first_chunk()?;
                state.next = Next::StoredBytes(u16::from_le_bytes([low, high]).into());
                return ([low, high] == [!not_low, !not_high]).then_some(());
            }
            1 => {
                for (from, length) in [(0, 8), (144, 9), (256, 7), (280, 8), (288, 5)] {
                    state.code_lengths[from..].fill(length);
                }
            }
            2 => self.read_code_lengths(input)?,
            _ => return None,
        }
        self.state.next = Next::Symbols;
        self.build_tables()
    }

    fn read_code_lengths(&mut self, input: &[u8]) -> Option<()> {
        const ORDER: [u8; 19] = [
            16, 17, 18, 0, 8, 7, 9, 6, 10, 5, 11, 4, 12, 3, 13, 2, 14, 1, 15,
        ];
        let bits = &mut self.state.bits;
        let literals = 257 + bits.take(input, 5);
        let total = literals + 1 + bits.take(input, 5);
        let mut lengths = [0; LITERALS_AND_LENGTHS + DISTANCES];
        for &symbol in &ORDER[..4 + bits.take(input, 4)] {
            lengths[usize::from(symbol)] = bits.take(input, 3) as u8;
        }
        let mut table = Table::<7, 128>::new();
        table.build(&lengths[..ORDER.len()], Symbol::literal)?;
        let mut at = 0usize;
        while at < total {
            bits.refill(input);
            let symbol = Some(table.first(bits.buffer)).filter(|it| it.is_literal())?;
            bits.skip(symbol.bit_count());
            let (length, repeats) = match symbol.base() {
                16 => (lengths[at.checked_sub(1)?], 3 + bits.take(input, 2)),
                17 => (0, 3 + bits.take(input, 3)),
                18 => (0, 11 + bits.take(input, 7)),
                length => (length as u8, 1),
            };
            lengths[..total].get_mut(at..at + repeats)?.fill(length);
            at += repeats;
        }
        let kept = &mut self.state.code_lengths;
        kept.fill(0);
        kept[..literals].copy_from_slice(&lengths[..literals]);
        kept[LITERALS_AND_LENGTHS..][..total - literals].copy_from_slice(&lengths[literals..total]);
        Some(())
    }

    fn build_tables(&mut self) -> Option<()> {
        let (first, second) = self.state.code_lengths.split_at(LITERALS_AND_LENGTHS);
        (self.literals_and_lengths).build(first, Symbol::literal_or_length)?;
        self.distances.build(second, Symbol::distance)
    }

    fn end_block(&mut self) {
        self.state.next = match self.state.is_last_block {
            true => Next::Checksum,
            false => Next::BlockHeader,
        };
    }

    /// Decodes up to `stop` or the end of the block.
    ///
    /// # Safety
    /// As for [`Inflater::inflate`].
    #[inline(never)]
    unsafe fn decode(
        &mut self,
        input: &[u8],
        output: *mut u8,
        mut at: usize,
        stop: usize,
    ) -> Option<usize> {
        let (symbols, distances) = (&self.literals_and_lengths, &self.distances);
        let mut bits = self.state.bits;
        bits.refill(input);
        // Each symbol is looked up as soon as its bits are known, ahead of the refill and the copy.
        let mut symbol = symbols.first(bits.buffer);
        while at < stop {
            if symbol.is_literal() {
                let mut literal = || {
                    // SAFETY: `at` is less than three bytes past `stop`.
                    unsafe { output.add(at).write(symbol.base() as u8) };
                    at += 1;
                    bits.skip(symbol.bit_count());
                    symbol = symbols.first(bits.buffer);
                    symbol.is_literal()
                };
                if literal() && literal() && literal() {
                    bits.refill(input);
                    continue;
                }
                bits.refill(input);
            }
            if !symbol.is_number() {
                core::hint::cold_path();
                symbol = symbols.complete(symbol, bits.buffer);
                if symbol.is_end_of_block() {
                    bits.skip(symbol.bit_count());
                    self.end_block();
                    break;
                } else if symbol.is_literal() {
                    // SAFETY: `at` is at most three bytes past `stop`.
                    unsafe { output.add(at).write(symbol.base() as u8) };
                    at += 1;
                    bits.skip(symbol.bit_count());
                    bits.refill(input);
                    symbol = symbols.first(bits.buffer);
                    continue;
                } else if !symbol.is_number() {
                    return None;
                }
            }
            // A length and a distance take at most 48 bits, which leaves 16 that are true.
            let length = symbol.value(bits.buffer);
            bits.skip(symbol.bit_count());
            let far = distances.complete(distances.first(bits.buffer), bits.buffer);
            let distance = far.value(bits.buffer);
            bits.skip(far.bit_count());
            symbol = symbols.first(bits.buffer);
            bits.refill(input);
            // An invalid code gives a distance of 0.
            if distance.wrapping_sub(1) >= at {
                return None;
            }
            // SAFETY: the source is within the output. At most 3 + 258 + 32 bytes pass `stop`.
            unsafe { repeat(output.add(at), distance, length) };
            at += length;
        }
        self.state.bits = bits;
        Some(at)
    }
}

/// Copies `length` bytes from `distance` before `to`. They may overlap, and then repeat.
///
/// # Safety
/// The `distance` bytes before `to` must be readable, and `length + 32` from it writable.
#[inline(always)]
unsafe fn repeat(to: *mut u8, distance: usize, length: usize) {
    // SAFETY: no copy starts at or after `length`, and each reads only what has been written.
    unsafe {
        let from = to.sub(distance);
        let copy = |at, size| to.add(at).copy_from_nonoverlapping(from.add(at), size);
        let mut at = 0;
        if distance >= 8 {
            // Most matches end within the first round, so the branch is well predicted.
            loop {
                (0..4).for_each(|quarter| copy(at + 8 * quarter, 8));
                at += 32;
                if at >= length {
                    break;
                }
            }
        } else {
            /// By distance: the factor that fills a word with a period, and the whole periods' size.
            const PERIODS: [(u64, usize); 8] = [
                (0, 8),
                (0x0101_0101_0101_0101, 8),
                (0x0001_0001_0001_0001, 8),
                (0x0001_0000_0100_0001, 6),
                (0x0000_0001_0000_0001, 8),
                (0x0000_0100_0000_0001, 5),
                (0x0001_0000_0000_0001, 6),
                (0x0100_0000_0000_0001, 7),
            ];
            let (factor, step) = PERIODS[distance];
            let period = (0..distance).rfold(0, |word, at| word << 8 | u64::from(*from.add(at)));
            let pattern = period.wrapping_mul(factor).to_le_bytes();
            while at < length {
                to.add(at).cast::<[u8; 8]>().write(pattern);
                at += step;
            }
        }
    }
}
