//! The tuned loop: short steps for as long as their rules are cached and their stack is at hand.
//!
//! What limits it is the chain of loads from one frame to the next. Through the table that is
//! stack pointer, return address, hash, word, stack pointer. So a word is first looked for in a
//! [`Memo`] by the frame's depth, which takes no part in the chain, and then by its stack pointer,
//! which halves it. Samples have too little in common for that, and go through the table.

use super::cache::words::{Cell, Memo, Table, Word};
use super::short::{Packed, below, lowest_read};
use super::{Position, TraceEntry};
use crate::arch::Arch;
use crate::space::{Key, KeyRange, Space, Window};
use core::hint::{cold_path, select_unpredictable};
use core::mem::MaybeUninit;

/// What a run of short steps needs. None of it changes on the way.
#[derive(Clone, Copy)]
pub struct Run {
    pub window: Window,
    pub keys: KeyRange,
    pub address_mask: u64,
    pub memo: Memo,
}

/// Why a run stopped at a frame.
#[derive(Clone, Copy)]
pub enum Stop {
    /// Its rule was not found under the keys that the run has.
    Miss,
    /// Its rule is not a short step, or leads out of the window.
    At(Packed),
    /// There is no room for it, or its stack pointer is outside the window.
    Other,
}

/// A [`Position`] with the key of its rule, and the number of frames stored before it.
#[derive(Clone, Copy)]
struct State {
    ip: u64,
    sp: u64,
    fp: u64,
    key: Key,
    count: usize,
}

impl State {
    #[inline(always)]
    fn at(position: Position, keys: KeyRange) -> Self {
        Self {
            ip: position.ip,
            sp: position.sp,
            fp: position.fp,
            key: keys
                .guess(position.instruction())
                .exact_if(position.is_exact),
            count: 0,
        }
    }

    /// Moves the `position` at which a run began to here, and returns the number of frames between.
    #[inline(always)]
    fn store(self, position: &mut Position) -> usize {
        (position.ip, position.sp, position.fp) = (self.ip, self.sp, self.fp);
        position.is_exact &= self.count == 0;
        self.count
    }
}

// The loop is compiled once for each of these cases.
/// The stack is our own, and addresses are their own keys.
const PERMANENT: u8 = 0;
/// The stack is our own, and one module that was loaded later has been checked.
const LOCAL: u8 = 1;
const ANY: u8 = 2;

impl Run {
    /// Stores frames as return addresses, moves `position` past them, and returns how many.
    #[inline(always)]
    pub fn take<A: Arch, T: TraceEntry>(
        &self,
        space: &impl Space,
        position: &mut Position,
        into: &mut [MaybeUninit<T>],
    ) -> (usize, Stop) {
        if !self.window.holds(position.sp, reach::<A>()) {
            (0, Stop::Other)
        } else if space.is_sample() {
            self.take_sample::<A, T>(space, position, into)
        } else if !(self.keys.is_local() && self.window.is_in_place()) {
            self.take_apart::<A, T, ANY>(position, into)
        } else if self.keys.is_only_permanent() {
            self.take_as::<A, T, PERMANENT>(position, into)
        } else {
            self.take_apart::<A, T, LOCAL>(position, into)
        }
    }

    #[inline(never)]
    fn take_apart<A: Arch, T: TraceEntry, const CASE: u8>(
        &self,
        position: &mut Position,
        into: &mut [MaybeUninit<T>],
    ) -> (usize, Stop) {
        self.take_as::<A, T, CASE>(position, into)
    }

    #[inline(always)]
    fn take_as<A: Arch, T: TraceEntry, const CASE: u8>(
        &self,
        position: &mut Position,
        into: &mut [MaybeUninit<T>],
    ) -> (usize, Stop) {
        let mut state = State::at(*position, self.keys::<CASE>());
        let room = into.len().min(self.memo.by_depth.len());
        let stop = loop {
            if let Some(stop) = self.follow::<A, T, CASE>(&mut state, &mut into[..room]) {
                break stop;
            }
            // A copy, so that `state` itself can stay in registers.
            let mut searching = state;
            let stop = self.search::<A, T, CASE>(&mut searching, &mut into[..room]);
            state = searching;
            if let Some(stop) = stop {
                break stop;
            }
        };
        (state.store(position), stop)
    }

    /// Looks each word up, and changes its keys as the walk comes to other modules.
    #[inline(always)]
    fn take_sample<A: Arch, T: TraceEntry>(
        mut self,
        space: &impl Space,
        position: &mut Position,
        into: &mut [MaybeUninit<T>],
    ) -> (usize, Stop) {
        let first = position.instruction();
        self.keys = space.recent_keys(first).unwrap_or(self.keys);
        let (table, mut state) = (Table::current(), State::at(*position, self.keys));
        let stop = loop {
            let Some(place) = into.get_mut(state.count) else {
                break Stop::Other;
            };
            let Some(word) = table.find(state.key) else {
                break Stop::Miss;
            };
            if !self.step::<A, T, ANY>(&mut state, word, place) {
                break Stop::At(Packed(word.rule()));
            }
            let address = state.ip.wrapping_sub(1);
            if !self.keys.contains(address) {
                let Some(keys) = space.recent_keys(address) else {
                    break Stop::Miss;
                };
                (self.keys, state.key) = (keys, keys.guess(address));
            }
        };
        (state.store(position), stop)
    }

