//! The operating system, reached in ways that are safe in a signal handler: nothing here waits
//! for a lock, calls `malloc` or changes `errno`.

pub mod actions;
mod chain;
pub mod clock;
pub mod environment;
mod file;
pub mod heap;
pub mod lock;
#[cfg(any(test, not(target_has_atomic = "64")))]
mod lossy;
mod mapping;
pub mod output;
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
pub use file::{File, Stamp};
pub use mapping::Mapping;
/// A value that is made once without waiting: initialisers race, and the losers drop theirs.
pub use once_cell::race::OnceBox as Once;
