//! Steps from frames whose size depends on the length of scalable vectors.
//!
//! The length is a register like any other where a signal frame, a core file, a stopped thread or
//! a sample has it. Otherwise it is asked of this processor, or worked out from the stack.

use super::with_entry;
use crate::arch::{Arch, VectorLength, host_vector_length};
use crate::space::{Space, read_word};
use crate::unwind::general::Need;
use crate::unwind::rule::{Kind, Rule};
use crate::unwind::{End, Frame, general, reading};

/// A length is tried on so many steps. The calls of the first two tell the lengths apart.
const TRIED_STEPS: usize = 6;
const TELLING_STEPS: usize = 2;

/// Like [`Frame::unwind`], but supplies the length where it is needed.
#[inline(always)]
pub fn unwind<A: Arch>(
    frame: &Frame<A>,
    rule: &Rule,
    space: &mut dyn Space,
    caller: &mut Frame<A>,
    need: Need,
) -> Result<(), End> {
    let Some(length) = A::VECTOR_LENGTH else {
        return frame.unwind(rule, space, caller);
    };
    let mut operations = rule.expressions.windows(length.operation.len());
    if frame.registers.get(length.slot).is_none() && operations.any(|it| it == length.operation) {
        return match need {
            // The frame that has all its registers may have this one too.
            Need::Position => Err(End::UnknownRegister),
            Need::Registers => unwind_without(length, frame, rule, space, caller),
        };
    }
    frame.unwind(rule, space, caller)?;
    if rule.head.kind == Kind::Signal {
        let read = &mut |address| read_word::<A>(space, address);
        let interrupted = (length.in_signal_frame)(frame.position().sp, read);
        caller.registers.set(length.slot, interrupted);
    }
    Ok(())
}

#[cold]
#[inline(never)]
fn unwind_without<A: Arch>(
    length: &VectorLength,
    frame: &Frame<A>,
    rule: &Rule,
    space: &mut dyn Space,
    caller: &mut Frame<A>,
) -> Result<(), End> {
    let value = match space.checked_keys().is_local() {
        true => host_vector_length(),
        false => infer(length, frame, space),
    };
    let mut frame = *frame;
    frame.registers.set(length.slot, value);
    frame.unwind(rule, space, caller)
}

/// The length with which the stack makes sense, unless that is in doubt. Too short a one reads what
/// earlier calls have left in the frame, and too long a one may pass over frames.
#[inline(never)]
fn infer<A: Arch>(length: &VectorLength, frame: &Frame<A>, space: &mut dyn Space) -> Option<u64> {
    let (mut found, mut is_ambiguous) = (None, false);
    for &value in length.possible {
        let mut frame = *frame;
        frame.registers.set(length.slot, Some(value));
        match try_steps(frame, space) {
            Some(TELLING_STEPS) => return Some(value),
            Some(_) => is_ambiguous |= found.replace(value).is_some(),
            None => {}
        }
    }
    found.filter(|_| !is_ambiguous)
}

/// `None` unless each step leads to just after a call. Otherwise how many of the telling calls are
/// seen to lead to the frame before, as an indirect one or a tail call is not.
fn try_steps<A: Arch>(mut frame: Frame<A>, space: &mut dyn Space) -> Option<usize> {
    let (mut caller, mut confirmed, mut rule) = (frame, 0, Rule::blank());
    for step in 0..TRIED_STEPS {
        let here = frame.position();
        general::rule_at::<A>(space, here, &mut rule)?;
        if rule.head.kind != Kind::Call && step > 0 {
            break;
        }
        if rule.is_inferred() || frame.unwind(&rule, space, &mut caller).is_err() {
            // The tables or a sample's stack have ended.
            return (step >= TELLING_STEPS).then_some(confirmed);
        }
        let next = caller.position();
        let is_sound = reading::follows_call::<A>(space, next.ip) == Some(true)
            || general::kind_at::<A>(space, next) == Some(Kind::Signal);
        if !is_sound || next.sp < here.sp {
            return None;
        }
        let start = with_entry::<A, _>(space, here.instruction(), |it| Some(it.code().address));
        let leads_to = |start| reading::leads_to::<A>(space, next.ip, &caller.registers, start);
        confirmed += usize::from(step < TELLING_STEPS && start.is_some_and(leads_to));
        frame = caller;
    }
    Some(confirmed)
}
