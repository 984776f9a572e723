//! A module's dynamic section, and the tables that it points to.

use super::module_file::Origin;
use super::{Backing, Module};
use crate::elf::{Fault, Format, SymbolTable};
use core::ffi::CStr;
use object::elf::{self, DynamicTag};

#[derive(Clone, Copy)]
pub struct Dynamic<'a> {
    module: &'a Module,
    format: Format,
    entries: &'a [u8],
    /// The bias that the loader has added to the pointers.
    applied: u64,
}

impl<'a> Dynamic<'a> {
    /// The values of the entries with this tag, as they stand.
    pub fn values(self, tag: DynamicTag) -> impl Iterator<Item = u64> {
        self.format.dynamic_values(self.entries, tag)
    }

    pub fn value(self, tag: DynamicTag) -> Option<u64> {
        self.values(tag).next()
    }

    /// The link-time address that an entry points to.
    pub fn pointer(self, tag: DynamicTag) -> Option<u64> {
        let (value, layout) = (self.value(tag)?, self.module.layout());
        // glibc leaves some pointers alone, and before 2.35 it relocated a copy for the vDSO.
        let candidates = [value.wrapping_sub(self.applied), value];
        (candidates.into_iter()).find(|&address| layout.segment_at(address).is_some())
    }

    /// The loaded bytes from where an entry points to the end of their segment.
    pub fn table(self, tag: DynamicTag) -> Option<&'a [u8]> {
        self.module.bytes_at(self.pointer(tag)?)
    }

    /// The strings of the entries with this tag.
    pub fn strings(self, tag: DynamicTag) -> impl Iterator<Item = &'a CStr> {
        let strings = self.table(elf::DT_STRTAB).unwrap_or_default();
        self.values(tag)
            .filter_map(|offset| CStr::from_bytes_until_nul(strings.get(offset as usize..)?).ok())
    }
}

impl Module {
    /// A module that is read from its file must have passed [`Module::own_file`].
    pub(crate) fn dynamic(&self) -> Result<Dynamic<'_>, Fault> {
        let layout = self.layout();
        let address = layout.dynamic.ok_or(Fault::Missing)?.address;
        // glibc adds the bias to the pointers in a dynamic section that it can write to.
        let is_relocated = cfg!(all(target_env = "gnu", not(target_arch = "riscv64")))
            && self.backing() == Backing::Memory
            && (layout.segment_at(address)).is_some_and(|segment| segment.writable);
        Ok(Dynamic {
            module: self,
            format: layout.format(),
            entries: self.bytes_at(address).ok_or(Fault::Corrupt)?,
            applied: if is_relocated { self.bias() } else { 0 },
        })
    }

    /// The run-time address of `DT_PLTGOT`.
    pub fn global_offset_table(&self) -> Option<u64> {
        let pointer = self.dynamic().ok()?.pointer(elf::DT_PLTGOT)?;
        Some(pointer.wrapping_add(self.bias()))
    }

    /// The name by which other modules depend on it.
    pub fn soname(&self) -> Option<&CStr> {
        self.dynamic().ok()?.strings(object::elf::DT_SONAME).next()
    }

    /// Must precede a lookup in the module's loaded bytes, whose file may have changed.
    pub(crate) fn check_loaded_bytes(&self) -> Result<(), Fault> {
        if self.backing() == Backing::Memory {
            return self.is_loaded_intact().then_some(()).ok_or(Fault::Changed);
        }
        self.own_file()
            .map(drop)
            .map_err(|fault| match self.origin().origin {
                // Its twins that are still loaded have them, so the loss must not be remembered.
                Origin::Loaded { .. } if !fault.passes() => Fault::Changed,
                _ => fault,
            })
    }

    /// The symbols that the module exports, from its loaded bytes.
    pub fn dynamic_symbols(&self) -> Result<SymbolTable<'_>, Fault> {
        self.check_loaded_bytes()?;
        let dynamic = self.dynamic()?;
        let size = dynamic.value(elf::DT_STRSZ).ok_or(Fault::Missing)?;
        SymbolTable::dynamic(dynamic.format, size, |tag| dynamic.table(tag)).ok_or(Fault::Missing)
    }
}

#[cfg(test)]
mod tests {
    use crate::space::local;
    use object::read::elf::ElfFile;
    use object::{Object, ObjectSymbol, elf};

    cfg_select! {
        target_pointer_width = "64" => { use elf::FileHeader64 as Header; }
        _ => { use elf::FileHeader32 as Header; }
    }

    #[test]
    fn the_c_librarys_exports_are_found_by_index_and_by_name() {
        local::set_up();
        let module = local::loaded_module(libc::getpgrp as *const () as u64).unwrap();
        let table = module.dynamic_symbols().unwrap();
        let bytes = std::fs::read(module.path().to_str().unwrap()).unwrap();
        let file = ElfFile::<Header<object::Endianness>>::parse(&*bytes).unwrap();
        let exports = file.dynamic_symbols().filter(|it| it.is_definition());
        let mut count = 0;
        for export in exports {
            let name = export.name_bytes().unwrap();
            assert_eq!(table.get(export.index().0).unwrap().value, export.address());
            assert_eq!(table.name(table.defined(name).unwrap().name), Some(name));
            assert!(table.defined(&[name, b"?"].concat()).is_none());
            count += 1;
        }
        assert!(count > 1000);
    }
}
