//! The general step, which follows any rule.

use super::dwarf::vector_length;
use super::rule::{Kind, Rule, Source, Witness};
use super::{End, Frame, Position, cache, go, haskell, inferred, junk, reading, sources};
use crate::arch::Arch;
use crate::space::{Key, Space};

/// What kind of step was taken, and on whose word.
#[derive(Clone, Copy)]
pub struct Step {
    pub kind: Kind,
    pub source: Source,
    /// False if a step for [`Need::Registers`] would have recovered more of them.
    pub(super) keeps_registers: bool,
}

/// What the walk wants of the caller's frame.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Need {
    /// The step may fail with [`End::UnknownRegister`], and should then be taken again for the rest.
    Position,
    Registers,
}

pub fn key_at(space: &mut (impl Space + ?Sized), at: Position) -> Option<Key> {
    Some(space.key(at.instruction())?.exact_if(at.is_exact))
}

/// Where the rule for a position is cached. Code without a key of its own can change unnoticed, so
/// only rules with a witness are kept for it.
#[derive(Clone, Copy)]
enum CacheKey {
    Own(Key),
    Witnessed(Key),
    None,
}

impl CacheKey {
    fn at(space: &mut dyn Space, at: Position) -> Self {
        match key_at(space, at) {
            Some(key) => Self::Own(key),
            None if space.hidden_code(at.instruction()).is_some() => Self::None,
            None => Self::Witnessed(Key::of_changing(at.ip).exact_if(at.is_exact)),
        }
    }

    fn load(self, rule: &mut Rule) -> bool {
        matches!(self, Self::Own(key) | Self::Witnessed(key) if cache::rules::load(key, rule))
    }

    fn store(self, rule: &Rule) {
        match self {
            Self::Witnessed(_) if rule.head.witness == Witness::NONE => {}
            Self::Own(key) | Self::Witnessed(key) => _ = cache::rules::store(key, rule),
            Self::None => {}
        }
    }

    /// Makes `rule` the position's, given whether it was just loaded.
    fn refresh<A: Arch>(
        self,
        space: &mut dyn Space,
        at: Position,
        rule: &mut Rule,
        is_loaded: bool,
    ) -> Option<()> {
        if is_loaded && reading::is_unchanged(space, at, rule.head.witness) {
            return Some(());
        }
        if sources::find::<A>(space, at, rule)? {
            self.store(rule);
        }
        Some(())
    }
}

/// Writes the rule for a position, from the cache if it is there. Code without a table may get the
/// rule of the frame pointer, and is read only when a step needs that.
pub fn rule_at<A: Arch>(space: &mut dyn Space, at: Position, rule: &mut Rule) -> Option<()> {
    let key = CacheKey::at(space, at);
    let is_loaded = key.load(rule);
    key.refresh::<A>(space, at, rule, is_loaded)
}

/// Replaces the rule of the frame pointer by what the instructions say, and caches that.
#[inline(never)]
pub fn read_and_keep<A: Arch>(space: &mut dyn Space, at: Position, rule: &mut Rule) {
    if sources::read::<A>(space, at, rule) {
        CacheKey::at(space, at).store(rule);
    }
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
    need: Need,
) -> Result<Step, End> {
    let step = Rule::with_blank(|rule| {
        let here = frame.position();
        if frame.haskell_stack_end != 0 {
            rule.reset(Kind::Call, Source::Haskell, A::IP);
        } else {
            let key = CacheKey::at(space, here);
            let is_loaded = key.load(rule);
            if is_loaded
                && matches!(key, CacheKey::Own(_))
                && rule.is_inferred()
                && let Some(step) = inferred::repeat(space, frame, caller, rule)
            {
                return Ok(step);
            }
            (key.refresh::<A>(space, here, rule, is_loaded)).ok_or(End::NoRule)?;
        }
        let (kind, source) = (rule.head.kind, rule.head.source);
        match source {
            _ if rule.is_inferred() => return inferred::step(space, frame, caller, rule, need),
            Source::Haskell => haskell::step(space, frame, caller)?,
            Source::GoRuntime if need == Need::Position => return Err(End::UnknownRegister),
            Source::GoRuntime => go::step(space, frame, caller, rule)?,
            _ => vector_length::unwind(frame, rule, space, caller, need)?,
        }
        Ok(Step {
            kind,
            source,
            keeps_registers: true,
        })
    })?;
    match step.source {
        Source::Instructions | Source::FramePointer | Source::Haskell => Ok(step),
        _ => admit(space, caller, step),
    }
}

/// Checks the caller that a table gave, and replaces it if it is junk.
#[inline(never)]
fn admit<A: Arch>(space: &mut dyn Space, caller: &mut Frame<A>, step: Step) -> Result<Step, End> {
    let position = caller.position();
    // Thread and coroutine libraries mark the first frame with a return address of 0.
    if position.ip == 0 && !position.is_exact {
        return Err(End::Outermost);
    }
    if !junk::is_junk::<A>(space, position) {
        return Ok(step);
    }
    caller.set_by_record(junk::bridge::<A>(space, position).ok_or(End::NoRule)?);
    Ok(Step {
        source: Source::FramePointer,
        ..step
    })
}
