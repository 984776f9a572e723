//! One thread's share of the samples, counted by stack.

use super::sites::{INCOMPLETE, Sites, Space};
use super::stack_copy::StackCopy;
use super::{Tally, Task};
use indexmap::IndexMap;
use linux_perf_data::linux_perf_event_reader::constants::{
    PERF_CONTEXT_KERNEL, PERF_CONTEXT_MAX, PERF_CONTEXT_USER,
};
use outwards::{AddressSpace, End, Frame, Sample, Start, WalkOptions};
use rustc_hash::{FxBuildHasher, FxHashMap};
use std::ops::Range;
use std::sync::mpsc::Receiver;
use std::sync::{Arc, Mutex};

/// The largest copy of a stack has room for no more.
const MOST_FRAMES: usize = 1 << 14;
const MOST_REMEMBERED: usize = 1 << 16;
const MOST_WAITING: usize = 1 << 14;

/// Samples on their way to an unwinder. Their ranges are those of `bytes` and `chains`.
#[derive(Default)]
pub struct Batch {
    pub samples: Vec<Taken>,
    pub bytes: Vec<u8>,
    pub chains: Vec<u64>,
}

pub struct Taken {
    pub task: Arc<Task>,
    pub space: Space,
    /// No other space has this number.
    pub serial: u64,
    /// By the monotonic clock, or 0.
    pub time: u64,
    pub tally: Tally,
    pub chain: Range<usize>,
    pub copy: Option<StackCopy>,
}

pub type Counts = FxHashMap<Arc<Task>, FxHashMap<Box<[u32]>, Tally>>;

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Entry {
    Site(u32),
    /// Generated code whose name may not be on disk yet: the JVM writes its perf map when it ends, and
    /// V8 buffers its jitdump.
    Waiting(Frame),
}

type Waiting = IndexMap<(Arc<Task>, u64, Box<[Entry]>), (Space, Tally), FxBuildHasher>;

struct Unwinder<'a> {
    sites: &'a Mutex<Sites>,
    /// The sites of recent frames by their space's serial number, which for the kernel is 0.
    remembered: FxHashMap<(u64, Frame), u32>,
    counts: Counts,
    waiting: Waiting,
    waiting_limit: usize,
    frames: Vec<Frame>,
    entries: Vec<Entry>,
    stack: Vec<u32>,
}

/// Works until the senders are gone. Empty batches go back through `spare`.
pub fn work(
    batches: &Mutex<Receiver<Batch>>,
    spare: &Mutex<Vec<Batch>>,
    sites: &Mutex<Sites>,
) -> Counts {
    let mut unwinder = Unwinder {
        sites,
        remembered: FxHashMap::default(),
        counts: Counts::default(),
        waiting: Waiting::default(),
        waiting_limit: MOST_WAITING,
        frames: vec![Frame::default(); MOST_FRAMES],
        entries: Vec::new(),
        stack: Vec::new(),
    };
    let next = || batches.lock().unwrap().recv();
    while let Ok(mut batch) = next() {
        for sample in &batch.samples {
            unwinder.add(sample, &batch);
        }
        batch.samples.clear();
        batch.bytes.clear();
        batch.chains.clear();
        spare.lock().unwrap().push(batch);
    }
    unwinder.settle(unwinder.waiting.len(), true);
    unwinder.counts
}

/// Whether the frame remembers when it was sampled, so that a later name is still the right one.
fn has_time(frame: Frame) -> bool {
    ![
        Frame::at(frame.address()),
        Frame::returning_to(frame.address()),
    ]
    .contains(&frame)
}

/// The part of a call chain that follows a marker such as `PERF_CONTEXT_USER`.
fn part(chain: &[u64], context: u64) -> impl Iterator<Item = Frame> {
    let addresses = chain.iter().skip_while(move |&&it| it != context).skip(1);
    let addresses = addresses.take_while(|&&it| it < PERF_CONTEXT_MAX && it != 0);
    addresses.enumerate().map(|(depth, &address)| match depth {
        0 => Frame::at(address),
        _ => Frame::returning_to(address),
    })
}

