//! Follows the paths from one address, those with the fewest assumptions first.

use core::cmp::Reverse;

use super::Reader;
use super::path::Path;
use super::value::{Base, Value};
use crate::arch::effect::{Condition, Effect, Flow, Instruction, Sum, Target};
use crate::sys::private::{Private, Vec};

/// Paths that wait to be followed. Past this many, the dearest are dropped.
const MOST_WAITING: usize = 64;
/// A loop that moves the stack pointer is no longer than this, in bytes.
const SHORT_LOOP: u64 = 48;
/// The cases of a jump table lie within this many bytes of the jump.
const TABLE_REACH: u64 = 1 << 20;
const MOST_CASES: u16 = 512;

/// What each assumption costs a path.
pub mod cost {
    /// That a call returns.
    pub const CALL: u32 = 1;
    /// That an indirect jump is a tail call, after an epilogue or through a global pointer.
    pub const TAIL_CALL: u32 = 2;
    /// That the instructions before the start were those that ran.
    pub const LEAD_IN: u32 = 1 << 10;
    /// That a jump table of unknown size has one more case.
    pub const UNBOUNDED_CASE: u32 = 1 << 11;
    /// That the code after an indirect jump has the same frame as its target. It does when it is
    /// one of the cases, and when it is the next function after a tail call.
    pub const PAST_JUMP: u32 = 1 << 20;
    /// That any indirect jump is a tail call.
    pub const ANY_TAIL_CALL: u32 = 1 << 30;
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Goal {
    /// A way out of the function.
    Return,
    /// A return instruction, in this function or one that it jumps to. Nothing is guessed.
    ProvenReturn,
    /// The first call or return instruction. Nothing is guessed.
    CallOrReturn,
    /// The instruction at this address, from a function's entry.
    Instruction(u64),
    /// The call that ends at this address, from a function's entry.
    CallBefore(u64),
}

impl Goal {
    pub fn is_from_entry(self) -> bool {
        matches!(self, Self::Instruction(_) | Self::CallBefore(_))
    }
}

/// A path that has met the goal.
pub struct Arrival {
    pub path: Path,
    /// The return address, if the path has returned. Its stack pointer is then the caller's.
    pub returns_to: Option<Value>,
    /// Bytes of arguments that the return releases.
    pub arguments: u16,
}

/// What a waiting path does first.
#[derive(Clone, Copy)]
enum Resume {
    Run,
    /// Comes back from a call, to this address if that is known.
    FromCall(Option<u64>),
    TailCall,
    /// Jumps through this case of a table, and leaves the next one waiting.
    Case(Value, u16),
}

struct Waiting {
    path: Path,
    resume: Resume,
    /// The lowest goes first: the newest of the cheapest, so that the search goes deep.
    rank: (u32, Reverse<u32>),
}

pub struct Search {
    goal: Goal,
    waiting: Vec<Waiting>,
    /// How many paths have waited.
    tickets: u32,
    /// Sorted addresses that a path has jumped or branched to.
    visited: Vec<u64>,
    /// How many more instructions may be read.
    pub budget: u32,
    /// No path was abandoned before its end.
    pub exhaustive: bool,
}

impl Search {
    pub fn new(goal: Goal, budget: u32) -> Self {
        Self {
            goal,
            waiting: Vec::new_in(Private),
            tickets: 0,
            visited: Vec::new_in(Private),
            budget,
            exhaustive: true,
        }
    }

    pub fn start(&mut self, path: Path) {
        self.wait(path, Resume::Run);
    }

    /// Starts at the return address of a call that is under way.
    pub fn start_in_call(&mut self, path: Path, callee: Option<u64>) {
        self.wait(path, Resume::FromCall(callee));
    }

    pub fn next_arrival(&mut self, reader: &mut Reader) -> Option<Arrival> {
        while self.budget > 0 {
            let first = (0..self.waiting.len()).min_by_key(|&index| self.waiting[index].rank)?;
            let Waiting { path, resume, .. } = self.waiting.swap_remove(first);
            self.budget -= 1;
            if let Some(arrival) = self.resume(reader, path, resume) {
                return Some(arrival);
            }
        }
        self.abandon()
    }

