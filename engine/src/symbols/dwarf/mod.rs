//! Lines and inlined calls from DWARF.
//!
//! Everything is read when an address first needs it, and kept. gimli does the parsing, but its
//! `Dwarf` and `Unit` want whole sections and whole abbreviation tables, which cost more than
//! the rest of a lookup; so this module hands gimli just the pieces that it needs.

mod aranges;
mod companions;
mod index;
mod lines;
mod scopes;
mod sections;
mod unit;

use alloc::boxed::Box;

pub use self::companions::{ModuleDwarf, of};
pub use self::lines::LineTable;
pub use self::scopes::ScopeRef;
use self::sections::Sections;
use self::unit::{Unit, Value};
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
            units: Lazy::default(),
            supplement: Err(Fault::Missing),
            supplement_dwarf: Lazy::default(),
        }
    }

    fn note(&self, fault: Fault, part: &str) -> Fault {
        self.problems.note(fault, part, self.elf.path().to_bytes())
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

    /// A string in any form that does not depend on its unit.
    fn string(&'static self, value: Value) -> Result<&'static [u8], Fault> {
        match value {
            Value::String(string) => Ok(string.slice()),
            Value::DebugStrRef(offset) => self.sections.str.string_at(offset.0),
            Value::DebugLineStrRef(offset) => self.sections.line_str.string_at(offset.0),
            Value::DebugStrRefSup(offset) => self.supplement()?.sections.str.string_at(offset.0),
            _ => Err(Fault::Corrupt),
        }
    }

    /// Every unit up to any damage.
    fn units(&self) -> Result<&[UnitSlot], Fault> {
        let units = self.units.get(|| {
            self.elf
                .check_unchanged()
                .and_then(|()| self.sections.info.prefix(0))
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

    /// Reads the unit at `offset`, and notes its loss.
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
        unit.get(|| self.unit(*start))
    }
}
