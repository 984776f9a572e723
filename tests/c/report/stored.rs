//! Naming a stored report later, through `examples/name-report.c`.

use super::{namer, names_in_text, parse};
use crate::harness::{Artifact, Build, Link, Run, root, source};
use std::fs;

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
fn a_report_opens_however_it_was_saved() {
    let (namer, report) = (namer(), version_1());
    let once = namer.run().stdin(&report).succeeds();
    let indented = format!("{:#}\n", parse(&report));
    let prefixed = |text: &str| -> String {
        let lines = text.lines();
        lines
            .map(|line| format!("Dec 31 12:00:01 host shop[8777]: {line}\r\n"))
            .collect()
    };
    let wide = format!("\u{feff}{indented}");
    let forms: [(Vec<u8>, usize); 9] = [
        (indented.replace('\n', "\r\n").into(), 1),
        (format!("\u{feff}{report}").into(), 1),
        (wide.encode_utf16().flat_map(u16::to_le_bytes).collect(), 1),
        (format!("[{indented},{report}]").into(), 2),
        (format!("{indented}{indented}").into(), 2),
        (
            prefixed(&format!(
                "up {{ {{\"version\":\"2.1\"}}\n{{x}} {report}down"
            ))
            .into(),
            1,
        ),
        (prefixed(&indented.repeat(2)).into(), 2),
        (
            serde_json::json!({"log": report, "stream": "stderr"})
                .to_string()
                .into(),
            1,
        ),
        (format!("{{\"level\":50,\"crash\":{report}}}").into(), 1),
    ];
    for (at, (form, count)) in forms.into_iter().enumerate() {
        assert_eq!(
            namer.run().stdin(form).succeeds(),
            once.repeat(count),
            "form {at}"
        );
    }
}

#[test]
fn a_refusal_has_its_place_and_its_cause() {
    let (namer, report) = (namer(), version_1());
    let report = report.trim();
    let lines = [
        &"{\"a\":[".repeat(100_000),
        &report[..500],
        &report[..report.find("{\"index\":1").unwrap()],
        report,
        &report.replace("\"version\":1", "\"version\":2"),
        &report.replacen("\"address\":\"0x56429485523c\",", "", 1),
        &report.replace("\"pid\":", "\"pid\" "),
        &report[..100],
    ];
    let output = namer.run().stdin(lines.join("\n")).output();
    assert_eq!(output.status.code(), Some(1), "{output}");
    assert_eq!(output.stdout.matches("SIGSEGV").count(), 1, "{output}");
    let refusals: Vec<_> = output.stderr.lines().skip(1).collect();
    assert_eq!(
        refusals,
        [
            "line 2, column 501: the report is cut short",
            &format!(
                "line 3, column {}: the report is cut short",
                lines[2].len() + 1
            ),
            "line 5, column 1: the report has version 2, and needs a later version of outwards",
            "line 6, column 1: the report's threads[0].frames[2].address is missing or malformed",
            "line 7, column 38: the JSON is malformed: expected `:`",
            "line 8, column 101: the report is cut short",
        ]
    );
    for (text, cause) in [
        ("", "is empty"),
        ("Aborted (SIGABRT)", "OUTWARDS_FORMAT=json"),
    ] {
        let output = namer.run().stdin(text).output();
        assert!(
            !output.status.success() && output.stderr.contains(cause),
            "{output}"
        );
    }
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
