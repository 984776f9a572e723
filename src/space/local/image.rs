//! Makes the image of a module that the loader has mapped into this process.

use crate::elf::{Extent, Image, Layout, Origin};
use crate::space::{Backing, Module};
use crate::sys::heap::try_copy;
use crate::sys::probe::{self, PAGE};
use crate::sys::{File, Mapping, Stamp};
use alloc::vec::Vec;
use core::ffi::CStr;
use core::hash::BuildHasher;
use core::ops::Range;
use object::ReadRef;
use rustc_hash::FxBuildHasher;

/// What the loader says of a module.
#[derive(Clone, Copy)]
pub struct Loaded<'a> {
    pub path: &'a CStr,
    pub bias: u64,
    /// The run-time address of the first page, which normally holds the ELF header.
    pub start: u64,
    /// The run-time address of the dynamic segment, or 0.
    pub dynamic: u64,
    pub is_program: bool,
}

/// An image's first bytes, up to the end of its program headers.
struct Headers(Vec<u8>);

impl Loaded<'_> {
    #[inline]
    pub fn module(&self, image: &'static Image) -> Module {
        Module {
            image,
            bias: self.bias,
            backing: Backing::Memory,
        }
    }

    /// Reads the module's headers and gives their image.
    #[cold]
    pub fn image(&self) -> Option<&'static Image> {
        let layout = self.layout()?;
        let build_id = layout
            .build_id
            .and_then(|id| self.bytes(id))
            .unwrap_or_default();
        let fingerprint = self.fingerprint(&layout);
        let origin = Origin::Loaded {
            is_program: self.is_program,
            fingerprint,
        };
        let image = Image::intern(self.path, build_id, layout, origin)?;
        if !self.has_near_build_id(image) && image.layout.headers_end <= PAGE {
            let headers = self.read_bytes_at(0, image.layout.headers_end).ok();
            image.attached(|| try_copy(headers?).map(Headers));
        }
        Some(image)
    }

    /// Whether the module has the layout of `image`, and its build id if there is one.
    #[inline(always)]
    pub fn has_layout_of(&self, image: &Image) -> bool {
        if self.has_near_build_id(image) {
            self.has_build_id_of(image)
        } else {
            self.has_headers_of(image)
                && (image.build_id().is_none() || self.has_build_id_of(image))
        }
    }

    /// The id must be in the first page, or placed by equal headers.
    #[inline(always)]
    fn has_build_id_of(&self, image: &Image) -> bool {
        image.layout.build_id.is_some_and(|id| {
            let address = id.address.wrapping_add(self.bias) as *const u8;
            // SAFETY: either way the bytes are mapped.
            image.build_id()
                == Some(unsafe { core::slice::from_raw_parts(address, id.size as usize) })
        })
    }

    fn has_headers_of(&self, image: &Image) -> bool {
        match image.attachment() {
            Some(Headers(headers)) => self.read_bytes_at(0, headers.len() as u64) == Ok(headers),
            None => image.layout.headers_end > PAGE && self.has_distant_headers_of(image),
        }
    }

    /// Whether a module that has the layout of `image` was also loaded from its file.
    #[inline]
    pub fn has_file_of(&self, image: &Image) -> bool {
        let fingerprint = self.fingerprint(&image.layout);
        image.path() == self.path
            && image.origin
                == Origin::Loaded {
                    is_program: self.is_program,
                    fingerprint,
                }
    }

    #[inline]
    fn has_near_build_id(&self, image: &Image) -> bool {
        image
            .layout
            .build_id
            .is_some_and(|id| self.is_in_first_page(id.address.wrapping_add(self.bias), id.size))
    }

    #[cold]
    fn has_distant_headers_of(&self, image: &Image) -> bool {
        image.path() == self.path && self.layout().as_ref() == Some(&image.layout)
    }

    /// Tools that edit a linked file may move its program headers to where only the file says.
    fn layout(&self) -> Option<Layout> {
        let is_this_module = |layout: &Layout| {
            layout
                .dynamic
                .map_or(0, |dynamic| dynamic.address.wrapping_add(self.bias))
                == self.dynamic
                && probe::page_start(layout.span().address.wrapping_add(self.bias)) == self.start
        };
        let in_memory = || Layout::parse(self, |_, extent| self.bytes(extent));
        let in_file =
            || Layout::of_file(Mapping::of_file(&File::open(self.path).ok()?).ok()?.bytes());
        in_memory()
            .filter(is_this_module)
            .or_else(|| in_file().filter(is_this_module))
    }

    /// Without a build id, a file is known by its place on disk and the start of its code.
    #[inline]
    fn fingerprint(&self, layout: &Layout) -> u64 {
        if layout.build_id.is_some() {
            return 0;
        }
        let code = layout
            .segments
            .iter()
            .find(|segment| segment.executable)
            .and_then(|segment| {
                self.bytes(Extent {
                    size: segment.file_size.min(PAGE),
                    ..segment.memory
                })
            });
        FxBuildHasher.hash_one((Stamp::of(self.path).ok(), code))
    }

    #[inline]
    fn is_in_first_page(&self, address: u64, size: u64) -> bool {
        size <= PAGE && address.wrapping_sub(self.start) <= PAGE - size
    }

    /// The bytes at a link-time extent, if they can be read.
    fn bytes(&self, extent: Extent) -> Option<&[u8]> {
        let offset = extent
            .address
            .wrapping_add(self.bias)
            .wrapping_sub(self.start);
        self.read_bytes_at(offset, extent.size).ok()
    }
}

/// The module's memory, from its first page on.
impl<'a> ReadRef<'a> for &'a Loaded<'_> {
    fn len(self) -> Result<u64, ()> {
        Err(())
    }

    #[inline]
    fn read_bytes_at(self, offset: u64, size: u64) -> Result<&'a [u8], ()> {
        let (address, length) = (
            self.start.wrapping_add(offset),
            usize::try_from(size).map_err(drop)?,
        );
        // SAFETY: the loader itself reads the first page, others are probed, and the module stays
        // loaded while its addresses are in use.
        unsafe {
            if self.is_in_first_page(address, size) {
                return Ok(core::slice::from_raw_parts(address as *const u8, length));
            }
            probe::bytes(address, length).ok_or(())
        }
    }

    fn read_bytes_at_until(self, _: Range<u64>, _: u8) -> Result<&'a [u8], ()> {
        Err(())
    }
}
