//! Overflows the stack of a worker.

use std::hint::black_box;

#[inline(never)]
fn faulting_function(depth: u64) -> u64 {
    let frame = black_box([depth; 32]);
    match black_box(true) {
        true => faulting_function(depth + 1) + frame[3],
        false => 0,
    }
}

fn main() {
    std::thread::spawn(|| faulting_function(0)).join().unwrap();
}
