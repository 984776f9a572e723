//! The three compressions that debug information comes in.

use alloc::boxed::Box;
use alloc::vec::Vec;
use core::ops::Range;

use ruzstd::decoding::{BlockDecodingStrategy, FrameDecoder};

use super::Fault;
use super::inflate::{Inflater, State};

/// No section may decompress to more than this.
const MAX_SECTION_SIZE: u64 = 4 << 30;
/// Nor to more than this many times its own size. zlib cannot exceed it, and DWARF is under 50.
const MAX_RATIO: u64 = 1100;
/// Bounds both the contents of an xz stream and the dictionary that it asks for.
const MAX_XZ_SIZE: usize = 256 << 20;

#[derive(Clone, Copy, PartialEq)]
pub enum Compression {
    Zlib,
    Zstd,
}

/// Checks the size that `input` claims to decompress to against the limits.
pub fn allowed_size(input: &[u8], claimed: u64) -> Result<usize, Fault> {
    let limit = MAX_SECTION_SIZE.min((input.len() as u64).saturating_mul(MAX_RATIO));
    isize::try_from(claimed)
        .ok()
        .filter(|_| claimed <= limit)
        .map(isize::cast_unsigned)
        .ok_or(Fault::TooLarge)
}

/// Decompresses one section a piece at a time. Its input is a row of zlib streams or zstd frames.
pub enum Decoder {
    Zlib(Box<Inflater>),
    Zstd {
        frame: Box<FrameDecoder>,
        consumed: usize,
    },
}

impl Decoder {
    pub fn new(compression: Compression) -> Option<Self> {
        Some(match compression {
            Compression::Zlib => Self::Zlib(Inflater::resume(&State::START)?),
            Compression::Zstd => Self::Zstd {
                frame: Box::default(),
                consumed: 0,
            },
        })
    }

    /// How much of the input has been read.
    pub fn consumed(&self) -> usize {
        match self {
            Self::Zlib(inflater) => inflater.state().consumed(),
            Self::Zstd { consumed, .. } => *consumed,
        }
    }

    /// Whether a stream or frame has just ended, and any checksum that it has was right.
    pub fn is_at_end(&self) -> bool {
        match self {
            Self::Zlib(inflater) => inflater.state().is_at_end(),
            Self::Zstd { frame, .. } => frame.is_finished() && frame.can_collect() == 0,
        }
    }

    /// Makes some progress, and returns how far the output then reaches. `None` if the input is
    /// damaged or used up.
    ///
    /// # Safety
    /// As for [`Inflater::inflate`].
    pub unsafe fn advance(
        &mut self,
        input: &[u8],
        output: *mut u8,
        wanted: Range<usize>,
    ) -> Option<usize> {
        let was_at_end = self.is_at_end();
        let (frame, consumed) = match self {
            // SAFETY: the caller's promise.
            Self::Zlib(inflater) => return unsafe { inflater.inflate(input, output, wanted) },
            Self::Zstd { frame, consumed } => (frame, consumed),
        };
        let mut rest = &input[*consumed..];
        if was_at_end {
            frame.init(&mut rest).ok()?;
        }
        if frame.can_collect() == 0 {
            (frame.decode_blocks(&mut rest, BlockDecodingStrategy::UptoBlocks(1))).ok()?;
        }
        *consumed = input.len() - rest.len();
        // SAFETY: the caller's promise.
        let room =
            unsafe { core::slice::from_raw_parts_mut(output.add(wanted.start), wanted.len()) };
        let written = ruzstd::io::Read::read(&mut **frame, room).ok()?;
        let expected = frame.get_checksum_from_data();
        let is_wrong = expected.is_some()
            && frame.can_collect() == 0
            && expected != frame.get_calculated_checksum();
        (!is_wrong).then_some(wanted.start + written)
    }
}

/// The contents of an xz stream.
pub fn unxz(input: &[u8]) -> Result<Vec<u8>, Fault> {
    let mut reader = lzma_rust2::XzReader::new_mem_limit(input, false, (MAX_XZ_SIZE >> 10) as u32);
    let mut contents = Vec::new();
    let mut piece = [0; 16 << 10];
    loop {
        match lzma_rust2::Read::read(&mut reader, &mut piece) {
            Ok(0) => return Ok(contents),
            Ok(length) if contents.len() + length <= MAX_XZ_SIZE => {
                contents.extend_from_slice(piece.get(..length).ok_or(Fault::Corrupt)?);
            }
            Ok(_) | Err(lzma_rust2::Error::OutOfMemory(_)) => return Err(Fault::TooLarge),
            Err(_) => return Err(Fault::Corrupt),
        }
    }
}
