//! Packed rules. A key and its rule share one word, so a word is right wherever it is found, and a
//! race can cost only a miss.

use crate::space::{KEY_BITS, Key};
use crate::sys::CacheWord;
use crate::sys::thread::ThreadState;
use core::sync::atomic::AtomicUsize;
use core::sync::atomic::Ordering::Relaxed;

pub const RULE_BITS: u32 = 64 - KEY_BITS;

/// The table starts with one page, since touching more would slow the first trace.
const FIRST_SIZE: usize = 1 << 9;
const FULL_SIZE: usize = 1 << 17;
/// It doubles when this fraction of it has been stored to.
const SPARSENESS: usize = 4;
/// A word that finds its place taken goes elsewhere in the same cache line.
const LINE: usize = 8;

/// Threads start their memos this far apart. Deeper stacks overlap, at the price of misses.
const MEMO_STRIDE: usize = 512;
const MEMO_COUNT: usize = 32;
const MEMO_DEPTH: usize = 8192;

#[repr(align(64))]
struct Words<const N: usize>([CacheWord; N]);

static TABLE: Words<FULL_SIZE> = Words([const { CacheWord::new(0) }; _]);
static MEMOS: Words<{ MEMO_STRIDE * MEMO_COUNT + MEMO_DEPTH }> =
    Words([const { CacheWord::new(0) }; _]);
static MASK: AtomicUsize = AtomicUsize::new(FIRST_SIZE - 1);
static STORES: AtomicUsize = AtomicUsize::new(0);

#[derive(Clone, Copy)]
pub struct Word(pub u64);

impl Word {
    #[inline]
    pub fn key(self) -> Key {
        Key(self.0 >> RULE_BITS)
    }

    #[inline]
    pub fn rule(self) -> u16 {
        self.0 as u16 & ((1 << RULE_BITS) - 1)
    }
}

/// The table at the size that it had when this was made.
#[derive(Clone, Copy)]
pub struct Table {
    mask: usize,
}

impl Table {
    #[inline]
    pub fn current() -> Self {
        Self {
            mask: MASK.load(Relaxed) & (FULL_SIZE - 1),
        }
    }

    #[inline]
    fn place(self, key: Key) -> usize {
        ((key.0 as u32).wrapping_mul(0x9e37_79b1) >> 15) as usize & self.mask
    }

    /// The words of a key's line, its own place first.
    #[inline]
    fn line(self, key: Key) -> impl Iterator<Item = &'static CacheWord> + Clone {
        let place = self.place(key);
        (0..LINE).map(move |way| &TABLE.0[place ^ way])
    }

    #[inline]
    pub fn find(self, key: Key) -> Option<Word> {
        self.line(key)
            .map(|word| Word(word.load(Relaxed)))
            .find(|word| word.key() == key)
    }

    fn put(self, word: Word, turn: usize) {
        let mut line = self.line(word.key());
        let free = line.clone().find(|old| old.load(Relaxed) == 0);
        if let Some(place) = free.or_else(|| line.nth(turn % LINE)) {
            place.store(word.0, Relaxed);
        }
    }
}

pub fn store(key: Key, rule: u16) {
    let (table, turn) = (Table::current(), STORES.fetch_add(1, Relaxed));
    table.put(Word(key.0 << RULE_BITS | u64::from(rule)), turn);
    let size = table.mask + 1;
    let larger = Table { mask: 2 * size - 1 };
    if turn >= size / SPARSENESS
        && size < FULL_SIZE
        && MASK
            .compare_exchange(table.mask, larger.mask, Relaxed, Relaxed)
            .is_ok()
    {
        for line in TABLE.0[..size].as_chunks::<LINE>().0 {
            let words = line.each_ref().map(|word| word.swap(0, Relaxed));
            words
                .into_iter()
                .filter(|&word| word != 0)
                .for_each(|word| larger.put(Word(word), turn));
        }
    }
}

/// The words that this thread's last trace used, from `depth` on. Confirming one takes a compare
/// that the next step need not wait for, where a lookup would lengthen the chain of loads.
#[inline]
pub fn memo(thread: &ThreadState, depth: usize) -> &'static [CacheWord] {
    let start = thread.ticket() % MEMO_COUNT * MEMO_STRIDE;
    &MEMOS.0[start..start + MEMO_DEPTH][depth % MEMO_DEPTH..]
}

pub(super) fn flush() {
    // Untouched pages stay untouched.
    let used = TABLE.0[..=Table::current().mask].iter().chain(&MEMOS.0);
    used.filter(|word| word.load(Relaxed) != 0)
        .for_each(|word| word.store(0, Relaxed));
}
