//! Reading as the walker sees it: a source of rules, and a check on return addresses.

use super::code::call_before;
use super::machine::{self, Value};
use super::recipe::Recipe;
use super::{Effort, Reader};
use crate::arch::{Arch, Slot};
use crate::space::Space;
use crate::unwind::rule::{Base, Kind, Recovery, Rule, Source};

/// Writes the rule for the instruction at `address`, or, if `in_call`, for the call that returns
/// to it. Allocates, and needs the side stack.
pub fn rule_for<A: Arch>(
    space: &mut (impl Space + ?Sized),
    address: u64,
    in_call: bool,
    rule: &mut Rule,
) -> Option<()> {
    let set = A::INSTRUCTIONS?;
    let read = &mut |at, into: &mut [u8]| space.read_code(at, into);
    let recipe = Reader::new(set, read, Effort::Thorough).read(address, in_call)?;
    describe(&recipe, set.preserved, A::IP, rule)
}

/// Whether a call instruction ends at `address`. `None` if this processor's cannot be read.
pub fn follows_call<A: Arch>(space: &mut (impl Space + ?Sized), address: u64) -> Option<bool> {
    let read = &mut |at, into: &mut [u8]| space.read_code(at, into);
    Some(call_before(A::INSTRUCTIONS?, read, address, |_| true).is_some())
}

fn describe(recipe: &Recipe, preserved: &[Slot], ip: Slot, rule: &mut Rule) -> Option<()> {
    rule.reset(Kind::Call, Source::Instructions, ip);
    let offset = i32::try_from(recipe.cfa.offset).ok()?;
    rule.head.cfa = match recipe.cfa.base {
        machine::Base::Register(register) => Recovery::value(0, Base::Register(register), offset),
        machine::Base::Word { register, at } => {
            // `*(register + at) + offset`
            let code = &mut rule.expressions;
            code.extend([gimli::DW_OP_breg0.0 + register, 0, gimli::DW_OP_const4s.0]);
            code.extend(at.to_le_bytes());
            code.extend([
                gimli::DW_OP_plus.0,
                gimli::DW_OP_deref.0,
                gimli::DW_OP_const4s.0,
            ]);
            code.extend(offset.to_le_bytes());
            code.push(gimli::DW_OP_plus.0);
            Recovery::value(0, Base::Expression(code.len() as u8), 0)
        }
        _ => return None,
    };
    rule.set(recovery(ip, recipe.return_address, recipe.cfa)?)?;
    for &slot in preserved {
        let found = recipe
            .register(slot)
            .and_then(|value| recovery(slot, value, recipe.cfa));
        if found != Some(Recovery::value(slot, Base::Register(slot), 0)) {
            rule.set(found.unwrap_or(Recovery::unknown(slot)))?;
        }
    }
    Some(())
}

fn recovery(slot: Slot, value: Value, cfa: Value) -> Option<Recovery> {
    if let machine::Base::Register(register) = value.base {
        return Some(Recovery::value(slot, Base::Register(register), 0));
    }
    let address = value.origin()?;
    let (base, offset) = match (address.minus(cfa), address.base) {
        (Some(offset), _) => (Base::Cfa, offset),
        (None, machine::Base::Register(register)) => (Base::Register(register), address.offset),
        _ => return None,
    };
    Some(Recovery::stored(slot, base, offset.try_into().ok()?))
}
