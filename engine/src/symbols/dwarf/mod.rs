//! Lines and inlined calls from DWARF.
//!
//! Everything is read when an address first needs it, and kept. Entries and line programs, where
//! the time goes, have readers of their own here, which decode only what naming needs. gimli reads
//! the tables of addresses and the index of a package.

mod aranges;
mod companions;
mod entries;
mod functions;
mod index;
mod line_program;
mod lines;
mod names;
mod nesting;
mod reader;
mod scopes;
mod sections;
mod unit;

use alloc::boxed::Box;
use core::sync::atomic::AtomicUsize;

pub use self::companions::{ModuleDwarf, of};
pub use self::lines::{LineTable, SourceLine};
use self::names::FileNames;
pub use self::scopes::{Body, Scope};
use self::sections::Sections;
use self::unit::Unit;
use super::address_map::Code;
use crate::elf::{ElfFile, Fault, Lazy, Optional, Problems};

/// A unit's offset, and a place to keep the unit.
type UnitSlot = (usize, Lazy<Unit>);

/// The DWARF in an image, in its debug file, in a supplementary file or of one split unit.
pub struct DwarfFile {
    /// Those of the main file, which its companions share.
    problems: &'static Problems,
    elf: &'static ElfFile,
    sections: Sections,
    code: Code,
    names: FileNames,
    /// What has been copied out of `.debug_info`, and how many of the copies were not kept.
    copied_bytes: AtomicUsize,
    passing_copies: AtomicUsize,
    units: Lazy<Box<[UnitSlot]>>,
    supplement: Result<&'static ElfFile, Fault>,
    supplement_dwarf: Lazy<DwarfFile>,
}

impl DwarfFile {
    fn new(problems: &'static Problems, elf: &'static ElfFile, sections: Sections) -> Self {
        Self {
            problems,
            elf,
            sections,
            code: Code::new(elf.code_ranges()),
            names: FileNames::default(),
            copied_bytes: AtomicUsize::new(0),
            passing_copies: AtomicUsize::new(0),
            units: Lazy::default(),
            supplement: Err(Fault::Missing),
            supplement_dwarf: Lazy::default(),
        }
    }

    fn note(&self, fault: Fault, part: &str) -> Fault {
        self.problems.note(fault, part, self.elf.path().to_bytes())
    }

    /// Like [`Self::note`], for a part that may well be absent.
    fn note_damage(&self, fault: Fault, part: &str) -> Fault {
        match fault {
            Fault::Missing => fault,
            _ => self.note(fault, part),
        }
    }

    /// The file to which dwz has moved what several images share.
    fn supplement(&'static self) -> Result<&'static Self, Fault> {
        let file = self.supplement_dwarf.get(|| {
            let elf = self.supplement?;
            Ok(Self::new(self.problems, elf, Sections::of(elf)))
        })?;
        file.elf
            .check_unchanged()
            .map(|()| file)
            .map_err(|fault| file.note(fault, "supplementary debug file"))
    }

    /// Every unit up to any damage.
    fn units(&self) -> Result<&[UnitSlot], Fault> {
        let units = self.units.get(|| {
            self.elf
                .check_unchanged()
                .and_then(|()| self.sections.info.range(0, 0))
                .map_err(|fault| self.note(fault, ".debug_info in"))?;
            let offsets = self.sections.pieces(self.sections.info);
            let noted =
                offsets.map(|offset| offset.map_err(|fault| self.note(fault, ".debug_info in")));
            let intact = noted.filter_map(|offset| offset.optional().transpose());
            intact
                .map(|offset| Ok((offset?, Lazy::default())))
                .collect()
        });
        Ok(units?)
    }

    /// Reads the unit at `offset`, and notes its loss. The file must have been checked.
    fn unit(&'static self, offset: usize) -> Result<Unit, Fault> {
        Unit::new(self, offset, None)
            .map_err(|fault| self.note(fault, ".debug_info or .debug_abbrev in"))
    }

    /// The unit that the entry at `offset` is part of.
    fn unit_holding(&'static self, offset: usize) -> Result<&'static Unit, Fault> {
        let units = self.units()?;
        let last = units
            .partition_point(|(start, _)| *start <= offset)
            .checked_sub(1);
        let (start, unit) = last
            .and_then(|last| units.get(last))
            .ok_or(Fault::Corrupt)?;
        unit.get(|| self.elf.check_unchanged().and_then(|()| self.unit(*start)))
    }
}
