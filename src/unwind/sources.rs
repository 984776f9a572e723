//! Asks the sources of rules in their order of trust.

use super::rule::{Brief, Kind, Rule, Source};
use super::{Position, dwarf, exidx, faulty_tables, first_frame, haskell, reading};
use crate::arch::{Arch, SignalFrame};
use crate::space::{Hidden, Key, Space};
use crate::sys::side_stack;

/// The longest signal trampoline of any processor, in bytes.
const LONGEST_TRAMPOLINE: usize = 16;

/// Writes the most trusted rule for a position. It depends on the code alone, except that Haskell
/// code is recognised by its stack. Returns `key` if the rule may be kept under it.
#[inline(always)]
pub fn find<A: Arch>(
    space: &mut dyn Space,
    at: Position,
    key: Option<Key>,
    rule: &mut Rule,
) -> Option<Option<Key>> {
    // A source that ran out of memory has left the answer to a lesser one.
    let failures = side_stack::failure_count();
    ask_in_turn::<A>(space, at, rule)?;
    Some(
        key.filter(|_| failures == side_stack::failure_count() && is_lasting::<A>(space, at, rule)),
    )
}

#[inline(never)]
fn ask_in_turn<A: Arch>(space: &mut dyn Space, at: Position, rule: &mut Rule) -> Option<()> {
    match space.hidden_code(at.instruction()) {
        Some(Hidden::Generated) => return frame_pointer::<A>(rule),
        Some(Hidden::Lost) => return None,
        None => {}
    }
    if first_frame::ends_coroutine::<A>(space, at) {
        rule.reset(Kind::Outermost, Source::Instructions, A::IP);
        return Some(());
    }
    signal_trampoline::<A>(space, at, rule)
        .or_else(|| table::<A>(space, at, rule))
        .or_else(|| haskell::recognise::<A>(space, at, rule))
        .or_else(|| coroutine_entry::<A>(space, at, rule))
        .or_else(|| (!at.is_exact).then(|| exidx::rule_at::<A>(space, at.instruction(), rule))?)
        .or_else(|| first_frame::recognise::<A>(space, at, rule))
        .or_else(|| reading::rule_at::<A>(space, at, rule))
        // It is wrong in a prologue or an epilogue, so the instructions come first.
        .or_else(|| {
            at.is_exact
                .then(|| exidx::rule_at::<A>(space, at.ip, rule))?
        })
        .or_else(|| frame_pointer::<A>(rule))
        // A rule that leads nowhere, so that the failure is cached and a wild call is noticed.
        .or_else(|| {
            rule.reset(Kind::Call, Source::FramePointer, A::IP);
            Some(())
        })
}

/// What [`find`] would write, in brief, if that is a lasting rule from an ordinary table.
#[inline]
pub fn find_brief<A: Arch>(space: &mut dyn Space, at: Position) -> Option<Brief> {
    let address = at.instruction();
    if A::HAS_FAULTY_TABLES && at.is_exact
        || space.hidden_code(address).is_some()
        || space.loose_fde(address).is_some()
        || first_frame::ends_coroutine::<A>(space, at)
    {
        return None;
    }
    let module = space.loaded_module(address)?;
    let brief = dwarf::brief_at(&module, address, A::DIALECT, [A::FP, A::SP])?;
    let mut read_code = |address, into: &mut [u8]| match module.read(address, into) {
        0 => space.read_code(address, into),
        count => count,
    };
    signal_frame_at::<A>(&mut read_code, at)
        .is_none()
        .then_some(brief)
}

/// Whether the rule that [`find`] gave will stay the right one. An inferred rule will not if the
/// code can be rewritten, or if a better source lacked a descriptor or memory.
#[inline(never)]
fn is_lasting<A: Arch>(space: &mut dyn Space, at: Position, rule: &Rule) -> bool {
    // Haskell code is known by its stack, so the finding holds for this walk only.
    if rule.head.source == Source::Haskell {
        return false;
    }
    if !rule.is_inferred() {
        return faulty_tables::is_trusted::<A>(space, at, rule);
    }
    let is_settled = space.module(at.instruction()).is_none_or(|module| {
        let segment = module
            .layout()
            .segment_at(module.link_address(at.instruction()));
        segment.is_some_and(|segment| !segment.writable) && dwarf::has_read_all_tables(&module)
    });
    is_settled && (rule.head.source == Source::Instructions || side_stack::reserve())
}

fn signal_trampoline<A: Arch>(space: &mut dyn Space, at: Position, rule: &mut Rule) -> Option<()> {
    signal_frame_at::<A>(&mut |address, into| space.read_code(address, into), at)
        .map(|frame| rule.describe_signal_frame::<A>(frame))
}

/// Trampolines are recognised by their instructions, because many have no table or half of one.
#[inline(never)]
fn signal_frame_at<A: Arch>(
    read_code: &mut dyn FnMut(u64, &mut [u8]) -> usize,
    at: Position,
) -> Option<&'static SignalFrame> {
    let mut read = |address| {
        let mut code = [0; LONGEST_TRAMPOLINE];
        let count = read_code(address, &mut code);
        (code, count)
    };
    let (here, count) = read(at.ip);
    A::SIGNAL_FRAMES.iter().find(|frame| {
        let offsets = frame
            .instructions
            .iter()
            .filter(|&&offset| at.is_exact || offset == 0);
        offsets
            .filter(|&&offset| here[..count].starts_with(&frame.code[offset.into()..]))
            .any(|&offset| {
                let (code, count) = read(at.ip.wrapping_sub(offset.into()));
                code[..count].starts_with(frame.code)
            })
    })
}

fn table<A: Arch>(space: &mut dyn Space, at: Position, rule: &mut Rule) -> Option<()> {
    let address = at.instruction();
    let blank_from = dwarf::with_entry::<A, _>(space, address, |entry| {
        let row = entry.rule_at(address, rule)?;
        Some((row.end.wrapping_sub(row.start) == entry.code().size).then_some(row.start))
    })?;
    // GHC writes a `.debug_frame`, but one that covers only the start of each function.
    if rule.head.source == Source::DebugFrame && haskell::recognise::<A>(space, at, rule).is_some()
    {
        return Some(());
    }
    if let Some(function) = blank_from {
        reading::correct::<A>(space, function, at, rule);
    }
    if A::HAS_FAULTY_TABLES {
        faulty_tables::overrule::<A>(space, at, rule);
    }
    Some(())
}

/// `makecontext` and its like make a coroutine return to the first instruction of a function.
#[inline(never)]
fn coroutine_entry<A: Arch>(space: &mut dyn Space, at: Position, rule: &mut Rule) -> Option<()> {
    if at.is_exact || reading::follows_call::<A>(space, at.ip)? {
        return None;
    }
    let source = dwarf::with_entry::<A, _>(space, at.ip, |entry| {
        (entry.code().address == at.ip).then_some(entry.source)
    })?;
    rule.reset(Kind::Outermost, source, A::IP);
    Some(())
}

pub fn frame_pointer<A: Arch>(rule: &mut Rule) -> Option<()> {
    match A::FRAME_RECORD {
        Some(step) => rule.describe_short_step::<A>(step, Source::FramePointer),
        None => rule.describe_back_chain::<A>(A::BACK_CHAIN_LINK?),
    }
    Some(())
}

impl Rule {
    /// Whether the rule was inferred, so that each caller that it gives must be checked.
    pub(super) fn is_inferred(&self) -> bool {
        self.head.kind == Kind::Call
            && matches!(
                self.head.source,
                Source::Instructions | Source::FramePointer
            )
    }
}
