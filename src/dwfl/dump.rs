//! A core file in a session of our own. The client has opened it with libelf.

use super::elfutils::{self, Elf, Real, call};
use super::error::Error;
use super::handle::Pointer;
use core::ffi::c_int;
use outwards::internals::space::foreign::{Core, Mappings, Root};

pub struct Dump {
    /// It refers to the bytes of `elf`, so it is dropped first.
    pub core: Core,
    pub mappings: Mappings,
    elf: Reference,
}

/// Keeps an `Elf` after the client has ended it.
struct Reference(Real);

impl Drop for Reference {
    fn drop(&mut self) {
        call!(self.0.copy, elf_end(self.0.pointer) -> c_int);
    }
}

impl Dump {
    /// `program`, unless it is empty, replaces the path that the core has for the program.
    pub fn new(pointer: Pointer, root: Root, program: &[u8]) -> Result<Self, Error> {
        const ELF_C_READ_MMAP: c_int = 8;
        const ELF_K_ELF: c_int = 3;
        const NO_DESCRIPTOR: c_int = -1;
        let copy = elfutils::libelf().ok_or(Error::NotCore)?;
        // Of an archive, `elf_begin` would open a member.
        let is_elf = call!(copy, elf_kind(pointer) -> c_int) == Some(ELF_K_ELF);
        let again = || call!(copy, elf_begin(NO_DESCRIPTOR, ELF_C_READ_MMAP, pointer) -> Pointer);
        let pointer = is_elf.then(again).flatten().filter(|it| !it.is_null());
        let pointer = pointer.ok_or(Error::NotCore)?;
        let elf = Reference(Real { copy, pointer });
        // SAFETY: the reference outlives the core.
        let bytes = unsafe { Elf(elf.0).bytes() }.ok_or(Error::NotCore)?;
        let (core, mappings) =
            Core::of_bytes(bytes, root, program).map_err(|error| match error {
                outwards::Error::OutOfMemory => Error::NoMemory,
                outwards::Error::Architecture => Error::NoProcessor,
                _ => Error::NotCore,
            })?;
        Ok(Self {
            core,
            mappings,
            elf,
        })
    }

    pub fn is_of(&self, elf: Pointer) -> bool {
        self.elf.0.pointer == elf
    }
}
