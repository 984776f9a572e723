//! Puts a run of the tuned loop into a memo.

use super::{Check, INDEX_BITS, MOST_FRAMES, MOST_RUNS, Memo, MemoFrame, Run, hint_for};
use crate::arch::Arch;
use crate::space::KeyRange;
use crate::unwind::short::{Packed, below};
use crate::unwind::tuned::LoopState;
use core::hint::select_unpredictable;
use core::ops::Range;

impl Memo {
    /// Remembers a run from `state` on, of at most `room` steps. `step` gives a frame's rule
    /// under `keys`, if it has one. If the tuned loop would follow that, it also moves to the caller
    /// and gives the return address as it was saved.
    #[inline(always)]
    pub fn record<A: Arch>(
        &mut self,
        keys: KeyRange,
        mut state: LoopState,
        room: usize,
        mut step: impl FnMut(&mut LoopState) -> Option<(Packed, Option<u64>)>,
    ) {
        let (first, number) = (self.length, self.run_count);
        if first >= MOST_FRAMES || number >= MOST_RUNS {
            return;
        }
        let limit = first.saturating_add(room).min(MOST_FRAMES - 1);
        let (mut last, mut fp_read_at, mut fp_depth) = (first, 0, 0);
        let last_rule = loop {
            let frame = &mut self.frames[last % MOST_FRAMES];
            *frame = MemoFrame {
                ip: state.ip,
                sp: state.sp,
                fp: state.fp,
                fp_depth,
                fp_read_at,
                run: number as u8,
                needs_fp: false,
                needs_keys: keys.contains(state.instruction()),
            };
            let (step, word) = match step(&mut state) {
                Some((rule, None)) => break Some(rule),
                Some((rule, Some(word))) if last < limit => (rule.step_unchecked::<A>(), word),
                _ => break None,
            };
            frame.needs_fp = step.from_fp;
            let place = below(state.sp, step.return_depth) as *const u8;
            self.checks[0][last] = Check { place, word };
            (last, fp_depth) = (last + 1, step.fp_depth as i16);
            fp_read_at = select_unpredictable(fp_depth != 0, last as u16, fp_read_at);
        };
        if last > first {
            self.runs[number] = Run {
                last,
                last_sp: self.frames[last % MOST_FRAMES].sp,
                last_rule,
                keys,
            };
            self.pass_needs_inwards(first..last);
            (self.length, self.run_count) = (last + 1, number + 1);
        }
    }

    /// A frame needs what its caller needs, except that the step may read the frame pointer from
    /// the stack. Other saved frame pointers are a function's own data, and may change freely.
    #[inline(never)]
    fn pass_needs_inwards(&mut self, steps: Range<usize>) {
        let [checks, returns, fps] = &mut self.checks;
        checks[steps.end] = Check::END;
        for index in steps.rev() {
            let [frame, caller] = &mut self.frames[index..index + 2] else {
                return;
            };
            let is_read = caller.fp_depth != 0;
            if caller.needs_fp & is_read {
                returns[index] = core::mem::replace(&mut checks[index], Check::PAIR);
                let (place, word) = (caller.fp_place(), caller.fp);
                fps[index] = Check { place, word };
            }
            frame.needs_fp |= caller.needs_fp & !is_read;
            frame.needs_keys |= caller.needs_keys;
            self.hints[hint_for(frame.sp)] = (frame.ip as u32) << INDEX_BITS | index as u32;
        }
    }
}
