//! A unit's line program: its header, and the machine that turns it into rows.

use alloc::borrow::Cow;
use alloc::boxed::Box;
use alloc::vec::Vec;

use gimli::{DwForm, DwLnct, Encoding};

use super::reader::{Reader, Value};
use super::sections::offset_of;
use super::unit::Unit;
use crate::elf::Fault;

/// A place in the source. Line 0 is for code that belongs to a file, but to no one line of it.
#[derive(Clone, Copy, PartialEq)]
pub struct Position {
    pub file: u16,
    pub line: u32,
    pub column: u16,
}

impl Position {
    pub const NONE: Self = Self {
        file: u16::MAX,
        line: 0,
        column: 0,
    };

    /// Numbers too large for a field read as absent.
    #[inline]
    pub fn new(file: u64, line: u64, column: u64) -> Self {
        Self {
            file: file.try_into().unwrap_or(u16::MAX),
            line: line.try_into().unwrap_or(0),
            column: column.try_into().unwrap_or(0),
        }
    }
}

/// The compiler's working folder, the file's own if that is another, and its name.
pub type PathParts<'a> = (Cow<'a, [u8]>, Option<Cow<'a, [u8]>>, Cow<'a, [u8]>);

/// The folders or the files of a header.
struct PathList {
    /// What each item holds, and in which form.
    fields: Box<[(DwLnct, DwForm)]>,
    /// Where each item is. Before DWARF 5 the first is implied.
    items: Box<[u32]>,
}

impl PathList {
    const OLD_FIELDS: [(DwLnct, DwForm); 4] = [
        (gimli::DW_LNCT_path, gimli::DW_FORM_string),
        (gimli::DW_LNCT_directory_index, gimli::DW_FORM_udata),
        (gimli::DW_LNCT_timestamp, gimli::DW_FORM_udata),
        (gimli::DW_LNCT_size, gimli::DW_FORM_udata),
    ];

    fn read(reader: &mut Reader, encoding: Encoding, old_fields: usize) -> Result<Self, Fault> {
        let (mut fields, mut items, mut count) = (Vec::new(), Vec::with_capacity(64), None);
        if encoding.version >= 5 {
            for _ in 0..reader.byte()? {
                let (kind, form) = (reader.unsigned()? as u16, reader.unsigned()? as u16);
                fields.push((DwLnct(kind), DwForm(form)));
            }
            count = Some(offset_of(reader.unsigned()?));
        } else {
            fields.extend_from_slice(&Self::OLD_FIELDS[..old_fields]);
            items.push(0);
        }
        while count.map_or({ *reader }.byte() != Ok(0), |count| items.len() < count) {
            let start = reader.offset;
            items.push(start.try_into().map_err(|_| Fault::Corrupt)?);
            for &(_, form) in &fields {
                reader.value(form, encoding)?;
            }
            if reader.offset == start {
                return Err(Fault::Corrupt);
            }
        }
        reader.skip(count.is_none().into());
        Ok(Self {
            fields: fields.into(),
            items: items.into(),
        })
    }
}

/// What a line program says of its files.
pub struct Files {
    unit: &'static Unit,
    header: Cow<'static, [u8]>,
    encoding: Encoding,
    folders: PathList,
    files: PathList,
}

impl Files {
    pub fn count(&self) -> usize {
        self.files.items.len().min(Position::NONE.file.into())
    }

    /// An item's path, and the number of its folder.
    fn item(&self, list: &PathList, number: usize) -> Result<(Cow<'_, [u8]>, usize), Fault> {
        let offset = *list.items.get(number).ok_or(Fault::Corrupt)?;
        if offset == 0 {
            return Err(Fault::Missing);
        }
        let mut reader = (self.unit.file.sections).reader(&self.header, offset as usize);
        let (mut path, mut folder) = (Value::Absent, 0);
        for &(kind, form) in &list.fields {
            match (kind, reader.value(form, self.encoding)?) {
                (gimli::DW_LNCT_path, value) => path = value,
                (gimli::DW_LNCT_directory_index, Value::Number(number)) => folder = number,
                _ => {}
            }
        }
        let path = match path {
            Value::InlineString(start) => {
                reader.offset = start as usize;
                reader.string()?.into()
            }
            _ => self.unit.string(path)?,
        };
        Ok((path, offset_of(folder)))
    }

    /// The file must have been checked.
    pub fn path_parts(&self, file: u16) -> Result<PathParts<'_>, Fault> {
        let (name, folder) = self.item(&self.files, file as usize)?;
        let path_of = |folder| match folder < self.folders.items.len() {
            true => self.item(&self.folders, folder).map(|(path, _)| path),
            false => Ok(Cow::default()),
        };
        let compiled_in = match self.encoding.version {
            ..5 => self.unit.folder()?,
            _ => path_of(0)?,
        };
        let own = (folder != 0).then(|| path_of(folder)).transpose()?;
        Ok((compiled_in, own, name))
    }

    pub fn unit(&self) -> &'static Unit {
        self.unit
    }
}

pub struct LineProgram {
    unit: &'static Unit,
    bytes: Cow<'static, [u8]>,
    encoding: Encoding,
    instruction_size: u8,
    line_base: i8,
    line_range: u8,
    opcode_base: u8,
    /// Where the standard opcodes' counts of operands are. The folders and files follow.
    operand_counts: usize,
    first_opcode: usize,
}

