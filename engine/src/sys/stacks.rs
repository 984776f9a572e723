//! The bounds of a thread's own stack and of its signal stack, so that reading them takes no
//! system call.

use super::probe::{PAGE, last_gap, page_start};
use super::syscall::{auxiliary, syscall};
use super::thread::ThreadState;
use core::ops::Range;
use core::sync::atomic::Ordering::{Relaxed, SeqCst};
use core::sync::atomic::{AtomicUsize, compiler_fence};

/// A stack pointer further than this below the known stack is taken to be on another.
const LARGEST_GROWTH: u64 = 1 << 30;
/// The kernel maps nothing this close to the top of the first stack. Further down a stack pointer
/// may be on another, and probing towards it would make the first grow.
const KERNEL_STACK_GAP: u64 = 64 << 20;
/// A stack pointer this close to the known stack has all pages between probed at once.
const NEAR: u64 = 64 * PAGE;
/// Towards any other, so much is probed for each page that a walk reads.
const STRIDE: u64 = 16 * PAGE;

/// `pthread_self` of the thread that the kernel started, or 0 if another one loaded the library.
static FIRST_THREAD: AtomicUsize = AtomicUsize::new(0);

/// Called at load. After a `fork` the ids no longer tell which thread has the kernel's stack.
pub fn note_first_thread() {
    if is_group_leader() {
        FIRST_THREAD.store(own_handle(), Relaxed);
    }
}

fn is_group_leader() -> bool {
    // SAFETY: neither call has arguments.
    unsafe { syscall(libc::SYS_gettid, []) == syscall(libc::SYS_getpid, []) }
}

fn own_handle() -> usize {
    // SAFETY: the call has no precondition.
    unsafe { libc::pthread_self() as usize }
}

/// An address just above all frames of the calling thread. The C library keeps a thread's
/// descriptor at the top of its stack, and the kernel its random bytes at the top of the first.
fn anchor() -> usize {
    let is_first = match FIRST_THREAD.load(Relaxed) {
        0 => is_group_leader(),
        first => first == own_handle(),
    };
    if is_first {
        auxiliary(libc::AT_RANDOM)
    } else {
        own_handle()
    }
}

#[inline(always)]
fn live_stack_pointer() -> u64 {
    let marker = core::mem::MaybeUninit::<u8>::uninit();
    marker.as_ptr() as u64
}

impl ThreadState {
    /// The remembered stack that holds `address`. A signal stack may have been freed since, so
    /// it counts only while the thread runs on it.
    #[inline]
    pub(crate) fn known_stack(&self, address: u64) -> Option<Range<u64>> {
        let own = self.stack_start.load(Relaxed) as u64..self.stack_end.load(Relaxed) as u64;
        if own.contains(&address) {
            return Some(own);
        }
        let start = self.signal_stack_start.load(Relaxed) as u64;
        let other = start..self.signal_stack_end.load(Relaxed) as u64;
        (other.contains(&address) && other.contains(&live_stack_pointer())).then_some(other)
    }

    /// Asks the kernel whether the thread is on its signal stack, unless it is on a known stack.
    pub(crate) fn learn_signal_stack(&self) {
        if self.known_stack(live_stack_pointer()).is_some() {
            return;
        }
        if let Some(stack) = super::signals::stack_in_use() {
            // A handler that interrupts these stores sees an empty range or the whole new one.
            self.signal_stack_end.store(0, Relaxed);
            compiler_fence(SeqCst);
            self.signal_stack_start.store(stack.ss_sp as usize, Relaxed);
            compiler_fence(SeqCst);
            self.signal_stack_end.store(
                (stack.ss_sp as usize).saturating_add(stack.ss_size),
                Relaxed,
            );
        }
    }

    /// Extends the thread's own stack towards `sp`, by a bounded number of probes. Each page is
    /// probed once in a thread's life. The walk has just found `probed` readable.
    pub(crate) fn learn_own_stack(&self, sp: u64, probed: Range<u64>) {
        if self.stack_end.load(Relaxed) == 0 {
            let top = anchor();
            self.stack_start.store(top, Relaxed);
            compiler_fence(SeqCst);
            self.stack_end.store(top, Relaxed);
        }
        let known = self.stack_start.load(Relaxed) as u64;
        let floor = self.stack_floor.load(Relaxed) as u64;
        if !(floor.max(known.saturating_sub(LARGEST_GROWTH))..known).contains(&sp) {
            return;
        }
        let is_first = self.stack_end.load(Relaxed) == auxiliary(libc::AT_RANDOM);
        if is_first && known - sp > KERNEL_STACK_GAP {
            return;
        }
        let goal = page_start(if known - sp <= NEAR {
            sp
        } else {
            known - STRIDE
        });
        if let Some(gap) = last_gap(goal, known) {
            return self.stack_floor.store((gap + PAGE) as usize, Relaxed);
        }
        let is_joined = (probed.start..=probed.end).contains(&goal);
        let start = if is_joined { probed.start } else { goal };
        self.stack_start.store(start as usize, Relaxed);
    }
}
