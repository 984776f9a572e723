//! Packed rules. A key and its rule share one word, so a word is right wherever it is found, and a
//! race can cost only a miss.

use crate::space::{KEY_BITS, Key};
use crate::sys::CacheWord;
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

/// Threads share this many memos.
const MEMO_COUNT: usize = 16;
/// Their words by depth start this far apart. Deeper stacks overlap, at the price of misses.
const DEPTH_STRIDE: usize = 1024;
const DEEPEST: usize = 8192;
/// Their words by stack pointer, one for each 16 bytes of stack.
const PLACES: usize = 1024;

#[repr(align(4096))]
struct Cells<const N: usize>([Cell; N]);

impl<const N: usize> Cells<N> {
    const fn new() -> Self {
        Self([const { Cell(CacheWord::new(0)) }; N])
    }
}

static TABLE: Cells<FULL_SIZE> = Cells::new();
static BY_DEPTH: Cells<{ DEPTH_STRIDE * MEMO_COUNT + DEEPEST }> = Cells::new();
static BY_STACK_POINTER: Cells<{ PLACES * MEMO_COUNT }> = Cells::new();
static MASK: AtomicUsize = AtomicUsize::new(FIRST_SIZE - 1);
static STORES: AtomicUsize = AtomicUsize::new(0);

/// A place for a word.
pub struct Cell(CacheWord);

impl Cell {
    #[inline]
    pub fn get(&self) -> Word {
        Word(self.0.load(Relaxed))
    }

    #[inline]
    pub fn set(&self, word: Word) {
        self.0.store(word.0, Relaxed);
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Word(u64);

impl Word {
    const EMPTY: Self = Self(0);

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

    /// The cells of a key's line, its own place first.
    #[inline]
    fn line(self, key: Key) -> impl Iterator<Item = &'static Cell> + Clone {
        let place = self.place(key);
        (0..LINE).map(move |way| &TABLE.0[place ^ way])
    }

    #[inline]
    pub fn find(self, key: Key) -> Option<Word> {
        let word = TABLE.0[self.place(key)].get();
        if word.key() == key {
            return Some(word);
        }
        Some(self.find_displaced(key)).filter(|word| word.key() == key)
    }

    /// The key's word, or else any other.
    #[cold]
    #[inline(never)]
    fn find_displaced(self, key: Key) -> Word {
        self.line(key)
            .map(Cell::get)
            .fold(Word::EMPTY, |found, word| {
                core::hint::select_unpredictable(word.key() == key, word, found)
            })
    }

    fn put(self, word: Word, turn: usize) {
        let mut line = self.line(word.key());
        let free = line.clone().find(|cell| cell.get() == Word::EMPTY);
        if let Some(cell) = free.or_else(|| line.nth(turn % LINE)) {
            cell.set(word);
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
            let words = line.each_ref().map(Cell::get);
            line.iter().for_each(|cell| cell.set(Word::EMPTY));
            words
                .into_iter()
                .filter(|&word| word != Word::EMPTY)
                .for_each(|word| larger.put(word, turn));
        }
    }
}

/// The words that a thread's earlier traces used. They are guesses that check themselves, so a
/// thread owns no memo and leaves nothing to clean up.
#[derive(Clone, Copy)]
pub struct Memo {
    pub by_depth: &'static [Cell],
    by_stack_pointer: &'static [Cell; PLACES],
}

impl Memo {
    /// The memo for a thread's ticket, from `depth` on.
    #[inline]
    pub fn new(ticket: usize, depth: usize) -> Self {
        let index = ticket % MEMO_COUNT;
        Self {
            by_depth: &BY_DEPTH.0[index * DEPTH_STRIDE..][depth % DEEPEST..DEEPEST],
            by_stack_pointer: &BY_STACK_POINTER.0.as_chunks().0[index],
        }
    }

    #[inline]
    pub fn by_stack_pointer(&self, sp: u64) -> &'static Cell {
        &self.by_stack_pointer[(sp / 16) as usize % PLACES]
    }
}

/// Brings in the pages that a thread's first trace uses. Writing first saves a second fault each.
pub fn touch_first_pages(ticket: usize) {
    let memo = Memo::new(ticket, 0);
    let cells = [
        &TABLE.0[..FIRST_SIZE],
        &memo.by_depth[..1],
        memo.by_stack_pointer,
    ];
    cells
        .into_iter()
        .flat_map(|cells| cells.iter().step_by(FIRST_SIZE))
        .for_each(|cell| cell.set(Word::EMPTY));
}

pub(super) fn flush() {
    let cells = TABLE.0[..=Table::current().mask]
        .iter()
        .chain(&BY_DEPTH.0)
        .chain(&BY_STACK_POINTER.0);
    // Untouched pages stay untouched.
    cells
        .filter(|cell| cell.get() != Word::EMPTY)
        .for_each(|cell| cell.set(Word::EMPTY));
}
