//! Programs from stock GHC compilers.

use crate::harness::cores::emulated_core;
use crate::harness::{Build, Run, library_dir, root, scratch, source};
use std::path::{Path, PathBuf};

const CHAIN: [&str; 3] = ["inner", "middle", "outer"];
const STOP: &str = "stg_stop_thread";
const MOVED: [&str; 10] = [
    STOP,
    "call_back",
    STOP,
    "call_back",
    "beneath",
    "beneath",
    STOP,
    "call_back",
    "beneath",
    STOP,
];

/// A compiler that `scripts/fetch-ghc` installs.
fn fetched_ghc(arguments: &[&str]) -> String {
    let fetch = Run::tool(root().join("scripts/fetch-ghc")).args(arguments);
    fetch.timeout(1800).succeeds().trim().to_owned()
}

/// A function with more live values than a small bitmap can describe.
fn wide_module() -> String {
    let names: Vec<_> = (0..70).map(|n| format!("v{n}")).collect();
    let values: String = names
        .iter()
        .zip(1..)
        .map(|(name, n)| format!("case opaque (n + {n}) of {{ !{name} -> "))
        .collect();
    format!(
        "{{-# LANGUAGE BangPatterns #-}}\nmodule Wide where\n\
         {{-# NOINLINE opaque #-}}\nopaque :: Int -> Int\nopaque n = n * n\n\
         {{-# NOINLINE wide #-}}\nwide :: (Int -> Int) -> Int -> Int\n\
         wide leaf n = {values}case leaf n of {{ !r -> r * {} }}{}\n",
        names.join(" * "),
        "}".repeat(names.len()),
    )
}

fn unlinked_ghc(compiler: &str, flags: &[&str]) -> Run {
    Run::tool(compiler)
        .args([
            "-v0",
            "-Wall",
            "-Werror",
            "-rtsopts",
            "-outputdir",
            "objects",
            "-o",
            "program",
        ])
        .args(flags)
        .timeout(600)
}

fn ghc(compiler: &str, flags: &[&str]) -> Run {
    let folder = library_dir().display();
    unlinked_ghc(compiler, flags).args([
        format!("-L{folder}"),
        format!("-optl-Wl,-rpath,{folder}"),
        "-loutwards".to_owned(),
    ])
}

struct Program(PathBuf);

impl Program {
    fn build(compiler: &str, flags: &[&str]) -> Self {
        std::fs::write(scratch().join("Wide.hs"), wide_module()).unwrap();
        let probe = Build::object("haskell/probe.c").flag("-fPIC").build();
        ghc(compiler, flags)
            .arg(source("haskell/Scenarios.hs"))
            .arg(&probe)
            .succeeds();
        Self(scratch().join("program"))
    }

    fn run(&self, scenario: &str) -> Run {
        Run::program(&self.0).arg(scenario).timeout(120)
    }

    /// Checks the one trace of a scenario.
    #[track_caller]
    fn shows(&self, scenario: &str, expected: &[&[&str]]) {
        let (trace, expected) = (self.run(scenario).succeeds(), expected.concat());
        assert_eq!(
            landmarks(&trace, &expected),
            expected,
            "{scenario}: {trace}"
        );
    }

    fn check_every_kind_of_frame(&self) {
        let end = [STOP, "hs_main", "(whole)"];
        self.shows("unsafe", &[&["print_trace"], &CHAIN, &end]);
        self.shows("safe", &[&["print_trace"], &CHAIN, &end]);
        self.shows("base", &[&["collectStackTrace", STOP, "hs_main"]]);
        self.shows(
            "handler",
            &[&CHAIN, &["stg_unmaskAsyncExceptionszh_ret"], &end],
        );
        self.shows(
            "catch",
            &[
                &CHAIN,
                &["stg_unmask", "stg_catch_frame", "stg_catch_frame"],
                &end,
            ],
        );
        self.shows(
            "stm",
            &[
                &CHAIN,
                &[
                    "stg_catch_retry_frame",
                    "stg_catch_stm_frame",
                    "stg_atomically_frame",
                ],
                &end,
            ],
        );
        self.shows("wide", &[&["wide"], &CHAIN, &end]);
        let callback = [STOP, "call_back"];
        self.shows(
            "callbacks",
            &[&CHAIN, &callback, &callback, &callback, &end],
        );

        let deep = self.run("deep").succeeds();
        assert_eq!(deep.matches("descend").count(), 100_000);
        assert!(deep.contains("stg_stack_underflow_frame") && deep.ends_with("(whole)\n"));

        let threads = self.run("threads").succeeds();
        let expected = [&CHAIN[..], &[STOP, "(whole)"]].concat();
        assert_eq!(
            threads
                .lines()
                .filter(|trace| landmarks(trace, &expected) == expected)
                .count(),
            200,
            "{threads}"
        );
    }

