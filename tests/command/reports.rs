//! `outwards report`

use crate::harness::{command, source};
use crate::{json, refuses, stripped_crash};

/// A report of the stripped program.
pub fn store(format: &str) -> String {
    let run = command().args(["run", "--format", format, "./crash"]);
    let report = run.output().stderr;
    assert!(!report.contains("by_mass"), "{report}");
    report
}

fn name(saved: &str) -> String {
    let run = command().args(["report", "--debug-dir", "symbols"]);
    run.stdin(saved).succeeds()
}

fn behind_a_prefix(text: &str) -> String {
    let line = |line| format!("Dec 25 14:12:52 host crash[41]: {line}\n");
    text.lines().map(line).collect()
}

#[test]
fn json_is_the_same_however_it_was_saved() {
    stripped_crash();
    let stored = store("json");
    let (named, indented) = (name(&stored), format!("{:#}", json(&stored)));
    assert!(
        named.contains("mass_of") && named.contains("crash.c:15"),
        "{named}"
    );
    for saved in [
        format!("\u{feff}{}", indented.replace('\n', "\r\n")),
        format!("[{indented}]"),
        behind_a_prefix(&format!("starting\n{stored}stopped")),
    ] {
        assert_eq!(name(&saved), named, "{saved}");
    }
    assert_eq!(name(&stored.repeat(2)).matches("mass_of").count(), 2);
}

#[test]
fn text_is_named_too() {
    stripped_crash();
    let stored = store("text");
    let named = name(&stored);
    assert!(
        named.contains("mass_of") && named.contains("crash.c:15"),
        "{named}"
    );
    for saved in [stored.replace('\n', "\r\n"), behind_a_prefix(&stored)] {
        assert_eq!(name(&saved), named, "{saved}");
    }
}

#[test]
fn the_first_releases_report_opens() {
    let run = command().arg("report").arg(source("report/version-1.json"));
    let text = run.succeeds();
    assert!(text.contains("SIGSEGV") && text.contains("\n#0 "), "{text}");
}

#[test]
fn a_refusal_has_its_place_and_costs_no_other_report() {
    stripped_crash();
    let stored = store("json");
    let run = command().arg("report");
    let output = refuses(run.stdin([&stored, &stored[..200]].concat()), "line 2");
    assert!(output.stderr.contains("cut short"), "{output}");
    assert!(output.stdout.contains("SIGSEGV"), "{output}");
    refuses(command().args(["report", "crash"]), "is an ELF file");
}
