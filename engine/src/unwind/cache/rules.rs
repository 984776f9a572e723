//! Whole rules, for the frames that take the general step. Each slot has a sequence number, odd
//! while it is being written; whoever finds it so goes without.

use crate::space::Key;
use crate::sys::OnDemand;
use crate::unwind::rule::{Rule, Source, Witness};
use core::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use core::sync::atomic::{AtomicUsize, fence};

const WAYS: usize = 4;
const WORD: usize = size_of::<usize>();

/// Most programs have few such rules. The first that finds no room here brings in `LARGE`.
// SAFETY: the slots are made of atomic numbers.
static SMALL: OnDemand<[[Slot; WAYS]; 64]> = unsafe { OnDemand::zeroed() };
// SAFETY: likewise.
static LARGE: OnDemand<[[Slot; WAYS]; 1024]> = unsafe { OnDemand::zeroed() };

/// The bytes of a key, which is 0 in an empty slot.
type KeyWords = [[u8; WORD]; 8 / WORD];
/// The size of the arguments, the witness, the source, and what [`Rule::store`] writes. The few rules that need
/// more room are worked out at each use.
type RuleWords = [[u8; WORD]; 240 / WORD];
/// The bytes before the source.
const NUMBERS: usize = 12;

#[repr(C, align(64))]
struct Slot {
    sequence: AtomicUsize,
    key: [AtomicUsize; size_of::<KeyWords>() / WORD],
    rule: [AtomicUsize; size_of::<RuleWords>() / WORD],
}

#[inline]
fn load_words<const N: usize>(words: &[AtomicUsize; N]) -> [[u8; WORD]; N] {
    core::array::from_fn(|index| words[index].load(Relaxed).to_ne_bytes())
}

fn store_words(words: &[AtomicUsize], bytes: &[u8]) {
    for (word, bytes) in words.iter().zip(bytes.as_chunks().0) {
        word.store(usize::from_ne_bytes(*bytes), Relaxed);
    }
}

impl Slot {
    /// A hint, until the sequence number confirms it.
    #[inline]
    fn has(&self, key: Key) -> bool {
        load_words(&self.key).as_flattened() == key.0.to_ne_bytes()
    }

    fn read(&self, key: Key, rule: &mut Rule) -> Option<()> {
        let before = self.sequence.load(Acquire);
        let (has_key, words) = (self.has(key), load_words(&self.rule));
        fence(Acquire);
        if !has_key || before == 0 || before % 2 == 1 || self.sequence.load(Relaxed) != before {
            return None;
        }
        let (numbers, rest) = words.as_flattened().split_at(NUMBERS);
        let (&[arguments_size, distance, hash], [source, stored @ ..]) =
            (numbers.as_chunks().0, rest)
        else {
            return None;
        };
        rule.load(stored)?;
        rule.head.arguments_size = u32::from_ne_bytes(arguments_size);
        rule.head.witness = Witness {
            distance: i32::from_ne_bytes(distance),
            hash: u32::from_ne_bytes(hash),
        };
        // SAFETY: the slot has been written, and `store` made this byte from a `Source`.
        rule.head.source = unsafe { core::mem::transmute::<u8, Source>(*source) };
        Some(())
    }

    fn write(&self, key: Key, rule: &[u8]) {
        let before = self.sequence.load(Relaxed) & !1;
        if self
            .sequence
            .compare_exchange(before, before + 1, Acquire, Relaxed)
            .is_ok()
        {
            fence(Release);
            store_words(&self.key, &key.0.to_ne_bytes());
            store_words(&self.rule, rule);
            self.sequence.store(before.wrapping_add(2), Release);
        }
    }
}

fn set_of<const N: usize>(sets: &[[Slot; WAYS]; N], key: Key) -> &[Slot; WAYS] {
    &sets[(key.0.wrapping_mul(0x9e37_79b9_7f4a_7c15) >> 40) as usize % N]
}

fn ways(key: Key) -> Option<&'static [Slot; WAYS]> {
    let large = LARGE.get().map(|sets| set_of(sets, key));
    large.or_else(|| Some(set_of(SMALL.get()?, key)))
}

/// The key's own slot, or the least often written, which is an empty one or else the oldest.
fn slot_for(key: Key) -> Option<&'static Slot> {
    let mut ways = ways(key).or_else(|| Some(set_of(SMALL.get_or_map()?, key)))?;
    if let Some(own) = ways.iter().find(|slot| slot.has(key)) {
        return Some(own);
    }
    if !ways.iter().any(|slot| slot.has(Key(0))) {
        ways = LARGE.get_or_map().map_or(ways, |sets| set_of(sets, key));
    }
    ways.iter().min_by_key(|slot| slot.sequence.load(Relaxed))
}

/// Returns whether `rule` now is the key's. If not, its contents mean nothing.
#[inline(never)]
pub fn load(key: Key, rule: &mut Rule) -> bool {
    // What was stored before the large table came is still in the small one.
    let earlier = LARGE.get().and(SMALL.get()).map(|sets| set_of(sets, key));
    let mut ways = ways(key).into_iter().chain(earlier).flatten();
    ways.any(|slot| slot.has(key) && slot.read(key, rule).is_some())
}

#[inline(never)]
pub fn store(key: Key, rule: &Rule) -> Option<()> {
    let mut bytes = [0; size_of::<RuleWords>()];
    let (numbers, rest) = bytes.split_at_mut(NUMBERS);
    let (source, stored) = rest.split_first_mut()?;
    let Witness { distance, hash } = rule.head.witness;
    let values = [rule.head.arguments_size, distance as u32, hash];
    numbers.copy_from_slice(values.map(u32::to_ne_bytes).as_flattened());
    // SAFETY: an enum without fields has no padding.
    *source = unsafe { core::mem::transmute::<Source, u8>(rule.head.source) };
    rule.store(stored)?;
    slot_for(key)?.write(key, &bytes);
    Some(())
}

pub(super) fn flush() {
    let sets = SMALL.get().into_iter().flatten();
    let slots = sets.chain(LARGE.get().into_iter().flatten()).flatten();
    for slot in slots.filter(|slot| !slot.has(Key(0))) {
        slot.write(Key(0), &[]);
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::unwind::rule::{Base, Kind, RegisterRule};

    fn numbered(number: u8) -> Rule {
        let mut rule = Rule::new(Kind::Signal, Source::DebugFrame, number);
        rule.head.arguments_size = u32::from(number) << 20;
        rule.head.witness.distance = -i32::from(number);
        let recovery =
            |slot| RegisterRule::stored(slot, Base::Register(number), -i32::from(number));
        rule.recoveries.extend((0..number % 22).map(recovery));
        rule.expressions.extend((0..44).map(|_| number));
        rule
    }

    #[test]
    fn a_load_never_mixes_two_stores() {
        let key = Key::issue(1).unwrap();
        let hits = AtomicUsize::new(0);
        std::thread::scope(|scope| {
            for _ in 0..3 {
                scope.spawn(|| {
                    let mut rule = Rule::blank();
                    for number in (0..=255).cycle().take(10_000) {
                        store(key, &numbered(number)).unwrap();
                        if load(key, &mut rule) {
                            assert_eq!(rule, numbered(rule.head.return_slot));
                            hits.fetch_add(1, Relaxed);
                        }
                    }
                });
            }
        });
        assert!(hits.into_inner() > 0);
    }
}