impl LineProgram {
    /// The file must have been checked.
    pub fn of(unit: &'static Unit) -> Result<Self, Fault> {
        let sections = &unit.file.sections;
        let offset = offset_of(unit.root.line_program.ok_or(Fault::Missing)?);
        let bytes = (sections.line).range(offset, sections.piece_size(&sections.line, offset)?)?;
        let mut reader = sections.reader(&bytes, 0);
        let mut encoding = unit.root.encoding;
        (encoding.format, encoding.version) = (reader.initial_length()?.1, reader.sized(2)? as u16);
        // The sizes of addresses and segment selectors.
        reader.skip(if encoding.version >= 5 { 2 } else { 0 });
        let header_size = offset_of(reader.sized(encoding.format.word_size())?);
        let first_opcode = reader.offset.saturating_add(header_size);
        let instruction_size = reader.byte()?;
        // The operations in an instruction, which is 1 on our processors, and `default_is_stmt`.
        reader.skip(if encoding.version >= 4 { 2 } else { 1 });
        let (line_base, line_range, opcode_base) = (reader.byte()?, reader.byte()?, reader.byte()?);
        let is_sound = (2..=5).contains(&encoding.version) && first_opcode <= bytes.len();
        if !is_sound || line_range == 0 || opcode_base == 0 {
            return Err(Fault::Corrupt);
        }
        Ok(Self {
            unit,
            encoding,
            instruction_size,
            line_base: line_base.cast_signed(),
            line_range,
            opcode_base,
            operand_counts: reader.offset,
            first_opcode,
            bytes,
        })
    }

    pub fn size(&self) -> usize {
        self.bytes.len() - self.first_opcode
    }

    pub fn files(&self) -> Result<Files, Fault> {
        let header: Cow<[u8]> = match self.bytes {
            Cow::Borrowed(bytes) => bytes[..self.first_opcode].into(),
            Cow::Owned(ref bytes) => bytes[..self.first_opcode].to_vec().into(),
        };
        let lists = self.operand_counts + usize::from(self.opcode_base - 1);
        let reader = &mut self.unit.file.sections.reader(&header, lists);
        Ok(Files {
            unit: self.unit,
            encoding: self.encoding,
            folders: PathList::read(reader, self.encoding, 1)?,
            files: PathList::read(reader, self.encoding, 4)?,
            header,
        })
    }

    /// Visits each row's address and position. The row that ends a sequence has none.
    #[inline]
    pub fn run(&self, mut visit: impl FnMut(u64, Option<Position>)) -> Result<(), Fault> {
        let mut reader = (self.unit.file.sections).reader(&self.bytes, self.first_opcode);
        let step = u64::from(self.instruction_size);
        // Multiplying by this divides a byte exactly.
        let reciprocal = (1 << 16) / u32::from(self.line_range) + 1;
        let operations = |opcode: u8| (u32::from(opcode - self.opcode_base) * reciprocal) >> 16;
        let (mut address, mut file, mut line, mut column) = (0u64, 1, 1u64, 0);
        while let Ok(opcode) = reader.byte() {
            if opcode >= self.opcode_base {
                let count = operations(opcode);
                let lines =
                    u32::from(opcode - self.opcode_base) - count * u32::from(self.line_range);
                address = address.saturating_add(u64::from(count) * step);
                line = line.wrapping_add_signed(i64::from(self.line_base) + i64::from(lines));
                visit(address, Some(Position::new(file, line, column)));
                continue;
            }
            match gimli::DwLns(opcode) {
                gimli::DW_LNS_copy => visit(address, Some(Position::new(file, line, column))),
                gimli::DW_LNS_advance_pc => {
                    address = address.saturating_add(reader.unsigned()?.wrapping_mul(step));
                }
                gimli::DW_LNS_advance_line => line = line.wrapping_add_signed(reader.signed()?),
                gimli::DW_LNS_set_file => file = reader.unsigned()?,
                gimli::DW_LNS_set_column => column = reader.unsigned()?,
                gimli::DW_LNS_negate_stmt => {}
                gimli::DW_LNS_const_add_pc => {
                    address = address.saturating_add(u64::from(operations(u8::MAX)) * step);
                }
                gimli::DW_LNS_fixed_advance_pc => {
                    address = address.saturating_add(reader.sized(2)?)
                }
                gimli::DwLns(0) => {
                    let length = reader.unsigned()?;
                    let mut operands = reader;
                    reader.skip(length);
                    match (gimli::DwLne(operands.byte()?), length) {
                        (gimli::DW_LNE_end_sequence, 1..) => {
                            visit(address, None);
                            (address, file, line, column) = (0, 1, 1, 0);
                        }
                        (gimli::DW_LNE_set_address, 2..=9) => {
                            address = operands.sized(length as u8 - 1)?;
                        }
                        _ => {}
                    }
                }
                _ => {
                    let count = self
                        .bytes
                        .get(self.operand_counts + usize::from(opcode) - 1);
                    for _ in 0..*count.ok_or(Fault::Corrupt)? {
                        reader.unsigned()?;
                    }
                }
            }
        }
        Ok(())
    }
}
