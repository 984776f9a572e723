//! Reading as the walker sees it: a source of rules.

use arrayvec::ArrayVec;

use super::code::ReadBytes;
use super::inferred_rule::InferredRule;
use super::value::{self, Value};
use super::{Confidence, Effort, Reader, SHORT_SEARCH, copied, entry, witness};
use crate::arch::{Arch, Slot, slots_in};
use crate::space::Space;
use crate::sys::side_stack;
use crate::unwind::Position;
use crate::unwind::rule::{Base, Kind, MOST_EXPRESSION_BYTES, RegisterRule, Rule, Source};

/// What the move to the side stack takes from a walk's budget.
const SETTING_OUT: u32 = 32;

/// Writes the rule that the instructions give for a position.
#[inline(never)]
pub fn rule_at<A: Arch>(space: &mut dyn Space, at: Position, rule: &mut Rule) -> Option<()> {
    let infer = &mut |reader: &mut Reader| reader.read(at.ip, !at.is_exact);
    read_rule::<A>(space, at, rule, infer)
}

/// Whether a table's rule is that of a function's first instruction.
pub fn is_rule_of_entry<A: Arch>(rule: &Rule) -> bool {
    rule.head.kind == Kind::Call
        && is_cfa_of_entry::<A>(rule.head.cfa)
        && rule.recoveries.len() <= 1
}

#[inline]
pub fn is_cfa_of_entry<A: Arch>(cfa: RegisterRule) -> bool {
    A::INSTRUCTIONS.is_some_and(|set| {
        let size = entry::frame_address(set).offset as i32 + i32::from(A::CFA_BIAS);
        RegisterRule { slot: 0, ..cfa } == RegisterRule::value(0, Base::Register(A::SP), size)
    })
}

/// Checks such a rule from a table that says nothing about its function's body. Hand-written
/// assembly often has one, and pushes registers all the same.
#[inline(never)]
pub fn correct<A: Arch>(space: &mut dyn Space, function: u64, at: Position, rule: &mut Rule) {
    let Some(set) = A::INSTRUCTIONS.filter(|_| at.ip != function) else {
        return;
    };
    let unmoved = entry::frame_address(set);
    read_rule::<A>(space, at, rule, &mut |reader| {
        let (inferred, confidence) = reader.forwards(at.ip, !at.is_exact)?;
        // `longjmp` and its like return through a copy of the address, and their tables are right.
        let is_ordinary = match inferred.return_address.origin() {
            Some(slot) => inferred.cfa.minus(slot).is_some_and(|depth| depth > 0),
            None => set.link.is_some(),
        };
        if !is_ordinary || inferred.cfa == unmoved {
            return None;
        }
        // A function may also drop its caller's frame on the way out.
        let mut limit = reader.search_limit;
        let from_entry = entry::read_from(reader, function, at.ip, !at.is_exact, &mut limit);
        let is_sure = match confidence {
            Confidence::Certain => from_entry.is_none_or(|built| built.cfa != unmoved),
            _ => from_entry.is_some_and(|built| built.cfa == inferred.cfa),
        };
        is_sure.then_some(inferred)
    });
}

/// Makes this the rule of a function's first instruction.
pub fn describe_entry<A: Arch>(rule: &mut Rule) {
    rule.reset(Kind::Call, Source::Instructions, A::IP);
    let (size, return_address) = match A::LINK {
        Some(link) => (
            A::CFA_BIAS.into(),
            RegisterRule::value(A::IP, Base::Register(link), 0),
        ),
        None => (
            A::WORD.into(),
            RegisterRule::stored(A::IP, Base::Register(A::SP), 0),
        ),
    };
    rule.head.cfa = RegisterRule::value(0, Base::Register(A::SP), size);
    rule.set(return_address);
}

