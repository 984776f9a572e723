//! Asks the sources of rules in their order of trust.

use super::rule::{Kind, MinimalRule, Rule, Source};
use super::{Position, dwarf, exidx, faulty_tables, first_frame, go, haskell, reading};
use crate::arch::{Arch, Dialect, SignalFrame};
use crate::space::{FrameSegment, MissingCode, Space};
use crate::sys::side_stack;

/// The longest signal trampoline of any processor, in bytes.
const LONGEST_TRAMPOLINE: usize = 16;

/// A registered entry that spans this much and describes no frame is there for its personality
/// routine alone, as LuaJIT's are.
const CODE_ARENA: u64 = 16 << 10;

/// Writes the most trusted rule for a position. It depends on the code alone, except that Haskell
/// code is recognised by its stack. Returns whether the rule may be cached.
#[inline(always)]
pub fn find<A: Arch>(space: &mut dyn Space, at: Position, rule: &mut Rule) -> Option<bool> {
    let attempt = Attempt::begin(space);
    ask_in_turn::<A>(space, at, rule)?;
    Some(attempt.was_unhindered(space) && is_lasting::<A>(space, at, rule))
}

/// Writes the rule that the instructions give, or else the frame pointer's. Returns whether it may
/// be cached.
#[inline(always)]
pub fn read<A: Arch>(space: &mut dyn Space, at: Position, rule: &mut Rule) -> bool {
    let attempt = Attempt::begin(space);
    let is_read = reading::rule_at::<A>(space, at, rule).is_some();
    let was_unhindered = attempt.was_unhindered(space);
    if !is_read {
        last_resort::<A>(rule);
        if was_unhindered {
            rule.head.witness = reading::witness(space, at, at.ip);
        }
    }
    was_unhindered && is_lasting::<A>(space, at, rule)
}

/// A table that a runtime has published for tools may be out of date, since it buffers its files. So
/// where there are instructions, the table comes after them, and its caller is checked as theirs is.
#[inline(never)]
pub fn published_rule(
    space: &mut dyn Space,
    at: Position,
    dialect: &'static Dialect,
    rule: &mut Rule,
) -> Option<()> {
    let copied = space.published_fde(at.instruction())?;
    let row = side_stack::run(|| {
        let entry = dwarf::FoundFde {
            fde: &copied.parse(dialect)?,
            table: copied.fde.as_table(dialect),
            cie_table: copied.cie.as_table(dialect),
            bias: 0,
            source: Source::Instructions,
        };
        entry.rule_at(at.instruction(), rule)
    });
    row?.filter(|_| rule.is_inferred()).map(drop)
}

/// A source that runs out of memory or of the walk's budget leaves the answer to a lesser one.
struct Attempt {
    failures: usize,
    has_ample_budget: bool,
}

impl Attempt {
    fn begin(space: &dyn Space) -> Self {
        Self {
            failures: side_stack::failure_count(),
            has_ample_budget: space.budget().is_ample(),
        }
    }

    fn was_unhindered(&self, space: &dyn Space) -> bool {
        self.failures == side_stack::failure_count()
            && (self.has_ample_budget || space.budget().left() > 0)
    }
}

#[inline(never)]
fn ask_in_turn<A: Arch>(space: &mut dyn Space, at: Position, rule: &mut Rule) -> Option<()> {
    match space.hidden_code(at.instruction()) {
        Some(MissingCode::Generated) => {
            return table::<A>(space, at, rule).or_else(|| frame_pointer::<A>(rule));
        }
        Some(MissingCode::Lost) => return None,
        None => {}
    }
    if first_frame::ends_coroutine::<A>(space, at) {
        rule.reset(Kind::Outermost, Source::Instructions, A::IP);
        return Some(());
    }
    signal_trampoline::<A>(space, at, rule)
        .or_else(|| table::<A>(space, at, rule))
        .or_else(|| go::rule_at::<A>(space, at, rule))
        .or_else(|| haskell::recognise::<A>(space, at, rule))
        .or_else(|| function_entry::<A>(space, at, rule))
        .or_else(|| (!at.is_exact).then(|| exidx::rule_at::<A>(space, at.instruction(), rule))?)
        .or_else(|| first_frame::recognise::<A>(space, at, rule))
        // The table is wrong in a prologue or an epilogue, so the instructions come first.
        .or_else(|| {
            at.is_exact
                .then(|| exidx::rule_at::<A>(space, at.ip, rule))??;
            reading::rule_at::<A>(space, at, rule)
                .or_else(|| exidx::rule_at::<A>(space, at.ip, rule))
        })
        .or_else(|| {
            last_resort::<A>(rule);
            Some(())
        })
}

/// The rule of the frame pointer, or one that leads nowhere on a processor without a chain.
fn last_resort<A: Arch>(rule: &mut Rule) {
    if frame_pointer::<A>(rule).is_none() {
        rule.reset(Kind::Call, Source::FramePointer, A::IP);
    }
}

