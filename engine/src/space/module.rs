//! An image at its place in a space.

use super::ModuleFile;
use crate::elf::{Extent, Image, Layout};
use crate::sys::probe::{self, PAGE};
use alloc::sync::Arc;
use core::ffi::CStr;
use core::ops::Range;

/// Keeps its session alive, so all that it lends stays valid. Those of this process are cloned and
/// dropped without touching shared memory.
#[derive(Clone)]
pub struct Module {
    file: Handle,
    bias: u64,
}

#[derive(Clone)]
enum Handle {
    Loaded(&'static ModuleFile),
    /// It was in this process once.
    Unloaded(&'static ModuleFile),
    Foreign(Arc<ModuleFile>),
}

/// Where a module's loaded bytes are read.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Backing {
    /// In this process, where the loader put them.
    Memory,
    /// In the module's file.
    File,
}

/// The loaded segment that has a module's `.eh_frame_hdr`. Linkers put `.eh_frame` there too.
pub struct FrameSegment<'a> {
    pub bytes: &'a [u8],
    /// The run-time address of the bytes.
    pub address: u64,
    pub header: Range<usize>,
}

impl Module {
    /// # Safety
    /// The loader must have mapped the file with this bias, and the module's bytes may be read only
    /// while that lasts.
    pub(super) unsafe fn loaded(file: &'static ModuleFile, bias: u64) -> Self {
        let file = Handle::Loaded(file);
        Self { file, bias }
    }

    pub(super) fn foreign(file: Arc<ModuleFile>, bias: u64) -> Self {
        let file = Handle::Foreign(file);
        Self { file, bias }
    }

    /// The same file with another bias, read from the file and not from this process's memory.
    pub(crate) fn placed_at(&self, bias: u64) -> Self {
        let file = match &self.file {
            &Handle::Loaded(file) => Handle::Unloaded(file),
            other => other.clone(),
        };
        Self { file, bias }
    }

    /// A word that stands for a module's file, for an interface that has no room for more.
    pub fn file_token(&self) -> usize {
        let (file, kind) = match &self.file {
            &Handle::Loaded(file) => (core::ptr::from_ref(file), 0),
            &Handle::Unloaded(file) => (core::ptr::from_ref(file), 1),
            Handle::Foreign(file) => (Arc::as_ptr(file), 2),
        };
        file.expose_provenance() | kind
    }

    /// # Safety
    /// `token` must come from [`Module::file_token`], and the [`super::foreign::Root`] of that
    /// module must still exist. A module of this process must keep its own bias.
    pub unsafe fn of_file_token(token: usize, bias: u64) -> Self {
        let pointer = core::ptr::with_exposed_provenance::<ModuleFile>(token & !3);
        // SAFETY: this process's files last for good, and a root holds a count of its own.
        let file = unsafe {
            match token & 3 {
                0 => Handle::Loaded(&*pointer),
                1 => Handle::Unloaded(&*pointer),
                _ => {
                    Arc::increment_strong_count(pointer);
                    Handle::Foreign(Arc::from_raw(pointer))
                }
            }
        };
        Self { file, bias }
    }

    /// The module's file, as its process knows it.
    #[inline]
    pub(crate) fn origin(&self) -> &ModuleFile {
        match &self.file {
            Handle::Loaded(file) | Handle::Unloaded(file) => file,
            Handle::Foreign(file) => file,
        }
    }

    #[inline]
    pub(crate) fn backing(&self) -> Backing {
        match self.file {
            Handle::Loaded(_) => Backing::Memory,
            _ => Backing::File,
        }
    }

    /// A run-time address less its link-time address.
    #[inline]
    pub fn bias(&self) -> u64 {
        self.bias
    }

    /// Shared with the module's twins.
    #[inline]
    pub fn image(&self) -> &Image {
        self.origin().image()
    }

    #[inline]
    pub fn layout(&self) -> &Layout {
        self.image().layout()
    }

    #[inline]
    pub fn build_id(&self) -> Option<&[u8]> {
        self.image().build_id()
    }

    /// The name under which the file was loaded. Another file may be there by now.
    #[inline]
    pub fn path(&self) -> &CStr {
        self.origin().path()
    }

