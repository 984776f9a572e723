//! What the unwind tables say of the procedure around an address.
//!
//! Each function looks up exactly the address given: pass [`super::Position::instruction`].

use super::cache::starts;
use super::rule::{Base, Rule, Source, Witness};
use super::{Position, dwarf, exidx, general};
use crate::arch::Arch;
use crate::elf::Extent;
use crate::space::{Space, read_word};
use gimli::Pointer;

/// All addresses are run-time addresses.
#[derive(Clone, Copy)]
pub struct Procedure {
    pub code: Extent,
    /// The language-specific data area, which lists the landing pads.
    pub lsda: Option<u64>,
    pub personality: Option<u64>,
}

/// Searches the tables on each call. `None` for code that has no table entry.
pub fn at<A: Arch>(space: &mut dyn Space, address: u64) -> Option<Procedure> {
    in_exidx::<A>(space, address).or_else(|| in_dwarf::<A>(space, address))
}

fn in_exidx<A: Arch>(space: &mut dyn Space, address: u64) -> Option<Procedure> {
    let module = A::HAS_EXIDX.then(|| space.loaded_module(address))??;
    exidx::ExidxEntry::find::<A>(&module, address).map(|entry| Procedure {
        code: entry.code,
        lsda: entry.lsda,
        personality: entry.personality,
    })
}

fn in_dwarf<A: Arch>(space: &mut dyn Space, address: u64) -> Option<Procedure> {
    let (code, pointers) = dwarf::with_entry::<A, _>(space, address, |entry| {
        Some((entry.code(), entry.lsda_and_personality()))
    })?;
    let [lsda, personality] = pointers.map(|pointer| {
        match pointer? {
            Pointer::Direct(target) => Some(A::wrap(target)),
            Pointer::Indirect(slot) => read_word::<A>(space, A::wrap(slot)),
        }
        .filter(|&target| target != 0)
    });
    Some(Procedure {
        code,
        lsda,
        personality,
    })
}

/// Where the procedure starts. The answer is cached, so this suits a call for every frame.
#[inline]
pub fn start<A: Arch>(space: &mut impl Space, address: u64) -> Option<u64> {
    match starts::find(space.checked_keys().guess(address)) {
        Some(distance) => Some(address.wrapping_sub(distance)),
        None => start_after_checking::<A>(space, address),
    }
}

#[inline(never)]
fn start_after_checking<A: Arch>(space: &mut dyn Space, address: u64) -> Option<u64> {
    let key = space.key(address);
    if let Some(distance) = key.and_then(starts::find) {
        return Some(address.wrapping_sub(distance));
    }
    let start = dwarf::with_entry::<A, _>(space, address, |entry| Some(entry.code().address))
        .or_else(|| Some(in_exidx::<A>(space, address)?.code.address))?;
    if let Some(key) = key {
        starts::store(key, address.wrapping_sub(start));
    }
    Some(start)
}

/// A frame's canonical frame address, which even the outermost has.
#[inline(never)]
pub fn frame_address<A: Arch>(space: &mut dyn Space, at: Position) -> Option<u64> {
    let mut rule = Rule::blank();
    general::rule_at::<A>(space, at, &mut rule)?;
    if rule.head.source == Source::FramePointer && rule.head.witness == Witness::NONE {
        general::read_and_keep::<A>(space, at, &mut rule);
    }
    cfa_by::<A>(&rule, at)
}

/// The canonical frame address, if the rule counts it from the position.
pub(super) fn cfa_by<A: Arch>(rule: &Rule, at: Position) -> Option<u64> {
    let cfa = rule.head.cfa;
    let base = match cfa.base {
        Base::Register(slot) if slot == A::SP => at.sp,
        Base::Register(slot) if slot == A::FP && at.fp != 0 => at.fp,
        _ => return None,
    };
    (!cfa.load).then(|| A::wrap(base.wrapping_add_signed(cfa.offset.into())))
}
