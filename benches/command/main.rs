//! Times the `outwards` command beside gdb and `perf script`. See docs/performance.md.

#[path = "../../tests/c/harness/mod.rs"]
pub mod harness;
#[path = "../../tests/c/dwfl_waiter.rs"]
pub mod waiter;

use harness::{Run, command, root, scratch};
use std::fs;
use std::time::Instant;
use waiter::{Waiter, program};

const ROUNDS: usize = 3;

/// The two take turns.
fn compare(title: &str, ours: impl Fn() -> Run, theirs: impl Fn() -> Run) {
    let mut best = [f64::MAX; 2];
    for _ in 0..ROUNDS {
        for (best, run) in best.iter_mut().zip([ours(), theirs()]) {
            let start = Instant::now();
            run.env_remove("DEBUGINFOD_URLS").timeout(900).succeeds();
            *best = best.min(1e3 * start.elapsed().as_secs_f64());
        }
    }
    let [ours, theirs] = best;
    println!("{title:<36}{ours:10.0}{theirs:10.0}{:9.1}x", theirs / ours);
}

fn threads() {
    let waiter = Waiter::start(program("waiter.c").build(), &["200", "30"]);
    let gdb = || Run::tool("gdb").args(["-nx", "-batch", "-ex", "thread apply all bt"]);
    let stack = || command().args(["stack", "--verbose", &waiter.pid]);
    compare("stack, 200 threads", stack, || {
        gdb().args(["-p", &waiter.pid])
    });
    print!("{}", stack().output().stderr);
    compare(
        "core, 200 threads",
        || command().arg("core").arg(waiter.core()),
        || gdb().arg(waiter.program()).arg(waiter.core()),
    );
}

/// Records so many runs of the C compiler.
fn record(runs: u32) -> String {
    let file = format!("{runs}.data");
    let perf = Run::tool("perf").args(["record", "--no-buildid-cache", "--no-bpf-event"]);
    let perf = perf.args(["-ecpu-clock:u", "-F2000", "--call-graph=dwarf", "-o", &file]);
    let compile = r#"cc -O2 -D_GNU_SOURCE -I"$0/include" -c "$0/c-tests/offline/sampler.c""#;
    let script = format!("for i in $(seq {runs}); do {compile}; done");
    perf.args(["sh", "-c", &script]).arg(root()).succeeds();
    file
}

fn recordings() {
    let files = [4, 40].map(record);
    let ours = |file: &str| command().args(["perf", "-o", "stacks.folded", file]);
    let script = || Run::tool("perf").args(["script", "-i", &files[0]]);
    compare("perf, with inlined calls", || ours(&files[0]), script);
    for file in files {
        let time = Run::tool("time").args(["-f", "%M KiB at most, in %e s"]);
        print!("{}", time.running(&ours(&file)).output().stderr);
        fs::remove_file(scratch().join(file)).unwrap();
    }
}

fn main() {
    command().arg("--version").succeeds();
    println!("{:<36}{:>10}{:>10}", "ms", "outwards", "peer");
    threads();
    recordings();
}
