//! Overrules a table that the stack proves wrong, on processors where such tables are common.

use super::rule::{Base, Kind, Rule};
use super::{Position, reading};
use crate::arch::Arch;
use crate::space::{Space, read_word};

/// Whether a table's rule may be kept for other stacks.
#[inline]
pub fn is_trusted<A: Arch>(space: &mut dyn Space, at: Position, rule: &Rule) -> bool {
    doubtful_cfa::<A>(at, rule).is_none() || fits_stack::<A>(space, at, rule) == Some(true)
}

/// Replaces a table's rule that does not fit the stack by the instructions', if that one may.
#[inline(never)]
pub fn overrule<A: Arch>(space: &mut dyn Space, at: Position, rule: &mut Rule) -> Option<()> {
    if fits_stack::<A>(space, at, rule)? {
        return None;
    }
    Rule::with_blank(|read| {
        reading::rule_at::<A>(space, at, read)?;
        (fits_stack::<A>(space, at, read) != Some(false)).then(|| rule.clone_from(read))
    })
}

/// The frame's address by the rule, if the stack should confirm it.
#[inline]
fn doubtful_cfa<A: Arch>(at: Position, rule: &Rule) -> Option<u64> {
    let cfa = rule.head.cfa;
    let is_doubtful = A::HAS_FAULTY_TABLES && at.is_exact && rule.head.kind == Kind::Call;
    let base = match cfa.base {
        _ if !is_doubtful || cfa.load => return None,
        Base::Register(slot) if slot == A::SP => at.sp,
        Base::Register(slot) if slot == A::FP && at.fp != 0 => at.fp,
        _ => return None,
    };
    Some(base.wrapping_add_signed(cfa.offset.into()))
}

/// Whether the rule agrees with the back chain and finds a return address. `None` if that cannot
/// be told.
fn fits_stack<A: Arch>(space: &mut dyn Space, at: Position, rule: &Rule) -> Option<bool> {
    let cfa = doubtful_cfa::<A>(at, rule)?;
    if A::ALWAYS_CHAINS && cfa != at.sp && read_word::<A>(space, at.sp)? != cfa {
        return Some(false);
    }
    let saved = rule.recovery(rule.head.return_slot);
    let Some(saved) = saved.filter(|saved| saved.base == Base::Cfa && saved.load) else {
        return Some(true);
    };
    let place = cfa.wrapping_add_signed(saved.offset.into());
    if place < at.sp {
        return Some(false);
    }
    let address = read_word::<A>(space, place)?;
    reading::follows_call::<A>(space, address)
}
