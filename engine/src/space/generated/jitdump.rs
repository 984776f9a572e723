//! jitdump files, as `jitdump-specification.txt` in Linux's `tools/perf` describes them and as perf
//! reads them.

use super::table::Table;
use super::timeline::{Batch, Details};
use super::{Lines, Moment};
use crate::arch::Processor;
use crate::elf::Extent;
use crate::elf::search::split;
use crate::space::copied_fde::number_of;
use crate::space::foreign::Bytes;
use alloc::vec::Vec;
use core::ffi::CStr;

const MAGIC: [u8; 4] = *b"JiTD";
const FILE_HEADER: usize = 40;
const RECORD_HEADER: usize = 16;
const LARGEST_RECORD: usize = 64 << 20;
/// The times are by the processor's own counter.
const ARCH_TIMESTAMP: u64 = 1;
/// What V8 has in the padding of the header.
const V8: u64 = 0xdead_beef;
/// V8 and LLVM add this to the addresses of lines: perf once put the code that far into a file.
const ELF_HEADER: u64 = 64;

const LOAD: u64 = 0;
const MOVE: u64 = 1;
const DEBUG_INFO: u64 = 2;
const UNWINDING_INFO: u64 = 4;

/// Whether a mapping is the one by which a runtime announces its jitdump, `jit-PID.dump`.
pub fn is_jitdump(path: &[u8]) -> bool {
    process_of(path).is_some()
}

pub fn process_of(path: &[u8]) -> Option<libc::pid_t> {
    let name = split(path.strip_suffix(b".dump")?).1;
    str::from_utf8(name.strip_prefix(b"jit-")?)
        .ok()?
        .parse()
        .ok()
}

#[derive(Clone, Default)]
pub struct Parser {
    header: Option<Header>,
    /// That of the last function.
    time: u64,
    /// Records for the function that comes next.
    lines: Vec<u8>,
    table: Vec<u8>,
    pub is_damaged: bool,
    /// Nothing tells where the next record begins.
    pub is_lost: bool,
}

#[derive(Clone, Copy)]
struct Header {
    is_big_endian: bool,
    has_times: bool,
    is_from_v8: bool,
}

#[derive(Clone, Copy)]
struct Fields<'a> {
    rest: &'a [u8],
    is_big_endian: bool,
}

impl<'a> Fields<'a> {
    fn number(&mut self, size: usize) -> Option<u64> {
        Some(number_of(self.rest.split_off(..size)?, self.is_big_endian))
    }

    fn numbers<const N: usize>(&mut self, sizes: [usize; N]) -> Option<[u64; N]> {
        (self.rest.len() >= sizes.iter().sum())
            .then(|| sizes.map(|it| self.number(it).unwrap_or(0)))
    }

    fn string(&mut self) -> Option<&'a CStr> {
        let string = CStr::from_bytes_until_nul(self.rest).ok()?;
        self.rest = &self.rest[string.count_bytes() + 1..];
        Some(string)
    }
}

impl Header {
    fn fields(self, rest: &[u8]) -> Fields<'_> {
        let is_big_endian = self.is_big_endian;
        Fields {
            rest,
            is_big_endian,
        }
    }
}

impl Parser {
    /// For a file whose functions come after all of this one's.
    pub fn successor(&self) -> Self {
        Self {
            time: self.time,
            ..Self::default()
        }
    }

    /// Adds the whole records of `bytes`, and returns how many bytes they have.
    pub fn parse(&mut self, bytes: &[u8], processor: Processor, batch: &mut Batch) -> usize {
        let mut used = 0;
        while let Some(size) = self.take_part(&bytes[used..], processor, batch) {
            used += size;
        }
        used
    }

    /// Reads the header or a record, and returns its size.
    fn take_part(
        &mut self,
        bytes: &[u8],
        processor: Processor,
        batch: &mut Batch,
    ) -> Option<usize> {
        let Some(header) = self.header else {
            let magic = bytes.first_chunk::<4>()?;
            let mut fields = Fields {
                rest: bytes,
                is_big_endian: *magic == MAGIC,
            };
            let [magic, version, size, _, padding, _, _, flags] =
                fields.numbers([4, 4, 4, 4, 4, 4, 8, 8])?;
            let is_known = magic == number_of(&MAGIC, true) && matches!(version, 1 | 2);
            let size = self.whole(bytes, if is_known { size } else { 0 }, FILE_HEADER)?;
            self.header = Some(Header {
                is_big_endian: fields.is_big_endian,
                has_times: flags & ARCH_TIMESTAMP == 0,
                is_from_v8: padding == V8,
            });
            return Some(size);
        };
        let [kind, size, time] = header.fields(bytes).numbers([4, 4, 8])?;
        let size = self.whole(bytes, size, RECORD_HEADER)?;
        let body = &bytes[RECORD_HEADER..size];
        if header.has_times && Moment::of_nanoseconds(time) != Moment::LATEST {
            self.time = self.time.max(time - 1);
        }
        let outcome = match kind {
            LOAD => self.load(header, body, processor, batch),
            MOVE => self.move_code(header.fields(body), batch),
            DEBUG_INFO | UNWINDING_INFO => {
                let Self { lines, table, .. } = self;
                *(if kind == DEBUG_INFO { lines } else { table }) = body.into();
                Some(())
            }
            _ => Some(()),
        };
        self.is_damaged |= outcome.is_none();
        Some(size)
    }