    /// The collector moves the stacks of the callers of C, and not one of them is like another.
    fn check_moved_stacks(&self) {
        self.shows("moved", &[&CHAIN, &MOVED, &["hs_main", "(whole)"]]);
    }

    fn check_long_traces(&self) {
        let order = |first| [&[first][..], &["beneath"; 700], &[STOP, "hs_main"]].concat();
        self.shows("long", &[&order("collectStackTrace")]);
        let traces = self.run("chunks").succeeds();
        let expected = [&order("")[1..], &["print_chunks"]].concat();
        let found: Vec<_> = traces.lines().map(|it| landmarks(it, &expected)).collect();
        assert_eq!(found, [&expected[..]; 2], "{traces}");
    }

    fn check_bad_stacks(&self) {
        let whole = [&CHAIN[..], &[STOP, "hs_main"]].concat();
        let damaged = self.run("damaged").succeeds();
        assert_eq!(damaged.lines().count(), 5);
        for trace in damaged.lines() {
            assert!(
                trace.ends_with("(short)") && CHAIN.starts_with(&landmarks(trace, &whole)),
                "{trace}"
            );
        }
    }

    fn check_samples(&self) {
        let samples = self.run("samples").succeeds();
        let whole = samples
            .lines()
            .filter(|trace| trace.contains(STOP) && trace.ends_with("(whole)"));
        let (whole, all) = (whole.count(), samples.lines().count());
        println!("{whole} of {all} samples are whole");
        assert!(all > 0 && 100 * whole >= 95 * all, "{samples}");
        for trace in samples
            .lines()
            .filter(|trace| trace.contains("work") && trace.contains(STOP))
        {
            assert_eq!(landmarks(trace, &CHAIN), CHAIN, "{trace}");
        }
    }

    fn check_reports(&self) {
        let callers = ["Main.inner", "Main.middle", "Main.outer"];
        let crash = self.run("fault").env("OUTWARDS_SIGNALS", "fatal").output();
        let quit = self.run("quit").output();
        let by_setting = self.run("quit-by-setting").env("OUTWARDS_SIGNALS", "quit");
        let by_setting = by_setting.output();
        assert_eq!(crash.signal(), Some(11), "{crash}");
        assert!(quit.status.success(), "{quit}");
        for (report, leaf) in [(crash, "fault"), (quit, "raise"), (by_setting, "raise")] {
            let text = report.stderr.replace("Main.$w", "Main.");
            assert_eq!(landmarks(&text, &callers), callers, "{report}");
            assert!(
                text.rfind(leaf).is_some() && text.find(leaf) < text.find(callers[0]),
                "{report}"
            );
        }
    }

    fn check_all(&self) {
        self.check_reports();
        self.check_every_kind_of_frame();
        self.check_moved_stacks();
        self.check_long_traces();
        self.check_bad_stacks();
        self.check_samples();
    }
}

/// For each name of a trace that contains one of `wanted`, that one.
fn landmarks<'a>(trace: &str, wanted: &[&'a str]) -> Vec<&'a str> {
    let landmark = |name: &str| wanted.iter().copied().find(|wanted| name.contains(wanted));
    trace.split_whitespace().filter_map(landmark).collect()
}

#[test]
fn optimised_with_debug_information() {
    Program::build("ghc", &["-O", "-g"]).check_all();
}

#[test]
fn unoptimised() {
    Program::build("ghc", &["-O0"]).check_all();
}

#[test]
fn threaded() {
    let program = Program::build("ghc", &["-O2", "-threaded", "-with-rtsopts=-N2 -qg"]);
    program.check_all();
    program.shows("idle", &[&CHAIN, &[STOP, "hs_main", "(whole)"]]);
    program.shows("idle-worker", &[&CHAIN, &[STOP, "(whole)"]]);
}

#[test]
fn profiling() {
    Program::build("ghc", &["-O", "-prof"]).check_all();
}

