//! Register states: rules that a client stores and later applies itself.

use super::abi::{BAD_FRAME, INVALID, NO_INFO, Word};
use super::cursor::{CursorPointer, UnwCursor, step_in};
use super::processor::STATE_BYTES;
use core::ffi::{c_int, c_void};
use outwards::internals::arch::Host;
use outwards::internals::unwind::dwarf::{FoundFde, with_entry};
use outwards::internals::unwind::rule::Rule;

/// Begins a state. A stored rule follows.
const HAS_RULE: u8 = 0xa5;
/// Begins the state of a rule that is too large to store, or in doubt. Applying it looks the rule up again.
const LOOK_UP: u8 = 0x5a;

#[repr(C, align(8))]
struct RegisterState([u8; STATE_BYTES]);

type Callback = unsafe extern "C" fn(*mut c_void, *mut RegisterState, usize, Word, Word) -> c_int;

/// Gives `visit` each interval of an entry until it fails, and returns its last code.
fn visit_states(entry: &FoundFde, visit: impl Fn(&mut RegisterState, u64, u64) -> c_int) -> c_int {
    let mut code = 0;
    let whole = entry.each_rule(&mut |rule, range| {
        let mut state = RegisterState([0; _]);
        let is_blank = entry.is_blank(&range);
        let stored = rule.store(&mut state.0[1..]).filter(|()| !is_blank);
        state.0[0] = stored.map_or(LOOK_UP, |()| HAS_RULE);
        code = visit(&mut state, range.start, range.end);
        code >= 0
    });
    whole.map_or(BAD_FRAME, |()| code)
}

impl UnwCursor {
    fn apply(&mut self, state: &[u8; STATE_BYTES]) -> c_int {
        match state {
            [HAS_RULE, stored @ ..] => self.apply_stored(stored),
            [LOOK_UP, ..] => self.advance(&step_in),
            _ => INVALID,
        }
    }

    /// Apart, so that its rule and a step's never take stack together.
    #[inline(never)]
    fn apply_stored(&mut self, stored: &[u8]) -> c_int {
        let mut rule = Rule::blank();
        match rule.load(stored) {
            Some(()) => self.advance(&|cursor, space| cursor.apply(space, &rule)),
            None => INVALID,
        }
    }

    /// # Safety
    /// `callback` must be safe to call with `token`.
    unsafe fn iterate_states(&mut self, callback: Callback, token: *mut c_void) -> c_int {
        // SAFETY: the caller's promise.
        let visit = |state: &mut RegisterState, start, end| unsafe {
            callback(token, state, STATE_BYTES, start as Word, end as Word)
        };
        let found = self.with_space(|cursor, space| {
            let address = cursor.position().instruction();
            with_entry::<Host, _>(space, address, |entry| Some(visit_states(entry, visit)))
        });
        found.unwrap_or(NO_INFO)
    }
}

export! {
    ["_U", "_UL"] fn reg_states_iterate(
        cursor: CursorPointer,
        callback: Option<Callback>,
        token: *mut c_void,
    ) -> c_int {
        // The copy leaves the client's cursor free for the callback to use.
        let (Some(&mut mut walk), Some(callback)) = (cursor.get(), callback) else {
            return INVALID;
        };
        // SAFETY: the client gives a function that takes this token.
        unsafe { walk.iterate_states(callback, token) }
    }
}

export! {
    ["_U", "_UL"] fn apply_reg_state(cursor: CursorPointer, state: Option<&[u8; STATE_BYTES]>) -> c_int {
        state.map_or(INVALID, |state| cursor.with(|walk| walk.apply(state)))
    }
}
