//! Notices when code that a rule was read from has been replaced.

use crate::space::Space;
use crate::sys::probe::{PAGE, page_start};
use crate::unwind::Position;
use crate::unwind::rule::Witness;
use core::hash::Hasher;
use rustc_hash::FxHasher;

/// How many bytes count on each side of an address: most of a prologue or an epilogue.
const REACH: u64 = 32;

/// For a rule at a position that the instructions around `decisive` gave.
#[inline(never)]
pub fn witness(space: &mut dyn Space, at: Position, decisive: u64) -> Witness {
    let distance = i32::try_from(decisive.wrapping_sub(at.ip) as i64).unwrap_or(0);
    let mut hasher = FxHasher::default();
    for middle in [at.instruction(), at.ip.wrapping_add_signed(distance.into())] {
        let page = page_start(middle);
        let start = middle.saturating_sub(REACH).max(page);
        let length = (PAGE - (start - page)).min(2 * REACH);
        let mut code = [0; 2 * REACH as usize];
        space.read_code(start, &mut code[..length as usize]);
        hasher.write(&code);
    }
    Witness {
        distance,
        hash: hasher.finish() as u32 | 1,
    }
}

/// True too for a rule that has no witness.
pub fn is_unchanged(space: &mut dyn Space, at: Position, old: Witness) -> bool {
    old == Witness::NONE
        || witness(space, at, at.ip.wrapping_add_signed(old.distance.into())) == old
}
