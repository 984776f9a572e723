//! Overrules a table that the stack proves wrong. The string functions of 32-bit x86's glibc have
//! tables that count their pushes backwards, or miss some.

use super::rule::{Base, Kind, Rule};
use super::{Position, reading};
use crate::arch::Arch;
use crate::space::{Space, read_word};

/// Whether the stack should confirm a table's rule before it is trusted.
#[inline]
fn is_doubtful<A: Arch>(at: Position, rule: &Rule) -> bool {
    let cfa = rule.head.cfa;
    A::HAS_FAULTY_TABLES
        && at.is_exact
        && (rule.head.kind, cfa.base, cfa.load) == (Kind::Call, Base::Register(A::SP), false)
}

/// Whether a table's rule may be kept for other stacks.
#[inline]
pub fn is_trusted<A: Arch>(space: &mut dyn Space, at: Position, rule: &Rule) -> bool {
    !is_doubtful::<A>(at, rule) || finds_return_address::<A>(space, at, rule) == Some(true)
}

/// Replaces a table's rule by the instructions' if only that one leads to a return address.
#[inline(never)]
pub fn overrule<A: Arch>(space: &mut dyn Space, at: Position, rule: &mut Rule) -> Option<()> {
    if !is_doubtful::<A>(at, rule) || finds_return_address::<A>(space, at, rule)? {
        return None;
    }
    Rule::with_blank(|read| {
        reading::rule_at::<A>(space, at, read).filter(|()| is_doubtful::<A>(at, read))?;
        finds_return_address::<A>(space, at, read)?.then(|| rule.clone_from(read))
    })
}

/// `None` if the stack cannot be read.
fn finds_return_address<A: Arch>(space: &mut dyn Space, at: Position, rule: &Rule) -> Option<bool> {
    let Ok(height) = u64::try_from(i64::from(rule.head.cfa.offset) - i64::from(A::WORD)) else {
        return Some(false);
    };
    let address = read_word::<A>(space, at.sp.wrapping_add(height))?;
    reading::follows_call::<A>(space, address)
}
