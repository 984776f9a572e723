//! One unit of `.debug_info`: its root entry, and what its attributes refer to.

use alloc::vec::Vec;
use core::ops::Range;

use gimli::{
    Abbreviations, AttributeValue, DebugAbbrev, DebugAbbrevOffset, DebugAddr, DebugAddrBase,
    DebugInfo, DebugInfoOffset, DebugRngListsBase, DebugStrOffsets, DebugStrOffsetsBase, DwAt,
    DwarfFileType, DwoId, RangeLists, RangeListsOffset, Reader, UnitHeader, UnitOffset, UnitType,
};

use super::DwarfFile;
use super::sections::{Sections, Slice};
use crate::elf::{Fault, Lazy};

pub type Entry = gimli::DebuggingInformationEntry<Slice>;
pub type Value = AttributeValue<Slice>;

/// Making one reads the root entry and that entry's abbreviation, and nothing else.
pub struct Unit {
    pub file: &'static DwarfFile,
    pub header: UnitHeader<Slice>,
    pub root: Entry,
    /// For a split unit, the unit that stands for it in the linked file.
    skeleton: Option<&'static Unit>,
    abbreviations: Lazy<Abbreviations>,
}

impl Unit {
    pub fn new(
        file: &'static DwarfFile,
        offset: usize,
        skeleton: Option<&'static Unit>,
    ) -> Result<Self, Fault> {
        file.elf.check_unchanged()?;
        let sections = &file.sections;
        let info = DebugInfo::from(sections.through_piece(&sections.info, offset)?);
        let header = info.header_from_offset(DebugInfoOffset(offset))?;
        let code = header.range_from(header.root_offset()..)?.read_uleb128()?;
        let root = header.entry(
            &abbreviations(sections, &header, Some(code))?,
            header.root_offset(),
        )?;
        Ok(Self {
            file,
            header,
            root,
            skeleton,
            abbreviations: Lazy::default(),
        })
    }

    /// All reading of entries starts here, so this also checks the files.
    pub fn abbreviations(&self) -> Result<&Abbreviations, Fault> {
        self.file.elf.check_unchanged()?;
        self.skeleton
            .map_or(Ok(()), |skeleton| skeleton.file.elf.check_unchanged())?;
        self.abbreviations
            .get(|| abbreviations(&self.file.sections, &self.header, None))
    }

    pub fn entry(&self, offset: UnitOffset) -> Result<Entry, Fault> {
        Ok(self.header.entry(self.abbreviations()?, offset)?)
    }

    /// The first of these attributes that the root entry has.
    pub fn attribute(&self, names: &[DwAt]) -> Option<Value> {
        names.iter().find_map(|&name| self.root.attr_value(name))
    }

    /// The value of one of the root's attributes that are offsets into a section.
    fn base(&self, names: &[DwAt]) -> Option<usize> {
        names
            .iter()
            .find_map(|&name| self.root.attr(name)?.offset_value())
    }

    /// The unit whose attributes the linker relocated.
    fn linked(&self) -> &Self {
        self.skeleton.unwrap_or(self)
    }

    fn file_type(&self) -> DwarfFileType {
        if self.skeleton.is_some() {
            DwarfFileType::Dwo
        } else {
            DwarfFileType::Main
        }
    }

    pub fn line_program(&self) -> Option<usize> {
        match self.attribute(&[gimli::DW_AT_stmt_list])? {
            Value::DebugLineRef(offset) => Some(offset.0),
            _ => None,
        }
    }

