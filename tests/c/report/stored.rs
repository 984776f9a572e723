//! Naming a stored report later, through `examples/name-report.c`.

use super::names_in_text;
use crate::harness::{Artifact, Build, Link, Run, root, source};
use std::fs;

fn namer() -> Artifact {
    Build::program(root().join("examples/name-report.c")).build()
}

fn crash(flags: &[&str], name: &str) -> Artifact {
    Build::program(root().join("examples/crash.c"))
        .link(Link::Preload)
        .flags(flags)
        .name(name)
        .build()
}

#[test]
fn a_stripped_programs_report_is_named_from_its_debug_file() {
    let id = "-Wl,--build-id=0x0123456789abcdef";
    let (whole, stripped) = (crash(&[id], "whole"), crash(&[id, "-s"], "stripped"));
    let report = |program: &Artifact, format| {
        let stderr = program
            .run()
            .env("OUTWARDS_SIGNALS", "segv")
            .env("OUTWARDS_FORMAT", format)
            .output()
            .stderr;
        stderr
            .lines()
            .filter(|line| !line.starts_with("qemu"))
            .collect::<Vec<_>>()
            .join("\n")
    };
    let (live, stored) = (report(&whole, "text"), report(&stripped, "json"));
    assert!(!stored.contains("by_mass"), "{stored}");
    let places = |text: &str| -> Vec<_> {
        text.lines()
            .filter_map(|line| Some(line.strip_prefix('#')?.split_once(" at ")?.1.to_owned()))
            .collect()
    };
    let namer = namer();
    let check = |run: Run| {
        let named = run.stdin(&stored).succeeds();
        assert_eq!(named.lines().next(), live.lines().next());
        assert_eq!(
            (names_in_text(&named), places(&named)),
            (names_in_text(&live), places(&live))
        );
    };
    check(namer.run().arg(&whole));

    let other = namer
        .run()
        .arg(crash(&["-O1"], "other"))
        .arg("absent")
        .stdin(&stored)
        .succeeds();
    assert!(
        !other.contains("by_mass") && other.contains("other belongs to another build"),
        "{other}"
    );
    assert!(other.contains("absent is missing"), "{other}");

    let tree = whole.with_file_name("debug/.build-id/01");
    fs::create_dir_all(&tree).unwrap();
    fs::rename(&whole, tree.join("23456789abcdef.debug")).unwrap();
    check(namer.run().env("OUTWARDS_DEBUG_PATH", "debug"));
    fs::remove_file(&stripped).unwrap();
    check(namer.run().env("OUTWARDS_DEBUG_PATH", "debug"));
}

/// The file is never to change: it stands for what users have stored.
fn version_1() -> String {
    fs::read_to_string(source("report/version-1.json")).unwrap()
}

#[test]
fn a_report_of_version_1_opens() {
    let named = namer().run().stdin(version_1()).succeeds();
    assert_eq!(
        named,
        fs::read_to_string(source("report/version-1.txt")).unwrap()
    );
}

#[test]
fn what_is_no_report_is_refused_by_its_line() {
    let (namer, report) = (namer(), version_1());
    let later = report.replace("\"version\":1", "\"version\":2");
    let lines = [
        "[]",
        &"[".repeat(100_000),
        &report[..report.len() / 2],
        later.trim(),
        &report,
    ];
    let output = namer.run().stdin(lines.join("\n")).output();
    assert_eq!(output.status.code(), Some(1), "{output}");
    assert_eq!(
        output.stderr.matches("not one JSON report").count(),
        3,
        "{output}"
    );
    assert!(
        output
            .stderr
            .contains("line 4: the report needs a later version"),
        "{output}"
    );
    assert!(output.stdout.contains("SIGSEGV"), "{output}");
}

#[test]
fn damaged_reports_never_crash() {
    let (mut random, report, mut lines) = (fastrand::Rng::with_seed(7), version_1(), String::new());
    let values = [
        "0",
        "-1",
        "9223372036854775807",
        "null",
        "true",
        "\"0xffffffffffffffff\"",
        "\"é\"",
        "[]",
        "{}",
    ];
    for _ in 0..500 {
        let mut fields: Vec<_> = report.split(',').map(str::to_owned).collect();
        for _ in 0..random.usize(1..8) {
            let at = random.usize(..fields.len());
            if let Some((key, _)) = fields[at]
                .rsplit_once(':')
                .filter(|(_, value)| !value.contains(['}', ']', '[']))
            {
                fields[at] = format!("{key}:{}", values[random.usize(..values.len())]);
            }
        }
        lines += &fields.join(",");
    }
    let output = namer().run().stdin(lines).output();
    assert!(
        output.signal().is_none() && output.stdout.contains("#0"),
        "{output}"
    );
}
