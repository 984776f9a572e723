//! An ELF file of any word size and byte order, seen through its section headers.

use alloc::boxed::Box;
use alloc::ffi::CString;
use alloc::vec::Vec;
use core::ffi::CStr;
use core::ops::Range;
use core::sync::atomic::{AtomicU32, Ordering::Relaxed};

use object::elf::{self, FileHeader32, FileHeader64};
use object::read::elf::{CompressionHeader, FileHeader, ProgramHeader, SectionHeader};
use object::{Endian, Endianness};

use super::decompress::Compression;
use super::layout::sample;
use super::section::{Compressed, Decompressed};
use super::{Attachments, Fault, Lazy, Section, SymbolTable, WatchedMapping};
use crate::sys::{File, Stamp, hash_of};

/// How a file's bytes are to be read.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Format {
    pub endian: Endianness,
    pub is_64: bool,
    pub machine: elf::Machine,
}

/// Where a file's bytes are kept.
enum Contents {
    Mapped(WatchedMapping),
    Owned(Vec<u8>),
}

impl Contents {
    fn bytes(&self) -> &[u8] {
        match self {
            Self::Mapped(mapping) => mapping.bytes(),
            Self::Owned(bytes) => bytes,
        }
    }
}

/// Opening one allocates, so it is done on the side stack.
pub struct ElfFile {
    /// These two may refer to `contents`, so they are dropped first.
    attachments: Attachments,
    sections: Result<Box<[Header]>, Fault>,
    path: CString,
    contents: Contents,
    format: Format,
    build_id: Box<[u8]>,
    /// What a debug link says the file's CRC is, or 0.
    linked_crc: AtomicU32,
    crc: Lazy<u32>,
}

struct Header {
    name: Box<[u8]>,
    kind: elf::SectionType,
    flags: elf::SectionFlags,
    addresses: Range<u64>,
    /// Where the contents lie in the file; `None` if they have been stripped.
    place: Option<(u64, u64)>,
    link: usize,
    decompressed: Decompressed,
}

impl ElfFile {
    /// Maps a file for [`ElfFile::of_mapping`]. Nothing is allocated while the descriptor is open.
    pub(super) fn map(file: &File, stamp: Option<Stamp>) -> Result<WatchedMapping, Fault> {
        Ok(WatchedMapping::new(file, stamp, build_id_of)?)
    }

    pub(super) fn of_mapping(path: CString, mapping: WatchedMapping) -> Result<Self, Fault> {
        Self::new(path, Contents::Mapped(mapping))
    }

    pub fn of_bytes(path: CString, bytes: Vec<u8>) -> Result<Self, Fault> {
        Self::new(path, Contents::Owned(bytes))
    }

    fn new(path: CString, contents: Contents) -> Result<Self, Fault> {
        match FileHeader64::<Endianness>::parse(contents.bytes()) {
            Ok(_) => Self::parse::<FileHeader64<_>>(path, contents),
            Err(_) => Self::parse::<FileHeader32<_>>(path, contents),
        }
    }

    fn parse<Elf>(path: CString, contents: Contents) -> Result<Self, Fault>
    where
        Elf: FileHeader<Endian = Endianness>,
    {
        let bytes = contents.bytes();
        let header = Elf::parse(bytes)?;
        let endian = header.endian()?;
        Ok(Self {
            attachments: Attachments::default(),
            format: Format {
                endian,
                is_64: header.is_type_64(),
                machine: header.e_machine(endian),
            },
            build_id: build_id_of(bytes).unwrap_or_default().into(),
            linked_crc: AtomicU32::new(0),
            crc: Lazy::default(),
            sections: read_headers(header, endian, bytes),
            path,
            contents,
        })
    }

    /// Where the file was first found. A module that shares it may have its own copy elsewhere.
    pub fn path(&self) -> &CStr {
        &self.path
    }