    fn resume(&mut self, reader: &mut Reader, mut path: Path, resume: Resume) -> Option<Arrival> {
        match resume {
            Resume::Run => {}
            Resume::FromCall(callee) => reader.come_back(&mut path, callee, self.goal)?,
            Resume::TailCall => {
                let returns_to = path.machine.pop_return_address();
                return self.leave(reader, path, returns_to, 0);
            }
            Resume::Case(target, index) => self.enter_case(reader, &mut path, target, index)?,
        }
        self.visit(path.at)?;
        self.run(reader, path)
    }

    fn run(&mut self, reader: &mut Reader, mut path: Path) -> Option<Arrival> {
        loop {
            if self.goal == Goal::Instruction(path.at) {
                return Some(Arrival::within(path));
            }
            self.budget = self.budget.checked_sub(1).or_else(|| self.abandon())?;
            let address = path.at;
            let instruction = reader
                .code
                .instruction(address)
                .or_else(|| self.abandon())?;
            let previous = path.execute(&instruction);
            match instruction.flow {
                Flow::Next | Flow::Idle => continue,
                Flow::Trap => return None,
                Flow::Return { to, arguments } => {
                    let returns_to = path.machine.get(to);
                    return self.leave(reader, path, returns_to, arguments);
                }
                Flow::MayReturn(to) => {
                    self.wait(path.fork(path.at, 0), Resume::Run);
                    let returns_to = path.machine.get(to);
                    return self.leave(reader, path, returns_to, 0);
                }
                Flow::Call(target) => return self.call(reader, path, target),
                Flow::Jump(Target::Address(target)) => path.jump(target),
                Flow::Jump(Target::Register(register)) => {
                    let target = path.machine.get(register);
                    let to_resolver = enters_resolver(reader, address, &instruction);
                    self.jump_indirectly(reader, path, target, to_resolver);
                    return None;
                }
                Flow::Branch(target, condition) => {
                    let set = reader.code.set;
                    if loop_moves_stack(reader, target, address) {
                        path.machine.clobber(set.stack_pointer);
                    }
                    if self.visited.binary_search(&target).is_err() {
                        let mut taken = path.fork(target, 0);
                        if condition == Condition::Equal {
                            taken.assume_equal(set, previous);
                        }
                        self.wait(taken, Resume::Run);
                    }
                    if condition == Condition::NotEqual {
                        path.assume_equal(set, previous);
                    }
                }
            }
            self.visit(path.at)?;
        }
    }

    fn call(&mut self, reader: &mut Reader, mut path: Path, target: Target) -> Option<Arrival> {
        if self.goal.is_from_entry() {
            super::entry::check_call(reader.code.set, &path.machine)?;
        }
        if [Goal::CallBefore(path.at), Goal::CallOrReturn].contains(&self.goal) {
            return Some(Arrival::within(path));
        }
        let callee = reader.destination(&path.machine, target);
        let history = &mut path.history;
        history.cost = history
            .cost
            .saturating_add(cost::CALL + core::mem::take(&mut history.surcharge));
        self.wait(path, Resume::FromCall(callee));
        None
    }

    fn leave(
        &mut self,
        reader: &Reader,
        path: Path,
        returns_to: Value,
        arguments: u16,
    ) -> Option<Arrival> {
        let wanted = !self.goal.is_from_entry()
            && !path.is_frameless(reader.code.set, path.history.doubtful_call);
        wanted.then_some(Arrival {
            path,
            returns_to: Some(returns_to),
            arguments,
        })
    }

    fn jump_indirectly(
        &mut self,
        reader: &mut Reader,
        mut path: Path,
        target: Value,
        to_resolver: bool,
    ) {
        let word = reader.code.set.word;
        let proving = matches!(self.goal, Goal::ProvenReturn | Goal::CallOrReturn);
        let known = match target.base {
            Base::Zero => Some(reader.code.address(target.offset)),
            Base::Global(_) if self.goal == Goal::ProvenReturn && !to_resolver => {
                reader.evaluate(target)
            }
            _ => None,
        };
        if let Some(address) = known {
            return self.wait(path.fork(address, 0), Resume::Run);
        }
        let (in_table, may_be_function) = match target.base {
            Base::Element { width, .. } => (true, width.bytes == word && target.offset == 0),
            base => (false, base != Base::Computed),
        };
        if !in_table || path.history.bound.is_none() {
            self.exhaustive = false;
        }
        let next = path.at;
        let global = matches!(target.base, Base::Global(_));
        if to_resolver {
            path.machine.release(2 * i64::from(word));
        } else if global && reader.code.set.link.is_some() && path.history.last_move < 0 {
            // With a link register, the PLT's first entry alone pushes for the resolver.
            path.machine.release(path.history.last_move.wrapping_neg());
        }
        if to_resolver || global || (path.history.last_move > 0 && may_be_function) {
            self.exhaustive = false;
            if !proving {
                self.wait(path.fork(next, cost::TAIL_CALL), Resume::TailCall);
            }
            return;
        }
        if !proving {
            self.wait(path.fork(next, cost::PAST_JUMP), Resume::Run);
            if may_be_function {
                self.wait(path.fork(next, cost::ANY_TAIL_CALL), Resume::TailCall);
            }
        }
        if in_table {
            self.wait(path, Resume::Case(target, 0));
        }
    }

