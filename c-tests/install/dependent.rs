//! A program that depends on the crate, and has an allocator and unwinding panics of its own.

#[global_allocator]
static ALLOCATOR: std::alloc::System = std::alloc::System;

#[inline(never)]
fn where_am_i() {
    println!("{}", outwards::Backtrace::capture());
}

fn main() {
    where_am_i();
    assert!(std::panic::catch_unwind(|| std::panic::resume_unwind(Box::new(()))).is_err());
}
