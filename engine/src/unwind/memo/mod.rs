//! A recent trace, kept so that later ones can confirm its frames and need not work them out.
//!
//! A short step is decided by its frame's address, its stack pointer and, for some rules, its frame
//! pointer. So a walk that comes to a remembered frame goes on as the remembered one did for as
//! long as the stack holds the same return addresses, and the same frame pointers where a rule
//! used one. Their places are known beforehand, so no load waits for another.

mod pool;
mod record;
mod replay;

pub use pool::{MemoGuard, flush};

use super::short::{Packed, below};
use crate::arch::Arch;
use crate::space::KeyRange;

const INDEX_BITS: u32 = 12;
const MOST_FRAMES: usize = 1 << INDEX_BITS;
const MOST_RUNS: usize = 64;
/// One for each 16 bytes of stack.
const HINT_COUNT: usize = 1024;
/// A trace is recorded once those before it have missed this many times as many frames as the memo
/// holds. Recording thus takes a bounded share of the time, however little the stacks repeat.
const PATIENCE: usize = 16;
/// Spares a program that takes one trace the page faults.
const LEAST_MISSED: usize = 64;

/// All zeros are an empty one.
#[repr(C)]
pub struct Memo {
    /// How many frames were worked out since the last recording.
    missed: usize,
    is_recording: bool,
    /// The first so many of `frames` are valid, and so are their runs.
    length: usize,
    run_count: usize,
    runs: [Run; MOST_RUNS],
    /// By stack pointer, the index of the frame that may have it, below the last bits of its address.
    hints: [u32; HINT_COUNT],
    frames: [MemoFrame; MOST_FRAMES],
    /// The return address that the step from each frame reads.
    /// Where that is a [`Check::PAIR`], the other two rows have the pair.
    checks: [[Check; MOST_FRAMES]; 3],
}

/// The frames of one run of the tuned loop.
struct Run {
    /// The index of the frame at which it stopped.
    last: usize,
    last_sp: u64,
    last_rule: Option<Packed>,
    keys: KeyRange,
}

#[derive(Clone, Copy)]
struct MemoFrame {
    ip: u64,
    sp: u64,
    fp: u64,
    /// How far below `sp` the step to this frame read `fp`, or 0 if it kept its callee's.
    fp_depth: i16,
    /// The index of the last frame of the run, up to this one, that has such a depth, or 0.
    fp_read_at: u16,
    run: u8,
    /// Whether the rest of the run depends on this frame's `fp`.
    needs_fp: bool,
    /// Whether it has a frame in the module that its keys are for.
    needs_keys: bool,
}

impl MemoFrame {
    #[inline]
    fn fp_place(&self) -> *const u8 {
        below(self.sp, self.fp_depth.into()) as *const u8
    }
}

/// An address, and the word that it held. Two places are not on the stack and never hold their
/// word, so that the loop over checks needs no other way out.
#[derive(Clone, Copy)]
struct Check {
    place: *const u8,
    word: u64,
}

static ZEROS: [u64; 2] = [0; _];

impl Check {
    /// No step from this frame is known.
    const END: Self = Self {
        place: (&raw const ZEROS[0]).cast(),
        word: 1,
    };
    /// The step reads a return address, and a frame pointer that a later rule uses.
    const PAIR: Self = Self {
        place: (&raw const ZEROS[1]).cast(),
        word: 1,
    };

    /// # Safety
    /// The place must be readable.
    #[inline(always)]
    unsafe fn holds<A: Arch>(self) -> bool {
        // SAFETY: the caller's promise.
        unsafe { word_at::<A>(self.place) == self.word }
    }
}

/// # Safety
/// The word must be readable.
#[inline(always)]
unsafe fn word_at<A: Arch>(place: *const u8) -> u64 {
    // SAFETY: the caller's promise.
    A::number(unsafe { core::slice::from_raw_parts(place, A::WORD.into()) })
}

impl Memo {
    #[inline]
    fn begin_trace(&mut self) {
        self.is_recording = self.missed >= PATIENCE * self.length + LEAST_MISSED;
        if self.is_recording {
            self.clear();
        }
    }

    #[cold]
    fn clear(&mut self) {
        (self.missed, self.length, self.run_count) = (0, 0, 0);
    }

    #[inline]
    pub fn is_recording(&self) -> bool {
        self.is_recording
    }

    #[inline]
    pub fn count_missed(&mut self, frames: usize) {
        self.missed = self.missed.wrapping_add(frames);
    }

    /// The index of a frame that may be this one.
    #[inline(always)]
    pub fn find(&self, ip: u64, sp: u64) -> Option<usize> {
        let index = (self.hints[hint_for(sp)] ^ (ip as u32) << INDEX_BITS) as usize;
        (index < MOST_FRAMES).then_some(index)
    }
}

#[inline(always)]
fn hint_for(sp: u64) -> usize {
    (sp / 16) as usize % HINT_COUNT
}
