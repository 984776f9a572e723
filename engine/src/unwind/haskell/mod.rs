//! The frames of code that GHC compiled for x86-64.
//!
//! Haskell code has a stack of its own in the heap, to which rbp points, while rsp stays in the
//! frame of the runtime's `StgRun`. Each frame begins with its return address, and an info table
//! just before that address gives the frame's size. None of this needs symbols or debug
//! information: Haskell code is recognised by `StgRun`'s frame, and its stack by r15.

mod lookahead;
mod run_frame;
mod stack;

use super::frame::RegisterLocation;
use super::rule::{Kind, Rule, Source};
use super::{End, Frame, Position};
use crate::arch::x86_64::X86_64;
use crate::arch::{Arch, Slot};
use crate::space::Space;
use run_frame::RunFrame;
use stack::{Chunk, Next};

/// GHC's `SpLim`, a fixed distance into the current chunk of the stack.
const LIMIT: Slot = 15;

/// Marks the code at a position as Haskell, if the C stack shows that it is.
pub fn recognise<A: Arch>(space: &mut dyn Space, at: Position, rule: &mut Rule) -> Option<()> {
    is_supported::<A>().then(|| RunFrame::around(space, at))??;
    rule.reset(Kind::Call, Source::Haskell, A::IP);
    Some(())
}

fn is_supported<A: Arch>() -> bool {
    A::MACHINE == X86_64::MACHINE && A::WORD == X86_64::WORD
}

/// Writes the caller of a frame in Haskell code. Haskell return addresses count as exact, because
/// the byte before one belongs to its info table.
#[inline(never)]
pub fn step<A: Arch>(
    space: &mut dyn Space,
    frame: &Frame<A>,
    caller: &mut Frame<A>,
) -> Result<(), End> {
    if !is_supported::<A>() {
        return Err(End::NoRule);
    }
    let here = frame.position();
    let (run, chunk, slot) = match frame.haskell_stack_end {
        0 => enter(space, frame)?,
        end => {
            let (run, chunk) = (RunFrame { sp: here.sp }, Chunk { end });
            match chunk.after(space, here.fp).ok_or(End::NoRule)? {
                Next::Frame(slot) => (run, chunk, slot),
                Next::Chunk(object) => {
                    let (chunk, slot) = Chunk::suspended(space, object).ok_or(End::NoRule)?;
                    (run, chunk, slot)
                }
                Next::Stop => return run.leave(space, caller),
            }
        }
    };
    let ip = chunk.return_address(space, slot).ok_or(End::NoRule)?;
    *caller = Frame::at(Position {
        ip,
        sp: run.sp,
        fp: slot,
        is_exact: true,
    });
    caller.set(A::IP, Some(ip), RegisterLocation::Memory(slot));
    caller.haskell_stack_end = chunk.end;
    Ok(())
}

/// Finds the first frame beyond the function that was interrupted or is calling C.
fn enter<A: Arch>(space: &mut dyn Space, frame: &Frame<A>) -> Result<(RunFrame, Chunk, u64), End> {
    let here = frame.position();
    let run = RunFrame::around(space, here).ok_or(End::NoRule)?;
    let limit = frame.registers.get(LIMIT).ok_or(End::UnknownRegister)?;
    let object = stack::object_with_limit(limit);
    let (chunk, saved_sp) = Chunk::suspended(space, object).ok_or(End::NoRule)?;
    if !(object..chunk.end).contains(&here.fp) {
        return Err(End::NoRule);
    }
    let slot = if lookahead::is_in_safe_call(space, here.ip) {
        // The collector may have moved the stack, and put something else in its place. If not,
        // the top frame is this function's own.
        let own = chunk
            .return_address(space, here.fp)
            .filter(|&own| saved_sp == here.fp && lookahead::is_near(own, here.ip));
        match own.and_then(|_| chunk.after(space, here.fp)) {
            Some(Next::Frame(slot)) => Some(slot),
            _ => None,
        }
    } else {
        let future = lookahead::PendingStackEffects::of(space, here.ip);
        match future.return_slot() {
            Some(offset) => here.fp.checked_add(offset),
            None => chunk.first_frame(space, here.fp, |slot| future.keeps(slot - here.fp)),
        }
    };
    Ok((run, chunk, slot.ok_or(End::NoRule)?))
}
