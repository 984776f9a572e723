//! Recent answers. They also spare a client that asks for one depth at a time from searching at each.

use core::ptr::{from_ref, null_mut};
use core::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use core::sync::atomic::{AtomicPtr, AtomicU8, AtomicU32, AtomicUsize, fence};

use alloc::ffi::CString;

use super::Detail;
use super::dwarf::{Body, Scope, SourceLine};
use super::functions::FunctionSymbol;
use super::tables::Answer;
use crate::space::Module;
use crate::sys::{OnDemand, hash_of, prefetch};

const SETS: usize = 4096;

// SAFETY: a slot of zeros is valid, and matches no lookup.
static MEMO: OnDemand<Memo> = unsafe { OnDemand::zeroed() };

struct Memo {
    /// A byte of the hash of each slot's key. These stay in the processor's cache, so a new address
    /// does not wait for slots that are of no use to it.
    tags: [[AtomicU8; 2]; SETS],
    sets: [[Slot; 2]; SETS],
}

/// Readers never write or wait: they miss if `sequence` was odd or has changed.
#[repr(align(64))]
struct Slot {
    sequence: AtomicU32,
    /// One more than the [`Detail`].
    detail: AtomicU8,
    /// The id of the module's origin, which is never used again.
    origin: AtomicUsize,
    address: [AtomicU32; 2],
    symbol: AtomicPtr<FunctionSymbol>,
    file: AtomicPtr<CString>,
    body: AtomicPtr<Body>,
    scope: AtomicU32,
    line: AtomicU32,
    column: AtomicU32,
}

#[derive(Clone, Copy, PartialEq)]
pub struct Key {
    origin: usize,
    address: [u32; 2],
}

impl Key {
    /// For a link-time address.
    #[inline]
    pub fn new(module: &Module, address: u64) -> Self {
        Self {
            origin: module.origin().id(),
            address: [address as u32, (address >> 32) as u32],
        }
    }

    #[inline]
    fn set_and_tag(self) -> (usize, u8) {
        let hash = hash_of((self.origin, self.address[0])) as usize;
        (hash % SETS, (hash / SETS) as u8)
    }
}

impl Slot {
    #[inline]
    fn key(&self) -> Key {
        Key {
            origin: self.origin.load(Relaxed),
            address: self.address.each_ref().map(|half| half.load(Relaxed)),
        }
    }

    #[inline]
    fn read(&self, key: Key, detail: Detail) -> Option<Answer> {
        let sequence = self.sequence.load(Acquire);
        if self.key() != key || self.detail.load(Relaxed) <= detail as u8 {
            return None;
        }
        let (symbol, file) = (self.symbol.load(Relaxed), self.file.load(Relaxed));
        let (line, column) = (self.line.load(Relaxed), self.column.load(Relaxed));
        let (body, index) = (self.body.load(Relaxed), self.scope.load(Relaxed));
        fence(Acquire);
        if sequence % 2 == 1 || self.sequence.load(Relaxed) != sequence {
            return None;
        }
        // SAFETY: the pointers were stored together for this key, so they lead into the session of
        // the module that the key was made from.
        let (symbol, file, body) = unsafe { (symbol.as_ref(), file.as_ref(), body.as_ref()) };
        Some(Answer {
            symbol,
            line: file.map(|file| SourceLine { file, line, column }),
            scope: body.map(|body| Scope { body, index }),
        })
    }

    fn write(&self, key: Key, detail: Detail, answer: &Answer) {
        fn pointer<T>(reference: Option<&T>) -> *mut T {
            reference.map_or(null_mut(), |it| from_ref(it).cast_mut())
        }
        let even = self.sequence.load(Relaxed) & !1;
        if (self
            .sequence
            .compare_exchange(even, even + 1, Acquire, Relaxed))
        .is_err()
        {
            return;
        }
        fence(Release);
        let Answer {
            symbol,
            line,
            scope,
        } = *answer;
        self.detail.store(detail as u8 + 1, Relaxed);
        self.origin.store(key.origin, Relaxed);
        self.address[0].store(key.address[0], Relaxed);
        self.address[1].store(key.address[1], Relaxed);
        self.symbol.store(pointer(symbol), Relaxed);
        self.file.store(pointer(line.map(|it| it.file)), Relaxed);
        self.line.store(line.map_or(0, |it| it.line), Relaxed);
        self.column.store(line.map_or(0, |it| it.column), Relaxed);
        self.body.store(pointer(scope.map(|it| it.body)), Relaxed);
        self.scope.store(scope.map_or(0, |it| it.index), Relaxed);
        self.sequence.store(even.wrapping_add(2), Release);
    }
}

/// An answer with at least this detail.
#[inline]
pub fn get(key: Key, detail: Detail) -> Option<Answer> {
    let (memo, (set, tag)) = (MEMO.get()?, key.set_and_tag());
    let slots = &memo.sets[set];
    // For the store that follows a miss.
    slots.iter().for_each(prefetch);
    let mut ways = slots.iter().zip(&memo.tags[set]);
    ways.find_map(|(slot, own)| (own.load(Relaxed) == tag).then(|| slot.read(key, detail))?)
}

pub fn store(key: Key, detail: Detail, answer: &Answer) {
    let Some(memo) = MEMO.get_or_map() else {
        return;
    };
    let (set, tag) = key.set_and_tag();
    let [first, second] = &memo.sets[set];
    // The two take turns.
    let is_second = first.sequence.load(Relaxed) > second.sequence.load(Relaxed);
    let is_second = second.key() == key || first.key() != key && is_second;
    memo.sets[set][usize::from(is_second)].write(key, detail, answer);
    memo.tags[set][usize::from(is_second)].store(tag, Relaxed);
}
