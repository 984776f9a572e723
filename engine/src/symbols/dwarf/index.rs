//! From an address to its unit, and to what has been read of that unit.

use alloc::boxed::Box;
use alloc::vec::Vec;
use core::cmp::Reverse;

use super::DwarfFile;
use super::aranges::Aranges;
use super::companions::SplitUnit;
use super::lines::{LineTable, Program};
use super::scopes::{Functions, ScopeRef};
use super::sections::Sections;
use super::unit::Unit;
use crate::elf::{ElfFile, Fault, Lazy, Optional, Problems};
use crate::symbols::address_map::RangeMap;

/// How many line programs are tried before `.debug_info` is decompressed after all.
const MAX_GUESSES: usize = 24;

/// The DWARF of one file.
pub struct Dwarf {
    pub(super) file: DwarfFile,
    /// The units that `.debug_aranges` lists.
    listed: Lazy<(Aranges, Box<[Slot]>)>,
    /// The others, which takes a visit to each: made when an address is in none of the first.
    unlisted: Lazy<(RangeMap, Box<[Slot]>)>,
    line_programs: Lazy<Box<[usize]>>,
}

#[derive(Default)]
struct Slot {
    offset: usize,
    lines: Lazy<LineTable>,
    unit: Lazy<Unit>,
    /// `None` for a skeleton.
    functions: Lazy<Option<Functions>>,
    /// Filled by the first module that finds the skeleton's split unit.
    split: Lazy<SplitUnit>,
    split_functions: Lazy<Functions>,
}

/// Slots for the units at these offsets.
fn slots(offsets: impl IntoIterator<Item = usize>) -> Box<[Slot]> {
    offsets
        .into_iter()
        .map(|offset| Slot {
            offset,
            ..Slot::default()
        })
        .collect()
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
            line_programs: Lazy::default(),
        }
    }

    /// The line table of the unit that holds `address`.
    #[inline]
    pub fn lines(&'static self, address: u64) -> Result<&'static LineTable, Fault> {
        let slot = self.slot(address)?;
        slot.lines.get(|| {
            if let Some(table) = self.guess_lines(slot, address).optional()? {
                return Ok(table);
            }
            LineTable::new(Program::of(self.unit(slot)?)?)
                .map_err(|fault| self.file.note(fault, "a line table in"))
        })
    }

    /// The innermost function or inlined call at `address`. `search` gets a skeleton whose split
    /// unit nobody has found yet, and the place for that.
    #[inline]
    pub fn scope(
        &'static self,
        address: u64,
        search: impl FnOnce(&'static Unit, &Lazy<SplitUnit>) -> Result<(), Fault>,
    ) -> Result<ScopeRef, Fault> {
        let slot = self.slot(address)?;
        let read = |unit: &'static Unit| {
            Functions::new(unit).map_err(|fault| unit.file.note(fault, ".debug_info in"))
        };
        let whole = slot.functions.get(|| {
            let unit = self.unit(slot)?;
            unit.split_id().is_none().then(|| read(unit)).transpose()
        });
        if let Some(functions) = whole? {
            return functions.scope(address);
        }
        if slot.split.peek().is_none() {
            search(slot.unit.peek().ok_or(Fault::Missing)?, &slot.split)?;
        }
        let split = slot.split.peek().ok_or(Fault::Missing)?;
        (slot.split_functions.get(|| read(&split.unit))?).scope(address)
    }

    fn unit(&'static self, slot: &'static Slot) -> Result<&'static Unit, Fault> {
        slot.unit.get(|| self.file.unit(slot.offset))
    }

    #[inline]
    fn listed(&'static self) -> Result<&'static (Aranges, Box<[Slot]>), Fault> {
        self.listed.get(|| {
            let aranges = Aranges::new(&self.file)?;
            let slots = slots(aranges.offsets());
            Ok((aranges, slots))
        })
    }

    #[inline]
    fn slot(&'static self, address: u64) -> Result<&'static Slot, Fault> {
        let (aranges, listed) = self.listed()?;
        let number = aranges
            .unit_at(address)
            .map_err(|fault| self.file.note(fault, ".debug_aranges in"))?;
        if let Some(slot) = number.and_then(|number| listed.get(number)) {
            return Ok(slot);
        }
        self.file.code.end_from(address).ok_or(Fault::Missing)?;
        let (map, unlisted) = self.unlisted.get(|| self.visit_unlisted(listed))?;
        map.get(address)
            .and_then(|number| unlisted.get(number))
            .ok_or(Fault::Missing)
    }

    fn visit_unlisted(&'static self, listed: &[Slot]) -> Result<(RangeMap, Box<[Slot]>), Fault> {
        let (mut offsets, mut ranges) = (Vec::new(), Vec::new());
        for (offset, kept) in self.file.units()? {
            if listed
                .binary_search_by_key(offset, |slot| slot.offset)
                .is_ok()
            {
                continue;
            }
            let Some(unit) = self.file.unit(*offset).optional()? else {
                continue;
            };
            let (number, before) = (offsets.len() as u32, ranges.len());
            let root = &unit.root;
            if root.has_attr(gimli::DW_AT_ranges) || root.has_attr(gimli::DW_AT_high_pc) {
                let added = unit.add_ranges(root, number, &mut ranges);
                added
                    .map_err(|fault| self.file.note(fault, "a unit's address ranges in"))
                    .optional()?;
            } else if root.tag() == gimli::DW_TAG_compile_unit {
                // DWARF 2 cannot say that a unit's code is in several places; its line table does.
                let found = kept
                    .get(|| Ok(unit))
                    .and_then(Program::of)
                    .and_then(LineTable::ranges);
                ranges.extend(
                    found
                        .optional()?
                        .into_iter()
                        .flatten()
                        .map(|range| (range, number)),
                );
            }
            if ranges.len() > before {
                offsets.push(*offset);
            }
        }
        Ok((RangeMap::new(ranges, Reverse), slots(offsets)))
    }

    /// Finds a unit's line program without its root entry, which in a compressed `.debug_info`
    /// would cost the decompression of everything before it.
    ///
    /// Linkers keep line programs in the order of their units, so the nth listed unit's program
    /// is about the nth. An address in a program tells whose it really is, and so how far off the
    /// guess was. Only a program that turns out to have a line for `address` is accepted.
    fn guess_lines(&'static self, slot: &Slot, address: u64) -> Result<LineTable, Fault> {
        let (file, (aranges, _)) = (&self.file, self.listed()?);
        if !file.sections.info.is_compressed() || slot.unit.peek().is_some() {
            return Err(Fault::Missing);
        }
        file.elf.check_unchanged()?;
        let wanted = aranges.unit_at(address)?.ok_or(Fault::Missing)?;
        let programs = self
            .line_programs
            .get(|| file.sections.pieces(file.sections.line).collect())?;
        let mut guess = wanted.min(programs.len().saturating_sub(1));
        let mut direction = 1;
        for _ in 0..MAX_GUESSES {
            let program = Program {
                file,
                offset: *programs.get(guess).ok_or(Fault::Missing)?,
                unit: None,
            };
            let first = program.first_address()?;
            let step = match first.map_or(Ok(None), |first| aranges.unit_at(first))? {
                Some(owner) if owner == wanted => {
                    let table = LineTable::new(program)?;
                    return if table.covers(address) {
                        Ok(table)
                    } else {
                        Err(Fault::Missing)
                    };
                }
                Some(owner) => wanted as isize - owner as isize,
                None => direction,
            };
            direction = step.signum();
            guess = guess.saturating_add_signed(step).min(programs.len() - 1);
        }
        Err(Fault::Missing)
    }
}
