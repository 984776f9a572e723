//! Core files, as the kernel, gdb and qemu write them.

use super::link_map;
use super::{Bytes, Mapped, Mappings, Memory, Root, Thread};
use crate::arch::{Arch, Processor, with_arch};
use crate::elf::{Extent, Fault, Layout, Segment, WatchedMapping};
use crate::error::Error;
use crate::space::generated::Owner;
use crate::sys::{File, side_stack};
use alloc::vec::Vec;
use core::ffi::CStr;
use core::ops::Range;
use object::elf::{self, FileHeader32, FileHeader64};
use object::read::elf::{FileHeader, ProgramHeader};
use object::{Endian, Endianness};

/// The memory and threads of a dumped process.
pub struct Core {
    file: Contents,
    /// Its segments are in rising order.
    layout: Layout,
    /// Of every program header, in the file's order.
    addresses: Vec<u64>,
    /// Where in the file each `NT_PRSTATUS` lies, and the thread's vector length.
    statuses: Vec<(Range<usize>, Option<u64>)>,
    mapped_files: Option<Range<usize>>,
    auxiliary: Range<usize>,
    process_info: Range<usize>,
    /// The first thread's.
    signal_info: Range<usize>,
}

enum Contents {
    Mapped(WatchedMapping),
    Lent(&'static [u8]),
}

impl Contents {
    #[inline]
    fn bytes(&self) -> &[u8] {
        match self {
            Self::Mapped(mapping) => mapping.bytes(),
            Self::Lent(bytes) => bytes,
        }
    }
}

impl Core {
    /// `program`, unless it is empty, replaces the path that the core has for the program.
    pub fn open(path: &CStr, root: Root, program: &[u8]) -> Result<(Self, Mappings), Error> {
        let file = match File::open(path).map_err(Fault::from)? {
            file if file.size().map_err(Fault::from)? == 0 => return Err(Fault::Corrupt.into()),
            file => WatchedMapping::new(&file, None, |_| None).map_err(Fault::from)?,
        };
        Self::of_contents(Contents::Mapped(file), root, program)
    }

    /// A core file that is in memory already. The mappings do not refer to it.
    pub fn of_bytes(
        bytes: &'static [u8],
        root: Root,
        program: &[u8],
    ) -> Result<(Self, Mappings), Error> {
        Self::of_contents(Contents::Lent(bytes), root, program)
    }

    fn of_contents(file: Contents, root: Root, program: &[u8]) -> Result<(Self, Mappings), Error> {
        let opened = side_stack::run(|| {
            let core = match file.bytes().get(..5) {
                Some(b"\x7fELF\x01") => Self::parse::<FileHeader32<_>>(file),
                Some(b"\x7fELF\x02") => Self::parse::<FileHeader64<_>>(file),
                _ => Err(Error::NotCore),
            }?;
            let mappings = core.mappings(root, program)?;
            Ok((core, mappings))
        });
        opened.ok_or(Fault::Exhausted)?
    }

    fn parse<Elf: FileHeader<Endian = Endianness>>(file: Contents) -> Result<Self, Error> {
        let bytes = file.bytes();
        let header = Elf::parse(bytes).map_err(Fault::from)?;
        let endian = header.endian().map_err(Fault::from)?;
        if header.e_type(endian) != elf::ET_CORE {
            return Err(Error::NotCore);
        }
        let mut layout = Layout::parse(bytes, |_, _| None).ok_or(Fault::Corrupt)?;
        if !layout.processor().is_supported() {
            return Err(Error::Architecture);
        }
        (layout.segments).sort_by_cached_key(|segment| segment.memory.address);
        let (mut statuses, mut mapped_files, mut auxiliary) = (Vec::new(), None, 0..0);
        let (mut process_info, mut signal_info) = (0..0, 0..0);
        let length = with_arch!(layout.processor(), |A| A::VECTOR_LENGTH).flatten();
        // Segments that overlap could list the same notes over and over.
        let mut budget = bytes.len() as u64;
        let headers = header.program_headers(endian, bytes).map_err(Fault::from)?;
        let addresses = Vec::from_iter(headers.iter().map(|it| it.p_vaddr(endian).into()));
        for segment in headers {
            let Some(mut notes) = segment.notes(endian, bytes).map_err(Fault::from)? else {
                continue;
            };
            budget = (budget.checked_sub(segment.file_range(endian).1)).ok_or(Fault::Corrupt)?;
            while let Some(note) = notes.next().map_err(Fault::from)? {
                let start = note
                    .desc()
                    .as_ptr()
                    .addr()
                    .wrapping_sub(bytes.as_ptr().addr());
                let place = start..start.wrapping_add(note.desc().len());
                match (note.name(), note.n_type(endian)) {
                    (elf::ELF_NOTE_CORE, elf::NT_PRSTATUS) => statuses.push((place, None)),
                    (elf::ELF_NOTE_CORE, elf::NT_FILE) => mapped_files = Some(place),
                    (elf::ELF_NOTE_CORE, elf::NT_AUXV) => auxiliary = place,
                    (elf::ELF_NOTE_CORE, elf::NT_PRPSINFO) => process_info = place,
                    (elf::ELF_NOTE_CORE, elf::NT_SIGINFO) if statuses.len() <= 1 => {
                        signal_info = place
                    }
                    // A thread's other register sets follow its status.
                    (elf::ELF_NOTE_LINUX, elf::NoteType(kind)) => {
                        if let Some(length) = length.filter(|it| it.register_sets.contains(&kind))
                            && let Some((_, value)) = statuses.last_mut()
                        {
                            *value = (length.in_register_set)(kind, note.desc()).or(*value);
                        }
                    }
                    _ => {}
                }
            }
        }
        if statuses.is_empty() {
            return Err(Fault::Corrupt.into());
        }
        Ok(Self {
            file,
            layout,
            addresses,
            statuses,
            mapped_files,
            auxiliary,
            process_info,
            signal_info,
        })
    }

