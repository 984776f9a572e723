//! A file that grows while it is read, and may be written anew.
//!
//! It is read and never mapped, since it may be cut short at any time. All of this allocates, and
//! takes a side stack.

use super::owner::{Objection, Owner};
use super::timeline::{Batch, Timeline};
use super::{jitdump, perf_map};
use crate::arch::Processor;
use crate::elf::Fault;
use crate::sys::syscall::Errno;
use crate::sys::{File, Stamp, hash_of, side_stack};
use alloc::ffi::CString;
use alloc::sync::Arc;
use alloc::vec;
use core::ffi::CStr;

const CHUNK: u64 = 256 << 10;
const MOST_FUNCTIONS: usize = 1 << 24;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Format {
    Jitdump,
    PerfMap,
}

#[derive(Clone)]
enum Parser {
    Jitdump(jitdump::Parser),
    PerfMap(perf_map::Parser),
}

#[derive(Clone)]
pub struct Feed {
    pub timeline: Timeline,
    /// What is wrong with the file.
    pub problem: Option<Arc<CStr>>,
    /// The timeline is a parent's. It stays when a file of the child's own turns up.
    pub is_inherited: bool,
    parser: Parser,
    /// The file as it was last seen, even if it was of no use.
    seen: Option<Stamp>,
    progress: Option<Progress>,
}

#[derive(Clone, Copy)]
struct Progress {
    file: Stamp,
    /// Where the next line or record begins.
    offset: u64,
    /// Of the bytes before that.
    witness: u64,
}

impl Feed {
    pub fn new(format: Format) -> Self {
        Self {
            timeline: Timeline::default(),
            problem: None,
            is_inherited: false,
            parser: match format {
                Format::Jitdump => Parser::Jitdump(Default::default()),
                Format::PerfMap => Parser::PerfMap(Default::default()),
            },
            seen: None,
            progress: None,
        }
    }

    pub fn has_file(&self) -> bool {
        self.progress.is_some()
    }

    /// A file that was turned down may suit another owner.
    pub fn judge_again(&mut self) {
        self.seen = None;
        self.progress.take_if(|_| self.timeline.count() == 0);
    }

    /// Reads what is new in the file at `path`, which has this stamp. With an `owner`, it must be
    /// that one's. Returns whether anything was read.
    pub fn catch_up(
        &mut self,
        path: &CStr,
        stamp: Stamp,
        owner: Option<&Owner>,
        processor: Processor,
    ) -> bool {
        // A device has no size, and opening one may have effects.
        let is_known = self
            .progress
            .is_some_and(|it| it.file.is_of_same_file(&stamp));
        if self.seen == Some(stamp) || stamp.size() == 0 && !is_known {
            return false;
        }
        let mut next = self.clone();
        let opened = match owner {
            Some(_) => File::open_directly(path),
            None => File::open(path),
        };
        // Should memory run out, the descriptor must still be closed.
        let outcome = opened.and_then(|file| {
            side_stack::attempt(|| next.read(&file, owner, processor))
                .unwrap_or(Err(Errno(libc::ENOMEM)))
        });
        let complaint = match outcome {
            Ok(complaint) => {
                *self = next;
                complaint
            }
            Err(Errno(libc::ELOOP)) => Some("is a symbolic link"),
            Err(errno) => Some(Fault::from(errno).predicate()),
        };
        self.seen = Some(stamp).filter(|_| !outcome.is_err_and(|it| Fault::from(it).passes()));
        self.problem = complaint.and_then(|complaint| {
            let kind: &[u8] = match self.parser {
                Parser::Jitdump(_) => b"jitdump ",
                Parser::PerfMap(_) => b"perf map ",
            };
            let words = [kind, path.to_bytes(), b" ", complaint.as_bytes()];
            Some(CString::new(words.concat()).ok()?.into())
        });
        outcome == Ok(None)
    }

