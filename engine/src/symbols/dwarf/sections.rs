//! The DWARF sections of one file, and the pieces that they divide into.

use gimli::{RunTimeEndian, SectionId};

use super::reader::Reader;
use crate::elf::{ElfFile, Fault};

pub type Section = crate::elf::Section<'static>;
pub type Slice = gimli::EndianSlice<'static, RunTimeEndian>;

/// An offset from a file. One that does not fit lies past the end of any section.
#[inline]
pub fn offset_of(offset: u64) -> usize {
    offset.try_into().unwrap_or(usize::MAX)
}

#[derive(Clone, Copy)]
pub struct Sections {
    pub endian: RunTimeEndian,
    pub info: Section,
    pub abbrev: Section,
    pub addr: Section,
    pub line: Section,
    pub line_str: Section,
    pub ranges: Section,
    pub rnglists: Section,
    pub str: Section,
    pub str_offsets: Section,
}

impl Sections {
    pub fn of(file: &'static ElfFile) -> Self {
        let section = |id: SectionId| file.section(id.name());
        Self {
            endian: file.endian(),
            info: section(SectionId::DebugInfo),
            abbrev: section(SectionId::DebugAbbrev),
            addr: section(SectionId::DebugAddr),
            line: section(SectionId::DebugLine),
            line_str: section(SectionId::DebugLineStr),
            ranges: section(SectionId::DebugRanges),
            rnglists: section(SectionId::DebugRngLists),
            str: section(SectionId::DebugStr),
            str_offsets: section(SectionId::DebugStrOffsets),
        }
    }

    pub fn slice(&self, bytes: &'static [u8]) -> Slice {
        Slice::new(bytes, self.endian)
    }

    /// All of a section; empty if there is none.
    pub fn whole(&self, section: &Section) -> Result<Slice, Fault> {
        Ok(self.slice(if section.is_missing() {
            &[]
        } else {
            section.all()?
        }))
    }

    #[inline]
    pub fn reader<'a>(&self, bytes: &'a [u8], offset: usize) -> Reader<'a> {
        Reader::new(bytes, offset, self.endian)
    }

    /// The size of the unit or line program that starts at `offset` with its length.
    pub fn piece_size(&self, section: &Section, offset: usize) -> Result<usize, Fault> {
        let length = |bytes: &[u8]| self.reader(bytes, 0).initial_length().ok();
        Ok(section.parse_at(offset, length)?.0.0)
    }

    /// The offsets of a section's pieces, read as they are asked for. A fault is the last item.
    pub fn pieces(&self, section: Section) -> impl Iterator<Item = Result<usize, Fault>> {
        let first = (section.size() > 0).then_some(Ok(0));
        core::iter::successors(first, move |previous| {
            let start = previous.ok()?;
            let next = (self.piece_size(&section, start)).map(|size| size.saturating_add(start));
            (!next.is_ok_and(|next| next >= section.size())).then_some(next)
        })
    }
}
