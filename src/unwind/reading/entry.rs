//! Code that never returns, read from its function's entry.
//!
//! An entry follows an instruction that does not fall through. So do many blocks within a
//! function, but only from a true entry is the stack at each call as the ABI wants it.

use alloc::vec::Vec;

use super::machine::{Base, Machine, Value};
use super::path::Path;
use super::recipe::Recipe;
use super::search::{Goal, Search};
use super::{Effort, Reader, lead_in};
use crate::arch::effect::{Flow, InstructionSet, Reg, Target};

/// How far back an entry is looked for, in bytes. The nearer range is tried first.
const RANGES: [u64; 2] = [512, 8192];
/// Instructions read to pick an entry, and as many again to go from it to the address.
const BUDGET: u32 = 8192;
/// A function's first call comes within this many instructions of its entry.
const FIRST_CALL: u32 = 256;

pub fn read(reader: &mut Reader, address: u64, in_call: bool) -> Option<Recipe> {
    let (mut budget, mut tried_from) = (BUDGET, address.saturating_add((!in_call).into()));
    for range in RANGES
        .into_iter()
        .take(if reader.effort == Effort::Brief { 1 } else { 2 })
    {
        for entry in candidates(reader, address, range)?.into_iter().rev() {
            if entry < tried_from && begins_function(reader, entry, &mut budget) {
                // Anything further back lies before this function, so it is not ours either.
                return read_from(reader, entry, address, in_call);
            }
            tried_from = tried_from.min(entry);
        }
    }
    None
}

pub fn read_from(reader: &mut Reader, entry: u64, address: u64, in_call: bool) -> Option<Recipe> {
    let set = reader.code.set;
    let goal = if in_call {
        Goal::CallBefore(address)
    } else {
        Goal::Instruction(address)
    };
    let mut search = Search::new(goal, BUDGET);
    search.start(Path::new(set, entry));
    recipe(set, &search.next_arrival(reader)?.path.machine)
}

/// The addresses, in order, that follow a jump, a return, a trap or a call, and any filling.
fn candidates(reader: &mut Reader, address: u64, range: u64) -> Option<Vec<u64>> {
    let mut at = lead_in::boundary(&mut reader.code, address, range);
    let settled = address.saturating_sub(range - lead_in::SETTLING);
    let (mut found, mut after_end) = (Vec::new(), true);
    while at <= address {
        let Some(instruction) = reader.code.instruction(at) else {
            break;
        };
        if instruction.flow != Flow::Idle {
            if after_end && at >= settled {
                found.push(at);
            }
            after_end = !matches!(instruction.flow, Flow::Next | Flow::Branch(..));
        }
        at = at.checked_add(instruction.length.into())?;
    }
    Some(found)
}

/// Whether the code from `entry` builds a frame and makes a call. Branches are not taken, unless
/// the other way returns.
fn begins_function(reader: &mut Reader, entry: u64, budget: &mut u32) -> bool {
    let set = reader.code.set;
    let mut path = Path::new(set, entry);
    let mut other_way = None;
    for _ in 0..FIRST_CALL.min(*budget) {
        *budget -= 1;
        let Some(instruction) = reader.code.instruction(path.at) else {
            break;
        };
        path.execute(&instruction);
        match instruction.flow {
            Flow::Next | Flow::Idle => {}
            Flow::Call(_) => return check_call(set, &path.machine).is_some(),
            Flow::Branch(target, _) if target > path.at => other_way = Some(path.fork(target, 0)),
            Flow::Branch(..) => {}
            Flow::Jump(Target::Address(target)) if target > path.at => {
                path.jump(target);
            }
            _ => match other_way.take() {
                Some(other) => path = other,
                None => break,
            },
        }
    }
    false
}

/// Fails unless a machine that started at a function's entry could be making a call.
pub fn check_call(set: &InstructionSet, machine: &Machine) -> Option<()> {
    let height = |value| frame_address(set).minus(value);
    let framed = match height(machine.sp()) {
        Some(size) => size > 0 && size % i64::from(set.call_alignment) == 0,
        None => height(machine.get(set.frame_pointer)).is_some_and(|size| size > 0),
    };
    let keeps = |&register: &Reg| {
        machine.get(register) == initial(register) || saved(machine, register).is_some()
    };
    let returns = set.link.is_none_or(|link| saved(machine, link).is_some());
    (framed && returns && set.preserved.iter().all(keeps)).then_some(())
}

/// The caller's stack pointer, for a machine that started at a function's entry.
pub fn frame_address(set: &InstructionSet) -> Value {
    initial(set.stack_pointer).plus(if set.link.is_none() {
        set.word.into()
    } else {
        0
    })
}

fn recipe(set: &'static InstructionSet, machine: &Machine) -> Option<Recipe> {
    let (register, size) = [set.stack_pointer, set.frame_pointer]
        .into_iter()
        .find_map(|register| Some((register, frame_address(set).minus(machine.get(register))?)))?;
    let word_at = |address: Value| {
        let at = i32::try_from(address.minus(machine.get(register))?).ok()?;
        Some(Value::of(Base::Word { register, at }))
    };
    let find = |wanted| {
        let unchanged = Some(initial(wanted)).filter(|&value| machine.get(wanted) == value);
        saved(machine, wanted).and_then(word_at).or(unchanged)
    };
    let returns_to = match set.link {
        Some(link) => find(link)?,
        None => word_at(initial(set.stack_pointer))?,
    };
    Recipe::new(set, initial(register).plus(size), returns_to, find)
}

/// The first address at which the register's initial value lies.
fn saved(machine: &Machine, register: Reg) -> Option<Value> {
    machine
        .stores()
        .iter()
        .find(|(_, value)| *value == initial(register))
        .map(|&(at, _)| at)
}

fn initial(register: Reg) -> Value {
    Value::of(Base::Register(register))
}
