//! Recordings that are cut short, or that perf was killed before it finished. Their headers promise
//! what is not there, so they are read with a header that says what is.

use std::fs::File;
use std::io::{self, BufReader, Read, Seek, SeekFrom};
use std::os::unix::fs::FileExt;

pub const PIPE_HEADER: u64 = 16;

/// The places in `struct perf_file_header`.
const DATA_OFFSET: usize = 40;
const DATA_SIZE: usize = 48;
const FEATURES: usize = 72;
const HEADER: usize = 104;

/// A file with another header.
pub struct Patched {
    file: File,
    header: [u8; HEADER],
    position: u64,
}

/// The magic number tells the byte order.
fn is_little_endian(header: &[u8]) -> bool {
    header.starts_with(b"PERFILE2")
}

fn number(header: &[u8], bytes: &[u8]) -> u64 {
    let push = |number, &byte| number << 8 | u64::from(byte);
    match is_little_endian(header) {
        true => bytes.iter().rev().fold(0, push),
        false => bytes.iter().fold(0, push),
    }
}

/// `None` if this is not how a recording starts.
pub fn header_size(start: &[u8]) -> Option<u64> {
    let size = start.get(8..16)?;
    (is_little_endian(start) || start.starts_with(b"2ELIFREP")).then(|| number(start, size))
}

/// Also says what is wrong with the recording.
pub fn open(file: File) -> io::Result<(Patched, Option<String>)> {
    let (mut header, length) = ([0; HEADER], file.metadata()?.len());
    file.read_exact_at(&mut header, 0)?;
    let [start, size] = [DATA_OFFSET, DATA_SIZE].map(|at| number(&header, &header[at..at + 8]));
    let is_whole = size > 0 && has_features(&file, &header, start.saturating_add(size), length);
    if !is_whole {
        let end = if size == 0 {
            length
        } else {
            start.saturating_add(size).min(length)
        };
        let size = whole_records(&file, &header, start, end)?;
        let size = if is_little_endian(&header) {
            size.to_le_bytes()
        } else {
            size.to_be_bytes()
        };
        header[DATA_SIZE..][..8].copy_from_slice(&size);
        header[FEATURES..].fill(0);
    }
    let damage = match size {
        0 => "was not finished by perf",
        _ => "is cut short (truncated)",
    };
    let mut patched = Patched {
        file,
        header,
        position: 0,
    };
    patched.rewind()?;
    Ok((patched, (!is_whole).then(|| damage.into())))
}

/// The data is followed by an offset and a size for each feature.
fn has_features(file: &File, header: &[u8], table: u64, length: u64) -> bool {
    let count: u32 = header[FEATURES..]
        .iter()
        .map(|byte| byte.count_ones())
        .sum();
    let mut entries = vec![0; 16 * count as usize];
    let is_there =
        |it: &[u8]| number(header, &it[..8]).saturating_add(number(header, &it[8..])) <= length;
    table <= length
        && file.read_exact_at(&mut entries, table).is_ok()
        && entries.chunks(16).all(is_there)
}

/// How many bytes from `start` on are whole records.
fn whole_records(file: &File, header: &[u8], start: u64, end: u64) -> io::Result<u64> {
    let (mut reader, mut position, mut record) = (BufReader::new(file), start, [0; 8]);
    reader.seek(SeekFrom::Start(start))?;
    while reader.read_exact(&mut record).is_ok()
        && let size @ 8.. = number(header, &record[6..])
        && position + size <= end
    {
        reader.seek_relative(size as i64 - 8)?;
        position += size;
    }
    Ok(position - start)
}

impl Read for Patched {
    fn read(&mut self, into: &mut [u8]) -> io::Result<usize> {
        let count = self.file.read(into)?;
        let header = &self.header[self.position.min(HEADER as u64) as usize..];
        into[..count]
            .iter_mut()
            .zip(header)
            .for_each(|(byte, own)| *byte = *own);
        self.position += count as u64;
        Ok(count)
    }
}

impl Seek for Patched {
    fn seek(&mut self, to: SeekFrom) -> io::Result<u64> {
        self.position = self.file.seek(to)?;
        Ok(self.position)
    }
}