/// Replaces `rule` if `job` infers one within the walk's budget.
fn read_rule<A: Arch>(
    space: &mut dyn Space,
    at: Position,
    rule: &mut Rule,
    job: &mut dyn FnMut(&mut Reader) -> Option<InferredRule>,
) -> Option<()> {
    let budget = Some(space.budget()).filter(|budget| budget.left() > 0)?;
    let set = A::instructions(&mut |at, into| space.read_code(at, into), at.ip)?;
    let in_module = space.loaded_module(at.instruction()).is_some();
    let effort = if in_module {
        Effort::Thorough
    } else {
        Effort::Quick
    };
    let allowance = budget.left().div_ceil(effort.price());
    let mut spent = 0;
    let mut on_side_stack = |bytes: ReadBytes| {
        side_stack::run(|| {
            let mut reader = Reader::new(set, bytes, effort);
            reader.code.allowance = allowance;
            if effort == Effort::Quick && budget.is_limited() {
                reader.search_limit = SHORT_SEARCH;
            }
            let inferred = job(&mut reader);
            spent = allowance - reader.code.allowance;
            // What was found with part of the code out of sight may be wrong.
            let mut read = Rule::blank();
            describe::<A>(&inferred.filter(|_| spent < allowance)?, &mut read)?;
            rule.clone_from(&read);
            Some(reader.decisive)
        })?
    };
    let decisive = if space.calls_client() {
        copied::with_copies(space, &mut on_side_stack)
    } else {
        on_side_stack(&mut |address, into| space.read_code(address, into))
    };
    space.spend(SETTING_OUT.saturating_add(spent.saturating_mul(effort.price())));
    rule.head.witness = witness(space, at, decisive?);
    Some(())
}

fn describe<A: Arch>(inferred: &InferredRule, rule: &mut Rule) -> Option<()> {
    rule.reset(Kind::Call, Source::Instructions, A::IP);
    let cfa = inferred.cfa.plus(A::CFA_BIAS.into());
    let offset = i32::try_from(cfa.offset).ok()?;
    rule.head.cfa = match cfa.base {
        value::Base::Register(register) => RegisterRule::value(0, Base::Register(register), offset),
        base => {
            let code = &mut rule.expressions;
            match base {
                value::Base::Word { register, at } => push_value::<A>(code, register, Some(at)),
                value::Base::Raised(amount) => {
                    push_value::<A>(code, A::SP, None);
                    push_value::<A>(code, amount.register, amount.at.map(i32::from));
                    code.push(gimli::DW_OP_plus.0);
                }
                _ => return None,
            }
            push_addition::<A>(code, offset);
            RegisterRule::value(0, Base::Expression(code.len() as u8), 0)
        }
    };
    rule.set(recovery(A::IP, inferred.return_address, cfa)?)?;
    for slot in slots_in(A::PRESERVED | A::PRESERVED_FLOATS) {
        let found = inferred
            .register(slot)
            .and_then(|value| recovery(slot, value, cfa));
        if found != Some(RegisterRule::value(slot, Base::Register(slot), 0)) {
            rule.set(found.unwrap_or(RegisterRule::unknown(slot)))?;
        }
    }
    Some(())
}

fn recovery(slot: Slot, value: Value, cfa: Value) -> Option<RegisterRule> {
    if let value::Base::Register(register) = value.base {
        return Some(RegisterRule::value(slot, Base::Register(register), 0));
    }
    let address = value.origin()?;
    let (base, offset) = match (address.minus(cfa), address.base) {
        (Some(offset), _) => (Base::Cfa, offset),
        (None, value::Base::Register(register)) => (Base::Register(register), address.offset),
        _ => return None,
    };
    Some(RegisterRule::stored(slot, base, offset.try_into().ok()?))
}

type Expression = ArrayVec<u8, MOST_EXPRESSION_BYTES>;

/// `register`, or `*(register + at)`
fn push_value<A: Arch>(code: &mut Expression, register: Slot, at: Option<i32>) {
    code.extend([gimli::DW_OP_breg0.0 + register, 0]);
    if let Some(at) = at {
        push_addition::<A>(code, at);
        code.push(gimli::DW_OP_deref.0);
    }
}

fn push_addition<A: Arch>(code: &mut Expression, number: i32) {
    code.push(gimli::DW_OP_const4s.0);
    code.extend(if A::BIG_ENDIAN {
        number.to_be_bytes()
    } else {
        number.to_le_bytes()
    });
    code.push(gimli::DW_OP_plus.0);
}
