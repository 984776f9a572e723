//! A copy of the `.eh_frame` data of some generated code.

use crate::arch::{Dialect, Processor, with_arch};
use crate::elf::Extent;
use crate::elf::frames::Bases;
use crate::space::foreign::Bytes;
use crate::space::{CopiedFde, Record};
use alloc::collections::BTreeMap;
use alloc::sync::Arc;
use alloc::vec::Vec;
use core::ops::Range;

/// Each entry, with the code that it describes. Changes allocate.
#[derive(Default)]
pub struct Table(pub Vec<(Extent, Arc<CopiedFde>)>);

impl Table {
    /// Adds the entries at `addresses`, up to any terminator. Returns false if there is one that
    /// cannot be read; those before it stay.
    pub fn add(
        &mut self,
        addresses: Range<u64>,
        dialect: &'static Dialect,
        bases: Bases,
        read: &mut dyn FnMut(u64, &mut [u8]) -> bool,
    ) -> bool {
        let based = |record| Record { bases, ..record };
        let mut cies = BTreeMap::new();
        let Range { mut start, end } = addresses;
        while start < end {
            let Some(fde) = Record::copy_in(dialect, start, read).map(based) else {
                let mut length = [1; 4];
                return read(start, &mut length) && length == [0; 4];
            };
            start = start.saturating_add(fde.bytes.len() as u64);
            let Some(cie_address) = fde.cie_address else {
                continue;
            };
            let cie = cies.entry(cie_address).or_insert_with(|| {
                Record::copy_in(dialect, cie_address, read)
                    .map(based)
                    .map(Arc::new)
            });
            let entry = cie.clone().map(|cie| CopiedFde { cie, fde });
            match entry.and_then(|entry| Some((entry.code(dialect)?, entry))) {
                Some((code, entry)) if start <= end => self.0.push((code, Arc::new(entry))),
                _ => return false,
            }
        }
        start == end
    }

    /// Like [`Self::add`], from a copy of a process's table.
    pub fn add_copy(&mut self, table: Bytes, processor: Processor) -> bool {
        let end = table.address.saturating_add(table.bytes.len() as u64);
        let read = &mut |address, into: &mut [u8]| table.read(address, into) == into.len();
        with_arch!(processor, |A| <A as crate::arch::Arch>::DIALECT)
            .is_some_and(|dialect| self.add(table.address..end, dialect, Bases::NONE, read))
    }

    pub fn at(&self, address: u64) -> Option<Arc<CopiedFde>> {
        let (_, fde) = self.0.iter().find(|(code, _)| code.contains(address))?;
        Some(fde.clone())
    }
}
