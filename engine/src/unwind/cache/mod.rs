//! Rules by key, in bounded memory that all threads and spaces share without a lock.

pub mod rules;
pub mod starts;
pub mod verified;
pub mod words;

/// Forgets every rule. Keys make that needless unless the tables for permanent code change.
pub fn flush() {
    words::flush();
    rules::flush();
    starts::flush();
    verified::flush();
    #[cfg(any(target_arch = "x86_64", target_arch = "aarch64"))]
    super::throwing::flush();
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::space::Key;
    use verified::VerifiedKey;

    /// Runs `check` for many keys, each with its number, on threads that race for the same ones.
    fn race(check: impl Fn(Key, u64) -> bool + Sync) {
        const COUNT: u64 = 20_000;
        let first = Key::issue(COUNT).unwrap();
        let run = || {
            let hits = (0..COUNT).filter(|&number| check(Key(first.0 + number), number));
            assert!(hits.count() as u64 > COUNT / 2);
        };
        std::thread::scope(|scope| (0..3).for_each(|_| drop(scope.spawn(run))));
    }

    #[test]
    fn words_stay_with_their_keys_while_the_table_grows() {
        race(|key, number| {
            let rule = (number % 1000) as u16;
            let earlier = words::Table::current();
            words::store(key, rule);
            assert!(earlier.find(key).is_none_or(|found| found == rule));
            let found = words::Table::current().find(key);
            found.inspect(|&found| assert_eq!(found, rule)).is_some()
        });
    }

    #[test]
    fn distances_stay_with_their_keys() {
        race(|key, distance| {
            starts::store(key, distance);
            starts::find(key)
                .inspect(|&found| assert_eq!(found, distance))
                .is_some()
        });
    }

    #[test]
    fn only_remembered_facts_are_known() {
        race(|_, number| {
            VerifiedKey::dead_end(number, 1).remember();
            assert!(!VerifiedKey::dead_end(number, 2).is_known());
            VerifiedKey::dead_end(number, 1).is_known()
        });
    }
}
