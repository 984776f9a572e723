//! What the ELF header and the program headers say. All addresses are link-time addresses.

use super::Format;
use crate::arch::Processor;
use crate::sys::hash_of;
use crate::sys::private::{Private, Vec};
use object::elf::{self, FileHeader32, FileHeader64};
use object::read::elf::{FileHeader, NoteIterator, ProgramHeader};
use object::{Endianness, ReadRef};

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Extent {
    pub address: u64,
    pub size: u64,
}

impl Extent {
    /// One from a damaged file does not wrap around, so callers may subtract its start.
    #[inline]
    pub fn contains(&self, address: u64) -> bool {
        (address.checked_sub(self.address)).is_some_and(|offset| offset < self.size)
    }

    pub fn end(&self) -> u64 {
        self.address.saturating_add(self.size)
    }
}

/// A loadable segment.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Segment {
    pub memory: Extent,
    pub file_offset: u64,
    pub file_size: u64,
    pub readable: bool,
    pub writable: bool,
    pub executable: bool,
}

#[derive(Debug, PartialEq, Eq)]
pub struct Layout {
    pub machine: elf::Machine,
    pub is_64: bool,
    pub endian: Endianness,
    pub entry: u64,
    pub segments: Vec<Segment>,
    pub eh_frame_hdr: Option<Extent>,
    pub arm_exidx: Option<Extent>,
    /// A library may have an entry point that nothing enters.
    pub is_program: bool,
    pub dynamic: Option<Extent>,
    pub has_interpreter: bool,
    pub build_id: Option<Extent>,
    /// Whether it has the note with Go's own build id.
    pub has_go_note: bool,
    /// The file offset at which the program headers end.
    pub headers_end: u64,
}

impl Layout {
    /// Reads the headers of a file. `None` if they are malformed or memory is exhausted.
    pub fn of_file(file: &[u8]) -> Option<Self> {
        Self::parse(file, |offset, extent| {
            file.read_bytes_at(offset, extent.size).ok()
        })
    }

