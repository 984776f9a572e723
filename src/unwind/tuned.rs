//! The tuned loop: short steps for as long as their rules are cached and their stack is at hand.
//!
//! What limits it is the chain of loads from one frame to the next. Through the table that is
//! stack pointer, return address, hash, word, stack pointer. So a word is first looked for in a
//! [`Memo`] by the frame's depth, which takes no part in the chain, and then by its stack pointer,
//! which halves it.

use super::cache::words::{Memo, Table, Word};
use super::short::{Packed, below, lowest_read};
use super::{Position, TraceEntry};
use crate::arch::Arch;
use crate::space::{Key, KeyRange, Window};
use core::hint::{cold_path, select_unpredictable};
use core::mem::MaybeUninit;

/// What a run of short steps needs. None of it changes on the way.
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

/// A [`Position`] with the key of its rule.
#[derive(Clone, Copy)]
struct State {
    ip: u64,
    sp: u64,
    fp: u64,
    key: Key,
}

impl Run {
    /// Stores frames as return addresses, moves `position` past them, and returns how many.
    #[inline(always)]
    pub fn take<A: Arch, T: TraceEntry>(
        &self,
        position: &mut Position,
        into: &mut [MaybeUninit<T>],
    ) -> (usize, Stop) {
        if !self.window.holds(position.sp, reach::<A>()) {
            (0, Stop::Other)
        } else if self.keys.is_only_permanent() && self.window.is_in_place() {
            self.take_as::<A, T, true>(position, into)
        } else {
            self.take_as::<A, T, false>(position, into)
        }
    }

    /// `PLAIN` is the commonest case, where addresses are their own keys and the stack is our own.
    #[inline(never)]
    fn take_as<A: Arch, T: TraceEntry, const PLAIN: bool>(
        &self,
        position: &mut Position,
        into: &mut [MaybeUninit<T>],
    ) -> (usize, Stop) {
        let keys = if PLAIN {
            KeyRange::PERMANENT
        } else {
            self.keys
        };
        let window = if PLAIN {
            self.window.in_place()
        } else {
            self.window
        };
        let Position {
            ip,
            sp,
            fp,
            is_exact,
        } = *position;
        let mut state = State {
            ip,
            sp,
            fp,
            key: keys.guess(position.instruction()).exact_if(is_exact),
        };
        let room = into.len().min(self.memo.by_depth.len());
        let (into, by_depth) = (&mut into[..room], &self.memo.by_depth[..room]);
        let mut count = 0;
        let stop = 'run: loop {
            // The stack is as it was at the last trace.
            loop {
                if count >= room {
                    break 'run Stop::Other;
                }
                let word = by_depth[count].get();
                if word.key() != state.key {
                    // Most likely the same frame again, in a module that this walk has yet to check.
                    if word.key().may_be_issued_for(state.ip)
                        && !keys.contains(state.ip.wrapping_sub(1))
                    {
                        break 'run Stop::Miss;
                    }
                    break;
                }
                let Some(caller) = state.caller::<A>(word, &window, &keys, self.address_mask)
                else {
                    break 'run Stop::At(Packed(word.rule()));
                };
                into[count].write(T::return_address(state.ip));
                (state, count) = (caller, count + 1);
            }
            // It differs, until a word is at its old depth again.
            let table = Table::current();
            while count < room {
                let by_place = self.memo.by_stack_pointer(state.sp);
                let mut word = by_place.get();
                if word.key() != state.key {
                    let Some(found) = table.find(state.key) else {
                        break 'run Stop::Miss;
                    };
                    word = found;
                    by_place.set(word);
                }
                if by_depth[count].get() == word {
                    break;
                }
                by_depth[count].set(word);
                let Some(caller) = state.caller::<A>(word, &window, &keys, self.address_mask)
                else {
                    break 'run Stop::At(Packed(word.rule()));
                };
                into[count].write(T::return_address(state.ip));
                (state, count) = (caller, count + 1);
            }
        };
        *position = Position {
            ip: state.ip,
            sp: state.sp,
            fp: state.fp,
            is_exact: is_exact && count == 0,
        };
        (count, stop)
    }
}

/// The bytes above a caller's stack pointer that a step may read.
#[inline(always)]
fn reach<A: Arch>() -> u64 {
    A::WORD.max(A::LINKAGE).into()
}

impl State {
    /// The window must hold the reach of `self.sp`, and then holds that of the caller's.
    #[inline(always)]
    fn caller<A: Arch>(
        self,
        word: Word,
        window: &Window,
        keys: &KeyRange,
        address_mask: u64,
    ) -> Option<Self> {
        let highest_sp = window.end() - reach::<A>();
        let packed = Packed(word.rule());
        let mut base = self.sp;
        if !packed.is_from_sp() {
            cold_path();
            let step = packed.step::<A>()?;
            if lowest_read::<A>(step, self.fp) < self.sp || self.fp >= highest_sp {
                return None;
            }
            base = self.fp;
        }
        let step = packed.step_unchecked::<A>();
        let sp = base + step.size;
        if sp > highest_sp {
            cold_path();
            return None;
        }
        // SAFETY: a packed step reads from `lowest_read`, which is no lower than `self.sp`, up to
        // the reach of the new `sp`. The window holds both ends.
        let (saved_ip, saved_fp) = unsafe {
            (
                window.word_unchecked::<A>(below(sp, step.return_depth)),
                window.word_unchecked::<A>(below(sp, step.fp_depth)),
            )
        };
        let ip = A::code_address(saved_ip & address_mask);
        let fp = select_unpredictable(step.fp_depth != 0, saved_fp, self.fp);
        Some(Self {
            ip,
            sp,
            fp,
            key: keys.guess(ip.wrapping_sub(1)),
        })
    }
}
