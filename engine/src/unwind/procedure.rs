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
    let (code, pointers, bias) = dwarf::with_entry::<A, _>(space, address, |entry| {
        // A stored 0 is a null pointer in any encoding, but gimli adds the field's address to it.
        let own_bytes = Extent {
            address: entry.table.address.wrapping_add(entry.fde.offset() as u64),
            size: entry.fde.entry_len() as u64 + 4,
        };
        let lsda = entry.fde.lsda();
        let lsda = lsda.filter(|lsda| !own_bytes.contains(lsda.pointer()));
        Some((entry.code(), [lsda, entry.fde.personality()], entry.bias))
    })?;
    let [lsda, personality] = pointers.map(|pointer| {
        match pointer? {
            Pointer::Direct(0) => None,
            Pointer::Direct(target) => Some(A::wrap(target.wrapping_add(bias))),
            Pointer::Indirect(slot) => read_word::<A>(space, A::wrap(slot.wrapping_add(bias))),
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
    let cfa = rule.head.cfa;
    let base = match cfa.base {
        Base::Register(slot) if slot == A::SP => at.sp,
        Base::Register(slot) if slot == A::FP && at.fp != 0 => at.fp,
        _ => return None,
    };
    (!cfa.load).then(|| A::wrap(base.wrapping_add_signed(cfa.offset.into())))
}
