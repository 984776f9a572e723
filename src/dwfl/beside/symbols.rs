//! An index by address of a module's symbols, where libdw searches them all for each answer. The
//! table is libdw's, and so are the answers.

use super::table::Table;
use crate::dwfl::cache::{AddressCache, ElfSymbol, Symbol};
use crate::dwfl::elfutils::{Real, call};
use crate::dwfl::handle::Pointer;
use alloc::vec::Vec;
use arrayvec::ArrayVec;
use core::ffi::{c_char, c_int};
use object::elf;

/// Making an index takes as long as this many of libdw's searches.
const SEARCHES_BEFORE_INDEX: usize = 2;
const MOST_ALIASES: usize = 32;

/// The two families of calls, whose addresses differ on Arm and 64-bit PowerPC.
#[derive(Clone, Copy)]
pub enum Family {
    /// `dwfl_module_addrinfo`, which leaves `st_value` as the file has it.
    Info,
    /// `dwfl_module_addrsym`, which moves it to the run-time address.
    Adjusted,
}

static INDEXES: Table<[Index; 2]> = Table::new();

pub fn forget(module: Pointer) {
    INDEXES.remove(module);
}

/// The symbol for an address, if there is one. `None` leaves the call to libdw.
pub fn at(module: Real, family: Family, address: u64) -> Option<Option<Symbol>> {
    let count = call!(module.copy, dwfl_module_getsymtab(module.pointer) -> c_int)?;
    let table = SymbolTable {
        module,
        family,
        count: Some(count).filter(|&count| count > 1)?,
    };
    let witness = Some((count, table.get(count - 1)?));
    INDEXES.with_entry(module.pointer, |indexes| {
        let index = &mut indexes[family as usize];
        if index.witness != witness {
            *index = Index {
                witness,
                ..Index::default()
            };
        }
        index.at(table, address)
    })
}

#[derive(Clone, Copy)]
struct SymbolTable {
    module: Real,
    family: Family,
    count: c_int,
}

impl SymbolTable {
    fn get(self, number: c_int) -> Option<Symbol> {
        let (Real { copy, pointer }, mut it) = (self.module, Symbol::default());
        let (entry, section) = (&raw mut it.entry, &raw mut it.section);
        it.name = match self.family {
            Family::Info => call!(copy, dwfl_module_getsym_info(
                pointer, number, entry, &raw mut it.start, section, &raw mut it.elf, &raw mut it.bias
            ) -> *const c_char),
            Family::Adjusted => {
                call!(copy, dwfl_module_getsym(pointer, number, entry, section) -> *const c_char)
                    .inspect(|_| it.start = it.entry.value)
            }
        }?;
        (!it.name.is_null()).then_some(it)
    }

    /// libdw's own search.
    fn search(self, address: u64) -> Option<Symbol> {
        let (Real { copy, pointer }, mut it) = (self.module, Symbol::default());
        let (entry, section, mut offset) = (&raw mut it.entry, &raw mut it.section, 0_u64);
        it.name = match self.family {
            Family::Info => call!(copy, dwfl_module_addrinfo(
                pointer, address, &raw mut offset, entry, section, &raw mut it.elf, &raw mut it.bias
            ) -> *const c_char),
            Family::Adjusted => {
                call!(copy, dwfl_module_addrsym(pointer, address, entry, section) -> *const c_char)
            }
        }?;
        it.start = address.wrapping_sub(offset);
        (!it.name.is_null()).then_some(it)
    }

