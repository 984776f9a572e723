//! What each thread remembers. It starts as zeros and needs no clean-up.

use core::sync::atomic::{AtomicPtr, AtomicUsize, Ordering::Relaxed};

/// The fields are atomic because signal handlers share them with the code that they interrupt.
#[repr(C)]
pub struct ThreadState {
    /// The thread's own stack is readable from `stack_start` up to `stack_end`.
    pub(super) stack_start: AtomicUsize,
    pub(super) stack_end: AtomicUsize,
    /// A gap was found just below this address, so nothing lower is the thread's own stack.
    pub(super) stack_floor: AtomicUsize,
    pub(super) signal_stack_start: AtomicUsize,
    pub(super) signal_stack_end: AtomicUsize,
    /// The side stack that the thread has taken, or null.
    pub(super) side_stack: AtomicPtr<u8>,
    ticket: AtomicUsize,
    pub dwfl_error: AtomicUsize,
    /// From a handler's context to its `siginfo_t`, once the crash handler has passed a signal on.
    pub passed_signal: AtomicUsize,
}

// support.c reserves the storage. A dlopened library gets it from a small reserve that all share.
const _: () = assert!(size_of::<ThreadState>() <= size_of::<[usize; 10]>());

unsafe extern "C" {
    #[link_name = crate::sys::support_symbol!("12thread_state")]
    safe fn thread_state() -> *const ThreadState;
}

impl ThreadState {
    /// The calling thread's state, which must not be passed to another.
    #[inline]
    pub fn current() -> &'static Self {
        // SAFETY: the storage is large enough, aligned, valid as zeros and outlives the thread's code.
        unsafe { &*thread_state() }
    }

    /// A number that threads draw in turn, to spread themselves over a fixed pool.
    #[inline]
    pub(crate) fn ticket(&self) -> usize {
        static DRAWN: AtomicUsize = AtomicUsize::new(0);
        if self.ticket.load(Relaxed) == 0 {
            self.ticket
                .store(DRAWN.fetch_add(1, Relaxed).wrapping_add(1), Relaxed);
        }
        self.ticket.load(Relaxed).wrapping_sub(1)
    }
}
