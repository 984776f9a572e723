//! The C libraries' allocator.

use outwards::internals::sys::heap::Heap;

#[global_allocator]
// SAFETY: the only Rust code in these libraries is the engine's, and no client's callback runs on
// a side stack.
static HEAP: Heap = unsafe { Heap::abandoning_jobs() };
