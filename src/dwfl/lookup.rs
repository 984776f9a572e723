//! Symbols and source lines.

use super::beside::symbols::{self, Family};
use super::cache::{ElfSymbol, Line, LookupCache, Symbol};
use super::error::Error;
use super::export::export;
use super::handle::{Handle, Pointer, give};
use super::module::ReportedModule;
use super::session::Session;
use core::ffi::{c_char, c_int};
use core::ptr::{null, null_mut};
use outwards::internals::symbols::verbatim;
use outwards::internals::sys::heap::try_box;

#[inline]
fn symbol(reported: &ReportedModule, address: u64) -> Option<Symbol> {
    #[inline(never)]
    fn search(
        reported: &ReportedModule,
        answers: &mut LookupCache,
        address: u64,
    ) -> Option<Symbol> {
        let module = reported.module()?;
        let entry = verbatim::entry(&module, address)?;
        // The name may lie in a file, which may be cut short while the client has it.
        let name = reported.inferior().keep(entry.name)?;
        let (raw, bias) = (entry.symbol, module.bias());
        let symbol = Symbol {
            name: name.as_ptr(),
            start: raw.value.wrapping_add(bias),
            entry: ElfSymbol {
                name: raw.name,
                info: (raw.binding | raw.kind).0,
                other: 0,
                section: raw.section.0,
                value: raw.value,
                size: raw.size,
            },
            section: raw.section.0.into(),
            elf: null_mut(),
            bias,
        };
        Some(answers.symbols.keep(address, symbol))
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

/// Where the client wants the parts of a symbol. Each is null or writable.
#[derive(Default)]
struct Places {
    offset: *mut u64,
    entry: *mut ElfSymbol,
    section: *mut u32,
    elf: *mut Pointer,
    bias: *mut u64,
}

impl Places {
    /// Stores the symbol that was found for `address`, and returns its name.
    #[inline]
    fn fill(self, address: u64, symbol: Option<Symbol>) -> *const c_char {
        // SAFETY: the client gives a place for each result, or null.
        symbol.map_or(null(), |symbol| unsafe {
            give(self.offset, || address.wrapping_sub(symbol.start));
            give(self.entry, || symbol.entry);
            give(self.section, || symbol.section);
            give(self.elf, || symbol.elf);
            give(self.bias, || symbol.bias);
            symbol.name
        })
    }
}

export!(fn dwfl_module_addrname(module: ReportedModule, address: u64) -> *const c_char, or null(), {
    Places::default().fill(address, symbol(module, address))
}, beside |module, forward| {
    let found = symbols::at(module, Family::Info, address);
    found.map_or_else(forward, |found| Places::default().fill(address, found))
});

export!(fn dwfl_module_addrsym(
    module: ReportedModule,
    address: u64,
    entry: *mut ElfSymbol,
    section: *mut u32,
) -> *const c_char, or null(), {
    let adjust = |it: Symbol| Symbol { entry: ElfSymbol { value: it.start, ..it.entry }, ..it };
    Places { entry, section, ..Places::default() }.fill(address, symbol(module, address).map(adjust))
}, beside |module, forward| {
    let places = Places { entry, section, ..Places::default() };
    let found = symbols::at(module, Family::Adjusted, address);
    found.map_or_else(forward, |found| places.fill(address, found))
});

export!(fn dwfl_module_addrinfo(
    module: ReportedModule,
    address: u64,
    offset: *mut u64,
    entry: *mut ElfSymbol,
    section: *mut u32,
    elf: *mut Pointer,
    bias: *mut u64,
) -> *const c_char, or null(), {
    Places { offset, entry, section, elf, bias }.fill(address, symbol(module, address))
}, beside |module, forward| {
    let places = Places { offset, entry, section, elf, bias };
    let found = symbols::at(module, Family::Info, address);
    found.map_or_else(forward, |found| places.fill(address, found))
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
