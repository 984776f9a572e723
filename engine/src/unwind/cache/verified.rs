//! Inferred steps that have been checked once, so that a walk which takes the very same step again
//! reads no code and makes no system call.
//!
//! A step is known by its frame's address and size and its caller's address. Code that replaces the
//! old at that address passes for it only if its stack holds the same caller at the same height.

use crate::space::Key;
use crate::sys::OnDemand;
use crate::unwind::Position;
use core::sync::atomic::{AtomicU32, Ordering::Relaxed};

const SET_BITS: u32 = 13;

/// Each set holds the fingerprints of its two newest facts.
// SAFETY: the sets are made of atomic numbers.
static SETS: OnDemand<[[AtomicU32; 2]; 1 << SET_BITS]> = unsafe { OnDemand::zeroed() };

/// A hash of what was checked.
#[derive(Clone, Copy)]
pub struct VerifiedKey(u64);

impl VerifiedKey {
    /// The frame pointer of `callee` leads to its own frame record, and so to `caller`.
    #[inline]
    pub fn frame_record(callee: Position, caller: Position) -> Self {
        Self::of_step(0, callee, caller)
    }

    /// The rule of `callee` leads to `caller`.
    pub fn step(callee: Position, caller: Position) -> Self {
        Self::of_step(2, callee, caller)
    }

    /// There is code at this return address.
    pub fn return_address(address: u64) -> Self {
        Self::of([address, 4, 0])
    }

    /// Code has run within some pages of this address.
    pub fn code_near(address: u64) -> Self {
        Self::of([address >> 16, 5, 0])
    }

    /// A sample in a block of code with this hash had no frame pointer, and reading there failed.
    pub fn dead_end(block: u64, hash: u64) -> Self {
        Self::of([block, 6, hash])
    }

    /// The function whose first instruction has this key never moves the stack pointer.
    pub fn leaf(start: Key) -> Self {
        Self::of([start.0, 7, 0])
    }

    #[inline]
    fn of_step(kind: u64, callee: Position, caller: Position) -> Self {
        let size = caller.sp.wrapping_sub(callee.sp);
        let shape = size << 3 | kind | u64::from(callee.is_exact);
        Self::of([callee.ip, shape, caller.ip])
    }

    #[inline]
    fn of(words: [u64; 3]) -> Self {
        let mix =
            |hash: u64, word: u64| (hash ^ hash >> 32 ^ word).wrapping_mul(0x9e37_79b9_7f4a_7c15);
        Self(words.into_iter().fold(0, mix))
    }

    #[inline]
    fn set(self) -> usize {
        (self.0 >> (64 - SET_BITS)) as usize
    }

    #[inline]
    fn fingerprint(self) -> u32 {
        (self.0 >> (32 - SET_BITS)) as u32 | 1
    }

    #[inline]
    pub fn is_known(self) -> bool {
        let is_here = |word: &AtomicU32| word.load(Relaxed) == self.fingerprint();
        SETS.get()
            .is_some_and(|sets| sets[self.set()].iter().any(is_here))
    }

    pub fn remember(self) {
        if !self.is_known()
            && let Some(sets) = SETS.get_or_map()
        {
            let [newer, older] = &sets[self.set()];
            older.store(newer.load(Relaxed), Relaxed);
            newer.store(self.fingerprint(), Relaxed);
        }
    }
}

pub(super) fn flush() {
    // Untouched pages stay untouched.
    let words = SETS.get().into_iter().flatten().flatten();
    words
        .filter(|word| word.load(Relaxed) != 0)
        .for_each(|word| word.store(0, Relaxed));
}
