//! Room for a rule, off the caller's stack: one would take a fifth of what a trace may use there.

use super::rule::Rule;
use crate::sys::thread::ThreadState;
use core::cell::UnsafeCell;
use core::mem::MaybeUninit;
use core::sync::atomic::AtomicBool;
use core::sync::atomic::Ordering::{Acquire, Release};

const COUNT: usize = 64;

#[repr(align(64))]
struct Scratch {
    is_taken: AtomicBool,
    rule: UnsafeCell<MaybeUninit<Rule>>,
}

// SAFETY: `rule` is reached only by whoever set `is_taken`.
unsafe impl Sync for Scratch {}

static POOL: [Scratch; COUNT] = [const {
    Scratch {
        is_taken: AtomicBool::new(false),
        rule: UnsafeCell::new(MaybeUninit::zeroed()),
    }
}; _];

impl Rule {
    /// Runs `job` with a blank rule. Only if the whole pool is in use does that lie on the stack.
    #[inline]
    pub fn with_blank<R>(job: impl FnOnce(&mut Self) -> R) -> R {
        #[cold]
        #[inline(never)]
        fn on_stack<R>(job: impl FnOnce(&mut Rule) -> R) -> R {
            job(&mut Rule::blank())
        }

        let Some((scratch, rule)) = take() else {
            return on_stack(job);
        };
        let result = job(rule);
        scratch.is_taken.store(false, Release);
        result
    }
}

#[inline(never)]
fn take() -> Option<(&'static Scratch, &'static mut Rule)> {
    let first = ThreadState::current().ticket();
    let mut all = (0..COUNT).map(|step| &POOL[first.wrapping_add(step) % COUNT]);
    let scratch = all.find(|scratch| !scratch.is_taken.swap(true, Acquire))?;
    // SAFETY: the rule is ours until `with_blank` clears the flag, after its last use.
    Some((scratch, unsafe {
        (*scratch.rule.get()).write(Rule::blank())
    }))
}
