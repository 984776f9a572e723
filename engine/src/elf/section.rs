//! The contents of a section, decompressed only as far as they are read.

use alloc::borrow::Cow;
use alloc::vec::Vec;
use core::ffi::CStr;

use super::checkpoints::Checkpoints;
use super::decompress::{Compression, allowed_size};
use super::prefix::{Prefix, SharedPrefix};
use super::{ElfFile, Fault, Lazy};

/// Of a larger zlib section, only the parts that are read are kept.
const KEPT_WHOLE: usize = 8 << 20;

/// A handle on a section's contents. Reading a compressed one allocates.
#[derive(Clone, Copy)]
pub enum Section<'a> {
    Plain(&'a [u8]),
    Compressed(Compressed<'a>, &'a Decompressed),
    Lost(Fault),
}

/// A compressed section as it lies in its file.
#[derive(Clone, Copy)]
pub struct Compressed<'a> {
    file: &'a ElfFile,
    pub(super) compression: Compression,
    pub(super) input: &'a [u8],
    pub(super) size: usize,
}

impl<'a> Compressed<'a> {
    pub(super) fn new(
        file: &'a ElfFile,
        (compression, input, size): (Compression, &'a [u8], u64),
    ) -> Result<Self, Fault> {
        Ok(Self {
            file,
            compression,
            input,
            size: allowed_size(input, size)?,
        })
    }

    /// Whether to go on to the checksum at the section's end before the bytes up to `end` are used.
    /// Damage leaves them as plausible as ever.
    pub(super) fn needs_check(&self, end: usize) -> bool {
        end >= self.size || !self.file.is_as_linked()
    }

    /// Takes the input out of the process's resident memory. A fault maps pages on both sides of it,
    /// so releasing only what has just been read would leave many behind.
    pub(super) fn release(&self) {
        self.file.release(self.input);
    }
}

/// What has been decompressed of one section.
#[derive(Default)]
pub struct Decompressed {
    prefix: SharedPrefix,
    checkpoints: Lazy<Checkpoints>,
}

impl<'a> Section<'a> {
    pub fn is_missing(&self) -> bool {
        matches!(self, Self::Lost(Fault::Missing))
    }

    /// The size after decompression.
    pub fn size(&self) -> usize {
        match self {
            Self::Plain(bytes) => bytes.len(),
            Self::Compressed(source, _) => source.size,
            Self::Lost(_) => 0,
        }
    }

    #[inline]
    pub fn all(&self) -> Result<&'a [u8], Fault> {
        match self {
            Self::Plain(bytes) => Ok(bytes),
            Self::Compressed(source, kept) => kept.prefix.through(source, source.size),
            Self::Lost(fault) => Err(*fault),
        }
    }

    /// All of the contents, for an owner that must outlast changes of the file. Allocates.
    pub fn to_vec(self) -> Result<Vec<u8>, Fault> {
        match self {
            Self::Compressed(source, _) => Ok(Prefix::whole(&source)?.bytes()?.into()),
            _ => Ok(self.all()?.into()),
        }
    }

    /// The bytes from `offset` on: at least `length` of them, or as many as there are.
    #[inline]
    fn read_from(&self, offset: usize, length: usize) -> Result<Cow<'a, [u8]>, Fault> {
        let bytes = match self {
            Self::Compressed(source, kept) if offset <= source.size => {
                let end = offset.saturating_add(length).min(source.size);
                if source.compression == Compression::Zlib && source.size > KEPT_WHOLE {
                    let checkpoints = kept.checkpoints.get(|| Ok(Checkpoints::new(source)))?;
                    if !checkpoints.are_wasteful(source) {
                        return checkpoints.read(source, offset..end).map(Cow::Owned);
                    }
                }
                kept.prefix.through(source, end)?
            }
            Self::Compressed(..) => return Err(Fault::Corrupt),
            _ => self.all()?,
        };
        bytes.get(offset..).map(Cow::Borrowed).ok_or(Fault::Corrupt)
    }

    /// Exactly `length` bytes from `offset`.
    pub fn range(&self, offset: usize, length: usize) -> Result<Cow<'a, [u8]>, Fault> {
        if length > self.size().saturating_sub(offset) {
            return Err(self.all_lost().unwrap_or(Fault::Corrupt));
        }
        Ok(truncated(self.read_from(offset, length)?, length))
    }

    fn all_lost(&self) -> Option<Fault> {
        match self {
            Self::Lost(fault) => Some(*fault),
            _ => None,
        }
    }

    /// Reads something of unknown length at `offset`: `parse` gets more bytes until it succeeds.
    /// Returns its result and the bytes that it got.
    #[inline]
    pub fn parse_at<T>(
        &self,
        offset: usize,
        parse: impl Fn(&[u8]) -> Option<T>,
    ) -> Result<(T, Cow<'a, [u8]>), Fault> {
        let mut length = 4096;
        loop {
            let bytes = self.read_from(offset, length)?;
            match parse(&bytes) {
                Some(value) => return Ok((value, bytes)),
                None if offset + bytes.len() >= self.size() => return Err(Fault::Corrupt),
                None => length = bytes.len().saturating_mul(4),
            }
        }
    }

    /// The string at `offset`, without its terminator.
    pub fn string_at(&self, offset: usize) -> Result<Cow<'a, [u8]>, Fault> {
        let length = |rest: &[u8]| Some(CStr::from_bytes_until_nul(rest).ok()?.count_bytes());
        let (length, bytes) = self.parse_at(offset, length)?;
        Ok(truncated(bytes, length))
    }
}

fn truncated(bytes: Cow<[u8]>, length: usize) -> Cow<[u8]> {
    match bytes {
        Cow::Borrowed(bytes) => Cow::Borrowed(&bytes[..length]),
        Cow::Owned(mut bytes) => {
            bytes.truncate(length);
            Cow::Owned(bytes)
        }
    }
}