    /// The symbols that may name an address, lowest first. `None` if functions are elsewhere than
    /// their values say, as with descriptors and in relocatable files.
    fn ranges(self) -> Option<Vec<Range>> {
        let Real { copy, pointer } = self.module;
        let first_global = call!(copy, dwfl_module_getsymtab_first_global(pointer) -> c_int)?;
        let mut ranges = Vec::new();
        ranges.try_reserve_exact(self.count as usize).ok()?;
        for (number, symbol) in (1..self.count).filter_map(|it| Some((it, self.get(it)?))) {
            let Symbol { entry, start, .. } = symbol;
            let kind = elf::SymbolType(entry.info & 0xf);
            if entry.section == elf::SHN_UNDEF.0
                || matches!(kind, elf::STT_SECTION | elf::STT_FILE | elf::STT_TLS)
                // SAFETY: the name is terminated.
                || unsafe { *symbol.name } == 0
            {
                continue;
            }
            let is_function = matches!(kind, elf::STT_FUNC | elf::STT_GNU_IFUNC);
            let is_moved = start != entry.value.wrapping_add(symbol.bias);
            if is_function && is_moved && entry.section != elf::SHN_ABS.0 {
                return None;
            }
            ranges.push(Range {
                start,
                end: start.checked_add(entry.size)?,
                reach: 0,
                number,
                publicity: publicity(entry),
                is_global: number >= first_global,
            });
        }
        ranges.sort_unstable_by_key(|range| range.start);
        let mut reach = 0;
        for range in &mut ranges {
            reach = range.end.max(reach);
            range.reach = reach;
        }
        Some(ranges)
    }
}

fn publicity(entry: ElfSymbol) -> u8 {
    match entry.info >> 4 {
        1 => 3, // STB_GLOBAL
        2 => 2, // STB_WEAK
        0 => 1, // STB_LOCAL
        _ => 0,
    }
}

struct Range {
    start: u64,
    end: u64,
    /// The highest end of this range and those before it.
    reach: u64,
    number: c_int,
    publicity: u8,
    /// Whether it is in the part of the table that is searched first.
    is_global: bool,
}

impl Range {
    /// Whether it replaces `best`, which comes earlier in the table.
    fn beats(&self, best: &Self) -> bool {
        let is_alias = (self.start, self.publicity) == (best.start, best.publicity);
        self.start > best.start
            || self.publicity > best.publicity
            || is_alias && self.end < best.end
    }
}

/// The number of the symbol for an address, if there is one. `None` if that depends on a symbol
/// without a size, for which libdw goes by sections.
fn choose(ranges: &[Range], address: u64) -> Option<Option<c_int>> {
    let below = &ranges[..ranges.partition_point(|range| range.start <= address)];
    let labels_at = |place: u64| {
        let there = below.iter().rev().take_while(move |it| it.start == place);
        there.filter(|it| it.start == it.end)
    };
    for is_global in [true, false] {
        let mut holders = ArrayVec::<_, MOST_ALIASES>::new();
        for range in below.iter().rev().take_while(|it| it.reach > address) {
            if range.is_global == is_global && range.end > address {
                holders.try_push(range).ok()?;
            }
        }
        holders.sort_unstable_by_key(|range| range.number);
        let best = (holders.into_iter()).reduce(|best, it| if it.beats(best) { it } else { best });
        if let Some(best) = best {
            return Some(Some(best.number));
        }
        if labels_at(address).any(|label| label.is_global) {
            return None;
        }
    }
    let reach = below.last().map_or(0, |last| last.reach);
    labels_at(reach).next().is_none().then_some(None)
}

#[derive(Default)]
struct Index {
    /// The table's size and last symbol. A module may have gone without our hearing of it, and
    /// another have taken its address.
    witness: Option<(c_int, Symbol)>,
    searches: usize,
    ranges: Option<Vec<Range>>,
    searched: AddressCache<Option<Symbol>>,
}

impl Index {
    fn at(&mut self, table: SymbolTable, address: u64) -> Option<Symbol> {
        if let Some(&known) = self.searched.0.get(&address) {
            return known;
        }
        if self.searches == SEARCHES_BEFORE_INDEX {
            (self.ranges, self.searches) = (table.ranges(), self.searches + 1);
        }
        if let Some(chosen) = self.ranges.as_ref().and_then(|all| choose(all, address)) {
            return table.get(chosen?);
        }
        self.searches = self.searches.saturating_add(1);
        self.searched.keep(address, table.search(address))
    }
}
