//! What a module's symbol tables and DWARF say of a link-time address.

use core::cell::RefCell;

use super::access::Access;
use super::dwarf::{ModuleDwarf, Scope, SourceLine};
use super::functions::FunctionSymbol;
use super::memo::{self, Key};
use super::name::Name;
use super::sources::{self, loaded_functions, with_dwarf, with_functions};
use super::{Detail, noting_exhaustion, shortcuts};
use crate::elf::{Fault, Optional};
use crate::space::Module;

#[derive(Clone, Copy, Default)]
pub struct Answer {
    pub symbol: Option<&'static FunctionSymbol>,
    pub line: Option<SourceLine>,
    /// The innermost.
    pub scope: Option<Scope>,
}

#[inline]
pub fn answer(module: &Module, address: u64, detail: Detail) -> Answer {
    memo::get(Key::new(module, address), detail).unwrap_or_else(|| find(module, address, detail))
}

#[inline(never)]
fn find(module: &Module, address: u64, detail: Detail) -> Answer {
    if detail == Detail::Calls
        && let Some((functions, dwarf)) = sources::current(module)
        && let Some(answer) = shortcuts::get(functions, dwarf, address)
    {
        memo::store(Key::new(module, address), detail, &answer);
        return answer;
    }
    let mut answer = Answer::default();
    let mut search = |access: &Access| search(module, address, detail, access, &mut answer);
    let outcome = search(&Access::known_only())
        .or_else(|_| Access::reading(search).unwrap_or(Err(Fault::Exhausted)));
    if noting_exhaustion(module, outcome).is_some() {
        memo::store(Key::new(module, address), detail, &answer);
    } else if answer.symbol.is_none() {
        // The loaded `.dynsym` needs no file.
        let loaded = |access: &Access| loaded_functions(module)?.symbol(module, address, access);
        answer.symbol = Access::with(loaded).ok();
    }
    answer
}

/// Fills in as much as it can. Fails if a later attempt may find more.
#[inline(never)]
fn search(
    module: &Module,
    address: u64,
    detail: Detail,
    access: &Access,
    answer: &mut Answer,
) -> Result<(), Fault> {
    let mut outcome = Ok(());
    let mut part = |part: &dyn Fn(&mut Answer) -> Result<(), Fault>| {
        if (outcome.is_ok() || access.may_read())
            && let Err(fault) = access.part(|| part(answer))
            && fault.passes()
        {
            outcome = Err(fault);
        }
    };
    part(&|answer| {
        let symbol = with_functions(module, |it| it.symbol(module, address, access))?;
        answer.symbol = Some(symbol);
        Ok(())
    });
    if detail > Detail::Symbol {
        part(&|answer| {
            let answer = RefCell::new(answer);
            with_dwarf(module, |dwarf| {
                search_dwarf(
                    module,
                    dwarf,
                    address,
                    detail,
                    access,
                    &mut answer.borrow_mut(),
                )
            })
        });
    }
    if detail == Detail::Calls && access.may_read() {
        _ = access.part(|| {
            read_ahead(module, answer, access);
            Ok(())
        });
    }
    if detail == Detail::Calls && outcome.is_ok() {
        _ = access.part(|| {
            let (functions, dwarf) = sources::current(module).ok_or(Fault::Missing)?;
            shortcuts::store(functions, dwarf, address, answer, access).ok_or(Fault::Missing)
        });
    }
    outcome
}

#[inline]
fn search_dwarf(
    module: &Module,
    dwarf: &ModuleDwarf,
    address: u64,
    detail: Detail,
    access: &Access,
    answer: &mut Answer,
) -> Result<(), Fault> {
    let unit = dwarf.locate(address, access)?;
    if let Some((lines, position)) = unit.row {
        answer.line = lines.resolve(position, access).optional()?;
    }
    let scope = || dwarf.scope(module, unit, address, access);
    if detail == Detail::Calls {
        answer.scope = Some(scope()?);
    }
    if answer.symbol.is_some_and(|symbol| symbol.has_aliases) {
        answer.symbol = Some(with_functions(module, |functions| {
            functions.symbol_of_function(module, address, || Ok(scope()?.function()), access)
        })?);
    }
    Ok(())
}

/// Reads what the calls will need, while the side stack is at hand.
fn read_ahead(module: &Module, answer: &Answer, access: &Access) {
    let mut scope = answer.scope;
    while let Some(callee) = scope.filter(|scope| scope.caller().is_some()) {
        _ = callee.name(access).map(|name| readable(module, name));
        _ = callee.call_line(access);
        scope = callee.caller();
    }
    if let Some(symbol) = answer.symbol {
        readable(module, &symbol.name);
    }
}

#[inline]
pub fn readable(module: &Module, name: &'static Name) -> &'static core::ffi::CStr {
    name.readable(|| with_functions(module, |functions| functions.is_haskell(module)))
}
