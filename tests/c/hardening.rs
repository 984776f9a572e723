//! Failing system calls and allocations, a soak, and inputs that once broke the library.

use crate::harness::{Artifact, Build, Link, NO_EH_FRAME, Run, shared_library, target};

fn relay(name: &str) -> Build {
    Build::shared_object("engine/fixtures/relay.c").name(name)
}

#[test]
fn an_unknown_cie_hides_no_later_entry() {
    let library = Build::shared_object("hardening/odd_cie.c")
        .source("engine/fixtures/relay.c")
        .flags(NO_EH_FRAME)
        .build();
    let run = Build::program("engine/tables.c").build().run();
    let run = run.env("LIBRARY", &library).env("SOURCE", ".debug_frame");
    run.succeeds();
}

/// These fork thousands of times, or sample at a rate that an emulator cannot keep up with.
mod unemulated {
    use super::*;

    fn failing(name: &str) -> Build {
        Build::program(format!("hardening/{name}.c"))
            .source("hardening/failing.c")
            .flags(["-rdynamic", "-Wl,--build-id,-z,now", "-ldl"])
    }

    fn foreign() -> Artifact {
        let recorder = failing("foreign").source("offline/capture.c");
        recorder.source("offline/replay.c").build()
    }

    /// Fails each system call, and then each allocation. A case prints how many it has.
    fn fail_each(run: impl Fn() -> Run) {
        let calls = run().timeout(1800).succeeds();
        let allocations = run().env("FAIL_ALLOCATIONS", "1").timeout(1800).succeeds();
        eprintln!("system calls:\n{calls}allocations:\n{allocations}");
        // A heap that maps its blocks together would give one or two.
        let most = allocations.lines().map(|line| line.parse::<u32>().unwrap());
        assert!(most.max() > Some(20), "{allocations}");
    }

    #[test]
    fn failures_in_this_process() {
        relay("debug_frame.so")
            .flags(NO_EH_FRAME)
            .flag("-gz")
            .build();
        relay("no_tables.so").flags(NO_EH_FRAME).flag("-g0").build();
        relay("no_header.so").flag("-Wl,--no-eh-frame-hdr").build();
        relay("split.so").flag("-gsplit-dwarf").build();
        relay("stripped.so").build();
        let compiler = target::toolchain().get_compiler();
        let objcopy = Run::tool(compiler.path()).arg("-print-prog-name=objcopy");
        let objcopy = objcopy.succeeds();
        for arguments in [
            "--only-keep-debug --compress-debug-sections stripped.so stripped.debug",
            "--strip-all --add-gnu-debuglink=stripped.debug stripped.so",
        ] {
            let objcopy = Run::tool(objcopy.trim());
            objcopy.args(arguments.split(' ')).succeeds();
        }
        let program = failing("local").build();
        fail_each(|| program.run());
    }

    #[test]
    fn failures_with_other_processes() {
        let program = foreign();
        let traced = (target::arch() == "x86_64").then_some("traced_process");
        let cases = ["samples", "stored_report"];
        fail_each(|| program.run().args(cases).args(traced));
    }

    #[cfg(feature = "all-tests")]
    #[test]
    fn failures_with_a_core() {
        let crasher = Build::program("offline/crash.c").flag("-O1");
        let commands = ["handle SIGUSR1 nostop", "run", "generate-core-file core"];
        Run::tool("gdb")
            .args(["-nx", "-batch"])
            .args(commands.iter().flat_map(|command| ["-ex", command]))
            .arg(crasher.link(Link::None).build())
            .succeeds();
        let program = foreign();
        fail_each(|| program.run().env("CORE", "core").arg("core"));
    }

    #[test]
    fn failures_while_loading() {
        let program = failing("loading").link(Link::None).build();
        program.run().env("LIBRARY", shared_library()).succeeds();
    }

    /// `make soak` sets `SOAK_SECONDS`.
    #[test]
    fn soak() {
        let variants: [&[&str]; 3] = [&["-Wl,--build-id"], &["-Wl,--build-id=none"], &NO_EH_FRAME];
        for (index, flags) in variants.iter().cycle().take(6).enumerate() {
            relay(&format!("relay{index}.so"))
                .flag(format!("-DWORDS={}", 2 + 2 * index))
                .flags(*flags)
                .build();
        }
        let seconds = std::env::var("SOAK_SECONDS").map_or(0, |text| text.parse().unwrap());
        let program = Build::program("hardening/soak.c").build();
        eprint!("{}", program.run().timeout(seconds + 120).succeeds());
    }
}
