//! One unit's line program, run once into a table.

use alloc::boxed::Box;
use alloc::ffi::CString;
use alloc::vec::Vec;
use core::ffi::CStr;
use core::ops::Range;

use gimli::{ColumnType, DebugLine, DebugLineOffset, IncompleteLineProgram};

use super::DwarfFile;
use super::sections::Slice;
use super::unit::{Unit, Value};
use crate::elf::{Fault, Lazy, search::join};
use crate::symbols::Line;
use crate::symbols::address_map::AddressMap;

/// A place in the source. Line 0 stands for none.
#[derive(Clone, Copy, Default, PartialEq)]
pub struct Position {
    pub file: u32,
    pub line: u32,
    pub column: u32,
}

impl Position {
    /// Ends a sequence. All zeros would also be a row without a line in DWARF 5's first file.
    const END: Self = Self {
        file: u32::MAX,
        line: 0,
        column: u32::MAX,
    };

    /// Numbers too large for a field read as absent.
    pub fn new(file: u64, line: u64, column: u64) -> Self {
        Self {
            file: file.try_into().unwrap_or(u32::MAX),
            line: line.try_into().unwrap_or(0),
            column: column.try_into().unwrap_or(0),
        }
    }
}

/// The compiler's working folder, the file's own if that is another, and its name.
type PathParts = (&'static [u8], Option<&'static [u8]>, &'static [u8]);

/// Where a line program is. From DWARF 5 on, one can be read without its unit.
#[derive(Clone, Copy)]
pub struct Program {
    pub file: &'static DwarfFile,
    pub offset: usize,
    pub unit: Option<&'static Unit>,
}

impl Program {
    pub fn of(unit: &'static Unit) -> Result<Self, Fault> {
        Ok(Self {
            file: unit.file,
            offset: unit.line_program().ok_or(Fault::Missing)?,
            unit: Some(unit),
        })
    }

    fn parse(&self) -> Result<IncompleteLineProgram<Slice>, Fault> {
        self.file.elf.check_unchanged()?;
        let sections = &self.file.sections;
        let section = DebugLine::from(sections.through_piece(&sections.line, self.offset)?);
        let address_size = self.unit.map_or(8, |unit| unit.header.address_size());
        let program = section.program(DebugLineOffset(self.offset), address_size, None, None)?;
        if self.unit.is_none() && program.header().version() < 5 {
            return Err(Fault::Missing);
        }
        Ok(program)
    }

    /// An address of live code that the program describes, if there is one.
    pub fn first_address(&self) -> Result<Option<u64>, Fault> {
        let mut rows = self.parse()?.rows();
        let mut starts_sequence = true;
        while let Some((_, row)) = rows.next_row()? {
            if starts_sequence && self.file.code.end_from(row.address()).is_some() {
                return Ok(Some(row.address()));
            }
            starts_sequence = row.end_sequence();
        }
        Ok(None)
    }

    fn string(&self, value: Value) -> Result<&'static [u8], Fault> {
        self.unit
            .map_or_else(|| self.file.string(value), |unit| unit.string(value))
    }

    fn path_parts(&self, file: u32) -> Result<PathParts, Fault> {
        let parsed = self.parse()?;
        let header = parsed.header();
        let entry = header.file(file.into()).ok_or(Fault::Corrupt)?;
        let folder = |index| {
            header
                .directory(index)
                .map_or(Ok(&[][..]), |value| self.string(value))
        };
        let compiled_in = match self.unit {
            Some(unit) if header.version() < 5 => unit.folder()?,
            _ => folder(0)?,
        };
        let own = (entry.directory_index() != 0).then(|| folder(entry.directory_index()));
        Ok((
            compiled_in,
            own.transpose()?,
            self.string(entry.path_name())?,
        ))
    }

    fn path(&self, file: u32) -> Result<CString, Fault> {
        let (compiled_in, own, name) = self.path_parts(file)?;
        let own = own.filter(|&own| own != compiled_in);
        let parts = [compiled_in, own.unwrap_or_default(), name];
        let from = parts
            .iter()
            .rposition(|part| part.starts_with(b"/"))
            .unwrap_or(0);
        CString::new(join(parts.split_at(from).1)).map_err(|_| Fault::Corrupt)
    }
}

pub struct LineTable {
    program: Program,
    rows: AddressMap<Position>,
    /// By file number. Most files only declare types, so paths are joined when asked for.
    paths: Box<[Lazy<CString>]>,
    verbatim_paths: Lazy<Box<[Lazy<CString>]>>,
}

/// A run of rows with rising addresses.
struct Sequence {
    addresses: Range<u64>,
    rows: Range<usize>,
}

