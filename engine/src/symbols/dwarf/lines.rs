//! One unit's line program, run once into a table.

use alloc::boxed::Box;
use alloc::ffi::CString;
use alloc::vec::Vec;
use core::ops::Range;

use super::line_program::{Files, LineProgram, Position};
use super::unit::Unit;
use crate::elf::{Fault, Lazy, search::join};
use crate::symbols::access::Access;
use crate::symbols::address_map::{AddressMap, Step};

#[derive(Clone, Copy)]
pub struct SourceLine {
    pub file: &'static CString,
    pub line: u32,
    pub column: u32,
}

pub struct LineTable {
    rows: AddressMap<Position>,
    /// By file number. Most files only declare types, so paths are joined when asked for.
    paths: Box<[Lazy<CString>]>,
    files: Files,
    verbatim_paths: Lazy<Box<[Lazy<CString>]>>,
}

/// A run of rows with rising addresses.
pub struct Sequence {
    pub addresses: Range<u64>,
    pub rows: Range<usize>,
}

/// The rows of a program's live, complete sequences. Each ends in a row without a position.
pub struct Rows {
    pub rows: Vec<Step<Position>>,
    /// In the order of their addresses, and apart.
    pub sequences: Vec<Sequence>,
}

impl Rows {
    /// Of the rows for one address, the last describes its instruction. `keeps_all` keeps the others.
    pub fn new(unit: &Unit, program: &LineProgram, keeps_all: bool) -> Self {
        // Optimised code has about one distinct address for every eight bytes of program.
        let mut rows: Vec<Step<Position>> = Vec::with_capacity(program.size() / 6 + 4);
        let (mut sequences, mut complete) = (Vec::new(), 0);
        let mut previous = None;
        let outcome = program.run(|address, position| {
            let replaces = previous.replace(address) == Some(address) && !keeps_all;
            rows.truncate(rows.len() - usize::from(replaces));
            let value = position.unwrap_or(Position::NONE);
            rows.push(Step { address, value });
            if position.is_none() {
                let addresses = rows[complete].address..address;
                if unit.file.code.is_live(&addresses) {
                    let own = complete..rows.len();
                    sequences.push(Sequence {
                        addresses,
                        rows: own,
                    });
                    complete = rows.len();
                }
                rows.truncate(complete);
                previous = None;
            }
        });
        if let Err(fault) = outcome {
            unit.file.note(fault, "a line table in");
        }
        rows.truncate(complete);
        if !sequences.is_sorted_by(|a, b| a.addresses.end <= b.addresses.start) {
            sequences.sort_by_cached_key(|sequence| sequence.addresses.start);
            // Where the linker folded equal functions into one, their sequences coincide.
            sequences.dedup_by(|later, earlier| later.addresses.start < earlier.addresses.end);
            let mut sorted = Vec::with_capacity(rows.len());
            for sequence in &mut sequences {
                let start = sorted.len();
                sorted.extend_from_slice(&rows[sequence.rows.clone()]);
                sequence.rows = start..sorted.len();
            }
            rows = sorted;
        }
        Self { rows, sequences }
    }
}

impl LineTable {
    /// The file must have been checked.
    pub fn new(unit: &'static Unit) -> Result<Self, Fault> {
        let program = LineProgram::of(unit)?;
        let files = program.files()?;
        Ok(Self {
            rows: AddressMap::new(Rows::new(unit, &program, false).rows),
            paths: (0..files.count()).map(|_| Lazy::default()).collect(),
            files,
            verbatim_paths: Lazy::default(),
        })
    }

    /// `None` outside the sequences.
    #[inline]
    pub fn position(&self, address: u64) -> Option<Position> {
        self.rows.get(address).filter(|&row| row != Position::NONE)
    }

    pub fn row(
        &'static self,
        address: u64,
        access: &Access,
    ) -> Result<crate::symbols::verbatim::Row<'static>, Fault> {
        let Position { file, line, column } = self.position(address).ok_or(Fault::Missing)?;
        let blank = || Ok(self.paths.iter().map(|_| Lazy::default()).collect());
        let paths = access.get(&self.verbatim_paths, blank)?;
        let file = access.get(paths.get(file as usize).ok_or(Fault::Corrupt)?, || {
            access.check(self.files.unit().file.elf)?;
            let (compiled_in, own, name) = self.files.path_parts(file)?;
            let path = match own.unwrap_or(compiled_in) {
                folder if folder.is_empty() || name.starts_with(b"/") => name.into(),
                folder => [&*folder, b"/", &*name].concat(),
            };
            CString::new(path).map_err(|_| Fault::Corrupt)
        })?;
        Ok(crate::symbols::verbatim::Row {
            start: self.rows.step(address).map_or(address, |step| step.address),
            file,
            line,
            column: column.into(),
        })
    }

    #[inline]
    pub fn resolve(
        &'static self,
        position: Position,
        access: &Access,
    ) -> Result<SourceLine, Fault> {
        let Position { file, line, column } = position;
        let path = self.paths.get(file as usize).ok_or(Fault::Missing)?;
        let file = access.get(path, || {
            let owner = self.files.unit().file;
            let path = access.check(owner.elf).and_then(|()| self.path(file));
            path.map_err(|fault| owner.note_damage(fault, "a source file's name in"))
        })?;
        Ok(SourceLine {
            file,
            line,
            column: column.into(),
        })
    }

    fn path(&self, file: u16) -> Result<CString, Fault> {
        let (compiled_in, own, name) = self.files.path_parts(file)?;
        let own = own.filter(|own| *own != compiled_in).unwrap_or_default();
        let parts = [&*compiled_in, &*own, &*name];
        let from = parts.iter().rposition(|part| part.starts_with(b"/"));
        CString::new(join(&parts[from.unwrap_or(0)..])).map_err(|_| Fault::Corrupt)
    }
}
