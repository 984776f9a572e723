//! Takes frames from a memo for as long as the stack confirms them. It reads only words that the
//! steps themselves would read.

use super::{Check, MOST_FRAMES, MOST_RUNS, Memo, MemoFrame, word_at};
use crate::arch::Arch;
use crate::space::Space;
use crate::unwind::TraceEntry;
use crate::unwind::short::Packed;
use crate::unwind::tuned::{LoopState, Stack};
use core::hint::cold_path;
use core::mem::MaybeUninit;

impl Memo {
    /// Stores the frames from `state` on that are as they were from `first` on, and moves past
    /// them. If no run goes beyond the next, returns its rule. The stack must be in place and hold
    /// the stack pointer, and the address must be a return address.
    #[inline(always)]
    pub fn replay<A: Arch, T: TraceEntry>(
        &mut self,
        first: usize,
        space: &mut impl Space,
        stack: Stack,
        state: &mut LoopState,
        into: &mut [MaybeUninit<T>],
    ) -> Option<Packed> {
        let frame = self.frame(first);
        let run = &self.runs[usize::from(frame.run) % MOST_RUNS];
        if first >= self.length
            || frame.ip != state.ip
            || frame.sp != state.sp
            || frame.needs_fp && frame.fp != state.fp
            || run.last_sp > stack.highest_sp::<A>()
        {
            cold_path();
            return None;
        }
        if frame.needs_keys {
            // Only a module that has a frame on the stack is sure to stay while it is checked.
            if run.keys.contains(state.instruction()) {
                space.key(state.instruction());
            }
            if !run.keys.is_same_as(&space.checked_keys()) {
                return None;
            }
        }

        let (mut limit, mut last_rule) = (run.last, run.last_rule);
        let room = into.get_mut(state.count..)?;
        let mut displaced = None;
        if limit - first > room.len() {
            cold_path();
            (limit, last_rule) = ((first + room.len()) % MOST_FRAMES, None);
            displaced = Some(core::mem::replace(&mut self.checks[0][limit], Check::END));
        }
        // SAFETY: the steps read from the first frame's stack pointer up to the reach of the last's,
        // and the stack holds both.
        let reached = unsafe { self.confirm::<A, T>(stack, first, room.as_mut_ptr().cast()) };
        if let Some(check) = displaced {
            cold_path();
            self.checks[0][limit % MOST_FRAMES] = check;
        }

        let frame = self.frame(reached);
        let fp_read_at = usize::from(frame.fp_read_at);
        if fp_read_at > first {
            // SAFETY: one of those steps reads it.
            state.fp = unsafe { word_at::<A>(self.frame(fp_read_at).fp_place()) };
        }
        (state.ip, state.sp) = (frame.ip, frame.sp);
        state.count += reached - first;
        last_rule.filter(|_| reached == limit)
    }

    #[inline(always)]
    fn frame(&self, index: usize) -> &MemoFrame {
        &self.frames[index % MOST_FRAMES]
    }

    /// Stores each frame whose step finds the expected words, and returns the index of the next.
    ///
    /// # Safety
    /// The frames from `first` up to the next [`Check::END`] must have readable places, and room at
    /// `into`.
    #[inline(always)]
    unsafe fn confirm<A: Arch, T: TraceEntry>(
        &self,
        stack: Stack,
        first: usize,
        mut into: *mut T,
    ) -> usize {
        // SAFETY: the caller's promise.
        unsafe {
            let checks = self.checks.as_flattened().as_ptr();
            let index_of = |check: *const Check| check.offset_from_unsigned(checks);
            let mut ip = self.frame(first).ip;
            let mut store = |next: &mut *const Check, word: u64| {
                into.write(T::returning(ip, self.frame(index_of(*next)).sp));
                ip = stack.return_address::<A>(word);
                (*next, into) = (next.add(1), into.add(1));
            };
            let mut next = checks.add(first);
            loop {
                'plain: loop {
                    // The compiler unrolls this.
                    for _ in 0..4 {
                        let returns = *next;
                        if !returns.holds::<A>() {
                            break 'plain;
                        }
                        store(&mut next, returns.word);
                    }
                }
                if (*next).place != Check::PAIR.place {
                    return index_of(next);
                }
                while (*next).place == Check::PAIR.place {
                    let (returns, fp) = (*next.add(MOST_FRAMES), *next.add(2 * MOST_FRAMES));
                    if !(returns.holds::<A>() && fp.holds::<A>()) {
                        return index_of(next);
                    }
                    store(&mut next, returns.word);
                }
            }
        }
    }
}