    fn enter_case(
        &mut self,
        reader: &mut Reader,
        path: &mut Path,
        target: Value,
        index: u16,
    ) -> Option<()> {
        let Base::Element {
            table,
            width,
            scale,
        } = target.base
        else {
            return None;
        };
        let slot = table.wrapping_add(u64::from(index) * u64::from(width.bytes));
        let element = reader.code.number(slot, width).or_else(|| self.abandon())?;
        let distance = element.wrapping_mul(scale.into());
        let address = reader.code.address(distance.wrapping_add(target.offset));
        if address.abs_diff(path.at) > TABLE_REACH {
            return self.abandon();
        }
        let bound = path.history.bound;
        if index == MOST_CASES {
            self.exhaustive = false;
        } else if bound.is_none_or(|last| index < last) {
            let cost = if bound.is_some() {
                0
            } else {
                cost::UNBOUNDED_CASE
            };
            self.wait(path.fork(path.at, cost), Resume::Case(target, index + 1));
        }
        path.jump(address);
        Some(())
    }

    fn wait(&mut self, path: Path, resume: Resume) {
        self.tickets += 1;
        let rank = (path.history.cost, Reverse(self.tickets));
        self.waiting.push(Waiting { path, resume, rank });
        if self.waiting.len() == MOST_WAITING {
            let last = (0..MOST_WAITING).max_by_key(|&index| self.waiting[index].rank);
            self.waiting.swap_remove(last.unwrap_or(0));
            self.exhaustive = false;
        }
    }

    /// Fails if a path has been here before.
    fn visit(&mut self, address: u64) -> Option<()> {
        let index = self.visited.binary_search(&address).err()?;

        self.visited.insert(index, address);
        Some(())
    }

    fn abandon<T>(&mut self) -> Option<T> {
        self.exhaustive = false;
        None
    }
}

impl Arrival {
    fn within(path: Path) -> Self {
        Self {
            path,
            returns_to: None,
            arguments: 0,
        }
    }
}

/// Whether the jump is the one in a PLT's first entry, which pushes one word of the GOT and jumps
/// through the next. The resolver takes two words off the stack before it goes to the callee.
fn enters_resolver(reader: &mut Reader, address: u64, jump: &Instruction) -> bool {
    const PUSH_LENGTH: u8 = 6;
    let [Effect::Load { from: slot, .. }] = jump.effects[..] else {
        return false;
    };
    let word = reader.code.set.word.into();
    let pushed = Sum {
        offset: slot.offset.wrapping_sub(word),
        ..slot
    };
    reader.code.instruction(address.wrapping_sub(PUSH_LENGTH.into())).is_some_and(|push| {
        push.length == PUSH_LENGTH
            && matches!(push.effects[..], [Effect::Load { from, .. }, Effect::Store { .. }, _] if from == pushed)
    })
}

/// Whether a branch closes a loop, with no other branch in it, that moves the stack pointer.
fn loop_moves_stack(reader: &mut Reader, start: u64, branch: u64) -> bool {
    if branch.wrapping_sub(start) > SHORT_LOOP {
        return false;
    }
    let mut body = Path::new(reader.code.set, start);
    let sp = body.machine.sp();
    while body.at < branch {
        match reader.code.instruction(body.at) {
            Some(next) if matches!(next.flow, Flow::Next | Flow::Idle) => body.execute(&next),
            _ => return false,
        };
    }
    body.machine.sp().minus(sp).is_some_and(|change| change < 0)
}