    /// The size of a part, if all of it is there.
    fn whole(&mut self, bytes: &[u8], size: u64, smallest: usize) -> Option<usize> {
        let size = size as usize;
        if !(smallest..=LARGEST_RECORD).contains(&size) {
            (self.is_damaged, self.is_lost) = (true, true);
        }
        (!self.is_lost && size <= bytes.len()).then_some(size)
    }

    fn next_details(&mut self) -> Details {
        self.time += 1;
        Details {
            time: self.time,
            ..Details::default()
        }
    }

    fn load(
        &mut self,
        header: Header,
        body: &[u8],
        processor: Processor,
        batch: &mut Batch,
    ) -> Option<()> {
        let (table, mut fields) = (core::mem::take(&mut self.table), header.fields(body));
        let [_, _, address, size, _] = fields.numbers([8; 5])?;
        let (code, name) = (Extent { address, size }, fields.string()?);
        let mut details = self.next_details();
        let mut lines = header.fields(&self.lines);
        if lines.number(8) == Some(address) {
            let found = read_lines(lines, code, header.is_from_v8);
            details.has_lost_lines = found.is_none();
            details.lines = found.unwrap_or_default();
            self.lines.clear();
        }
        if !table.is_empty() {
            let found = read_table(header.fields(&table), code, processor);
            self.is_damaged |= found.is_none();
            details.table = found.unwrap_or_default();
        }
        (batch.push(code, name.to_bytes(), Some(details))).then_some(())
    }

    fn move_code(&mut self, mut fields: Fields, batch: &mut Batch) -> Option<()> {
        let [_, _, old, new, size] = fields.numbers([8; 5])?;
        // The function is looked for as it was before either of these.
        let (vacated, mut moved) = (self.next_details(), Details::default());
        (moved.time, moved.moved_from) = (vacated.time, Some(old));
        let mut put = |address, details| batch.push(Extent { address, size }, b"", Some(details));
        (put(old, vacated) && put(new, moved)).then_some(())
    }
}

fn read_lines(mut fields: Fields, code: Extent, is_from_v8: bool) -> Option<Lines> {
    let (mut lines, mut start) = (Lines::default(), None);
    for _ in 0..fields.number(8)? {
        let ([address, line, column], file) = (fields.numbers([8, 4, 4])?, fields.string()?);
        let shifted = code.address.wrapping_add(ELF_HEADER);
        let is_shifted = is_from_v8 || address == shifted;
        let start = *start.get_or_insert(if is_shifted { shifted } else { code.address });
        let offset = Some(address.wrapping_sub(start)).filter(|&offset| offset <= code.size)?;
        // Some versions of V8 write stray memory for the path.
        (!file.to_bytes().iter().any(u8::is_ascii_control)).then_some(())?;
        // Others than V8 give a discriminator, and no column.
        let column = if is_from_v8 { column as u32 } else { 0 };
        let file = Some(file).filter(|&file| file != c"\xff");
        lines.push(offset, file, line as u32, column);
    }
    Some(lines.sorted())
}

/// The data is meant to lie just after the code. Runtimes put the `.eh_frame_hdr` last, where the
/// specification has it first.
fn read_table(mut fields: Fields, code: Extent, processor: Processor) -> Option<Table> {
    const HEADER_VERSION: u8 = 1;
    let [size, header_size, _] = fields.numbers([8; 3])?;
    let data = fields.rest.get(..size.try_into().ok()?)?;
    let length = size.checked_sub(header_size)? as usize;
    let skipped = match data.first() {
        Some(&HEADER_VERSION) => header_size,
        _ => 0,
    };
    let start = code
        .address
        .checked_add(code.size.checked_next_multiple_of(8)?)?;
    let frames = Bytes {
        address: start.checked_add(skipped)?,
        bytes: &data[skipped as usize..][..length],
    };
    let mut table = Table::default();
    table.add_copy(frames, processor).then_some(table)
}
