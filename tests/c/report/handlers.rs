//! Reports in programs that have handlers of their own.

use super::{functions, parse};
use crate::harness::{Build, Link, target};
use serde_json::Value;

/// Runs each mode with reports and without. All that differs must be so many reports.
fn reports(build: Build, modes: &[&str], count: usize) -> Vec<Value> {
    let (program, mut all) = (build.build(), Vec::new());
    for mode in modes {
        let unasked = program.run().arg(mode).output();
        let output = program
            .run()
            .arg(mode)
            .env("REPORT", "1")
            .env("OUTWARDS_FORMAT", "json")
            .output();
        assert_eq!(
            (output.status, &output.stdout),
            (unasked.status, &unasked.stdout),
            "{output}"
        );
        let lines: Vec<_> = output
            .stderr
            .lines()
            .filter(|line| line.starts_with('{'))
            .collect();
        assert_eq!(lines.len(), count, "{output}");
        all.extend(lines.into_iter().map(parse));
    }
    all
}

fn program() -> Build {
    Build::program("report/handlers.c")
}

const GIVING_UP: [&str; 13] = [
    "exits_at_once",
    "exits",
    "aborts",
    "resets",
    "resets_and_raises",
    "resets_and_raises_at_once",
    "resets_and_kills",
    "is_one_shot",
    "is_one_shot_and_raises",
    "ignores",
    "collects_and_crashes",
    "comes_later",
    "comes_between",
];

#[test]
fn a_fault_is_reported_however_a_handler_gives_up() {
    let hardened = program().flags(["-Wl,-z,now,-z,relro", "-fno-plt"]);
    let archived = (!target::excludes("archive")).then(|| program().link(Link::Archive));
    for build in [program(), hardened].into_iter().chain(archived) {
        for (report, mode) in reports(build, &GIVING_UP, 1).iter().zip(GIVING_UP) {
            assert_eq!(report["signal"]["address"], "0x1000", "{mode}: {report}");
            assert_eq!(
                functions(&report["threads"][0])[0],
                "fault",
                "{mode}: {report}"
            );
        }
    }
}

#[test]
fn a_fault_that_a_handler_mends_is_not_reported() {
    reports(
        program(),
        &["collects", "mends_and_resets", "jumps_and_exits"],
        0,
    );
}

#[test]
fn abort_is_reported_and_a_raise_that_is_survived_is_not() {
    for report in reports(program(), &["returns_to_abort", "ignores_abort"], 1) {
        let names = functions(&report["threads"][0]);
        assert!(names.contains(&"abort"), "{names:?}");
    }
}

#[test]
fn overflows_are_reported_on_any_prepared_thread() {
    for report in reports(
        program(),
        &["overflows_past_handler", "overflows_in_thread"],
        1,
    ) {
        assert_eq!(report["signal"]["cause"], "stack overflow");
        assert_eq!(report["threads"][0]["end"], "outermost");
    }
}

#[test]
fn a_signal_can_be_passed_on_bare_or_taken_back() {
    let all = reports(program(), &["passes_only_number", "takes_quit_back"], 1);
    assert!(
        functions(&all[0]["threads"][0]).contains(&"fault"),
        "{}",
        all[0]
    );
    assert_eq!(all[1]["signal"]["fatal"], false);
}

#[test]
fn options_prevail_over_the_environment() {
    let output = program()
        .build()
        .run()
        .arg("sets_options")
        .env("OUTWARDS_FORMAT", "xml")
        .output();
    let report = parse(&output.stdout);
    assert_eq!(
        functions(&report["threads"][0]).last(),
        Some(&target::outermost_function()),
        "{output}"
    );
}

#[test]
fn a_report_goes_only_where_it_destroys_nothing() {
    let program = Build::program("report/descriptors.c").build();
    program.run().succeeds();
}

#[test]
fn a_signal_ends_the_process_as_it_would_have() {
    Build::program("report/endings.c").build().run().succeeds();
}
