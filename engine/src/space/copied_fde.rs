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

/// A number of up to eight bytes.
pub(super) fn number_of(bytes: &[u8], is_big_endian: bool) -> u64 {
    let push = |value: u64, &byte| value << 8 | u64::from(byte);
    match is_big_endian {
        true => bytes.iter().fold(0, push),
        false => bytes.iter().rfold(0, push),
    }
}

impl Record {
    /// Copies the record at `address` through `read`. `None` for a table's terminator, for
    /// unreadable memory and when there is no room for the copy.
    pub fn copy<A: Arch>(
        address: u64,
        read: &mut dyn FnMut(u64, &mut [u8]) -> bool,
    ) -> Option<Self> {
        Self::copy_in(A::DIALECT, address, read)
    }

    pub(super) fn copy_in(
        dialect: &Dialect,
        address: u64,
        read: &mut dyn FnMut(u64, &mut [u8]) -> bool,
    ) -> Option<Self> {
        let mut number = |offset: u64, size| {
            let bytes = &mut [0; 8][..size];
            read(address.checked_add(offset)?, bytes)
                .then(|| number_of(bytes, dialect.is_big_endian))
        };
        let (header, length) = match number(0, 4)? {
            0xffff_ffff => (12, number(4, 8)?),
            length => (4, length),
        };
        if !(4..=LARGEST_RECORD).contains(&length) {
            return None;
        }
        let distance = number(header, 4)?;
        // A false length must not cost its memory.
        number(header + length - 1, 1)?;
        let (mut bytes, size) = (Vec::new(), (header + length) as usize);
        bytes.try_reserve_exact(size).ok()?;
        bytes.resize(size, 0);
        if !read(address, &mut bytes) {
            return None;
        }
        // The distance is signed to libgcc. In the copy it leads to offset 0, which gimli accepts.
        let cie_address = (distance != 0).then(|| {
            let field = if dialect.is_big_endian {
                (header as u32).to_be_bytes()
            } else {
                (header as u32).to_le_bytes()
            };
            bytes[header as usize..][..4].copy_from_slice(&field);
            let cie = (address + header).wrapping_sub(distance as i32 as u64);
            cie & u64::MAX >> (64 - 8 * dialect.word)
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
    pub fn parse(&self, dialect: &'static Dialect) -> Option<Fde<'_>> {
        self.fde
            .as_table(dialect)
            .fde_with(0, |_| self.cie.as_table(dialect).cie(0))
            .ok()
    }

    /// The code that the entry describes.
    pub fn code(&self, dialect: &'static Dialect) -> Option<Extent> {
        self.parse(dialect).map(|fde| Extent {
            address: fde.initial_address(),
            size: fde.len(),
        })
    }
}
