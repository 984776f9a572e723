//! Lets one thread do a piece of work while the others that need it sleep, so that a herd of them
//! takes the memory and time of one.
//!
//! A claim is advice, not a lock: whoever finds that its holder may never finish takes it over, and
//! the work is then done twice. Holders are on a side stack, where no handler interrupts them.

use super::clock::EventCount;
use super::thread::ThreadState;
use super::{hash_of, side_stack, tasks};
use core::marker::PhantomData;
use core::sync::atomic::Ordering::{Relaxed, SeqCst};
use core::sync::atomic::{AtomicBool, AtomicI32, AtomicUsize};
use core::time::Duration;

/// How long a holder that has been stopped, as by a debugger, can hold up another thread.
const PATIENCE: Duration = Duration::from_secs(2);

struct Slot {
    /// The holding thread, or 0.
    holder: AtomicUsize,
    work: AtomicUsize,
    /// The count of abandoned jobs when the claim was made. If it has moved, this may be one.
    failures: AtomicUsize,
    has_sleepers: AtomicBool,
    changed: EventCount,
}

static SLOTS: [Slot; 128] = [const {
    Slot {
        holder: AtomicUsize::new(0),
        work: AtomicUsize::new(0),
        failures: AtomicUsize::new(0),
        has_sleepers: AtomicBool::new(false),
        changed: EventCount::new(),
    }
}; _];

/// Given up when dropped.
pub struct Claim(&'static Slot, PhantomData<*const ThreadState>);

fn this_thread() -> usize {
    core::ptr::from_ref(ThreadState::current()).addr()
}

impl Claim {
    /// Waits while another thread has the claim on `work`, which is any address that stands for
    /// it. Afterwards the work may be done already. Makes no system call unless it has to wait.
    /// Call it on a side stack.
    pub fn take(work: usize) -> Option<Self> {
        let (slot, own) = (&SLOTS[hash_of(work) as usize % SLOTS.len()], this_thread());
        let (mut expected, mut patience) = (0, PATIENCE);
        loop {
            let holder = match slot.holder.compare_exchange(expected, own, SeqCst, SeqCst) {
                Ok(_) => break,
                Err(holder) => holder,
            };
            let is_stale = || slot.failures.load(Relaxed) != side_stack::failure_count();
            expected = if holder == 0 || is_stale() {
                holder
            } else if holder == own || slot.work.load(Relaxed) != work {
                return None;
            } else if forget_other_process() {
                0
            } else {
                let has_left = || {
                    slot.has_sleepers.store(true, SeqCst);
                    slot.holder.load(SeqCst) != holder || is_stale()
                };
                let has_left = slot.changed.wait_until(patience, has_left);
                if has_left && slot.holder.load(SeqCst) == 0 {
                    // Queueing for a claim on finished work would wake the herd once for each.
                    return None;
                }
                // Of those who lose patience together, one takes over and the rest wait longer.
                patience *= 2;
                if has_left { 0 } else { holder }
            };
        }
        slot.work.store(work, Relaxed);
        slot.failures.store(side_stack::failure_count(), Relaxed);
        Some(Self(slot, PhantomData))
    }
}

impl Drop for Claim {
    fn drop(&mut self) {
        self.0.release(this_thread());
    }
}

impl Slot {
    /// Does nothing if another thread has taken the claim over.
    fn release(&self, holder: usize) {
        if self
            .holder
            .compare_exchange(holder, 0, SeqCst, SeqCst)
            .is_ok()
            && self.has_sleepers.load(SeqCst)
            && self.has_sleepers.swap(false, SeqCst)
        {
            self.changed.notify_all();
        }
    }
}

/// The process whose threads hold the claims. Only a thread that is about to wait checks it.
static PROCESS: AtomicI32 = AtomicI32::new(0);

/// Spares the first herd from doing its work twice.
#[inline]
pub fn note_process() {
    PROCESS.store(tasks::process_id(), Relaxed);
}

/// Drops the claims that a `fork` may have left behind. Returns whether it did.
fn forget_other_process() -> bool {
    let own = tasks::process_id();
    let is_other = PROCESS.swap(own, SeqCst) != own;
    if is_other {
        SLOTS
            .iter()
            .for_each(|slot| slot.release(slot.holder.load(SeqCst)));
    }
    is_other
}
