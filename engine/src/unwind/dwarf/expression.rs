//! DWARF expressions in unwind rules, evaluated by gimli without allocating.

use crate::arch::{Arch, Dialect, Registers};
use crate::elf::frames::{Bytes, bytes_of};
use crate::space::{Space, read_number};
use crate::unwind::End;
use crate::unwind::rule::{Base, RegisterRule};
use gimli::{Encoding, Evaluation, EvaluationResult, Expression, Operation, Piece, Value};

/// Expressions can loop.
const MOST_OPERATIONS: u32 = 10_000;
/// What one that does takes from the walk's budget.
const LOOP_COST: u32 = 2048;

struct FixedStorage;

impl<'a> gimli::EvaluationStorage<Bytes<'a>> for FixedStorage {
    type Stack = [Value; 32];
    type ExpressionStack = [(Bytes<'a>, Bytes<'a>); 0];
    type Result = [Piece<Bytes<'a>>; 1];
}

const fn encoding(dialect: &Dialect) -> Encoding {
    Encoding {
        address_size: dialect.word,
        format: gimli::Format::Dwarf32,
        version: 4,
    }
}

/// The same recovery without its expression, if that is just `register + offset` or a load of it.
pub(super) fn simplify(
    bytes: &[u8],
    recovery: RegisterRule,
    dialect: &Dialect,
) -> Option<RegisterRule> {
    let mut operations = Expression(bytes_of(bytes, dialect)).operations(encoding(dialect));
    let Operation::RegisterOffset {
        register, offset, ..
    } = operations.next().ok()??
    else {
        return None;
    };
    let load = match operations.next().ok()? {
        None => recovery.load,
        Some(Operation::Deref {
            size, space: false, ..
        }) if size == dialect.word && !recovery.load => true,
        Some(_) => return None,
    };
    let base = Base::Register(dialect.slot(register)?);
    operations.next().ok()?.is_none().then_some(RegisterRule {
        slot: recovery.slot,
        base,
        load,
        offset: offset.try_into().ok()?,
    })
}

/// The value on top of the stack at the end. A register's expression starts with the CFA there.
#[inline(never)]
pub fn evaluate<A: Arch>(
    bytes: &[u8],
    cfa: Option<u64>,
    registers: &Registers<A>,
    space: &mut dyn Space,
) -> Result<u64, End> {
    // Without a loop, no more operations run than there are bytes.
    let mut most_operations = bytes.len() as u32 + 1;
    loop {
        match run::<A>(bytes, cfa, registers, space, most_operations) {
            Err(End::NoProgress)
                if most_operations < MOST_OPERATIONS && space.budget().left() > 0 =>
            {
                space.spend(LOOP_COST);
                most_operations = MOST_OPERATIONS;
            }
            Err(End::NoProgress) => return Err(End::NoRule),
            result => return result,
        }
    }
}

/// Fails with [`End::NoProgress`] if it takes too many operations.
#[inline(always)]
fn run<A: Arch>(
    bytes: &[u8],
    cfa: Option<u64>,
    registers: &Registers<A>,
    space: &mut dyn Space,
    most_operations: u32,
) -> Result<u64, End> {
    let mut evaluation =
        Evaluation::<_, FixedStorage>::new_in(bytes_of(bytes, A::DIALECT), encoding(A::DIALECT));
    evaluation.set_max_iterations(most_operations);
    if let Some(cfa) = cfa {
        evaluation.set_initial_value(cfa);
    }
    let register_value = |register: gimli::Register| {
        A::slot(register.0)
            .and_then(|slot| registers.get(slot))
            .ok_or(End::UnknownRegister)
    };
    let mut state = evaluation.evaluate();
    loop {
        let request = state.map_err(|error| match error {
            gimli::Error::TooManyIterations => End::NoProgress,
            _ => End::NoRule,
        })?;
        state = match request {
            EvaluationResult::Complete => break,
            EvaluationResult::RequiresMemory { address, size, .. } => {
                let value = read_number::<A>(space, address, size).ok_or(End::Unreadable)?;
                evaluation.resume_with_memory(Value::Generic(value))
            }
            EvaluationResult::RequiresRegister { register, .. } => {
                evaluation.resume_with_register(Value::Generic(register_value(register)?))
            }
            EvaluationResult::RequiresRelocatedAddress(address) => {
                evaluation.resume_with_relocated_address(address)
            }
            _ => return Err(End::NoRule),
        };
    }
    match evaluation.as_result() {
        [
            Piece {
                location: gimli::Location::Address { address },
                ..
            },
        ] => Ok(*address),
        // Not valid in call-frame information, but libgcc takes it for the register's value.
        [
            Piece {
                location: gimli::Location::Register { register },
                ..
            },
        ] => register_value(*register),
        _ => Err(End::NoRule),
    }
}
