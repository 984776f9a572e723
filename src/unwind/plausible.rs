//! Judges a caller that an inferred rule gave.

use super::Position;
use crate::arch::Arch;
use crate::space::Space;

pub fn is_caller<A: Arch>(space: &mut dyn Space, callee: Position, caller: Position) -> bool {
    let is_code = match space.loaded_module(caller.instruction()) {
        Some(module) => module.has_code_at(caller.instruction()),
        None => space.read_code(caller.instruction(), &mut [0]) == 1,
    };
    is_code && caller.sp > callee.sp && caller.sp.is_multiple_of(A::WORD.into())
}
