//! Panics, takes its own backtraces through libgcc's names, and uses threads and a child.

use std::backtrace::Backtrace;
use std::collections::BTreeMap;
use std::hint::black_box;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::{fs, panic, process, thread};

static DROPS: AtomicUsize = AtomicUsize::new(0);

struct Guard;

impl Drop for Guard {
    fn drop(&mut self) {
        DROPS.fetch_add(1, Ordering::Relaxed);
    }
}

#[inline(never)]
fn descend<T>(depth: usize, innermost: fn() -> T) -> T {
    let _guard = Guard;
    match depth {
        0 => black_box(innermost)(),
        _ => descend(black_box(depth - 1), innermost),
    }
}

fn panics() -> usize {
    let outcomes = (0..10_000).map(|i| panic::catch_unwind(|| descend(i % 12, || panic!("no"))));
    outcomes.filter(Result::<(), _>::is_err).count()
}

fn words() -> BTreeMap<String, usize> {
    let mut counts = BTreeMap::new();
    for i in 0..1_000_000 {
        *counts.entry(format!("k{}", i * 31 % 50_000)).or_default() += 1;
    }
    counts
}

fn main() {
    panic::set_hook(Box::new(|_| ()));
    let threads = [thread::spawn(panics), thread::spawn(panics)];
    fs::write("words", format!("{:?}", words())).unwrap();
    println!("{:?}", threads.map(|thread| thread.join().unwrap()));
    println!("{}", descend(5, Backtrace::force_capture));
    println!("{:?}", process::Command::new("cksum").arg("words").output());
    println!("{DROPS:?}");
    process::exit(3);
}
