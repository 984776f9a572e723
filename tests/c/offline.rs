//! Other processes: samples, their files, and cores.

use crate::harness::{self, Build, Run, scratch, source, target};

fn recorder(main: &str) -> Build {
    Build::program(format!("offline/{main}.c"))
        .source("offline/capture.c")
        .source("offline/replay.c")
        .flag("-Wl,--build-id")
}

#[test]
fn samples_unwind_as_the_process_saw() {
    recorder("samples").build().run().succeeds();
}

#[test]
fn only_the_right_file_is_used() {
    let other = recorder("files").flag("-O1").name("other").build();
    let program = recorder("files").build();
    let compiler = target::toolchain().get_compiler();
    let objcopy = Run::tool(compiler.path()).arg("-print-prog-name=objcopy");
    Run::tool(objcopy.succeeds().trim())
        .arg("--only-keep-debug")
        .args([&*program, "debug".as_ref()])
        .succeeds();
    let run = program.run().env("OTHER", &other).env("DEBUG", "debug");
    run.succeeds();
}

/// The writer runs on the target, and the reader with the host's library.
#[test]
fn the_host_unwinds_what_the_target_wrote() {
    let writer = recorder("writer").source("offline/transfer.c").build();
    writer.run().succeeds();

    let library = harness::host_library_dir();
    let sources = [
        "reader",
        "replay",
        "transfer",
        "../support/check",
        "../support/chain",
        "../support/process",
    ];
    Run::tool("cc")
        .args(["-D_GNU_SOURCE", "-pthread", "-o", "reader", "-I"])
        .arg(harness::root().join("include"))
        .arg("-I")
        .arg(source("support"))
        .args(sources.map(|name| source(format!("offline/{name}.c"))))
        .arg(library.join("liboutwards.so"))
        .succeeds();
    let reader = Run::tool(scratch().join("reader"));
    reader.env("LD_LIBRARY_PATH", library).succeeds();
}

mod unemulated {
    use super::*;

    #[test]
    fn a_live_process_is_captured_and_goes_on() {
        Build::program("offline/attach.c").build().run().succeeds();
    }
}

#[cfg(feature = "all-tests")]
mod with_tools {
    use super::*;
    use crate::harness::{Artifact, Link};
    use std::collections::BTreeMap;
    use std::fs;
    use std::path::PathBuf;

    fn example(name: &str) -> Artifact {
        let path = harness::root().join(format!("examples/{name}.c"));
        Build::program(path)
            .flag("-U_GNU_SOURCE")
            .name(format!("example-{name}"))
            .build()
    }

    fn crasher() -> Build {
        Build::program("offline/crash.c")
            .flags(["-O1", "-g0"])
            .link(Link::None)
    }

    fn gdb(commands: &[&str]) -> Run {
        let gdb = Run::tool("gdb").args(["-nx", "-batch"]);
        gdb.args(commands.iter().flat_map(|command| ["-ex", command]))
    }

    fn dump_with_gdb(program: &Artifact) -> PathBuf {
        let commands = [
            "handle SIGUSR1 nostop",
            "run",
            "generate-core-file gdb.core",
        ];
        gdb(&commands).arg(program).succeeds();
        scratch().join("gdb.core")
    }

    /// Runs a command that dumps core, and finds the file whose name starts with `prefix`.
    fn dump(command: &[&str], prefix: &str) -> Option<PathBuf> {
        let limit = r#"ulimit -c "$(ulimit -H -c)" && exec "$@""#;
        let output = Run::tool("sh")
            .args(["-c", limit, "sh"])
            .args(command)
            .output();
        assert_eq!(output.signal(), Some(libc::SIGSEGV), "{output}");
        let mut files = fs::read_dir(scratch()).unwrap().map(Result::unwrap);
        Some(
            files
                .find(|file| file.file_name().to_string_lossy().starts_with(prefix))?
                .path(),
        )
    }

    /// The addresses of each thread, from lines `Thread ID,` and those that have `0xADDRESS` early.
    fn stacks(text: &str) -> BTreeMap<u32, Vec<u64>> {
        let address = |line: &str| {
            let mut words = line.split_whitespace().take(2);
            u64::from_str_radix(words.find_map(|word| word.strip_prefix("0x"))?, 16).ok()
        };
        let threads = text.split("Thread ").skip(1).filter_map(|thread| {
            let id = thread.split([',', '\n']).next()?.parse().ok()?;
            Some((id, thread.lines().filter_map(address).collect()))
        });
        threads.collect()
    }