    /// The compilation folder; empty if there is none.
    pub fn folder(&self) -> Result<&'static [u8], Fault> {
        self.attribute(&[gimli::DW_AT_comp_dir])
            .map_or(Ok(&[]), |value| self.string(value))
    }

    /// What ties a skeleton to its split unit.
    pub fn split_id(&self) -> Option<DwoId> {
        match (
            self.header.type_(),
            self.attribute(&[gimli::DW_AT_GNU_dwo_id]),
        ) {
            (UnitType::Skeleton(id) | UnitType::SplitCompilation(id), _)
            | (_, Some(Value::DwoId(id))) => Some(id),
            _ => None,
        }
    }

    pub fn string(&self, value: Value) -> Result<&'static [u8], Fault> {
        let Value::DebugStrOffsetsIndex(index) = value else {
            return self.file.string(value);
        };
        let sections = &self.file.sections;
        let base = self.base(&[gimli::DW_AT_str_offsets_base]).map_or(
            DebugStrOffsetsBase::default_for_encoding_and_file(
                self.header.encoding(),
                self.file_type(),
            ),
            DebugStrOffsetsBase,
        );
        let offsets = DebugStrOffsets::from(sections.whole(&sections.str_offsets)?);
        sections
            .str
            .string_at(offsets.get_str_offset(self.header.format(), base, index)?.0)
    }

    fn address_table(&self) -> Result<(DebugAddr<Slice>, DebugAddrBase), Fault> {
        let linked = self.linked();
        let sections = &linked.file.sections;
        let base = linked.base(&[gimli::DW_AT_addr_base, gimli::DW_AT_GNU_addr_base]);
        Ok((
            sections.whole(&sections.addr)?.into(),
            DebugAddrBase(base.unwrap_or(0)),
        ))
    }

    fn address(&self, value: Value) -> Result<u64, Fault> {
        match value {
            Value::Addr(address) => Ok(address),
            Value::DebugAddrIndex(index) => {
                let (table, base) = self.address_table()?;
                Ok(table.get_address(self.header.address_size(), base, index)?)
            }
            _ => Err(Fault::Corrupt),
        }
    }

    /// Appends the addresses of `entry`'s live code to `ranges`, each with `number`.
    pub fn add_ranges(
        &self,
        entry: &Entry,
        number: u32,
        ranges: &mut Vec<(Range<u64>, u32)>,
    ) -> Result<(), Fault> {
        let code = &self.linked().file.code;
        let mut add = |range| {
            if code.is_live(&range) {
                ranges.push((range, number));
            }
        };
        if let Some(list) = entry.attr_value(gimli::DW_AT_ranges) {
            let mut list = self.range_list(list)?;
            while let Some(range) = list.next()? {
                add(range.begin..range.end);
            }
        } else if let Some(low) = entry.attr_value(gimli::DW_AT_low_pc)
            && let Some(high) = entry.attr_value(gimli::DW_AT_high_pc)
        {
            let start = self.address(low)?;
            add(start..match high {
                Value::Udata(size) => start.wrapping_add(size),
                end => self.address(end)?,
            });
        }
        Ok(())
    }

    fn range_list(&self, list: Value) -> Result<gimli::RngListIter<Slice>, Fault> {
        let (linked, encoding) = (self.linked(), self.header.encoding());
        let sections = &self.file.sections;
        let lists = RangeLists::new(
            sections.whole(&linked.file.sections.ranges)?.into(),
            sections.whole(&sections.rnglists)?.into(),
        );
        let offset = match list {
            Value::RangeListsRef(offset) => {
                // Before DWARF 5, a split unit's lists lay in the linked file.
                let skeleton = self.skeleton.filter(|_| encoding.version < 5);
                let base = skeleton.and_then(|unit| unit.base(&[gimli::DW_AT_GNU_ranges_base]));
                RangeListsOffset(offset.0.wrapping_add(base.unwrap_or(0)))
            }
            Value::DebugRngListsIndex(index) => {
                let base = self.base(&[gimli::DW_AT_rnglists_base]).map_or(
                    DebugRngListsBase::default_for_encoding_and_file(encoding, self.file_type()),
                    DebugRngListsBase,
                );
                lists.get_offset(encoding, base, index)?
            }
            _ => return Err(Fault::Corrupt),
        };
        let low = linked
            .attribute(&[gimli::DW_AT_low_pc])
            .map_or(Ok(0), |low| linked.address(low))?;
        let (addresses, base) = self.address_table()?;
        Ok(lists.ranges(offset, encoding, low, &addresses, base)?)
    }
}

/// Parses a unit's abbreviations, or `only` the one with a given code. A root entry needs one of
/// hundreds, and stepping over the rest is many times faster than parsing them.
fn abbreviations(
    sections: &Sections,
    header: &UnitHeader<Slice>,
    only: Option<u64>,
) -> Result<Abbreviations, Fault> {
    let bytes = sections
        .abbrev
        .parse_at(header.debug_abbrev_offset().0, |table| {
            let mut rest = sections.slice(table);
            loop {
                let start = table.len() - rest.len();
                let code = skip_abbreviation(&mut rest).ok()?;
                let end = table.len() - rest.len();
                if code == 0 {
                    return table.get(..end);
                } else if Some(code) == only {
                    return table.get(start..end);
                }
            }
        })?;
    Ok(DebugAbbrev::from(sections.slice(bytes)).abbreviations(DebugAbbrevOffset(0))?)
}

/// Returns its code, which is 0 at the end of a table.
fn skip_abbreviation(rest: &mut Slice) -> gimli::Result<u64> {
    let code = rest.read_uleb128()?;
    if code != 0 {
        let (_tag, _has_children) = (rest.skip_leb128()?, rest.read_u8()?);
        while let (name, form) = (rest.read_uleb128_u16()?, rest.read_uleb128_u16()?)
            && (name, form) != (0, 0)
        {
            if form == gimli::DW_FORM_implicit_const.0 {
                rest.skip_leb128()?;
            }
        }
    }
    Ok(code)
}
