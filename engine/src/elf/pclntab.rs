//! Go's table of functions, in the formats from Go 1.18 on, as `runtime/symtab.go` reads it.
//!
//! Code is given as offsets from the start of Go's text, and a place in a function as its distance
//! from the function's entry.

use super::{Fault, Format};
use alloc::vec::Vec;
use core::ffi::CStr;
use object::Endian;

const GO_1_18: u32 = 0xffff_fff0;
const GO_1_20: u32 = 0xffff_fff1;
/// Every version's magic number has these bits.
const ANY_VERSION: u32 = 0xffff_fff0;

/// A longer name or path is damage.
const LONGEST_STRING: usize = 1 << 20;
/// The compiler does not nest inlined calls as deeply.
const DEEPEST_INLINING: u32 = 1024;

// The 32-bit fields of a function's record.
const ENTRY: usize = 0;
const NAME: usize = 1;
const FRAME_SIZES: usize = 4;
const FILES: usize = 5;
const LINES: usize = 6;
const VALUE_TABLES: usize = 7;
const UNIT: usize = 8;
/// Of a function's further tables of values, the one that indexes its inlined calls.
const INLINED_INDEXES: usize = 2;
/// Of a function's data, its inlined calls.
const INLINED_CALLS: usize = 3;

/// Where the parts of a table are, in bytes from its start.
#[derive(Clone, Copy)]
pub struct Header {
    format: Format,
    /// Whether functions and inlined calls have the fields of Go 1.20.
    has_start_lines: bool,
    /// The unit of distances in code.
    quantum: u8,
    count: usize,
    names: usize,
    units: usize,
    files: usize,
    values: usize,
    functions: usize,
}

impl Header {
    /// [`Fault::Missing`] means that the bytes are no table at all.
    pub fn parse(bytes: &[u8], format: Format) -> Result<Self, Fault> {
        let size = format.word_size();
        let (&[a, b, c, d, 0, 0, quantum @ (1 | 2 | 4), word], rest) =
            bytes.split_first_chunk().ok_or(Fault::Missing)?
        else {
            return Err(Fault::Missing);
        };
        let magic = format.endian.read_u32([a, b, c, d]);
        if magic < ANY_VERSION || usize::from(word) != size {
            return Err(Fault::Missing);
        } else if magic != GO_1_18 && magic != GO_1_20 {
            return Err(Fault::OtherVersion);
        }
        let field = |index: usize| {
            let value = format.word(rest.get(index * size..)?)?;
            usize::try_from(value).ok().filter(|&it| it < bytes.len())
        };
        let header = || {
            Some(Self {
                format,
                has_start_lines: magic == GO_1_20,
                quantum,
                count: field(0)?,
                names: field(3)?,
                units: field(4)?,
                files: field(5)?,
                values: field(6)?,
                functions: field(7)?,
            })
        };
        let is_sound = |it: &Self| {
            [it.names, it.units, it.files, it.values, it.functions].is_sorted()
                && it.count < (bytes.len() - it.functions) / 8
        };
        header().filter(is_sound).ok_or(Fault::Corrupt)
    }

    /// Where the names of functions begin.
    pub fn names(&self) -> usize {
        self.names
    }
}

#[derive(Clone, Copy)]
pub struct Pclntab<'a> {
    pub header: &'a Header,
    /// From the header on.
    pub bytes: &'a [u8],
}

impl<'a> Pclntab<'a> {
    fn number(&self, start: usize, index: usize) -> Result<u32, Fault> {
        let number = || {
            let at = start.checked_add(index.checked_mul(4)?)?;
            self.bytes.get(at..)?.first_chunk().copied()
        };
        Ok((self.header.format.endian).read_u32(number().ok_or(Fault::Corrupt)?))
    }

