//! Packed rules. A key and its rule share one word, so a word is right wherever it is found, and a
//! race can cost only a miss.

use crate::space::{KEY_BITS, Key};
use crate::sys::CacheWord;
use core::hint::{cold_path, select_unpredictable};
use core::sync::atomic::AtomicUsize;
use core::sync::atomic::Ordering::Relaxed;

pub const RULE_BITS: u32 = 64 - KEY_BITS;

/// The table starts with one page, since touching more would slow the first trace.
const FIRST_SIZE: usize = 1 << 9;
const FULL_SIZE: usize = 1 << 17;
/// It doubles when this many eighths of it have been stored to. A dense table stays in the
/// processor's cache.
const FULLNESS: usize = 5;
/// A word lies in one of this many cells, which are all read at once, unless they were taken.
const WAYS: usize = 4;
/// Then it lies in the first that was free, of this many.
const FURTHEST: usize = 32;

#[repr(align(4096))]
struct Cells([Cell; FULL_SIZE]);

static TABLE: Cells = Cells([const { Cell(CacheWord::new(0)) }; _]);
static MASK: AtomicUsize = AtomicUsize::new(FIRST_SIZE - 1);
static STORES: AtomicUsize = AtomicUsize::new(0);

/// A place for a word.
struct Cell(CacheWord);

impl Cell {
    #[inline]
    fn get(&self) -> Word {
        Word(self.0.load(Relaxed))
    }

    #[inline]
    fn set(&self, word: Word) {
        self.0.store(word.0, Relaxed);
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
struct Word(u64);

impl Word {
    const EMPTY: Self = Self(0);

    #[inline]
    fn key(self) -> Key {
        Key(self.0 >> RULE_BITS)
    }

    #[inline]
    fn rule(self) -> u16 {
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

    /// The first of a key's ways.
    #[inline]
    fn place(self, key: Key) -> usize {
        ((key.0 as u32).wrapping_mul(0x9e37_79b1) >> 13) as usize & self.mask & !(WAYS - 1)
    }

    #[inline]
    fn cells(self, key: Key) -> impl Iterator<Item = &'static Cell> + Clone {
        let place = self.place(key);
        (place..place + FURTHEST).map(move |place| &TABLE.0[place & self.mask])
    }

    #[inline(always)]
    pub fn find(self, key: Key) -> Option<u16> {
        let ways = &TABLE.0[self.place(key)..][..WAYS];
        let wanted = key.0 << RULE_BITS;
        // Only a word with this key differs from `wanted` in no more than its rule.
        let difference = |way: usize| ways[way].get().0 ^ wanted;
        let least = |a: u64, b: u64| select_unpredictable(a < b, a, b);
        let rule = least(
            least(difference(0), difference(1)),
            least(difference(2), difference(3)),
        );
        if rule >> RULE_BITS == 0 && key.0 >> KEY_BITS == 0 {
            return Some(rule as u16);
        }
        cold_path();
        let word = self.find_displaced(key);
        (word.key() == key).then(|| word.rule())
    }

    /// The key's word, or else any other.
    #[cold]
    #[inline(never)]
    fn find_displaced(self, key: Key) -> Word {
        let mut words = self.cells(key).map(Cell::get).skip(WAYS);
        let found = words.find(|&word| word == Word::EMPTY || word.key() == key);
        found.unwrap_or(Word::EMPTY)
    }

    fn put(self, word: Word, turn: usize) {
        let mut cells = self.cells(word.key());
        let free = cells.clone().find(|cell| cell.get() == Word::EMPTY);
        if let Some(cell) = free.or_else(|| cells.nth(turn % WAYS)) {
            cell.set(word);
        }
    }
}

pub fn store(key: Key, rule: u16) {
    let (table, turn) = (Table::current(), STORES.fetch_add(1, Relaxed));
    table.put(Word(key.0 << RULE_BITS | u64::from(rule)), turn);
    let size = table.mask + 1;
    let larger = Table { mask: 2 * size - 1 };
    if turn >= size / 8 * FULLNESS
        && size < FULL_SIZE
        && MASK
            .compare_exchange(table.mask, larger.mask, Relaxed, Relaxed)
            .is_ok()
    {
        for cell in &TABLE.0[..size] {
            let word = cell.get();
            if word != Word::EMPTY {
                cell.set(Word::EMPTY);
                larger.put(word, turn);
            }
        }
    }
}

/// Brings in the page that the first trace uses. Writing first saves a second fault.
pub fn touch_first_page() {
    TABLE.0[0].set(Word::EMPTY);
}

pub(super) fn flush() {
    // Untouched pages stay untouched.
    TABLE.0[..=Table::current().mask]
        .iter()
        .filter(|cell| cell.get() != Word::EMPTY)
        .for_each(|cell| cell.set(Word::EMPTY));
}
