//! Alternate signal stacks, on which a handler can run when the thread's own stack is full.
//!
//! They are lent to threads from slabs of up to 16, so that a new thread seldom maps memory and
//! the process does not run out of mappings sooner.

use super::Mapping;
use super::syscall::{keeping_errno, syscall};
use super::thread::ThreadState;
use core::ffi::c_void;
use core::ptr::{null, null_mut};
use core::sync::atomic::Ordering::{Relaxed, SeqCst};
use core::sync::atomic::{AtomicPtr, AtomicU32, AtomicUsize};
use libc::stack_t;

/// Whether the crash handler can take a signal's frame back to the interrupted stack.
pub const CAN_BE_LEFT: bool = cfg!(any(target_arch = "x86_64", target_arch = "aarch64"));
/// Where it cannot, the program's handlers run here. It counts against the limit of `mlockall`.
const SIZE: usize = if CAN_BE_LEFT { 128 << 10 } else { 512 << 10 };
const LARGEST_SLAB: usize = 16;

const NONE: stack_t = stack_t {
    ss_sp: null_mut(),
    ss_flags: libc::SS_DISABLE,
    ss_size: 0,
};

/// A mapping with a guard, the stacks, and above them a [`Lease`] for each.
struct Slab {
    /// A bit for each stack. Whoever holds them all may unmap the slab.
    taken: AtomicU32,
    start: AtomicPtr<u8>,
}

static SLABS: [Slab; 2048] = [const {
    Slab {
        taken: AtomicU32::new(0),
        start: AtomicPtr::new(null_mut()),
    }
}; _];
/// One more than the index of the slab that last became empty, which stays mapped.
static SPARE: AtomicUsize = AtomicUsize::new(0);
/// One more than the key under which each thread has its lease.
static KEY: AtomicUsize = AtomicUsize::new(0);

/// The right to one stack.
#[repr(C)]
pub struct Lease {
    /// For whoever takes the lease to tell the thread that gets it.
    pub message: [usize; 3],
    bottom: *mut c_void,
    slab: usize,
    place: usize,
}

/// The first slabs are small, for programs with few threads.
fn stacks_in(slab: usize) -> usize {
    1 << slab.min(LARGEST_SLAB.ilog2() as usize)
}

fn length_of(slab: usize) -> usize {
    stacks_in(slab) * SIZE + size_of::<[Lease; LARGEST_SLAB]>().next_multiple_of(4096)
}

/// Takes a stack, which goes to [`adopt`] or [`give_back`]. Not signal-safe.
pub fn lease() -> Option<*mut Lease> {
    make_key()?;
    let (index, place) = SLABS.iter().enumerate().find_map(|(index, slab)| {
        let take =
            |it: u32| ((it.trailing_ones() as usize) < stacks_in(index)).then(|| it | (it + 1));
        let before = slab.taken.fetch_update(SeqCst, SeqCst, take).ok()?;
        Some((index, before.trailing_ones() as usize))
    })?;
    let slab = &SLABS[index];
    if slab.start.load(SeqCst).is_null() {
        let Ok(mapping) = Mapping::stack(length_of(index)) else {
            slab.taken.fetch_and(!(1 << place), SeqCst);
            return None;
        };
        let stored = (slab.start).compare_exchange(null_mut(), mapping.start(), SeqCst, SeqCst);
        if stored.is_ok() {
            mapping.into_raw();
        }
    }
    // SAFETY: the slab stays mapped while a bit is taken, and this place in it is ours.
    unsafe {
        let stacks = slab.start.load(SeqCst).add(Mapping::STACK_GUARD);
        let lease = (stacks.add(stacks_in(index) * SIZE).cast::<Lease>()).add(place);
        lease.write(Lease {
            message: [0; _],
            bottom: stacks.add(place * SIZE).cast(),
            slab: index,
            place,
        });
        Some(lease)
    }
}

/// # Safety
/// The lease must be the caller's, and the kernel must not know of its stack.
pub unsafe fn give_back(lease: *mut Lease) {
    // SAFETY: the caller's promise.
    let (index, bit) = unsafe { ((*lease).slab, 1 << (*lease).place) };
    if SLABS[index].taken.fetch_and(!bit, SeqCst) != bit {
        return;
    }
    let earlier = SPARE.swap(index + 1, SeqCst).wrapping_sub(1);
    if let Some(slab) = SLABS.get(earlier).filter(|_| earlier != index)
        && slab.taken.compare_exchange(0, !0, SeqCst, SeqCst).is_ok()
    {
        let start = slab.start.swap(null_mut(), SeqCst);
        slab.taken.store(0, SeqCst);
        if !start.is_null() {
            // SAFETY: `lease` made the mapping, and none of its stacks was taken.
            drop(unsafe { Mapping::from_raw(start, Mapping::STACK_GUARD + length_of(earlier)) });
        }
    }
}

