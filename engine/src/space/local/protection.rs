//! Whether memory of this process is executable. Only `/proc` tells, and slowly, so the answers for
//! a few mappings are kept for a while.

use crate::space::foreign::parse_mapping;
use crate::space::{Budget, Protection};
use crate::sys::probe::PAGE;
use crate::sys::{CacheWord, File, side_stack, tasks};
use core::ops::Range;
use core::sync::atomic::{AtomicUsize, Ordering::Relaxed};

/// What the kernel's work for one line of the list costs a walk.
const LINE_COST: u32 = 8;
/// Of so many answers one is fresh, in case its mapping has been replaced.
const LIFETIME: usize = 1024;

static RECENT: [CacheWord; 32] = [const { CacheWord::new(0) }; _];
static QUESTIONS: AtomicUsize = AtomicUsize::new(0);
static READINGS: AtomicUsize = AtomicUsize::new(0);

/// The protection of some pages, which were all readable or all not. From the top, the word has
/// the first page, their number, that flag and the protection.
#[derive(Clone, Copy)]
struct Answer(u64);

impl Answer {
    const PROTECTIONS: [Protection; 3] = [
        Protection::Executable,
        Protection::NotExecutable,
        Protection::Unknown,
    ];
    const COUNT_BITS: u32 = 25;
    /// The pages that a word can name.
    const PAGES: u64 = 1 << (61 - Self::COUNT_BITS);

    /// Keeps as much of `range` as fits, around `address`.
    fn new(range: Range<u64>, address: u64, is_readable: bool, protection: Protection) -> Self {
        let (page, reach) = (address / PAGE, 1 << (Self::COUNT_BITS - 1));
        let first = (range.start / PAGE).max(page.saturating_sub(reach));
        let count = (range.end / PAGE).min(page + reach - 1) - first;
        let flags = u64::from(is_readable) << 2 | protection as u64;
        Self((first << Self::COUNT_BITS | count) << 3 | flags)
    }

    fn is_for(self, address: u64, is_readable: bool) -> bool {
        let first = self.0 >> (3 + Self::COUNT_BITS);
        let count = self.0 >> 3 & ((1 << Self::COUNT_BITS) - 1);
        (address / PAGE).wrapping_sub(first) < count && (self.0 & 4 != 0) == is_readable
    }

    fn protection(self) -> Protection {
        Self::PROTECTIONS[(self.0 & 3) as usize % Self::PROTECTIONS.len()]
    }
}

/// `is_readable` is what a probe has just said. An answer that it contradicts is out of date.
pub fn at(address: u64, is_readable: bool, budget: &mut Budget) -> Protection {
    if !(1..Answer::PAGES).contains(&(address / PAGE)) {
        return Protection::NotExecutable;
    }
    let mut answers = RECENT.iter().map(|slot| (slot, Answer(slot.load(Relaxed))));
    let known = answers.find(|(_, answer)| answer.is_for(address, is_readable));
    let is_due = QUESTIONS.fetch_add(1, Relaxed) % LIFETIME == LIFETIME - 1;
    let slot = match known {
        Some((_, answer)) if !is_due || !budget.is_ample() => return answer.protection(),
        Some((slot, _)) => slot,
        None if !budget.is_ample() => return Protection::Unknown,
        None => &RECENT[READINGS.fetch_add(1, Relaxed) % RECENT.len()],
    };
    let page = address - address % PAGE;
    let (range, protection) = side_stack::run(|| look_up(address, is_readable, budget))
        .flatten()
        .unwrap_or((page..page + PAGE, Protection::Unknown));
    let answer = Answer::new(range, address, is_readable, protection);
    slot.store(answer.0, Relaxed);
    protection
}

/// The mapping, or the gap between two, that holds `address`. Allocates nothing.
fn look_up(
    address: u64,
    is_readable: bool,
    budget: &mut Budget,
) -> Option<(Range<u64>, Protection)> {
    let file = File::open(tasks::own_maps()).ok()?;
    // A line has a path and less than 200 other bytes.
    let (mut buffer, mut filled, mut gap_start) = ([0; 2 * libc::PATH_MAX as usize], 0, 0);
    while budget.left() > 0 {
        let count = file.read(&mut buffer[filled..]).ok()?;
        if count == 0 {
            return (filled == 0).then_some((gap_start..u64::MAX, Protection::NotExecutable));
        }
        let text = &buffer[..filled + count];
        let whole = text
            .iter()
            .rposition(|&byte| byte == b'\n')
            .map_or(0, |end| end + 1);
        for mapped in text[..whole]
            .split(|&byte| byte == b'\n')
            .filter_map(parse_mapping)
        {
            let (start, end) = (mapped.extent.address, mapped.extent.end());
            if address < start {
                return Some((gap_start..start, Protection::NotExecutable));
            }
            if address < end {
                let protection = match mapped.executable {
                    Some(true) => Protection::Executable,
                    _ if is_readable => Protection::NotExecutable,
                    _ => Protection::Unknown,
                };
                return Some((start..end, protection));
            }
            gap_start = end;
            budget.spend(LINE_COST);
        }
        buffer.copy_within(whole..filled + count, 0);
        filled = filled + count - whole;
    }
    None
}
