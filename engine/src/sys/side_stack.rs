//! A roomy stack for work that would not fit on a signal stack, and a way out of that work when
//! memory is exhausted.

use super::signals;
use super::thread::ThreadState;
use super::{Mapping, probe};
use core::ffi::c_void;
use core::ptr::null_mut;
use core::sync::atomic::Ordering::{AcqRel, Acquire, Relaxed, Release};
use core::sync::atomic::{AtomicPtr, AtomicUsize};

const SIZE: usize = 1 << 20;
/// Valgrind takes a shorter move of the stack pointer for a frame, and not for a change of stacks.
const VALGRIND_MARGIN: usize = 2 << 20;
/// So many idle stacks are kept, and one more for each that is in use.
const KEPT: usize = 2;

/// Lies just above the stack that it describes.
#[repr(align(64))]
struct SideStack {
    mapping: Mapping,
    escape: AtomicPtr<c_void>,
}

const USABLE: usize = SIZE - size_of::<SideStack>();

/// Whoever takes a stack out of here owns it.
static IDLE: [AtomicPtr<SideStack>; 32] = [const { AtomicPtr::new(null_mut()) }; _];
static IN_USE: AtomicUsize = AtomicUsize::new(0);
static FAILURES: AtomicUsize = AtomicUsize::new(0);

unsafe extern "C" {
    #[link_name = crate::sys::support_symbol!("16call_with_escape")]
    fn call_with_escape(
        job: extern "C" fn(*mut c_void),
        argument: *mut c_void,
        escape: *mut *mut c_void,
    );
    #[link_name = crate::sys::support_symbol!("9escape_to")]
    fn escape_to(escape: *mut c_void) -> !;
}

/// Runs `job` on a side stack with signals blocked, or in place if the thread is on one already.
/// `None` if no stack can be had, or if the job was ended by [`abandon_job`].
///
/// Nothing here leaves a job early. The C libraries' allocator does, when memory is exhausted, so
/// the engine's jobs hold no lock or descriptor, and leave no shared value half changed, across an
/// allocation.
#[inline(never)]
pub fn run<R>(job: impl FnOnce() -> R) -> Option<R> {
    let (mut job, mut result) = (Some(job), None);
    run_erased(&mut || result = job.take().map(|job| job()));
    result
}

/// Like [`run`], but if the thread is on a side stack already and `job` is abandoned, the job
/// around it goes on.
pub fn attempt<R>(job: impl FnOnce() -> R) -> Option<R> {
    let (mut job, mut result) = (Some(job), None);
    let mut job: &mut dyn FnMut() = &mut || result = job.take().map(|job| job());
    match current() {
        Some(stack) => {
            let outer = stack.escape.load(Relaxed);
            // SAFETY: the stack is this thread's, and nothing unwinds out of the job.
            unsafe { call_with_escape(call, (&raw mut job).cast(), stack.escape.as_ptr()) };
            stack.escape.store(outer, Relaxed);
        }
        None => run_erased(job),
    }
    result
}

/// Maps a stack now, so that a later [`run`] needs no new memory. Returns whether there is one.
pub fn reserve() -> bool {
    run(|| ()).is_some()
}

/// How often memory has run out or a job has been abandoned. What was worked out while this
/// changed may be second best, and should not be kept.
pub fn failure_count() -> usize {
    FAILURES.load(Relaxed)
}

/// Jumps out of the job that is running on this side stack, past its destructors. Returns if the
/// thread is not on one.
///
/// # Safety
/// No frame between the caller and the innermost [`attempt`], or else the outermost [`run`], may
/// need its destructors for soundness, as a pinned value or a scope of threads does. That holds of
/// the engine's own jobs, but not of a client's code.
pub unsafe fn abandon_job() {
    FAILURES.fetch_add(1, Relaxed);
    if let Some(escape) = current().map(|stack| stack.escape.load(Relaxed))
        && !escape.is_null()
    {
        // SAFETY: `escape` belongs to a live call on this stack, and the caller vouches for the
        // frames inside that.
        unsafe { escape_to(escape) }
    }
}

extern "C" fn call(job: *mut c_void) {
    // SAFETY: the pointer is to a variable of this type, which outlives this call.
    unsafe { (*job.cast::<&mut dyn FnMut()>())() }
}

