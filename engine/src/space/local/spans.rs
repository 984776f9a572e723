//! Where the modules were in one generation of the loader's list. The table has a sequence number,
//! odd while it is being written; whoever finds it so reads the list instead.

use super::link_map::LinkMap;
use crate::sys::OnDemand;
use core::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use core::sync::atomic::{AtomicPtr, AtomicUsize, fence};

/// With more modules each search reads the list.
const CAPACITY: usize = 8192;

#[derive(Clone, Copy)]
pub struct Span {
    pub start: usize,
    pub end: usize,
    pub node: *const LinkMap,
}

impl Span {
    pub fn contains(&self, address: usize) -> bool {
        (self.start..self.end).contains(&address)
    }
}

struct Row {
    start: AtomicUsize,
    end: AtomicUsize,
    node: AtomicPtr<LinkMap>,
}

impl Row {
    fn get(&self) -> Span {
        Span {
            start: self.start.load(Relaxed),
            end: self.end.load(Relaxed),
            node: self.node.load(Relaxed),
        }
    }

    fn set(&self, span: Span) {
        self.start.store(span.start, Relaxed);
        self.end.store(span.end, Relaxed);
        self.node.store(span.node.cast_mut(), Relaxed);
    }
}

#[repr(C)]
struct Table {
    sequence: AtomicUsize,
    generation: AtomicUsize,
    /// Zero if the rows mean nothing.
    length: AtomicUsize,
    /// In falling order, which is the one in which the kernel hands out addresses.
    rows: [Row; CAPACITY],
}

// SAFETY: the table is made of atomic numbers and pointers.
static TABLE: OnDemand<Table> = unsafe { OnDemand::zeroed() };

/// The span around `address`, if the table is of that generation.
pub fn find(generation: usize, address: usize) -> Option<Option<Span>> {
    let table = TABLE.get()?;
    let before = table.sequence.load(Acquire) & !1;
    let rows = table.rows.get(..table.length.load(Relaxed))?;
    let above = rows.partition_point(|row| row.start.load(Relaxed) > address);
    let found = rows.get(above).map(Row::get);
    let is_current = !rows.is_empty() && table.generation.load(Relaxed) == generation;
    fence(Acquire);
    (is_current && table.sequence.load(Relaxed) == before)
        .then_some(found.filter(|span| span.contains(address)))
}

/// Fills the table anew. It is left empty unless it is published.
pub struct Writer {
    table: &'static Table,
    length: usize,
}

impl Writer {
    /// `None` if another is at work.
    pub fn new(generation: usize) -> Option<Self> {
        let table = TABLE.get_or_map()?;
        if table.sequence.fetch_or(1, Acquire) & 1 != 0 {
            return None;
        }
        fence(Release);
        table.length.store(0, Relaxed);
        table.generation.store(generation, Relaxed);
        Some(Self { table, length: 0 })
    }

    /// `None` if the table is full.
    pub fn with(mut self, span: Span) -> Option<Self> {
        let rows = self.table.rows.get(..=self.length)?;
        let place = rows[..self.length].partition_point(|row| row.get().start > span.start);
        for pair in rows[place..].windows(2).rev() {
            pair[1].set(pair[0].get());
        }
        rows[place].set(span);
        self.length += 1;
        Some(self)
    }

    pub fn publish(self) {
        self.table.length.store(self.length, Relaxed);
    }
}

impl Drop for Writer {
    fn drop(&mut self) {
        self.table.sequence.fetch_add(1, Release);
    }
}
