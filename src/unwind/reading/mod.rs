//! Rules for code that has no unwind table, found by reading its instructions.
//!
//! The code is followed from an address to a return, on values that are known only in terms of
//! the registers at that address. What the return leaves in them says where the caller's are.

mod callee;
mod code;
mod entry;
mod lead_in;
mod machine;
mod path;
mod recipe;
mod search;
mod source;
#[cfg(test)]
mod tests;

pub use source::{follows_call, rule_for};

use arrayvec::ArrayVec;

use crate::arch::effect::{Flow, InstructionSet};
use callee::Fate;
use code::{Code, ReadBytes};
use recipe::Recipe;
use search::{Goal, Search, cost};

/// Instructions read on the way to a return. Unrolled ciphers run to several thousand.
const BUDGET: u32 = 16384;
/// Instructions read, in all, to learn whether the calls on the way come back.
const CALLEE_BUDGET: u32 = 4096;

/// What the searches for one rule share.
struct Reader<'a> {
    code: Code<'a>,
    fates: ArrayVec<(u64, Fate), 128>,
    callee_budget: u32,
    /// How many callees are being read, each within the last.
    depth: u8,
}

enum Confidence {
    Sound,
    /// The path to the return may have strayed into another function.
    Weak,
}

/// `in_call` says that `address` is the return address of a call that is under way.
fn read(
    set: &'static InstructionSet,
    bytes: ReadBytes,
    address: u64,
    in_call: bool,
) -> Option<Recipe> {
    let code = Code::new(set, bytes);
    let mut reader = Reader {
        code,
        fates: ArrayVec::new(),
        callee_budget: CALLEE_BUDGET,
        depth: 0,
    };
    match reader.forwards(address, in_call) {
        Some((recipe, Confidence::Sound)) => Some(recipe),
        weak => entry::read(&mut reader, address, in_call).or(weak.map(|(recipe, _)| recipe)),
    }
}

impl Reader<'_> {
    fn forwards(&mut self, address: u64, in_call: bool) -> Option<(Recipe, Confidence)> {
        let lead_in = lead_in::before(&mut self.code, address);
        let mut search = Search::new(Goal::Return, BUDGET);
        search.start(
            lead_in
                .other_way
                .and_then(|way| lead_in.path.fork(way, cost::LEAD_IN)),
        );
        let last = lead_in
            .last
            .filter(|_| in_call)
            .and_then(|at| self.code.instruction(at));
        match last.map(|instruction| instruction.flow) {
            Some(Flow::Call(target)) => {
                let callee = self.destination(&lead_in.path.machine, target);
                search.start_in_call(lead_in.path, callee);
            }
            _ => search.start(Some(lead_in.path)),
        }
        loop {
            let arrival = search.next_arrival(self)?;
            if let Some(recipe) = Recipe::at_return(self.code.set, &arrival) {
                let path = &arrival.path;
                let weak = path.trail.cost >= cost::UNBOUNDED_CASE
                    || path.is_frameless(self.code.set, path.trail.any_call);
                return Some((
                    recipe,
                    if weak {
                        Confidence::Weak
                    } else {
                        Confidence::Sound
                    },
                ));
            }
        }
    }
}
