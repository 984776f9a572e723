//! Recognises the first frame of a thread or a coroutine where no table marks it.

use super::Position;
use super::rule::{Kind, Rule, Source};
use crate::arch::Arch;
use crate::arch::effect::{Flow, LONGEST_INSTRUCTION};
use crate::space::Space;

/// A program's entry point makes its call within this many bytes.
const LONGEST_START: u64 = 48;

#[inline(never)]
pub fn recognise<A: Arch>(space: &mut dyn Space, at: Position, rule: &mut Rule) -> Option<()> {
    let is_first = !at.is_exact && (exits::<A>(space, at.ip) || is_in_start::<A>(space, at.ip)?);
    is_first.then(|| rule.reset(Kind::Outermost, Source::Instructions, A::IP))
}

fn exits<A: Arch>(space: &mut dyn Space, address: u64) -> bool {
    let mut code = [0; 16];
    let count = space.read_code(address, &mut code);
    let mut known = A::THREAD_EXITS.iter();
    known.any(|exit| code[..count].starts_with(exit))
}

/// Whether the frame is where `makecontext` makes a coroutine return to. A table that covers the
/// byte before is that of `makecontext` itself.
#[inline]
pub fn ends_coroutine<A: Arch>(space: &mut dyn Space, at: Position) -> bool {
    let mut code = [0; 4];
    A::COROUTINE_EXIT.is_some_and(|exit| {
        !at.is_exact
            && space.read_code(at.ip, &mut code) == code.len()
            && code.starts_with(exit)
            && super::reading::follows_call::<A>(space, at.ip) == Some(false)
    })
}

/// Whether the first call from a program's entry point returns to `address`.
fn is_in_start<A: Arch>(space: &mut dyn Space, address: u64) -> Option<bool> {
    let module = space.loaded_module(address)?;
    let layout = Some(module.layout()).filter(|layout| layout.is_program)?;
    let entry = module.code_of(layout.entry)?.wrapping_add(module.bias());
    let mut at = A::code_address(entry);
    if address.checked_sub(at)? > LONGEST_START {
        return None;
    }
    let Some(set) = A::instructions(&mut |at, into| module.read(at, into), entry) else {
        return Some(true);
    };
    while at < address {
        let mut code = [0; LONGEST_INSTRUCTION];
        let count = module.read(at, &mut code);
        let instruction = (set.decode)(&code[..count], at)?;
        at = at.checked_add(instruction.length.into())?;
        match instruction.flow {
            Flow::Next | Flow::Idle => {}
            flow => return Some(matches!(flow, Flow::Call(_)) && at == address),
        }
    }
    None
}

/// Whether a call was made in the few instructions at a module's entry point. The loader's have no
/// table, and are the outermost frame of all that runs before the program does. An interrupted
/// frame there may be in a neighbour, such as i386's thunk.
pub fn is_entry_code(space: &mut dyn Space, at: Position) -> bool {
    const LONGEST: u64 = 128;
    let module = space.loaded_module(at.instruction());
    module.filter(|_| !at.is_exact).is_some_and(|module| {
        let entry = module.code_of(module.layout().entry).unwrap_or(0);
        entry != 0 && module.link_address(at.instruction()).wrapping_sub(entry) < LONGEST
    })
}
