//! A module's files: its own, and those that its symbols and debug information were moved to.
//!
//! Each is looked for once, on the side stack, and again only if it has been overwritten.

use super::{Module, own_file};
use crate::elf::search::{self, Search};
use crate::elf::{ElfFile, Fault, FoundFile, Lazy, Optional, Problems, unxz};

/// The small file of symbols that some distributions embed in stripped ones.
#[derive(Default)]
struct MiniDebugInfo(Lazy<ElfFile>);

fn if_unchanged(found: &FoundFile) -> Result<&FoundFile, Fault> {
    found.file.check_unchanged().map(|()| found)
}

fn has_changed(found: &FoundFile) -> bool {
    found.file.has_changed()
}

impl Module {
    /// What the searches for the module's files have found missing or unreadable.
    pub(crate) fn problems(&self) -> &Problems {
        &self.origin().problems
    }

    /// An empty search among the folders of the module's process.
    pub fn search(&self) -> Search<'_> {
        Search::new(self.origin().root())
    }

    /// The whole file that the module was loaded from. Each walk or lookup that reads it must
    /// first have passed [`Module::own_file`].
    #[inline]
    pub fn file(&self) -> Option<&[u8]> {
        Some(self.origin().own.newest()?.file.bytes())
    }

    /// The file that the module was loaded from, just found unchanged.
    pub(crate) fn own_file(&self) -> Result<&FoundFile, Fault> {
        (self.origin().own).read(|| own_file::find(self), has_changed, if_unchanged)
    }

    fn debug_file(&self) -> Result<&FoundFile, Fault> {
        let find = || {
            let mut search = self.search();
            if self.origin().fault() == Some(Fault::WithoutCode) {
                search.add(&[self.path().to_bytes()]);
            }
            search::debug_file(
                search,
                self.origin().session(),
                self.path().to_bytes(),
                self.build_id(),
                self.own_file().optional()?,
                self.problems(),
            )
        };
        self.origin().debug.read(find, has_changed, if_unchanged)
    }

    fn mini_debug_info(&self) -> Result<&ElfFile, Fault> {
        let FoundFile { file, path, .. } = self.own_file()?;
        let unpacked = (file.attachments()).get_or_make(|| Some(MiniDebugInfo::default()));
        let unpack =
            || ElfFile::of_bytes(path.clone(), unxz(file.plain_section(".gnu_debugdata")?)?);
        match unpacked.ok_or(Fault::Exhausted)?.0.get(unpack) {
            Err(fault) if fault != Fault::Missing => {
                Err((self.problems()).note(fault, ".gnu_debugdata in", path.to_bytes()))
            }
            unpacked => unpacked,
        }
    }

    /// The module's own file if it has a section of this name, or else its debug file if that has.
    pub(crate) fn file_with(&self, section: &str) -> Result<&FoundFile, Fault> {
        match self.own_file().optional()? {
            Some(own) if own.file.has_section(section) => Ok(own),
            _ => Some(self.debug_file()?)
                .filter(|debug| debug.file.has_section(section))
                .ok_or(Fault::Missing),
        }
    }

    /// Where the module's file is now, or else the name under which it was loaded.
    pub fn file_path(&self) -> Result<&[u8], Fault> {
        let own = self.own_file().optional()?;
        Ok(own.map_or(self.path(), |own| &own.path).to_bytes())
    }

    /// The link-time address and the size of a section. The only errors are those that pass.
    pub fn section_extent(&self, name: &str) -> Result<Option<(u64, usize)>, Fault> {
        let extent = self.file_with(name).and_then(|FoundFile { file, .. }| {
            let address = file.section_address(name).ok_or(Fault::Missing)?;
            Ok((address, file.plain_section(name)?.len()))
        });
        extent.optional()
    }

    /// The file that has the module's DWARF.
    pub fn dwarf_file(&self) -> Result<&FoundFile, Fault> {
        self.file_with(".debug_info").or_else(|fault| {
            Err(match fault.passes() {
                true => fault,
                false => (self.problems()).note(
                    Fault::Missing,
                    "debug information for",
                    self.file_path()?,
                ),
            })
        })
    }

    /// The first of the module's files that has a readable `.symtab`.
    pub(crate) fn symbol_file(&self) -> Result<&ElfFile, Fault> {
        type Finder = fn(&Module) -> Result<&ElfFile, Fault>;
        let places: [Finder; 3] = [
            |module| Ok(&module.own_file()?.file),
            |module| Ok(&module.debug_file()?.file),
            Self::mini_debug_info,
        ];
        for find in places {
            let Some(file) = find(self).optional()? else {
                continue;
            };
            match file.symbols() {
                Ok(_) => return Ok(file),
                Err(Fault::Missing) => {}
                Err(fault) if fault.passes() => return Err(fault),
                Err(fault) => {
                    _ = (self.problems()).note(fault, ".symtab in", file.path().to_bytes())
                }
            }
        }
        Err(Fault::Missing)
    }
}