    /// For what is learnt from the file's contents alone.
    #[inline]
    pub fn attachments(&self) -> &Attachments {
        &self.attachments
    }

    /// A hash that twins have in common. It reads a bounded part of the file.
    pub(super) fn fingerprint(&self) -> u64 {
        let contents = self.build_id.is_empty().then(|| self.sample());
        hash_of((
            self.bytes().len(),
            &self.build_id,
            self.headers().len(),
            contents,
        ))
    }

    fn sample(&self) -> u64 {
        let bytes = self.bytes();
        let part = |offset: u64, size| bytes.get(offset as usize..)?.get(..size);
        sample(0, bytes.len() as u64, part)
    }

    /// Whether this file can stand for `other`, which has just been opened.
    pub(super) fn is_twin_of(&self, other: &Self) -> bool {
        (self.bytes().len(), &self.build_id) == (other.bytes().len(), &other.build_id)
            // A copy is not given up for what may change.
            && !matches!((&self.contents, &other.contents), (Contents::Mapped(_), Contents::Owned(_)))
            && self.check_unchanged().is_ok()
            && match self.build_id() {
                // A stripped file and its debug file have one id, and so has a damaged copy.
                Some(_) => self.sample() == other.sample(),
                None => self.bytes() == other.bytes(),
            }
    }

    pub fn bytes(&self) -> &[u8] {
        self.contents.bytes()
    }

    pub fn format(&self) -> Format {
        self.format
    }

    pub fn endian(&self) -> gimli::RunTimeEndian {
        match self.format.endian {
            Endianness::Little => gimli::RunTimeEndian::Little,
            Endianness::Big => gimli::RunTimeEndian::Big,
        }
    }

    pub fn build_id(&self) -> Option<&[u8]> {
        Some(&*self.build_id).filter(|build_id| !build_id.is_empty())
    }

    /// See [`WatchedMapping::check_unchanged`].
    pub fn check_unchanged(&self) -> Result<(), Fault> {
        match &self.contents {
            Contents::Mapped(mapping) => mapping.check_unchanged(&self.path),
            Contents::Owned(_) => Ok(()),
        }
    }

    /// Whether [`ElfFile::check_unchanged`] has failed.
    #[inline]
    pub fn has_changed(&self) -> bool {
        matches!(&self.contents, Contents::Mapped(mapping) if mapping.has_changed())
    }

    /// Fails if the section headers are damaged. Such a file has no sections, but its segments serve.
    pub fn check_sections(&self) -> Result<(), Fault> {
        self.sections.as_ref().map(drop).map_err(|fault| *fault)
    }

    fn headers(&self) -> &[Header] {
        self.sections.as_deref().unwrap_or_default()
    }

    /// The link-time addresses of each section that holds code. A debug file knows them too.
    pub fn code_ranges(&self) -> impl Iterator<Item = Range<u64>> {
        let is_code = |header: &&Header| header.flags.contains(elf::SHF_EXECINSTR);
        self.headers()
            .iter()
            .filter(is_code)
            .map(|header| header.addresses.clone())
    }

    /// Whether gold, lld or mold has made the file. GNU ld cannot fold equal functions into one.
    pub fn is_from_folding_linker(&self) -> bool {
        let comment = self.plain_section(".comment").unwrap_or_default();
        let mut words = comment.split(|byte| !byte.is_ascii_alphabetic());
        self.has_section(".note.gnu.gold-version") || words.any(|it| it == b"LLD" || it == b"mold")
    }

    /// Takes a part of the file's bytes out of the process's resident memory, until it is read again.
    pub fn release(&self, part: &[u8]) {
        if let Contents::Mapped(mapping) = &self.contents {
            mapping.release(part);
        }
    }

    /// False for a debug file, whose sections of code are empty.
    pub fn has_code(&self) -> bool {
        let mut headers = self.headers().iter();
        let is_text = |header: &&Header| *header.name == *b".text";
        headers
            .find(is_text)
            .is_none_or(|text| text.place.is_some())
    }