impl Unwinder<'_> {
    fn add(&mut self, sample: &Taken, batch: &Batch) {
        if self.remembered.len() > MOST_REMEMBERED {
            self.remembered.clear();
        }
        self.entries.clear();
        for frame in part(&batch.chains[sample.chain.clone()], PERF_CONTEXT_KERNEL) {
            let add = || self.sites.lock().unwrap().in_kernel(frame.instruction());
            let site = *self.remembered.entry((0, frame)).or_insert_with(add);
            self.entries.push(Entry::Site(site));
        }
        let space = sample.space.read().unwrap();
        let (count, is_cut) = self.walk(&space, sample, batch);
        for at in 0..count {
            let entry = self.entry(&space, sample, self.frames[at]);
            self.entries.push(entry);
        }
        drop(space);
        if is_cut || self.entries.is_empty() {
            self.entries.push(Entry::Site(INCOMPLETE));
        }
        self.count(&sample.task, sample.serial, &sample.space, sample.tally);
        if self.waiting.len() >= self.waiting_limit {
            self.settle(self.waiting.len() / 2, false);
            self.waiting_limit = MOST_WAITING.max(self.waiting.len() * 3 / 2);
        }
    }

    /// Fills `frames` with those outside the kernel. Gives their number, and whether some are missing.
    fn walk(&mut self, space: &AddressSpace, sample: &Taken, batch: &Batch) -> (usize, bool) {
        let Some(copy) = &sample.copy else {
            let chain = part(&batch.chains[sample.chain.clone()], PERF_CONTEXT_USER);
            let count = self
                .frames
                .iter_mut()
                .zip(chain)
                .map(|(place, it)| *place = it)
                .count();
            space.set_time(&mut self.frames[..count], sample.time);
            return (count, false);
        };
        let start = Start::Sample(Sample {
            is_64_bit: copy.is_64_bit,
            mask: copy.mask,
            registers: &batch.bytes[copy.registers.clone()],
            stack: &batch.bytes[copy.stack.clone()],
        });
        let mut options = WalkOptions::default();
        options.time = sample.time;
        let walked = space.trace(start, &options, &mut self.frames);
        walked.map_or((0, true), |(count, end)| (count, end != End::Outermost))
    }

    fn entry(&mut self, space: &AddressSpace, sample: &Taken, frame: Frame) -> Entry {
        if let Some(&site) = self.remembered.get(&(sample.serial, frame)) {
            return Entry::Site(site);
        }
        if let Some(module) = space.module_of(frame) {
            let site = self
                .sites
                .lock()
                .unwrap()
                .in_module(module, &sample.space, frame);
            self.remembered.insert((sample.serial, frame), site);
            return Entry::Site(site);
        }
        let site = (!has_time(frame)).then(|| self.generated(space, frame, false));
        site.flatten().map_or(Entry::Waiting(frame), Entry::Site)
    }

    fn generated(&self, space: &AddressSpace, frame: Frame, may_lack_name: bool) -> Option<u32> {
        let locations: Vec<_> = space.lookup(frame).collect();
        let is_known = may_lack_name || locations.iter().any(|it| it.function.is_some());
        is_known.then(|| self.sites.lock().unwrap().generated(&locations))
    }

    /// Counts the stack that is in `entries`.
    fn count(&mut self, task: &Arc<Task>, serial: u64, space: &Space, tally: Tally) {
        self.stack.clear();
        for entry in &self.entries {
            let &Entry::Site(site) = entry else {
                let key = (task.clone(), serial, self.entries[..].into());
                let (_, sum) = self
                    .waiting
                    .entry(key)
                    .or_insert_with(|| (space.clone(), Tally::default()));
                return sum.add(tally);
            };
            self.stack.push(site);
        }
        let stacks = self.counts.entry(task.clone()).or_default();
        match stacks.get_mut(&self.stack[..]) {
            Some(sum) => sum.add(tally),
            None => drop(stacks.insert(self.stack[..].into(), tally)),
        }
    }

    /// Tries again to name the stacks that have waited longest. Those with a time cannot wait on, since
    /// no two of them are equal.
    fn settle(&mut self, count: usize, is_last: bool) {
        let (oldest, mut refreshed) = (Vec::from_iter(self.waiting.drain(..count)), Vec::new());
        for ((task, serial, entries), (shared, tally)) in oldest {
            let space = shared.read().unwrap();
            if let Err(at) = refreshed.binary_search(&serial) {
                refreshed.insert(at, serial);
                space.refresh_code();
            }
            let named = entries.iter().map(|&entry| match entry {
                Entry::Waiting(frame) => {
                    (self.generated(&space, frame, is_last || has_time(frame)))
                        .map_or(entry, Entry::Site)
                }
                Entry::Site(_) => entry,
            });
            self.entries = named.collect();
            self.count(&task, serial, &shared, tally);
        }
    }
}
