//! Whole rules, for the frames that take the general step.

use crate::space::Key;
use crate::sys::keyed::KeyedTable;
use crate::unwind::rule::{Rule, Source, Witness};

/// For the size of the arguments, the witness, the source, and what [`Rule::store`] writes. The few rules
/// that need more room are worked out at each use.
const WORDS: usize = 240 / size_of::<usize>();
/// The bytes before the source.
const NUMBERS: usize = 12;

static RULES: KeyedTable<WORDS> = KeyedTable::new();

fn bytes_of(words: &mut [usize; WORDS]) -> &mut [u8] {
    // SAFETY: numbers have no padding, and any bytes are valid for them.
    unsafe { core::slice::from_raw_parts_mut(words.as_mut_ptr().cast(), size_of_val(words)) }
}

/// Returns whether `rule` now is the key's. If not, its contents mean nothing.
#[inline(never)]
pub fn load(key: Key, rule: &mut Rule) -> bool {
    let mut words = [0; WORDS];
    RULES.load(key.0, &mut words) && unpack(bytes_of(&mut words), rule).is_some()
}

fn unpack(bytes: &[u8], rule: &mut Rule) -> Option<()> {
    let (numbers, rest) = bytes.split_at(NUMBERS);
    let (&[arguments_size, distance, hash], [source, stored @ ..]) = (numbers.as_chunks().0, rest)
    else {
        return None;
    };
    rule.load(stored)?;
    rule.head.arguments_size = u32::from_ne_bytes(arguments_size);
    rule.head.witness = Witness {
        distance: i32::from_ne_bytes(distance),
        hash: u32::from_ne_bytes(hash),
    };
    // SAFETY: `store` made this byte from a `Source`.
    rule.head.source = unsafe { core::mem::transmute::<u8, Source>(*source) };
    Some(())
}

#[inline(never)]
pub fn store(key: Key, rule: &Rule) -> Option<()> {
    let mut words = [0; WORDS];
    let (numbers, rest) = bytes_of(&mut words).split_at_mut(NUMBERS);
    let (source, stored) = rest.split_first_mut()?;
    let Witness { distance, hash } = rule.head.witness;
    let values = [rule.head.arguments_size, distance as u32, hash];
    numbers.copy_from_slice(values.map(u32::to_ne_bytes).as_flattened());
    // SAFETY: an enum without fields has no padding.
    *source = unsafe { core::mem::transmute::<Source, u8>(rule.head.source) };
    rule.store(stored)?;
    RULES.store(key.0, &words)
}

pub(super) fn flush() {
    RULES.clear();
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::unwind::rule::{Base, Kind, RegisterRule};
    use core::sync::atomic::{AtomicUsize, Ordering::Relaxed};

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
