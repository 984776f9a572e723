//! One unit of `.debug_info`: its root entry, and what its attributes refer to.

use alloc::borrow::Cow;
use core::ops::Range;
use core::sync::atomic::Ordering::Relaxed;

use gimli::constants as dw;
use gimli::{
    DebugAddr, DebugAddrBase, DebugAddrIndex, DebugRngListsBase, DebugRngListsIndex,
    DebugStrOffsetsBase, DwAt, DwTag, DwarfFileType, DwoId, Encoding, RangeLists, RangeListsOffset,
};

use super::DwarfFile;
use super::entries::{Abbreviations, Entries};
use super::names::UnitNames;
use super::reader::Value;
use super::sections::{Sections, Slice, offset_of};
use crate::elf::{Fault, Lazy};
use crate::symbols::access::Access;

/// The attributes that say where an entry's code is.
#[derive(Clone, Copy, Default)]
pub struct Addresses {
    low: Value,
    high: Value,
    list: Value,
}

impl Addresses {
    #[inline]
    pub fn note(&mut self, name: DwAt, value: Value) {
        match name {
            dw::DW_AT_low_pc => self.low = value,
            dw::DW_AT_high_pc => self.high = value,
            dw::DW_AT_ranges => self.list = value,
            _ => {}
        }
    }

    pub fn has_ranges(&self) -> bool {
        self.list != Value::Absent || self.high != Value::Absent
    }
}

/// A unit's header, and the attributes of its root entry.
pub struct Root {
    pub size: usize,
    pub encoding: Encoding,
    abbreviations: usize,
    /// From the start of the unit.
    pub offset: usize,
    pub tag: DwTag,
    pub addresses: Addresses,
    pub line_program: Option<u64>,
    pub folder: Value,
    pub split_name: Value,
    /// What ties a skeleton to its split unit.
    pub split_id: Option<DwoId>,
    pub is_cpp: bool,
    address_base: usize,
    /// Of a split unit's lists, which before DWARF 5 lay in the linked file.
    split_ranges_base: usize,
    range_lists_base: Option<usize>,
    string_offsets_base: Option<usize>,
}

impl Root {
    fn read(bytes: &[u8], sections: &Sections, tables: &'static [u8]) -> Result<Self, Fault> {
        let mut reader = sections.reader(bytes, 0);
        let (size, format) = reader.initial_length()?;
        let (version, word) = (reader.sized(2)? as u16, format.word_size());
        let (kind, address_size, abbreviations) = match version {
            5 => (reader.byte()?, reader.byte()?, reader.sized(word)?),
            2..5 => reader
                .sized(word)
                .and_then(|at| Ok((0, reader.byte()?, at)))?,
            _ => return Err(Fault::Corrupt),
        };
        if !matches!(address_size, 1 | 2 | 4 | 8) {
            return Err(Fault::Corrupt);
        }
        let mut split_id = None;
        match gimli::DwUt(kind) {
            dw::DW_UT_skeleton | dw::DW_UT_split_compile => split_id = Some(reader.sized(8)?),
            dw::DW_UT_type | dw::DW_UT_split_type => reader.skip(8 + u64::from(word)),
            _ => {}
        }
        let mut root = Self {
            size,
            encoding: Encoding {
                address_size,
                format,
                version,
            },
            abbreviations: offset_of(abbreviations),
            offset: reader.offset,
            tag: dw::DW_TAG_null,
            addresses: Addresses::default(),
            line_program: None,
            folder: Value::Absent,
            split_name: Value::Absent,
            split_id: split_id.map(DwoId),
            is_cpp: false,
            address_base: 0,
            split_ranges_base: 0,
            range_lists_base: None,
            string_offsets_base: None,
        };
        let code = { reader }.unsigned()?;
        let abbreviations = &root.abbreviations(sections, tables, Some(code))?;
        let mut entries = Entries {
            reader,
            abbreviations,
        };
        let abbreviation = entries.next()?.ok_or(Fault::Corrupt)?;
        root.tag = abbreviation.tag;
        entries.read(abbreviation, |name, value| root.note(name, value))?;
        Ok(root)
    }

    fn abbreviations(
        &self,
        sections: &Sections,
        tables: &'static [u8],
        only: Option<u64>,
    ) -> Result<Abbreviations, Fault> {
        let table = tables.get(self.abbreviations..).ok_or(Fault::Corrupt)?;
        Abbreviations::new(sections.reader(table, 0), self.encoding, only)
    }