/// Makes the stack the calling thread's until that ends. A stack that the thread has set stays.
///
/// # Safety
/// The lease must be the caller's, and the thread must have none.
pub unsafe extern "C" fn adopt(lease: *mut Lease) {
    // SAFETY: the caller's promise. `lease` has made the key.
    unsafe {
        if keeping_errno(|| libc::pthread_setspecific(key().unwrap_or(!0), lease.cast())) != 0 {
            return give_back(lease);
        }
        set_unless_programs(&stack_of(lease), (*lease).bottom);
    }
}

unsafe extern "C" fn release(lease: *mut c_void) {
    // SAFETY: the value under the key is the thread's lease.
    unsafe {
        let bottom = (*lease.cast::<Lease>()).bottom;
        if set_unless_programs(&NONE, bottom) || exchange(None).is_none_or(|it| it.ss_sp != bottom)
        {
            give_back(lease.cast());
        }
    }
}

/// Few threads have a stack of the program's, so the others are spared a call to find that out.
fn set_unless_programs(new: &stack_t, ours: *mut c_void) -> bool {
    let Some(old) = exchange(Some(new)) else {
        return false;
    };
    if old.ss_flags & libc::SS_DISABLE == 0 && old.ss_sp != ours {
        exchange(Some(&old));
    }
    true
}

/// # Safety
/// The lease must be the calling thread's.
unsafe fn stack_of(lease: *mut Lease) -> stack_t {
    stack_t {
        // SAFETY: the caller's promise.
        ss_sp: unsafe { (*lease).bottom },
        ss_flags: 0,
        ss_size: SIZE,
    }
}

/// The stack that is lent to the calling thread.
fn lent() -> Option<stack_t> {
    // SAFETY: the key is ours, and its value is null or the thread's lease.
    unsafe {
        let lease = libc::pthread_getspecific(key()?);
        (!lease.is_null()).then(|| stack_of(lease.cast()))
    }
}

/// Whether the calling thread's signal stack at `bottom` is ours, and not the program's.
pub fn is_lent(bottom: usize) -> bool {
    lent().is_some_and(|stack| stack.ss_sp.addr() == bottom)
}

/// Turns what the kernel says of the signal stack into what it would have said without ours.
pub fn hide(stack: &mut stack_t) {
    if is_lent(stack.ss_sp.addr()) {
        *stack = NONE;
    }
}

/// Sets the lent stack again, if the thread has none.
pub fn restore() {
    if let Some(ours) = lent()
        && exchange(None).is_some_and(|stack| stack.ss_flags & libc::SS_DISABLE != 0)
    {
        exchange(Some(&ours));
    }
}

/// Gives the calling thread a signal stack until it ends, unless it has one. Not signal-safe.
pub fn provide() -> Option<()> {
    match lent() {
        Some(_) => restore(),
        // SAFETY: the lease is new.
        None => unsafe { adopt(lease()?) },
    }
    exchange(None).and(lent()).map(drop)
}

/// Returns the earlier stack, if the kernel agrees.
fn exchange(new: Option<&stack_t>) -> Option<stack_t> {
    let (new, mut old) = (new.map_or(null(), core::ptr::from_ref), NONE);
    // SAFETY: both are `stack_t`, and this module gives only stacks that are or were in use.
    unsafe { syscall(libc::SYS_sigaltstack, [new as usize, &raw mut old as usize]) }.ok()?;
    Some(old)
}

fn key() -> Option<libc::pthread_key_t> {
    Some(KEY.load(SeqCst).checked_sub(1)? as libc::pthread_key_t)
}

fn make_key() -> Option<()> {
    if key().is_none() {
        let mut key = 0;
        // SAFETY: the library never unloads, so the destructor stays. A loser's key is unused.
        unsafe {
            if libc::pthread_key_create(&mut key, Some(release)) != 0 {
                return None;
            }
            if (KEY.compare_exchange(0, key as usize + 1, SeqCst, SeqCst)).is_err() {
                libc::pthread_key_delete(key);
            }
        }
    }
    Some(())
}

/// Whether `sp` is on the stack that the calling thread started with.
pub fn is_on_own_stack(sp: u64) -> bool {
    let thread = ThreadState::current();
    loop {
        let known = thread.stack_start.load(Relaxed);
        if (known..thread.stack_end.load(Relaxed)).contains(&(sp as usize)) {
            return true;
        }
        thread.learn_own_stack(sp, 0..0);
        if thread.stack_start.load(Relaxed) == known {
            return false;
        }
    }
}

/// Runs `job` while handlers start on the current stack, which must not be the signal stack.
/// False, without running it, if that cannot be arranged.
pub fn while_off(job: impl FnOnce()) -> bool {
    let Some(earlier) = exchange(Some(&NONE)) else {
        return false;
    };
    job();
    exchange(Some(&earlier));
    true
}