    fn check_against_gdb(program: &Artifact, core: &PathBuf) {
        // Without debug information, gdb makes up no frames for inlined calls and tail calls.
        let commands = [
            "set backtrace past-main",
            "set backtrace past-entry",
            r#"thread apply all frame apply all -q printf "0x%lx\n", $pc"#,
        ];
        let gdb = gdb(&commands).args(["-iex", "set debug-file-directory"]);
        let theirs = gdb.arg(program).arg(core).succeeds();
        let theirs = theirs.replace("(LWP ", "Thread ").replace(')', ",");
        let ours = example("core").run().arg(core).succeeds();
        let mut expected = stacks(&theirs);
        expected.retain(|_, frames| !frames.is_empty());
        assert_eq!(stacks(&ours), expected, "{ours}\n{theirs}");
        check_names(&ours);
    }

    fn check_names(report: &str) {
        assert!(report.contains("signal 11"), "{report}");
        assert_eq!(stacks(report).len(), 4, "{report}");
        assert!(!report.contains("the trace ends here"), "{report}");
        for (name, count) in [
            ("crashes", 1),
            ("main", 1),
            ("runs", 3),
            ("spins", 1),
            ("handles", 1),
            ("sleeps", 7),
        ] {
            assert_eq!(
                report.matches(&format!("  {name}  ")).count(),
                count,
                "{name} in {report}"
            );
        }
    }

    #[test]
    fn cores_agree_with_gdb() {
        let variants: [&[&str]; 4] = [
            &[],
            &["-fuse-ld=lld"],
            &["-static"],
            &["-no-pie", "-Wl,--build-id=none"],
        ];
        for flags in variants {
            let program = crasher().flags(flags).build();
            let mut cores = vec![dump_with_gdb(&program)];
            match dump(&["./crash"], "core") {
                Some(core) => cores.push(core),
                None => eprintln!("not run: this kernel leaves no core in the current folder"),
            }
            for core in &cores {
                check_against_gdb(&program, core);
                fs::remove_file(core).unwrap();
            }
        }
    }

    #[test]
    fn code_that_is_not_mapped_from_a_file_on_disk() {
        let library = Build::shared_object("offline/moved_code.c").name("library.so");
        library.link(Link::None).build();
        for flags in [&["-pie"][..], &["-no-pie", "-Wl,-z,noseparate-code"]] {
            let program = Build::program("offline/moved_code.c").flags(flags);
            let program = program.link(Link::None).build();
            let cores = [
                Some(dump_with_gdb(&program)),
                dump(&["./moved_code"], "core"),
            ];
            for core in cores.into_iter().flatten() {
                let report = example("core").run().arg(&core).succeeds();
                for name in ["crashes", "passes_on", "main", "moved_code.c:"] {
                    assert!(report.contains(name), "{core:?} {flags:?}: {report}");
                }
                fs::remove_file(core).unwrap();
            }
        }
    }

    #[test]
    fn a_debug_file_is_not_taken_for_a_missing_program() {
        let program = crasher().flag("-g").build();
        let core = dump_with_gdb(&program);
        let objcopy = Run::tool("objcopy").arg("--only-keep-debug");
        objcopy.arg(&program).arg("only-debug").succeeds();
        let reader = example("core").run().arg(&core);
        let report = reader.arg("only-debug").succeeds();
        assert!(report.contains("holds only debug information"), "{report}");
        assert!(report.contains("crash.c:"), "{report}");
    }

    #[test]
    fn damaged_cores_give_errors_or_shorter_traces() {
        let program = crasher().build();
        let test = Build::program("offline/damaged_cores.c").build();
        for core in [Some(dump_with_gdb(&program)), dump(&["./crash"], "core")]
            .into_iter()
            .flatten()
        {
            test.run().env("CORE", &core).succeeds();
            fs::remove_file(core).unwrap();
        }
    }

    #[test]
    fn a_core_takes_no_rebuilt_program() {
        let reader = example("core");
        for build_id in ["-Wl,--build-id", "-Wl,--build-id=none"] {
            let program = crasher().flag(build_id).build();
            let core = dump_with_gdb(&program);
            fs::rename(&program, scratch().join("moved")).unwrap();
            crasher().flags(["-O0", build_id]).build();
            let report = reader.run().arg(&core).succeeds();
            assert_eq!(
                report.matches("file is missing or wrong").count(),
                4,
                "{report}"
            );
            assert!(
                report.contains("crash belongs to another build"),
                "{report}"
            );
            check_names(&reader.run().arg(&core).arg("moved").succeeds());
            fs::remove_file(core).unwrap();
        }
    }

