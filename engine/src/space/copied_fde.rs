//! An `.eh_frame` entry that was copied out of its table, so that it outlives it.

use crate::arch::{Arch, Dialect};
use crate::elf::Extent;
use crate::elf::frames::{Bases, Fde, FrameTable};
use alloc::sync::Arc;
use alloc::vec::Vec;

/// No compiler comes near this size for one function's entry.
const LARGEST_RECORD: u64 = 16 << 20;

/// A CIE or an FDE, with its length field.
pub struct Record {
    /// Where the bytes were, which their relative pointers count from.
    pub address: u64,
    pub bytes: Vec<u8>,
    /// For an FDE, where its CIE was.
    pub cie_address: Option<u64>,
    pub bases: Bases,
}

pub struct CopiedFde {
    pub cie: Arc<Record>,
    pub fde: Record,
}

impl Record {
    /// Copies the record at `address` through `read`. `None` for a table's terminator, for
    /// unreadable memory and when there is no room for the copy.
    pub fn copy<A: Arch>(
        address: u64,
        read: &mut dyn FnMut(u64, &mut [u8]) -> bool,
    ) -> Option<Self> {
        let mut number = |offset: u64, size| {
            let bytes = &mut [0; 8][..size];
            read(address.checked_add(offset)?, bytes).then(|| A::number(bytes))
        };
        let (header, length) = match number(0, 4)? {
            0xffff_ffff => (12, number(4, 8)?),
            length => (4, length),
        };
        if !(4..=LARGEST_RECORD).contains(&length) {
            return None;
        }
        let distance = number(header, 4)?;
        let (mut bytes, size) = (Vec::new(), (header + length) as usize);
        bytes.try_reserve_exact(size).ok()?;
        bytes.resize(size, 0);
        if !read(address, &mut bytes) {
            return None;
        }
        // The distance is signed to libgcc. In the copy it leads to offset 0, which gimli accepts.
        let cie_address = (distance != 0).then(|| {
            let field = if A::BIG_ENDIAN {
                (header as u32).to_be_bytes()
            } else {
                (header as u32).to_le_bytes()
            };
            bytes[header as usize..][..4].copy_from_slice(&field);
            A::wrap((address + header).wrapping_sub(distance as i32 as u64))
        });
        Some(Self {
            address,
            bytes,
            cie_address,
            bases: Bases::NONE,
        })
    }

    /// The record as a table of its own.
    pub(crate) fn as_table(&self, dialect: &'static Dialect) -> FrameTable<'_> {
        FrameTable {
            bytes: &self.bytes,
            address: self.address,
            is_debug_frame: false,
            dialect,
            bases: &self.bases,
        }
    }
}

impl CopiedFde {
    pub fn parse<A: Arch>(&self) -> Option<Fde<'_>> {
        self.fde
            .as_table(A::DIALECT)
            .fde_with(0, |_| self.cie.as_table(A::DIALECT).cie(0))
            .ok()
    }

    /// The code that the entry describes.
    pub fn code<A: Arch>(&self) -> Option<Extent> {
        self.parse::<A>().map(|fde| Extent {
            address: fde.initial_address(),
            size: fde.len(),
        })
    }
}
