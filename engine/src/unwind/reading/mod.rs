//! Rules for code that has no unwind table, found by reading its instructions.
//!
//! The code is followed from an address to a return, on values that are known only in terms of
//! the registers at that address. What the return leaves in them says where the caller's are.

mod callee;
mod calls;
mod code;
mod cold;
mod copied;
mod entry;
mod inferred_rule;
mod lead_in;
mod leaf;
mod machine;
mod path;
mod search;
mod source;
#[cfg(test)]
mod tests;
mod value;
mod witness;

pub use calls::{changes_stack, direct_callee, follows_call, leads_to, return_address_at_entry};
pub use leaf::is_leaf;
pub use source::{correct, describe_entry, is_cfa_of_entry, is_rule_of_entry, rule_at};
pub use witness::{is_unchanged, witness};

use arrayvec::ArrayVec;

use crate::arch::effect::{Flow, InstructionSet};
use callee::CalleeBehaviour;
use code::{Code, ReadBytes};
use inferred_rule::InferredRule;
use search::{Goal, Search, cost};

/// Instructions read in one search. Unrolled ciphers run to several thousand.
const LONG_SEARCH: u32 = 16384;
/// The same for generated code, in a walk that has a budget.
const SHORT_SEARCH: u32 = 384;

/// How much work a rule is worth.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Effort {
    /// For generated code, of which there is ever more.
    Quick,
    /// For code in a module.
    Thorough,
}

impl Effort {
    /// What one instruction takes from a walk's budget.
    const fn price(self) -> u32 {
        match self {
            Self::Quick => 8,
            Self::Thorough => 1,
        }
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Confidence {
    /// Nothing was guessed, and every call on the way can return.
    Certain,
    /// Some call on the way is only taken to return.
    Sound,
    /// The target of an indirect jump was guessed.
    Guessed,
    /// The path may have gone past a call that never returns, and through the next function.
    Frameless,
}

/// What the searches for one rule share.
struct Reader<'a> {
    code: Code<'a>,
    effort: Effort,
    search_limit: u32,
    callees: ArrayVec<(u64, CalleeBehaviour), 128>,
    /// Instructions that may yet be read to learn whether calls come back.
    callee_budget: u32,
    /// How many callees are being read, each within the last.
    depth: u8,
    /// An address in the prologue or epilogue that gave the last rule.
    decisive: u64,
}

impl<'a> Reader<'a> {
    fn new(set: &'static InstructionSet, bytes: ReadBytes<'a>, effort: Effort) -> Self {
        let callee_budget = match effort {
            Effort::Quick => 128,
            Effort::Thorough => 4096,
        };
        Self {
            code: Code::new(set, bytes),
            effort,
            search_limit: LONG_SEARCH,
            callees: ArrayVec::new(),
            callee_budget,
            depth: 0,
            decisive: 0,
        }
    }

    /// `in_call` says that `address` is the return address of a call that is under way.
    fn read(&mut self, address: u64, in_call: bool) -> Option<InferredRule> {
        if self
            .code
            .copy(address.checked_sub(in_call.into())?, &mut [0])
            == 0
        {
            return None;
        }
        let weak = match self.forwards(address, in_call) {
            // Generated code is full of computed jumps, and of calls that come back elsewhere.
            Some((_, Confidence::Guessed | Confidence::Frameless))
                if self.effort == Effort::Quick =>
            {
                None
            }
            Some((inferred, Confidence::Guessed)) => {
                return entry::read(self, address, in_call).or(Some(inferred));
            }
            Some((inferred, Confidence::Frameless)) => Some(inferred),
            Some((inferred, _)) => return Some(inferred),
            None => None,
        };
        let may_be_cold = self.effort == Effort::Thorough && self.code.set.link.is_none();
        entry::read(self, address, in_call)
            .or_else(|| may_be_cold.then(|| cold::read(self, address, in_call))?)
            .or(weak)
    }

    fn forwards(&mut self, address: u64, in_call: bool) -> Option<(InferredRule, Confidence)> {
        let is_quick = in_call && self.effort == Effort::Quick;
        let window = if is_quick {
            lead_in::SHORT
        } else {
            lead_in::LONG
        };
        let lead_in = lead_in::before(&mut self.code, address, window);
        let mut search = Search::new(Goal::Return, self.search_limit);
        if let Some(way) = lead_in.other_way {
            search.start(lead_in.path.fork(way, cost::LEAD_IN));
        }
        let last = lead_in
            .last
            .filter(|_| in_call)
            .and_then(|at| self.code.instruction(at));
        match last.map(|instruction| instruction.flow) {
            Some(Flow::Call(target)) => {
                let callee = self.destination(&lead_in.path.machine, target);
                search.start_in_call(lead_in.path, callee);
            }
            _ => search.start(lead_in.path),
        }
        loop {
            let arrival = search.next_arrival(self)?;
            let Some(inferred) = InferredRule::at_return(self.code.set, &arrival) else {
                continue;
            };
            let history = &arrival.path.history;
            let confidence = if arrival.path.is_frameless(self.code.set, history.any_call) {
                Confidence::Frameless
            } else if history.cost >= cost::UNBOUNDED_CASE {
                Confidence::Guessed
            } else if history.cost >= cost::LEAD_IN || history.doubtful_call.is_some() {
                Confidence::Sound
            } else {
                Confidence::Certain
            };
            self.decisive = arrival.path.at.wrapping_sub(1);
            return Some((inferred, confidence));
        }
    }
}
