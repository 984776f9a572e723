//! One function, and the calls that were inlined into it.

use alloc::boxed::Box;
use alloc::vec::Vec;

use once_cell::race::OnceRef;

use super::line_program::Position;
use super::lines::{LineTable, SourceLine};
use super::names::Reference;
use super::unit::{Addresses, Unit};
use crate::elf::Fault;
use crate::symbols::access::Access;
use crate::symbols::address_map::RangeMap;
use crate::symbols::name::Name;

pub struct Body {
    unit: &'static Unit,
    lines: Option<&'static LineTable>,
    /// To an index into `calls`.
    map: RangeMap,
    /// The function itself, then its inlined calls, each after its caller.
    calls: Box<[InlinedCall]>,
}

struct InlinedCall {
    /// The entry that leads to the name. All calls of one function have the same.
    origin: Reference,
    /// A shortcut past the unit's table of names.
    name: OnceRef<'static, Name>,
    caller: u32,
    position: Position,
}

impl Body {
    pub fn new(
        unit: &'static Unit,
        lines: Option<&'static LineTable>,
        function: usize,
        access: &Access,
    ) -> Result<Self, Fault> {
        let code = &unit.linked().file.code;
        let mut entries = unit.entries(function, access)?;
        let own = entries.next()?.ok_or(Fault::Corrupt)?;
        entries.skip(own)?;
        let mut calls = Vec::with_capacity(32);
        calls.push(InlinedCall {
            origin: Reference::to(unit, function),
            name: OnceRef::new(),
            caller: 0,
            position: Position::NONE,
        });
        let mut ranges = Vec::new();
        // For each open entry, the call that its children are in; a nested function has none.
        let mut open = Vec::with_capacity(32);
        open.extend(own.has_children().then_some(Some(0)));
        while let Some(&(mut enclosing)) = open.last()
            && !entries.reader.is_at_end()
        {
            let offset = entries.reader.offset;
            let Some(abbreviation) = entries.next()? else {
                open.pop();
                continue;
            };
            match (abbreviation.tag, enclosing) {
                (gimli::DW_TAG_inlined_subroutine, Some(caller)) => {
                    let (mut addresses, mut origin) = (Addresses::default(), None);
                    let (mut file, mut line, mut column) = (u64::MAX, 0, 0);
                    entries.read(abbreviation, |name, value| match name {
                        gimli::DW_AT_abstract_origin => origin = Reference::new(unit, value),
                        gimli::DW_AT_call_file => file = value.number().unwrap_or(file),
                        gimli::DW_AT_call_line => line = value.number().unwrap_or(0),
                        gimli::DW_AT_call_column => column = value.number().unwrap_or(0),
                        _ => addresses.note(name, value),
                    })?;
                    let number = calls.len() as u32;
                    unit.ranges(&addresses, |range| {
                        if code.is_live(&range) {
                            ranges.push((range, number));
                        }
                    })?;
                    calls.push(InlinedCall {
                        origin: origin.unwrap_or(Reference::to(unit, offset)),
                        name: OnceRef::new(),
                        caller,
                        position: Position::new(file, line, column),
                    });
                    enclosing = Some(number);
                }
                // Inlined calls lie only in blocks.
                (
                    gimli::DW_TAG_call_site
                    | gimli::DW_TAG_GNU_call_site
                    | gimli::DW_TAG_subprogram,
                    _,
                ) => {
                    enclosing = None;
                    if let Some(sibling) = entries.skip_for_sibling(abbreviation)? {
                        entries.reader.offset = sibling;
                        continue;
                    }
                }
                _ => entries.skip(abbreviation)?,
            }
            if abbreviation.has_children() {
                open.push(enclosing);
            }
        }
        Ok(Self {
            unit,
            lines,
            map: RangeMap::new(ranges, |number| number),
            calls: calls.into(),
        })
    }

    pub fn lines(&self) -> Option<&'static LineTable> {
        self.lines
    }

    pub fn has_inlined_calls(&self) -> bool {
        !self.map.is_empty()
    }

    #[inline]
    pub fn scope(&'static self, address: u64) -> Scope {
        Scope {
            body: self,
            index: self.map.get(address).unwrap_or(0) as u32,
        }
    }
}

/// A function, or one call that was inlined into it.
#[derive(Clone, Copy)]
pub struct Scope {
    pub body: &'static Body,
    pub index: u32,
}

impl Scope {
    #[inline]
    fn call(self) -> &'static InlinedCall {
        &self.body.calls[self.index as usize]
    }

    /// The scope that this one was inlined into.
    #[inline]
    pub fn caller(self) -> Option<Self> {
        (self.index > 0).then(|| Self {
            index: self.call().caller,
            ..self
        })
    }

    /// The outermost scope.
    pub fn function(self) -> Self {
        Self { index: 0, ..self }
    }

    /// Where the caller calls it.
    #[inline]
    pub fn call_line(self, access: &Access) -> Result<SourceLine, Fault> {
        (self.body.lines.ok_or(Fault::Missing)?).resolve(self.call().position, access)
    }

    #[inline]
    pub fn name(self, access: &Access) -> Result<&'static Name, Fault> {
        let call = self.call();
        (call.name).get_or_try_init(|| self.body.unit.name(call.origin, access))
    }

    /// Whether its file comes from a linker that can fold equal functions into one.
    pub fn may_be_folded(self) -> bool {
        self.body.unit.linked().file.elf.is_from_folding_linker()
    }
}
