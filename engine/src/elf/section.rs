//! The contents of a section, decompressed only as far as they are read.

use alloc::vec::Vec;
use core::cell::UnsafeCell;
use core::ffi::CStr;
use core::sync::atomic::Ordering::{Acquire, Release};
use core::sync::atomic::{AtomicBool, AtomicUsize};

use super::decompress::{Compression, Decoder, allowed_size};
use super::{Fault, Lazy};
use crate::sys::{Mapping, side_stack};

/// Decompression advances by at least this much, so small sections get their checksum tested.
const STEP: usize = 128 << 10;

/// A handle on a section's contents.
#[derive(Clone, Copy)]
pub enum Section<'a> {
    Plain(&'a [u8]),
    Compressed(Compressed<'a>, &'a Decompressed),
    Lost(Fault),
}

/// A compressed section as it lies in its file.
#[derive(Clone, Copy)]
pub struct Compressed<'a> {
    pub(super) compression: Compression,
    pub(super) input: &'a [u8],
    pub(super) size: u64,
}

impl<'a> Section<'a> {
    pub fn is_missing(&self) -> bool {
        matches!(self, Self::Lost(Fault::Missing))
    }

    pub fn is_compressed(&self) -> bool {
        matches!(self, Self::Compressed(..))
    }

    /// The size after decompression.
    pub fn size(&self) -> usize {
        match self {
            Self::Plain(bytes) => bytes.len(),
            Self::Compressed(source, _) => source.size.try_into().unwrap_or(usize::MAX),
            Self::Lost(_) => 0,
        }
    }

    /// At least the first `length` bytes, or all of a section that is shorter.
    #[inline]
    pub fn prefix(&self, length: usize) -> Result<&'a [u8], Fault> {
        match self {
            Self::Plain(bytes) => Ok(bytes),
            Self::Compressed(source, cache) => cache.prefix(source, length.min(self.size())),
            Self::Lost(fault) => Err(*fault),
        }
    }

    pub fn all(&self) -> Result<&'a [u8], Fault> {
        self.prefix(usize::MAX)
    }

    /// All of the contents, for an owner that must outlast changes of the file. Allocates.
    pub fn to_vec(self) -> Result<Vec<u8>, Fault> {
        match self {
            Self::Compressed(source, _) => {
                let stream = Stream::new(&source)?;
                stream.try_extend(usize::MAX);
                let bytes = Some(stream.filled()).filter(|bytes| bytes.len() == stream.size);
                Ok(bytes.ok_or(Fault::Corrupt)?.into())
            }
            _ => Ok(self.all()?.into()),
        }
    }

    /// Exactly `length` bytes from `offset`.
    pub fn range(&self, offset: usize, length: usize) -> Result<&'a [u8], Fault> {
        let end = offset.checked_add(length).ok_or(Fault::Corrupt)?;
        self.prefix(end)?.get(offset..end).ok_or(Fault::Corrupt)
    }

    /// Reads something of unknown length at `offset`: `parse` gets more bytes until it succeeds.
    pub fn parse_at<T>(
        &self,
        offset: usize,
        parse: impl Fn(&'a [u8]) -> Option<T>,
    ) -> Result<T, Fault> {
        let mut wanted = offset.saturating_add(1);
        loop {
            let available = self.prefix(wanted)?;
            let rest = available.get(offset..).ok_or(Fault::Corrupt)?;
            match parse(rest) {
                Some(value) => return Ok(value),
                None if available.len() >= self.size() => return Err(Fault::Corrupt),
                None => wanted = available.len().saturating_add(rest.len()),
            }
        }
    }

    /// The string at `offset`, without its terminator.
    pub fn string_at(&self, offset: usize) -> Result<&'a [u8], Fault> {
        self.parse_at(offset, |rest| {
            Some(CStr::from_bytes_until_nul(rest).ok()?.to_bytes())
        })
    }
}

/// What has been decompressed of one section.
#[derive(Default)]
pub struct Decompressed {
    /// Grows on demand, by one thread at a time.
    shared: Lazy<Stream>,
    /// Made whole, in private, by whoever finds `shared` busy. So there are two copies at most.
    spare: Lazy<Stream>,
}

impl Decompressed {
    fn prefix(&self, source: &Compressed, length: usize) -> Result<&[u8], Fault> {
        let shared = self.shared.get(|| Stream::new(source))?;
        let done = |stream: &Stream| stream.filled().len() >= length;
        let stream = if done(shared)
            || self.spare.peek().is_none()
                && side_stack::run(|| shared.try_extend(length)).ok_or(Fault::Exhausted)?
        {
            shared
        } else {
            self.spare.get(|| {
                let private = Stream::new(source)?;
                private.try_extend(usize::MAX);
                Ok(private)
            })?
        };
        if done(stream) {
            Ok(stream.filled())
        } else {
            Err(Fault::Corrupt)
        }
    }
}

struct Stream {
    /// As large as the whole section; pages cost nothing until they are written.
    buffer: Mapping,
    size: usize,
    /// Bytes below this never change again.
    filled: AtomicUsize,
    /// Guards `decoder` and the bytes above `filled`. An abandoned job leaves it set for good.
    busy: AtomicBool,
    /// `None` after the last byte or the first error.
    decoder: UnsafeCell<Option<Decoder>>,
}

// SAFETY: `busy` admits one thread at a time to everything that is written.
unsafe impl Sync for Stream {}
// SAFETY: the decoder's pointers lead to its own heap blocks and to its file.
unsafe impl Send for Stream {}

impl Stream {
    fn new(source: &Compressed) -> Result<Self, Fault> {
        let size = allowed_size(source.input, source.size)?;
        // SAFETY: a stream belongs to the file that has the input, or lasts for one call.
        let input = unsafe { &*core::ptr::from_ref(source.input) };
        let decoder = UnsafeCell::new(Some(Decoder::new(source.compression, input)));
        let buffer = Mapping::anonymous(size.max(1)).map_err(|_| Fault::Exhausted)?;
        Ok(Self {
            buffer,
            size,
            filled: AtomicUsize::new(0),
            busy: AtomicBool::new(false),
            decoder,
        })
    }

    fn filled(&self) -> &[u8] {
        // SAFETY: `filled` is within the buffer, and is raised only after the bytes are written.
        unsafe { core::slice::from_raw_parts(self.buffer.start(), self.filled.load(Acquire)) }
    }

    /// Decompresses up to `length`, or to the damage. False if another thread is at it.
    fn try_extend(&self, length: usize) -> bool {
        if self.busy.swap(true, Acquire) {
            return false;
        }
        // SAFETY: this thread set `busy`.
        let slot = unsafe { &mut *self.decoder.get() };
        let mut filled = self.filled.load(Acquire);
        while filled < length
            && let Some(decoder) = slot
        {
            let step = STEP.min(self.size - filled);
            // SAFETY: the range is within the buffer and above `filled`, where nobody reads.
            let output =
                unsafe { core::slice::from_raw_parts_mut(self.buffer.start().add(filled), step) };
            let intact = decoder.fill(output).is_ok();
            if intact {
                filled += step;
                self.filled.store(filled, Release);
            }
            if !intact || filled == self.size {
                *slot = None;
            }
        }
        self.busy.store(false, Release);
        true
    }
}
