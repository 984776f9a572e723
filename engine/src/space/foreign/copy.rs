//! What a process's memory tells of a file that it has loaded.

use super::Memory;
use crate::elf::{Extent, Fault, Layout, Segment};
use alloc::vec;
use alloc::vec::Vec;
use object::{Endian, elf};

/// The part of a mapped ELF file that core dumps keep.
const FIRST_PAGE: usize = 4096;
/// The size of the larger ELF header. Stripping a file changes it.
const ELF_HEADER: usize = 64;
const LARGEST_COPY: u64 = 1 << 30;
/// Linkers pad between segments, and patchelf puts one after the debug information. So a file may
/// reach this many times as far as its segments are long, and a little further.
const LARGEST_SPREAD: u64 = 16;
const LARGEST_PADDING: u64 = 16 << 20;

/// The first page of an ELF file, as a process has it.
pub(super) struct Headers {
    start: u64,
    page: Vec<u8>,
    layout: Layout,
}

impl Headers {
    /// [`Fault::Corrupt`] means that the memory holds no ELF file.
    pub fn read(memory: &dyn Memory, start: u64) -> Result<Self, Fault> {
        let mut page = vec![0; FIRST_PAGE];
        if memory.read(start, &mut page) < FIRST_PAGE {
            return Err(Fault::Unreadable);
        }
        if !page.starts_with(&elf::ELFMAG) {
            return Err(Fault::Corrupt);
        }
        let layout = Layout::of_file(&page).ok_or(Fault::Unreadable)?;
        Ok(Self {
            start,
            page,
            layout,
        })
    }

    pub fn layout(&self) -> Option<Layout> {
        Layout::of_file(&self.page)
    }

    pub fn build_id(&self) -> Option<&[u8]> {
        let Extent { address, size } = self.layout.build_id?;
        let bytes = self.layout.bytes_in_file(&self.page, address)?;
        bytes.get(..size as usize)
    }

    /// Whether `file`, whose build id is right if there is one, may be the mapped one.
    pub fn are_of(&self, layout: &Layout, file: &[u8]) -> bool {
        let constant = self.layout.segments.first().filter(|first| !first.writable);
        let end = constant.map_or(0, |first| first.file_size.min(FIRST_PAGE as u64)) as usize;
        let compared = ELF_HEADER..end.max(ELF_HEADER);
        layout.segments == self.layout.segments
            && (self.build_id().is_some() || file.get(compared.clone()) == self.page.get(compared))
    }

    /// Puts the constant segments and the dynamic one back at their offsets in a file.
    pub fn rebuild_file(&self, memory: &dyn Memory) -> Option<Vec<u8>> {
        let layout = &self.layout;
        let first = layout.segments.first()?;
        let bias = (self.start.wrapping_add(first.file_offset)).wrapping_sub(first.memory.address);
        let segments = || layout.segments.iter().filter(|segment| segment.readable);
        let ends = segments().map(|segment| segment.file_offset.saturating_add(segment.file_size));
        let is_present = |segment: &&Segment| {
            let end = segment.memory.address.wrapping_add(segment.file_size);
            memory.read(end.wrapping_add(bias).wrapping_sub(1), &mut [0]) == 1
        };
        let room = (segments().filter(is_present))
            .map(|segment| segment.file_size.saturating_mul(LARGEST_SPREAD))
            .fold(LARGEST_PADDING, u64::saturating_add);
        let size = ends.max().filter(|&size| size <= room.min(LARGEST_COPY))?;
        let mut file = vec![0; size as usize];
        let mut copy = |address: u64, offset: u64, size: u64| {
            let into = file.get_mut(offset as usize..)?.get_mut(..size as usize)?;
            (memory.read(address.wrapping_add(bias), into) == into.len()).then_some(())
        };
        for segment in segments().filter(|segment| !segment.writable || segment.executable) {
            copy(
                segment.memory.address,
                segment.file_offset,
                segment.file_size,
            )?;
        }
        if let Some(dynamic) = layout.dynamic
            && let Some(segment) = layout.segment_at(dynamic.address)
            && let offset =
                (dynamic.address - segment.memory.address).checked_add(segment.file_offset)?
            && copy(dynamic.address, offset, dynamic.size).is_some()
        {
            self.unrelocate(&mut file[offset as usize..][..dynamic.size as usize], bias);
        }
        // The section headers were not loaded. These are `e_shoff`, `e_shnum` and `e_shstrndx`.
        for field in if layout.is_64 {
            [40..48, 60..64]
        } else {
            [32..36, 48..52]
        } {
            file.get_mut(field)?.fill(0);
        }
        Some(file)
    }

