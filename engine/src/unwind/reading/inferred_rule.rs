//! What reading finds out: the caller's registers in terms of this frame's.

use arrayvec::ArrayVec;

use super::search::Arrival;
use super::value::{Base, Operand, Value};
use crate::arch::effect::{InstructionSet, Reg, SCRATCH};

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct InferredRule {
    /// The caller's stack pointer: a register, a word that one points to, or the stack pointer
    /// raised by either, plus an offset.
    pub cfa: Value,
    pub return_address: Value,
    /// Those of the caller's preserved registers that can be found.
    pub registers: ArrayVec<(Reg, Value), { SCRATCH as usize }>,
}

impl InferredRule {
    /// Fails unless the frame and the return address can be found, and lie where a caller's could.
    pub fn new(
        set: &InstructionSet,
        cfa: Value,
        return_address: Value,
        find: impl Fn(Reg) -> Option<Value>,
    ) -> Option<Self> {
        let sp = set.stack_pointer;
        let sound = match cfa.base {
            Base::Register(register) if register == sp => cfa.offset >= 0,
            Base::Register(register) | Base::Raised(Operand { register, .. }) => {
                register != SCRATCH
            }
            // Through any other register, it is the stack of a context that is being resumed.
            Base::Word { register, .. } => register == sp || set.preserved.contains(&register),
            _ => false,
        };
        if !sound || !can_be_found(return_address) {
            return None;
        }
        let found = set
            .preserved
            .iter()
            .filter_map(|&register| Some((register, find(register)?)));
        let registers = found.filter(|&(_, value)| can_be_found(value)).collect();
        Some(Self {
            cfa,
            return_address,
            registers,
        })
    }

    pub fn register(&self, wanted: Reg) -> Option<Value> {
        self.registers
            .iter()
            .find(|(register, _)| *register == wanted)
            .map(|&(_, value)| value)
    }

    pub fn at_return(set: &InstructionSet, arrival: &Arrival) -> Option<Self> {
        let machine = &arrival.path.machine;
        let find = |register| Some(machine.get(register));
        // Code generators' functions release their arguments too, which are part of the caller's frame.
        let (register, word) = (set.frame_pointer, i32::from(set.word));
        let record = [0, word].map(|at| Value::of(Base::Word { register, at }));
        let cfa = if set.link.is_none() && [machine.get(register), arrival.returns_to?] == record {
            Value::of(Base::Register(register)).plus((2 * word).into())
        } else {
            machine.sp()
        };
        Self::new(set, cfa, arrival.returns_to?, find)
    }
}

fn can_be_found(value: Value) -> bool {
    match value.base {
        Base::WordOfRaised { .. } => value.offset == 0,
        Base::Register(register)
        | Base::Word { register, .. }
        | Base::WordOfWord { register, .. } => register != SCRATCH && value.offset == 0,
        _ => false,
    }
}
