//! Values of several words by key, in bounded memory that threads share without a lock. Each slot has
//! a sequence number, odd while it is being written; whoever finds it so goes without.

use super::OnDemand;
use core::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use core::sync::atomic::{AtomicUsize, fence};

const WAYS: usize = 4;
const KEY_WORDS: usize = size_of::<u64>() / size_of::<usize>();
/// The key of an empty slot.
const NONE: u64 = 0;

type Set<const WORDS: usize> = [Slot<WORDS>; WAYS];

pub struct KeyedTable<const WORDS: usize> {
    /// Most programs have few values. The first that finds no room here brings in `large`.
    small: OnDemand<[Set<WORDS>; 64]>,
    large: OnDemand<[Set<WORDS>; 1024]>,
}

#[repr(C, align(64))]
struct Slot<const WORDS: usize> {
    sequence: AtomicUsize,
    key: [AtomicUsize; KEY_WORDS],
    value: [AtomicUsize; WORDS],
}

#[inline(always)]
fn key_words(key: u64) -> [usize; KEY_WORDS] {
    core::array::from_fn(|index| (key >> (index as u32 * usize::BITS)) as usize)
}

#[inline(always)]
fn load_words<const N: usize>(words: &[AtomicUsize; N]) -> [usize; N] {
    core::array::from_fn(|index| words[index].load(Relaxed))
}

fn store_words(words: &[AtomicUsize], values: &[usize]) {
    for (word, &value) in words.iter().zip(values) {
        word.store(value, Relaxed);
    }
}

impl<const WORDS: usize> Slot<WORDS> {
    /// A hint, until the sequence number confirms it.
    #[inline(always)]
    fn has(&self, key: u64) -> bool {
        load_words(&self.key) == key_words(key)
    }

    #[inline(always)]
    fn read(&self, key: u64, into: &mut [usize; WORDS]) -> bool {
        let before = self.sequence.load(Acquire) & !1;
        if !self.has(key) {
            return false;
        }
        for (word, stored) in into.iter_mut().zip(&self.value) {
            *word = stored.load(Relaxed);
        }
        fence(Acquire);
        before != 0 && self.sequence.load(Relaxed) == before
    }

    fn write(&self, key: u64, value: &[usize]) {
        let before = self.sequence.load(Relaxed) & !1;
        if (self
            .sequence
            .compare_exchange(before, before + 1, Acquire, Relaxed))
        .is_ok()
        {
            fence(Release);
            store_words(&self.key, &key_words(key));
            store_words(&self.value, value);
            self.sequence.store(before.wrapping_add(2), Release);
        }
    }
}

#[inline(always)]
fn set_of<T, const N: usize>(sets: &[T; N], key: u64) -> &T {
    &sets[(key.wrapping_mul(0x9e37_79b9_7f4a_7c15) >> 40) as usize % N]
}

impl<const WORDS: usize> KeyedTable<WORDS> {
    pub const fn new() -> Self {
        // SAFETY: the slots are made of atomic numbers.
        unsafe {
            Self {
                small: OnDemand::zeroed(),
                large: OnDemand::zeroed(),
            }
        }
    }

    /// Returns whether `into` now is the key's value. If not, its contents mean nothing.
    #[inline(always)]
    pub fn load(&self, key: u64, into: &mut [usize; WORDS]) -> bool {
        // What was stored before the large table came is still in the small one.
        (matches!(self.large.get(), Some(sets) if Self::read(set_of(sets, key), key, into)))
            || matches!(self.small.get(), Some(sets) if Self::read(set_of(sets, key), key, into))
    }

    #[inline(always)]
    fn read(set: &Set<WORDS>, key: u64, into: &mut [usize; WORDS]) -> bool {
        for slot in set {
            if slot.has(key) {
                return slot.read(key, into);
            }
        }
        false
    }

    /// The value takes the key's own slot, or the least often written, which is an empty one or else
    /// the oldest. `None` if there is no memory.
    pub fn store(&self, key: u64, value: &[usize; WORDS]) -> Option<()> {
        let large = self.large.get().map(|sets| set_of(sets, key));
        let mut ways = large.or_else(|| Some(set_of(self.small.get_or_map()?, key)))?;
        let own = ways.iter().find(|slot| slot.has(key));
        if own.is_none() && !ways.iter().any(|slot| slot.has(NONE)) {
            ways = (self.large.get_or_map()).map_or(ways, |sets| set_of(sets, key));
        }
        let slot = own.or_else(|| ways.iter().min_by_key(|slot| slot.sequence.load(Relaxed)))?;
        slot.write(key, value);
        Some(())
    }

    pub fn clear(&self) {
        let sets = self.small.get().into_iter().flatten();
        let slots = sets.chain(self.large.get().into_iter().flatten()).flatten();
        for slot in slots.filter(|slot| !slot.has(NONE)) {
            slot.write(NONE, &[]);
        }
    }
}
