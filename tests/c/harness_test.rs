//! The harness must notice each way in which a program can fail.

use crate::harness::{Build, Link, Run};

#[test]
fn only_a_case_whose_checks_hold_passes() {
    let program = Build::program("harness/verdicts.c")
        .link(Link::None)
        .build();
    program.run().arg("holds").succeeds();
    for (case, message) in [
        ("fails", "1 + 1 == 3"),
        ("checks_nothing", "made no check"),
        ("crashes", "killed by signal"),
        ("misspelt", "no such case"),
    ] {
        let output = program.run().arg(case).output();
        assert!(!output.status.success(), "{output}");
        assert!(output.stderr.contains(message), "{output}");
    }
}

#[test]
fn programs_reach_the_library() {
    for link in [Link::Shared, Link::Preload] {
        let program = Build::program("harness/verdicts.c").link(link).build();
        program.run().arg("has_library").succeeds();
    }
}

#[test]
#[should_panic(expected = "no end after")]
fn the_watchdog_ends_a_hang() {
    Run::tool("sleep").arg("100").timeout(0).output();
}