    /// `struct elf_prpsinfo` ends with four ids, the process's first, and 96 bytes of text.
    pub fn process_id(&self) -> Option<i32> {
        let end = self
            .note(&self.process_info)
            .last_chunk::<{ 4 * 4 + 96 }>()?;
        Some(self.layout.endian.read_i32(*end.first_chunk()?))
    }

    /// The user's id and the group's follow two words, and have 16 bits on some processors.
    fn user(&self) -> Option<u32> {
        let (info, endian) = (self.note(&self.process_info), self.layout.endian);
        let ids = info.get(2 * self.word_size()..info.len().checked_sub(4 * 4 + 96)?)?;
        Some(match ids.len() {
            4 => endian.read_u16(*ids.first_chunk()?).into(),
            _ => endian.read_u32(*ids.first_chunk()?),
        })
    }

    /// The first 16 bytes of that text.
    pub fn process_name(&self) -> &[u8] {
        let text = self.note(&self.process_info).last_chunk::<96>();
        let name = text.and_then(|text| text[..16].split(|&byte| byte == 0).next());
        name.unwrap_or_default()
    }

    /// `si_signo` and `si_code`, and the next field both as `si_addr` and as `si_pid`.
    pub fn signal_info(&self) -> Option<(i32, i32, u64, i32)> {
        let info = self.note(&self.signal_info);
        let int = |at| Some(self.layout.endian.read_i32(*info.get(at..)?.first_chunk()?));
        let at = 12usize.next_multiple_of(self.word_size());
        Some((int(0)?, int(8)?, self.word(info.get(at..)?, 0)?, int(at)?))
    }

    /// The program's entry point.
    pub fn entry(&self) -> Option<u64> {
        self.auxiliary(libc::AT_ENTRY)
    }

    /// How far the segments reach past the end of the file.
    pub fn missing_bytes(&self) -> u64 {
        let dumped = self.layout.segments.iter().filter(|it| it.file_size > 0);
        let end = dumped
            .map(|it| it.file_offset.saturating_add(it.file_size))
            .max();
        end.unwrap_or(0)
            .saturating_sub(self.file.bytes().len() as u64)
    }

    pub fn processor(&self) -> Processor {
        self.layout.processor()
    }

    pub fn segment_address(&self, index: usize) -> Option<u64> {
        self.addresses.get(index).copied()
    }

    pub fn thread_count(&self) -> usize {
        self.statuses.len()
    }

    /// `struct elf_prstatus` differs between processors only by word size, up to its registers.
    pub fn thread(&self, index: usize) -> Option<Thread<'_>> {
        const SIGNAL: usize = 12;
        self.is_intact().then_some(())?;
        let (id, registers) = if self.layout.is_64 {
            (32, 112)
        } else {
            (24, 72)
        };
        let &(ref place, vector_length) = self.statuses.get(index)?;
        let (status, endian) = (self.note(place), self.layout.endian);
        let registers = status.get(registers..)?;
        Some(Thread {
            id: endian.read_i32(*status[id..].first_chunk()?),
            signal: endian.read_i16(*status[SIGNAL..].first_chunk()?).into(),
            status_registers: registers,
            vector_length,
        })
    }

    fn note(&self, place: &Range<usize>) -> &[u8] {
        self.file.bytes().get(place.clone()).unwrap_or_default()
    }

    pub(super) fn word_size(&self) -> usize {
        if self.layout.is_64 { 8 } else { 4 }
    }

    /// The word at an index of an array.
    pub(super) fn word(&self, words: &[u8], index: usize) -> Option<u64> {
        let bytes = words.get(index.checked_mul(self.word_size())?..)?;
        Some(match self.layout.is_64 {
            true => self.layout.endian.read_u64(*bytes.first_chunk()?),
            false => self.layout.endian.read_u32(*bytes.first_chunk()?).into(),
        })
    }

