//! Whole rules, for the frames that take the general step. Each entry has a sequence number, odd
//! while it is being written; whoever finds it so goes without.

use crate::space::Key;
use crate::unwind::rule::{Head, Recovery, Rule};
use arrayvec::ArrayVec;
use core::cell::UnsafeCell;
use core::mem::MaybeUninit;
use core::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use core::sync::atomic::{AtomicUsize, fence};

const ENTRY_COUNT: usize = 1024;
const WAYS: usize = 4;

static ENTRIES: [Entry; ENTRY_COUNT] = [const {
    Entry {
        sequence: AtomicUsize::new(0),
        content: UnsafeCell::new(MaybeUninit::zeroed()),
    }
}; _];

struct Entry {
    sequence: AtomicUsize,
    content: UnsafeCell<MaybeUninit<Content>>,
}

// SAFETY: one writer at a time changes the content, and readers discard what it overlapped.
unsafe impl Sync for Entry {}

/// The few rules that need more room are worked out at each use.
struct Content {
    key: Key,
    head: Head,
    recoveries: ArrayVec<Recovery, 21>,
    expressions: ArrayVec<u8, 44>,
}

impl Entry {
    /// A hint, until the sequence number confirms it. Zero in an empty entry.
    fn key(&self) -> Key {
        // SAFETY: any bytes are a key, and they start as zeros.
        unsafe { (&raw const (*self.content.get().cast::<Content>()).key).read_volatile() }
    }

    fn read(&self, key: Key, rule: &mut Rule) -> bool {
        let before = self.sequence.load(Acquire);
        // SAFETY: the copy stays uninterpreted until the sequence number shows it to be whole.
        let copy = unsafe { self.content.get().read_volatile() };
        fence(Acquire);
        if before == 0 || before % 2 == 1 || self.sequence.load(Relaxed) != before {
            return false;
        }
        // SAFETY: a write had finished before the copy, and none began during it.
        let content = unsafe { copy.assume_init_ref() };
        rule.head = content.head;
        rule.recoveries.clear();
        rule.expressions.clear();
        content.key == key
            && rule
                .recoveries
                .try_extend_from_slice(&content.recoveries)
                .is_ok()
            && rule
                .expressions
                .try_extend_from_slice(&content.expressions)
                .is_ok()
    }

    fn write(&self, content: Content) {
        let before = self.sequence.load(Relaxed) & !1;
        if self
            .sequence
            .compare_exchange(before, before + 1, Acquire, Relaxed)
            .is_ok()
        {
            fence(Release);
            // SAFETY: making the sequence number odd made us the only writer.
            unsafe { self.content.get().write_volatile(MaybeUninit::new(content)) };
            self.sequence.store(before.wrapping_add(2), Release);
        }
    }
}

fn ways(key: Key) -> &'static [Entry; WAYS] {
    let sets = ENTRIES.as_chunks().0;
    &sets[(key.0.wrapping_mul(0x9e37_79b9_7f4a_7c15) >> 40) as usize % sets.len()]
}

/// Returns whether `rule` now is the key's. If not, its contents mean nothing.
#[inline(never)]
pub fn load(key: Key, rule: &mut Rule) -> bool {
    ways(key)
        .iter()
        .any(|entry| entry.key() == key && entry.read(key, rule))
}

#[inline(never)]
pub fn store(key: Key, rule: &Rule) {
    let (Ok(recoveries), Ok(expressions)) = (
        rule.recoveries[..].try_into(),
        rule.expressions[..].try_into(),
    ) else {
        return;
    };
    // The least often written entry is an empty one, or else the oldest.
    if let Some(entry) = ways(key)
        .iter()
        .min_by_key(|entry| entry.sequence.load(Relaxed))
    {
        entry.write(Content {
            key,
            head: rule.head,
            recoveries,
            expressions,
        });
    }
}

pub(super) fn flush() {
    for entry in ENTRIES.iter().filter(|entry| entry.key() != Key(0)) {
        entry.write(Content {
            key: Key(0),
            head: Rule::blank().head,
            recoveries: ArrayVec::new(),
            expressions: ArrayVec::new(),
        });
    }
}
