//! A compressed section, decompressed from its start as far as it has been read.

use core::cell::UnsafeCell;
use core::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use core::sync::atomic::{AtomicBool, AtomicUsize};

use super::decompress::Decoder;
use super::inflate::SLACK;
use super::section::Compressed;
use super::{Fault, Lazy};
use crate::sys::{Mapping, side_stack};

/// Decompression advances by this much at a time.
const STEP: usize = 128 << 10;
/// Input is released once this much of it has been read.
const RELEASE_STEP: usize = 512 << 10;

#[derive(Default)]
pub struct SharedPrefix {
    /// Grows on demand, by one thread at a time.
    growing: Lazy<Prefix>,
    /// Made whole, in private, by whoever finds `growing` busy. So there are two copies at most.
    spare: Lazy<Prefix>,
}

impl SharedPrefix {
    /// At least the bytes up to `end`, which is within the section.
    pub fn through(&self, source: &Compressed, end: usize) -> Result<&[u8], Fault> {
        let growing = self.growing.get(|| Prefix::new(source))?;
        if growing.bytes()?.len() >= end
            || self.spare.peek().is_none()
                && side_stack::run(|| growing.try_extend(source, end)).ok_or(Fault::Exhausted)?
        {
            return growing.bytes();
        }
        self.spare.get(|| Prefix::whole(source))?.bytes()
    }
}

pub struct Prefix {
    /// As large as the whole section; pages cost nothing until they are written.
    buffer: Mapping,
    /// Bytes below this never change again.
    filled: AtomicUsize,
    /// Where the damage lies cannot be known, so it costs the whole section.
    is_damaged: AtomicBool,
    /// Guards `decoder` and the bytes above `filled`. An abandoned job leaves it set for good.
    busy: AtomicBool,
    /// `None` after the last byte or the first error.
    decoder: UnsafeCell<Option<Decoder>>,
}

// SAFETY: `busy` admits one thread at a time to everything that is written.
unsafe impl Sync for Prefix {}
// SAFETY: the decoder's pointers lead to its own heap blocks.
unsafe impl Send for Prefix {}

impl Prefix {
    fn new(source: &Compressed) -> Result<Self, Fault> {
        let decoder = Decoder::new(source.compression).into();
        Ok(Self {
            buffer: Mapping::anonymous(source.size + 1 + SLACK).map_err(|_| Fault::Exhausted)?,
            filled: AtomicUsize::new(0),
            is_damaged: AtomicBool::new(false),
            busy: AtomicBool::new(false),
            decoder,
        })
    }

    pub fn whole(source: &Compressed) -> Result<Self, Fault> {
        let prefix = Self::new(source)?;
        prefix.try_extend(source, source.size);
        Ok(prefix)
    }

    pub fn bytes(&self) -> Result<&[u8], Fault> {
        if self.is_damaged.load(Relaxed) {
            return Err(Fault::Corrupt);
        }
        // SAFETY: `filled` is within the buffer, and is raised only after the bytes are written.
        Ok(unsafe { core::slice::from_raw_parts(self.buffer.start(), self.filled.load(Acquire)) })
    }

    /// False if another thread is at it. Afterwards `end` has been reached, or damage.
    fn try_extend(&self, source: &Compressed, end: usize) -> bool {
        if self.busy.swap(true, Acquire) {
            return false;
        }
        // SAFETY: this thread set `busy`.
        let slot = unsafe { &mut *self.decoder.get() };
        if let Some(decoder) = slot {
            let end = end.next_multiple_of(STEP);
            let end = if source.needs_check(end) {
                source.size
            } else {
                end
            };
            // SAFETY: as above.
            let filled = unsafe { self.decode(decoder, source, end) };
            match filled {
                Some(filled) => self.filled.store(filled, Release),
                None => self.is_damaged.store(true, Relaxed),
            }
            if filled.is_none_or(|filled| filled == source.size) {
                *slot = None;
            }
        }
        self.busy.store(false, Release);
        true
    }

    /// Returns how far it got. That is the section's size only once the input has ended there too.
    ///
    /// # Safety
    /// The caller must have set `busy`.
    unsafe fn decode(
        &self,
        decoder: &mut Decoder,
        source: &Compressed,
        end: usize,
    ) -> Option<usize> {
        let (mut at, mut released) = (self.filled.load(Acquire), decoder.consumed());
        while at < end || at == source.size && !decoder.is_at_end() {
            // Asking for one byte too many makes the decoder find the end.
            let wanted = at..(at + STEP).min(source.size + 1);
            // SAFETY: the buffer has room for that, and nobody reads above `filled`.
            at = unsafe { decoder.advance(source.input, self.buffer.start(), wanted) }
                .filter(|&at| at <= source.size)?;
            if decoder.consumed() - released >= RELEASE_STEP {
                source.release();
                released = decoder.consumed();
            }
        }
        source.release();
        Some(at)
    }
}
