//! The general step, which follows any rule.

use super::rule::{Kind, Rule, Source};
use super::{End, Frame, Position, cache, haskell, plausible, reading, sources};
use crate::arch::Arch;
use crate::space::{Key, Space, read_word};

/// What kind of step was taken, and on whose word.
#[derive(Clone, Copy)]
pub struct Step {
    pub kind: Kind,
    pub source: Source,
}

pub fn key_at(space: &mut (impl Space + ?Sized), at: Position) -> Option<Key> {
    Some(space.key(at.instruction())?.exact_if(at.is_exact))
}

/// Writes the rule for a position, from the cache if it is there.
pub fn rule_at<A: Arch>(space: &mut dyn Space, at: Position, rule: &mut Rule) -> Option<()> {
    let key = key_at(space, at);
    if key.is_some_and(|key| cache::rules::load(key, rule)) {
        return Some(());
    }
    if let Some(key) = sources::find::<A>(space, at, key, rule)? {
        cache::rules::store(key, rule);
    }
    Some(())
}

#[inline(never)]
pub fn kind_at<A: Arch>(space: &mut dyn Space, at: Position) -> Option<Kind> {
    Rule::with_blank(|rule| rule_at::<A>(space, at, rule).map(|()| rule.head.kind))
}

/// Writes the caller of `frame`.
#[inline(never)]
pub fn step<A: Arch>(
    space: &mut dyn Space,
    frame: &Frame<A>,
    caller: &mut Frame<A>,
) -> Result<Step, End> {
    Rule::with_blank(|rule| {
        let here = frame.position();
        if frame.haskell_stack_end == 0 {
            rule_at::<A>(space, here, rule).ok_or(End::NoRule)?;
        }
        if frame.haskell_stack_end != 0 || rule.head.source == Source::Haskell {
            haskell::step(space, frame, caller)?;
            return Ok(Step {
                kind: Kind::Call,
                source: Source::Haskell,
            });
        }
        if rule.is_inferred() {
            return inferred_step(space, frame, caller, rule);
        }
        frame.unwind(rule, space, caller)?;
        // Thread and coroutine libraries mark the first frame with a return address of 0.
        if caller.position().ip == 0 && !caller.is_exact {
            return Err(End::Outermost);
        }
        Ok(Step {
            kind: rule.head.kind,
            source: rule.head.source,
        })
    })
}

/// Takes the first of these whose caller is plausible: a call through a wild pointer, the rule
/// that the instructions gave, the frame pointer. Overwrites `rule`.
#[inline(never)]
fn inferred_step<A: Arch>(
    space: &mut dyn Space,
    frame: &Frame<A>,
    caller: &mut Frame<A>,
    rule: &mut Rule,
) -> Result<Step, End> {
    let here = frame.position();
    let step = |source| Step {
        kind: Kind::Call,
        source,
    };
    let is_read = rule.head.source == Source::Instructions;
    let is_wild = plausible::is_astray(space, here)
        && reading::return_address_at_entry(space, frame)
            .is_some_and(|address| plausible::has_just_arrived(space, frame, address, is_read));
    if is_wild {
        reading::describe_entry::<A>(rule);
    }
    if is_read || is_wild {
        match frame.unwind(rule, space, caller) {
            Ok(()) if plausible::is_caller::<A>(space, here, caller.position(), rule) => {
                return Ok(step(Source::Instructions));
            }
            Err(End::UnknownRegister) => return Err(End::UnknownRegister),
            _ => {}
        }
    }
    sources::frame_pointer::<A>(rule).ok_or(End::NoRule)?;
    match frame.unwind(rule, space, caller) {
        Ok(()) if plausible::is_caller::<A>(space, here, caller.position(), rule) => {
            Ok(step(Source::FramePointer))
        }
        _ if is_end_of_back_chain::<A>(space, here) => Err(End::Outermost),
        _ if super::first_frame::is_entry_code(space, here) => Err(End::Outermost),
        _ => Err(End::NoRule),
    }
}

/// Where every frame must be on the chain, a null link marks the first. The code that starts a
/// thread may have one frame of its own below that.
fn is_end_of_back_chain<A: Arch>(space: &mut dyn Space, at: Position) -> bool {
    let chain = core::iter::successors(Some(at.sp), |&sp| read_word::<A>(space, sp));
    A::ALWAYS_CHAINS && chain.take(3).any(|sp| sp == 0)
}
