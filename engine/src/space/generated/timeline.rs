//! Functions in the order in which they were generated. A later one replaces what it overlaps.
//!
//! They lie in a few runs, each less than half as long as the one before, so a function is indexed
//! a logarithmic number of times however the list grows. Runs never change, and copies share them.

use super::Lines;
use super::table::Table;
use crate::elf::{Extent, Lazy};
use alloc::collections::BinaryHeap;
use alloc::sync::Arc;
use alloc::vec::Vec;
use core::ops::Range;
use core::sync::atomic::AtomicPtr;

/// Few buckets stay in the processor's cache, and these steps lie side by side.
const STEPS_PER_BUCKET: u64 = 4;
/// Code that lies further apart than this has buckets of its own.
const GAP: u64 = 16 << 20;
/// Runs are not joined beyond so many bytes of names, whose offsets have 32 bits.
const MOST_NAMES: usize = 1 << 31;

#[derive(Clone, Default)]
pub struct Timeline(Vec<Arc<(Batch, Index)>>);

/// Functions that have been read together.
#[derive(Default)]
pub struct Batch {
    entries: Vec<Entry>,
    names: Vec<u8>,
    /// For every entry, or for none.
    details: Vec<Arc<Details>>,
}

#[derive(Clone, Copy)]
struct Entry {
    start: u64,
    size: u32,
    /// Its name begins where that of the entry before ends.
    name_end: u32,
}

/// From `address` on, an entry is the last as far as it reaches. A search of a long list mostly waits
/// for memory, so this has all that it needs of the entry.
struct Step {
    address: u64,
    /// From the start of the entry's code.
    offset: u32,
    size: u32,
    number: u32,
    name_length: u32,
    kept: AtomicPtr<u8>,
}

/// What a jitdump has beyond a name.
#[derive(Default)]
pub struct Details {
    /// In nanoseconds. It rises from each function to the next.
    pub time: u64,
    pub lines: Lines,
    pub has_lost_lines: bool,
    pub table: Table,
    /// Where the function was until then. The rest is known only there.
    pub moved_from: Option<u64>,
}

/// A function that a search has found.
pub struct Listed<'a> {
    pub code: Extent,
    pub details: Option<&'a Details>,
    batch: &'a Batch,
    step: &'a Step,
}

impl Listed<'_> {
    pub fn name(&self) -> &[u8] {
        self.batch.name(self.step.number as usize)
    }

    /// 0 means that the code is gone.
    pub fn name_length(&self) -> usize {
        self.step.name_length as usize
    }

    /// A place for the session's copy of the name.
    pub fn kept(&self) -> &AtomicPtr<u8> {
        &self.step.kept
    }
}

impl Step {
    fn code(&self) -> Extent {
        Extent {
            address: self.address - u64::from(self.offset),
            size: self.size.into(),
        }
    }
}

impl Entry {
    fn code(&self) -> Extent {
        Extent {
            address: self.start,
            size: self.size.into(),
        }
    }
}

impl Batch {
    pub fn count(&self) -> usize {
        self.entries.len()
    }

    /// Returns false for code that cannot be. `name` has no NUL.
    pub fn push(&mut self, code: Extent, name: &[u8], details: Option<Details>) -> bool {
        let (Ok(size), Ok(name_end), Some(_)) = (
            code.size.try_into(),
            (self.names.len() + name.len()).try_into(),
            code.address.checked_add(code.size),
        ) else {
            return false;
        };
        self.entries.push(Entry {
            start: code.address,
            size,
            name_end,
        });
        self.names.extend_from_slice(name);
        self.details.extend(details.map(Arc::new));
        true
    }

    fn append(&mut self, later: &Self) {
        let shift = self.names.len() as u32;
        self.entries.extend(later.entries.iter().map(|entry| Entry {
            name_end: entry.name_end + shift,
            ..*entry
        }));
        self.names.extend_from_slice(&later.names);
        self.details.extend_from_slice(&later.details);
    }

    fn name(&self, number: usize) -> &[u8] {
        let start = self.entries[..number].last().map_or(0, |it| it.name_end);
        &self.names[start as usize..self.entries[number].name_end as usize]
    }

    fn time(&self, number: usize) -> u64 {
        self.details.get(number).map_or(0, |details| details.time)
    }
}

impl Timeline {
    /// Allocates.
    pub fn add(&mut self, mut batch: Batch) {
        if batch.entries.is_empty() {
            return;
        }
        while let Some(last) = self.0.pop_if(|last| {
            last.0.count() <= 2 * batch.count()
                && last.0.names.len().saturating_add(batch.names.len()) < MOST_NAMES
        }) {
            let later = core::mem::take(&mut batch);
            batch.append(&last.0);
            batch.append(&later);
        }
        let index = Index::new(&batch, 0..batch.count());
        self.0.push(Arc::new((batch, index)));
    }

    pub fn count(&self) -> usize {
        self.0.iter().map(|run| run.0.count()).sum()
    }

    /// The last function that was put at `address`, up to `time`.
    pub fn find(&self, address: u64, time: u64) -> Option<Listed<'_>> {
        self.0.iter().rev().find_map(|run| {
            let (batch, index) = &**run;
            let step = index.find(batch, address, time)?;
            Some(Listed {
                code: step.code(),
                details: batch.details.get(step.number as usize).map(|it| &**it),
                batch,
                step,
            })
        })
    }
}