#[test]
fn a_runtime_that_aligns_its_frame() {
    let run = Build::object("haskell/aligned_run.S").build();
    Program::build("ghc", &["-O", run.to_str().unwrap()]).check_all();
}

#[test]
fn cores_of_aarch64() {
    let compiler = fetched_ghc(&["aarch64"]);
    let libraries = Path::new(&compiler).parent().unwrap();
    std::fs::write(scratch().join("Wide.hs"), wide_module()).unwrap();
    let sources = ["Scenarios.hs", "dump.c"].map(|name| source("haskell").join(name));
    unlinked_ghc(&compiler, &["-O"]).args(sources).succeeds();
    let reader = Build::program(root().join("examples/core.c"))
        .flag("-U_GNU_SOURCE")
        .name("reader");
    let (reader, end) = (reader.build(), [STOP, "hs_main", "_start"]);
    for (scenario, expected) in [
        ("unsafe", [&CHAIN[..], &end].concat()),
        ("safe", [&CHAIN[..], &end].concat()),
        ("wide", [&["wide"][..], &CHAIN, &end].concat()),
        ("moved", [&CHAIN[..], &MOVED, &end[1..]].concat()),
    ] {
        let qemu = Run::tool("qemu-aarch64").arg("-L").arg(libraries);
        let (_, core) = emulated_core(&qemu.args(["./program", scenario]));
        let report = reader
            .run()
            .arg(&core)
            .arg("program")
            .arg(libraries)
            .succeeds();
        std::fs::remove_file(core).unwrap();
        let trace = report
            .split("\n\n")
            .next()
            .unwrap()
            .replace("libc_start", "");
        assert_eq!(landmarks(&trace, &expected), expected, "{report}");
    }
}

#[test]
fn dynamic() {
    Program::build("ghc", &["-O", "-dynamic"]).check_all();
}

#[test]
fn another_version() {
    Program::build(&fetched_ghc(&[]), &["-O"]).check_all();
}

#[test]
fn a_stripped_program_gives_the_same_number_of_frames() {
    let program = Program::build("ghc", &["-O"]);
    let frames = || {
        program
            .run("callbacks")
            .succeeds()
            .split_whitespace()
            .count()
    };
    let before = frames();
    Run::tool("strip")
        .args(["--remove-section=.comment", "program"])
        .succeeds();
    assert_eq!(frames(), before);
}

#[test]
fn bytecode_in_the_interpreter() {
    let expression = "let go n = if n == 0 then unsafePerformIO getStackTrace \
                                 else case go (n - 1) of { Just f -> Just (take 999 f); _ -> Nothing } \
                      in putStrLn (unwords (maybe [] (map functionName) (go (3 :: Int))))";
    let trace = Run::tool("ghc")
        .args([
            "-e",
            "import GHC.ExecutionStack",
            "-e",
            "import System.IO.Unsafe",
            "-e",
            expression,
        ])
        .preload()
        .timeout(120)
        .succeeds();
    assert!(
        trace.matches("stg_ctoi").count() >= 3 && trace.contains(STOP),
        "{trace}"
    );
}

#[test]
fn the_example_with_ghc() {
    ghc("ghc", &["-O", "-g"])
        .arg(root().join("examples/haskell/Trace.hs"))
        .succeeds();
    check_example(scratch().join("program"));
}

#[test]
fn the_example_with_cabal() {
    std::fs::write(
        scratch().join("Setup.hs"),
        "import Distribution.Simple\nmain = defaultMain\n",
    )
    .unwrap();
    let setup = |command: &str| {
        Run::tool("runghc")
            .arg(scratch().join("Setup.hs"))
            .args([
                command,
                &format!("--builddir={}", scratch().join("dist").display()),
            ])
            .current_dir(root().join("examples/haskell"))
            .timeout(600)
    };
    setup("configure")
        .arg(format!("--extra-lib-dirs={}", library_dir().display()))
        .succeeds();
    setup("build").succeeds();
    check_example(scratch().join("dist/build/trace/trace"));
}

fn check_example(program: PathBuf) {
    let trace = Run::program(program)
        .env("LD_LIBRARY_PATH", library_dir())
        .stdin("")
        .succeeds();
    assert!(
        trace.contains("Trace.hs:") && trace.contains(STOP),
        "{trace}"
    );
}
