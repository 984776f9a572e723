//! Which of a unit's functions holds an address.

use alloc::boxed::Box;
use alloc::vec::Vec;
use core::cmp::Reverse;
use core::ops::Range;

use super::line_program::LineProgram;
use super::lines::{LineTable, Rows};
use super::names::{Declaration, Reference};
use super::reader::Value;
use super::scopes::{Body, Scope};
use super::unit::{Addresses, Unit};
use crate::elf::{Fault, Lazy, Optional};
use crate::symbols::access::Access;
use crate::symbols::address_map::{RangeMap, sort_by_start};

/// The functions that have code. Each one's body is read when an address falls in it.
pub struct Functions {
    unit: &'static Unit,
    lines: Option<&'static LineTable>,
    map: RangeMap,
    /// By their offsets in the unit.
    bodies: Box<[(usize, Lazy<Body>)]>,
    /// If entries were skipped: with the functions that lie within types and other functions.
    all: Option<Lazy<Self>>,
}

/// What one pass over a unit has found.
#[derive(Default)]
struct Survey {
    offsets: Vec<usize>,
    /// With an index into `offsets`.
    ranges: Vec<(Range<u64>, u32)>,
    has_skipped: bool,
    /// gold leaves each discarded function at its offset in its section, so the later ones of a
    /// large section lie over live code.
    may_hold_discarded: bool,
}

impl Survey {
    /// Compilers put nearly all functions right in the unit or a namespace, so a quick pass jumps
    /// over the children of other entries.
    fn of(unit: &Unit, is_quick: bool, access: &Access) -> Result<Self, Fault> {
        let (mut survey, code) = (Self::default(), &unit.linked().file.code);
        let mut entries = unit.entries(unit.root.offset, access)?;
        while !entries.reader.is_at_end() {
            let offset = entries.reader.offset;
            let Some(abbreviation) = entries.next()? else {
                continue;
            };
            let mut sibling = None;
            match abbreviation.tag {
                gimli::DW_TAG_subprogram if abbreviation.has_addresses() => {
                    let (mut addresses, mut next) = (Addresses::default(), 0);
                    entries.read(abbreviation, |name, value| match (name, value) {
                        (gimli::DW_AT_sibling, Value::UnitReference(offset)) => next = offset,
                        _ => addresses.note(name, value),
                    })?;
                    sibling = entries.ahead(next);
                    let (number, before) = (survey.offsets.len() as u32, survey.ranges.len());
                    unit.ranges(&addresses, |range| match code.is_live(&range) {
                        true => survey.ranges.push((range, number)),
                        false => survey.may_hold_discarded |= code.is_reached_by(&range),
                    })?;
                    if survey.ranges.len() > before {
                        survey.offsets.push(offset);
                    }
                }
                gimli::DW_TAG_namespace | gimli::DW_TAG_module => entries.skip(abbreviation)?,
                _ if is_quick => sibling = entries.skip_for_sibling(abbreviation)?,
                _ => entries.skip(abbreviation)?,
            }
            if let Some(sibling) = sibling.filter(|_| is_quick) {
                (entries.reader.offset, survey.has_skipped) = (sibling, true);
            }
        }
        sort_by_start(&mut survey.ranges);
        Ok(survey)
    }

    fn has_overlaps(&self) -> bool {
        !self.ranges.is_sorted_by(|a, b| a.0.end <= b.0.start)
    }

    /// For each function, how many lines after its declaration the line table has its code start.
    /// That tells which of the functions at one address the table describes: the live one, or the
    /// one whose rows were kept among those that the linker folded. `None` if no row starts there.
    fn line_gaps(&self, unit: &'static Unit, access: &Access) -> Result<Vec<Option<u64>>, Fault> {
        let linked = unit.linked();
        let rows = Rows::new(linked, &LineProgram::of(linked)?, true).rows;
        let mut gaps = alloc::vec![None; self.offsets.len()];
        for (range, number) in &self.ranges {
            let entry = Reference::to(unit, self.offsets[*number as usize]);
            let declared = Declaration::of(unit, entry, access).optional()?;
            let declared = declared.and_then(|it| it.line).unwrap_or(0);
            let first = rows.partition_point(|row| row.address < range.start);
            let there = rows[first..]
                .iter()
                .take_while(|row| row.address == range.start);
            let gap = &mut gaps[*number as usize];
            let own = there
                .take(64)
                .map(|row| u64::from(row.value.line).wrapping_sub(declared));
            *gap = own.chain(*gap).min();
        }
        Ok(gaps)
    }
}

impl Functions {
    pub fn new(
        unit: &'static Unit,
        lines: Option<&'static LineTable>,
        access: &Access,
    ) -> Result<Self, Fault> {
        let quick = Survey::of(unit, true, access)?;
        let survey = match quick.has_skipped && quick.may_hold_discarded {
            true => Survey::of(unit, false, access)?,
            false => quick,
        };
        Self::from_survey(unit, lines, survey, access)
    }

    fn from_survey(
        unit: &'static Unit,
        lines: Option<&'static LineTable>,
        survey: Survey,
        access: &Access,
    ) -> Result<Self, Fault> {
        let gaps = survey
            .has_overlaps()
            .then(|| survey.line_gaps(unit, access));
        let gaps = gaps.transpose().optional()?.flatten().unwrap_or_default();
        let gap = |number: u32| gaps.get(number as usize).copied().flatten();
        let priority = |number| (gap(number).map(Reverse), Reverse(number));
        Ok(Self {
            unit,
            lines,
            map: RangeMap::new(survey.ranges, priority),
            bodies: (survey.offsets.iter().map(|&at| (at, Lazy::default()))).collect(),
            all: survey.has_skipped.then(Lazy::default),
        })
    }

    /// The body at `address`, if it has been read. Narrows `extent` to addresses that have it too.
    pub fn known_body(&self, address: u64, extent: &mut Range<u64>) -> Option<&Body> {
        match self.map.get_within(address, extent) {
            Some(number) => self.bodies[number].1.peek(),
            None => self.all.as_ref()?.peek()?.known_body(address, extent),
        }
    }

    /// The innermost scope at `address`.
    #[inline]
    pub fn scope(&'static self, address: u64, access: &Access) -> Result<Scope, Fault> {
        let Self { unit, lines, .. } = *self;
        let function = match self.map.get(address) {
            Some(number) => &self.bodies[number],
            None => {
                let all = access.get(self.all.as_ref().ok_or(Fault::Missing)?, || {
                    Survey::of(unit, false, access)
                        .and_then(|survey| Self::from_survey(unit, lines, survey, access))
                        .map_err(|fault| unit.file.note(fault, ".debug_info in"))
                })?;
                &all.bodies[all.map.get(address).ok_or(Fault::Missing)?]
            }
        };
        let body = access.get(&function.1, || {
            Body::new(unit, lines, function.0, access)
                .map_err(|fault| unit.file.note(fault, "a function's entry in"))
        })?;
        Ok(body.scope(address))
    }
}
