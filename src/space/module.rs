//! An image at its place in a space.

use crate::elf::{Extent, Image};
use crate::sys::probe;

#[derive(Clone, Copy)]
pub struct Module {
    pub image: &'static Image,
    /// A run-time address less its link-time address.
    pub bias: u64,
    pub backing: Backing,
}

/// Where a module's loaded bytes are read.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Backing {
    /// In this process, where the loader put them.
    Memory,
    /// In the image's file.
    File,
}

impl Module {
    #[inline]
    pub fn link_address(&self, address: u64) -> u64 {
        address.wrapping_sub(self.bias)
    }

    /// The run-time addresses from the lowest segment to the highest.
    pub fn span(&self) -> Extent {
        let span = self.image.layout.span();
        Extent {
            address: span.address.wrapping_add(self.bias),
            ..span
        }
    }

    #[inline]
    pub fn owns(&self, address: u64) -> bool {
        self.image
            .layout
            .segment_at(self.link_address(address))
            .is_some()
    }

    #[inline]
    pub fn has_code_at(&self, address: u64) -> bool {
        self.image
            .layout
            .code_segment_at(self.link_address(address))
            .is_some()
    }

    /// Whether functions' symbols and the entry point stand for descriptors, and not for code.
    pub fn has_descriptors(&self) -> bool {
        let layout = &self.image.layout;
        layout.machine == object::elf::EM_PPC64 && layout.endian == object::Endianness::Big
    }

    /// Where the code starts that a function's symbol stands for. Both are link-time addresses.
    pub fn code_of(&self, function: u64) -> Option<u64> {
        if !self.has_descriptors() || self.image.layout.code_segment_at(function).is_some() {
            return Some(function);
        }
        let code = u64::from_be_bytes(*self.bytes_at(function)?.first_chunk()?);
        Some(match self.backing {
            Backing::Memory => self.link_address(code),
            Backing::File => code,
        })
    }

    /// The loaded bytes from a link-time address to the end of its segment.
    pub fn bytes_at(&self, link_address: u64) -> Option<&[u8]> {
        let layout = &self.image.layout;
        if self.backing == Backing::File {
            return layout.bytes_in_file(self.file()?, link_address);
        }
        let segment = layout
            .segment_at(link_address)
            .filter(|segment| segment.readable)?;
        let length = segment
            .file_size
            .checked_sub(link_address - segment.memory.address)?;
        let start = link_address.wrapping_add(self.bias) as *const u8;
        // SAFETY: the loader mapped the segment readable, and a module may not be unloaded while
        // its addresses are in use.
        Some(unsafe { core::slice::from_raw_parts(start, length as usize) })
    }

    /// Copies the loaded bytes at a run-time address, and returns how many there were.
    pub fn read(&self, address: u64, into: &mut [u8]) -> usize {
        let bytes = self
            .bytes_at(self.link_address(address))
            .unwrap_or_default();
        let count = bytes.len().min(into.len());
        // SAFETY: the slice has that many bytes.
        unsafe { probe::copy(bytes.as_ptr() as u64, &mut into[..count]) };
        count
    }
}
