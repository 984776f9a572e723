//! Entries of the symbol and line tables as the file has them, for libdwfl's interface. Nothing
//! here is remembered by address.

use core::ffi::CStr;

use object::elf;

use super::access::Access;
use super::look_up;
use super::sources::{with_dwarf, with_functions};
use crate::elf::{Fault, RawSymbol, SymbolTable};
use crate::space::Module;

#[derive(Clone, Copy)]
pub struct Entry<'a> {
    /// With its `@VERSION`, if the table has one. It may point into the module's file.
    pub name: &'a CStr,
    pub symbol: RawSymbol,
}

/// A row of a line table.
#[derive(Clone, Copy)]
pub struct Row<'a> {
    /// A link-time address.
    pub start: u64,
    /// Relative to the compiler's working folder, unless the table says more.
    pub file: &'a CStr,
    /// 0 for code that belongs to no line.
    pub line: u32,
    pub column: u32,
}

/// The symbol that holds `address`, be it code or data.
pub fn entry(module: &Module, address: u64) -> Option<Entry<'_>> {
    let is_code = module.has_code_at(address);
    look_up(module, address, |address| {
        match with_functions(module, |functions| functions.entry(module, address)) {
            Err(Fault::Missing) if !is_code => variable(module, address),
            found => found,
        }
    })
    .or_else(|| {
        let exported = super::exported(module, address).filter(|_| !is_code)?;
        let symbol = RawSymbol {
            value: module.link_address(exported.start),
            size: exported.size,
            ..object_at(
                &module.dynamic_symbols().ok()?,
                module.link_address(address),
            )?
        };
        Some(Entry {
            name: exported.name,
            symbol,
        })
    })
}

/// Traces never ask for data, so it has no index.
fn variable(module: &Module, address: u64) -> Result<Entry<'_>, Fault> {
    let table = module.symbol_file()?.symbols()?;
    let symbol = object_at(&table, address).ok_or(Fault::Missing)?;
    let name = table.terminated_name(symbol.name).ok_or(Fault::Corrupt)?;
    Ok(Entry { name, symbol })
}

/// The closest one, and among aliases the first of the most public.
fn object_at(table: &SymbolTable, address: u64) -> Option<RawSymbol> {
    let holds = |symbol: &RawSymbol| {
        address.wrapping_sub(symbol.value) < symbol.size
            && symbol.kind != elf::STT_TLS
            && symbol.section != elf::SHN_UNDEF
    };
    let rank = |it: &RawSymbol| {
        let publicity = (it.binding != elf::STB_LOCAL, it.binding != elf::STB_WEAK);
        (it.value, publicity)
    };
    let mut best: Option<RawSymbol> = None;
    table.for_each(holds, |symbol| {
        if best.is_none_or(|best| rank(&symbol) > rank(&best)) {
            best = Some(symbol);
        }
    });
    best
}

pub fn row(module: &Module, address: u64) -> Option<Row<'_>> {
    look_up(module, address, |address| {
        Access::with(|access| {
            let unit = with_dwarf(module, |dwarf| dwarf.locate(address, access))?;
            unit.row.ok_or(Fault::Missing)?.0.row(address, access)
        })
    })
}

pub fn has_lines(module: &Module) -> bool {
    with_dwarf(module, |_| Ok(())).is_ok()
}
