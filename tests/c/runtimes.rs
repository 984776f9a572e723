//! Generated code: perf maps, jitdumps, GDB's JIT interface, and what a runtime's author calls.

use crate::harness::{Artifact, Build, Output, root, scratch, source};
use std::fs;

fn program(name: &str) -> Artifact {
    Build::program(format!("runtimes/{name}.c")).build()
}

fn example(name: &str) -> Artifact {
    let source = root().join(format!("examples/{name}.c"));
    Build::program(source).flag("-U_GNU_SOURCE").build()
}

/// What `object_list.h` publishes.
fn build_object() {
    let object = Build::object("runtimes/compiled_late.c").name("compiled_late.o");
    // No engine compresses its objects, as some assemblers do by default.
    let flags = [
        "-O0",
        "-fno-sanitize=all",
        "-Wa,--nocompress-debug-sections",
    ];
    object.flags(flags).build();
}

/// Asserts that `text` has these parts in this order.
#[track_caller]
fn assert_in_order(output: &Output, text: &str, parts: &[&str]) {
    let rest = (parts.iter()).try_fold(text, |rest, part| Some(rest.split_once(part)?.1));
    assert!(rest.is_some(), "{parts:?} in {output}");
}

#[test]
fn perf_maps() {
    program("perf_map").run().succeeds();
}

#[test]
fn jitdumps() {
    program("jitdump").run().succeeds();
}

#[test]
fn gdbs_objects() {
    build_object();
    let run = program("gdb").run();
    (run.env("SOURCE", source("runtimes/compiled_late.c"))).succeeds();
}

#[test]
fn calls_for_authors() {
    program("authors").run().succeeds();
}

#[test]
fn the_interpreters_calls_are_in_traces_and_reports() {
    let script = "inner trace 8 peek\n\nmiddle inner\nmain 'middle apply\n";
    fs::write(scratch().join("script"), script).unwrap();
    let output = example("interpreter").run().arg("script").output();
    assert_eq!(output.signal(), Some(libc::SIGSEGV), "{output}");
    for (text, place) in [
        (&output.stdout, "script:1:7"),
        (&output.stderr, "script:1:15"),
    ] {
        let calls = [" inner ", place, " middle ", "script:3:8", " run "];
        let callers = [" main ", "script:4:14", " run ", " main ", "interpreter.c"];
        assert_in_order(&output, text, &[calls, callers].concat());
    }
}

mod unemulated {
    use super::*;

    #[test]
    fn all_sources_serve_from_outside() {
        build_object();
        let cases = ["in_a_live_process", "in_a_container"];
        program("outside").run().args(cases).succeeds();
    }
}

#[cfg(all(feature = "all-tests", target_arch = "x86_64"))]
mod with_tools {
    use super::*;
    use crate::harness::Run;

    const JAVA_MAP: [&str; 3] = [
        "-XX:+UnlockDiagnosticVMOptions",
        "-XX:+DumpPerfMapAtExit",
        "-XX:+PreserveFramePointer",
    ];

    fn node(flag: &str) -> Run {
        let node = Run::tool("node").arg(flag);
        node.arg(source("runtimes/work.js"))
    }

    fn python() -> Run {
        let fetch = Run::tool(root().join("scripts/fetch-python")).timeout(900);
        Run::tool(fetch.succeeds().trim())
    }

    fn python_with(option: &str) -> Run {
        (python().args(["-X", option])).arg(source("runtimes/work.py"))
    }

    fn java(flags: &[&str]) -> Run {
        let javac = Run::tool("javac").args(["-d", "."]);
        javac.arg(source("runtimes/Work.java")).succeeds();
        Run::tool("java").args(flags).arg("Work")
    }

    fn lli(kind: &str) -> Run {
        let clang = Run::tool("clang").args(["-g", "-O1", "-S", "-emit-llvm", "-o", "late.ll"]);
        clang.arg(source("runtimes/compiled_late.c")).succeeds();
        Run::tool("lli").args([&format!("-jit-kind={kind}"), "late.ll"])
    }

    /// Under 1% of the leaves are unnamed, and most samples have whole stacks with these calls.
    fn check_profile(runtime: Run, calls: &[&str]) {
        let sampler = Build::program("offline/sampler.c").build();
        let profile = sampler.run().running(&runtime).succeeds();
        let samples = |is_wanted: &dyn Fn(&str) -> bool| -> u32 {
            let lines = profile.lines().map(|line| line.rsplit_once(' ').unwrap());
            let wanted = lines.filter(|(stack, _)| is_wanted(stack));
            wanted.map(|(_, count)| count.parse::<u32>().unwrap()).sum()
        };
        let has_calls = |stack: &str| {
            let rest = (calls.iter()).try_fold(stack, |rest, call| Some(rest.split_once(call)?.1));
            rest.is_some() && !stack.contains("[incomplete]")
        };
        let all = samples(&|_| true);
        let unnamed = samples(&|stack| stack.ends_with(";[unknown]"));
        assert!(all >= 50 && 100 * unnamed < all, "{profile}");
        assert!(3 * samples(&has_calls) > all, "{profile}");
    }

    fn check_report(runtime: Run, calls: &[&str]) {
        let output = runtime.preload().env("OUTWARDS_SIGNALS", "fatal").output();
        let report = output.stderr.rsplit_once("\nThread ").unwrap_or_default();
        assert_in_order(&output, report.1, calls);
    }

    #[test]
    fn node_is_named_by_its_map() {
        let node = || node("--perf-basic-prof");
        check_profile(node(), &["node::Start", "hotLoop "]);
        check_report(node().arg("crash"), &["hotLoop ", "work.js:5"]);
    }

    #[test]
    fn node_is_named_by_its_jitdump() {
        check_profile(node("--perf-prof"), &["node::Start", "hotLoop "]);
    }

    #[test]
    fn java_is_named_by_its_map() {
        check_profile(java(&JAVA_MAP), &[";JavaMain;", "Work.hotLoop("]);
        check_report(java(&[]).arg("crash"), &["Work.hotLoop(", " JavaMain "]);
    }

    #[test]
    fn python_is_named_by_its_map_and_its_jitdump() {
        for option in ["perf", "perf_jit"] {
            check_profile(python_with(option), &["py::outer_call:", "py::hot_loop:"]);
        }
        let calls = ["py::hot_loop:", "py::outer_call:", "py::<module>:"];
        check_report(python_with("perf").arg("crash"), &calls);
    }

    #[test]
    fn llvms_engines_are_named_by_their_objects() {
        check_profile(lli("orc"), &["runAsMain", ";main;hot_loop"]);
        let calls = [
            " give_up ",
            "late.c:7:",
            " hot_loop ",
            "late.c:14:",
            " main ",
        ];
        check_report(lli("orc").arg("crash"), &calls);
        // This one may write a jitdump too, which has no inlined calls.
        let mcjit = lli("mcjit").arg("crash").env("JITDUMPDIR", scratch());
        check_report(mcjit, &[" hot_loop ", "late.c:", " main "]);
    }

    #[test]
    fn wasmtime_is_named_by_its_objects_and_its_jitdump() {
        for (source_of_names, place) in [("gdb", ".wasm:"), ("jitdump", "")] {
            let host = python().arg(source("runtimes/wasm.py"));
            let calls = ["inner_wasm", place, "outer_wasm"];
            check_report(host.arg(source_of_names), &calls);
        }
    }

    #[test]
    fn all_sources_serve_a_core_file() {
        build_object();
        program("outside").run().arg("in_a_core_file").succeeds();
    }
}
