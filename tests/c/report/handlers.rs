//! Reports in programs that have handlers of their own.

use super::{functions, parse};
use crate::harness::{Build, Link, shared_library, target};
use serde_json::Value;

/// Runs each mode without reports, and with reports that are turned on after the program's handlers
/// and before. All that differs must be so many reports.
fn reports(build: Build, modes: &[&str], count: usize) -> Vec<Value> {
    let (program, mut all) = (build.build(), Vec::new());
    for mode in modes {
        let unasked = program.run().arg(mode).output();
        for when in ["last", "first"] {
            let run = program.run().arg(mode).env("REPORT", when);
            let output = run.env("OUTWARDS_FORMAT", "json").output();
            assert_eq!(
                (output.status, &output.stdout),
                (unasked.status, &unasked.stdout),
                "{output}"
            );
            assert!(
                count > 0 || output.stdout.ends_with("finished\n") || *mode == "jumps_and_exits",
                "{output}"
            );
            let lines = Vec::from_iter(output.stderr.lines().filter(|it| it.starts_with('{')));
            assert_eq!(lines.len(), count, "{when}: {output}");
            all.extend(lines.into_iter().map(parse));
        }
    }
    all
}

fn program() -> Build {
    Build::program("report/handlers.c")
}

/// A source that gets the library from `dlopen`, so that the loader binds none of its calls to it.
fn loading(source: &str) -> Build {
    let library = format!("-DLIBRARY={:?}", shared_library());
    Build::program(source).link(Link::None).flag(library)
}

const GIVING_UP: [&str; 24] = [
    "exits_at_once",
    "exits",
    "exits_quickly",
    "exits_by_system_call",
    "aborts",
    "traps",
    "kills_itself",
    "kills_through_another_thread",
    "terminates_itself",
    "starts_over",
    "forks_a_helper",
    "resets",
    "resets_by_system_call",
    "resets_every_signal",
    "resets_and_raises",
    "resets_and_raises_at_once",
    "resets_and_kills",
    "resets_and_signals_thread",
    "is_one_shot",
    "is_one_shot_and_raises",
    "ignores",
    "collects_and_crashes",
    "comes_later",
    "comes_between",
];

#[track_caller]
fn assert_each_is_of_the_fault(build: Build, modes: &[&str]) {
    let reports = reports(build, modes, 1);
    for (pair, mode) in reports.chunks(2).zip(modes) {
        for report in pair {
            assert_eq!(report["signal"]["address"], "0x1000", "{mode}: {report}");
            let innermost = functions(&report["threads"][0])[0];
            assert_eq!(innermost, "fault", "{mode}: {report}");
        }
    }
}

#[test]
fn a_fault_is_reported_however_a_handler_gives_up() {
    let hardened = ["-Wl,-z,now,-z,relro", "-fno-plt"];
    let loading = || loading("report/handlers.c");
    for build in [program(), loading(), loading().flags(hardened)] {
        assert_each_is_of_the_fault(build, &GIVING_UP);
    }
}

/// As beneath a plugin that was loaded with `RTLD_DEEPBIND`.
#[test]
fn a_library_with_its_own_scope_sees_the_programs_calls() {
    let build = loading("report/handlers.c").flag("-DWITH_OWN_SCOPE");
    assert_each_is_of_the_fault(build, &["exits_at_once", "resets", "comes_later"]);
}

#[test]
fn the_archive_sees_a_programs_calls_too() {
    if !target::excludes("archive") {
        assert_each_is_of_the_fault(program().link(Link::Archive), &GIVING_UP);
    }
}

/// The program says all that it can learn of its actions, stacks and children.
fn assert_unseen(modes: &[&str]) {
    let linked = Build::program("report/unseen.c");
    for build in [linked, loading("report/unseen.c").name("loading")] {
        reports(build, modes, 0);
    }
}

#[test]
fn a_program_sees_its_own_actions() {
    assert_unseen(&[
        "sets_actions",
        "has_one_shot",
        "is_interrupted",
        "has_signal_stacks",
    ]);
}

#[test]
fn children_inherit_what_they_would_have() {
    assert_unseen(&["starts_programs", "changes_actions_in_a_child"]);
}

#[test]
fn a_handler_has_its_own_stack_and_no_frame_of_ours() {
    assert_unseen(&["needs_room", "keeps_registers", "counts_frames"]);
}

#[test]
fn signal_stacks_are_given_back() {
    assert_unseen(&["starts_many_threads"]);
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
fn overflows_are_reported_on_any_thread() {
    for report in reports(
        program(),
        &[
            "overflows_past_handler",
            "overflows_in_thread",
            "overflows_without_its_signal_stack",
            "overflows_into_handler",
        ],
        1,
    ) {
        assert_eq!(report["signal"]["cause"], "stack overflow");
        assert_eq!(report["threads"][0]["end"], "outermost");
    }
}

#[test]
fn a_handler_that_was_set_unseen_can_pass_a_bare_signal_on() {
    for report in reports(program(), &["passes_only_number"], 1) {
        let names = functions(&report["threads"][0]);
        assert!(names.contains(&"fault"), "{names:?}");
    }
}

#[test]
fn quit_is_reported_once_whatever_its_handler_does() {
    let all = reports(program(), &["takes_quit_back", "ends_on_quit"], 1);
    assert!(all.iter().all(|report| report["signal"]["fatal"] == false));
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
