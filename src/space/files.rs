//! Finds a module's file.

use super::Module;
use crate::elf::Layout;
use crate::sys::{File, Mapping};
use object::read::elf::{FileHeader, SectionHeader};

/// A section's contents, decompressed.
#[derive(Clone, Copy)]
pub struct Section {
    /// The link-time address, or 0 if the section is not loaded.
    pub address: u64,
    pub bytes: &'static [u8],
}

struct OwnFile(Mapping);

impl Module {
    /// The whole file that the module was loaded from.
    pub fn file(&self) -> Option<&'static [u8]> {
        let image = self.image;
        let OwnFile(mapping) = image.attached(|| {
            let mapping = Mapping::of_file(&File::open(image.path()).ok()?).ok()?;
            (Layout::of_file(mapping.bytes())? == image.layout).then_some(OwnFile(mapping))
        })?;
        Some(mapping.bytes())
    }

    /// A section of the module's file. Call it on a side stack.
    pub fn section(&self, name: &str) -> Option<Section> {
        let (file, endian) = (self.file()?, self.image.layout.endian);
        let sections = object::elf::FileHeader64::parse(file)
            .ok()?
            .sections(endian, file)
            .ok()?;
        let (_, header) = sections.section_by_name(endian, name.as_bytes())?;
        Some(Section {
            address: header.sh_addr(endian),
            bytes: header.data(endian, file).ok()?,
        })
    }
}
