//! A process as it was at one moment.

use super::code::Code;
use super::{Mappings, Memory, Target};
use crate::arch::Processor;
use crate::space::generated::{Moment, Subject};
use crate::space::{CopiedFde, Key, KeyRange, MissingCode, Module, Protection, Space, Window};
use crate::sys::prefetch;
use alloc::sync::Arc;

/// More than any packed step adds to an address in a window.
const HEADROOM: u64 = 1 << 20;
/// A read this far beyond the copy of a stack is not of that stack.
const LARGEST_FRAME: u64 = 1 << 30;

/// Below this, an address is a null pointer and not a mapping that nobody told of.
const LOWEST_MAPPING: u64 = 4096;

/// A stored sample is seldom in the processor's cache, and a walk would wait for each line in turn.
const PREFETCHED_LINES: usize = 20;
const CACHE_LINE: usize = 64;

/// Some of a process's memory.
#[derive(Clone, Copy, Default)]
pub struct Bytes<'a> {
    pub address: u64,
    pub bytes: &'a [u8],
}

impl<'a> Bytes<'a> {
    /// The bytes from `address` on; none if it is outside.
    #[inline]
    pub fn from(&self, address: u64) -> &'a [u8] {
        let offset = usize::try_from(address.wrapping_sub(self.address)).ok();
        (offset.and_then(|offset| self.bytes.get(offset..))).unwrap_or_default()
    }

    /// Reads up to the end, and returns how many bytes that were.
    #[inline]
    pub fn read(&self, address: u64, into: &mut [u8]) -> usize {
        let bytes = self.from(address);
        let count = bytes.len().min(into.len());
        into[..count].copy_from_slice(&bytes[..count]);
        count
    }

    #[inline]
    pub(super) fn window(&self, processor: Processor) -> Window<'a> {
        let limit = if processor.is_64() {
            u64::MAX - HEADROOM
        } else {
            u32::MAX.into()
        };
        let end = self
            .address
            .saturating_add(self.bytes.len() as u64)
            .min(limit);
        let shift = (self.bytes.as_ptr() as u64).wrapping_sub(self.address);
        // SAFETY: the range is within the bytes.
        unsafe { Window::new(self.address.min(end)..end, shift) }
    }
}

impl Memory for Bytes<'_> {
    fn read(&self, address: u64, into: &mut [u8]) -> usize {
        Bytes::read(self, address, into)
    }
}

/// One walk's view of a process's mappings, a copy of a stack, and perhaps all its memory.
#[derive(Clone, Copy)]
pub struct Snapshot<'a> {
    mappings: &'a Mappings,
    memory: Option<&'a dyn Memory>,
    stack: Bytes<'a>,
    /// No stack or data is read from `memory` outside these.
    bounds: (u64, u64),
    code: Code,
    has_overrun: bool,
    pub(crate) moment: Moment,
}

impl<'a> Snapshot<'a> {
    /// A view for a walk by the rules of `processor`.
    #[inline(always)]
    pub fn new(
        mappings: &'a Mappings,
        processor: Processor,
        stack: Bytes<'a>,
        memory: Option<&'a dyn Memory>,
    ) -> Self {
        let lines = stack.bytes.as_chunks::<CACHE_LINE>().0;
        lines[..lines.len().min(PREFETCHED_LINES)]
            .iter()
            .for_each(prefetch);
        Self {
            mappings,
            memory: memory.filter(|memory| memory.is_intact()),
            stack,
            bounds: (0, u64::MAX),
            code: Code::new(processor),
            has_overrun: false,
            moment: Moment::LATEST,
        }
    }

    /// Call it when a walk goes on in a later call, since files may have changed meanwhile.
    pub fn resume(&mut self) {
        self.code.doubt_files();
        if self.memory.is_some_and(|memory| !memory.is_intact()) {
            (self.memory, self.stack.bytes) = (None, &[]);
        }
    }

    /// Reads no stack or data outside the addresses from `start` up to `end`.
    #[inline]
    pub fn bound(&mut self, start: u64, end: u64) {
        if (start, end) != self.bounds {
            self.bounds = (start, end);
            self.stack = self.bounded(self.stack);
        }
    }

