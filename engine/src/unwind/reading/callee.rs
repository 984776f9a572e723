//! Whether a call comes back. What follows one that does not is unrelated code.

use super::Reader;
use super::machine::Machine;
use super::path::Path;
use super::search::{Goal, Search};
use super::value::{Base, Value};
use crate::arch::effect::{Flow, Target};

/// `assert` reaches the instruction that ends the process through about this many calls.
const DEEPEST: u8 = 5;
/// Instructions read in one callee, without those that it calls.
const EACH: u32 = 400;
const FUNCTION_ALIGNMENT: u64 = 16;
/// Stands for a callee whose address cannot be read.
const NOWHERE: u64 = 0;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum CalleeBehaviour {
    /// And releases this many bytes of arguments.
    Returns {
        arguments: u16,
    },
    NeverReturns,
    Unknown,
}

impl Reader<'_> {
    /// The address that a call goes to, if the code and its global pointers say.
    pub(super) fn destination(&mut self, machine: &Machine, target: Target) -> Option<u64> {
        match target {
            Target::Address(address) => Some(address),
            Target::Register(register) => {
                let value = machine.get(register);
                matches!(value.base, Base::Zero | Base::Global(_))
                    .then(|| self.evaluate(value).unwrap_or(NOWHERE))
            }
        }
    }

    /// The present value of a constant or a global pointer.
    pub(super) fn evaluate(&mut self, value: Value) -> Option<u64> {
        let base = match value.base {
            Base::Zero => 0,
            Base::Global(slot) => self.code.word(self.code.address(slot as i64))?,
            _ => return None,
        };
        Some(self.code.address(value.offset.wrapping_add_unsigned(base))).filter(|&at| at != 0)
    }

    /// Does what a finished call leaves behind. Fails if the path ends at the call.
    pub(super) fn come_back(
        &mut self,
        path: &mut Path,
        callee: Option<u64>,
        goal: Goal,
    ) -> Option<()> {
        let (set, sp) = (self.code.set, path.machine.sp());
        // Compilers do not know where a call through a pointer leads, so they let it return.
        let behaviour = callee.map_or(CalleeBehaviour::Returns { arguments: 0 }, |callee| {
            self.behaviour_of(callee)
        });
        // A function that can return may still be known not to here, as `error(1, ...)` is.
        let before_gap = self.is_gap(path.at);
        match behaviour {
            CalleeBehaviour::NeverReturns => return None,
            CalleeBehaviour::Unknown if before_gap && goal.is_from_entry() => return None,
            CalleeBehaviour::Unknown => {}
            CalleeBehaviour::Returns { arguments } => path.machine.release(arguments.into()),
        }
        let raise = |highest: &mut Option<Value>| {
            if highest.is_none_or(|highest| sp.minus(highest).is_some_and(|above| above > 0)) {
                *highest = Some(sp);
            }
        };
        raise(&mut path.history.any_call);
        if behaviour == CalleeBehaviour::Unknown || before_gap {
            raise(&mut path.history.doubtful_call);
        }
        // Code that uses another register after the call knows that the callee leaves it alone.
        for register in set.link.into_iter().chain([set.result]) {
            path.machine.clobber(register);
        }
        Some(())
    }

    /// Whether there is filling from `address` to where a function could start.
    fn is_gap(&mut self, address: u64) -> bool {
        let gap = address.wrapping_neg() % FUNCTION_ALIGNMENT;
        let mut filled = 0;
        while filled < gap {
            match self.code.instruction(address + filled) {
                Some(next) if next.flow == Flow::Idle => filled += u64::from(next.length),
                _ => return false,
            }
        }
        gap > 0
    }

    fn behaviour_of(&mut self, callee: u64) -> CalleeBehaviour {
        if callee == NOWHERE {
            return CalleeBehaviour::Unknown;
        }
        if let Some(&(_, behaviour)) = self.callees.iter().find(|(known, _)| *known == callee) {
            return behaviour;
        }
        let (index, budget) = (self.callees.len(), self.callee_budget.min(EACH));
        // The entry answers for the callee while it is read, in case it calls itself.
        if self.depth == DEEPEST
            || self
                .callees
                .try_push((callee, CalleeBehaviour::Unknown))
                .is_err()
        {
            return CalleeBehaviour::Unknown;
        }
        let mut search = Search::new(Goal::ProvenReturn, budget);
        search.start(Path::new(self.code.set, callee));
        self.callee_budget -= budget;
        self.depth += 1;
        let behaviour = loop {
            match search.next_arrival(self) {
                None if search.exhaustive => break CalleeBehaviour::NeverReturns,
                None => break CalleeBehaviour::Unknown,
                Some(arrival) if is_balanced(self, &arrival.path.machine) => {
                    break CalleeBehaviour::Returns {
                        arguments: arrival.arguments,
                    };
                }
                // It switches stacks, or we have lost track of it.
                Some(_) => search.exhaustive = false,
            }
        };
        self.depth -= 1;
        self.callee_budget += search.budget;
        self.callees[index].1 = behaviour;
        behaviour
    }
}

fn is_balanced(reader: &Reader, returned: &Machine) -> bool {
    returned.sp() == super::entry::frame_address(reader.code.set)
}
