//! Code that never returns, read from its function's entry.
//!
//! An entry follows an instruction that does not fall through. So do many blocks within a
//! function, but only from a true entry is the stack at each call as the ABI wants it.

use super::inferred_rule::InferredRule;
use super::machine::Machine;
use super::path::Path;
use super::search::{Arrival, Goal, Search};
use super::value::{Base, Value};
use super::{Effort, Reader, lead_in};
use crate::arch::effect::{Effect, Flow, Instruction, InstructionSet, Reg};
use crate::sys::private::{Private, Vec};

/// How far back an entry is looked for, in bytes. The nearer range is tried first.
const RANGES: [u64; 2] = [512, 8192];
/// A function's first call or return comes within this many instructions of its entry.
const FIRST_CALL: u32 = 256;

pub fn read(reader: &mut Reader, address: u64, in_call: bool) -> Option<InferredRule> {
    let (mut budget, mut tried_from) = (
        reader.search_limit,
        address.saturating_add((!in_call).into()),
    );
    for range in RANGES
        .into_iter()
        .take(if reader.effort == Effort::Quick { 1 } else { 2 })
    {
        for entry in candidates(reader, address, range)?.into_iter().rev() {
            if entry < tried_from && begins_function(reader, entry, &mut budget) {
                let inferred = read_from(reader, entry, address, in_call, &mut budget);
                if inferred.is_some() {
                    return inferred;
                }
            }
            tried_from = tried_from.min(entry);
        }
    }
    None
}

pub fn read_from(
    reader: &mut Reader,
    entry: u64,
    address: u64,
    in_call: bool,
    budget: &mut u32,
) -> Option<InferredRule> {
    let set = reader.code.set;
    let goal = if in_call {
        Goal::CallBefore(address)
    } else {
        Goal::Instruction(address)
    };
    let mut search = Search::new(goal, *budget);
    search.start(Path::new(set, entry));
    let arrival = search.next_arrival(reader);
    *budget = search.budget;
    infer(set, &arrival?.path.machine).inspect(|_| reader.decisive = entry)
}

/// The addresses, in order, that follow a jump, a return, a trap or a call, and any filling.
fn candidates(reader: &mut Reader, address: u64, range: u64) -> Option<Vec<u64>> {
    let mut at = lead_in::boundary(&mut reader.code, address, range);
    let settled = address.saturating_sub(range - lead_in::SETTLING);
    let (mut found, mut after_end) = (Vec::new_in(Private), true);
    while at <= address {
        let Some(instruction) = reader.code.instruction(at) else {
            break;
        };
        if instruction.flow != Flow::Idle {
            if (after_end || saves_link(reader.code.set, &instruction)) && at >= settled {
                found.push(at);
            }
            after_end = !matches!(
                instruction.flow,
                Flow::Next | Flow::Branch(..) | Flow::MayReturn(_)
            );
        }
        at = at.checked_add(instruction.length.into())?;
    }
    Some(found)
}

/// On Arm constants lie between functions, so an entry is known by its `push {..., lr}`.
fn saves_link(set: &InstructionSet, instruction: &Instruction) -> bool {
    matches!(
        (instruction.effects.first(), set.link),
        (Some(&Effect::Several { registers, is_load: false, .. }), Some(link))
            if u64::from(registers) >> link & 1 != 0
    )
}

/// Whether the first call from `entry` has a proper frame, or the first return has none left.
fn begins_function(reader: &mut Reader, entry: u64, budget: &mut u32) -> bool {
    let set = reader.code.set;
    let allowed = FIRST_CALL.min(*budget);
    let mut search = Search::new(Goal::CallOrReturn, allowed);
    search.start(Path::new(set, entry));
    let first = search.next_arrival(reader);
    *budget -= allowed - search.budget;
    first.is_some_and(
        |Arrival {
             path, returns_to, ..
         }| match returns_to {
            Some(_) => path.machine.sp() == frame_address(set),
            None => check_call(set, &path.machine).is_some(),
        },
    )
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
    // On Arm a function that never returns saves little but the link register.
    let has_saved = match set.link {
        Some(link) => saved(machine, link).is_some(),
        None => set.preserved.iter().all(keeps),
    };
    (framed && has_saved).then_some(())
}

/// The caller's stack pointer, for a machine that started at a function's entry.
pub fn frame_address(set: &InstructionSet) -> Value {
    initial(set.stack_pointer).plus(if set.link.is_none() {
        set.word.into()
    } else {
        0
    })
}

fn infer(set: &'static InstructionSet, machine: &Machine) -> Option<InferredRule> {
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
    InferredRule::new(set, initial(register).plus(size), returns_to, find)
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
