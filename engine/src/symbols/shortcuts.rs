//! One cache line for each function, with all that its addresses have in common.
//!
//! A lookup mostly waits for memory. Through the tables it waits ten times in a row: for the
//! symbol, the unit, the unit's function and so on. From a shortcut it goes straight to the row.

use alloc::boxed::Box;
use alloc::ffi::CString;
use core::cell::UnsafeCell;
use core::mem::MaybeUninit;
use core::ops::Range;
use core::sync::atomic::AtomicU8;
use core::sync::atomic::Ordering::{Acquire, Relaxed, Release};

use super::access::Access;
use super::dwarf::{Body, LineTable, ModuleDwarf, Scope};
use super::functions::{FunctionSymbol, Functions};
use super::tables::Answer;
use crate::sys::prefetch;

pub struct Shortcuts {
    /// The id of the DWARF that they lead into. Modules with the same symbols seldom find another.
    dwarf: usize,
    /// By the symbols' ranks. Pages cost nothing until they are written.
    slots: Box<[Slot]>,
}

struct Shortcut {
    start: u64,
    size: u32,
    has_inlined_calls: bool,
    symbol: &'static FunctionSymbol,
    lines: &'static LineTable,
    body: &'static Body,
    /// What the client will read next.
    name: (&'static CString, &'static u8),
}

/// Written once. Zeros are an empty one.
#[repr(align(64))]
struct Slot {
    state: AtomicU8,
    shortcut: UnsafeCell<MaybeUninit<Shortcut>>,
}

// SAFETY: one thread writes `shortcut`, and others read it only once `state` says that it has.
unsafe impl Sync for Slot {}

impl Slot {
    const EMPTY: u8 = 0;
    const BUSY: u8 = 1;
    const FULL: u8 = 2;

    #[inline]
    fn get(&self) -> Option<&Shortcut> {
        // SAFETY: a full slot never changes again.
        let read = || unsafe { (*self.shortcut.get()).assume_init_ref() };
        (self.state.load(Acquire) == Self::FULL).then(read)
    }

    fn set(&self, shortcut: Shortcut) {
        let claim = (self.state).compare_exchange(Self::EMPTY, Self::BUSY, Relaxed, Relaxed);
        if claim.is_ok() {
            // SAFETY: this thread has made the slot busy.
            unsafe { (*self.shortcut.get()).write(shortcut) };
            self.state.store(Self::FULL, Release);
        }
    }
}

impl Shortcuts {
    #[inline]
    fn slot(&self, dwarf: &ModuleDwarf, rank: usize) -> Option<&Slot> {
        self.slots.get(rank).filter(|_| self.dwarf == dwarf.id())
    }
}

/// The whole answer for a link-time address, if its function has been met and nothing has to be read.
#[inline]
pub fn get(functions: &Functions, dwarf: &ModuleDwarf, address: u64) -> Option<Answer> {
    let (rank, _) = functions.rank(address)?;
    let it = functions.shortcuts.peek()?.slot(dwarf, rank)?.get()?;
    if address.wrapping_sub(it.start) >= it.size.into() {
        return None;
    }
    prefetch(it.symbol);
    prefetch(it.name.0);
    prefetch(it.name.1);
    if it.has_inlined_calls {
        prefetch(it.body);
    }
    let position = it.lines.position(address)?;
    let scope = match it.has_inlined_calls {
        true => it.body.scope(address),
        false => Scope {
            body: it.body,
            index: 0,
        },
    };
    Some(Answer {
        symbol: Some(it.symbol),
        line: Some(it.lines.resolve(position, &Access::known_only()).ok()?),
        scope: Some(scope),
    })
}

/// Makes a shortcut from what the tables have answered for `address`.
pub fn store(
    functions: &Functions,
    dwarf: &ModuleDwarf,
    address: u64,
    answer: &Answer,
    access: &Access,
) -> Option<()> {
    let (symbol, scope, (rank, count)) = (answer.symbol?, answer.scope?, functions.rank(address)?);
    let blank = || {
        Ok(Shortcuts {
            dwarf: dwarf.id(),
            // SAFETY: zeros are an empty slot.
            slots: unsafe { Box::new_zeroed_slice(count).assume_init() },
        })
    };
    let slot = access
        .get(&functions.shortcuts, blank)
        .ok()?
        .slot(dwarf, rank)?;
    let mut extent = 0..u64::MAX;
    let body = dwarf.known_body(address, &mut extent)?;
    // The answer may have come from another unit that claims the address.
    if !core::ptr::eq(body, scope.body) {
        return None;
    }
    let (Range { start, end }, name) = (extent, symbol.name.best_known());
    slot.set(Shortcut {
        start,
        size: end.checked_sub(start)?.try_into().ok()?,
        has_inlined_calls: body.has_inlined_calls(),
        symbol,
        lines: body.lines()?,
        body,
        name: (name, name.as_bytes().first()?),
    });
    Some(())
}
