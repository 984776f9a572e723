//! Naming addresses: each form that debug information is shipped in, and each way it goes wrong.

use crate::harness::{Artifact, Build, Link, Run, scratch, target};
use std::fs;
use std::path::Path;

mod bad_input;
mod compressed;
mod demangling;
mod forms;
#[cfg(feature = "all-tests")]
mod llvm;
mod optimised;

// What `tally` prints for the sample.
const EVERYTHING: &str = "functions=6 lines=6 inlined=4";
const NO_INLINED_CALLS: &str = "functions=6 lines=6 inlined=0";
const FUNCTIONS_ONLY: &str = "functions=6 lines=0 inlined=0";
const EXPORTED_ONLY: &str = "functions=3 lines=0 inlined=0";

/// The sample, as `sample.so`.
fn sample(flags: &str) -> Build {
    Build::shared_object("symbols/sample.c")
        .source("symbols/sample_other.c")
        .flag("-Wl,--build-id")
        .flags(flags.split_whitespace())
}

/// A build of the sample with other code at other addresses, as `other.so`.
fn other_build(flags: &str) -> Artifact {
    sample(flags).flag("-O0").name("other.so").build()
}

/// Runs commands, one a line, in the test's folder. binutils are the target's.
fn tools(commands: &str) {
    for command in commands.lines() {
        let mut words = command.split_whitespace();
        let tool = match words.next().unwrap() {
            name @ ("objcopy" | "strip" | "readelf") => binutil(name),
            name => Run::tool(name),
        };
        tool.args(words).succeeds();
    }
}

fn binutil(name: &str) -> Run {
    let compiler = target::toolchain().get_compiler();
    let path = Run::tool(compiler.path())
        .arg(format!("-print-prog-name={name}"))
        .succeeds();
    Run::tool(path.trim())
}

/// Moves the debug information and symbols of `sample.so` to `sample.debug`, with a link.
fn separate() {
    tools(
        "objcopy --only-keep-debug sample.so sample.debug
         objcopy --strip-all --add-gnu-debuglink=sample.debug sample.so",
    );
}

fn move_to(from: &str, to: impl AsRef<Path>) {
    let to = scratch().join(to);
    fs::create_dir_all(to.parent().unwrap()).unwrap();
    fs::rename(scratch().join(from), to).unwrap();
}

/// Runs `tally`'s steps, with no debug files but the test's own in reach.
fn tally(steps: &str) -> Run {
    if !scratch().join("tally").exists() {
        Build::program("symbols/tally.c").build();
    }
    Run::program(scratch().join("tally"))
        .args(steps.split_whitespace())
        .env("HOME", scratch())
        .env_remove("XDG_CACHE_HOME")
        .env_remove("DEBUGINFOD_CACHE_PATH")
        .env_remove("OUTWARDS_DEBUG_PATH")
}

fn tally_sample() -> Run {
    tally("load ./sample.so run")
}

/// Checks `tally`'s counts, and that the problem that it was told of has these words.
#[track_caller]
fn expect(run: Run, counts: &str, problem: &str) {
    let output = run.succeeds();
    let (got_counts, got_problem) = output.split_once('\n').unwrap();
    assert_eq!(got_counts, counts, "{output}");
    assert!(got_problem.contains(problem), "{output}");
    assert_eq!(got_problem.is_empty(), problem.is_empty(), "{output}");
}

/// `probe`'s answer for each address: its calls, each as symbol, function and position.
fn probe(object: &Path, addresses: &[u64]) -> Vec<Vec<[String; 3]>> {
    let input: String = addresses
        .iter()
        .map(|address| format!("{address:x}\n"))
        .collect();
    let output = Build::program("symbols/probe.c")
        .build()
        .run()
        .arg(object)
        .stdin(input)
        .succeeds();
    let call = |line: &str| {
        line.split('\t')
            .map(String::from)
            .collect::<Vec<_>>()
            .try_into()
            .unwrap()
    };
    output
        .split_terminator("\n\n")
        .map(|calls| calls.lines().map(call).collect())
        .collect()
}

/// The address, size and name of each function in a file's symbol tables.
fn functions_of(object: &Path) -> Vec<(u64, u64, String)> {
    let table = binutil("readelf")
        .args(["-sW", "--sym-base=16"])
        .arg(object)
        .succeeds();
    let hex = |text: &str| u64::from_str_radix(text.trim_start_matches("0x"), 16).unwrap();
    let function = |line: &str| match *line.split_whitespace().collect::<Vec<_>>() {
        [_, address, size, "FUNC", .., section, name] if section.parse::<u32>().is_ok() => {
            Some((hex(address), hex(size), name.to_owned()))
        }
        _ => None,
    };
    table.lines().filter_map(function).collect()
}

#[test]
fn names_outlast_the_main_thread() {
    sample("-Wl,--build-id=none").build();
    expect(tally("orphan load ./sample.so chdir / run"), EVERYTHING, "");
    Build::program("symbols/tally.c")
        .source("symbols/sample.c")
        .source("symbols/sample_other.c")
        .build();
    expect(tally("orphan remove tally run"), EVERYTHING, "");
}

#[test]
fn many_frames_are_named_at_once() {
    Build::program("symbols/frames.c").build().run().succeeds();
}

#[test]
fn lookups_keep_their_contract() {
    let archive = (!target::excludes("archive")).then_some(Link::Archive);
    for link in [Link::Shared].into_iter().chain(archive) {
        Build::program("symbols/lookup.c")
            .flag("-Wl,--build-id=0x0123abcd,-z,now")
            .link(link)
            .build()
            .run()
            .succeeds();
    }
}
