//! Programs that were built against the system's libunwind, run unchanged on this library.

use crate::harness::{Artifact, Build, Link, Run, library_dir, make, scratch, shared_library};
use std::ffi::OsString;
use std::fs;

/// The workload's functions, innermost first.
const CHAIN: [&str; 4] = ["innermost", "middle", "outermost", "main"];
/// The workload makes this many system calls or allocations.
const CALLS: usize = 100;

#[derive(Clone, Copy)]
enum Way {
    Preloaded,
    UnderSonames,
}

impl Way {
    /// Runs a client, and checks that `importer` bound each of libunwind's names to this library.
    /// `preload` is a library of the client's own.
    fn run(self, client: Run, preload: &str, importer: &str) -> String {
        let mut preloads = OsString::new();
        let client = match self {
            Self::Preloaded => {
                preloads.push(shared_library());
                client
            }
            Self::UnderSonames => {
                make().arg("companions").succeeds();
                client.env("LD_LIBRARY_PATH", library_dir().join("sonames"))
            }
        };
        preloads.push(format!(" {preload}"));
        let output = client
            .preload_only(preloads)
            .env("LD_BIND_NOW", "1")
            .env("LD_DEBUG", "bindings")
            .env("LD_DEBUG_OUTPUT", "bindings")
            .succeeds();

        let log = files_named("bindings").concat();
        let log = String::from_utf8_lossy(&log);
        let definers: Vec<_> = (log.lines())
            .filter(|line| line.contains("x86_64_") || line.contains("`unw_"))
            // The system's libunwind binds two private functions to itself.
            .filter(|line| !line.contains("_image"))
            .filter_map(|line| line.split_once(" to "))
            .filter_map(|(from, to)| from.contains(importer).then_some(to))
            .collect();
        let is_ours = |to: &&str| to.contains("/liboutwards.so");
        assert!(!definers.is_empty(), "{importer} imported nothing");
        assert!(definers.iter().all(is_ours), "{definers:#?}");
        output
    }
}

fn paths_named(prefix: &str) -> impl Iterator<Item = OsString> {
    let names = fs::read_dir(scratch())
        .unwrap()
        .map(|entry| entry.unwrap().file_name());
    names.filter(move |name| name.to_string_lossy().starts_with(prefix))
}

fn files_named(prefix: &str) -> Vec<Vec<u8>> {
    paths_named(prefix)
        .map(|name| fs::read(scratch().join(name)).unwrap())
        .collect()
}

fn workload() -> Artifact {
    Build::program("clients/workload.c")
        .link(Link::None)
        .build()
}

/// Whether the chain is among a stack's frames, without a gap.
fn has_chain<'a>(frames: impl Iterator<Item = &'a str>) -> bool {
    let frames: Vec<_> = frames.collect();
    let is_chain = |run: &[&str]| {
        run.iter()
            .zip(CHAIN)
            .all(|(frame, name)| frame.split([' ', '(', '+']).any(|word| word == name))
    };
    frames.windows(CHAIN.len()).any(is_chain)
}

fn address(word: &str) -> Option<u64> {
    u64::from_str_radix(word.strip_prefix("0x")?, 16).ok()
}

/// Whether a stack has the return addresses that the workload printed.
fn has_returns(stack: &[u64], printed: &str) -> bool {
    let returns: Vec<_> = printed.split_whitespace().filter_map(address).collect();
    stack.windows(3).any(|run| run == returns)
}

fn strace(way: Way) {
    let client = Run::tool("strace").args(["-k", "-o", "trace", "-e", "trace=getppid"]);
    way.run(client.arg(workload()).arg("syscall"), "", "file strace");
    let trace = fs::read_to_string(scratch().join("trace")).unwrap();
    let whole = trace
        .split("getppid()")
        .filter(|call| has_chain(call.lines()));
    assert_eq!(whole.count(), CALLS, "{trace}");
}

