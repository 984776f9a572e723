//! Prints a trace through Rust's std, then panics through guards that must all be dropped.

use std::backtrace::Backtrace;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

static DROPPED: AtomicUsize = AtomicUsize::new(0);

struct Guard;

impl Drop for Guard {
    fn drop(&mut self) {
        DROPPED.fetch_add(1, Relaxed);
    }
}

#[inline(never)]
fn descend(depth: usize) {
    let _guard = Guard;
    if depth == 1 {
        println!("{}", Backtrace::force_capture());
        panic!("expected");
    }
    descend(std::hint::black_box(depth - 1));
}

fn main() {
    assert!(std::panic::catch_unwind(|| descend(10)).is_err());
    assert!(std::thread::spawn(|| descend(10)).join().is_err());
    assert_eq!(DROPPED.load(Relaxed), 20);
}