    /// Returns what is wrong with the file.
    fn read(
        &mut self,
        file: &File,
        owner: Option<&Owner>,
        processor: Processor,
    ) -> Result<Option<&'static str>, Errno> {
        let stamp = file.stamp()?;
        let objection = owner.and_then(|owner| owner.objection(&stamp));
        let offset = match (objection, &self.parser) {
            (Some(Objection::OtherUser), _) => return Ok(Some("belongs to another user")),
            (Some(Objection::Later), _) => return Ok(Some("belongs to a later process")),
            (Some(Objection::UnknownStart), _) => {
                return Ok(Some(
                    "cannot be told from an earlier process's without /proc",
                ));
            }
            (Some(Objection::Earlier), parser) => {
                // CPython appends to what it finds.
                if matches!(parser, Parser::PerfMap(_)) {
                    self.begin_anew();
                    self.progress = Some(Progress::new(file, stamp, stamp.size())?);
                }
                return Ok(Some("is left over from an earlier process"));
            }
            (None, _) => match self.progress {
                Some(known) if known.goes_on_in(file, stamp)? => known.offset,
                _ => {
                    self.begin_anew();
                    0
                }
            },
        };
        let Some(end) = self.parse(file, offset, stamp.size(), processor)? else {
            self.begin_anew();
            return Ok(Some("is past the limit on size"));
        };
        self.progress = Some(Progress::new(file, stamp, end)?);
        let is_damaged = match &self.parser {
            Parser::Jitdump(parser) => parser.is_damaged,
            Parser::PerfMap(parser) => parser.is_damaged,
        };
        Ok(is_damaged.then_some("is partly corrupt"))
    }

    fn begin_anew(&mut self) {
        let keeps_timeline = core::mem::take(&mut self.is_inherited);
        match &mut self.parser {
            Parser::Jitdump(parser) if keeps_timeline => *parser = parser.successor(),
            Parser::Jitdump(parser) => *parser = Default::default(),
            Parser::PerfMap(parser) => *parser = Default::default(),
        }
        if !keeps_timeline {
            self.timeline = Timeline::default();
        }
        self.progress = None;
    }

    /// Returns where the whole lines or records end, or `None` past a limit.
    fn parse(
        &mut self,
        file: &File,
        mut offset: u64,
        size: u64,
        processor: Processor,
    ) -> Result<Option<u64>, Errno> {
        let largest: u64 = match self.parser {
            Parser::Jitdump(_) => 4 << 30,
            Parser::PerfMap(_) => 1 << 30,
        };
        if size > largest {
            return Ok(None);
        }
        let (mut batch, mut buffer, mut chunk) = (Batch::default(), vec![], CHUNK);
        while offset < size {
            buffer.resize(chunk.min(size - offset) as usize, 0);
            let count = file.read_at(offset, &mut buffer)?;
            let (used, is_lost) = match &mut self.parser {
                Parser::Jitdump(parser) => {
                    let used = parser.parse(&buffer[..count], processor, &mut batch);
                    (used, parser.is_lost)
                }
                Parser::PerfMap(parser) => (parser.parse(&buffer[..count], &mut batch), false),
            };
            offset += used as u64;
            if batch.count() + self.timeline.count() > MOST_FUNCTIONS {
                return Ok(None);
            } else if is_lost || used == 0 && (count as u64) < chunk {
                break;
            } else if used == 0 {
                chunk *= 2;
            }
        }
        self.timeline.add(batch);
        Ok(Some(offset))
    }
}

impl Progress {
    fn new(file: &File, stamp: Stamp, offset: u64) -> Result<Self, Errno> {
        const PIECE: u64 = 4096;
        let mut pieces = [[0; PIECE as usize]; 2];
        for (piece, start) in pieces.iter_mut().zip([0, offset.saturating_sub(PIECE)]) {
            file.read_at(start, &mut piece[..offset.min(PIECE) as usize])?;
        }
        Ok(Self {
            file: stamp,
            offset,
            witness: hash_of(pieces),
        })
    }

    /// Whether the file has only grown. The JVM writes its map anew each time that it is asked to.
    fn goes_on_in(self, file: &File, now: Stamp) -> Result<bool, Errno> {
        Ok(now.has_same_contents(&self.file)
            || now.is_of_same_file(&self.file)
                && now.size() > self.file.size()
                && Self::new(file, now, self.offset)?.witness == self.witness)
    }
}