    /// Whether it is the program of this process.
    #[inline]
    pub fn is_program(&self) -> bool {
        self.origin().is_program()
    }

    #[inline]
    pub fn link_address(&self, address: u64) -> u64 {
        address.wrapping_sub(self.bias)
    }

    /// The run-time addresses from the lowest segment to the highest.
    pub(crate) fn span(&self) -> Extent {
        let span = self.layout().span();
        Extent {
            address: span.address.wrapping_add(self.bias),
            ..span
        }
    }

    #[inline]
    pub fn owns(&self, address: u64) -> bool {
        let address = self.link_address(address);
        self.layout().segment_at(address).is_some()
    }

    #[inline]
    pub fn has_code_at(&self, address: u64) -> bool {
        let address = self.link_address(address);
        self.layout().code_segment_at(address).is_some()
    }

    /// False if the file behind a module in memory has been cut short or overwritten in place. The
    /// process may live on, as long as it stays out of the module. It takes a system call.
    pub(super) fn is_loaded_intact(&self) -> bool {
        let layout = self.layout();
        // Of what lookups read, this lies last in the file. The program may have protected its data.
        let constant = layout
            .constant_segments()
            .map(|it| (it.memory.address, it.file_size));
        let parts = constant.chain(layout.dynamic.map(|it| (it.address, it.size)));
        let ends = parts.map(|(address, size)| address.wrapping_add(size.saturating_sub(1)));
        let end = ends.max_by_key(|&end| layout.segment_at(end).map(|it| it.file_offset));
        let id_now = || {
            let Extent { address, size } = layout.build_id?;
            self.bytes_at(address)?.get(..size as usize)
        };
        !end.is_some_and(|end| probe::is_page_gone(end.wrapping_add(self.bias)))
            && id_now().is_none_or(|now| Some(now) == self.build_id())
    }

    /// Whether functions' symbols and the entry point stand for descriptors, and not for code.
    pub(crate) fn has_descriptors(&self) -> bool {
        let layout = self.layout();
        layout.machine == object::elf::EM_PPC64 && layout.endian == object::Endianness::Big
    }

    /// Where the code starts that a function's symbol stands for. Both are link-time addresses.
    pub(crate) fn code_of(&self, function: u64) -> Option<u64> {
        if !self.has_descriptors() || self.layout().code_segment_at(function).is_some() {
            return Some(function);
        }
        let code = u64::from_be_bytes(*self.bytes_at(function)?.first_chunk()?);
        Some(match self.backing() {
            Backing::Memory => self.link_address(code),
            Backing::File => code,
        })
    }

    /// The loaded bytes from a link-time address to the end of its segment.
    pub(crate) fn bytes_at(&self, link_address: u64) -> Option<&[u8]> {
        let layout = self.layout();
        if self.backing() == Backing::File {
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

    /// Reads none of the segment.
    pub(crate) fn frame_segment(&self) -> Option<FrameSegment<'_>> {
        let header = self.layout().eh_frame_hdr?;
        let start = self.layout().segment_at(header.address)?.memory.address;
        let offset_of = |address: u64| usize::try_from(address - start).ok();
        Some(FrameSegment {
            bytes: self.bytes_at(start)?,
            address: start.wrapping_add(self.bias),
            header: offset_of(header.address)?..offset_of(header.end())?,
        })
    }

    /// Copies the loaded bytes at a run-time address, and returns how many there were.
    pub fn read(&self, address: u64, into: &mut [u8]) -> usize {
        let bytes = self
            .bytes_at(self.link_address(address))
            .unwrap_or_default();
        let (start, mut count) = (bytes.as_ptr() as u64, bytes.len().min(into.len()));
        // A program may protect its code while it patches it, or make it execute-only.
        if self.backing() == Backing::Memory && count > 0 {
            let mut pages = (probe::page_start(start)..start + count as u64).step_by(PAGE as usize);
            if let Some(gone) = pages.find(|&page| probe::is_page_gone(page)) {
                count = gone.saturating_sub(start) as usize;
            }
        }
        // SAFETY: the slice has that many bytes, and they can still be read.
        unsafe { probe::copy(start, &mut into[..count]) };
        count
    }
}
