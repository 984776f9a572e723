//! Input that may be compressed, or come through a pipe.

use crate::console::{shown, transfer};
use anyhow::{Context, Result, bail};
use std::fs::File;
use std::io::{self, BufRead, BufReader, Cursor, IsTerminal, Read, Seek};
use std::os::fd::AsFd;
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};

/// The unpacked bytes of a file or of standard input.
pub struct Input {
    /// The first of them, which tell their format.
    pub start: Vec<u8>,
    rest: Box<dyn Read>,
    /// The file itself, if it can be used as it is.
    plain: Option<File>,
    name: String,
}

/// An input as a file.
pub struct Unpacked {
    pub file: File,
    /// Why it has ended early, if it has.
    pub damage: Option<io::Error>,
}

fn start_of(reader: impl Read) -> io::Result<Vec<u8>> {
    let mut start = Vec::new();
    reader.take(24).read_to_end(&mut start).map(|_| start)
}

impl Input {
    pub fn open(path: &Path) -> Result<Self> {
        let name = shown(path);
        if path == "-" && io::stdin().is_terminal() {
            bail!("name a file, or send one to standard input");
        }
        Self::read(path, name.clone()).with_context(|| format!("cannot read {name}"))
    }

    fn read(path: &Path, name: String) -> io::Result<Self> {
        let mut file = match path == "-" {
            true => io::stdin().as_fd().try_clone_to_owned()?.into(),
            false => File::open(path)?,
        };
        let is_regular = file.metadata()?.is_file() && file.stream_position()? == 0;
        let magic = start_of(&file)?;
        let raw = Cursor::new(magic.clone()).chain(file.try_clone()?);
        let raw = BufReader::with_capacity(1 << 17, raw);
        let (mut rest, is_plain): (Box<dyn Read>, _) = match magic[..] {
            // The second is a skippable frame, with which pzstd begins.
            [0x28, 0xb5, 0x2f, 0xfd, ..] | [0x50, 0x2a, 0x4d, 0x18, ..] => (zstd(raw)?, false),
            [0x04, 0x22, 0x4d, 0x18, ..] | [0x02, 0x21, 0x4c, 0x18, ..] => {
                (Box::new(lz4_flex::frame::FrameDecoder::new(raw)), false)
            }
            [0xfd, b'7', b'z', b'X', b'Z', 0, ..] => {
                (Box::new(lzma_rust2::XzReader::new(raw, true)), false)
            }
            [0x1f, 0x8b, ..] => (Box::new(flate2::bufread::MultiGzDecoder::new(raw)), false),
            _ => (Box::new(raw), true),
        };
        let damaged = |error| io::Error::other(format!("it is cut short or damaged: {error}"));
        Ok(Self {
            start: start_of(&mut rest).map_err(damaged)?,
            rest,
            plain: (is_regular && is_plain).then_some(file),
            name,
        })
    }

    pub fn into_reader(self) -> impl Read {
        Cursor::new(self.start).chain(self.rest)
    }

    /// Any copy is a file without a name, which goes when it is closed.
    pub fn into_file(mut self) -> Result<Unpacked> {
        if let Some(mut file) = self.plain.take() {
            file.rewind()?;
            return Ok(Unpacked { file, damage: None });
        }
        // `/tmp` is often in memory, and a core file may be as large as that.
        let given = std::env::var_os("TMPDIR").filter(|it| !it.is_empty());
        let folder = PathBuf::from(given.unwrap_or("/var/tmp".into()));
        let progress = transfer(format!("Unpacking {}", self.name), None);
        let context = format!(
            "cannot unpack {} in {}; set TMPDIR",
            self.name,
            shown(&folder)
        );
        let file = tempfile::tempfile_in(folder).or_else(|_| tempfile::tempfile());
        let copy =
            file.and_then(|file| copy_sparsely(progress.wrap_read(self.into_reader()), file));
        copy.context(context)
    }
}

fn zstd(raw: impl BufRead + 'static) -> io::Result<Box<dyn Read>> {
    let mut decoder = zstd::Decoder::with_buffer(raw)?;
    // For `zstd --long`.
    decoder.window_log_max(if usize::BITS == 64 { 31 } else { 30 })?;
    Ok(Box::new(decoder))
}

/// Most of a core file is zeros, which need no room.
fn copy_sparsely(mut reader: impl Read, file: File) -> io::Result<Unpacked> {
    const BLOCK: usize = 1 << 16;
    let (zeros, mut block, mut length) = (vec![0; BLOCK], Vec::with_capacity(BLOCK), 0);
    loop {
        block.clear();
        let damage = (&mut reader)
            .take(BLOCK as u64)
            .read_to_end(&mut block)
            .err();
        if block != zeros {
            file.write_all_at(&block, length)?;
        }
        length += block.len() as u64;
        if damage.is_some() || block.len() < BLOCK {
            file.set_len(length)?;
            return Ok(Unpacked { file, damage });
        }
    }
}
