//! `liboutwards-throw.so`, beside libgcc.

use crate::harness::{
    Artifact, Build, Link, NO_TABLES, Run, root, scratch, shared_library, target, throw_library,
};
use crate::libgcc::{all_scenarios, plugin, program};
use serde_json::Value;
use std::ffi::OsString;

fn source(name: &str) -> Build {
    Build::program(format!("throw/{name}.cc")).link(Link::None)
}

/// Alone, and before and after the other library.
pub fn preloads() -> [OsString; 3] {
    let (throw, main) = (throw_library(), &*shared_library());
    [&[throw][..], &[throw, main], &[main, throw]].map(|it| std::env::join_paths(it).unwrap())
}

fn build_plugins() {
    let plugin = |name| Build::shared_object("throw/plugin.cc").name(name);
    plugin("large.so").flag("-DROOM=96").build();
    let small = |name| plugin(name).flag("-DROOM=16");
    small("small.so").build();
    small("untabled.so")
        .flag("-fno-exceptions")
        .flags(NO_TABLES)
        .build();
    small("own_libgcc.so").flag("-static-libgcc").build();
    let runtime = [
        "-static-libgcc",
        "-static-libstdc++",
        "-Wl,--exclude-libs,ALL",
    ];
    small("own_runtime.so").flags(runtime).build();
}

#[test]
fn each_case_goes_as_on_libgcc() {
    build_plugins();
    let program = source("cases").flag("-fnon-call-exceptions").build();
    program.run().succeeds();
    for libraries in preloads() {
        program.run().preload_only(libraries).succeeds();
    }
}

#[test]
fn threads_end_and_walks_go_on_in_a_program_and_a_plugin() {
    let (program, plugin) = (
        program().link(Link::None).build(),
        plugin("plugin.so").build(),
    );
    let host = Build::program("libgcc/host.c").link(Link::None).build();
    for libraries in preloads() {
        let run = program.run().preload_only(&libraries);
        run.args(all_scenarios()).succeeds();
        for first in all_scenarios() {
            let run = host.run().preload_only(&libraries).arg(&plugin);
            run.arg(first).args(all_scenarios()).succeeds();
        }
    }
}

#[test]
fn a_program_that_links_it_binds_to_it() {
    let folder = throw_library().parent().unwrap().display();
    let flags = [format!("-L{folder}"), format!("-Wl,-rpath,{folder}")];
    let program = program()
        .link(Link::None)
        .flags(flags)
        .flag("-loutwards-throw");
    let run = program.build().run().env("LD_DEBUG", "bindings");
    let output = run.args(all_scenarios()).output();
    assert!(output.status.success(), "{output}");
    for name in ["RaiseException", "Resume", "GetIPInfo"] {
        let end = format!("liboutwards-throw.so.0 [0]: normal symbol `_Unwind_{name}' [GCC_");
        assert!(output.stderr.contains(&end), "{name}: {output}");
    }
}

fn check_nests(build: Build, seed: u32, flags: &[&str]) {
    let build = build.flag("-std=gnu++17").flag(format!("-DSEED={seed}ull"));
    let (program, count) = (build.flags(flags).build(), target::rounds(10_000));
    let run = || program.run().arg(count.to_string());
    let (theirs, ours) = (
        run().succeeds(),
        run().preload_only(throw_library()).succeeds(),
    );
    assert!(theirs.matches("thrown").count() > count / 10);
    assert_eq!(ours.lines().count(), count);
    for (nest, (ours, theirs)) in ours.lines().zip(theirs.lines()).enumerate() {
        assert_eq!(ours, theirs, "nest {nest} of seed {seed}");
    }
}

#[test]
fn random_nests_agree_with_libgcc() {
    check_nests(source("nests"), 1, &["-O2"]);
    check_nests(
        source("nests"),
        2,
        &["-Os", "-fno-omit-frame-pointer", "-no-pie"],
    );
    let hardening = match target::arch() {
        "x86_64" => "-fcf-protection",
        _ => "-mbranch-protection=standard",
    };
    check_nests(source("nests"), 3, &["-O1", hardening]);
}