/// Finds the last of some entries at each address, in a time that hardly depends on their number.
struct Index {
    entries: Range<usize>,
    steps: Vec<Step>,
    regions: Vec<Region>,
    /// The step that holds the first address of each bucket.
    buckets: Vec<u32>,
    /// Made when a search wants what a later entry has replaced.
    halves: Lazy<[Self; 2]>,
}

/// Steps that lie together, in buckets of equal size.
struct Region {
    base: u64,
    shift: u32,
    buckets: Range<usize>,
}

impl Index {
    fn new(batch: &Batch, entries: Range<usize>) -> Self {
        let steps = steps(batch, entries.clone());
        let (mut regions, mut buckets, mut step) = (Vec::new(), Vec::new(), 0);
        for near in steps.chunk_by(|a, b| b.address - a.address <= GAP) {
            let (base, first) = (near[0].address, buckets.len());
            let span = near[near.len() - 1].address - base;
            let shift =
                u64::BITS - (span / near.len() as u64 * STEPS_PER_BUCKET / 2).leading_zeros();
            for start in (0..=span >> shift).map(|bucket| base + (bucket << shift)) {
                while steps
                    .get(step + 1)
                    .is_some_and(|next| next.address <= start)
                {
                    step += 1;
                }
                buckets.push(step as u32);
            }
            regions.push(Region {
                base,
                shift,
                buckets: first..buckets.len(),
            });
        }
        buckets.push(steps.len().saturating_sub(1) as u32);
        Self {
            entries,
            steps,
            regions,
            buckets,
            halves: Lazy::default(),
        }
    }

    fn last_at(&self, address: u64) -> Option<&Step> {
        let passed = self.regions.partition_point(|it| it.base <= address);
        let region = self.regions[..passed].last()?;
        let bucket = ((address - region.base) >> region.shift).min(region.buckets.len() as u64 - 1);
        let bounds = &self.buckets[region.buckets.start + bucket as usize..];
        let steps = &self.steps[bounds[0] as usize..=bounds[1] as usize];
        let passed = steps.partition_point(|step| step.address <= address);
        (steps[..passed].last()).filter(|step| step.code().contains(address))
    }

    fn find(&self, batch: &Batch, address: u64, time: u64) -> Option<&Step> {
        let (last, Range { start, end }) = (self.last_at(address)?, &self.entries);
        if batch.time(last.number as usize) <= time {
            return Some(last);
        }
        (batch.time(*start) <= time).then_some(())?;
        let middle = start + (end - start) / 2;
        let halve = || Ok([*start..middle, middle..*end].map(|half| Self::new(batch, half)));
        let mut halves = self.halves.get(halve).ok()?.iter().rev();
        halves.find_map(|half| half.find(batch, address, time))
    }
}

/// Sweeps over the addresses, with the entries that have begun.
fn steps(batch: &Batch, entries: Range<usize>) -> Vec<Step> {
    let entry = |&number: &u32| &batch.entries[number as usize];
    let mut order: Vec<_> = (entries.start as u32..entries.end as u32).collect();
    order.sort_by_cached_key(|number| entry(number).start);
    let (mut waiting, mut begun) = (order.iter().peekable(), BinaryHeap::new());
    let mut steps: Vec<Step> = Vec::with_capacity(order.len());
    loop {
        let start = waiting.peek().map(|number| entry(number).start);
        let end = begun.peek().map(|number| entry(number).code().end());
        let Some(address) = start.into_iter().chain(end).min() else {
            return steps;
        };
        let has_ended = |number: &u32| entry(number).code().end() <= address;
        // Before the next entries cover those that have ended, so that the heap stays small.
        while begun.peek().is_some_and(has_ended) {
            begun.pop();
        }
        while let Some(number) = waiting.next_if(|number| entry(number).start == address) {
            if !has_ended(number) {
                begun.push(*number);
            }
        }
        if let Some(&last) = begun.peek()
            && steps.last().is_none_or(|step| step.number != last)
        {
            steps.push(Step {
                address,
                offset: (address - entry(&last).start) as u32,
                size: entry(&last).size,
                number: last,
                name_length: batch.name(last as usize).len() as u32,
                kept: AtomicPtr::default(),
            });
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn agrees_with_a_search_of_every_function_at_any_time() {
        let mut random = fastrand::Rng::with_seed(1);
        for _ in 0..60 {
            let (mut timeline, mut all) = (Timeline::default(), Vec::new());
            let place = |random: &mut fastrand::Rng| {
                [0, 1 << 40, u64::MAX - 9000][random.usize(..3)] + random.u64(..5000)
            };
            for _ in 0..random.usize(1..12) {
                let mut batch = Batch::default();
                for _ in 0..random.usize(..150) {
                    let longest = [5, 60, 60, 3000][random.usize(..4)];
                    let code = Extent {
                        address: place(&mut random),
                        size: random.u64(..longest),
                    };
                    let details = Details {
                        time: all.len() as u64 + 1,
                        ..Details::default()
                    };
                    assert!(batch.push(code, all.len().to_string().as_bytes(), Some(details)));
                    all.push(code);
                }
                timeline.add(batch);
                for _ in 0..200 {
                    let (address, time) = (place(&mut random), random.usize(..=all.len()));
                    let expected = all[..time].iter().rposition(|it| it.contains(address));
                    let found = timeline.find(address, time as u64);
                    let number =
                        found.map(|it| str::from_utf8(it.name()).unwrap().parse().unwrap());
                    assert_eq!(number, expected);
                }
            }
            assert!(timeline.0.len() <= 11);
        }
    }
}
