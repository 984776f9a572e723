//! Keeps a stack of any depth in little room: recursion becomes a count, and of what is still too
//! long the two ends remain.

use super::model::{Frame, Repeat};
use super::settings::Format;
use alloc::vec::Vec;

const LONGEST_PERIOD: usize = 64;
/// Shorter recursion is easier to read in full.
const FEWEST_FRAMES: usize = 8;
const FEWEST_COPIES: usize = 3;

pub struct RecursionFolder<'a> {
    frames: Vec<Frame<'a>>,
    folds: bool,
    /// How many innermost and outermost frames to keep.
    limits: Option<(usize, usize)>,
    /// How many of the last frames follow each other without a fold or a gap.
    plain: usize,
    /// While the last frame's repetition goes on: how far into the next copy the stack has come.
    partial: Option<usize>,
}

impl<'a> RecursionFolder<'a> {
    /// For frames that were counted already.
    pub fn keeping_all(format: Format) -> Self {
        Self {
            frames: Vec::new(),
            folds: format == Format::Text,
            limits: None,
            plain: 0,
            partial: None,
        }
    }

    /// For a walk, which may have millions of frames.
    pub fn keeping_ends(format: Format) -> Self {
        let limits = if format == Format::Text {
            (300, 200)
        } else {
            (1024, 256)
        };
        Self {
            limits: Some(limits),
            ..Self::keeping_all(format)
        }
    }

    pub fn push(&mut self, frame: Frame<'a>) {
        if self.continues_repetition(&frame) {
            return;
        }
        self.end_repetition();
        if self
            .frames
            .last()
            .is_some_and(|last| last.next_index() != frame.index)
        {
            self.plain = 0;
        }
        self.frames.push(frame);
        self.plain += 1;
        if self.folds {
            self.begin_repetition();
        }
        if self
            .limits
            .is_some_and(|(inner, outer)| self.frames.len() >= inner + 2 * outer)
        {
            self.drop_middle();
        }
    }

    pub fn finish(mut self) -> Vec<Frame<'a>> {
        self.end_repetition();
        self.drop_middle();
        self.frames
    }

    fn continues_repetition(&mut self, frame: &Frame) -> bool {
        let count = self.frames.len();
        let Some((partial, last)) = self.partial.zip(self.frames.last()) else {
            return false;
        };
        let Some(mut repeat) = last.repeat else {
            return false;
        };
        let is_next = last.next_index().checked_add(partial as u64) == Some(frame.index);
        if !is_next || !are_alike(&self.frames[count - repeat.period + partial], frame) {
            return false;
        }
        repeat.times += u64::from(partial + 1 == repeat.period);
        self.frames[count - 1].repeat = Some(repeat);
        self.partial = Some((partial + 1) % repeat.period);
        true
    }

    /// Spells out the copy that was left unfinished.
    fn end_repetition(&mut self) {
        let Some((partial, last)) = self.partial.take().zip(self.frames.last()) else {
            return;
        };
        let start = self.frames.len() - last.repeat.map_or(0, |repeat| repeat.period);
        let first_index = last.next_index();
        for step in 0..partial {
            let index = first_index + step as u64;
            self.frames.push(Frame {
                index,
                ..self.frames[start + step].clone()
            });
        }
        self.plain = partial;
    }

    fn begin_repetition(&mut self) {
        let count = self.frames.len();
        for period in 1..=LONGEST_PERIOD.min(self.plain / FEWEST_COPIES) {
            let copies = FEWEST_FRAMES.div_ceil(period).max(FEWEST_COPIES);
            let repeated = period * (copies - 1);
            let repeats = |at: usize| are_alike(&self.frames[at], &self.frames[at - period]);
            if period + repeated <= self.plain && (count - repeated..count).rev().all(repeats) {
                self.frames.truncate(count - repeated);
                let times = copies as u64 - 1;
                self.frames[count - repeated - 1].repeat = Some(Repeat { period, times });
                self.partial = Some(0);
                return;
            }
        }
    }

    fn drop_middle(&mut self) {
        let Some((inner, outer)) = self.limits else {
            return;
        };
        let mut resume = self.frames.len().saturating_sub(outer);
        if resume <= inner {
            return;
        }
        // A repetition stays with all of its frames or goes with them.
        let is_cut = |&at: &usize| {
            self.frames[at]
                .repeat
                .is_some_and(|repeat| at + 1 - repeat.period < resume)
        };
        resume = (resume..self.frames.len())
            .find(is_cut)
            .map_or(resume, |at| at + 1);
        self.plain = self.plain.min(self.frames.len() - resume);
        self.frames.drain(inner..resume);
    }
}

fn are_alike(a: &Frame, b: &Frame) -> bool {
    (a.address, a.is_exact) == (b.address, b.is_exact)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn random_stack(random: &mut fastrand::Rng) -> Vec<u64> {
        let mut stack = Vec::new();
        for _ in 0..random.usize(1..120) {
            let longest = [1, 3, 80][random.usize(..3)];
            let cycle: Vec<_> = (0..random.usize(1..=longest))
                .map(|_| random.u64(1..5))
                .collect();
            stack.extend(cycle.iter().cycle().take(random.usize(..cycle.len() * 12)));
        }
        stack
    }

    /// The index and address of every frame that the result stands for.
    fn unfolded(mut folder: RecursionFolder, stack: &[u64]) -> (usize, Vec<(u64, u64)>) {
        for (index, &address) in (0..).zip(stack) {
            folder.push(Frame::new(index, address, false, false));
        }
        let (frames, mut all) = (folder.finish(), Vec::new());
        for frame in &frames {
            all.push((frame.index, frame.address));
            for _ in frame.index + 1..frame.next_index() {
                let period = frame.repeat.unwrap().period;
                let (index, address) = all[all.len() - period];
                all.push((index + period as u64, address));
            }
        }
        (frames.len(), all)
    }

    #[test]
    fn folding_loses_nothing_and_cutting_keeps_true_ends() {
        let mut random = fastrand::Rng::with_seed(4);
        for _ in 0..200 {
            let stack = random_stack(&mut random);
            let numbered: Vec<_> = (0..).zip(stack.iter().copied()).collect();
            assert_eq!(
                unfolded(RecursionFolder::keeping_all(Format::Text), &stack).1,
                numbered
            );

            let (kept, ends) = unfolded(RecursionFolder::keeping_ends(Format::Text), &stack);
            assert!(kept <= 500);
            assert_eq!(
                (ends.first(), ends.last()),
                (numbered.first(), numbered.last())
            );
            assert!(ends.is_sorted_by(|a, b| a.0 < b.0));
            assert!(
                ends.iter()
                    .all(|&(index, address)| stack[index as usize] == address)
            );
        }
    }
}
