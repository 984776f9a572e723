//! From an address to its unit, and to what has been read of that unit.

use alloc::boxed::Box;
use alloc::vec::Vec;
use core::cmp::Reverse;
use core::ops::Range;

use super::DwarfFile;
use super::aranges::Aranges;
use super::companions::SplitUnit;
use super::functions::Functions;
use super::line_program::{LineProgram, Position};
use super::lines::{LineTable, Rows};
use super::scopes::{Body, Scope};
use super::sections::Sections;
use super::unit::Unit;
use crate::elf::{ElfFile, Fault, Lazy, Optional, Problems};
use crate::symbols::access::Access;
use crate::symbols::address_map::RangeMap;

/// The DWARF of one file.
pub struct Dwarf {
    pub(super) file: DwarfFile,
    /// The units that `.debug_aranges` lists.
    listed: Lazy<(Aranges, Box<[UnitTables]>)>,
    /// The others, which takes a visit to each: made when an address is in none of the first.
    unlisted: Lazy<(RangeMap, Box<[UnitTables]>)>,
}

#[derive(Default)]
struct UnitTables {
    offset: usize,
    unit: Lazy<Unit>,
    lines: Lazy<LineTable>,
    /// `None` for a skeleton.
    functions: Lazy<Option<Functions>>,
    /// Filled by the first module that finds the skeleton's split unit.
    split: Lazy<SplitUnit>,
    split_functions: Lazy<Functions>,
}

/// A unit that has code at an address, and the row for that address.
#[derive(Clone, Copy)]
pub struct Located {
    tables: &'static UnitTables,
    pub row: Option<(&'static LineTable, Position)>,
}

fn tables_for(offsets: impl IntoIterator<Item = usize>) -> Box<[UnitTables]> {
    let blank = |offset| UnitTables {
        offset,
        ..UnitTables::default()
    };
    offsets.into_iter().map(blank).collect()
}

impl Dwarf {
    pub fn new(
        problems: &'static Problems,
        elf: &'static ElfFile,
        supplement: Result<&'static ElfFile, Fault>,
    ) -> Self {
        Self {
            file: DwarfFile {
                supplement,
                ..DwarfFile::new(problems, elf, Sections::of(elf))
            },
            listed: Lazy::default(),
            unlisted: Lazy::default(),
        }
    }

    /// The innermost function or inlined call at `address`. `search` gets a skeleton whose split
    /// unit nobody has found yet, and the place for that.
    #[inline]
    pub fn scope(
        &'static self,
        Located { tables, .. }: Located,
        address: u64,
        access: &Access,
        search: impl FnOnce(&'static Unit, &Lazy<SplitUnit>) -> Result<(), Fault>,
    ) -> Result<Scope, Fault> {
        let read = |unit: &'static Unit| {
            Functions::new(unit, tables.lines.peek(), access)
                .map_err(|fault| unit.file.note(fault, ".debug_info in"))
        };
        let whole = access.get(&tables.functions, || {
            let unit = self.unit(tables, access)?;
            unit.root.split_id.is_none().then(|| read(unit)).transpose()
        });
        if let Some(functions) = whole? {
            return functions.scope(address, access);
        }
        if tables.split.peek().is_none() {
            search(tables.unit.peek().ok_or(Fault::Missing)?, &tables.split)?;
        }
        let split = tables.split.peek().ok_or(Fault::Missing)?;
        (access.get(&tables.split_functions, || read(&split.unit))?).scope(address, access)
    }

    fn unit(
        &'static self,
        tables: &'static UnitTables,
        access: &Access,
    ) -> Result<&'static Unit, Fault> {
        let checked = access.check(self.file.elf);
        checked.map_err(|fault| self.file.note(fault, ".debug_info in"))?;
        tables.unit.get(|| self.file.unit(tables.offset))
    }