    fn bounded(&self, all: Bytes<'a>) -> Bytes<'a> {
        let address = all.address.max(self.bounds.0);
        let bytes = all.from(address);
        let room = self.bounds.1.saturating_sub(address);
        Bytes {
            address,
            bytes: &bytes[..room.min(bytes.len() as u64) as usize],
        }
    }

    /// Whether the walk has wanted bytes beyond the end of the copy of the stack.
    pub fn has_overrun_stack(&self) -> bool {
        self.has_overrun
    }

    /// Whether `address` may be in code whose file is unknown, missing or wrong.
    pub fn lacks_file_at(&mut self, address: u64) -> bool {
        self.hidden_code(address) == Some(MissingCode::Lost)
    }

    /// What a frame at `address` must remember of the time, to be named rightly.
    pub(crate) fn moment_for(&self, address: u64) -> Moment {
        let matters = self.moment != Moment::LATEST && !self.is_in_module(address);
        if matters { self.moment } else { Moment::LATEST }
    }

    fn is_in_module(&self, address: u64) -> bool {
        self.mappings.module(address, self.memory).is_some()
    }

    fn read_file(&mut self, address: u64, into: &mut [u8]) -> usize {
        let place = self.mappings.place(address, self.memory);
        place.map_or(0, |place| self.code.read(place, address, into))
    }

    #[cold]
    fn read_elsewhere(&mut self, address: u64, into: &mut [u8]) -> bool {
        let length = into.len();
        let is_in_bounds =
            address >= self.bounds.0 && address.saturating_add(length as u64) <= self.bounds.1;
        let memory = self.memory.filter(|_| is_in_bounds);
        let is_read = memory.is_some_and(|memory| memory.read(address, into) == length)
            || self.read_file(address, into) == length;
        let distance = address.wrapping_sub(self.stack.address);
        let is_beyond = || match self.memory {
            Some(memory) => {
                is_in_bounds && memory.lacks(address.wrapping_add(length as u64).wrapping_sub(1))
            }
            None => distance < LARGEST_FRAME.saturating_add(self.stack.bytes.len() as u64),
        };
        self.has_overrun |= !is_read && is_beyond();
        is_read
    }
}

impl Space for Snapshot<'_> {
    #[inline]
    fn read(&mut self, address: u64, into: &mut [u8]) -> bool {
        match self.stack.from(address).get(..into.len()) {
            Some(bytes) => into.copy_from_slice(bytes),
            None => return self.read_elsewhere(address, into),
        }
        true
    }

    fn read_code(&mut self, address: u64, into: &mut [u8]) -> usize {
        match (self.read_file(address, into), self.memory) {
            (0, Some(memory)) => memory.read(address, into),
            (0, None) => self.stack.read(address, into),
            (count, _) => count,
        }
    }

    fn hidden_code(&mut self, address: u64) -> Option<MissingCode> {
        let is_unrecorded = self.memory.is_none_or(|memory| memory.lacks(address));
        match self.mappings.place(address, self.memory) {
            None => (is_unrecorded && address >= LOWEST_MAPPING).then_some(MissingCode::Lost),
            Some(place) if place.executable == Some(false) => None,
            Some(place) if self.code.fault(place).is_some() => Some(MissingCode::Lost),
            Some(place) => {
                (is_unrecorded && place.module.is_none()).then_some(MissingCode::Generated)
            }
        }
    }

    fn protection(&mut self, address: u64) -> Protection {
        let place = self.mappings.place(address, self.memory);
        Protection::of(place.map_or(Some(false), |place| place.executable))
    }

    fn module(&mut self, address: u64) -> Option<Module> {
        self.mappings.module(address, self.memory).cloned()
    }

    fn loaded_module(&mut self, address: u64) -> Option<Module> {
        let place = self.mappings.place(address, self.memory)?;
        self.code.module(place, address).cloned()
    }

    /// Without the instructions, nothing is better than a published table.
    fn copied_fde(&mut self, address: u64) -> Option<Arc<CopiedFde>> {
        (!self.is_in_module(address)).then_some(())?;
        match self.mappings.generated.registry.function(address) {
            Some(function) => Some(function.fde),
            None if self.hidden_code(address) == Some(MissingCode::Generated) => {
                self.published_fde(address)
            }
            None => None,
        }
    }

    fn published_fde(&mut self, address: u64) -> Option<Arc<CopiedFde>> {
        let target = Target {
            mappings: self.mappings,
            memory: self.memory,
            moment: self.moment,
        };
        (!self.is_in_module(address)).then(|| Subject(Some(target)).published_fde(address, true))?
    }

    #[inline]
    fn key(&mut self, address: u64) -> Option<Key> {
        let place = self.mappings.place(address, self.memory)?;
        self.code.key(place, address)
    }

    /// A signature fills the bits that the kernel leaves unused, and it puts stacks and libraries
    /// at the top of those that it uses.
    fn address_mask(&self) -> u64 {
        let used = (self.mappings.top() | self.stack.address) & (u64::MAX >> 8);
        let widths = [39, 42, 47, 48].into_iter();
        let mut masks = widths.map(|bits| (1 << bits) - 1);
        masks.find(|&mask| used <= mask).unwrap_or((1 << 52) - 1)
    }

    #[inline]
    fn is_sample(&self) -> bool {
        true
    }

    #[inline(always)]
    fn recent_keys(&self, address: u64) -> Option<KeyRange> {
        self.mappings.hinted_keys(address, self.code.processor)
    }

    #[inline]
    fn checked_keys(&self) -> KeyRange {
        self.code.keys
    }

    #[inline]
    fn enter_stack(&mut self, sp: u64) {
        if let Some(memory) = self.memory
            && self.stack.from(sp).is_empty()
            && let Some(bytes) = memory.bytes_around(sp)
        {
            self.stack = self.bounded(bytes);
        }
    }

    #[inline]
    fn window(&self, _sp: u64) -> Window<'_> {
        self.stack.window(self.code.processor)
    }
}