    /// Each function's entry and the place of its record, and lastly the end of all code.
    fn index(&self) -> &'a [[[u8; 4]; 2]] {
        let rest = self.bytes.get(self.header.functions..).unwrap_or_default();
        let rows = rest.as_chunks().0.as_chunks().0;
        rows.get(..=self.header.count).unwrap_or_default()
    }

    /// Each function's entry, and then the end of the last.
    pub fn entries(&self) -> impl Iterator<Item = u32> {
        let endian = self.header.format.endian;
        (self.index().iter()).map(move |&[entry, _]| endian.read_u32(entry))
    }

    pub fn function_at(&self, offset: u32) -> Result<Function<'a>, Fault> {
        let endian = self.header.format.endian;
        let after = (self.index()).partition_point(|&[entry, _]| endian.read_u32(entry) <= offset);
        let function = self.function(after.checked_sub(1).ok_or(Fault::Missing)?)?;
        let is_within = offset.wrapping_sub(function.entry) < function.room;
        is_within.then_some(function).ok_or(Fault::Corrupt)
    }

    pub fn function(&self, index: usize) -> Result<Function<'a>, Fault> {
        let Some(&[[entry, place], [next, _], ..]) = self.index().get(index..) else {
            return Err(Fault::Missing);
        };
        let [entry, place, next] =
            [entry, place, next].map(|it| self.header.format.endian.read_u32(it));
        let function = Function {
            table: *self,
            record: self.header.functions.saturating_add(place as usize),
            entry,
            room: next.checked_sub(entry).ok_or(Fault::Corrupt)?,
        };
        let is_its_record = function.field(ENTRY)? == entry;
        is_its_record.then_some(function).ok_or(Fault::Corrupt)
    }

    /// The string at a place that a [`Function`] or a [`Row`] has given.
    pub fn string(&self, place: usize) -> Result<&'a [u8], Fault> {
        let rest = self.bytes.get(place..).ok_or(Fault::Corrupt)?;
        let string = CStr::from_bytes_until_nul(&rest[..rest.len().min(LONGEST_STRING)]);
        string.map(CStr::to_bytes).map_err(|_| Fault::Corrupt)
    }

    /// No two strings overlap, so their copies take no more room than the table.
    fn string_place(&self, start: usize, end: usize, offset: u32) -> Result<usize, Fault> {
        let place = start.saturating_add(offset as usize);
        let is_first_byte = place < end && (offset == 0 || self.bytes.get(place - 1) == Some(&0));
        is_first_byte.then_some(place).ok_or(Fault::Corrupt)
    }

    fn name_place(&self, offset: u32) -> Result<usize, Fault> {
        self.string_place(self.header.names, self.header.units, offset)
    }
}

#[derive(Clone, Copy)]
pub struct Function<'a> {
    table: Pclntab<'a>,
    record: usize,
    pub entry: u32,
    /// The distance to the next function, padding included.
    pub room: u32,
}

/// What the runtime's own unwinder is told of a function.
#[derive(Clone, Copy)]
pub struct Traits {
    /// The runtime knows it by a number, which differs between versions, or it is a wrapper.
    pub is_special: bool,
    pub is_top_frame: bool,
    /// It sets the stack pointer in a way that its frame sizes do not show.
    pub writes_sp: bool,
    pub is_assembly: bool,
}

/// A stretch of a function's code with one place in the source. Strings are given by their places.
#[derive(Clone, Copy)]
pub struct Row {
    pub end: u32,
    /// The file and the line.
    pub line: Option<(usize, u32)>,
    /// The name of the function that was inlined here, and an instruction that has the call's place.
    pub inlined: Option<(usize, u32)>,
}

impl<'a> Function<'a> {
    fn field(&self, index: usize) -> Result<u32, Fault> {
        self.table.number(self.record, index)
    }

    /// The field that holds four single bytes. The further tables of values follow it, then the data.
    fn last_field(&self) -> usize {
        UNIT + 1 + usize::from(self.table.header.has_start_lines)
    }

    fn single_bytes(&self) -> Result<[u8; 4], Fault> {
        Ok((self.table.header.format.endian).write_u32(self.field(self.last_field())?))
    }

    pub fn name_place(&self) -> Result<usize, Fault> {
        self.table.name_place(self.field(NAME)?)
    }

