//! Makes sure that a walk ends, whatever the stack and the rules say.
//!
//! A regular step moves up the C stack or a Haskell one, past the return address that it read, so
//! readable memory bounds their number. The others, such as those onto another stack, are counted and watched for
//! a cycle by Brent's method.

use super::frame::{Frame, Position, RegisterLocation};
use crate::arch::Arch;

/// Far more stack segments and nested signals than a sound thread has.
const MOST_IRREGULAR_STEPS: u32 = 1 << 16;
/// Some calling conventions keep the return address a little way into the caller's frame.
const LINKAGE_AREA: u64 = 256;

#[derive(Clone, Copy, Default)]
pub struct Progress {
    irregular_steps: u32,
    checkpoint: Option<Position>,
}

impl Progress {
    /// Records a step, and returns whether the walk may take it.
    pub fn allows<A: Arch>(&mut self, from: Position, caller: &Frame<A>) -> bool {
        let to = caller.position();
        let passed = from.sp..to.sp.saturating_add(LINKAGE_AREA);
        let has_read_address = matches!(caller.home(A::IP), RegisterLocation::Memory(address) if passed.contains(&address));
        let is_on_haskell_stack = caller.haskell_stack_end != 0;
        if has_read_address && to.sp > from.sp || is_on_haskell_stack && to.fp > from.fp {
            return true;
        }
        let is_stuck = to.ip == from.ip
            && (to.sp == from.sp && !is_on_haskell_stack
                || !matches!(caller.home(A::IP), RegisterLocation::Memory(_)));
        if is_stuck || self.checkpoint == Some(to) || self.irregular_steps == MOST_IRREGULAR_STEPS {
            return false;
        }
        self.irregular_steps += 1;
        if self.irregular_steps.is_power_of_two() {
            self.checkpoint = Some(to);
        }
        true
    }
}
