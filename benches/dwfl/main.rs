//! Times `liboutwards-dwfl.so` beside elfutils' libdw, on x86-64: single calls, then whole tools.

#[path = "../../tests/c/harness/mod.rs"]
pub mod harness;
#[path = "../../tests/hosts/pystack.rs"]
mod pystack;
#[path = "../../tests/c/dwfl_waiter.rs"]
pub mod waiter;

use harness::{Build, Link, Run, dwfl_library, root, source};
use std::time::Instant;
use waiter::{Waiter, program};

const ROUNDS: usize = 3;
const DEPTH: &str = "30";

fn main() {
    let calls = Build::program(root().join("benches/dwfl/measure.c"));
    let calls = calls.link(Link::None).name("dwfl").build();
    let run = calls.run().env_remove("DEBUGINFOD_URLS").timeout(600);
    print!("{}", run.arg(dwfl_library()).succeeds());

    let title = "ms with libdw, and preloaded";
    println!(
        "\n{title:<44}{:>24}{:>24}",
        "on the clock", "of the processor"
    );
    for (size, flag) in [("small", "-ULARGE"), ("large", "-DLARGE")] {
        let built = program("waiter.c").flag(flag).name(size).build();
        for threads in ["40", "200"] {
            eu_stack(size, threads, &Waiter::start(&built, &[threads, DEPTH]));
        }
    }

    let (command, script) = (pystack::pystack(), source("dwfl/waiter.py"));
    let python = Waiter::start(pystack::PYTHON, &[script.to_str().unwrap(), "200"]);
    let core = python.core().to_str().unwrap();
    for target in [["remote", &python.pid], ["core", core]] {
        let title = format!("pystack {} --native-all, 200 threads", target[0]);
        compare(&title, || {
            Run::tool(&command).args(target).arg("--native-all")
        });
    }
}

fn eu_stack(size: &str, threads: &str, waiter: &Waiter) {
    let core = waiter.core().to_str().unwrap();
    for target in [["--pid", &waiter.pid], ["--core", core]] {
        for flags in [&[][..], &["-s"], &["-i"]] {
            let words = [&target[..1], flags].concat().join(" ");
            compare(
                &format!("eu-stack {words}, {size}, {threads} threads"),
                || Run::tool("eu-stack").args(target).args(flags),
            );
        }
    }
}

/// Prints the best times of a command without us and with us, which take turns.
fn compare(title: &str, command: impl Fn() -> Run) {
    let mut best = [[f64::MAX; 2]; 2];
    for _ in 0..ROUNDS {
        let runs = [command(), command().preload_only(dwfl_library())];
        let mut outputs = Vec::new();
        for (way, run) in runs.into_iter().enumerate() {
            let (start, used) = (Instant::now(), seconds_of_children());
            outputs.push(run.env_remove("DEBUGINFOD_URLS").succeeds());
            let times = [start.elapsed().as_secs_f64(), seconds_of_children() - used];
            for (best, time) in best.iter_mut().zip(times) {
                best[way] = best[way].min(1e3 * time);
            }
        }
        assert!(outputs[0] == outputs[1], "{title}: the outputs differ");
    }
    let columns = best.map(|[stock, ours]| format!("{stock:8.0}{ours:8.1}{:7.1}x", stock / ours));
    println!("{title:<44}{}", columns.concat());
}

fn seconds_of_children() -> f64 {
    // SAFETY: zeros are a valid `rusage`, which the call fills.
    let usage = unsafe {
        let mut usage = std::mem::zeroed();
        libc::getrusage(libc::RUSAGE_CHILDREN, &mut usage);
        usage
    };
    let seconds = |time: libc::timeval| time.tv_sec as f64 + time.tv_usec as f64 / 1e6;
    seconds(usage.ru_utime) + seconds(usage.ru_stime)
}
