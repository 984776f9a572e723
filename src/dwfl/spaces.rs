//! The spaces that a session walks in. The client's callbacks may use the session, so none of
//! them runs while its process is borrowed.

use super::attachment::{Callbacks, ReadWord};
use super::handle::Pointer;
use super::inferior::Inferior;
use core::cell::Cell;
use outwards::internals::arch::{Arch, Host, Processor};
use outwards::internals::space::foreign::Remote;
use outwards::internals::space::{Key, KeyRange, Local, MissingCode, Module, Protection, Space};

/// Stack and data from the client, one word of the target at a time.
pub struct ClientMemory {
    read: Option<ReadWord>,
    session: Pointer,
    argument: Pointer,
    address_mask: Option<u64>,
    /// The last address that the client could not read.
    pub unreadable: Cell<Option<u64>>,
}

impl ClientMemory {
    pub fn new(
        callbacks: &Callbacks,
        session: Pointer,
        argument: Pointer,
        inferior: &Inferior,
    ) -> Self {
        Self {
            read: callbacks.memory_read,
            session,
            argument,
            address_mask: inferior.address_mask(),
            unreadable: Cell::new(None),
        }
    }

    #[inline]
    pub fn read(&self, processor: Processor, address: u64, into: &mut [u8]) -> bool {
        let size = if processor.is_64() { 8 } else { 4 };
        let Some(read) = self.read else { return false };
        into.chunks_mut(size).enumerate().all(|(index, part)| {
            let (address, mut word) = (address.wrapping_add((index * size) as u64), 0);
            // SAFETY: the client gave the function and its argument.
            let is_read = unsafe { read(self.session, address, &mut word, self.argument) };
            let bytes = match processor.is_big_endian() {
                true => (word << (64 - 8 * size)).to_be_bytes(),
                false => word.to_le_bytes(),
            };
            part.copy_from_slice(&bytes[..part.len()]);
            if !is_read {
                self.unreadable.set(Some(address));
            }
            is_read
        })
    }
}

/// The process that we run in. Its modules come from the loader, which is faster than the files.
pub struct LocalSpace<'a> {
    local: Local,
    memory: &'a ClientMemory,
    /// Whether the stack is here. The client is then asked only for memory that is, since it may
    /// read without checking, and in code without tables we try addresses that libdw would not.
    is_live: bool,
}

impl<'a> LocalSpace<'a> {
    pub fn new(memory: &'a ClientMemory, sp: u64) -> Self {
        let mut local = Local::new();
        local.enter_stack(sp);
        Self {
            is_live: local.read(sp, &mut [0]),
            local,
            memory,
        }
    }
}

impl Space for LocalSpace<'_> {
    #[inline]
    fn read(&mut self, address: u64, into: &mut [u8]) -> bool {
        (!self.is_live || self.local.read(address, into))
            && self.memory.read(Host::PROCESSOR, address, into)
    }

    #[inline]
    fn enter_stack(&mut self, sp: u64) {
        if self.is_live {
            self.local.enter_stack(sp);
        }
    }

    fn read_code(&mut self, address: u64, into: &mut [u8]) -> usize {
        self.local.read_code(address, into)
    }

    fn calls_client(&self) -> bool {
        true
    }

    fn module(&mut self, address: u64) -> Option<Module> {
        self.local.module(address)
    }

    fn loaded_module(&mut self, address: u64) -> Option<Module> {
        self.local.loaded_module(address)
    }

    fn key(&mut self, address: u64) -> Option<Key> {
        self.local.key(address)
    }

    #[inline]
    fn checked_keys(&self) -> KeyRange {
        self.local.checked_keys()
    }

    #[inline]
    fn address_mask(&self) -> u64 {
        (self.memory.address_mask).unwrap_or_else(|| self.local.address_mask())
    }
}

/// Another process, with the modules that were reported.
pub struct RemoteSpace<'a> {
    inferior: &'a Inferior,
    processor: Processor,
    memory: Option<&'a ClientMemory>,
}

impl<'a> RemoteSpace<'a> {
    pub fn new(
        inferior: &'a Inferior,
        processor: Processor,
        memory: Option<&'a ClientMemory>,
    ) -> Self {
        inferior.with_process(|process| {
            process.forget_memory();
            process.set_processor(processor);
            Some(())
        });
        Self {
            inferior,
            processor,
            memory,
        }
    }

    #[inline]
    fn with<R>(&self, look: impl FnOnce(Remote) -> R) -> Option<R> {
        self.inferior
            .with_process(|process| Some(look(process.space())))
    }
}

impl Space for RemoteSpace<'_> {
    #[inline]
    fn read(&mut self, address: u64, into: &mut [u8]) -> bool {
        match self.memory {
            Some(memory) => memory.read(self.processor, address, into),
            None => self.with(|mut it| it.read(address, into)) == Some(true),
        }
    }

    fn read_code(&mut self, address: u64, into: &mut [u8]) -> usize {
        self.with(|mut it| it.read_code(address, into)).unwrap_or(0)
    }

    fn calls_client(&self) -> bool {
        self.memory.is_some()
    }

    fn protection(&mut self, address: u64) -> Protection {
        (self.with(|mut it| it.protection(address))).unwrap_or(Protection::Unknown)
    }

    fn address_mask(&self) -> u64 {
        let given = self.inferior.address_mask();
        (given.or_else(|| self.with(|it| it.address_mask()))).unwrap_or(u64::MAX)
    }

    fn hidden_code(&mut self, address: u64) -> Option<MissingCode> {
        self.with(|mut it| it.hidden_code(address))?
    }

    fn module(&mut self, address: u64) -> Option<Module> {
        self.with(|mut it| it.module(address))?
    }

    fn loaded_module(&mut self, address: u64) -> Option<Module> {
        self.with(|mut it| it.loaded_module(address))?
    }

    fn key(&mut self, address: u64) -> Option<Key> {
        self.with(|mut it| it.key(address))?
    }

    #[inline]
    fn checked_keys(&self) -> KeyRange {
        self.with(|it| it.checked_keys()).unwrap_or(KeyRange::NONE)
    }
}
