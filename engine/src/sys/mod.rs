//! The operating system, reached in ways that are safe in a signal handler: nothing here waits
//! for a lock, calls `malloc` or changes `errno`.

pub mod actions;
mod chain;
pub mod claims;
pub mod clock;
pub mod descriptor;
pub mod environment;
mod file;
mod hash_trie;
pub mod heap;
pub mod keyed;
pub mod lock;
#[cfg(any(test, not(target_has_atomic = "64")))]
mod lossy;
mod mapping;
mod on_demand;
pub mod output;
pub mod private;
pub mod probe;
pub mod ptrace;
pub mod published;
pub mod side_stack;
pub mod signal_stack;
pub mod signals;
pub mod stacks;
pub mod syscall;
pub mod tasks;
pub mod thread;

pub use chain::Chain;
/// A word of a cache that threads share. Where they meet, a load may give 0 and a store be lost.
#[cfg(target_has_atomic = "64")]
pub type CacheWord = core::sync::atomic::AtomicU64;
#[cfg(not(target_has_atomic = "64"))]
pub type CacheWord = lossy::LossyU64;
pub use file::{File, Stamp, read_link};
pub use hash_trie::{HashTrie, hash_of};
pub use mapping::Mapping;
pub use on_demand::{Backoff, OnDemand};
/// A value that is made once without waiting: initialisers race, and the losers drop theirs.
pub use once_cell::race::OnceBox as Once;

/// The symbol of a function of support.c, from its name's length and its name.
macro_rules! support_symbol {
    ($name:literal) => {
        concat!(env!("OUTWARDS_SYMBOL_PREFIX"), $name)
    };
}
pub(crate) use support_symbol;

/// Asks the processor to fetch the start of `item` into its cache.
#[inline(always)]
pub fn prefetch<T>(item: &T) {
    let address = core::ptr::from_ref(item);
    cfg_select! {
        target_arch = "x86_64" => {
            use core::arch::x86_64::{_MM_HINT_T0, _mm_prefetch};
            // SAFETY: every x86-64 has the instruction, which has no visible effect.
            unsafe { _mm_prefetch::<_MM_HINT_T0>(address.cast()) }
        }
        target_arch = "aarch64" => {
            // SAFETY: the instruction has no visible effect.
            unsafe {
                core::arch::asm!("prfm pldl1keep, [{}]", in(reg) address, options(nostack, readonly, preserves_flags))
            }
        }
        _ => { let _ = address; }
    }
}