    /// Takes out of a dynamic segment what the loader added, so that all processes give the same.
    fn unrelocate(&self, dynamic: &mut [u8], bias: u64) {
        let layout = &self.layout;
        let size = if layout.is_64 { 8 } else { 4 };
        let low = if layout.endian.is_big_endian() {
            8 - size..8
        } else {
            0..size
        };
        let number = |bytes: &[u8]| {
            let mut all = [0; 8];
            all[low.clone()].copy_from_slice(bytes);
            layout.endian.read_u64(all)
        };
        for entry in dynamic.chunks_exact_mut(2 * size) {
            let (tag, value) = entry.split_at_mut(size);
            let linked = number(value).wrapping_sub(bias);
            if number(tag) == elf::DT_DEBUG.0 as u64 {
                value.fill(0);
            } else if layout.segment_at(linked).is_some() {
                value.copy_from_slice(&layout.endian.write_u64(linked)[low.clone()]);
            }
        }
    }
}

/// All the bytes of a mapping.
pub(super) fn whole(memory: &dyn Memory, extent: Extent) -> Option<Vec<u8>> {
    let mut bytes = vec![0; Some(extent.size).filter(|&size| size <= LARGEST_COPY)? as usize];
    (memory.read(extent.address, &mut bytes) == bytes.len()).then_some(bytes)
}

#[cfg(test)]
mod tests {
    use super::*;

    struct Loaded(Vec<u8>);

    impl Memory for Loaded {
        fn read(&self, address: u64, into: &mut [u8]) -> usize {
            let rest = self.0.get(address as usize..).unwrap_or_default();
            let count = rest.len().min(into.len());
            into[..count].copy_from_slice(&rest[..count]);
            count
        }
    }

    /// The size of a file of two segments in two pages, the second of which says this of itself.
    fn rebuilt_size(offset: u64, size: u64) -> Option<usize> {
        let mut page = vec![0; 2 * FIRST_PAGE];
        page[..7].copy_from_slice(b"\x7fELF\x02\x01\x01");
        let mut set = |at: usize, word: u64| page[at..at + 8].copy_from_slice(&word.to_le_bytes());
        set(16, 1 << 32 | 62 << 16 | 3);
        set(32, 64);
        set(52, 2 << 32 | 56 << 16 | 64);
        for (at, flags, offset, address, size) in
            [(64, 5, 0, 0, 4096), (120, 6, offset, 4096, size)]
        {
            let fields = [flags << 32 | 1, offset, address, address, size, size, 4096];
            (0..7).for_each(|index| set(at + 8 * index, fields[index]));
        }
        let memory = Loaded(page);
        let file = Headers::read(&memory, 0).unwrap().rebuild_file(&memory);
        file.map(|file| file.len())
    }

    #[test]
    fn a_rebuilt_file_is_in_proportion_to_what_was_loaded() {
        assert_eq!(rebuilt_size(4096, 4096), Some(8192));
        assert_eq!(rebuilt_size(4 << 20, 4096), Some((4 << 20) + 4096));
        assert_eq!(rebuilt_size(700 << 20, 4096), None);
        assert_eq!(rebuilt_size(4096, 700 << 20), None);
    }
}
