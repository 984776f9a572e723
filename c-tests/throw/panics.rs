//! usage: panics BATCHES
//! Prints the least nanoseconds of a panic through ten frames, and the drops of the last batch.

use std::cell::Cell;
use std::hint::black_box;
use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};
use std::time::Instant;

struct Guard<'a>(&'a Cell<u32>);

impl Drop for Guard<'_> {
    fn drop(&mut self) {
        self.0.set(self.0.get() + 1);
    }
}

#[inline(never)]
fn descend(depth: u32, drops: &Cell<u32>) {
    let _guard = Guard(drops);
    match black_box(depth) {
        1 => resume_unwind(Box::new(())),
        _ => descend(depth - 1, drops),
    }
}

fn main() {
    const BATCH: u128 = 100;
    let (drops, batches) = (Cell::new(0), std::env::args().nth(1).unwrap());
    let batch = |_| {
        drops.set(0);
        let start = Instant::now();
        for _ in 0..BATCH {
            catch_unwind(AssertUnwindSafe(|| descend(10, &drops))).unwrap_err();
        }
        start.elapsed().as_nanos() / BATCH
    };
    let least = (0..batches.parse().unwrap()).map(batch).min().unwrap();
    println!("{least} {}", drops.get());
}