impl LineTable {
    pub fn new(program: Program) -> Result<Self, Fault> {
        let parsed = program.parse()?;
        let paths = (0..=parsed.header().file_names().len())
            .map(|_| Lazy::default())
            .collect();
        let (rows, mut sequences) = run(parsed, program.file);
        let in_order = sequences.is_sorted_by(|a, b| a.addresses.end <= b.addresses.start);
        let rows = if in_order {
            rows
        } else {
            sequences.sort_by_cached_key(|sequence| sequence.addresses.start);
            // Where the linker folded equal functions into one, their sequences coincide.
            sequences.dedup_by(|later, earlier| later.addresses.start < earlier.addresses.end);
            let mut sorted = Vec::with_capacity(rows.len());
            for sequence in sequences {
                sorted.extend_from_slice(rows.get(sequence.rows).unwrap_or_default());
            }
            sorted
        };
        Ok(Self {
            program,
            rows: AddressMap::new(rows),
            paths,
            verbatim_paths: Lazy::default(),
        })
    }

    /// The addresses that a program has rows for.
    pub fn ranges(program: Program) -> Result<impl Iterator<Item = Range<u64>>, Fault> {
        Ok(run(program.parse()?, program.file)
            .1
            .into_iter()
            .map(|sequence| sequence.addresses))
    }

    pub fn covers(&self, address: u64) -> bool {
        self.rows
            .get(address)
            .is_some_and(|&row| row != Position::END)
    }

    #[inline]
    pub fn line(&'static self, address: u64) -> Result<Line<'static>, Fault> {
        self.resolve(*self.rows.get(address).ok_or(Fault::Missing)?)
    }

    pub fn row(
        &'static self,
        address: u64,
    ) -> Result<crate::symbols::verbatim::Row<'static>, Fault> {
        let step = self.rows.step(address).filter(|_| self.covers(address));
        let &(start, Position { file, line, column }) = step.ok_or(Fault::Missing)?;
        let blank = || Ok(self.paths.iter().map(|_| Lazy::default()).collect());
        let paths = self.verbatim_paths.get(blank)?;
        let file = paths.get(file as usize).ok_or(Fault::Corrupt)?.get(|| {
            let (compiled_in, own, name) = self.program.path_parts(file)?;
            let path = match own.unwrap_or(compiled_in) {
                folder if folder.is_empty() || name.starts_with(b"/") => name.into(),
                folder => [folder, b"/", name].concat(),
            };
            CString::new(path).map_err(|_| Fault::Corrupt)
        })?;
        Ok(crate::symbols::verbatim::Row {
            start,
            file,
            line,
            column,
        })
    }

    #[inline]
    pub fn resolve(&'static self, position: Position) -> Result<Line<'static>, Fault> {
        let Position { file, line, column } = position;
        if line == 0 {
            return Err(Fault::Missing);
        }
        Ok(Line {
            file: self.path(file)?,
            line,
            column,
        })
    }

    #[inline]
    fn path(&'static self, file: u32) -> Result<&'static CStr, Fault> {
        let Self { program, paths, .. } = self;
        let path = paths.get(file as usize).ok_or(Fault::Corrupt)?.get(|| {
            let path = program.path(file);
            path.map_err(|fault| program.file.note(fault, "a source file's name in"))
        });
        Ok(path?)
    }
}

/// The rows of the live, complete sequences, each of which ends in a row without a line.
fn run(
    program: IncompleteLineProgram<Slice>,
    file: &DwarfFile,
) -> (Vec<(u64, Position)>, Vec<Sequence>) {
    // Optimised code has about one distinct address for every ten bytes of program.
    let mut rows: Vec<(u64, Position)> =
        Vec::with_capacity(program.header().raw_program_buf().len() / 8);
    let mut sequences = Vec::new();
    let mut machine = program.rows();
    let mut complete = 0;
    loop {
        let row = match machine.next_row() {
            Ok(Some((_, row))) => row,
            Ok(None) => break,
            Err(error) => {
                file.note(error.into(), "a line table in");
                break;
            }
        };
        let address = row.address();
        // Of the rows for one address, the last describes its instruction.
        if rows.len() > complete {
            rows.pop_if(|last| last.0 == address);
        }
        if row.end_sequence() {
            let addresses = rows.get(complete).map_or(address, |first| first.0)..address;
            if file.code.is_live(&addresses) {
                rows.push((address, Position::END));
                sequences.push(Sequence {
                    addresses,
                    rows: complete..rows.len(),
                });
                complete = rows.len();
            }
            rows.truncate(complete);
        } else {
            let column = match row.column() {
                ColumnType::LeftEdge => 0,
                ColumnType::Column(column) => column.get(),
            };
            rows.push((
                address,
                Position::new(row.file_index(), row.line().map_or(0, u64::from), column),
            ));
        }
    }
    rows.truncate(complete);
    (rows, sequences)
}
