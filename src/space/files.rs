//! A module's files: its own, and those that its symbols and debug information were moved to.
//!
//! Each is looked for once, on the side stack, and shared by all modules of the image.

use super::{Backing, Module, own_file};
use crate::elf::{
    Contents, ElfFile, Fault, Format, Lazy, Optional, Origin, Problems, SymbolTable, search, unxz,
};

/// A section's contents, decompressed.
#[derive(Clone, Copy)]
pub struct Section {
    /// The link-time address, or 0 if the section is not loaded.
    pub address: u64,
    pub bytes: &'static [u8],
}

#[derive(Default)]
struct Files {
    own: Lazy<ElfFile>,
    debug: Lazy<ElfFile>,
    mini_debug_info: Lazy<ElfFile>,
    problems: Problems,
}

impl Module {
    #[inline]
    fn files(&self) -> Result<&'static Files, Fault> {
        self.image
            .attached(|| Some(Files::default()))
            .ok_or(Fault::Starved)
    }

    pub fn problems(&self) -> Result<&'static Problems, Fault> {
        Ok(&self.files()?.problems)
    }

    /// The folder that stands for `/` in the module's process; empty if that is our own.
    pub fn root(&self) -> &'static [u8] {
        match self.image.origin {
            Origin::Loaded { .. } => b"",
            Origin::Foreign { root, .. } => root,
        }
    }

    /// Gives a new image its file, or the reason why it has none. Unless its layout is the true
    /// one, a debug file would name the wrong addresses.
    pub(super) fn adopt(
        &self,
        file: Result<ElfFile, Fault>,
        has_true_layout: bool,
    ) -> Result<(), Fault> {
        let (files, path) = (self.files()?, self.image.path().to_bytes());
        if let Ok(Err(fault)) = file.as_ref().map(ElfFile::check_sections) {
            files.problems.note(fault, "the section table of", path);
        }
        let file = file.map_err(|fault| files.problems.note(fault, "file", path));
        files.own.get(|| file).optional()?;
        if !has_true_layout {
            files.debug.get(|| Err(Fault::Missing)).optional()?;
        }
        Ok(())
    }

    #[inline]
    pub(super) fn own_file(&self) -> Result<&'static ElfFile, Fault> {
        let files = self.files()?;
        files.own.get(|| own_file::find(self, &files.problems))
    }

    fn debug_file(&self) -> Result<&'static ElfFile, Fault> {
        let files = self.files()?;
        files.debug.get(|| {
            let (image, own) = (self.image, self.own_file().optional()?);
            search::debug_file(
                self.root(),
                image.path().to_bytes(),
                image.build_id(),
                own,
                &files.problems,
            )
        })
    }

    /// The small file of symbols that some distributions embed in stripped ones.
    fn mini_debug_info(&self) -> Result<&'static ElfFile, Fault> {
        let (files, own) = (self.files()?, self.own_file()?);
        files.mini_debug_info.get(|| {
            let packed = own.plain_section(".gnu_debugdata")?;
            let file = unxz(packed)
                .and_then(|bytes| ElfFile::new(own.path().into(), Contents::Owned(bytes)));
            file.map_err(|fault| {
                files
                    .problems
                    .note(fault, ".gnu_debugdata in", own.path().to_bytes())
            })
        })
    }

    /// The module's own file if it has a section of this name, or else its debug file if that has.
    fn file_with(&self, section: &str) -> Result<&'static ElfFile, Fault> {
        match self.own_file().optional()? {
            Some(own) if own.has_section(section) => Ok(own),
            _ => Some(self.debug_file()?)
                .filter(|debug| debug.has_section(section))
                .ok_or(Fault::Missing),
        }
    }

    /// The whole file that the module was loaded from.
    #[inline]
    pub fn file(&self) -> Option<&'static [u8]> {
        Some(self.own_file().ok()?.bytes())
    }

    /// Where the module's file is now, or else the name under which it was loaded.
    pub fn file_path(&self) -> Result<&'static [u8], Fault> {
        Ok(self
            .own_file()
            .optional()?
            .map_or(self.image.path(), ElfFile::path)
            .to_bytes())
    }

    /// A section of the module's file, or else of its debug file. The only error is
    /// [`Fault::Starved`]: an absence is for good.
    pub fn section(&self, name: &str) -> Result<Option<Section>, Fault> {
        let section = self.file_with(name).and_then(|file| {
            let address = file.section_address(name).ok_or(Fault::Missing)?;
            Ok(Section {
                address,
                bytes: file.section(name).all()?,
            })
        });
        section.optional()
    }

    /// The file that has the module's DWARF.
    pub fn dwarf_file(&self) -> Result<&'static ElfFile, Fault> {
        self.file_with(".debug_info").or_else(|fault| match fault {
            Fault::Starved => Err(fault),
            _ => Err(self.problems()?.note(
                Fault::Missing,
                "debug information for",
                self.file_path()?,
            )),
        })
    }

    /// The first readable `.symtab` among the module's files, and the file that has it.
    pub fn full_symbols(&self) -> Result<(&'static ElfFile, SymbolTable<'static>), Fault> {
        for find in [Self::own_file, Self::debug_file, Self::mini_debug_info] {
            let Some(file) = find(self).optional()? else {
                continue;
            };
            match file.symbols() {
                Ok(table) => return Ok((file, table)),
                Err(Fault::Missing) => {}
                Err(Fault::Starved) => return Err(Fault::Starved),
                Err(fault) => drop(self.problems()?.note(
                    fault,
                    ".symtab in",
                    file.path().to_bytes(),
                )),
            }
        }
        Err(Fault::Missing)
    }

    /// The dynamic section, and the bias that its pointers already have.
    fn dynamic_section(&self) -> Result<(Format, &[u8], u64), Fault> {
        let layout = &self.image.layout;
        let format = Format {
            endian: layout.endian,
            is_64: layout.is_64,
            machine: layout.machine,
        };
        let address = layout.dynamic.ok_or(Fault::Missing)?.address;
        let dynamic = self.bytes_at(address).ok_or(Fault::Corrupt)?;
        // glibc adds the bias to the pointers in a dynamic section that it can write to.
        let is_relocated = cfg!(all(target_env = "gnu", not(target_arch = "riscv64")))
            && self.backing == Backing::Memory
            && layout
                .segment_at(address)
                .is_some_and(|segment| segment.writable);
        Ok((format, dynamic, if is_relocated { self.bias } else { 0 }))
    }

    /// The run-time address of `DT_PLTGOT`.
    pub fn global_offset_table(&self) -> Option<u64> {
        let (format, dynamic, applied) = self.dynamic_section().ok()?;
        let pointer = format.dynamic_value(dynamic, object::elf::DT_PLTGOT)?;
        Some(pointer.wrapping_sub(applied).wrapping_add(self.bias))
    }

    /// The symbols that the module exports, from its loaded bytes.
    pub fn dynamic_symbols(&self) -> Result<SymbolTable<'_>, Fault> {
        if self.backing == Backing::File {
            self.own_file()?.check_unchanged()?;
        }
        let (format, dynamic, bias) = self.dynamic_section()?;
        let bytes_at = |pointer: u64| {
            self.bytes_at(pointer.wrapping_sub(bias))
                .or_else(|| self.bytes_at(pointer))
        };
        SymbolTable::dynamic(format, dynamic, bytes_at).ok_or(Fault::Missing)
    }
}