    /// Steps while the stack is as it was at the last trace. `None` where it differs.
    #[inline(always)]
    fn follow<A: Arch, T: TraceEntry, const CASE: u8>(
        &self,
        state: &mut State,
        into: &mut [MaybeUninit<T>],
    ) -> Option<Stop> {
        let by_depth = &self.memo.by_depth[..into.len()];
        if CASE == LOCAL {
            self.follow_in_and_out::<A, T>(state, into);
        } else {
            self.follow_by::<A, T, CASE>(state, into, |state| Some(state.key));
        }
        // Reading the word again keeps the loop from preparing for each way out.
        let Some(word) = by_depth.get(state.count).map(Cell::get) else {
            return Some(Stop::Other);
        };
        if word.key() == state.key {
            return Some(Stop::At(Packed(word.rule())));
        }
        // Most likely the same frame again, in a module that this walk has yet to check.
        let is_unchecked = word.key().may_be_issued_for(state.ip)
            && !self.keys::<CASE>().contains(state.ip.wrapping_sub(1));
        is_unchecked.then_some(Stop::Miss)
    }

    /// Frames come in runs from one module, so a loop inside the checked one and a loop outside it
    /// are cheaper than choosing a key at each frame.
    #[inline(always)]
    fn follow_in_and_out<A: Arch, T: TraceEntry>(
        &self,
        state: &mut State,
        into: &mut [MaybeUninit<T>],
    ) {
        let keys = self.keys::<LOCAL>();
        let instruction = |state: &State| state.ip.wrapping_sub(1);
        // Only the first frame can be exact, and then its key is not a return address's.
        let first = into.len().min(state.count + 1);
        let mut before = state.count;
        self.follow_by::<A, T, LOCAL>(state, &mut into[..first], |state| Some(state.key));
        while state.count > before {
            before = state.count;
            self.follow_by::<A, T, PERMANENT>(state, into, |state| keys.within(instruction(state)));
            self.follow_by::<A, T, PERMANENT>(state, into, |state| {
                Some(KeyRange::PERMANENT.guess(instruction(state)))
            });
            state.key = keys.guess(instruction(state));
        }
    }

    /// Steps while the word at each depth has the key that `key_of` gives.
    #[inline(always)]
    fn follow_by<A: Arch, T: TraceEntry, const CASE: u8>(
        &self,
        state: &mut State,
        into: &mut [MaybeUninit<T>],
        key_of: impl Fn(&State) -> Option<Key>,
    ) {
        let by_depth = &self.memo.by_depth[..into.len()];
        while state.count < into.len() {
            let word = by_depth[state.count].get();
            let Some(key) = key_of(state) else { break };
            if word.key() != key || !self.step::<A, T, CASE>(state, word, &mut into[state.count]) {
                break;
            }
        }
    }

    /// Steps by looking words up. `None` where one is at its old depth again.
    #[inline(never)]
    fn search<A: Arch, T: TraceEntry, const CASE: u8>(
        &self,
        shared: &mut State,
        into: &mut [MaybeUninit<T>],
    ) -> Option<Stop> {
        let (table, by_depth) = (Table::current(), &self.memo.by_depth[..into.len()]);
        let mut state = *shared;
        let stop = loop {
            let Some(place) = into.get_mut(state.count) else {
                break Some(Stop::Other);
            };
            let by_place = self.memo.by_stack_pointer(state.sp);
            let mut word = by_place.get();
            if word.key() != state.key {
                let Some(found) = table.find(state.key) else {
                    break Some(Stop::Miss);
                };
                word = found;
                by_place.set(word);
            }
            if by_depth[state.count].get() == word {
                break None;
            }
            by_depth[state.count].set(word);
            if !self.step::<A, T, CASE>(&mut state, word, place) {
                break Some(Stop::At(Packed(word.rule())));
            }
        };
        *shared = state;
        stop
    }

    /// Stores a frame and moves to its caller, if `word` is a short step within the window. That
    /// must hold the reach of the stack pointer, and then holds that of the caller's.
    #[inline(always)]
    fn step<A: Arch, T: TraceEntry, const CASE: u8>(
        &self,
        state: &mut State,
        word: Word,
        place: &mut MaybeUninit<T>,
    ) -> bool {
        let highest_sp = self.window.end() - reach::<A>();
        let packed = Packed(word.rule());
        let mut base = state.sp;
        if !packed.is_from_sp() {
            cold_path();
            let is_in_window =
                |step| lowest_read::<A>(step, state.fp) >= state.sp && state.fp < highest_sp;
            if !packed.step::<A>().is_some_and(is_in_window) {
                return false;
            }
            base = state.fp;
        }
        let step = packed.step_unchecked::<A>();
        let sp = base + step.size;
        if sp > highest_sp {
            cold_path();
            return false;
        }
        place.write(T::returning(state.ip, state.sp));
        let window = if CASE != ANY {
            self.window.in_place()
        } else {
            self.window
        };
        // SAFETY: a packed step reads from `lowest_read`, which is no lower than the old `sp`, up
        // to the reach of the new one. The window holds both ends.
        let (saved_ip, saved_fp) = unsafe {
            (
                window.word_unchecked::<A>(below(sp, step.return_depth)),
                window.word_unchecked::<A>(below(sp, step.fp_depth)),
            )
        };
        let ip = A::code_address(if A::SIGNS_RETURN_ADDRESSES {
            saved_ip & self.address_mask
        } else {
            saved_ip
        });
        let fp = select_unpredictable(step.fp_depth != 0, saved_fp, state.fp);
        let key = self.keys::<CASE>().guess(ip.wrapping_sub(1));
        *state = State {
            ip,
            sp,
            fp,
            key,
            count: state.count + 1,
        };
        true
    }

    #[inline(always)]
    fn keys<const CASE: u8>(&self) -> KeyRange {
        match CASE {
            PERMANENT => KeyRange::PERMANENT,
            LOCAL => self.keys.or_permanent(),
            _ => self.keys,
        }
    }
}

/// The bytes above a caller's stack pointer that a step may read.
#[inline(always)]
fn reach<A: Arch>() -> u64 {
    A::WORD.max(A::LINKAGE).into()
}
