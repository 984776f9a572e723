//! Real programs, with the library preloaded.

use crate::harness::{Build, Link, Output, Run, scratch, source};
use std::fs;

fn outcome(output: &Output) -> (std::process::ExitStatus, &str, &str) {
    (output.status, &output.stdout, &output.stderr)
}

fn java() -> Run {
    Run::tool("java").arg(source("report/Faults.java"))
}

#[test]
fn programs_run_as_before() {
    // Only builtins: bash changes its own mask and handlers while it waits for a child.
    const SIGNALS: &str = "while read -r key value; do case $key in \
        SigBlk: | SigIgn: | SigCgt: | Threads:) echo $key $value; esac; done </proc/$$/status; \
        cd /proc/$$/fd && echo *";
    let bash = || Run::tool("bash").args(["-c", SIGNALS]);
    assert_eq!(
        outcome(&bash().preload().output()),
        outcome(&bash().output())
    );

    let programs: [&dyn Fn() -> Run; 5] = [
        &|| {
            Run::tool("bash").args([
                "-c",
                "trap 'echo caught' SEGV; kill -SEGV $$; echo $(echo a | tr a b); exit 3",
            ])
        },
        &|| {
            Run::tool("python3").args([
                "-c",
                "import subprocess, sys; print(subprocess.run(['true'])); sys.exit(4)",
            ])
        },
        &|| {
            Run::tool("gcc")
                .args(["-O2", "-S", "-o", "-"])
                .arg(source("report/hidden.c"))
        },
        &|| Run::tool("node").arg(source("report/faults.js")),
        &java,
    ];
    for program in programs {
        let expected = program().output();
        assert!(!expected.stdout.is_empty(), "{expected}");
        for signals in ["", "fatal"] {
            let output = program()
                .preload()
                .env("OUTWARDS_SIGNALS", signals)
                .output();
            assert_eq!(outcome(&output), outcome(&expected));
        }
    }
}

#[test]
fn a_crashed_jvm_still_writes_its_log() {
    let output = java()
        .arg("crash")
        .preload()
        .env("OUTWARDS_SIGNALS", "fatal")
        .output();
    assert_eq!(output.signal(), Some(libc::SIGABRT), "{output}");
    assert!(output.stdout.contains("hs_err_pid"), "{output}");
    assert_eq!(output.stderr.matches(" (SIG").count(), 1, "{output}");
    assert!(
        output
            .stderr
            .contains("(SIGSEGV): address not mapped at 0x1000"),
        "{output}"
    );
}

/// gdb sees each signal as the kernel would dump it.
#[test]
fn the_last_signal_has_the_faults_registers_and_particulars() {
    let program = Build::program("report/crashes.c")
        .link(Link::Shared)
        .build();
    let show = r#"printf "seen %p %p %d %p\n", $pc, $sp, $_siginfo.si_code, $_siginfo._sifields._sigfault.si_addr"#;
    let commands = ["run", show, "continue", show, "continue"];
    let gdb = Run::tool("gdb")
        .args(["-nx", "-batch"])
        .args(commands.iter().flat_map(|command| ["-ex", command]));
    let stdout = gdb
        .arg("--args")
        .arg(&program)
        .arg("fault")
        .env("OUTWARDS_SIGNALS", "fatal")
        .succeeds();
    let seen: Vec<_> = stdout
        .lines()
        .filter(|line| line.starts_with("seen "))
        .collect();
    assert!(
        seen.len() == 2 && seen[0] == seen[1] && seen[0].ends_with(" 1 0x1000"),
        "{stdout}"
    );
    assert!(
        stdout.contains("terminated with signal SIGSEGV"),
        "{stdout}"
    );
}

#[test]
fn xml_reports_are_well_formed() {
    let program = Build::program("report/threads.c")
        .link(Link::Preload)
        .flag("-s")
        .name("a--<b>&\x01")
        .build();
    let run = program
        .run()
        .arg("crashes")
        .env("OUTWARDS_SIGNALS", "fatal")
        .env("OUTWARDS_THREADS", "all");
    fs::write(
        scratch().join("report.xml"),
        run.env("OUTWARDS_FORMAT", "xml").output().stderr,
    )
    .unwrap();
    let count = Run::tool("xmllint").args(["--xpath", "count(/fatal_signal//stack)", "report.xml"]);
    assert_eq!(count.succeeds().trim(), "6");
}
