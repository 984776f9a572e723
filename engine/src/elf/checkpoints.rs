//! Reads from the middle of a large zlib section, without keeping what comes before.

use alloc::boxed::Box;
use alloc::vec::Vec;
use core::ops::Range;
use core::sync::atomic::Ordering::Relaxed;
use core::sync::atomic::{AtomicBool, AtomicUsize};

use super::Fault;
use super::inflate::{Inflater, SLACK, State, WINDOW};
use super::section::Compressed;
use crate::sys::Once;

/// The regular checkpoints take a sixteenth of the section's size.
const SPACING: usize = 512 << 10;
/// Output passes through a buffer of this size and a window, which stays in the processor's cache.
const STEP: usize = 64 << 10;

/// A place from which inflating can go on.
struct Checkpoint {
    state: State,
    offset: usize,
    /// The bytes before `offset`.
    window: Box<[u8]>,
}

pub struct Checkpoints {
    /// Number `n` is at `n * SPACING`, or within a window after. Each is made on the first pass.
    places: Box<[Once<Checkpoint>]>,
    /// Between each two, one just before the first read there. A header is read, and then the whole.
    revisits: Box<[Once<Checkpoint>]>,
    is_checked: AtomicBool,
    is_damaged: AtomicBool,
    /// Kibibytes that were inflated a second time only to be passed over.
    wasted: AtomicUsize,
}

impl Checkpoints {
    pub fn new(source: &Compressed) -> Self {
        let blank = || (0..=source.size / SPACING).map(|_| Once::new()).collect();
        Self {
            places: blank(),
            revisits: blank(),
            is_checked: AtomicBool::new(false),
            is_damaged: AtomicBool::new(false),
            wasted: AtomicUsize::new(0),
        }
    }

    /// Whether so much is being read that the section had better be kept whole.
    pub fn are_wasteful(&self, source: &Compressed) -> bool {
        self.wasted.load(Relaxed) > 2 * (source.size >> 10)
    }

    /// `range` is within the section.
    pub fn read(&self, source: &Compressed, range: Range<usize>) -> Result<Vec<u8>, Fault> {
        let read = || {
            if source.needs_check(range.end) && !self.is_checked.load(Relaxed) {
                self.inflate(source, source.size..source.size)?;
                self.is_checked.store(true, Relaxed);
            }
            self.inflate(source, range)
        };
        let bytes = (!self.is_damaged.load(Relaxed)).then(read).flatten();
        bytes.ok_or_else(|| {
            self.is_damaged.store(true, Relaxed);
            Fault::Corrupt
        })
    }

    fn inflate(&self, source: &Compressed, range: Range<usize>) -> Option<Vec<u8>> {
        let span = range.start / SPACING;
        let revisited = self.revisits[span]
            .get()
            .filter(|it| it.offset <= range.start);
        let nearest = revisited.or_else(|| self.places[..=span].iter().rev().find_map(Once::get));
        let (state, mut offset, window) = nearest.map_or((&State::START, 0, &[][..]), |place| {
            (&place.state, place.offset, &place.window)
        });
        let passed_over = range.start.saturating_sub(offset).min(SPACING);
        self.wasted.fetch_add(passed_over >> 10, Relaxed);
        let mut inflater = Inflater::resume(state)?;
        let mut bytes = Vec::with_capacity(range.len());
        // The bytes before `offset`.
        let mut recent = Vec::with_capacity(WINDOW + STEP + SLACK);
        recent.extend_from_slice(window);
        loop {
            let from = (range.start + bytes.len()).saturating_sub(offset - recent.len());
            let new = recent.get(from..).unwrap_or_default();
            bytes.extend_from_slice(&new[..new.len().min(range.len() - bytes.len())]);
            let has_ended = range.end < source.size || inflater.state().is_at_end();
            if offset >= range.end && has_ended {
                source.release();
                return Some(bytes);
            }
            recent.drain(..recent.len().saturating_sub(WINDOW));
            let checkpoint = || {
                Box::new(Checkpoint {
                    state: *inflater.state(),
                    offset,
                    window: recent[..].into(),
                })
            };
            if offset % SPACING < SLACK {
                self.places[offset / SPACING].get_or_init(checkpoint);
                source.release();
            } else if range.start.wrapping_sub(offset) < STEP {
                self.revisits[span].get_or_init(checkpoint);
            }
            // Asking for one byte too many makes the inflater find the end.
            let step = (STEP - offset % STEP).min(range.end + 1 - offset);
            let wanted = recent.len()..recent.len() + step;
            // SAFETY: the vector has room for that, and the inflater says how much it has written.
            unsafe {
                let length = inflater.inflate(source.input, recent.as_mut_ptr(), wanted)?;
                offset += length - recent.len();
                recent.set_len(length);
            }
            if offset > source.size {
                return None;
            }
        }
    }
}
