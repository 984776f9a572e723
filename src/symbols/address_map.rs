//! A map from addresses to values that is constant between steps.

use alloc::boxed::Box;
use alloc::collections::BinaryHeap;
use alloc::vec::Vec;
use core::ops::Range;

/// Each step's value holds from its address up to the next step's.
pub struct AddressMap<T> {
    steps: Box<[(u64, T)]>,
    /// `buckets[n]` steps lie below `first + (n << shift)`. That leaves a few to search.
    buckets: Box<[u32]>,
    first: u64,
    shift: u32,
}

impl<T> AddressMap<T> {
    /// `steps` are in order of address. Among equal addresses the last one counts.
    pub fn new(mut steps: Vec<(u64, T)>) -> Self {
        steps.truncate(u32::MAX as usize);
        let first = steps.first().map_or(0, |step| step.0);
        let span = steps.last().map_or(0, |step| step.0.saturating_sub(first));
        let shift = (span / (steps.len() as u64 + 1))
            .checked_ilog2()
            .map_or(0, |log| log + 1)
            .min(63);
        let mut buckets = alloc::vec![0; (span >> shift) as usize + 2];
        for (address, _) in &steps {
            let bucket = (address.saturating_sub(first).min(span) >> shift) as usize;
            buckets[bucket + 1] += 1;
        }
        let mut below = 0;
        for count in &mut buckets {
            below += *count;
            *count = below;
        }
        Self {
            steps: steps.into(),
            buckets: buckets.into(),
            first,
            shift,
        }
    }

    #[inline]
    pub fn get(&self, address: u64) -> Option<&T> {
        let bucket = usize::try_from(address.checked_sub(self.first)? >> self.shift).ok();
        let Some(&[from, to]) = bucket.and_then(|n| self.buckets.get(n..)?.first_chunk()) else {
            return self.steps.last().map(|step| &step.1);
        };
        let near = self.steps.get(from as usize..to as usize)?;
        let passed = from as usize + near.partition_point(|step| step.0 <= address);
        Some(&self.steps.get(passed.checked_sub(1)?)?.1)
    }
}

/// Tells which of a list of ranges, which may overlap, holds an address.
pub struct RangeMap(AddressMap<Option<u32>>);

impl RangeMap {
    /// Where ranges overlap, the one whose number has the greatest `priority` wins.
    pub fn new<P: Ord>(mut ranges: Vec<(Range<u64>, u32)>, priority: impl Fn(u32) -> P) -> Self {
        ranges.sort_unstable_by_key(|(range, _)| range.start);
        let mut steps: Vec<(u64, Option<u32>)> = Vec::with_capacity(2 * ranges.len());
        let mut waiting = ranges.into_iter().peekable();
        let mut open: BinaryHeap<(P, u32, u64)> = BinaryHeap::new();
        loop {
            // The winner changes only where a range starts or where the winner ends.
            let starts = waiting.peek().map(|(range, _)| range.start);
            let ends = open.peek().map(|&(_, _, end)| end);
            let Some(address) = starts.into_iter().chain(ends).min() else {
                return Self(AddressMap::new(steps));
            };
            while open.peek().is_some_and(|&(_, _, end)| end <= address) {
                open.pop();
            }
            while let Some((range, number)) = waiting.next_if(|(range, _)| range.start == address) {
                if !range.is_empty() {
                    open.push((priority(number), number, range.end));
                }
            }
            let winner = open.peek().map(|&(_, number, _)| number);
            if steps.last().and_then(|step| step.1) != winner {
                steps.push((address, winner));
            }
        }
    }

    #[inline]
    pub fn get(&self, address: u64) -> Option<usize> {
        self.0.get(address)?.map(|number| number as usize)
    }
}

/// The addresses at which an image has code.
pub struct Code(Box<[Range<u64>]>);

impl Code {
    pub fn new(ranges: impl Iterator<Item = Range<u64>>) -> Self {
        let mut ranges: Vec<_> = ranges.filter(|range| !range.is_empty()).collect();
        ranges.sort_unstable_by_key(|range| range.start);
        Self(ranges.into())
    }

    /// The end of the section that holds `address`.
    pub fn end_from(&self, address: u64) -> Option<u64> {
        let passed = self.0.partition_point(|range| range.start <= address);
        Some(self.0.get(passed.checked_sub(1)?)?.end).filter(|&end| address < end)
    }

    /// Whether a range of debug information describes code that is there. Linkers leave the
    /// ranges of discarded code behind, starting at 0, at 1 or near the last address.
    pub fn is_live(&self, range: &Range<u64>) -> bool {
        !range.is_empty() && self.end_from(range.start).is_some()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn agrees_with_a_search_of_every_range() {
        let mut seed = 1_u64;
        let mut random = |below: u64| {
            seed = seed
                .wrapping_mul(6364136223846793005)
                .wrapping_add(1442695040888963407);
            (seed >> 33) % below
        };
        for round in 0..600 {
            let (base, scale) = [(0, 1), (u64::MAX - 300, 1), (0, u64::MAX / 300)][round % 3];
            let at = |position: u64| base + position * scale;
            let ranges: Vec<_> = (0..random(30) as u32)
                .map(|number| {
                    let start = random(250);
                    (at(start)..at(start + random(50)), number)
                })
                .collect();
            let map = RangeMap::new(ranges.clone(), |number| number);
            for address in (0..=300).map(at).flat_map(|at| [at.wrapping_sub(1), at]) {
                let expected = ranges
                    .iter()
                    .rposition(|(range, _)| range.contains(&address));
                assert_eq!(map.get(address), expected, "{address} in {ranges:?}");
            }
        }
    }
}
