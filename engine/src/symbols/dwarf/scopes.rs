//! The functions of one unit, and the calls that were inlined into each.

use alloc::boxed::Box;
use alloc::vec::Vec;

use gimli::{DwAt, UnitOffset};

use super::lines::Position;
use super::unit::{Entry, Unit, Value};
use crate::elf::{Fault, Lazy, Optional};
use crate::symbols::address_map::RangeMap;
use crate::symbols::name::Name;

/// How many references are followed in search of a name. Compilers use up to three.
const MAX_REFERENCES: usize = 16;

/// The functions that have code. Each one's body is read when an address falls in it.
pub struct Functions {
    unit: &'static Unit,
    map: RangeMap,
    functions: Box<[(UnitOffset, Lazy<Body>)]>,
}

impl Functions {
    pub fn new(unit: &'static Unit) -> Result<Self, Fault> {
        let (mut functions, mut ranges) = (Vec::new(), Vec::new());
        let mut entries = unit.header.entries_raw(unit.abbreviations()?, None)?;
        let mut entry = Entry::null();
        while !entries.is_empty() {
            let before = entries.clone();
            let Some(abbreviation) = entries.read_abbreviation()? else {
                continue;
            };
            let attributes = abbreviation.attributes();
            let is_address = |name| matches!(name, gimli::DW_AT_low_pc | gimli::DW_AT_ranges);
            if abbreviation.tag() == gimli::DW_TAG_subprogram
                && attributes
                    .iter()
                    .any(|attribute| is_address(attribute.name()))
            {
                entries = before;
                entries.read_entry(&mut entry)?;
                unit.add_ranges(&entry, functions.len() as u32, &mut ranges)?;
                functions.push((entry.offset(), Lazy::default()));
            } else {
                entries.skip_attributes(attributes)?;
            }
        }
        // Of functions that the linker folded into one, the line table describes the first.
        Ok(Self {
            unit,
            map: RangeMap::new(ranges, core::cmp::Reverse),
            functions: functions.into(),
        })
    }

    /// The innermost scope at `address`.
    #[inline]
    pub fn scope(&'static self, address: u64) -> Result<ScopeRef, Fault> {
        let function = self
            .map
            .get(address)
            .and_then(|number| self.functions.get(number));
        let (offset, body) = function.ok_or(Fault::Missing)?;
        let body = body.get(|| {
            Body::new(self.unit, *offset)
                .map_err(|fault| self.unit.file.note(fault, "a function's entry in"))
        })?;
        body.scope(body.map.get(address).unwrap_or(0))
            .ok_or(Fault::Missing)
    }
}

struct Body {
    unit: &'static Unit,
    map: RangeMap,
    /// The function itself, then its inlined calls, each after its caller.
    scopes: Box<[Scope]>,
}

struct Scope {
    entry: UnitOffset,
    /// The scope that this one was inlined into, and where.
    caller: Option<(u32, Position)>,
    name: Lazy<Name>,
}

impl Body {
    fn new(unit: &'static Unit, function: UnitOffset) -> Result<Self, Fault> {
        let mut entries = unit
            .header
            .entries_raw(unit.abbreviations()?, Some(function))?;
        let mut entry = Entry::null();
        entries.read_entry(&mut entry)?;
        let mut scopes = alloc::vec![Scope {
            entry: function,
            caller: None,
            name: Lazy::default()
        }];
        let mut ranges = Vec::new();
        // The depth of each enclosing scope, and its number; a nested function has none.
        let mut enclosing = alloc::vec![(0, Some(0))];
        while entries.next_depth() > 0 && !entries.is_empty() {
            let (before, depth) = (entries.clone(), entries.next_depth());
            let Some(abbreviation) = entries.read_abbreviation()? else {
                continue;
            };
            while enclosing.pop_if(|(outer, _)| *outer >= depth).is_some() {}
            match (abbreviation.tag(), enclosing.last()) {
                (gimli::DW_TAG_inlined_subroutine, Some(&(_, Some(caller)))) => {
                    entries = before;
                    entries.read_entry(&mut entry)?;
                    let number = scopes.len() as u32;
                    unit.add_ranges(&entry, number, &mut ranges)?;
                    let caller = Some((caller, call_position(&entry)));
                    scopes.push(Scope {
                        entry: entry.offset(),
                        caller,
                        name: Lazy::default(),
                    });
                    enclosing.push((depth, Some(number)));
                    continue;
                }
                (gimli::DW_TAG_subprogram, _) => enclosing.push((depth, None)),
                _ => {}
            }
            entries.skip_attributes(abbreviation.attributes())?;
        }
        Ok(Self {
            unit,
            map: RangeMap::new(ranges, |number| number),
            scopes: scopes.into(),
        })
    }

