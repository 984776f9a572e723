//! Debugging information entries and their abbreviations.
//!
//! Nearly every entry is only stepped over, so an abbreviation records how to do that at once. Its
//! attributes stay in `.debug_abbrev`.

use alloc::boxed::Box;
use alloc::vec::Vec;

use gimli::{DwAt, DwForm, DwTag, Encoding};

use super::reader::{Reader, Value, fixed_size};
use crate::elf::Fault;

#[derive(Clone, Copy)]
pub struct Abbreviation {
    code: u32,
    /// Where its attributes start, from the start of its table.
    attributes: u32,
    pub tag: DwTag,
    /// Of all its attributes' values, or [`Self::VARIABLE`].
    size: u8,
    flags: u8,
}

impl Abbreviation {
    const VARIABLE: u8 = u8::MAX;
    const CHILDREN: u8 = 1;
    const ADDRESSES: u8 = 2;
    const SIBLING: u8 = 4;
    /// The last attribute is a four-byte `DW_AT_sibling`, as GCC writes it.
    const SIBLING_LAST: u8 = 8;

    /// `None` at the end of a table.
    #[inline]
    fn read(table: &mut Reader, encoding: Encoding) -> Result<Option<Self>, Fault> {
        let code = if table.is_at_end() {
            0
        } else {
            table.unsigned()?
        };
        if code == 0 {
            return Ok(None);
        }
        let tag = DwTag(table.unsigned()? as u16);
        let (mut flags, mut size) = (table.byte()? & Self::CHILDREN, 0u8);
        let attributes = table.offset.try_into().map_err(|_| Fault::TooLarge)?;
        while let Some((name, form, _)) = next_attribute(table)? {
            size = size.saturating_add(fixed_size(form, encoding).unwrap_or(Self::VARIABLE));
            flags = flags & !Self::SIBLING_LAST
                | match name {
                    gimli::DW_AT_low_pc | gimli::DW_AT_ranges => Self::ADDRESSES,
                    gimli::DW_AT_sibling if form == gimli::DW_FORM_ref4 => {
                        Self::SIBLING | Self::SIBLING_LAST
                    }
                    gimli::DW_AT_sibling => Self::SIBLING,
                    _ => 0,
                };
        }
        Ok(Some(Self {
            code: code.try_into().map_err(|_| Fault::Corrupt)?,
            attributes,
            tag,
            size,
            flags,
        }))
    }

    #[inline]
    pub fn has_children(self) -> bool {
        self.flags & Self::CHILDREN != 0
    }

    #[inline]
    pub fn has_addresses(self) -> bool {
        self.flags & Self::ADDRESSES != 0
    }
}

/// With the value of an implicit constant. `None` after an abbreviation's last.
#[inline(always)]
fn next_attribute(table: &mut Reader) -> Result<Option<(DwAt, DwForm, u64)>, Fault> {
    let (name, form) = (table.unsigned()? as u16, DwForm(table.unsigned()? as u16));
    Ok(match form {
        DwForm(0) if name == 0 => None,
        gimli::DW_FORM_implicit_const => Some((DwAt(name), form, table.signed()?.cast_unsigned())),
        _ => Some((DwAt(name), form, 0)),
    })
}

/// One unit's abbreviations, in the order of their codes.
pub struct Abbreviations {
    table: Reader<'static>,
    encoding: Encoding,
    all: Box<[Abbreviation]>,
}

impl Abbreviations {
    /// Reads the table that starts at the reader's first byte, or `only` one of its abbreviations.
    pub fn new(
        table: Reader<'static>,
        encoding: Encoding,
        only: Option<u64>,
    ) -> Result<Self, Fault> {
        let (mut rest, mut all) = (table, Vec::with_capacity(only.map_or(128, |_| 1)));
        while let Some(abbreviation) = Abbreviation::read(&mut rest, encoding)? {
            if only.is_none_or(|code| code == u64::from(abbreviation.code)) {
                all.push(abbreviation);
                if only.is_some() {
                    break;
                }
            }
        }
        if !all.is_sorted_by_key(|it| it.code) {
            all.sort_by_cached_key(|it| u64::from(it.code));
        }
        Ok(Self {
            table,
            encoding,
            all: all.into(),
        })
    }

