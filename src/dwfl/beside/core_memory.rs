//! The memory of a dumped process, read through the client's `Elf`.

use crate::dwfl::elfutils::{Elf, ProgramHeader};
use alloc::vec::Vec;
use core::cell::RefCell;
use hashbrown::HashMap;
use outwards::internals::arch::Processor;
use outwards::internals::elf::Extent;
use outwards::internals::space::foreign::{Bytes, Memory};
use rustc_hash::FxBuildHasher;

/// libelf keeps each part that it gives, and some versions search all of them for the next.
const PART: u64 = 64 << 10;

pub struct CoreMemory {
    /// libdw has the client keep it for as long as the session lasts.
    elf: Elf,
    pub processor: Processor,
    /// Lowest first.
    segments: Vec<ProgramHeader>,
    /// By address.
    parts: RefCell<HashMap<u64, &'static [u8], FxBuildHasher>>,
}

impl CoreMemory {
    pub fn new(elf: Elf) -> Option<Self> {
        let mut segments = Vec::new();
        for segment in elf.segments() {
            segments.try_reserve(1).ok()?;
            segments.push(segment);
        }
        segments.sort_unstable_by_key(|segment| segment.p_vaddr);
        Some(Self {
            elf,
            processor: elf.processor()?,
            segments,
            parts: RefCell::default(),
        })
    }

    fn segment_at(&self, address: u64) -> Option<&ProgramHeader> {
        let after = self.segments.partition_point(|it| it.p_vaddr <= address);
        (self.segments.get(after.checked_sub(1)?)).filter(|it| address - it.p_vaddr < it.p_memsz)
    }
}

impl Memory for CoreMemory {
    fn read(&self, address: u64, into: &mut [u8]) -> usize {
        let mut count = 0;
        while let (next, rest @ [_, ..]) = (address.wrapping_add(count as u64), &mut into[count..])
            && let Some(more @ 1..) = self.bytes_around(next).map(|part| part.read(next, rest))
        {
            count += more;
        }
        count
    }

    fn bytes_around(&self, address: u64) -> Option<Bytes<'_>> {
        let segment = self.segment_at(address)?;
        let skipped = (address - segment.p_vaddr) / PART * PART;
        let (address, mut parts) = (segment.p_vaddr + skipped, self.parts.try_borrow_mut().ok()?);
        if let Some(&bytes) = parts.get(&address) {
            return Some(Bytes { address, bytes });
        }
        let left = segment.p_filesz.checked_sub(skipped);
        let offsets = Extent {
            address: segment.p_offset.checked_add(skipped)?,
            size: left.filter(|&left| left > 0)?.min(PART),
        };
        parts.try_reserve(1).ok()?;
        // SAFETY: see `elf`.
        let bytes = unsafe { self.elf.part(offsets) }?;
        parts.insert(address, bytes);
        Some(Bytes { address, bytes })
    }

    fn lacks(&self, address: u64) -> bool {
        (self.segment_at(address)).is_some_and(|it| address - it.p_vaddr >= it.p_filesz)
    }
}
