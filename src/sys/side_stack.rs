//! A roomy stack for work that would not fit on a signal stack, and a way out of that work when
//! memory is exhausted.

use super::signals::{self, Blocked};
use super::syscall::syscall;
use super::{Mapping, probe};
use core::ffi::c_void;
use core::ptr::null_mut;
use core::sync::atomic::Ordering::{AcqRel, Acquire, Relaxed, Release};
use core::sync::atomic::{AtomicBool, AtomicPtr, AtomicUsize};

const SIZE: usize = 1 << 20;
/// Inaccessible bytes below the stack: a whole number of pages on every processor.
const GUARD: usize = 64 << 10;
/// Valgrind takes a shorter move of the stack pointer for a frame, and not for a change of stacks.
const VALGRIND_MARGIN: usize = 2 << 20;

/// Lies just above the stack that it describes. Stacks are pooled and never unmapped.
#[repr(align(64))]
struct SideStack {
    next: *mut SideStack,
    in_use: AtomicBool,
    escape: AtomicPtr<c_void>,
}

const USABLE: usize = SIZE - size_of::<SideStack>();

static POOL: AtomicPtr<SideStack> = AtomicPtr::new(null_mut());
static SETBACKS: AtomicUsize = AtomicUsize::new(0);

unsafe extern "C" {
    fn outwards_sys_attempt(
        job: extern "C" fn(*mut c_void),
        argument: *mut c_void,
        escape: *mut *mut c_void,
    );
    fn outwards_sys_abandon(escape: *mut c_void) -> !;
}

/// Runs `job` on a side stack with signals blocked, or in place if the thread is on one already.
///
/// Inside, allocations cannot fail: when memory is exhausted the outermost `run` returns `None`
/// instead, and what the job held is never dropped. So a job must hold no lock or descriptor, and
/// leave no shared value half changed, across an allocation.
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
            unsafe { outwards_sys_attempt(call, (&raw mut job).cast(), stack.escape.as_ptr()) };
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
pub fn setbacks() -> usize {
    SETBACKS.load(Relaxed)
}

/// Ends the job that is running on this side stack. Returns if the thread is not on one.
pub fn abandon_job() {
    SETBACKS.fetch_add(1, Relaxed);
    if let Some(stack) = current() {
        // SAFETY: `escape` belongs to the call at the base of this stack; `run` tells jobs that
        // their frames may be discarded.
        unsafe { outwards_sys_abandon(stack.escape.load(Relaxed)) }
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
    let _blocked = Blocked::new();
    let Some(stack) = pooled()
        .find(|stack| !stack.in_use.swap(true, Acquire))
        .or_else(map)
    else {
        return abandon_job();
    };
    // SAFETY: the pointer is to a variable that outlives the call, and nothing unwinds out of it.
    let mut attempt =
        || unsafe { outwards_sys_attempt(call, (&raw mut job).cast(), stack.escape.as_ptr()) };
    let signal_stack = signals::stack_in_use();
    // SAFETY: the stack is aligned, writable and ours alone.
    unsafe {
        psm::on_stack(stack.base() as *mut u8, USABLE, || match signal_stack {
            // The signals that cannot be blocked must not start there either.
            Some(left) => signals::without_stack(left, attempt),
            None => attempt(),
        });
    }
    stack.in_use.store(false, Release);
}

impl SideStack {
    fn base(&self) -> usize {
        core::ptr::from_ref(self) as usize - USABLE
    }
}

fn pooled() -> impl Iterator<Item = &'static SideStack> {
    // SAFETY: the pool links only initialised stacks, which are never unmapped.
    unsafe { core::iter::successors(POOL.load(Acquire).as_ref(), |stack| stack.next.as_ref()) }
}

fn current() -> Option<&'static SideStack> {
    let sp = psm::stack_pointer() as usize;
    pooled().find(|stack| sp.wrapping_sub(stack.base()) < USABLE)
}

/// Adds a stack to the pool, already marked as in use.
fn map() -> Option<&'static SideStack> {
    let margin = VALGRIND_MARGIN * usize::from(probe::is_under_valgrind());
    let all = Mapping::anonymous(margin + GUARD + SIZE + margin).ok()?;
    let start = all.into_raw().wrapping_add(margin);
    // SAFETY: the mapping is new, and the header lies within it, aligned. It is written only
    // before it is published.
    unsafe {
        let _ = syscall(
            libc::SYS_mprotect,
            [start as usize, GUARD, libc::PROT_NONE as usize],
        );
        let stack = start.add(GUARD + USABLE).cast::<SideStack>();
        let _ = POOL.fetch_update(AcqRel, Acquire, |next| {
            stack.write(SideStack {
                next,
                in_use: true.into(),
                escape: null_mut::<c_void>().into(),
            });
            Some(stack)
        });
        stack.as_ref()
    }
}
