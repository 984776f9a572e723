//! From a module and an address to functions, source lines and inlined calls.
//!
//! Every function here takes a run-time address and looks up exactly that: the caller subtracts
//! one from a return address. All can be called from a signal handler. What an address needs is
//! read on the side stack and kept with the file that it was read from, so a repeated lookup makes
//! no system call and allocates nothing. Strings are copies, and last as long as the module's
//! session.

mod address_map;
mod demangle;
mod dwarf;
mod exported;
mod functions;
mod haskell;
mod memo;
mod name;
mod scans;
mod sources;
pub mod verbatim;

use core::ffi::CStr;

pub use self::demangle::demangle;
use self::dwarf::{LineTable, ScopeRef};
use self::memo::Memo;
use self::name::{Name, Named};
use self::sources::{exports, loaded_functions, with_dwarf, with_functions};
use crate::elf::Fault;
pub use crate::elf::Problem;
use crate::space::Module;

/// An entry of a symbol table.
#[derive(Clone, Copy)]
pub struct Symbol<'a> {
    /// As the table has it: not demangled.
    pub name: &'a CStr,
    /// A run-time address.
    pub start: u64,
    /// 0 if the table gives none.
    pub size: u64,
}

impl<'a> Symbol<'a> {
    #[inline]
    fn new(module: &'a Module, Named { name, start, size }: Named) -> Self {
        Self {
            name: name.raw(),
            start: start.wrapping_add(module.bias()),
            size,
        }
    }
}

/// A place in the source.
#[derive(Clone, Copy)]
pub struct Line<'a> {
    pub file: &'a CStr,
    /// Never 0.
    pub line: u32,
    /// 0 if unknown.
    pub column: u32,
}

/// One function that is active at an address, and where in it.
#[derive(Clone, Copy)]
pub struct Call<'a> {
    /// The name as the linker knows it.
    pub raw_name: Option<&'a CStr>,
    /// The name demangled: C++, Rust or Haskell. Otherwise the same as `raw_name`.
    pub name: Option<&'a CStr>,
    /// The run-time address of the function's symbol.
    pub start: Option<u64>,
    pub line: Option<Line<'a>>,
    /// Whether this function was inlined into the next. False for the last, and only the last.
    pub inlined: bool,
}

/// Runs a lookup on the link-time form of `address`.
#[inline]
fn look_up<T>(
    module: &Module,
    address: u64,
    lookup: impl FnOnce(u64) -> Result<T, Fault>,
) -> Option<T> {
    match lookup(module.link_address(address)) {
        Err(Fault::Exhausted) => module.problems().note_exhaustion(),
        result => return result.ok(),
    }
    None
}

#[inline]
fn named_function(module: &Module, address: u64) -> Option<Named> {
    static MEMO: Memo<Named> = Memo::new();
    look_up(module, address, |address| {
        match MEMO.get(module, address, || {
            with_functions(module, |functions| functions.named(module, address))
        }) {
            Err(fault) if fault.passes() => named_without_files(module, address, fault),
            answer => answer,
        }
    })
}

#[cold]
fn named_without_files(module: &Module, address: u64, fault: Fault) -> Result<Named, Fault> {
    if fault == Fault::Exhausted {
        module.problems().note_exhaustion();
    }
    loaded_functions(module)?.named(module, address)
}

/// The function that holds `address`, by the symbol tables alone.
#[inline]
pub fn function(module: &Module, address: u64) -> Option<Symbol<'_>> {
    Some(Symbol::new(module, named_function(module, address)?))
}

/// What `dladdr` says of `address`. Reads no file when the module is loaded in this process.
pub fn exported(module: &Module, address: u64) -> Option<Symbol<'_>> {
    look_up(module, address, |address| {
        Ok(Symbol::new(
            module,
            exports(module)?.named(module, address)?,
        ))
    })
}

/// The line of the instruction at `address`. For inlined code, that is in the inlined function.
#[inline]
pub fn line(module: &Module, address: u64) -> Option<Line<'_>> {
    static MEMO: Memo<Line> = Memo::new();
    look_up(module, address, |address| {
        MEMO.get(module, address, || {
            with_dwarf(module, |dwarf| dwarf.lines(address)?.line(address))
        })
    })
}

/// The calls that are active at `address`, innermost first: any inlined ones, and then always
/// the function that holds them, even if nothing is known of it.
pub fn calls(module: &Module, address: u64) -> Calls<'_> {
    let scope = look_up(module, address, |address| {
        with_dwarf(module, |dwarf| dwarf.scope(module, address))
    });
    let lines = look_up(module, address, |address| {
        with_dwarf(module, |dwarf| dwarf.lines(address))
    });
    Calls {
        module,
        address,
        lines,
        next: Some((scope, line(module, address))),
    }
}

/// See [`calls`].
#[derive(Clone)]
pub struct Calls<'a> {
    module: &'a Module,
    address: u64,
    lines: Option<&'static LineTable>,
    next: Option<(Option<ScopeRef>, Option<Line<'a>>)>,
}

impl Calls<'_> {
    /// Whether debug information describes the function, so that no inlined call is left out.
    pub fn is_complete(&self) -> bool {
        matches!(self.next, Some((Some(_), _)))
    }
}

impl<'a> Iterator for Calls<'a> {
    type Item = Call<'a>;

    fn next(&mut self) -> Option<Call<'a>> {
        let Self {
            module,
            address,
            lines,
            ..
        } = *self;
        let (scope, line) = self.next.take()?;
        self.next = scope.and_then(ScopeRef::caller).map(|(caller, position)| {
            (
                Some(caller),
                look_up(module, address, |_| {
                    lines.ok_or(Fault::Missing)?.resolve(position)
                }),
            )
        });
        let inlined = self.next.is_some();
        // A symbol says more than DWARF: it has a static function's scope, and marks a `.cold` part.
        let symbol = if inlined {
            None
        } else {
            named_function(module, address)
        };
        let name = symbol
            .map(|symbol| symbol.name)
            .or_else(|| look_up(module, address, |_| scope.ok_or(Fault::Missing)?.name()));
        Some(Call {
            raw_name: name.map(Name::raw),
            name: name.map(|name| {
                name.readable(|| with_functions(module, |functions| functions.is_haskell(module)))
            }),
            start: symbol.map(|symbol| Symbol::new(module, symbol).start),
            line,
            inlined,
        })
    }
}

/// What lookups in this module have found missing or unreadable so far.
pub fn problems(module: &Module) -> impl Iterator<Item = Problem<'_>> {
    let all = core::iter::once(module.problems()).chain(sources::dwarf_problems(module));
    all.flat_map(|problems| problems.list())
}
