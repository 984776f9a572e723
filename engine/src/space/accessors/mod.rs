//! A space of the host's processor that a client presents through functions of its own: one reads
//! a word, and one says where the rules for an address are.
//!
//! Those functions never run on a side stack, so everything here allocates fallibly or apart.

mod functions;
mod sorted;

pub use functions::Functions;
pub use sorted::{HeaderFault, SortedTable};

use super::{Backing, CopiedFde, Key, KeyRange, Module, Record, Space};
use crate::arch::{Arch, Host};
use crate::elf::Extent;
use crate::sys::side_stack;
use alloc::sync::Arc;
use core::ffi::c_int;
use functions::{Function, Tables};

const WORD: usize = Host::WORD as usize;

/// An error is the client's own code, which is handed back to it.
pub trait Client {
    fn word(&self, address: u64) -> Result<u64, c_int>;

    /// The function around `address`, or `None` if no table covers it.
    fn function(&self, address: u64) -> Result<Option<(Extent, RuleLocation)>, c_int>;
}

/// Where a function's rules are.
pub enum RuleLocation {
    /// In the `.eh_frame` entry at this address of the space.
    Fde(u64),
    /// In the tables of this module.
    Module(Module),
}

/// A client's space, for the length of one call from it.
pub struct Accessed<'a> {
    client: &'a dyn Client,
    cache: Option<&'a Functions>,
    /// The last function that was found.
    function: Option<Function>,
    /// The last address for which none was.
    gap: Option<u64>,
    failure: Option<c_int>,
}

impl<'a> Accessed<'a> {
    /// Without a cache, nothing that the client says outlives this value.
    pub fn new(client: &'a dyn Client, cache: Option<&'a Functions>) -> Self {
        Self {
            client,
            cache,
            function: None,
            gap: None,
            failure: None,
        }
    }

    /// The client's code for the last data that could not be read.
    pub fn failure(&self) -> Option<c_int> {
        self.failure
    }

    /// Takes the rules for every address from `place`, without asking the client.
    pub fn assume(&mut self, place: RuleLocation) -> Result<(), c_int> {
        let everything = Extent {
            address: 0,
            size: u64::MAX,
        };
        self.function = Some(Function::new(everything, self.fetch(place)?));
        Ok(())
    }

    /// Looks `address` up. Fails if the client does, rather than say that it knows no table.
    pub fn require_answer(&mut self, address: u64) -> Result<(), c_int> {
        if self.known(address).is_some() || self.gap == Some(address) {
            return Ok(());
        }
        if let Some(function) = self.cache.and_then(|cache| cache.find(address)) {
            self.function = Some(function);
            return Ok(());
        }
        self.gap = Some(address);
        let era = self.cache.map(|cache| (cache, cache.era()));
        if let Some((code, place)) = self.client.function(address)? {
            let mut function = Function::new(code, self.fetch(place)?);
            if let Some((cache, era)) =
                era.filter(|_| function.is_whole() && code.contains(address))
            {
                cache.keep(&mut function, era);
            }
            self.function = Some(function);
        }
        Ok(())
    }

    fn known(&self, address: u64) -> Option<&Function> {
        self.function
            .as_ref()
            .filter(|function| function.code.contains(address))
    }

    fn function(&mut self, address: u64) -> Option<&Function> {
        self.require_answer(address).ok()?;
        self.known(address)
    }

    fn fetch(&mut self, place: RuleLocation) -> Result<Tables, c_int> {
        let address = match place {
            RuleLocation::Module(module) => return Ok(Tables::Module(module)),
            RuleLocation::Fde(address) => address,
        };
        self.failure = None;
        let mut copy =
            |address| Record::copy::<Host>(address, &mut |address, into| self.read(address, into));
        let copied = copy(address).and_then(|fde| {
            let cie = copy(fde.cie_address?)?;
            side_stack::run(|| {
                Arc::new(CopiedFde {
                    cie: Arc::new(cie),
                    fde,
                })
            })
        });
        match copied {
            Some(copied) => Ok(Tables::Copied(copied)),
            None => self.failure.map_or(Ok(Tables::Damaged), Err),
        }
    }

    /// Returns how many bytes it copied, and the client's code if that is not all. Only aligned
    /// words are asked for, since others might reach beyond readable memory.
    fn copy(&self, address: u64, into: &mut [u8]) -> (usize, Option<c_int>) {
        let mut count = 0;
        while count < into.len() {
            let next = Host::wrap(address.wrapping_add(count as u64));
            let skipped = next as usize % WORD;
            let word = match self.client.word(next - skipped as u64) {
                Ok(word) => (word as usize).to_ne_bytes(),
                Err(code) => return (count, Some(code)),
            };
            let taken = (WORD - skipped).min(into.len() - count);
            into[count..][..taken].copy_from_slice(&word[skipped..][..taken]);
            count += taken;
        }
        (count, None)
    }
}

impl Space for Accessed<'_> {
    fn read(&mut self, address: u64, into: &mut [u8]) -> bool {
        let (_, failure) = self.copy(address, into);
        self.failure = failure.or(self.failure);
        failure.is_none()
    }

    fn read_code(&mut self, address: u64, into: &mut [u8]) -> usize {
        self.copy(address, into).0
    }

    fn calls_client(&self) -> bool {
        true
    }

    fn module(&mut self, address: u64) -> Option<Module> {
        match &self.function(address)?.tables {
            // It may have been found long ago, and its file cut short since.
            Tables::Module(module)
                if module.backing() == Backing::Memory || module.own_file().is_ok() =>
            {
                Some(module.clone())
            }
            _ => None,
        }
    }

    fn copied_fde(&mut self, address: u64) -> Option<Arc<CopiedFde>> {
        match &self.function(address)?.tables {
            Tables::Copied(copied) => Some(copied.clone()),
            _ => None,
        }
    }

    fn key(&mut self, address: u64) -> Option<Key> {
        self.cache?;
        self.function(address)?.key(address)
    }

    fn checked_keys(&self) -> KeyRange {
        KeyRange::NONE
    }
}
