//! Haskell code that is suspended in a safe foreign call.
//!
//! The collector may move its stack meanwhile, which leaves `Sp` and `SpLim` stale. The runtime finds
//! the stack again through the C thread's `Task`, which it is handed back after the call. The task has
//! an `InCall` for each time that the thread has entered Haskell, and that has the Haskell thread.

use super::abi::{Abi, SPILL_AREA, WORD};
use super::machine::Machine;
use super::run_frame::RunFrame;
use super::stack::Chunk;
use crate::arch::effect::Flow;
use crate::arch::{Arch, slots_in};
use crate::space::{Space, read_word};
use crate::unwind::Frame;

/// From a return address to the instruction that takes the result of `resumeThread`.
const LONGEST_RESUMPTION: usize = 40;
/// Stands for a call's result.
const RESULT: u64 = 0xdead << 48;

/// A `Task` has its innermost `InCall` among this many words, after a mutex and a condition.
const TASK_WORDS: u64 = 32;
// The words of an `InCall`.
const SUSPENDED_THREAD: u64 = 1;
const RESULT_PLACE: u64 = 4;
const TASK: u64 = 5;
const OUTER: u64 = 6;
/// C code that calls Haskell has its result's place within this many bytes of `StgRun`'s frame.
const CALLER_REACH: u64 = SPILL_AREA + 4096;
/// Each level of callback takes over 16 KiB of the C stack.
const MOST_LEVELS: usize = 1 << 12;

pub struct SafeCall {
    /// What `resumeThread` will be given, if that is known.
    task: Option<u64>,
}

impl SafeCall {
    /// The call that the frame is in: it goes on to one whose result becomes `BaseReg`.
    #[inline(never)]
    pub fn at<A: Arch>(space: &mut dyn Space, frame: &Frame<A>) -> Option<Self> {
        let abi = Abi::of::<A>()?;
        let mut machine = Machine::new(A::INSTRUCTIONS?, frame.position().ip);
        for slot in slots_in(A::PRESERVED).chain([A::SP]) {
            machine.put(slot, frame.registers.get(slot));
        }
        let mut task = None;
        machine.put(machine.set.result, (!frame.is_exact).then_some(RESULT));
        for _ in 0..LONGEST_RESUMPTION {
            match machine.step(space, &mut |_, _| {})? {
                _ if machine.get(abi.base) == Some(RESULT) => return Some(Self { task }),
                Flow::Call(_) => {
                    task = machine.get(abi.argument).filter(|&it| it != RESULT);
                    machine.put(abi.argument, None);
                    machine.put(machine.set.result, Some(RESULT));
                }
                Flow::Next | Flow::Idle => {}
                _ => break,
            }
        }
        None
    }

    /// The innermost chunk of the stack as it is now, and the frame at its top.
    #[inline(never)]
    pub fn stack<A: Arch>(&self, space: &mut dyn Space, run: RunFrame) -> Option<(Chunk, u64)> {
        // Within `resumeThread` the argument is gone, but the scheduler has the task at hand too.
        let innermost = match self.task {
            Some(task) => innermost_call::<A>(space, task),
            None => run.saved_words().find_map(|slot| {
                let task = read_word::<A>(space, slot)?;
                innermost_call::<A>(space, task)
            }),
        };
        let own = call_through::<A>(space, innermost?, run)?;
        let thread = field::<A>(space, own, SUSPENDED_THREAD)?;
        Chunk::of_thread(space, thread)
    }
}

fn field<A: Arch>(space: &mut dyn Space, record: u64, index: u64) -> Option<u64> {
    let is_pointer = record >= 4096 && record.is_multiple_of(WORD);
    read_word::<A>(
        space,
        record.checked_add(index * WORD).filter(|_| is_pointer)?,
    )
}

fn innermost_call<A: Arch>(space: &mut dyn Space, task: u64) -> Option<u64> {
    field::<A>(space, task, 0)?;
    (0..TASK_WORDS).find_map(|index| {
        let call = field::<A>(space, task, index)?;
        (field::<A>(space, call, TASK)? == task).then_some(call)
    })
}

/// The `InCall` that runs in this frame. A callback's result goes to a place just above the frame.
/// The main thread and the runtime's workers want none.
fn call_through<A: Arch>(space: &mut dyn Space, innermost: u64, run: RunFrame) -> Option<u64> {
    let (mut call, mut without_result, mut doubts) = (innermost, None, 0);
    for _ in 0..MOST_LEVELS {
        if call == 0 {
            return without_result.filter(|_| doubts == 1);
        }
        let place = field::<A>(space, call, RESULT_PLACE)?;
        if field::<A>(space, call, SUSPENDED_THREAD)? != 0 {
            match place.checked_sub(run.sp) {
                Some(..CALLER_REACH) => return Some(call),
                // This and all further ones are further out.
                Some(_) => return without_result.filter(|_| doubts == 1),
                None if place == 0 => (without_result, doubts) = (Some(call), doubts + 1),
                None => {}
            }
        }
        call = field::<A>(space, call, OUTER)?;
    }
    None
}
