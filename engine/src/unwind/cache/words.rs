//! Packed rules. A key and its rule share one word, so a word is right wherever it is found, and a
//! race can cost only a miss.

use crate::space::{KEY_BITS, Key};
use crate::sys::{Backoff, CacheWord, Mapping};
use core::hint::{cold_path, select_unpredictable};
use core::sync::atomic::Ordering::{Acquire, Relaxed, SeqCst};
use core::sync::atomic::{AtomicPtr, AtomicUsize, fence};

pub const RULE_BITS: u32 = 64 - KEY_BITS;

/// The table starts with one static page, so the first trace needs no memory.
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
struct Page([Cell; FIRST_SIZE]);

static FIRST: Page = Page([const { Cell(CacheWord::new(0)) }; _]);
/// The address of the cells, plus the logarithm of their number. Cells are never unmapped.
#[unsafe(link_section = ".data.outwards_trace")]
static CURRENT: AtomicPtr<u8> = AtomicPtr::new(Table::of(&FIRST.0).tagged());
const TAG_MASK: usize = 63;
static STORES: AtomicUsize = AtomicUsize::new(0);
static FLUSHES: AtomicUsize = AtomicUsize::new(0);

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
    first: *const Cell,
    /// One less than the number of cells, which is a power of two and at least `WAYS`.
    mask: usize,
}

impl Table {
    #[inline]
    pub fn current() -> Self {
        let tagged = CURRENT.load(Acquire);
        Self {
            first: tagged.map_addr(|address| address & !TAG_MASK).cast(),
            mask: (1 << (tagged.addr() & TAG_MASK)) - 1,
        }
    }

    const fn of(cells: &'static [Cell]) -> Self {
        Self {
            first: cells.as_ptr(),
            mask: cells.len() - 1,
        }
    }

    const fn tagged(self) -> *mut u8 {
        let tag = self.mask.count_ones() as usize;
        self.first.cast::<u8>().cast_mut().wrapping_add(tag)
    }

    #[inline]
    fn all(self) -> &'static [Cell] {
        // SAFETY: a table has that many cells, for good.
        unsafe { core::slice::from_raw_parts(self.first, self.mask + 1) }
    }

    /// The first of a key's ways.
    #[inline]
    fn place(self, key: Key) -> usize {
        ((key.0 as u32).wrapping_mul(0x9e37_79b1) >> 13) as usize & self.mask & !(WAYS - 1)
    }

    #[inline]
    fn cells(self, key: Key) -> impl Iterator<Item = &'static Cell> + Clone {
        let place = self.place(key);
        (place..place + FURTHEST).map(move |place| &self.all()[place & self.mask])
    }

    #[inline(always)]
    pub fn find(self, key: Key) -> Option<u16> {
        // SAFETY: the place is a multiple of `WAYS` within the table.
        let ways = unsafe { &*self.first.add(self.place(key)).cast::<[Cell; WAYS]>() };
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
    #[unsafe(link_section = ".text.outwards_trace")]
    fn find_displaced(self, key: Key) -> Word {
        let mut words = self.cells(key).map(Cell::get).skip(WAYS);
        let found = words.find(|&word| word == Word::EMPTY || word.key() == key);
        found.unwrap_or(Word::EMPTY)
    }

    fn clear(self) {
        // Untouched pages stay untouched.
        let taken = self.all().iter().filter(|cell| cell.get() != Word::EMPTY);
        taken.for_each(|cell| cell.set(Word::EMPTY));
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
    if turn >= size / 8 * FULLNESS && size < FULL_SIZE {
        grow(table, turn);
    }
}

/// Moves the words to a table of twice the size, if there is memory for one.
#[cold]
#[inline(never)]
fn grow(table: Table, turn: usize) -> Option<()> {
    static ATTEMPTS: Backoff = Backoff::new();
    let (bytes, flushes) = (size_of_val(table.all()), FLUSHES.load(SeqCst));
    let mapping = ATTEMPTS.map(2 * bytes)?;
    let larger = Table {
        first: mapping.start().cast(),
        mask: 2 * table.mask + 1,
    };
    let words = table.all().iter().map(Cell::get);
    (words.filter(|&word| word != Word::EMPTY)).for_each(|word| larger.put(word, turn));
    (CURRENT.compare_exchange(table.tagged(), larger.tagged(), SeqCst, Relaxed)).ok()?;
    mapping.into_raw();
    if table.first != FIRST.0.as_ptr() {
        // SAFETY: the mapping is not unmapped, and to a walk that still reads it zeros are a miss.
        unsafe { Mapping::from_raw(table.first.cast_mut().cast(), bytes) }.retire();
    }
    // A flush may have cleared words after they were copied.
    if FLUSHES.load(SeqCst) != flushes {
        flush();
    }
    Some(())
}

/// Brings in the page that the first trace uses. Writing first saves a second fault.
pub fn touch_first_page() {
    FIRST.0[0].set(Word::EMPTY);
}

pub(super) fn flush() {
    let table = Table::current();
    table.clear();
    // `grow` sees this count, or else this sees its table.
    FLUSHES.fetch_add(1, SeqCst);
    fence(SeqCst);
    if Table::current().first != table.first {
        flush();
    }
}