    /// qemu's cores have no list of files.
    #[test]
    fn a_core_of_another_processor() {
        const ROOT: &str = "/usr/aarch64-linux-gnu";
        Run::tool("aarch64-linux-gnu-gcc")
            .args(["-O1", "-pthread", "-o", "crash"])
            .arg(source("offline/crash.c"))
            .succeeds();
        let core =
            dump(&["qemu-aarch64", "-L", ROOT, "./crash"], "qemu_").expect("qemu left no core");
        check_names(
            &example("core")
                .run()
                .arg(&core)
                .args(["crash", ROOT])
                .succeeds(),
        );
        fs::remove_file(core).unwrap();
    }

    /// qemu's cores do not say how long a vector is.
    #[test]
    fn a_core_with_scalable_vectors() {
        Run::tool("aarch64-linux-gnu-gcc")
            .args(["-O1", "-static", "-march=armv8.2-a+sve", "-o", "crash"])
            .args(["-fomit-frame-pointer", "-mbranch-protection=pac-ret+b-key"])
            .arg(source("offline/vector_crash.c"))
            .succeeds();
        let reader = example("core");
        for length in [16, 32, 64, 256] {
            let cpu = format!("max,sve-default-vector-length={length}");
            let core = dump(&["qemu-aarch64", "-cpu", &cpu, "./crash"], "qemu_").unwrap();
            let report = reader.run().arg(&core).arg("crash").succeeds();
            let known = ["litter", "vectors", "outer", "main"];
            let words = report.split_whitespace();
            let names: Vec<_> = words.filter(|word| known.contains(word)).collect();
            assert_eq!(names, ["vectors", "vectors", "outer", "main"], "{report}");
            fs::remove_file(core).unwrap();
        }
    }

    #[test]
    fn layouts_of_other_linkers() {
        for flag in [
            "-fuse-ld=lld",
            "-fuse-ld=mold",
            "-fuse-ld=gold",
            "-Wl,-z,noseparate-code",
            "-Wl,-z,max-page-size=0x200000",
            "-no-pie",
        ] {
            let program = recorder("samples").flag(flag).build();
            program
                .run()
                .args(["all_mappings", "code_mappings_alone"])
                .succeeds();
        }
    }

    fn sampler() -> Artifact {
        Build::program("offline/sampler.c").build()
    }

    /// The samples of the folded stacks that have `part` in them.
    fn samples(folded: &str, part: &str) -> u32 {
        let lines = folded.lines().filter(|line| line.contains(part));
        lines
            .map(|line| line.rsplit_once(' ').unwrap().1.parse::<u32>().unwrap())
            .sum()
    }

    #[test]
    fn the_sampler_folds_whole_stacks() {
        let writer = recorder("writer").source("offline/transfer.c").build();
        let script = "for i in 1 2 3 4 5 6 7 8; do $0; done; echo noise";
        let folded = sampler()
            .run()
            .args(["sh", "-c", script])
            .arg(&writer)
            .succeeds();
        let count = |part| samples(&folded, part);
        let whole = count(";main;call_beneath_chain;chain_middle;chain_inner;record;busy_loop");
        assert!(whole >= 10 && whole == count("busy_loop"), "{folded}");
        assert!(count("") >= whole && !folded.contains("noise"), "{folded}");
    }

    #[test]
    #[cfg(target_arch = "x86_64")]
    fn a_64_bit_sampler_follows_a_32_bit_program() {
        Run::tool("i686-linux-gnu-gcc")
            .args(["-O1", "-Wall", "-Wextra", "-Werror", "-o", "narrow"])
            .arg(source("offline/narrow.c"))
            .succeeds();
        let folded = sampler().run().arg("./narrow").succeeds();
        let whole = samples(&folded, ";main;calls_the_kernel;");
        assert!(
            whole >= 10 && folded.contains(";__kernel_vsyscall"),
            "{folded}"
        );
        assert!(whole * 10 >= samples(&folded, "") * 8, "{folded}");
    }

    #[test]
    #[cfg(target_arch = "x86_64")]
    fn recordings_agree_with_perf_script() {
        let make = harness::make().arg("compare-samples");
        eprint!("{}", make.succeeds());
    }
}
