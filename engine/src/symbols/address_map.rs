//! A map from addresses to values that is constant between steps.

use alloc::boxed::Box;
use alloc::collections::BinaryHeap;
use alloc::vec::Vec;
use core::ops::Range;

/// Each step's value holds from its address up to the next step's.
pub struct AddressMap<T> {
    steps: Box<[(u64, T)]>,
    /// Bucket `n` holds the steps from `buckets[n]` up to `buckets[n + 1]`, which leaves one or
    /// two to search. The first and the last bucket take in everything further out.
    buckets: Box<[u32]>,
    grid: Grid,
}

/// Divides addresses into buckets of one width.
#[derive(Clone, Copy)]
struct Grid {
    origin: u64,
    shift: u32,
    last: u32,
}

impl Grid {
    /// Fits the middle half of the steps, so that cold code far away does not widen the buckets.
    fn fit<T>(steps: &[(u64, T)]) -> Self {
        let count = steps.len() as u64;
        let quartile = |n: u64| steps.get((count * n / 4) as usize).map_or(0, |step| step.0);
        let spacing = quartile(3).saturating_sub(quartile(1)) / (count / 2 + 1);
        let shift = spacing.checked_ilog2().map_or(0, |log| log + 1).min(63);
        let origin = quartile(2).saturating_sub((count / 2).saturating_mul(1 << shift));
        Self {
            origin,
            shift,
            last: count as u32,
        }
    }

    #[inline]
    fn bucket(self, address: u64) -> usize {
        (address.saturating_sub(self.origin) >> self.shift).min(self.last.into()) as usize
    }
}

impl<T> AddressMap<T> {
    /// `steps` are in order of address. Among equal addresses the last one counts.
    pub fn new(mut steps: Vec<(u64, T)>) -> Self {
        steps.truncate(u32::MAX as usize);
        let grid = Grid::fit(&steps);
        let mut buckets = alloc::vec![0; steps.len() + 2];
        for (address, _) in &steps {
            buckets[grid.bucket(*address) + 1] += 1;
        }
        let mut below = 0;
        for count in &mut buckets {
            below += *count;
            *count = below;
        }
        Self {
            steps: steps.into(),
            buckets: buckets.into(),
            grid,
        }
    }

    #[inline]
    pub fn get(&self, address: u64) -> Option<&T> {
        self.step(address).map(|(_, value)| value)
    }

    /// The value at `address`, and where it begins.
    #[inline]
    pub fn step(&self, address: u64) -> Option<&(u64, T)> {
        let [from, to] = self
            .buckets
            .get(self.grid.bucket(address)..)?
            .first_chunk()?
            .map(|n| n as usize);
        let passed = from
            + self
                .steps
                .get(from..to)?
                .partition_point(|step| step.0 <= address);
        self.steps.get(passed.checked_sub(1)?)
    }
}

/// Tells which of a list of ranges, which may overlap, holds an address.
pub struct RangeMap(AddressMap<Option<u32>>);

impl RangeMap {
    /// Where ranges overlap, the one whose number has the greatest `priority` wins.
    pub fn new<P: Ord>(mut ranges: Vec<(Range<u64>, u32)>, priority: impl Fn(u32) -> P) -> Self {
        ranges.sort_by_cached_key(|(range, _)| range.start);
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
        ranges.sort_by_cached_key(|range| range.start);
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
        let mut generator = fastrand::Rng::with_seed(1);
        let mut random = |below: u64| generator.u64(..below);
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
