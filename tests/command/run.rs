//! `outwards run`, with the library preloaded and, for a static program, from outside.

use crate::harness::{Artifact, Build, Link, Run, command, command_path, scratch};
use crate::{crash, functions, json, refuses};
use std::fs;

fn both_kinds() -> [Artifact; 2] {
    [
        crash().build(),
        crash().flag("-static").name("static").build(),
    ]
}

#[test]
fn a_crash_is_explained_and_ends_the_command_alike() {
    for program in both_kinds() {
        let output = command().args(["run", "--"]).arg(&program).output();
        assert_eq!(output.signal(), Some(libc::SIGSEGV), "{output}");
        assert_eq!(output.stderr.matches("SIGSEGV").count(), 1, "{output}");
        assert!(output.stderr.contains("crash.c:15"), "{output}");
        assert!(!output.stderr.contains('\x1b'), "{output}");
    }
}

#[test]
fn reports_are_appended_to_a_file_of_any_name() {
    for program in both_kinds() {
        let run = command().args(["run", "--format", "json", "-o", "100%p.json"]);
        assert_eq!(run.arg(&program).output().stderr, "");
    }
    let reports = fs::read_to_string(scratch().join("100%p.json")).unwrap();
    assert_eq!(reports.lines().count(), 2, "{reports}");
    for report in reports.lines().map(json) {
        assert_eq!(report["signal"]["address"], "0x0", "{report}");
        let names = functions(&report["threads"][0]);
        assert_eq!(names[..2], ["mass_of", "by_mass"]);
    }
}

#[test]
fn the_programs_streams_and_status_are_its_own() {
    let run = command().args(["run", "sh", "-c", "cat; exit 7"]);
    let output = run.stdin("words").output();
    let seen = (output.status.code(), &*output.stdout, &*output.stderr);
    assert_eq!(seen, (Some(7), "words", ""));
    let output = refuses(command().args(["run", "./absent"]), "cannot run ./absent");
    assert_eq!(output.status.code(), Some(127));
}

#[test]
fn the_setting_names_a_file_for_each_process() {
    for (folder, program) in ["preloaded", "watched"].into_iter().zip(both_kinds()) {
        fs::create_dir(scratch().join(folder)).unwrap();
        let run = command().args(["run", "--format", "json"]).arg(&program);
        let run = run.env("OUTWARDS_OUTPUT", format!("{folder}/%p-100%%p"));
        assert_eq!(run.output().stderr, "");
        let mut files = fs::read_dir(scratch().join(folder)).unwrap();
        let path = files.next().unwrap().unwrap().path();
        let pid = &json(&fs::read_to_string(&path).unwrap())["pid"];
        assert!(path.ends_with(format!("{pid}-100%p")), "{path:?}");
    }
}

#[test]
fn the_program_ignores_the_signals_that_it_would_have() {
    let reporter = || Build::program("command/ignored.c").link(Link::None);
    let fixed = reporter().flag("-static").name("static");
    let ways: &[&[&str]] = &[
        &["run"],
        #[cfg(feature = "all-tests")]
        &["record", "-o", "profile.folded"],
    ];
    for program in [reporter().build(), fixed.build()] {
        for script in ["exec \"$@\"", "trap '' INT PIPE; exec \"$@\""] {
            let shell = || Run::tool("sh").args(["-c", script, "-"]);
            let alone = shell().arg(&program).succeeds();
            assert!(!script.starts_with("trap") || alone.contains("13"));
            for &words in ways {
                let output = shell()
                    .arg(command_path())
                    .args(words)
                    .arg(&program)
                    .output();
                assert_eq!(output.stdout, alone, "{words:?}: {output}");
            }
        }
    }
}
