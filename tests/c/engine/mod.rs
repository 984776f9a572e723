//! The walker and its safety contract, through each interface that takes a trace.
//!
//! Tests under `x86_64` need that processor, and tests under `unemulated` need a real kernel.

mod repeated;
mod tables;

use crate::harness::{Artifact, Build, NO_EH_FRAME, Run, scratch, shared_library, target};
use std::fs;

/// The interfaces that `c-tests/support/tracer.c` has, its default first.
fn all_tracers() -> impl Iterator<Item = &'static str> {
    [
        "backtrace",
        "cursor",
        "native",
        "_Unwind_Backtrace",
        "unw_step",
    ]
    .into_iter()
}

/// Under an emulator most tests take only the tuned loop and the cursor, which the others use.
fn tracers() -> impl Iterator<Item = &'static str> {
    let is_native = target::runner().is_empty();
    all_tracers().take(if is_native { usize::MAX } else { 2 })
}

fn run_with_each_tracer(program: &Artifact) {
    for tracer in tracers() {
        program.run().env("TRACER", tracer).succeeds();
    }
}

/// Lazy binding would put the loader's work, and its use of stack, inside a first trace.
fn program(name: &str) -> Build {
    Build::program(format!("engine/{name}")).flag("-Wl,-z,now")
}

fn relay(name: &str) -> Build {
    Build::shared_object("engine/fixtures/relay.c").name(name)
}

/// Every instruction has a rule: the start-up files, which have none, are left out.
fn build_bare_relay() {
    let flags = ["-nostartfiles", "-Wl,--build-id"];
    relay("bare.so").flags(flags).build();
}

fn build_relays_with_costly_rules() {
    relay("debug_frame.so")
        .flags(NO_EH_FRAME)
        .flag("-gz")
        .build();
    relay("no_tables.so").flags(NO_EH_FRAME).flag("-g0").build();
    relay("no_header.so").flag("-Wl,--no-eh-frame-hdr").build();
}

fn build_relays_of_two_sizes(flags: &[&str]) {
    relay("small.so").flag("-DWORDS=2").flags(flags).build();
    relay("large.so").flag("-DWORDS=8").flags(flags).build();
}

fn build_sites() -> Artifact {
    Build::shared_object("engine/fixtures/sites.c")
        .flags(["-O0", "-g0"])
        .flags((!target::runner().is_empty()).then_some("-DFEW"))
        .build()
}

#[test]
fn ordinary_stacks() {
    let optimised = program("ordinary.c").build();
    for tracer in all_tracers() {
        optimised.run().env("TRACER", tracer).succeeds();
    }
    for flags in [&["-O0"][..], &["-Os", "-fno-omit-frame-pointer"]] {
        run_with_each_tracer(&program("ordinary.c").flags(flags).build());
    }
}

#[test]
fn interrupted_anywhere() {
    build_bare_relay();
    build_sites();
    if !target::excludes("sample_thrower") {
        Build::shared_object("engine/fixtures/throw.cc").build();
    }
    run_with_each_tracer(&program("interrupted.c").build());
}

#[test]
fn reloaded_libraries() {
    let program = program("reload.c").build();
    for build_id in ["-Wl,--build-id", "-Wl,--build-id=none"] {
        build_relays_of_two_sizes(&[build_id]);
        run_with_each_tracer(&program);
    }
}

#[test]
fn faults_on_a_small_stack() {
    build_relays_with_costly_rules();
    run_with_each_tracer(&program("overflow.c").build());
}

#[test]
fn no_mark_on_the_program() {
    build_relays_with_costly_rules();
    run_with_each_tracer(&program("no_mark.c").build());
}

#[test]
fn coroutines() {
    run_with_each_tracer(&program("coroutines.c").build());
}

#[test]
fn before_and_after_main() {
    build_relays_of_two_sizes(&[]);
    let early = Build::shared_object("engine/fixtures/early.c").build();
    let program = program("lifetime.c").flag(&early).build();
    for tracer in tracers() {
        assert_eq!(
            program.run().env("TRACER", tracer).succeeds(),
            "library constructor\nconstructor\nthread destructor\n\
             atexit\ndestructor\nlibrary destructor\n"
        );
    }
}

#[test]
fn native_calls() {
    program("native.c").build().run().succeeds();
}

#[test]
fn random_input() {
    program("random.c").build().run().succeeds();
}

#[test]
fn ghc_interface() {
    build_bare_relay();
    relay("stripped.so").flag("-s").build();
    program("libdw.c").build().run().succeeds();
}

mod unemulated {
    use super::*;

    #[test]
    fn system_call_filters() {
        build_bare_relay();
        run_with_each_tracer(&program("seccomp.c").build());
    }

    #[test]
    fn probes_follow_what_is_read() {
        let probes = program("probes.c").flags(["-rdynamic", "-ldl"]);
        probes.build().run().succeeds();
    }

    #[test]
    fn footprint() {
        program("footprint.c").build().run().succeeds();
    }

    /// All of it counts against the limit of `mlockall`.
    #[test]
    fn static_memory() {
        let sizes = Run::tool("size").arg(shared_library()).succeeds();
        let bss = sizes.lines().nth(1).unwrap().split_whitespace().nth(2);
        assert!(bss.unwrap().parse::<u32>().unwrap() < 256 << 10, "{sizes}");
    }

    #[test]
    fn memory() {
        let sites = build_sites();
        for copy in 0..16 {
            fs::copy(&sites, scratch().join(format!("sites{copy}.so"))).unwrap();
        }
        let program = program("memory.c").build();
        program.run().timeout(600).succeeds();
        for tracer in tracers().skip(1) {
            let run = program.run().env("TRACER", tracer);
            run.args(["bounded_cache", "exhausted"]).succeeds();
        }
    }
}

#[cfg(target_arch = "x86_64")]
mod x86_64 {
    use super::*;

    fn with_assembly(name: &str) -> Artifact {
        program(name).source("engine/x86_64/frames.S").build()
    }

    #[test]
    fn neighbours() {
        program("neighbours.c").build().run().succeeds();
    }

    #[test]
    fn damaged_frames() {
        run_with_each_tracer(&with_assembly("x86_64/damage.c"));
    }

    #[test]
    fn hand_switched_coroutines() {
        run_with_each_tracer(&with_assembly("x86_64/switch.c"));
    }

    #[test]
    fn stacks_of_runtimes() {
        let program = program("x86_64/runtimes.c").flag("-fno-omit-frame-pointer");
        run_with_each_tracer(&program.build());
    }

    #[test]
    fn generated_code() {
        run_with_each_tracer(&program("x86_64/generated.cc").build());
    }
}
