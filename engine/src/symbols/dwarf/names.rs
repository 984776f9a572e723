//! The names of functions, which an entry may leave to the entries that it refers to.

use alloc::vec::Vec;

use super::nesting::Outline;
use super::reader::Value;
use super::sections::offset_of;
use super::unit::Unit;
use crate::elf::{Fault, Lazy, Optional};
use crate::symbols::access::Access;
use crate::symbols::demangle;
use crate::symbols::name::Name;
use crate::sys::{HashTrie, hash_of};

/// How many references are followed in search of a name. Compilers use up to three.
const MAX_REFERENCES: usize = 16;
/// How many of the scopes around a function are named.
const MAX_SCOPES: usize = 32;

/// An entry, by its offset in the `.debug_info` of a unit's file or of that file's supplement.
#[derive(Clone, Copy, PartialEq)]
pub struct Reference(u64);

impl Reference {
    const IN_SUPPLEMENT: u64 = 1 << 63;

    #[inline]
    pub fn to(unit: &Unit, offset: usize) -> Self {
        Self((unit.offset as u64).wrapping_add(offset as u64))
    }

    #[inline]
    pub fn new(unit: &Unit, value: Value) -> Option<Self> {
        match value {
            Value::UnitReference(offset) => Some(Self::to(unit, offset_of(offset))),
            Value::SectionReference(offset) => Some(Self(offset)),
            Value::SupplementReference(offset) => Some(Self(offset | Self::IN_SUPPLEMENT)),
            _ => None,
        }
    }

    /// The entry's unit, and its offset there.
    fn follow(self, from: &'static Unit) -> Result<(&'static Unit, usize), Fault> {
        let offset = offset_of(self.0 & !Self::IN_SUPPLEMENT);
        let unit = if self.0 & Self::IN_SUPPLEMENT != 0 {
            from.file.supplement()?.unit_holding(offset)?
        } else if offset.wrapping_sub(from.offset) < from.root.size {
            from
        } else {
            from.file.unit_holding(offset)?
        };
        Ok((unit, offset - unit.offset))
    }
}

/// What an entry and those that it refers to say of a function, a type or a namespace.
pub struct Declaration {
    /// The last of the entries, which stands in the true scope.
    unit: &'static Unit,
    offset: usize,
    tag: gimli::DwTag,
    linkage_name: Option<(&'static Unit, Value)>,
    name: Option<(&'static Unit, Value)>,
    /// Of the definition.
    pub line: Option<u64>,
}

impl Declaration {
    pub fn of(from: &'static Unit, entry: Reference, access: &Access) -> Result<Self, Fault> {
        let (unit, offset) = entry.follow(from)?;
        let mut it = Self {
            unit,
            offset,
            tag: gimli::DW_TAG_null,
            linkage_name: None,
            name: None,
            line: None,
        };
        for _ in 0..MAX_REFERENCES {
            let (unit, mut origin) = (it.unit, None);
            let mut entries = unit.entries(it.offset, access)?;
            let abbreviation = entries.next()?.ok_or(Fault::Corrupt)?;
            it.tag = abbreviation.tag;
            entries.read(abbreviation, |name, value| match name {
                gimli::DW_AT_linkage_name | gimli::DW_AT_MIPS_linkage_name => {
                    it.linkage_name.get_or_insert((unit, value));
                }
                gimli::DW_AT_name => _ = it.name.get_or_insert((unit, value)),
                gimli::DW_AT_decl_line => it.line = it.line.or(value.number()),
                gimli::DW_AT_abstract_origin | gimli::DW_AT_specification => {
                    origin = Reference::new(unit, value);
                }
                _ => {}
            })?;
            let origin = origin.filter(|_| it.linkage_name.is_none() || it.line.is_none());
            match origin
                .map(|origin| origin.follow(unit))
                .transpose()
                .optional()?
            {
                Some(Some(next)) => (it.unit, it.offset) = next,
                _ => break,
            }
        }
        Ok(it)
    }

    /// `name`, behind the namespaces, classes and functions that the declaration stands in.
    fn qualified(mut self, name: &[u8], access: &Access) -> Result<Vec<u8>, Fault> {
        let mut path = name.to_vec();
        for _ in 0..MAX_SCOPES {
            let outline = (self.unit.names.outline).get(|| Outline::of(self.unit, access))?;
            let Some(parent) = outline.scope_of(self.unit, self.offset, access)? else {
                break;
            };
            self = Self::of(self.unit, Reference::to(self.unit, parent), access)?;
            let is_function = self.tag == gimli::DW_TAG_subprogram;
            if let Some((unit, symbol)) = self.linkage_name.filter(|_| is_function)
                && let Some(function) = demangle(&unit.string(symbol)?)
            {
                return Ok([&function[..], b"::", &path].concat());
            }
            let scope = match self.name {
                Some((unit, name)) => unit.string(name)?,
                None if self.tag == gimli::DW_TAG_namespace => b"(anonymous namespace)".into(),
                None if path.starts_with(b"operator()") => b"{lambda}".into(),
                None => b"{unnamed type}".into(),
            };
            path = [&*scope, b"::", &path].concat();
        }
        Ok(path)
    }
}

/// The names that a unit's entries have led to. The names themselves belong to its file.
#[derive(Default)]
pub struct UnitNames {
    by_entry: HashTrie<(Reference, Result<&'static Name, Fault>), 4>,
    outline: Lazy<Outline>,
}

/// Each distinct name is copied and demangled once, however many units inline the function.
#[derive(Default)]
pub struct FileNames(HashTrie<Name, 64>);

impl Unit {
    /// The linkage name, or else the plain one.
    #[inline]
    pub fn name(&'static self, entry: Reference, access: &Access) -> Result<&'static Name, Fault> {
        match self
            .names
            .by_entry
            .find(hash_of(entry.0), |it| it.0 == entry)
        {
            Some((_, name)) => *name,
            None if access.may_read() => self.read_name(entry, access),
            None => Err(Fault::Exhausted),
        }
    }

    #[inline(never)]
    fn read_name(&'static self, entry: Reference, access: &Access) -> Result<&'static Name, Fault> {
        let name = Declaration::of(self, entry, access)
            .and_then(|declaration| self.name_of(declaration, access))
            .map_err(|fault| self.file.note_damage(fault, "a function's name in"));
        name.optional()?;
        (self.names.by_entry).insert(hash_of(entry.0), (entry, name), |a, b| a.0 == b.0);
        name
    }

    fn name_of(&self, function: Declaration, access: &Access) -> Result<&'static Name, Fault> {
        let (unit, value) = (function.linkage_name.or(function.name)).ok_or(Fault::Missing)?;
        let raw = unit.string(value)?;
        // GCC gives no linkage name to a function with internal linkage.
        let qualified =
            match function.linkage_name.is_none() && (self.root.is_cpp || unit.root.is_cpp) {
                true => function.qualified(&raw, access).optional()?,
                false => None,
            };
        let (names, hash) = (&self.linked().file.names.0, hash_of((&*raw, &qualified)));
        let is_it = |name: &Name| name.raw().to_bytes() == &*raw;
        if let Some(name) = names.find(hash, is_it) {
            return Ok(name);
        }
        let name = match &qualified {
            Some(qualified) => Name::in_scope(&raw, qualified)?,
            None => Name::new(&raw)?,
        };
        (names.insert(hash, name, |old, _| is_it(old))).ok_or(Fault::Exhausted)
    }
}