fn check_origins(program: &Artifact) {
    let report = |mode, format| {
        let run = program.run().arg(mode).preload_only(throw_library());
        let run = run
            .env("OUTWARDS_SIGNALS", "fatal")
            .env("OUTWARDS_FORMAT", format);
        run.output().stderr
    };
    for (mode, caller) in [
        ("plain", "main"),
        ("rethrow", "rethrows"),
        ("noexcept", "rethrows"),
        ("future", "rethrows"),
    ] {
        let stderr = report(mode, "json");
        let stored = stderr
            .lines()
            .find(|line| line.starts_with('{'))
            .expect(&stderr);
        let report: Value = serde_json::from_str(stored).unwrap();
        let frames = report["exception"]["thrown_at"]["frames"]
            .as_array()
            .expect(stored);
        let names = Vec::from_iter(
            frames
                .iter()
                .map(|it| it["function"].as_str().unwrap_or("")),
        );
        let is_origin =
            matches!(names[..], ["__cxa_throw", "first_place", next, ..] if next.contains(caller));
        assert!(is_origin, "{mode}: {names:?}");
        std::fs::write(scratch().join("stored"), stored).unwrap();
    }
    let namer = Build::program(root().join("examples/name-report.c")).build();
    let stored = std::fs::read(scratch().join("stored")).unwrap();
    let named = namer.run().stdin(stored).succeeds();
    let others = ["text", "valgrind", "xml"].map(|format| report("future", format));
    for text in others.iter().chain([&named]) {
        let origin = text
            .split_once("First thrown at:")
            .or(text.split_once("<thrown_at>"));
        let (crash, origin) = origin.expect(text);
        assert!(
            origin.contains("first_place") && !crash.contains("first_place"),
            "{text}"
        );
    }
}

#[test]
fn a_report_shows_the_first_throw() {
    check_origins(&source("origins").build());
}

#[cfg(target_arch = "x86_64")]
mod x86_64 {
    use super::*;

    #[test]
    fn landing_suits_a_shadow_stack() {
        let tracer = Build::object("libunwind/shadow_tracer.c").build();
        let program = source("shadow_stack")
            .source(&tracer)
            .flag("-fnon-call-exceptions");
        program
            .build()
            .run()
            .preload_only(throw_library())
            .succeeds();
    }
}

mod unemulated {
    use super::*;

    #[test]
    fn rust_panics() {
        let compiler = Run::tool("rustc").args(["--edition=2024", "-O"]);
        compiler
            .arg(crate::harness::source("throw/panics.rs"))
            .succeeds();
        let run = || Run::tool("./panics").arg("1");
        assert!(run().succeeds().ends_with(" 1000\n"));
        assert!(
            run()
                .preload_only(throw_library())
                .succeeds()
                .ends_with(" 1000\n")
        );
    }
}

#[cfg(all(feature = "all-tests", target_arch = "x86_64"))]
mod with_tools {
    use super::*;
    use crate::harness::llvm_runtimes;

    fn on_libcxx(build: Build) -> Build {
        let prefix = llvm_runtimes().display();
        let own = [
            format!("-isystem{prefix}/include/c++/v1"),
            format!("-L{prefix}/lib"),
            format!("-Wl,--disable-new-dtags,-rpath,{prefix}/lib"),
        ];
        let flags = ["-nostdinc++", "-nostdlib++", "-lc++", "-lc++abi"];
        build.compiler("clang++").flags(own).flags(flags)
    }

    #[test]
    fn clang_with_either_runtime() {
        check_nests(source("nests").compiler("clang++"), 4, &["-O2"]);
        check_nests(on_libcxx(source("nests")), 5, &["-O2"]);
        check_origins(&on_libcxx(source("origins")).build());
    }

    #[test]
    fn a_personality_with_llvms_own_accessors_reads_our_context() {
        build_plugins();
        let private = Build::shared_object("throw/plugin.cc").name("own_runtime.so");
        let private = private.flags(["-DROOM=16", "-static-libstdc++", "-Wl,--exclude-libs,ALL"]);
        private
            .flag(llvm_runtimes().join("lib/libunwind.a"))
            .build();
        let run = source("cases").build().run().preload_only(throw_library());
        run.arg("to_a_private_personality").succeeds();
    }

    /// gdb itself throws for each command that fails.
    #[test]
    fn gdb_runs_on_it_and_follows_its_throws() {
        let program = source("stepped").flag("-O0").build();
        let preload = format!("set environment LD_PRELOAD {}", throw_library().display());
        let commands = [
            &*preload,
            "print no_such_name",
            "catch throw",
            "run",
            "bt",
            "delete",
            "break main",
            "run",
            "next",
            "frame",
        ];
        let gdb = Run::tool("gdb").args(["-nx", "-batch"]).arg(&program);
        let gdb = gdb.args(commands.into_iter().flat_map(|it| ["-ex", it]));
        let output = gdb
            .env_remove("DEBUGINFOD_URLS")
            .preload_only(throw_library())
            .output();
        assert!(
            output.stderr.contains("No symbol \"no_such_name\""),
            "{output}"
        );
        assert!(output.stdout.contains(" in fail () "), "{output}");
        assert!(
            output.stdout.trim_end().ends_with("} catch (int) {"),
            "{output}"
        );
    }
}
