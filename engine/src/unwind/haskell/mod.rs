//! The frames of code that GHC compiled for x86-64 or aarch64.
//!
//! Haskell code has a stack of its own in the heap, while the C stack stays in the frame of the
//! runtime's `StgRun`. Each frame begins with its return address, and an info table just before that
//! address gives the frame's size. None of this needs symbols or debug information: Haskell code is
//! recognised by `StgRun`'s frame, and its stack by the register that holds its limit.
//!
//! The frames on a Haskell stack have their place there as their frame pointer.

mod abi;
mod lookahead;
mod machine;
mod run_frame;
mod safe_call;
mod stack;

use super::frame::RegisterLocation;
use super::rule::{Kind, Rule, Source};
use super::{End, Frame, Position};
use crate::arch::Arch;
use crate::space::Space;
use abi::Abi;
use lookahead::PendingStackEffects;
use run_frame::RunFrame;
use safe_call::SafeCall;
use stack::{Chunk, Next};

/// A function's return points lie nearer to its calls than this.
const LARGEST_FUNCTION: u64 = 1 << 20;

/// Marks the code at a position as Haskell, if the C stack shows that it is.
pub fn recognise<A: Arch>(space: &mut dyn Space, at: Position, rule: &mut Rule) -> Option<()> {
    RunFrame::around::<A>(space, at)?;
    rule.reset(Kind::Call, Source::Haskell, A::IP);
    Some(())
}

/// Writes the caller of a frame in Haskell code. Haskell return addresses count as exact, because
/// the byte before one belongs to its info table.
#[inline(never)]
pub fn step<A: Arch>(
    space: &mut dyn Space,
    frame: &Frame<A>,
    caller: &mut Frame<A>,
) -> Result<(), End> {
    let abi = Abi::of::<A>().ok_or(End::NoRule)?;
    let here = frame.position();
    let (sp, chunk, next) = match frame.haskell_stack_end {
        0 => {
            let run = RunFrame::around::<A>(space, here).ok_or(End::NoRule)?;
            let (chunk, next) = enter(space, frame, abi, run)?;
            (run.sp, chunk, next)
        }
        packed => {
            let chunk = Chunk::unpack(packed);
            (here.sp, chunk, chunk.after(space, here.fp))
        }
    };
    let (chunk, slot) = match next.ok_or(End::NoRule)? {
        Next::Frame(slot) => (chunk, slot),
        Next::Chunk(object) => chunk.outer(space, object).ok_or(End::NoRule)?,
        Next::Stop => {
            return (RunFrame::at::<A>(space, sp).ok_or(End::NoRule)?).leave(space, caller);
        }
    };
    let ip = chunk.return_address(space, slot).ok_or(End::NoRule)?;
    *caller = Frame::at(Position {
        ip,
        sp,
        fp: slot,
        is_exact: true,
    });
    caller.set(A::IP, Some(ip), RegisterLocation::Memory(slot));
    caller.haskell_stack_end = chunk.pack();
    Ok(())
}

/// Finds the first frame beyond the function that was interrupted or is calling C.
#[inline(never)]
fn enter<A: Arch>(
    space: &mut dyn Space,
    frame: &Frame<A>,
    abi: &Abi,
    run: RunFrame,
) -> Result<(Chunk, Option<Next>), End> {
    let [sp, limit] = [abi.stack, abi.limit].map(|slot| frame.registers.get(slot));
    let ((sp, limit), ip) = (
        sp.zip(limit).ok_or(End::UnknownRegister)?,
        frame.position().ip,
    );
    let in_place = Chunk::with_limit(space, limit, sp);
    if let Some(call) = SafeCall::at(space, frame) {
        // The collector may have moved the stack, and put another in its place.
        let unmoved = || in_place.filter(|&(_, saved)| saved == sp);
        let (chunk, top) = (call.stack::<A>(space, run).or_else(unmoved)).ok_or(End::NoRule)?;
        // The top frame is this function's own.
        let own = chunk.return_address(space, top);
        own.filter(|own| own.abs_diff(ip) < LARGEST_FUNCTION)
            .ok_or(End::NoRule)?;
        return Ok((chunk, chunk.after(space, top)));
    }
    let ((chunk, _), set) = in_place.zip(A::INSTRUCTIONS).ok_or(End::NoRule)?;
    let future = PendingStackEffects::of(space, set, abi, ip);
    let slot = match future.return_slot() {
        Some(offset) => sp.checked_add(offset),
        None => chunk.first_frame(space, sp, |slot| future.keeps(slot - sp)),
    };
    Ok((chunk, slot.map(Next::Frame)))
}
