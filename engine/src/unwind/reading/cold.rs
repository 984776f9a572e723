//! Code that never returns and lies apart from its function, read from the branch that leads to it.
//!
//! GCC moves a call of `abort` to a cold section, which linkers put before the other code. The
//! branch to it ends in a 32-bit distance, and that is rare enough to be found by its bytes.

use super::inferred_rule::InferredRule;
use super::machine::Machine;
use super::path::Path;
use super::search::Goal;
use super::value::{Base, Value};
use super::{Confidence, Reader, lead_in};
use crate::arch::effect::{Flow, Target};

/// How much code after the address is searched, in bytes.
const REACH: u64 = 4 << 20;
/// The branch lands at most this many bytes before the address.
const LONGEST_BLOCK: u64 = 256;

pub fn read(reader: &mut Reader, address: u64, in_call: bool) -> Option<InferredRule> {
    let set = reader.code.set;
    let (branch, block) = nearest_branch(reader, address, address.checked_sub(in_call.into())?)?;
    let machine = run_block(reader, block, address, in_call)?;
    let (mut inferred, Confidence::Sound | Confidence::Certain) = reader.forwards(branch, false)?
    else {
        return None;
    };
    // The rule speaks of the registers at the branch, and the block may have changed them.
    let moved = |register| {
        machine
            .get(register)
            .minus(Value::of(Base::Register(register)))
    };
    let restate = |value: &mut Value| {
        match &mut value.base {
            Base::Register(register) => value.offset = value.offset.wrapping_sub(moved(*register)?),
            Base::Word { register, at } | Base::WordOfWord { register, at, .. } => {
                *at = at.checked_sub(moved(*register)?.try_into().ok()?)?;
            }
            _ => return None,
        }
        Some(())
    };
    restate(&mut inferred.cfa)?;
    restate(&mut inferred.return_address)?;
    InferredRule::new(set, inferred.cfa, inferred.return_address, |wanted| {
        let mut value = inferred.register(wanted)?;
        restate(&mut value).map(|()| value)
    })
}

/// The branch, after `address`, that lands closest before `last`, and where it lands.
fn nearest_branch(reader: &mut Reader, address: u64, last: u64) -> Option<(u64, u64)> {
    let mut best: Option<(u64, u64)> = None;
    let mut chunk = [0; 4096];
    let mut start = address;
    while start - address < REACH {
        let count = reader.code.copy(start, &mut chunk);
        for (end, distance) in (start.checked_add(4)?..).zip(chunk[..count].array_windows()) {
            let lands = end.wrapping_add_signed(i32::from_le_bytes(*distance).into());
            if last.wrapping_sub(lands) < LONGEST_BLOCK
                && best.is_none_or(|(_, block)| lands > block)
            {
                best = branch_ending_at(reader, end, lands)
                    .map(|branch| (branch, lands))
                    .or(best);
            }
        }
        // A short read is the end of the segment.
        if count < chunk.len() {
            break;
        }
        start = start.checked_add(count as u64 - 3)?;
    }
    best
}

fn branch_ending_at(reader: &mut Reader, end: u64, target: u64) -> Option<u64> {
    let start = lead_in::before(&mut reader.code, end, lead_in::LONG).last?;
    match reader.code.instruction(start)?.flow {
        Flow::Branch(to, _) | Flow::Jump(Target::Address(to)) if to == target => Some(start),
        _ => None,
    }
}

/// Fails unless the code falls through from `block` to `address`.
fn run_block(reader: &mut Reader, block: u64, address: u64, in_call: bool) -> Option<Machine> {
    let mut path = Path::new(reader.code.set, block);
    while path.at < address {
        let instruction = reader.code.instruction(path.at)?;
        path.execute(&instruction);
        match instruction.flow {
            Flow::Next | Flow::Idle | Flow::Branch(..) => {}
            Flow::Call(_) if in_call && path.at == address => {}
            Flow::Call(target) => {
                let callee = reader.destination(&path.machine, target);
                reader.come_back(&mut path, callee, Goal::Instruction(address))?;
            }
            _ => return None,
        }
    }
    (path.at == address).then_some(path.machine)
}