    /// Reads the headers at the start of `data`. `contents` gives a segment's bytes from its
    /// file offset or its extent, whichever suits.
    pub fn parse<'a>(
        data: impl ReadRef<'a>,
        contents: impl Fn(u64, Extent) -> Option<&'a [u8]>,
    ) -> Option<Self> {
        match FileHeader64::parse(data) {
            Ok(header) => Self::from_header(header, data, &contents),
            Err(_) => Self::from_header(FileHeader32::parse(data).ok()?, data, &contents),
        }
    }

    fn from_header<'a, Elf: FileHeader<Endian = Endianness>>(
        header: &Elf,
        data: impl ReadRef<'a>,
        contents: &dyn Fn(u64, Extent) -> Option<&'a [u8]>,
    ) -> Option<Self> {
        let endian = header.endian().ok()?;
        let headers = header.program_headers(endian, data).ok()?;
        let mut layout = Self {
            machine: header.e_machine(endian),
            is_64: header.is_type_64(),
            endian,
            entry: header.e_entry(endian).into(),
            segments: Vec::new_in(Private),
            eh_frame_hdr: None,
            arm_exidx: None,
            is_program: false,
            dynamic: None,
            has_interpreter: false,
            build_id: None,
            has_go_note: false,
            headers_end: header.e_phoff(endian).into() + size_of_val(headers) as u64,
        };
        for header in headers {
            let (file_offset, file_size) = header.file_range(endian);
            let (address, size) = (header.p_vaddr(endian).into(), header.p_memsz(endian).into());
            let memory = Extent { address, size };
            let allows = |flag| header.p_flags(endian).contains(flag);
            match header.p_type(endian) {
                elf::PT_LOAD => {
                    layout.segments.try_reserve(1).ok()?;
                    layout.segments.push(Segment {
                        memory,
                        file_offset,
                        file_size: file_size.min(size),
                        readable: allows(elf::PF_R),
                        writable: allows(elf::PF_W),
                        executable: allows(elf::PF_X),
                    });
                }
                elf::PT_GNU_EH_FRAME => layout.eh_frame_hdr = Some(memory),
                elf::PT_ARM_EXIDX if layout.machine == elf::EM_ARM => {
                    layout.arm_exidx = Some(memory)
                }
                elf::PT_DYNAMIC => layout.dynamic = Some(memory),
                elf::PT_INTERP => layout.has_interpreter = true,
                elf::PT_NOTE if size > 0 => {
                    let notes = contents(file_offset, memory).unwrap_or_default();
                    layout.read_notes::<Elf>(header.p_align(endian), notes, address);
                }
                _ => {}
            }
        }
        layout.is_program = layout.has_interpreter || header.e_type(endian) == elf::ET_EXEC;
        Some(layout)
    }

    fn read_notes<Elf>(&mut self, align: Elf::Word, notes: &[u8], address: u64)
    where
        Elf: FileHeader<Endian = Endianness>,
    {
        let all = NoteIterator::<Elf>::new(self.endian, align, notes);
        for note in all.into_iter().flatten().map_while(Result::ok) {
            let (name, id) = (note.name(), note.desc());
            self.has_go_note |= name == elf::ELF_NOTE_GO;
            if (name, note.n_type(self.endian)) == (elf::ELF_NOTE_GNU, elf::NT_GNU_BUILD_ID)
                && !id.is_empty()
            {
                let offset = id.as_ptr().addr() - notes.as_ptr().addr();
                self.build_id.get_or_insert(Extent {
                    address: address.wrapping_add(offset as u64),
                    size: id.len() as u64,
                });
            }
        }
    }

    pub fn format(&self) -> Format {
        Format {
            endian: self.endian,
            is_64: self.is_64,
            machine: self.machine,
        }
    }

    #[inline]
    pub fn processor(&self) -> Processor {
        Processor::new(self.machine, self.is_64, self.endian == Endianness::Big)
    }

    #[inline]
    pub fn segment_at(&self, address: u64) -> Option<&Segment> {
        self.segments
            .iter()
            .find(|segment| segment.memory.contains(address))
    }

    #[inline]
    pub(crate) fn code_segment_at(&self, address: u64) -> Option<&Segment> {
        self.segment_at(address)
            .filter(|segment| segment.executable)
    }

    /// From the start of the lowest segment to the end of the highest.
    pub(crate) fn span(&self) -> Extent {
        let extents = || self.segments.iter().map(|segment| segment.memory);
        let address = extents().map(|extent| extent.address).min().unwrap_or(0);
        Extent {
            address,
            size: extents()
                .map(|extent| extent.end() - address)
                .max()
                .unwrap_or(0),
        }
    }

    /// The segments that are the same in memory as in the file.
    pub(crate) fn constant_segments(&self) -> impl Iterator<Item = &Segment> {
        (self.segments.iter()).filter(|segment| segment.readable && !segment.writable)
    }

    /// A hash of a bounded part of the constant segments. `bytes` gives so many at an address.
    pub fn fingerprint<'a>(&self, bytes: impl Fn(u64, usize) -> Option<&'a [u8]>) -> u64 {
        self.constant_segments().fold(0, |hash, segment| {
            hash_of((
                hash,
                sample(segment.memory.address, segment.file_size, &bytes),
            ))
        })
    }

    /// The bytes of `file` that are loaded from `address` to the end of its segment.
    pub(crate) fn bytes_in_file<'a>(&self, file: &'a [u8], address: u64) -> Option<&'a [u8]> {
        let segment = self.segment_at(address)?;
        let rest = file.get(usize::try_from(segment.file_offset).ok()?..)?;
        let present = segment.file_size.min(rest.len() as u64) as usize;
        rest[..present].get(usize::try_from(address - segment.memory.address).ok()?..)
    }
}

/// A hash of the `size` bytes from `start`: of all if they are few, else of evenly spread pieces.
pub(super) fn sample<'a>(
    start: u64,
    size: u64,
    bytes: impl Fn(u64, usize) -> Option<&'a [u8]>,
) -> u64 {
    const PIECES: u64 = 8;
    const PIECE: u64 = 8 << 10;
    if size <= PIECES * PIECE {
        return hash_of(bytes(start, size as usize));
    }
    let stride = (size - PIECE) / (PIECES - 1);
    (0..PIECES).fold(0, |hash, index| {
        hash_of((
            hash,
            bytes(start.wrapping_add(index * stride), PIECE as usize),
        ))
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_extent_ends_with_the_addresses() {
        let (address, size) = (u64::MAX - 7, 16);
        let extent = Extent { address, size };
        assert!(extent.contains(u64::MAX) && !extent.contains(0));
    }
}
