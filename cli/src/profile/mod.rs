//! From perf's records to a profile.
//!
//! The `tracker` follows processes and their mappings. It hands each sample to an `unwinder`, which
//! counts stacks of `sites`. At the end the sites are named, and one of the `formats` is written.

mod formats;
pub mod kernel;
mod sites;
mod stack_copy;
mod tracker;
mod unwinder;

pub use formats::Destination;
pub use tracker::{Origin, Tracker};

use crate::args;
use crate::console::{counted, say};
use anyhow::Result;
use std::sync::Arc;
use std::time::{Duration, SystemTime};

pub struct Profile {
    pub title: String,
    pub event: Event,
    pub start: SystemTime,
    pub duration: Duration,
    /// Stacks refer to them by index.
    pub sites: Vec<Site>,
    pub stacks: Vec<Stack>,
    pub lost: u64,
    /// Why some frames have no name.
    pub problems: Vec<String>,
}

/// What was sampled.
#[derive(Clone)]
pub struct Event {
    pub name: String,
    /// Periods count nanoseconds of CPU time.
    pub is_clock: bool,
}

/// A place in the code.
#[derive(Clone, PartialEq, Eq, Hash)]
pub struct Site {
    pub kind: Kind,
    pub module: Option<Arc<Module>>,
    /// At link time in a module, and otherwise 0.
    pub address: u64,
    /// Innermost first: any inlined ones, and then the function that holds them.
    pub calls: Vec<Call>,
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub enum Kind {
    Native,
    Generated,
    Kernel,
}

#[derive(Clone, PartialEq, Eq, Hash)]
pub struct Module {
    pub path: String,
    pub build_id: String,
}

/// Its text is safe to print.
#[derive(Clone, Default, PartialEq, Eq, Hash)]
pub struct Call {
    pub function: String,
    pub symbol: String,
    pub file: String,
    pub line: u32,
}

/// Threads that have the same name, in processes that have the same name, count as one.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Task {
    pub process: String,
    pub thread: String,
}

pub struct Stack {
    pub task: Arc<Task>,
    /// Innermost first.
    pub sites: Box<[u32]>,
    pub tally: Tally,
}

#[derive(Clone, Copy, Default)]
pub struct Tally {
    pub samples: u64,
    /// The sum of their periods.
    pub weight: u64,
    /// The process and thread of one of them.
    pub ids: (i32, i32),
}

impl Tally {
    fn add(&mut self, other: Self) {
        self.samples += other.samples;
        self.weight = self.weight.saturating_add(other.weight);
        self.ids = other.ids;
    }
}

impl Module {
    pub fn name(&self) -> &str {
        self.path.rsplit('/').next().unwrap_or_default()
    }
}

impl Profile {
    pub fn samples(&self) -> u64 {
        self.stacks.iter().map(|it| it.tally.samples).sum()
    }

    /// A stack's calls, outermost first, each with its site.
    pub fn calls(&self, stack: &Stack) -> impl Iterator<Item = (&Call, &Site)> {
        let sites = stack.sites.iter().rev().map(|&it| &self.sites[it as usize]);
        sites.flat_map(|site| site.calls.iter().rev().map(move |call| (call, site)))
    }

    /// Writes it as the options say, and tells what it lacks.
    pub fn deliver(&self, options: &args::Profiles) -> Result<()> {
        const MOST_PROBLEMS: usize = 10;
        self.problems.iter().take(MOST_PROBLEMS).for_each(say);
        if self.problems.len() > MOST_PROBLEMS {
            say(format_args!(
                "and {} more such problems",
                self.problems.len() - MOST_PROBLEMS
            ));
        }
        if !self.problems.is_empty() {
            say("--debug-dir, --sysroot and DEBUGINFOD_URLS say where the right files are");
        }
        say(self.summary());
        formats::write(self, options)
    }

    pub fn summary(&self) -> String {
        let is_cut = |stack: &&Stack| stack.sites.last() == Some(&sites::INCOMPLETE);
        let cut: u64 = self
            .stacks
            .iter()
            .filter(is_cut)
            .map(|it| it.tally.samples)
            .sum();
        format!(
            "{} of {} in {:.1?}, {cut} with incomplete stacks, {} lost",
            counted(self.samples(), "sample"),
            self.event.name,
            self.duration,
            self.lost
        )
    }
}