    fn scope(&'static self, number: usize) -> Option<ScopeRef> {
        Some(ScopeRef {
            body: self,
            scope: self.scopes.get(number)?,
        })
    }
}

fn call_position(entry: &Entry) -> Position {
    let number = |name| entry.attr(name).and_then(gimli::Attribute::udata_value);
    Position::new(
        number(gimli::DW_AT_call_file).unwrap_or(u64::MAX),
        number(gimli::DW_AT_call_line).unwrap_or(0),
        number(gimli::DW_AT_call_column).unwrap_or(0),
    )
}

/// A function, or one call that was inlined into it.
#[derive(Clone, Copy)]
pub struct ScopeRef {
    body: &'static Body,
    scope: &'static Scope,
}

impl ScopeRef {
    /// The scope that this one was inlined into, and the position of the call.
    pub fn caller(self) -> Option<(Self, Position)> {
        let (number, position) = self.scope.caller?;
        Some((self.body.scope(number as usize)?, position))
    }

    /// The linkage name, or else the plain one.
    pub fn name(self) -> Result<&'static Name, Fault> {
        let unit = self.body.unit;
        self.scope
            .name
            .get(|| match find_name(unit, self.scope.entry) {
                Err(Fault::Corrupt) => Err(unit.file.note(Fault::Corrupt, "a function's name in")),
                name => Name::new(name?),
            })
    }
}

fn find_name(mut unit: &'static Unit, mut offset: UnitOffset) -> Result<&'static [u8], Fault> {
    let mut plain = None;
    for _ in 0..MAX_REFERENCES {
        let entry = unit.entry(offset)?;
        let first_of = |names: [DwAt; 2]| names.into_iter().find_map(|name| entry.attr_value(name));
        if let Some(name) = first_of([gimli::DW_AT_linkage_name, gimli::DW_AT_MIPS_linkage_name]) {
            return unit.string(name);
        }
        if plain.is_none() {
            plain = entry
                .attr_value(gimli::DW_AT_name)
                .map(|name| unit.string(name));
        }
        let Some(origin) = first_of([gimli::DW_AT_abstract_origin, gimli::DW_AT_specification])
        else {
            break;
        };
        let Some(next) = follow(unit, origin).optional()? else {
            break;
        };
        (unit, offset) = next;
    }
    plain.unwrap_or(Err(Fault::Missing))
}

fn follow(unit: &'static Unit, reference: Value) -> Result<(&'static Unit, UnitOffset), Fault> {
    let (file, offset) = match reference {
        Value::UnitRef(offset) => return Ok((unit, offset)),
        Value::DebugInfoRef(offset) => match offset.to_unit_offset(&unit.header) {
            Some(offset) => return Ok((unit, offset)),
            None => (unit.file, offset),
        },
        Value::DebugInfoRefSup(offset) => (unit.file.supplement()?, offset),
        _ => return Err(Fault::Corrupt),
    };
    let other = file.unit_holding(offset.0)?;
    Ok((
        other,
        offset.to_unit_offset(&other.header).ok_or(Fault::Corrupt)?,
    ))
}