    /// Finds a section with contents; `.debug_x` may go by its older compressed name, `.zdebug_x`.
    fn header(&self, name: &str) -> Option<&Header> {
        let name = name.as_bytes();
        self.headers().iter().find(|header| {
            header.place.is_some()
                && (*header.name == *name
                    || header
                        .name
                        .strip_prefix(b".z")
                        .is_some_and(|rest| Some(rest) == name.get(1..)))
        })
    }

    fn stored(&self, header: &Header) -> Result<&[u8], Fault> {
        let (offset, size) = header.place.ok_or(Fault::Missing)?;
        self.check_unchanged()?;
        object::ReadRef::read_bytes_at(self.bytes(), offset, size).map_err(|()| Fault::Corrupt)
    }

    pub fn has_section(&self, name: &str) -> bool {
        self.header(name).is_some()
    }

    /// The link-time address of a section.
    pub fn section_address(&self, name: &str) -> Option<u64> {
        Some(self.header(name)?.addresses.start)
    }

    /// The bytes of a section that is never compressed.
    pub fn plain_section(&self, name: &str) -> Result<&[u8], Fault> {
        self.stored(self.header(name).ok_or(Fault::Missing)?)
    }

    pub fn section(&self, name: &str) -> Section<'_> {
        self.header(name)
            .map_or(Section::Lost(Fault::Missing), |header| {
                self.contents_of(header)
            })
    }

    /// Every section of this name. An object file, such as a `.dwo`, can have several.
    pub fn sections_named(&self, name: &str) -> impl Iterator<Item = Section<'_>> {
        let wanted = self.header(name).map(|header| &header.name);
        let headers = self
            .headers()
            .iter()
            .filter(move |header| Some(&header.name) == wanted);
        headers.map(|header| self.contents_of(header))
    }

    fn contents_of<'a>(&'a self, header: &'a Header) -> Section<'a> {
        let contents = self.stored(header).and_then(|stored| {
            let source = if header.name.starts_with(b".zdebug") {
                gnu_compressed(stored).ok_or(Fault::Corrupt)?
            } else if !header.flags.contains(elf::SHF_COMPRESSED) {
                return Ok(Section::Plain(stored));
            } else if self.format.is_64 {
                compressed::<elf::CompressionHeader64<_>>(stored, self.format.endian)?
            } else {
                compressed::<elf::CompressionHeader32<_>>(stored, self.format.endian)?
            };
            let source = Compressed::new(self, source)?;
            Ok(Section::Compressed(source, &header.decompressed))
        });
        contents.unwrap_or_else(Section::Lost)
    }

    /// The full symbol table, `.symtab`.
    pub fn symbols(&self) -> Result<SymbolTable<'_>, Fault> {
        let headers = self.headers();
        let table = headers.iter().find(|header| header.kind == elf::SHT_SYMTAB);
        let table = table.ok_or(Fault::Missing)?;
        let strings = headers
            .get(table.link)
            .filter(|header| header.kind == elf::SHT_STRTAB);
        let strings = self.contents_of(strings.ok_or(Fault::Corrupt)?).all()?;
        Ok(SymbolTable::new(
            self.format,
            self.contents_of(table).all()?,
            strings,
        ))
    }

    /// The name and checksum that `.gnu_debuglink` gives for the separate debug file.
    pub fn debug_link(&self) -> Option<(&[u8], u32)> {
        let link = self.plain_section(".gnu_debuglink").ok()?;
        let name = CStr::from_bytes_until_nul(link).ok()?.to_bytes();
        let checksum = link
            .get((name.len() + 1).next_multiple_of(4)..)?
            .first_chunk()?;
        Some((name, self.format.endian.read_u32(*checksum)))
    }

    /// The checksum that a debug link to this file would have.
    pub(super) fn crc(&self) -> Result<u32, Fault> {
        let add = |crc, part: &[u8]| {
            let crc = zlib_rs::crc32::crc32(crc, part);
            self.release(part);
            crc
        };
        (self
            .crc
            .get(|| Ok(self.bytes().chunks(1 << 20).fold(0, add))))
        .copied()
    }

    pub(super) fn expect_crc(&self, crc: u32) {
        self.linked_crc.store(crc, Relaxed);
    }

    /// Whether a debug link proves the whole file intact. That takes a thirtieth of the time that
    /// its sections need to come to their own checksums.
    pub(super) fn is_as_linked(&self) -> bool {
        let linked = self.linked_crc.load(Relaxed);
        linked != 0 && self.crc() == Ok(linked)
    }
}