    #[inline]
    fn row_in(
        &'static self,
        tables: &'static UnitTables,
        address: u64,
        access: &Access,
    ) -> Result<Located, Fault> {
        let lines = access.get(&tables.lines, || {
            LineTable::new(self.unit(tables, access)?)
                .map_err(|fault| self.file.note(fault, "a line table in"))
        });
        let row = (lines.optional()?).and_then(|lines| Some((lines, lines.position(address)?)));
        Ok(Located { tables, row })
    }

    /// The function at `address`, if it has been read. Narrows `extent` to addresses at which the
    /// same is found, wherever its unit has a row.
    pub fn known_body(
        &'static self,
        address: u64,
        extent: &mut Range<u64>,
    ) -> Option<&'static Body> {
        let (aranges, listed) = self.listed.peek()?;
        let tables = match aranges.sorted()?.get_within(address, extent) {
            Some(number) => &listed[number],
            None => {
                let (map, unlisted) = self.unlisted.peek()?;
                &unlisted[map.get_within(address, extent)?]
            }
        };
        let functions = tables.functions.peek()?.as_ref();
        (functions.or(tables.split_functions.peek())?).known_body(address, extent)
    }

    #[inline]
    pub fn locate(&'static self, address: u64, access: &Access) -> Result<Located, Fault> {
        let note = |fault| self.file.note(fault, ".debug_aranges in");
        let (aranges, listed) = access.get(&self.listed, || {
            let checked = access.check(self.file.elf).map_err(note);
            let aranges = checked.and_then(|()| Aranges::new(&self.file))?;
            let tables = tables_for(aranges.offsets());
            Ok((aranges, tables))
        })?;
        let Some(number) = aranges.unit_at(address, access).map_err(note)? else {
            return self.locate_unlisted(listed, address, access);
        };
        let first = self.row_in(&listed[number], address, access)?;
        if first.row.is_some() || first.tables.lines.peek().is_none() {
            return Ok(first);
        }
        // The unit's range may be one of discarded code, which gold leaves over other units' code.
        for number in aranges.rivals_at(address, access).map_err(note)? {
            let rival = self.row_in(&listed[number], address, access)?;
            if rival.row.is_some() {
                return Ok(rival);
            }
        }
        Ok(first)
    }

    fn locate_unlisted(
        &'static self,
        listed: &[UnitTables],
        address: u64,
        access: &Access,
    ) -> Result<Located, Fault> {
        self.file.code.end_from(address).ok_or(Fault::Missing)?;
        let (map, unlisted) = access.get(&self.unlisted, || self.visit_unlisted(listed))?;
        self.row_in(
            &unlisted[map.get(address).ok_or(Fault::Missing)?],
            address,
            access,
        )
    }

    fn visit_unlisted(
        &'static self,
        listed: &[UnitTables],
    ) -> Result<(RangeMap, Box<[UnitTables]>), Fault> {
        let (mut offsets, mut ranges) = (Vec::new(), Vec::new());
        for (offset, kept) in self.file.units()? {
            if listed.binary_search_by_key(offset, |it| it.offset).is_ok() {
                continue;
            }
            let Some(unit) = self.file.unit(*offset).optional()? else {
                continue;
            };
            let (number, before) = (offsets.len() as u32, ranges.len());
            let mut add = |range| {
                if self.file.code.is_live(&range) {
                    ranges.push((range, number));
                }
            };
            if unit.root.addresses.has_ranges() {
                unit.ranges(&unit.root.addresses, add)
                    .map_err(|fault| self.file.note(fault, "a unit's address ranges in"))
                    .optional()?;
            } else if unit.root.tag == gimli::DW_TAG_compile_unit {
                // DWARF 2 cannot say that a unit's code is in several places; its line table does.
                let unit = kept.get(|| Ok(unit))?;
                if let Some(program) = LineProgram::of(unit).optional()? {
                    let sequences = Rows::new(unit, &program, false).sequences;
                    sequences.into_iter().for_each(|it| add(it.addresses));
                }
            }
            if ranges.len() > before {
                offsets.push(*offset);
            }
        }
        Ok((RangeMap::new(ranges, Reverse), tables_for(offsets)))
    }
}
