//! Return addresses that a wrong table has taken from the wrong place.
//!
//! Inline assembly that moves the stack pointer, as coroutine libraries have, makes a compiler's
//! table wrong. Such an address is no frame. The frame pointer may still lead past it.

use super::rule::{Rule, Source};
use super::short::Packed;
use super::{Position, frame_record, general, plausible};
use crate::arch::Arch;
use crate::space::Space;

/// Whether the caller that a table gave is none.
#[inline(never)]
pub fn is_junk<A: Arch>(space: &mut dyn Space, caller: Position) -> bool {
    // A client that presents a space seldom tells of its generated code.
    if caller.is_exact || caller.ip == 0 || space.calls_client() {
        return false;
    }
    if Packed::remembered(&space, caller).is_some_and(|rule| rule != Packed::GENERAL) {
        return false;
    }
    if !plausible::is_code::<A>(space, caller) {
        return true;
    }
    // Without a key, the rule would be worked out twice at each frame.
    let may_be_function_pointer =
        frame_record::is_near(caller) && space.key(caller.instruction()).is_some();
    may_be_function_pointer
        && Rule::with_blank(|rule| {
            general::rule_at::<A>(space, caller, rule).is_some()
                && rule.head.source == Source::FunctionEntry
        })
        && plausible::chain_goes_on::<A>(space, caller)
}

/// The next true frame beyond junk, if the frame pointer leads to one.
#[inline(never)]
pub fn bridge<A: Arch>(space: &mut dyn Space, junk: Position) -> Option<Position> {
    let caller = frame_record::follow::<A>(space, junk)?;
    Rule::with_blank(|rule| plausible::is_caller::<A>(space, junk, caller, rule)).then_some(caller)
}
