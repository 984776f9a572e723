//! Symbols and source lines.

use super::cache::{FoundSymbol, Line, LookupCache};
use super::error::Error;
use super::handle::{Handle, Pointer, export, give};
use super::module::ReportedModule;
use super::session::Session;
use core::ffi::{c_char, c_int};
use core::ptr::{null, null_mut};
use outwards::internals::symbols::verbatim;
use outwards::internals::sys::heap::try_box;

#[inline]
fn symbol(reported: &ReportedModule, address: u64) -> Option<FoundSymbol> {
    #[inline(never)]
    fn search(
        reported: &ReportedModule,
        answers: &mut LookupCache,
        address: u64,
    ) -> Option<FoundSymbol> {
        let module = reported.module()?;
        let entry = verbatim::entry(&module, address)?;
        // The name may lie in a file, which may be cut short while the client has it.
        let name = reported.inferior().keep(entry.name)?;
        Some(answers.symbols.keep(
            address,
            FoundSymbol {
                name: name.as_ptr(),
                symbol: entry.symbol,
                bias: module.bias(),
            },
        ))
    }
    let mut answers = reported.answers.try_borrow_mut().ok()?;
    let known = answers.symbols.0.get(&address).copied();
    known.or_else(|| search(reported, &mut answers, address))
}

#[inline]
fn line(reported: &ReportedModule, address: u64) -> Option<Pointer> {
    let mut answers = reported.answers.try_borrow_mut().ok()?;
    let known = answers.lines.0.get(&address).copied();
    known.or_else(|| search_line(reported, &mut answers, address))
}

#[inline(never)]
fn search_line(
    reported: &ReportedModule,
    answers: &mut LookupCache,
    address: u64,
) -> Option<Pointer> {
    let module = reported.module()?;
    let row = verbatim::row(&module, address).or_else(|| match verbatim::has_lines(&module) {
        true => Error::NoLine.set(),
        false => Error::NoDebugInformation.set(),
    })?;
    let line = Line {
        start: row.start.wrapping_add(module.bias()),
        file: row.file.as_ptr(),
        line: row.line,
        column: row.column,
    };
    let handles = &mut answers.handles;
    let handle = (handles.try_reserve(1).ok())
        .and_then(|()| try_box(Handle::new(line)))
        .map(|new| handles.entry(line).or_insert(new).pointer())
        .or_else(|| Error::NoMemory.set())?;
    Some(answers.lines.keep(address, handle))
}

/// `GElf_Sym`
#[repr(C)]
pub struct ElfSymbol {
    name: u32,
    info: u8,
    other: u8,
    section: u16,
    value: u64,
    size: u64,
}

/// Stores the symbol with `shift` added to its value, and returns its name.
///
/// # Safety
/// The places must be null or writable.
unsafe fn give_symbol(
    FoundSymbol { name, symbol, .. }: FoundSymbol,
    shift: u64,
    place: *mut ElfSymbol,
    section: *mut u32,
) -> *const c_char {
    // SAFETY: the caller's promise.
    unsafe {
        give(section, || symbol.section.0.into());
        give(place, || ElfSymbol {
            name: symbol.name,
            info: (symbol.binding | symbol.kind).0,
            other: 0,
            section: symbol.section.0,
            value: symbol.value.wrapping_add(shift),
            size: symbol.size,
        });
    }
    name
}

export!(fn dwfl_module_addrname(module: ReportedModule, address: u64) -> *const c_char, or null(), {
    symbol(module, address).map_or(null(), |found| found.name)
});

export!(fn dwfl_module_addrsym(
    module: ReportedModule,
    address: u64,
    place: *mut ElfSymbol,
    section: *mut u32,
) -> *const c_char, or null(), {
    // SAFETY: the client gives a place for each result, or null.
    let store = |found: FoundSymbol| unsafe { give_symbol(found, found.bias, place, section) };
    symbol(module, address).map_or(null(), store)
});

export!(fn dwfl_module_addrinfo(
    module: ReportedModule,
    address: u64,
    offset: *mut u64,
    place: *mut ElfSymbol,
    section: *mut u32,
    elf: *mut Pointer,
    bias_place: *mut u64,
) -> *const c_char, or null(), {
    // SAFETY: the client gives a place for each result, or null.
    symbol(module, address).map_or(null(), |found| unsafe {
        give(offset, || address.wrapping_sub(found.bias).wrapping_sub(found.symbol.value));
        give(elf, null_mut);
        give(bias_place, || found.bias);
        give_symbol(found, 0, place, section)
    })
});

export!(fn dwfl_module_getsrc(module: ReportedModule, address: u64) -> Pointer, or null_mut(), {
    line(module, address).unwrap_or_default()
});

export!(fn dwfl_getsrc(session: Session, address: u64) -> Pointer, or null_mut(), {
    let module = session.module_at(address);
    module.and_then(|module| line(module, address)).unwrap_or_default()
});

export!(fn dwfl_lineinfo(
    line: Line,
    start: *mut u64,
    number: *mut c_int,
    column: *mut c_int,
    file_time: *mut u64,
    file_size: *mut u64,
) -> *const c_char, or null(), {
    // SAFETY: the client gives a place for each result, or null.
    unsafe {
        give(start, || line.start);
        give(number, || line.line as c_int);
        give(column, || line.column as c_int);
        give(file_time, || 0);
        give(file_size, || 0);
    }
    line.file
});
