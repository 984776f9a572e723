//! Judges return addresses by the code and the stack. A table's caller must be code; an inferred
//! one must also show that it made a call.

use super::cache::verified::VerifiedKey;
use super::rule::{Kind, Rule, Source};
use super::{Frame, Position, frame_record, general, reading, sources};
use crate::arch::{Arch, slots_in};
use crate::space::{Protection, Space};
use crate::sys::probe::PAGE;

/// A frame pointer that is this far below the stack pointer is not one of a frame already passed.
const OTHER_STACK: u64 = 64 << 20;
/// An interrupted frame has passed none, and may be halfway through a switch of coroutines.
const OTHER_STACK_AT_FIRST: u64 = 64 << 10;

/// How much speaks for a return address.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Evidence {
    NotCode,
    /// Its memory cannot be read, or the space cannot tell whether it is executable.
    MayBeCode,
    Code,
    /// A call precedes it, or it is in code that the space cannot show.
    AfterCall,
}

fn evidence<A: Arch>(space: &mut dyn Space, caller: Position) -> Evidence {
    let (address, call) = (caller.ip, caller.ip.wrapping_sub(1));
    if space.hidden_code(call).is_some() {
        return Evidence::AfterCall;
    }
    let in_module = (space.loaded_module(call)).map(|module| module.has_code_at(call));
    let is_readable = space.read_code(call, &mut [0]) == 1;
    let follows_call = is_readable && reading::follows_call::<A>(space, address).unwrap_or(true);
    // Code generators make their pages writable, and not executable, while they add to them.
    let protection = match in_module {
        Some(true) if !is_readable => return Evidence::AfterCall,
        Some(true) => Protection::Executable,
        None if follows_call && !may_be_chance::<A>(space, caller) => Protection::Executable,
        _ => space.protection(call),
    };
    match protection {
        Protection::Executable if follows_call => Evidence::AfterCall,
        Protection::Executable => Evidence::Code,
        // qemu-user's trampolines lie in a page that its own process may not execute.
        _ if (is_readable || address.is_multiple_of(PAGE))
            && sources::signal_frame::<A>(space, address, false).is_some() =>
        {
            Evidence::Code
        }
        Protection::Unknown if in_module.is_none() => Evidence::MayBeCode,
        _ => Evidence::NotCode,
    }
}

/// Whether the call before a return address may be data that decodes as one: it lies on the stack,
/// ends a pointer, or leads nowhere. On x86-64 one pointer in 256 ends like a near call.
#[inline(never)]
fn may_be_chance<A: Arch>(space: &mut dyn Space, caller: Position) -> bool {
    let (call, size) = (caller.ip.wrapping_sub(1), usize::from(A::WORD));
    let stack = space.window(caller.sp);
    if stack.holds(caller.sp, 0) && stack.holds(call, 1) {
        return true;
    }
    let word = &mut [0; 8][..size];
    space.read_code(call - call % size as u64, word);
    let callee = reading::direct_callee::<A>(space, caller.ip);
    let mut is_readable = |address| space.read_code(address, &mut [0]) == 1;
    let pointer = A::number(word);
    (pointer < frame_record::HIGHEST_CODE && is_readable(pointer))
        || callee.is_some_and(|callee| !is_readable(callee))
}

/// Whether a table may be believed when it gives this caller.
#[inline(never)]
pub fn is_code<A: Arch>(space: &mut dyn Space, caller: Position) -> bool {
    let (call, fact) = (caller.instruction(), VerifiedKey::return_address(caller.ip));
    let is_known = fact.is_known()
        || (space.loaded_module(call)).is_some_and(|module| module.has_code_at(call))
        || space.copied_fde(call).is_some();
    is_known
        || match evidence::<A>(space, caller) {
            Evidence::NotCode => false,
            Evidence::MayBeCode => {
                chain_goes_on::<A>(space, caller)
                    || general::kind_at::<A>(space, caller) == Some(Kind::Signal)
            }
            _ => {
                remember_code(space, caller.ip);
                true
            }
        }
}

/// Only what was seen counts in other walks, which may be of other spaces.
fn remember_code(space: &mut dyn Space, address: u64) {
    if space.hidden_code(address.wrapping_sub(1)).is_none() {
        VerifiedKey::return_address(address).remember();
    }
}

/// Whether `caller` could have called `callee`. `rule` is the one that gave the caller, and is
/// overwritten.
#[inline(never)]
pub fn is_caller<A: Arch>(
    space: &mut dyn Space,
    callee: Position,
    caller: Position,
    rule: &mut Rule,
) -> bool {
    // Only an interrupted function can have its return address in a register, and so no frame.
    let is_above = caller.sp > callee.sp || (caller.sp == callee.sp && callee.is_exact);
    let was_read = rule.head.source == Source::Instructions;
    let far = match callee.is_exact {
        true => OTHER_STACK_AT_FIRST,
        false => OTHER_STACK,
    };
    let has_changed_stacks = !was_read && callee.sp.saturating_sub(caller.sp) > far;
    if !(is_above || has_changed_stacks) || !caller.sp.is_multiple_of(A::WORD.into()) {
        return false;
    }
    if is_above && VerifiedKey::return_address(caller.ip).is_known() {
        return true;
    }
    let is_caller = match evidence::<A>(space, caller) {
        Evidence::NotCode => false,
        Evidence::AfterCall => is_above || chain_goes_on::<A>(space, caller),
        _ if !is_above => false,
        // Reading that has gone wrong gives any word, and leaves the chain of records intact.
        Evidence::MayBeCode if was_read || may_be_data(space, callee, caller) => false,
        _ => match general::rule_at::<A>(space, caller, rule).map(|()| rule.head) {
            Some(head) if head.kind == Kind::Signal => true,
            // A frame pointer that is none may lead to a function pointer, which looks like a
            // coroutine's end.
            Some(head) if head.kind == Kind::Outermost => return was_read,
            // Interpreters push a return address and jump.
            _ => chain_goes_on::<A>(space, caller),
        },
    };
    if is_caller {
        remember_code(space, caller.ip);
    }
    is_caller
}

/// Readable memory of unknown protection, which follows no call, passes for code only near other code.
fn may_be_data(space: &mut dyn Space, callee: Position, caller: Position) -> bool {
    caller.ip.abs_diff(callee.ip) >= frame_record::GENERATED_REACH
        && space.read_code(caller.instruction(), &mut [0]) == 1
}

/// Whether reading has put the caller's frame below a sound record, and yet found another frame
/// pointer for it. The stack pointer was then not the frame's true one, as when HotSpot's interpreter
/// has extended the frame for its arguments.
pub fn is_refuted_by_record<A: Arch>(
    space: &mut dyn Space,
    callee: Position,
    caller: Position,
) -> bool {
    A::LINK.is_none()
        && caller.fp != callee.fp
        && caller.sp < callee.fp.wrapping_add(2 * u64::from(A::WORD))
        && frame_record::is_near(callee)
        && space.loaded_module(callee.instruction()).is_none()
        && chain_goes_on::<A>(space, callee)
}

/// Whether the frame has a record just above it, with code for a return address.
pub fn chain_goes_on<A: Arch>(space: &mut dyn Space, at: Position) -> bool {
    let caller = frame_record::is_near(at).then(|| frame_record::follow::<A>(space, at));
    caller
        .flatten()
        .is_some_and(|caller| match evidence::<A>(space, caller) {
            Evidence::NotCode => false,
            Evidence::MayBeCode => frame_record::is_near(caller),
            _ => true,
        })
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
