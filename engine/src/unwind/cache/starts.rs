//! How far each instruction is from the start of its procedure. A key and its distance share one
//! word, so a race can cost only a miss.

use crate::space::{KEY_BITS, Key};
use crate::sys::{CacheWord, OnDemand};
use core::sync::atomic::Ordering::Relaxed;

const DISTANCE_BITS: u32 = 64 - KEY_BITS;
const DISTANCE_MASK: u64 = (1 << DISTANCE_BITS) - 1;
const SET_BITS: u32 = 12;

/// Each set holds its two newest words. A word has one more than the distance, so none is 0.
// SAFETY: the words are made of atomic numbers.
static SETS: OnDemand<[[CacheWord; 2]; 1 << SET_BITS]> = unsafe { OnDemand::zeroed() };

#[inline]
fn set_of(key: Key) -> usize {
    (key.0.wrapping_mul(0x9e37_79b9_7f4a_7c15) >> (64 - SET_BITS)) as usize
}

#[inline]
pub fn find(key: Key) -> Option<u64> {
    let mut words = SETS.get()?[set_of(key)]
        .iter()
        .map(|word| word.load(Relaxed));
    (words.find(|word| word >> DISTANCE_BITS == key.0)? & DISTANCE_MASK).checked_sub(1)
}

/// Does nothing for a distance of 32 KiB or more.
pub fn store(key: Key, distance: u64) {
    if distance < DISTANCE_MASK
        && let Some(sets) = SETS.get_or_map()
    {
        let [newer, older] = &sets[set_of(key)];
        older.store(newer.load(Relaxed), Relaxed);
        newer.store(key.0 << DISTANCE_BITS | (distance + 1), Relaxed);
    }
}

pub(super) fn flush() {
    // Untouched pages stay untouched.
    let words = SETS.get().into_iter().flatten().flatten();
    words
        .filter(|word| word.load(Relaxed) != 0)
        .for_each(|word| word.store(0, Relaxed));
}