/// The part that a short step needs of what [`find`] would write, if that is
/// a lasting rule from an ordinary table.
#[inline]
pub fn find_minimal<A: Arch>(space: &mut dyn Space, at: Position) -> Option<MinimalRule> {
    let address = at.instruction();
    if A::HAS_FAULTY_TABLES && at.is_exact
        || space.hidden_code(address).is_some()
        || space.copied_fde(address).is_some()
        || first_frame::ends_coroutine::<A>(space, at)
    {
        return None;
    }
    let read =
        |tables: &FrameSegment| dwarf::minimal_rule_at(tables, at, A::DIALECT, [A::FP, A::SP]);
    let (rule, blank) = match space.permanent_tables(address) {
        Some(tables) => read(tables),
        None => read(&space.loaded_module(address)?.frame_segment()?),
    }?;
    let doubtful = blank.filter(|_| reading::is_cfa_of_entry::<A>(rule.cfa));
    (doubtful.is_none_or(|function| reading::is_leaf::<A>(space, function))).then_some(rule)
}

/// Whether a rule will stay the right one for as long as its code is there. An inferred rule will
/// not if a better source lacked a descriptor or memory.
#[inline(never)]
fn is_lasting<A: Arch>(space: &mut dyn Space, at: Position, rule: &Rule) -> bool {
    // Haskell code is known by its stack, so the finding holds for this walk only.
    if rule.head.source == Source::Haskell {
        return false;
    }
    if matches!(rule.head.source, Source::Go | Source::GoRuntime) {
        return true;
    }
    if !rule.is_inferred() {
        return faulty_tables::is_trusted::<A>(space, at, rule);
    }
    (space.module(at.instruction())).is_none_or(|module| {
        dwarf::has_read_all_tables(&module) && module.known_go_table().is_some()
    })
}

/// Whether the code was loaded from a file, and is not meant to be rewritten.
pub fn is_in_constant_segment(space: &mut dyn Space, at: Position) -> bool {
    let address = at.instruction();
    space.loaded_module(address).is_some_and(|module| {
        let segment = module
            .layout()
            .code_segment_at(module.link_address(address));
        segment.is_some_and(|segment| !segment.writable)
    })
}

fn signal_trampoline<A: Arch>(space: &mut dyn Space, at: Position, rule: &mut Rule) -> Option<()> {
    rule.describe_signal_frame::<A>(signal_frame::<A>(space, at.ip, at.is_exact)?);
    Some(())
}

/// Trampolines are recognised by their instructions, because many have no table or half of one.
#[inline(never)]
pub fn signal_frame<A: Arch>(
    space: &mut dyn Space,
    ip: u64,
    is_exact: bool,
) -> Option<&'static SignalFrame> {
    let mut read = |address| {
        let mut code = [0; LONGEST_TRAMPOLINE];
        let count = space.read_code(address, &mut code);
        (code, count)
    };
    let (here, count) = read(ip);
    A::SIGNAL_FRAMES.iter().find(|frame| {
        let offsets = frame
            .instructions
            .iter()
            .filter(|&&offset| is_exact || offset == 0);
        offsets
            .filter(|&&offset| here[..count].starts_with(&frame.code[offset.into()..]))
            .any(|&offset| {
                let (code, count) = read(ip.wrapping_sub(offset.into()));
                code[..count].starts_with(frame.code)
            })
    })
}

fn table<A: Arch>(space: &mut dyn Space, at: Position, rule: &mut Rule) -> Option<()> {
    let address = at.instruction();
    let (code, is_blank) = dwarf::with_entry::<A, _>(space, address, |entry| {
        let row = entry.rule_at(address, rule)?;
        Some((entry.code(), entry.is_blank(&row)))
    })?;
    if rule.head.source == Source::DebugFrame && go::covers(space, address) {
        return None;
    }
    if code.end() == at.ip && function_entry::<A>(space, at, rule).is_some() {
        return Some(());
    }
    // GHC writes a `.debug_frame`, but one that covers only the start of each function.
    if rule.head.source == Source::DebugFrame && haskell::recognise::<A>(space, at, rule).is_some()
    {
        return Some(());
    }
    if is_blank && reading::is_rule_of_entry::<A>(rule) {
        if rule.head.source == Source::Registered && code.size >= CODE_ARENA {
            return None;
        }
        if !reading::is_leaf::<A>(space, code) {
            reading::correct::<A>(space, code.address, at, rule);
        }
    }
    if A::HAS_FAULTY_TABLES {
        faulty_tables::overrule::<A>(space, at, rule);
    }
    Some(())
}

/// `makecontext` and its like make a coroutine return to the first instruction of a function.
#[inline(never)]
fn function_entry<A: Arch>(space: &mut dyn Space, at: Position, rule: &mut Rule) -> Option<()> {
    if at.is_exact || reading::follows_call::<A>(space, at.ip)? {
        return None;
    }
    let source = dwarf::with_entry::<A, _>(space, at.ip, |entry| {
        (entry.code().address == at.ip).then_some(entry.source)
    })?;
    // Where calls push their return address, a wrong table may have found a function pointer.
    let is_doubtful = A::LINK.is_none() && !reading::changes_stack::<A>(space, at.ip);
    let source = if is_doubtful {
        Source::FunctionEntry
    } else {
        source
    };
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