fn perf(way: Way) {
    let record =
        "record --no-buildid-cache --no-bpf-event -e cpu-clock:u -F 1000 --call-graph dwarf";
    Run::tool("perf")
        .args(record.split(' '))
        .arg(workload())
        .arg("spin")
        .succeeds();
    let script = || Run::tool("perf").args(["script", "--no-inline", "-i", "perf.data"]);
    let whole = |text: String| {
        text.split("\n\n")
            .filter(|sample| has_chain(sample.lines()))
            .count()
    };
    let stock = whole(script().succeeds());
    assert!(stock > 20);
    assert!(whole(way.run(script(), "", "file perf")) >= stock);
}

fn heaptrack(way: Way) {
    let client = Run::tool("heaptrack").args(["-o", "heap"]).arg(workload());
    way.run(client.arg("malloc"), "", "libheaptrack_preload");
    let options = ["--flamegraph-cost-type=allocations", "-F", "folded"];
    Run::tool("heaptrack_print")
        .args(options)
        .args(paths_named("heap."))
        .succeeds();
    let folded = fs::read_to_string(scratch().join("folded")).unwrap();
    let counts = (folded.lines().filter_map(|line| line.rsplit_once(' ')))
        .filter(|(stack, _)| has_chain(stack.rsplit(';')))
        .map(|(_, count)| count.parse::<usize>().unwrap());
    assert_eq!(counts.sum::<usize>(), CALLS, "{folded}");
}

fn tcmalloc(way: Way) {
    let client = workload().run().arg("malloc").env("HEAPPROFILE", "profile");
    let printed = way.run(client, "libtcmalloc.so.4", "libtcmalloc");
    let profile = fs::read_to_string(scratch().join("profile.0001.heap")).unwrap();
    let counts = (profile.lines().filter_map(|line| line.split_once(':')))
        .filter(|(_, rest)| {
            has_returns(
                &Vec::from_iter(rest.split(' ').filter_map(address)),
                &printed,
            )
        })
        .map(|(count, _)| count.trim().parse::<usize>().unwrap());
    assert_eq!(counts.sum::<usize>(), CALLS, "{profile}");
}

fn libprofiler(way: Way) {
    let client = workload().run().arg("spin").env("CPUPROFILE", "profile");
    let printed = way.run(
        client.env("CPUPROFILE_FREQUENCY", "1000"),
        "libprofiler.so.0",
        "libprofiler",
    );
    let bytes = fs::read(scratch().join("profile")).unwrap();
    let words: Vec<_> = bytes
        .as_chunks()
        .0
        .iter()
        .copied()
        .map(u64::from_ne_bytes)
        .collect();
    // After a header of five words, each record is a count, a depth and the addresses.
    let (mut rest, mut whole, mut all) = (&words[5..], 0, 0);
    while let [count @ (1..), depth, more @ ..] = rest {
        let stack;
        (stack, rest) = more.split_at(*depth as usize);
        all += count;
        whole += count * u64::from(has_returns(stack, &printed));
    }
    assert!(whole > all / 2, "{whole} of {all} samples are whole");
}

macro_rules! both_ways {
    ($($client:ident),*) => {$(
        mod $client {
            #[test]
            fn preloaded() {
                super::$client(super::Way::Preloaded);
            }

            #[test]
            fn under_sonames() {
                super::$client(super::Way::UnderSonames);
            }
        }
    )*};
}

both_ways!(strace, perf, heaptrack, tcmalloc, libprofiler);

/// It imports an unversioned `_Unwind_Resume`. Preloaded, the system's libunwind throws with our
/// cursors; under the sonames, libgcc throws.
fn exceptions(way: Way) {
    let build = Build::program("libunwind/throws.cc").link(Link::None);
    let program = build.flag("-lunwind").build();
    let imports = Run::tool("nm").arg("-D").arg(&program).succeeds();
    assert!(imports.contains(" U _Unwind_Resume\n"), "{imports}");
    match way {
        Way::Preloaded => way.run(program.run(), "", "/libunwind.so.8"),
        Way::UnderSonames => way.run(program.run(), "libprofiler.so.0", "libprofiler"),
    };
}

both_ways!(exceptions);
