//! A map from addresses to values that is constant between steps.

use alloc::boxed::Box;
use alloc::collections::BinaryHeap;
use alloc::vec::Vec;
use core::ops::Range;

use crate::sys::prefetch;

/// Maps with fewer steps are searched whole.
const SMALL: usize = 32;
const STEPS_PER_BUCKET: u64 = 4;

/// A value that holds from its address up to the next step's. Line tables have millions.
#[derive(Clone, Copy)]
#[repr(C, packed(4))]
pub struct Step<T> {
    pub address: u64,
    pub value: T,
}

pub struct AddressMap<T> {
    steps: Box<[Step<T>]>,
    /// Bucket `n` holds the steps from `buckets[n]` up to `buckets[n + 1]`, which leaves a few to
    /// search. The first and the last bucket take in everything further out.
    buckets: Box<[u32]>,
    grid: Grid,
}

/// Divides addresses into buckets of one width.
#[derive(Clone, Copy, Default)]
struct Grid {
    origin: u64,
    shift: u32,
    last: u32,
}

impl Grid {
    /// Fits the middle half of the steps, so that cold code far away does not widen the buckets.
    fn fit<T>(steps: &[Step<T>]) -> Self {
        let quartile = |n: usize| steps[steps.len() / 4 * n].address;
        let count = steps.len() as u64 / STEPS_PER_BUCKET;
        let width = quartile(3).saturating_sub(quartile(1)) / (count / 2 + 1);
        let shift = width.checked_ilog2().map_or(0, |log| log + 1).min(63);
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

impl<T: Copy> AddressMap<T> {
    /// `steps` are in order of address. Among equal addresses the last one counts.
    pub fn new(mut steps: Vec<Step<T>>) -> Self {
        steps.truncate(u32::MAX as usize);
        let (mut grid, mut buckets) = (Grid::default(), Vec::new());
        if steps.len() >= SMALL {
            grid = Grid::fit(&steps);
            buckets = alloc::vec![0; grid.last as usize + 2];
            for (index, step) in (1..).zip(&steps) {
                buckets[grid.bucket(step.address) + 1] = index;
            }
            let mut below = 0;
            for end in &mut buckets {
                below = below.max(*end);
                *end = below;
            }
        }
        Self {
            steps: steps.into(),
            buckets: buckets.into(),
            grid,
        }
    }

    #[inline]
    pub fn get(&self, address: u64) -> Option<T> {
        self.step(address).map(|step| step.value)
    }

    /// The first of the steps to search, and their end.
    #[inline]
    fn bucket(&self, address: u64) -> [usize; 2] {
        let ends = self
            .buckets
            .get(self.grid.bucket(address)..)
            .and_then(<[_]>::first_chunk);
        ends.map_or([0, self.steps.len()], |ends| ends.map(|n| n as usize))
    }

    /// How many steps begin at or before `address`.
    #[inline]
    fn passed(&self, address: u64) -> Option<usize> {
        let [from, to] = self.bucket(address);
        // The search would otherwise wait for one cache line after another.
        for index in [from, to] {
            (self.steps.get(index.wrapping_sub(1))).inspect(|&step| prefetch(step));
        }
        Some(from + (self.steps.get(from..to)?).partition_point(|step| step.address <= address))
    }

    /// The value at `address`, and where it begins.
    #[inline]
    pub fn step(&self, address: u64) -> Option<Step<T>> {
        self.steps
            .get(self.passed(address)?.checked_sub(1)?)
            .copied()
    }

    /// The addresses between the steps on both sides of `address`.
    fn extent(&self, address: u64) -> Option<Range<u64>> {
        let (before, after) = self.steps.split_at_checked(self.passed(address)?)?;
        Some(
            before.last().map_or(0, |it| it.address)
                ..after.first().map_or(u64::MAX, |it| it.address),
        )
    }
}

pub fn sort_by_start(ranges: &mut [(Range<u64>, u32)]) {
    ranges.sort_unstable_by_key(|(range, _)| range.start);
}

/// Tells which of a list of ranges, which may overlap, holds an address.
pub struct RangeMap(AddressMap<u32>);

impl RangeMap {
    const GAP: u32 = u32::MAX;

    /// Where ranges overlap, the one whose number has the greatest `priority` wins.
    pub fn new<P: Ord>(mut ranges: Vec<(Range<u64>, u32)>, priority: impl Fn(u32) -> P) -> Self {
        sort_by_start(&mut ranges);
        let mut steps: Vec<Step<u32>> = Vec::with_capacity(2 * ranges.len());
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
            let value = open.peek().map_or(Self::GAP, |&(_, number, _)| number);
            if steps.last().map_or(Self::GAP, |step| step.value) != value {
                steps.push(Step { address, value });
            }
        }
    }

    #[inline]
    pub fn get(&self, address: u64) -> Option<usize> {
        let number = self.0.get(address)?;
        (number != Self::GAP).then_some(number as usize)
    }

    /// Like [`Self::get`], and narrows `extent` to addresses that have the same answer.
    pub fn get_within(&self, address: u64, extent: &mut Range<u64>) -> Option<usize> {
        let own = self.0.extent(address).unwrap_or(0..0);
        *extent = extent.start.max(own.start)..extent.end.min(own.end);
        self.get(address)
    }

    pub fn is_empty(&self) -> bool {
        self.0.steps.is_empty()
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
    #[inline]
    pub(crate) fn end_from(&self, address: u64) -> Option<u64> {
        let passed = self.0.partition_point(|range| range.start <= address);
        Some(self.0.get(passed.checked_sub(1)?)?.end).filter(|&end| address < end)
    }

    /// Whether a range of debug information describes code that is there. Linkers leave the
    /// ranges of discarded code behind, starting at 0, at 1 or near the last address.
    pub(crate) fn is_live(&self, range: &Range<u64>) -> bool {
        !range.is_empty() && self.end_from(range.start).is_some()
    }

    /// Whether a range of discarded code ends so near the first live code that the next function of
    /// its section would lie over that.
    pub(crate) fn is_reached_by(&self, range: &Range<u64>) -> bool {
        const PADDING: u64 = 64;
        let reaches = |first: u64| range.start < first && range.end.saturating_add(PADDING) > first;
        self.0.first().is_some_and(|section| reaches(section.start))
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
                let mut extent = 0..u64::MAX;
                assert_eq!(map.get_within(address, &mut extent), expected);
                let mut others = (0..=300).map(at).filter(|other| extent.contains(other));
                assert!(extent.start <= address && (address < extent.end || address == u64::MAX));
                assert!(round >= 60 || others.all(|other| map.get(other) == expected));
            }
        }
    }
}
