//! The step from a frame that no table describes. Each caller is checked before it is believed.

use super::cache::verified::Fact;
use super::general::{self, Need, Step};
use super::rule::{Kind, Rule, Source, Witness};
use super::{End, Frame, Position, first_frame, frame_record, go, plausible, reading, sources};
use crate::arch::Arch;
use crate::space::{Space, read_word};
use core::sync::atomic::{AtomicUsize, Ordering::Relaxed};

/// Of so many samples that end where an earlier one did, one tries again.
const DEAD_END_LIFETIME: usize = 64;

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
    frame.unwind(rule, space, caller).ok()?;
    let fact = Fact::step(frame.position(), caller.position());
    fact.is_known().then_some(by(rule.head.source, true))
}

/// Takes the first of these whose caller is plausible: a frame record that is surely the frame's
/// own, a call through a wild pointer, what the instructions say, any frame record. Overwrites `rule`.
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
        *caller = Frame::by_record(position);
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
            Ok(()) if plausible::is_caller::<A>(space, here, caller.position(), rule) => {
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
        _ if go::is_goroutine_end::<A>(space, here) => Err(End::Outermost),
        _ => {
            // Where there is no code at all, the next wild call may have a caller.
            if is_settled
                && !is_read
                && !is_wild
                && may_be_dead_end(here)
                && space.read_code(here.ip, &mut [0]) == 1
            {
                Fact::dead_end(here).remember();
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
        || space.loose_fde(address).is_some()
    {
        return None;
    }
    if may_be_dead_end(here) && Fact::dead_end(here).is_known() && space.budget().is_limited() {
        // A look at the code takes longer than the rest of a sample, but it may have been replaced.
        static SAMPLES: AtomicUsize = AtomicUsize::new(1);
        let is_due = SAMPLES
            .fetch_add(1, Relaxed)
            .is_multiple_of(DEAD_END_LIFETIME);
        if is_due {
            Fact::dead_end(here).forget();
        }
        return (!is_due).then_some(Err(End::NoRule));
    }
    by_own_record::<A>(space, here).map(Ok)
}

/// Whether this is a sample in code that keeps no frame pointer.
fn may_be_dead_end(at: Position) -> bool {
    at.is_exact && !frame_record::is_near(at)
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
            Fact::frame_record(here, caller).remember();
            Fact::code_near(here.ip).remember();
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
    if frame_record::is_near(here) && frame_record::follow::<A>(space, here) == Some(caller) {
        Fact::frame_record(here, caller).remember();
    }
    if sources::is_in_constant_segment(space, here) {
        Fact::step(here, caller).remember();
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
