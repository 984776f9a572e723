//! Judges inferred rules by what is on the stack. Tables are believed; these have to be checked.

use super::rule::{Kind, Rule, Source};
use super::{Frame, Position, general, reading};
use crate::arch::{Arch, slots_in};
use crate::space::{Hidden, Space};

/// Whether `caller` could have called `callee`: a call precedes its address, or it is a signal
/// trampoline or a coroutine's entry. `rule` is the one that gave the caller, and is overwritten.
pub fn is_caller<A: Arch>(
    space: &mut dyn Space,
    callee: Position,
    caller: Position,
    rule: &mut Rule,
) -> bool {
    // Only an interrupted function can have its return address in a register, and so no frame.
    let is_above = caller.sp > callee.sp || (caller.sp == callee.sp && callee.is_exact);
    // A frame pointer that is none may lead to a function pointer, which looks like such an entry.
    let was_read = rule.head.source == Source::Instructions;
    let hidden = space.hidden_code(caller.instruction());
    let is_code = match space.loaded_module(caller.instruction()) {
        Some(module) => module.has_code_at(caller.instruction()),
        None => hidden == Some(Hidden::Generated) || space.read_code(caller.ip, &mut [0]) == 1,
    };
    is_above
        && caller.sp.is_multiple_of(A::WORD.into())
        && is_code
        && (hidden.is_some()
            || reading::follows_call::<A>(space, caller.ip).unwrap_or(true)
            || general::rule_at::<A>(space, caller, rule).is_some_and(|()| {
                rule.head.kind == Kind::Signal || (rule.head.kind == Kind::Outermost && was_read)
            }))
}

/// Whether the frame was interrupted where no module has code, so that it may have come there
/// through a wild pointer.
pub fn is_astray(space: &mut dyn Space, at: Position) -> bool {
    at.is_exact
        && space.hidden_code(at.ip).is_none()
        && !space
            .loaded_module(at.ip)
            .is_some_and(|module| module.has_code_at(at.ip))
}

/// Whether a frame that is astray has yet to run its first instruction, given the return address
/// that it would then have. `is_readable` says that its code was read to a return.
#[inline(never)]
pub fn has_just_arrived<A: Arch>(
    space: &mut dyn Space,
    frame: &Frame<A>,
    return_address: u64,
    is_readable: bool,
) -> bool {
    let (ip, registers) = (frame.position().ip, &frame.registers);
    let mut code = [0; 4];
    space.read_code(ip, &mut code);
    let mut others = slots_in(registers.known()).filter(|&slot| slot != A::IP);
    code == [0; 4]
        || reading::leads_to::<A>(space, return_address, registers, ip)
        || (!is_readable && others.any(|slot| registers.get(slot) == Some(ip)))
}