fn run_erased(mut job: &mut dyn FnMut()) {
    if current().is_some() {
        return job();
    }
    // Off the signal stack, the kernel would start another handler at its top, over live frames.
    // A fuzzer needs its signals, to hear of faults and hangs.
    #[cfg(not(fuzzing))]
    let _blocked = signals::Blocked::new();
    let Some(stack) = take() else {
        FAILURES.fetch_add(1, Relaxed);
        return;
    };
    let own = &ThreadState::current().side_stack;
    let outer = own.swap(stack.cast(), Relaxed);
    let signal_stack = signals::stack_in_use();
    // SAFETY: the stack is aligned, writable and ours alone until it is given back. `job` outlives
    // the call, and nothing unwinds out of that.
    unsafe {
        let mut attempt =
            || call_with_escape(call, (&raw mut job).cast(), (*stack).escape.as_ptr());
        psm::on_stack(
            stack.byte_sub(USABLE).cast(),
            USABLE,
            || match signal_stack {
                // The signals that cannot be blocked must not start there either.
                Some(left) => signals::without_stack(left, attempt),
                None => attempt(),
            },
        );
        own.store(outer, Relaxed);
        give_back(stack);
    }
}

/// The stack that the thread is running on. It stays mapped while the caller's frame is on it.
fn current<'a>() -> Option<&'a SideStack> {
    let stack = ThreadState::current().side_stack.load(Relaxed);
    let depth = stack.addr().checked_sub(psm::stack_pointer().addr())?;
    // SAFETY: the thread has taken the stack, and not given it back.
    (depth <= USABLE).then(|| unsafe { &*stack.cast() })
}

fn take_from(slot: &AtomicPtr<SideStack>) -> Option<*mut SideStack> {
    let stack = (!slot.load(Relaxed).is_null()).then(|| slot.swap(null_mut(), Acquire))?;
    (!stack.is_null()).then_some(stack)
}

#[inline(never)]
fn take() -> Option<*mut SideStack> {
    let stack = IDLE.iter().find_map(take_from).or_else(map)?;
    IN_USE.fetch_add(1, Relaxed);
    Some(stack)
}

/// # Safety
/// The stack must come from [`take`], and is not used again.
#[inline(never)]
unsafe fn give_back(stack: *mut SideStack) {
    let keep = |slot: &AtomicPtr<_>| slot.compare_exchange(null_mut(), stack, Release, Relaxed);
    let is_kept = IDLE.iter().any(|slot| keep(slot).is_ok());
    // After the stack is in its slot, so that the last thread of a burst sees all the others'.
    let others = IN_USE.fetch_sub(1, AcqRel) - 1;
    let surplus = IDLE.iter().skip(KEPT + others).filter_map(take_from);
    for stack in surplus.chain((!is_kept).then_some(stack)) {
        // SAFETY: the stack is ours, and its mapping is moved out of it before it is unmapped.
        drop(unsafe { (&raw const (*stack).mapping).read() });
    }
}

fn map() -> Option<*mut SideStack> {
    let margin = VALGRIND_MARGIN * usize::from(probe::is_under_valgrind());
    let mapping = Mapping::stack(margin + SIZE + margin).ok()?;
    let offset = Mapping::STACK_GUARD + margin + USABLE;
    let stack = mapping.start().wrapping_add(offset).cast::<SideStack>();
    let escape = AtomicPtr::default();
    // SAFETY: the mapping is new, and the header lies within it, aligned.
    unsafe { stack.write(SideStack { mapping, escape }) };
    Some(stack)
}

#[cfg(test)]
mod tests {
    use super::*;
    use std::sync::Barrier;
    use std::time::Duration;

    #[test]
    fn stacks_are_given_back_after_a_burst() {
        const THREADS: usize = 40;
        let barrier = Barrier::new(THREADS);
        let job = || {
            barrier.wait();
            psm::stack_pointer().addr() as u64
        };
        let used: Vec<u64> = std::thread::scope(|scope| {
            let threads: Vec<_> = (0..THREADS).map(|_| scope.spawn(|| run(job))).collect();
            (threads.into_iter().map(|it| it.join().unwrap().unwrap())).collect()
        });
        let gone = used.into_iter().filter(|&sp| probe::is_page_gone(sp));
        assert!(gone.count() >= THREADS / 2);
        // Other tests may be using some.
        assert!((0..6000).any(|_| {
            std::thread::sleep(Duration::from_millis(10));
            IDLE[KEPT..].iter().all(|slot| slot.load(Relaxed).is_null())
        }));
    }
}
