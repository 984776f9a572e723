//! From a module and an address to functions, source lines and inlined calls.
//!
//! Every function here takes a run-time address and looks up exactly that: the caller subtracts
//! one from a return address. All can be called from a signal handler. What an address needs is
//! read on the side stack and kept with the file that it was read from, so a repeated lookup makes
//! no system call and allocates nothing. Strings are copies, and last as long as the module's
//! session.

mod access;
mod address_map;
mod calls;
mod demangle;
mod dwarf;
mod exported;
mod functions;
mod go;
mod haskell;
mod memo;
mod name;
mod scans;
mod shortcuts;
mod sources;
mod tables;
pub mod verbatim;

use core::ffi::CStr;

use self::calls::Source;
pub use self::calls::{Call, Calls};
pub use self::demangle::demangle;
use self::go::GoCall;
use self::name::Named;
use self::sources::exports;
use crate::elf::Fault;
pub use crate::elf::Problem;
use crate::space::foreign::Target;
use crate::space::generated::{Publication, Subject};
use crate::space::{Backing, Module};

/// What the C libraries call the code to which signal handlers return. Only their debug files say so.
pub const SIGNAL_TRAMPOLINE: &CStr = c"__restore_rt";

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
    /// 0 for code that the compiler has merged from several lines of the file.
    pub line: u32,
    /// 0 if unknown.
    pub column: u32,
}

/// How much a lookup finds out. Each level reads more than the one before.
#[derive(Clone, Copy, PartialEq, PartialOrd)]
pub enum Detail {
    /// Only [`Calls::symbol`], from the symbol tables alone.
    Symbol,
    /// Also [`Calls::line`]: for inlined code, that is in the inlined function.
    Line,
    Calls,
}

/// Whose address is looked up.
#[derive(Clone, Copy)]
pub enum Process<'a> {
    This,
    /// Another process, with its generated code.
    Target(Target<'a>),
    /// A process of which only the module is known.
    Other,
}

/// Names the code at `address`, which lies in `module` if there is one. Every interface names frames
/// through this, and each source of names has its turn here.
#[inline]
pub fn lookup<'a>(
    process: Process<'a>,
    module: Option<&'a Module>,
    address: u64,
    detail: Detail,
) -> Calls<'a> {
    let subject = match process {
        // What is at the address of an unloaded module came later.
        Process::This if module.is_some_and(|module| module.backing() == Backing::File) => None,
        Process::This => Some(Subject::THIS),
        Process::Target(target) => Some(Subject(Some(target))),
        Process::Other => None,
    };
    if let Some(function) = subject.and_then(|subject| subject.registered(address)) {
        return Calls::new(Source::Generated(function));
    }
    let source = module.map_or(Source::Nothing(None), |module| {
        in_module(module, address, detail)
    });
    match (subject, source) {
        (_, Source::Tables(_, answer)) if answer.symbol.is_some() => Calls::new(source),
        (None, _) | (_, Source::Go(..)) => Calls::new(source),
        (Some(subject), _) => published(subject, address, detail, source),
    }
}

/// Go's table comes first where it has lines, so that stripping a program changes no name.
#[inline]
fn in_module(module: &Module, address: u64, detail: Detail) -> Source<'_> {
    if detail > Detail::Symbol
        && let Some(call) = GoCall::at(module, address).filter(GoCall::has_rows)
    {
        return Source::Go(module, call);
    }
    let answer = tables::answer(module, module.link_address(address), detail);
    if answer.symbol.is_none()
        && let Some(call) = GoCall::at(module, address)
    {
        return Source::Go(module, call);
    }
    Source::Tables(module, answer)
}

/// Asks what the process has published of generated code, unless the address is in a module's own.
#[inline(never)]
fn published<'a>(
    subject: Subject<'a>,
    address: u64,
    detail: Detail,
    known: Source<'a>,
) -> Calls<'a> {
    // A runtime may map its code from a file that is no library.
    let may_be_other_file = |module: &Module| {
        matches!(
            module.origin().fault(),
            Some(Fault::Corrupt | Fault::Missing)
        ) && module.build_id().is_none()
    };
    if let Source::Tables(module, _) = known
        && module.has_code_at(address)
        && !may_be_other_file(module)
    {
        return Calls::new(known);
    }
    match (subject.published(address, demangle), known) {
        (Publication::Function(function), _) => Calls::new(Source::Generated(function)),
        (Publication::Object(object), _) => {
            Calls::in_object(object, tables::answer(object, address, detail))
        }
        (Publication::Nothing(problem), Source::Nothing(_)) => Calls::new(Source::Nothing(problem)),
        (Publication::Nothing(_), _) => Calls::new(known),
    }
}

/// The function that holds `address`, by the module's symbol tables alone.
#[inline]
pub fn function(module: &Module, address: u64) -> Option<Symbol<'_>> {
    lookup(Process::Other, Some(module), address, Detail::Symbol).symbol()
}

/// The calls that the module's own tables have at `address`.
pub fn calls(module: &Module, address: u64) -> Calls<'_> {
    lookup(Process::Other, Some(module), address, Detail::Calls)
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

/// Runs a lookup on the link-time form of `address`.
#[inline]
fn look_up<T>(
    module: &Module,
    address: u64,
    lookup: impl FnOnce(u64) -> Result<T, Fault>,
) -> Option<T> {
    noting_exhaustion(module, lookup(module.link_address(address)))
}

#[inline]
fn noting_exhaustion<T>(module: &Module, outcome: Result<T, Fault>) -> Option<T> {
    if let Err(Fault::Exhausted) = outcome {
        module.problems().note_exhaustion();
    }
    outcome.ok()
}

/// What lookups in this module have found missing or unreadable so far.
pub fn problems(module: &Module) -> impl Iterator<Item = Problem<'_>> {
    let all = core::iter::once(module.problems()).chain(sources::dwarf_problems(module));
    all.flat_map(|problems| problems.list())
}
