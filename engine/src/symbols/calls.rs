//! The functions that are active at an address.

use core::ffi::CStr;

use super::access::Access;
use super::dwarf::SourceLine;
use super::go::GoCall;
use super::tables::{Answer, readable};
use super::{Line, Symbol, noting_exhaustion};
use crate::space::Module;
use crate::space::generated::Described;

/// One function that is active at an address, and where in it.
#[derive(Clone, Copy, Default)]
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

/// The calls that are active at an address, innermost first: any inlined ones, and then always the
/// function that holds them, even if nothing is known of it.
#[derive(Clone)]
pub struct Calls<'a> {
    source: Source<'a>,
    is_done: bool,
    /// The tables are those of an object that a runtime has generated.
    is_in_object: bool,
}

/// Where the names come from.
#[derive(Clone, Copy)]
pub(super) enum Source<'a> {
    /// With a problem, if that may be the reason.
    Nothing(Option<&'a CStr>),
    Generated(Described<'a>),
    /// The answer's line and scope move outwards with the calls.
    Tables(&'a Module, Answer),
    Go(&'a Module, GoCall),
}

impl From<SourceLine> for Line<'_> {
    #[inline]
    fn from(SourceLine { file, line, column }: SourceLine) -> Self {
        Self { file, line, column }
    }
}

impl<'a> Calls<'a> {
    #[inline]
    pub(super) fn new(source: Source<'a>) -> Self {
        Self {
            source,
            is_done: false,
            is_in_object: false,
        }
    }

    pub(super) fn in_object(object: &'a Module, answer: Answer) -> Self {
        Self {
            is_in_object: true,
            ..Self::new(Source::Tables(object, answer))
        }
    }

    /// The program or library that has the code.
    #[inline]
    pub fn module(&self) -> Option<&'a Module> {
        self.tables().filter(|_| !self.is_in_object)
    }

    /// What is wrong with a source of generated code, if that may have cost a name or a line.
    #[inline]
    pub fn problem(&self) -> Option<&'a CStr> {
        match self.source {
            Source::Nothing(problem) | Source::Generated(Described { problem, .. }) => problem,
            Source::Tables(..) | Source::Go(..) => None,
        }
    }

    /// The module, or the generated object, whose tables name the calls.
    #[inline]
    pub fn tables(&self) -> Option<&'a Module> {
        match self.source {
            Source::Tables(module, _) | Source::Go(module, _) => Some(module),
            _ => None,
        }
    }

    /// The symbol of the outermost function.
    #[inline]
    pub fn symbol(&self) -> Option<Symbol<'a>> {
        match self.source {
            Source::Nothing(_) => None,
            Source::Generated(function) => Some(Symbol {
                name: function.raw_name,
                start: function.code.address,
                size: function.code.size,
            }),
            Source::Tables(module, answer) => Some(Symbol::new(module, answer.symbol?.named())),
            Source::Go(_, call) => Some(call.symbol()),
        }
    }

    /// What DWARF calls the outermost function, raw and readable.
    pub fn declared_name(&self) -> Option<(&'a CStr, &'a CStr)> {
        let Source::Tables(module, answer) = self.source else {
            return None;
        };
        let scope = core::iter::successors(answer.scope, |scope| scope.caller()).last()?;
        let name = noting_exhaustion(module, Access::with(|access| scope.name(access)))?;
        Some((name.raw(), readable(module, name)))
    }

    /// The line of the next call.
    #[inline]
    pub fn line(&self) -> Option<Line<'a>> {
        match self.source {
            Source::Tables(_, answer) => answer.line.map(Line::from),
            Source::Go(_, call) => call.line(),
            Source::Generated(function) => {
                (function.line).map(|(file, line, column)| Line { file, line, column })
            }
            Source::Nothing(_) => None,
        }
    }

    /// Whether debug information describes the function, so that no inlined call is left out.
    pub fn is_complete(&self) -> bool {
        match self.source {
            Source::Tables(_, answer) => answer.scope.is_some(),
            Source::Go(_, call) => call.has_rows(),
            _ => false,
        }
    }

    /// Moves `count` calls outwards.
    #[inline]
    fn advance(&mut self, count: usize) {
        if count == 0 {
            return;
        }
        if let Source::Tables(module, answer) = &mut self.source
            && let Some(callee) =
                core::iter::successors(answer.scope, |scope| scope.caller()).nth(count - 1)
            && let Some(caller) = callee.caller()
        {
            answer.scope = Some(caller);
            answer.line = noting_exhaustion(module, Access::with(|it| callee.call_line(it)));
        } else if let Source::Go(_, call) = &mut self.source
            && let Some(caller) = call.caller(count)
        {
            *call = caller;
        } else {
            self.is_done = true;
        }
    }

    #[inline]
    fn current(&self) -> Option<Call<'a>> {
        if self.is_done {
            return None;
        }
        let (module, answer) = match self.source {
            Source::Tables(module, answer) => (module, answer),
            Source::Go(_, call) => return Some(call.call()),
            Source::Nothing(_) => return Some(Call::default()),
            Source::Generated(function) => {
                return Some(Call {
                    raw_name: Some(function.raw_name),
                    name: Some(function.name),
                    start: Some(function.code.address),
                    line: self.line(),
                    inlined: false,
                });
            }
        };
        let inlined = answer.scope.is_some_and(|scope| scope.caller().is_some());
        // A symbol says more than DWARF: it has a static function's scope, and marks a `.cold` part.
        let symbol = answer.symbol.filter(|_| !inlined);
        let name = symbol.map(|symbol| &symbol.name).or_else(|| {
            let scope = answer.scope?;
            noting_exhaustion(module, Access::with(|access| scope.name(access)))
        });
        Some(Call {
            raw_name: name.map(|name| name.raw()),
            name: name.map(|name| readable(module, name)),
            start: symbol.map(|symbol| Symbol::new(module, symbol.named()).start),
            line: self.line(),
            inlined,
        })
    }
}

impl<'a> Iterator for Calls<'a> {
    type Item = Call<'a>;

    fn next(&mut self) -> Option<Call<'a>> {
        let call = self.current()?;
        self.advance(1);
        Some(call)
    }

    /// Names none of the calls that it passes over.
    #[inline]
    fn nth(&mut self, depth: usize) -> Option<Call<'a>> {
        self.advance(depth);
        self.next()
    }
}
