//! One way through the code, and what has been seen along it.

use super::machine::Machine;
use super::value::Value;
use crate::arch::effect::{Condition, Effect, Flow, Instruction, InstructionSet, SCRATCH};

#[derive(Clone)]
pub struct Path {
    pub machine: Machine,
    /// The next instruction.
    pub at: u64,
    pub history: PathHistory,
}

#[derive(Clone, Copy, Default)]
pub struct PathHistory {
    /// Grows with each assumption made. Cheaper paths are followed first.
    pub cost: u32,
    /// Added to the cost at the next call.
    pub surcharge: u32,
    /// The lowest address passed.
    pub lowest: u64,
    /// The highest stack pointer at a call that is not known to return.
    pub doubtful_call: Option<Value>,
    /// The highest stack pointer at any call.
    pub any_call: Option<Value>,
    /// The stack pointer's last move since the last call or branch. It is up in an epilogue.
    pub last_move: i64,
    /// The number that the last branch compared with, as a `switch` does with its last case.
    pub bound: Option<u16>,
    /// The first effect of the instruction before `at`.
    pub previous: Option<Effect>,
}

impl Path {
    pub fn new(set: &'static InstructionSet, at: u64) -> Self {
        Self {
            machine: Machine::new(set),
            at,
            history: PathHistory {
                lowest: at,
                ..PathHistory::default()
            },
        }
    }

    /// A copy that goes on at `at`.
    pub fn fork(&self, at: u64, cost: u32) -> Self {
        let mut path = self.clone();
        path.history.cost = path.history.cost.saturating_add(cost);
        path.jump(at);
        path
    }

    /// Applies the instruction's effects and moves past it. Returns the first effect of the
    /// instruction before.
    pub fn execute(&mut self, instruction: &Instruction) -> Option<Effect> {
        let sp = self.machine.sp();
        instruction
            .effects
            .iter()
            .for_each(|&effect| self.machine.apply(effect));
        let history = &mut self.history;
        match self.machine.sp().minus(sp) {
            Some(0) => {}
            change => history.last_move = change.unwrap_or(0),
        }
        if let Flow::Branch(..) | Flow::Call(_) = instruction.flow {
            history.last_move = 0;
            history.bound = match (instruction.flow, history.previous) {
                (Flow::Branch(_, Condition::Other), Some(Effect::Compare(_, with))) => with
                    .base
                    .is_none()
                    .then(|| u16::try_from(with.offset).ok())
                    .flatten(),
                _ => None,
            };
        }
        self.at = self.at.wrapping_add(instruction.length.into());
        core::mem::replace(&mut history.previous, instruction.effects.first().copied())
    }

    /// Compilers move calls that never return to a cold section, which linkers put first. What
    /// follows such a call belongs to another function, so the further back a path jumps, the
    /// dearer is its next call.
    pub fn jump(&mut self, to: u64) {
        if let Some(distance) = self
            .history
            .lowest
            .checked_sub(to)
            .and_then(u64::checked_ilog2)
        {
            self.history.surcharge = 8 * distance;
            self.history.lowest = to;
        }
        self.at = to;
    }

    /// Whether a path that has returned found no frame around a call that it made with this stack
    /// pointer. It may have gone past a call that never returns, and through the next function.
    pub fn is_frameless(&self, set: &InstructionSet, call: Option<Value>) -> bool {
        let pushed = if set.link.is_none() {
            set.word.into()
        } else {
            0
        };
        call.and_then(|sp| self.machine.sp().minus(sp))
            .is_some_and(|frame| frame <= pushed)
    }

    /// Notes that the operands of `compare` are equal. That is how a loop that probes a large
    /// frame page by page says where the stack pointer ends up.
    pub fn assume_equal(&mut self, set: &InstructionSet, compare: Option<Effect>) {
        let Some(Effect::Compare(left, right)) = compare else {
            return;
        };
        let sp = set.stack_pointer;
        let other = match right.base {
            Some(_) if left == sp => self.machine.sum(right),
            Some(base) if base == sp && left != SCRATCH => self.machine.get(left),
            _ => return,
        };
        self.machine.put(sp, other);
    }
}
