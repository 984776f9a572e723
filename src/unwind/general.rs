//! The general step, which follows any rule.

use super::rule::{Kind, Rule, Source};
use super::{End, Frame, Position, cache, plausible, sources};
use crate::arch::Arch;
use crate::space::{Key, Space};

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
    sources::find::<A>(space, at, rule)?;
    if let Some(key) = key {
        cache::rules::store(key, rule);
    }
    Some(())
}

#[inline(never)]
pub fn kind_at<A: Arch>(space: &mut dyn Space, at: Position) -> Option<Kind> {
    let mut rule = Rule::blank();
    rule_at::<A>(space, at, &mut rule).map(|()| rule.head.kind)
}

/// Writes the caller of `frame`.
#[inline(never)]
pub fn step<A: Arch>(
    space: &mut dyn Space,
    frame: &Frame<A>,
    caller: &mut Frame<A>,
) -> Result<Step, End> {
    let here = frame.position();
    let mut rule = Rule::blank();
    rule_at::<A>(space, here, &mut rule).ok_or(End::NoRule)?;
    loop {
        let result = frame.unwind(&rule, space, caller);
        let step = Step {
            kind: rule.head.kind,
            source: rule.head.source,
        };
        if !rule.is_inferred() {
            result?;
            // Thread and coroutine libraries mark the first frame with a return address of 0.
            let is_marked = caller.position().ip == 0 && !caller.is_exact;
            return if is_marked {
                Err(End::Outermost)
            } else {
                Ok(step)
            };
        }
        match result {
            Ok(()) if plausible::is_caller::<A>(space, here, caller.position()) => return Ok(step),
            Err(End::UnknownRegister) if step.source != Source::FramePointer => {
                return Err(End::UnknownRegister);
            }
            _ if step.source == Source::FramePointer => return Err(End::NoRule),
            _ => sources::frame_pointer::<A>(&mut rule).ok_or(End::NoRule)?,
        }
    }
}