    pub fn name(&self) -> Result<&'a [u8], Fault> {
        self.table.string(self.name_place()?)
    }

    pub fn traits(&self) -> Result<Traits, Fault> {
        let [id, flags, ..] = self.single_bytes()?;
        Ok(Traits {
            is_special: id != 0,
            is_top_frame: flags & 1 != 0,
            writes_sp: flags & 2 != 0,
            is_assembly: flags & 4 != 0,
        })
    }

    fn values(&self, offset: u32) -> Values<'a> {
        let Pclntab { header, bytes } = self.table;
        let all = bytes.get(header.values..header.functions);
        let own = all.and_then(|all| all.get(offset as usize..).filter(|_| offset != 0));
        Values {
            bytes: own.unwrap_or_default(),
            quantum: header.quantum,
            room: self.room,
            end: 0,
            value: -1,
        }
    }

    /// How far the stack pointer is below where it was at the entry. [`Fault::Missing`] for padding,
    /// and for C functions, which Go's own linker lists by name alone.
    pub fn frame_size(&self, distance: u32) -> Result<u32, Fault> {
        let size = self.values(self.field(FRAME_SIZES)?).at(distance)?;
        u32::try_from(size.ok_or(Fault::Missing)?).map_err(|_| Fault::Corrupt)
    }

    /// The rows, which cover all of a Go function's code and none of a C function's. `data` holds the
    /// data of all functions.
    pub fn rows(&self, data: &[u8]) -> Result<Vec<Row>, Fault> {
        let (table, header) = (&self.table, self.table.header);
        let (further, first) = (self.field(VALUE_TABLES)? as usize, self.last_field() + 1);
        let mut indexes = self.values(match further > INLINED_INDEXES {
            true => self.field(first + INLINED_INDEXES)?,
            false => 0,
        });
        let mut files = self.values(self.field(FILES)?);
        let mut lines = self.values(self.field(LINES)?);
        let (mut rows, mut start) = (Vec::new(), 0);
        while let Some(line) = lines.at(start)? {
            let file = match files.at(start)?.map(u32::try_from) {
                Some(Ok(file)) => {
                    let index = self.field(UNIT)?.saturating_add(file);
                    table.number(header.units, index as usize)?
                }
                _ => u32::MAX,
            };
            let line = match u32::try_from(line) {
                Ok(line) if file != u32::MAX => {
                    Some((table.string_place(header.files, header.values, file)?, line))
                }
                _ => None,
            };
            let inlined = match indexes.at(start)?.map(usize::try_from) {
                Some(Ok(index)) => {
                    let field = further.saturating_add(first + INLINED_CALLS);
                    Some(self.inlined_call(data, self.field(field)?, index)?)
                }
                _ => None,
            };
            let ends = [files.end, indexes.end].into_iter();
            start = ends.filter(|&end| end > start).fold(lines.end, u32::min);
            let end = start;
            rows.push(Row { end, line, inlined });
        }
        let is_sound = !rows.is_empty() || self.field(LINES)? == 0;
        (is_sound && has_sound_nesting(&rows))
            .then_some(rows)
            .ok_or(Fault::Corrupt)
    }

    fn inlined_call(&self, data: &[u8], calls: u32, index: usize) -> Result<(usize, u32), Fault> {
        let (fields, name) = match self.table.header.has_start_lines {
            true => (4, 1),
            false => (5, 3),
        };
        let call = || {
            let numbers = data.get(calls as usize..)?.as_chunks().0;
            let call = numbers.get(index.checked_mul(fields)?..)?.get(name..)?;
            Some((call.first_chunk()?).map(|it| self.table.header.format.endian.read_u32(it)))
        };
        let [name, site] = call().ok_or(Fault::Corrupt)?;
        Ok((self.table.name_place(name)?, site))
    }
}

/// Whether the calls around each row lead out to the function itself.
fn has_sound_nesting(rows: &[Row]) -> bool {
    rows.iter().all(|mut row| {
        for _ in 0..=DEEPEST_INLINING {
            let Some((_, site)) = row.inlined else {
                return true;
            };
            match rows.get(rows.partition_point(|row| row.end <= site)) {
                Some(caller) => row = caller,
                None => break,
            }
        }
        false
    })
}

/// A value for each instruction of a function, as pairs of a change and the length that it holds for.
struct Values<'a> {
    bytes: &'a [u8],
    quantum: u8,
    room: u32,
    end: u32,
    value: i32,
}

impl Values<'_> {
    /// Distances must not fall from call to call. `None` past the last value.
    fn at(&mut self, distance: u32) -> Result<Option<i32>, Fault> {
        while self.end <= distance {
            if self.bytes.is_empty() {
                return Ok(None);
            }
            let change = self.number()?;
            let length = match change == 0 && self.end != 0 {
                true => 0,
                false => self.number()?,
            };
            if length == 0 {
                self.bytes = &[];
                return Ok(None);
            }
            let change = (change >> 1) as i32 ^ -((change & 1) as i32);
            let end = u64::from(self.end) + u64::from(length) * u64::from(self.quantum);
            if end > self.room.into() {
                return Err(Fault::Corrupt);
            }
            (self.end, self.value) = (end as u32, self.value.wrapping_add(change));
        }
        Ok(Some(self.value))
    }

    fn number(&mut self) -> Result<u32, Fault> {
        let mut number = 0;
        for shift in (0..32).step_by(7) {
            let byte = self.bytes.split_off_first().ok_or(Fault::Corrupt)?;
            number |= u32::from(byte & 0x7f) << shift;
            if byte & 0x80 == 0 {
                return Ok(number);
            }
        }
        Err(Fault::Corrupt)
    }
}

impl Format {
    pub fn word_size(self) -> usize {
        if self.is_64 { 8 } else { 4 }
    }

    /// The word with which `bytes` begin.
    pub fn word(self, bytes: &[u8]) -> Option<u64> {
        Some(match self.is_64 {
            true => self.endian.read_u64(*bytes.first_chunk()?),
            false => self.endian.read_u32(*bytes.first_chunk()?).into(),
        })
    }
}