fn read_headers<Elf: FileHeader>(
    file: &Elf,
    endian: Elf::Endian,
    bytes: &[u8],
) -> Result<Box<[Header]>, Fault> {
    /// No section that is looked up by name has a longer one.
    const LONGEST_NAME: usize = 32;
    let table = file.sections(endian, bytes)?;
    // A download may reserve the file's whole size, and the table comes last.
    if table.len() > 1 && table.iter().all(|it| it.sh_type(endian) == elf::SHT_NULL) {
        return Err(Fault::Corrupt);
    }
    let read = |section: &Elf::SectionHeader| {
        let name = table.section_name(endian, section).ok();
        let address: u64 = section.sh_addr(endian).into();
        Header {
            name: name
                .filter(|name| name.len() <= LONGEST_NAME)
                .unwrap_or_default()
                .into(),
            kind: section.sh_type(endian),
            flags: section.sh_flags(endian),
            addresses: address..address.saturating_add(section.sh_size(endian).into()),
            place: section.file_range(endian),
            link: section.link(endian).0,
            decompressed: Decompressed::default(),
        }
    };
    Ok(table.iter().map(read).collect())
}

fn build_id_of(bytes: &[u8]) -> Option<&[u8]> {
    find_build_id::<FileHeader64<Endianness>>(bytes)
        .or_else(|| find_build_id::<FileHeader32<Endianness>>(bytes))
}

/// Sections come first, because a debug file's program headers describe another file.
fn find_build_id<Elf: FileHeader>(bytes: &[u8]) -> Option<&[u8]> {
    let file = Elf::parse(bytes).ok()?;
    let endian = file.endian().ok()?;
    let sections = file
        .section_headers(endian, bytes)
        .unwrap_or_default()
        .iter();
    let segments = file
        .program_headers(endian, bytes)
        .unwrap_or_default()
        .iter();
    sections
        .map(|section| section.notes(endian, bytes))
        .chain(segments.map(|segment| segment.notes(endian, bytes)))
        .filter_map(|notes| notes.ok()?)
        .flat_map(|notes| notes.map_while(Result::ok))
        .find(|note| {
            note.name() == elf::ELF_NOTE_GNU && note.n_type(endian) == elf::NT_GNU_BUILD_ID
        })
        .map(|note| note.desc())
}

fn compressed<Chdr: CompressionHeader>(
    stored: &[u8],
    endian: Chdr::Endian,
) -> Result<(Compression, &[u8], u64), Fault> {
    let (header, input) = object::from_bytes::<Chdr>(stored).map_err(|()| Fault::Corrupt)?;
    let compression = match header.ch_type(endian) {
        elf::ELFCOMPRESS_ZLIB => Compression::Zlib,
        elf::ELFCOMPRESS_ZSTD => Compression::Zstd,
        _ => return Err(Fault::Unsupported),
    };
    Ok((compression, input, header.ch_size(endian).into()))
}

fn gnu_compressed(stored: &[u8]) -> Option<(Compression, &[u8], u64)> {
    let (size, input) = stored.strip_prefix(b"ZLIB")?.split_first_chunk()?;
    Some((Compression::Zlib, input, u64::from_be_bytes(*size)))
}
