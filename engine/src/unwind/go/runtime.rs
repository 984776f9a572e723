//! The runtime's records of goroutines (`g`) and threads (`m`). The fields that are read here have
//! kept their places in every version, and each record is checked by its pointers to the others.

use crate::arch::Arch;
use crate::space::{Space, read_word};
use core::ops::Range;

// In words.
const STACK: u64 = 0;
const THREAD: u64 = 6;
const SAVED_SP: u64 = 7;
const ITSELF: u64 = 9;
/// A thread's first field is its `g0`. The running goroutine is among these.
const RUNNING: Range<u64> = 12..40;

#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Goroutine {
    address: u64,
    thread: u64,
}

fn field<A: Arch>(space: &mut dyn Space, record: u64, index: u64) -> Option<u64> {
    let is_pointer = record >= 4096 && record.is_multiple_of(A::WORD.into());
    let address = record.checked_add(index * u64::from(A::WORD));
    read_word::<A>(space, address.filter(|_| is_pointer)?)
}

impl Goroutine {
    /// The goroutine at an address, if there is one and it has a thread.
    pub fn at<A: Arch>(space: &mut dyn Space, address: u64) -> Option<Self> {
        let thread = field::<A>(space, address, THREAD)?;
        let system = field::<A>(space, thread, 0)?;
        (field::<A>(space, system, THREAD)? == thread).then_some(Self { address, thread })
    }

    /// The `g0` of this one's thread, which stands for the thread's own stack.
    pub fn system<A: Arch>(self, space: &mut dyn Space) -> Option<Self> {
        let address = field::<A>(space, self.thread, 0)?;
        Some(Self { address, ..self })
    }

    /// The program's goroutine that this one's thread is running.
    pub fn running<A: Arch>(self, space: &mut dyn Space) -> Option<Self> {
        let system = self.system::<A>(space)?;
        RUNNING.into_iter().find_map(|index| {
            let address = field::<A>(space, self.thread, index)?;
            let is_goroutine = address != system.address
                && field::<A>(space, address, ITSELF)? == address
                && field::<A>(space, address, THREAD)? == self.thread;
            is_goroutine.then_some(Self { address, ..self })
        })
    }

    pub fn stack<A: Arch>(self, space: &mut dyn Space) -> Option<Range<u64>> {
        Some(field::<A>(space, self.address, STACK)?..field::<A>(space, self.address, STACK + 1)?)
    }

    /// Where the stack pointer was when the thread last left this one's stack.
    pub fn saved_sp<A: Arch>(self, space: &mut dyn Space) -> Option<u64> {
        field::<A>(space, self.address, SAVED_SP)
    }
}
