//! The step from a frame that no table describes. Each caller is checked before it is believed.

use super::cache::verified::VerifiedKey;
use super::general::{self, Need, Step};
use super::rule::{Kind, Rule, Source, Witness};
use super::{End, Frame, Position, first_frame, frame_record, plausible, reading, sources};
use crate::arch::Arch;
use crate::space::{Space, read_word};
use crate::sys::probe;
use core::hash::BuildHasher;
use rustc_hash::FxBuildHasher;

/// Where reading fails, it fails for the instructions nearby too.
const DEAD_END_SIZE: usize = 256;

const fn by(source: Source, keeps_registers: bool) -> Step {
    Step {
        kind: Kind::Call,
        source,
        keeps_registers,
    }
}

/// Takes the step of a cached rule without looking at the code, if an earlier walk has checked it.
#[inline(never)]
pub fn repeat<A: Arch>(
    space: &mut dyn Space,
    frame: &Frame<A>,
    caller: &mut Frame<A>,
    rule: &Rule,
) -> Option<Step> {
    // The rule may be a guess that leads to an unset word.
    if probe::is_under_valgrind() {
        return None;
    }
    frame.unwind(rule, space, caller).ok()?;
    let fact = VerifiedKey::step(frame.position(), caller.position());
    fact.is_known().then_some(by(rule.head.source, true))
}

/// Takes the first of these whose caller is plausible: a frame record that is surely the frame's
/// own, a call through a wild pointer, what the instructions say, a runtime's published table, any
/// frame record. Overwrites `rule`.
#[inline(never)]
pub fn step<A: Arch>(
    space: &mut dyn Space,
    frame: &Frame<A>,
    caller: &mut Frame<A>,
    rule: &mut Rule,
    need: Need,
) -> Result<Step, End> {
    let here = frame.position();
    if need == Need::Position
        && rule.head.source == Source::FramePointer
        && let Some(position) = by_own_record::<A>(space, here)
    {
        caller.set_by_record(position);
        return Ok(by(Source::FramePointer, false));
    }
    if rule.head.witness == Witness::NONE && space.hidden_code(here.instruction()).is_none() {
        general::read_and_keep::<A>(space, here, rule);
    }
    let is_read = rule.head.source == Source::Instructions;
    let is_wild = is_wild(space, frame, is_read, need)?;
    if is_wild {
        reading::describe_entry::<A>(rule);
    }
    if is_read || is_wild {
        match frame.unwind(rule, space, caller) {
            Ok(())
                if (is_wild
                    || !plausible::is_refuted_by_record::<A>(space, here, caller.position()))
                    && plausible::is_caller::<A>(space, here, caller.position(), rule) =>
            {
                if !is_wild {
                    remember::<A>(space, here, caller.position());
                }
                return Ok(by(Source::Instructions, true));
            }
            Err(End::UnknownRegister) => return Err(End::UnknownRegister),
            _ => {}
        }
    }
    let is_settled = is_read || rule.head.witness != Witness::NONE;
    if sources::published_rule(space, here, A::DIALECT, rule).is_some() {
        match frame.unwind(rule, space, caller) {
            Ok(()) if plausible::is_caller::<A>(space, here, caller.position(), rule) => {
                return Ok(by(Source::Instructions, true));
            }
            Err(End::UnknownRegister) => return Err(End::UnknownRegister),
            _ => {}
        }
    }
    sources::frame_pointer::<A>(rule).ok_or(End::NoRule)?;
    match frame.unwind(rule, space, caller) {
        Ok(()) if plausible::is_caller::<A>(space, here, caller.position(), rule) => {
            if is_settled {
                remember::<A>(space, here, caller.position());
            }
            Ok(by(Source::FramePointer, true))
        }
        _ if is_end_of_back_chain::<A>(space, here) => Err(End::Outermost),
        _ if first_frame::is_entry_code(space, here) => Err(End::Outermost),
        _ => {
            if is_settled
                && !is_read
                && !is_wild
                && let Some(fact) = dead_end(space, here)
            {
                fact.remember();
            }
            Err(End::NoRule)
        }
    }
}

/// The commonest steps from generated code that nobody has registered, which need only a position.
/// `None` leaves the frame to the general step.
#[inline(never)]
pub fn in_generated_code<A: Arch>(
    space: &mut dyn Space,
    here: Position,
) -> Option<Result<Position, End>> {
    let address = here.instruction();
    if space.calls_client()
        || space.loaded_module(address).is_some()
        || space.copied_fde(address).is_some()
    {
        return None;
    }
    if dead_end(space, here).is_some_and(VerifiedKey::is_known) {
        return Some(Err(End::NoRule));
    }
    by_own_record::<A>(space, here).map(Ok)
}

/// What would end a trace that has a budget at this frame, if that is a sample without a frame pointer.
#[inline(never)]
fn dead_end(space: &mut dyn Space, at: Position) -> Option<VerifiedKey> {
    let (block, mut code) = (at.ip & !(DEAD_END_SIZE as u64 - 1), [0; DEAD_END_SIZE]);
    let may_be_one = at.is_exact && !frame_record::is_near(at) && space.budget().is_limited();
    (may_be_one && space.read_code(block, &mut code) == code.len())
        .then(|| VerifiedKey::dead_end(block, FxBuildHasher.hash_one(code)))
}

#[inline(never)]
fn by_own_record<A: Arch>(space: &mut dyn Space, here: Position) -> Option<Position> {
    frame_record::verified::<A>(space, here).or_else(|| {
        space
            .hidden_code(here.instruction())
            .is_none()
            .then_some(())?;
        let caller = frame_record::nearest::<A>(space, here)?;
        Rule::with_blank(|rule| plausible::is_caller::<A>(space, here, caller, rule)).then(|| {
            VerifiedKey::frame_record(here, caller).remember();
            VerifiedKey::code_near(here.ip).remember();
            caller
        })
    })
}

/// Spares later walks the checks of this step. Outside modules code is replaced so often that only
/// a frame record is trusted without a look at it.
#[inline(never)]
fn remember<A: Arch>(space: &mut dyn Space, here: Position, caller: Position) {
    if space.hidden_code(caller.instruction()).is_some() {
        return;
    }
    if frame_record::may_try(here) && frame_record::follow::<A>(space, here) == Some(caller) {
        VerifiedKey::frame_record(here, caller).remember();
    }
    if sources::is_in_constant_segment(space, here) {
        VerifiedKey::step(here, caller).remember();
    }
}

/// Whether the frame has just come to its address through a wild pointer. Telling takes all registers.
fn is_wild<A: Arch>(
    space: &mut dyn Space,
    frame: &Frame<A>,
    is_read: bool,
    need: Need,
) -> Result<bool, End> {
    let here = frame.position();
    if !plausible::is_astray(space, here) {
        return Ok(false);
    }
    let address = reading::return_address_at_entry(space, frame);
    if need == Need::Position {
        let is_open = A::LINK.is_some()
            || address.is_some_and(|address| frame_record::follows_call::<A>(space, here, address));
        return if is_open {
            Err(End::UnknownRegister)
        } else {
            Ok(false)
        };
    }
    Ok(address.is_some_and(|address| plausible::has_just_arrived(space, frame, address, is_read)))
}

/// Where every frame must be on the chain, a null link marks the first. The code that starts a
/// thread may have one frame of its own below that.
fn is_end_of_back_chain<A: Arch>(space: &mut dyn Space, at: Position) -> bool {
    let chain = core::iter::successors(Some(at.sp), |&sp| read_word::<A>(space, sp));
    A::ALWAYS_CHAINS && chain.take(3).any(|sp| sp == 0)
}