    fn note(&mut self, name: DwAt, value: Value) {
        let offset = value.number().map(offset_of);
        match name {
            dw::DW_AT_stmt_list => self.line_program = value.number(),
            dw::DW_AT_comp_dir => self.folder = value,
            dw::DW_AT_dwo_name | dw::DW_AT_GNU_dwo_name => self.split_name = value,
            dw::DW_AT_GNU_dwo_id => self.split_id = value.number().map(DwoId),
            dw::DW_AT_addr_base | dw::DW_AT_GNU_addr_base => {
                self.address_base = offset.unwrap_or(0)
            }
            dw::DW_AT_GNU_ranges_base => self.split_ranges_base = offset.unwrap_or(0),
            dw::DW_AT_rnglists_base => self.range_lists_base = offset,
            dw::DW_AT_str_offsets_base => self.string_offsets_base = offset,
            dw::DW_AT_language => {
                let name = gimli::DwLang(offset.unwrap_or(0) as u16).static_string();
                self.is_cpp = name.is_some_and(|name| name.contains("C_plus_plus"));
            }
            _ => self.addresses.note(name, value),
        }
    }
}

/// Making one reads the root entry and that entry's abbreviation, and nothing else.
pub struct Unit {
    pub file: &'static DwarfFile,
    /// In `.debug_info`.
    pub offset: usize,
    pub root: Root,
    /// For a split unit, the unit that stands for it in the linked file.
    skeleton: Option<&'static Unit>,
    bytes: Lazy<Cow<'static, [u8]>>,
    abbreviations: Lazy<Abbreviations>,
    pub names: UnitNames,
}

impl Unit {
    /// The file must have been checked.
    pub fn new(
        file: &'static DwarfFile,
        offset: usize,
        skeleton: Option<&'static Unit>,
    ) -> Result<Self, Fault> {
        let sections = &file.sections;
        let tables = sections.abbrev.all()?;
        // More bytes help only while the unit has more.
        let (root, _) = sections.info.parse_at(offset, |bytes| {
            let (size, _) = sections.reader(bytes, 0).initial_length().ok()?;
            let root = Root::read(&bytes[..size.min(bytes.len())], sections, tables);
            (root.is_ok() || bytes.len() >= size).then_some(root)
        })?;
        Ok(Self {
            file,
            offset,
            root: root?,
            skeleton,
            bytes: Lazy::default(),
            abbreviations: Lazy::default(),
            names: UnitNames::default(),
        })
    }

    /// The entries from `offset` on. All reading of them starts here, so this checks the files.
    pub fn entries<'a>(&'a self, offset: usize, access: &'a Access) -> Result<Entries<'a>, Fault> {
        access.check(self.file.elf)?;
        access.check(self.linked().file.elf)?;
        let sections = &self.file.sections;
        let read = || (self.root).abbreviations(sections, sections.abbrev.all()?, None);
        Ok(Entries {
            abbreviations: self.abbreviations.get(read)?,
            reader: sections.reader(self.bytes(access)?, offset),
        })
    }

    /// A large compressed section gives copies. A report's few addresses are unlikely to come back
    /// to a unit, so for them a copy lasts only as long as one lookup.
    fn bytes<'a>(&'a self, access: &'a Access) -> Result<&'a [u8], Fault> {
        const ALWAYS_KEPT: usize = 24 << 20;
        const PASSING_COPIES: usize = 28;
        let key = core::ptr::from_ref(self).addr();
        if let Some(bytes) = self
            .bytes
            .peek()
            .map(|it| &**it)
            .or_else(|| access.held(key))
        {
            return Ok(bytes);
        }
        let (file, size) = (self.file, self.root.size);
        match file.sections.info.range(self.offset, size)? {
            Cow::Owned(copy)
                if file.copied_bytes.fetch_add(size, Relaxed) > ALWAYS_KEPT
                    && file.passing_copies.fetch_add(1, Relaxed) < PASSING_COPIES =>
            {
                access.hold(key, copy)
            }
            bytes => Ok(self.bytes.get(|| Ok(bytes))?),
        }
    }

    /// The unit whose attributes the linker relocated.
    pub fn linked(&self) -> &Self {
        self.skeleton.unwrap_or(self)
    }

    fn file_type(&self) -> DwarfFileType {
        self.skeleton
            .map_or(DwarfFileType::Main, |_| DwarfFileType::Dwo)
    }

