//! The three compressions that debug information comes in.

use alloc::boxed::Box;
use alloc::vec::Vec;

use ruzstd::decoding::{BlockDecodingStrategy, FrameDecoder};
use zlib_rs::{Inflate, InflateFlush, Status};

use super::Fault;

/// No section may decompress to more than this.
const MAX_SECTION_SIZE: u64 = 4 << 30;
/// Nor to more than this many times its own size. zlib cannot exceed it, and DWARF is under 50.
const MAX_RATIO: u64 = 1100;
/// Bounds both the contents of an xz stream and the dictionary that it asks for.
const MAX_XZ_SIZE: usize = 256 << 20;

#[derive(Clone, Copy)]
pub enum Compression {
    Zlib,
    Zstd,
}

/// Checks the size that `input` claims to decompress to against the limits.
pub fn allowed_size(input: &[u8], claimed: u64) -> Result<usize, Fault> {
    let limit = MAX_SECTION_SIZE.min((input.len() as u64).saturating_mul(MAX_RATIO));
    usize::try_from(claimed)
        .ok()
        .filter(|_| claimed <= limit)
        .ok_or(Fault::TooLarge)
}

/// Decompresses one section a piece at a time.
pub struct Decoder {
    input: &'static [u8],
    state: State,
}

enum State {
    Zlib(Inflate),
    Zstd(Box<FrameDecoder>),
}

impl Decoder {
    pub fn new(compression: Compression, input: &'static [u8]) -> Self {
        let state = match compression {
            Compression::Zlib => State::Zlib(Inflate::new(true, 15)),
            Compression::Zstd => State::Zstd(Box::default()),
        };
        Self { input, state }
    }

    /// Fills `output` with the next bytes.
    pub fn fill(&mut self, mut output: &mut [u8]) -> Result<(), Fault> {
        while !output.is_empty() {
            let before = self.input.len();
            let written = match &mut self.state {
                State::Zlib(state) => inflate(state, &mut self.input, output),
                State::Zstd(state) => unzstd(state, &mut self.input, output),
            };
            let progress = written.filter(|&written| written > 0 || self.input.len() < before);
            output = progress
                .and_then(|written| output.get_mut(written..))
                .ok_or(Fault::Corrupt)?;
        }
        Ok(())
    }
}

fn inflate(state: &mut Inflate, input: &mut &[u8], output: &mut [u8]) -> Option<usize> {
    let (read, written) = (state.total_in(), state.total_out());
    let status = state
        .decompress(input, output, InflateFlush::NoFlush)
        .ok()?;
    *input = input.get((state.total_in() - read) as usize..)?;
    let written = (state.total_out() - written) as usize;
    if status == Status::StreamEnd {
        // `ld -r` joins compressed sections by putting their streams end to end.
        state.reset(true);
    }
    Some(written)
}

fn unzstd(state: &mut FrameDecoder, input: &mut &[u8], output: &mut [u8]) -> Option<usize> {
    if state.can_collect() == 0 {
        // lld compresses in parallel, and so writes several frames.
        if state.is_finished() {
            state.init(&mut *input).ok()?;
        }
        state
            .decode_blocks(input, BlockDecodingStrategy::UptoBlocks(1))
            .ok()?;
    }
    ruzstd::io::Read::read(state, output).ok()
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