    #[inline]
    fn get(&self, code: u64) -> Option<Abbreviation> {
        // Compilers number them from 1.
        match self.all.get((code as usize).wrapping_sub(1)) {
            Some(&it) if u64::from(it.code) == code => Some(it),
            _ => {
                let index = self.all.binary_search_by_key(&code, |it| it.code.into());
                Some(self.all[index.ok()?])
            }
        }
    }
}

/// A position among a unit's entries. After [`Entries::next`] has given an abbreviation, exactly
/// one of the other methods must deal with the entry's attributes.
#[derive(Clone, Copy)]
pub struct Entries<'a> {
    /// Of the unit's bytes.
    pub reader: Reader<'a>,
    pub abbreviations: &'a Abbreviations,
}

impl Entries<'_> {
    /// `None` for the null entry that ends a list of children.
    #[inline]
    pub fn next(&mut self) -> Result<Option<Abbreviation>, Fault> {
        match self.reader.unsigned()? {
            0 => Ok(None),
            code => self.abbreviations.get(code).map(Some).ok_or(Fault::Corrupt),
        }
    }

    #[inline]
    pub fn read(
        &mut self,
        abbreviation: Abbreviation,
        mut visit: impl FnMut(DwAt, Value),
    ) -> Result<(), Fault> {
        let (mut table, mut reader) = (self.abbreviations.table, self.reader);
        table.offset = abbreviation.attributes as usize;
        while let Some((name, form, constant)) = next_attribute(&mut table)? {
            let value = match form {
                gimli::DW_FORM_implicit_const => Value::Number(constant),
                _ => reader.value(form, self.abbreviations.encoding)?,
            };
            visit(name, value);
        }
        self.reader = reader;
        Ok(())
    }

    #[inline]
    pub fn skip(&mut self, abbreviation: Abbreviation) -> Result<(), Fault> {
        if abbreviation.size == Abbreviation::VARIABLE {
            return self.skip_each(abbreviation);
        }
        self.reader.skip(abbreviation.size.into());
        Ok(())
    }

    #[inline(never)]
    fn skip_each(&mut self, abbreviation: Abbreviation) -> Result<(), Fault> {
        let (mut table, mut reader) = (self.abbreviations.table, self.reader);
        table.offset = abbreviation.attributes as usize;
        while let Some((_, form, _)) = next_attribute(&mut table)? {
            match fixed_size(form, self.abbreviations.encoding) {
                Some(size) => reader.skip(size.into()),
                None => _ = reader.value(form, self.abbreviations.encoding)?,
            }
        }
        self.reader = reader;
        Ok(())
    }

    /// Skips the attributes, and returns where the entry's children end, if it says so.
    #[inline]
    pub(crate) fn skip_for_sibling(
        &mut self,
        abbreviation: Abbreviation,
    ) -> Result<Option<usize>, Fault> {
        let mut sibling = 0;
        if abbreviation.flags & Abbreviation::SIBLING_LAST != 0 {
            self.skip(abbreviation)?;
            self.reader.offset -= 4;
            sibling = self.reader.sized(4)?;
        } else if abbreviation.flags & Abbreviation::SIBLING != 0 {
            self.read(abbreviation, |name, value| {
                if let (gimli::DW_AT_sibling, Value::UnitReference(offset)) = (name, value) {
                    sibling = offset;
                }
            })?;
        } else {
            self.skip(abbreviation)?;
        }
        Ok(self.ahead(sibling))
    }

    /// `offset`, unless going there would be going back.
    #[inline]
    pub(crate) fn ahead(&self, offset: u64) -> Option<usize> {
        (usize::try_from(offset).ok()).filter(|&offset| offset >= self.reader.offset)
    }
}