    /// The compilation folder; empty if there is none.
    pub fn folder(&self) -> Result<Cow<'_, [u8]>, Fault> {
        match self.root.folder {
            Value::Absent => Ok(Cow::default()),
            folder => self.string(folder),
        }
    }

    pub fn string(&self, value: Value) -> Result<Cow<'_, [u8]>, Fault> {
        let sections = &self.file.sections;
        match (value, self.bytes.peek()) {
            (Value::InlineString(offset), Some(bytes)) => {
                Ok(sections.reader(bytes, offset_of(offset)).string()?.into())
            }
            (Value::InlineString(offset), None) => {
                sections.info.string_at(self.offset + offset_of(offset))
            }
            (Value::StringIndex(index), _) => {
                let (encoding, word) = (self.root.encoding, self.root.encoding.format.word_size());
                let usual = DebugStrOffsetsBase::default_for_encoding_and_file;
                let base = self.root.string_offsets_base;
                let base = base.unwrap_or(usual(encoding, self.file_type()).0);
                let mut offsets = sections.reader(sections.str_offsets.all()?, base);
                offsets.skip(index.saturating_mul(word.into()));
                sections.str.string_at(offset_of(offsets.sized(word)?))
            }
            (Value::String(offset), _) => sections.str.string_at(offset_of(offset)),
            (Value::LineString(offset), _) => sections.line_str.string_at(offset_of(offset)),
            (Value::SupplementString(offset), _) => self
                .file
                .supplement()?
                .sections
                .str
                .string_at(offset_of(offset)),
            _ => Err(Fault::Corrupt),
        }
    }

    fn address_table(&self) -> Result<(DebugAddr<Slice>, DebugAddrBase), Fault> {
        let Self { file, root, .. } = self.linked();
        let table = file.sections.whole(&file.sections.addr)?;
        Ok((table.into(), DebugAddrBase(root.address_base)))
    }

    #[inline]
    fn address(&self, value: Value) -> Result<u64, Fault> {
        match value {
            Value::Address(address) => Ok(address),
            Value::AddressIndex(index) => {
                let ((table, base), size) =
                    (self.address_table()?, self.root.encoding.address_size);
                Ok(table.get_address(size, base, DebugAddrIndex(offset_of(index)))?)
            }
            _ => Err(Fault::Corrupt),
        }
    }

    /// Visits the ranges of an entry's code, those that the linker has discarded too.
    #[inline]
    pub fn ranges(&self, of: &Addresses, mut visit: impl FnMut(Range<u64>)) -> Result<(), Fault> {
        if of.list != Value::Absent {
            let mut list = self.range_list(of.list)?;
            while let Some(range) = list.next()? {
                visit(range.begin..range.end);
            }
        } else if of.low != Value::Absent && of.high != Value::Absent {
            let start = self.address(of.low)?;
            visit(
                start..match of.high {
                    Value::Number(size) => start.wrapping_add(size),
                    end => self.address(end)?,
                },
            );
        }
        Ok(())
    }

    fn range_list(&self, list: Value) -> Result<gimli::RngListIter<Slice>, Fault> {
        let (linked, encoding) = (self.linked(), self.root.encoding);
        let sections = &self.file.sections;
        let (old, new) = match encoding.version {
            ..5 => (
                sections.whole(&linked.file.sections.ranges)?,
                sections.slice(&[]),
            ),
            _ => (sections.slice(&[]), sections.whole(&sections.rnglists)?),
        };
        let lists = RangeLists::new(old.into(), new.into());
        let offset = match list {
            Value::Number(offset) => {
                let skeleton = self.skeleton.filter(|_| encoding.version < 5);
                let base = skeleton.map_or(0, |unit| unit.root.split_ranges_base);
                RangeListsOffset(offset_of(offset).wrapping_add(base))
            }
            Value::RangeListIndex(index) => {
                let base = self.root.range_lists_base.map_or(
                    DebugRngListsBase::default_for_encoding_and_file(encoding, self.file_type()),
                    DebugRngListsBase,
                );
                lists.get_offset(encoding, base, DebugRngListsIndex(offset_of(index)))?
            }
            _ => return Err(Fault::Corrupt),
        };
        let low = match linked.root.addresses.low {
            Value::Absent => 0,
            low => linked.address(low)?,
        };
        let (addresses, base) = self.address_table()?;
        Ok(lists.ranges(offset, encoding, low, &addresses, base)?)
    }
}