    /// The value of a tag in an array of pairs, such as a dynamic segment.
    pub(super) fn tagged(&self, pairs: &[u8], wanted: u64) -> Option<u64> {
        let tags = (0..).map_while(|index| self.word(pairs, 2 * index));
        let index = tags
            .take_while(|&tag| tag != 0)
            .position(|tag| tag == wanted)?;
        self.word(pairs, 2 * index + 1)
    }

    pub(super) fn auxiliary(&self, tag: core::ffi::c_ulong) -> Option<u64> {
        #[allow(clippy::useless_conversion, reason = "it is narrower on other hosts")]
        self.tagged(self.note(&self.auxiliary), tag.into())
    }

    fn segment_at(&self, address: u64) -> Option<&Segment> {
        let segments = &self.layout.segments;
        let after = segments.partition_point(|segment| segment.memory.address <= address);
        Some(&segments[after.checked_sub(1)?]).filter(|segment| segment.memory.contains(address))
    }

    /// The dumped bytes from `address` to the end of their segment.
    pub(super) fn bytes_from(&self, address: u64) -> &[u8] {
        (self.bytes_around(address).unwrap_or_default()).from(address)
    }

    fn mappings(&self, root: Root, program: &[u8]) -> Result<Mappings, Fault> {
        let mut mappings = Mappings::new(self.processor(), root.clone());
        let mut files = match &self.mapped_files {
            Some(note) => self.listed_files(self.note(note)).ok_or(Fault::Corrupt)?,
            None => link_map::files(self, &root, program),
        };
        let entry = self.entry().unwrap_or(0);
        let own = files.iter().find(|file| file.extent.contains(entry));
        if let Some(&Mapped { path, .. }) = own.filter(|_| !program.is_empty()) {
            for file in files.iter_mut().filter(|file| file.path == path) {
                (file.path, file.is_outside_root) = (program, true);
            }
        }
        let vdso = self.auxiliary(libc::AT_SYSINFO_EHDR);
        files.extend(
            vdso.and_then(|start| self.segment_at(start))
                .map(|segment| Mapped {
                    extent: segment.memory,
                    path: b"[vdso]",
                    ..Mapped::default()
                }),
        );
        // Code that is in no file may have been moved out of one.
        let code = (self.layout.segments.iter()).filter(|segment| segment.executable);
        let anonymous = code.map(|segment| Mapped {
            extent: segment.memory,
            executable: Some(true),
            ..Mapped::default()
        });
        for file in anonymous.chain(files) {
            // A range that makes no sense holds no code.
            let _ = mappings.replace(&file);
        }
        (mappings.generated.files).follow(&|| {
            let user = self.user()?;
            Some(Owner::past(self.process_id()?, Some(user), None))
        })?;
        Ok(mappings)
    }

    /// `NT_FILE` has a count, a page size, a start, end and offset for each file, and the paths.
    fn listed_files<'a>(&self, note: &'a [u8]) -> Option<Vec<Mapped<'a>>> {
        let count = usize::try_from(self.word(note, 0)?).ok()?;
        let page_size = self.word(note, 1)?;
        let words = count.checked_mul(3)?.checked_add(2)?;
        let mut paths =
            (note.get(words.checked_mul(self.word_size())?..)?).split(|&byte| byte == 0);
        let file = |index: usize| {
            let field = |field: usize| self.word(note, 2 + 3 * index + field);
            let address = field(0)?;
            Some(Mapped {
                extent: Extent {
                    address,
                    size: field(1)?.checked_sub(address)?,
                },
                file_offset: field(2)?.checked_mul(page_size)?,
                path: paths.next()?,
                executable: self.segment_at(address).map(|segment| segment.executable),
                ..Mapped::default()
            })
        };
        (0..count).map(file).collect()
    }
}

impl Memory for Core {
    fn is_intact(&self) -> bool {
        !matches!(&self.file, Contents::Mapped(file) if file.check_unchanged(c"").is_err())
    }

    fn read(&self, address: u64, into: &mut [u8]) -> usize {
        super::read_in_pieces(self, address, into)
    }

    fn bytes_around(&self, address: u64) -> Option<Bytes<'_>> {
        let segment = self.segment_at(address)?;
        let rest = (self.file.bytes()).get(usize::try_from(segment.file_offset).ok()?..)?;
        Some(Bytes {
            address: segment.memory.address,
            bytes: &rest[..segment.file_size.min(rest.len() as u64) as usize],
        })
    }

    fn lacks(&self, address: u64) -> bool {
        let segment = self.segment_at(address);
        segment.is_some_and(|segment| segment.readable) && self.bytes_from(address).is_empty()
    }
}
