//! The manual's C runs, its links lead somewhere, and programs get what it promises them.

use crate::harness::{Build, Link, Run, root, scratch, source};
use std::fs;
use std::path::PathBuf;

fn page(name: &str) -> String {
    fs::read_to_string(root().join("docs").join(name)).unwrap()
}

/// The README and each Markdown page, with their text.
fn pages() -> Vec<(PathBuf, String)> {
    let docs = fs::read_dir(root().join("docs")).unwrap();
    docs.map(|entry| entry.unwrap().path())
        .filter(|path| path.extension().is_some_and(|e| e == "md"))
        .chain([root().join("README.md")])
        .map(|path| (path.clone(), fs::read_to_string(path).unwrap()))
        .collect()
}

/// Each text that stands between `start` and `end`.
fn between<'a>(text: &'a str, start: &'a str, end: &'a str) -> impl Iterator<Item = &'a str> {
    let rests = text.split(start).skip(1);
    rests.map(move |rest| rest.split_once(end).unwrap().0)
}

#[test]
fn the_manual_pages_example_names_main() {
    let (page, source) = (page("outwards.3"), scratch().join("example.c"));
    let example = between(&page, "\n.EX\n", "\n.EE\n").next().unwrap();
    fs::write(&source, example).unwrap();
    let output = Build::program(source).build().run().succeeds();
    assert!(output.starts_with("main\n"), "{output}");
}

#[test]
fn every_snippet_runs() {
    let expected = [
        ("c-interface.md", " by start\n"),
        ("formats.md", r#""function":"main""#),
        ("names.md", "main at "),
        ("offline.md", "  main  "),
        ("preloading.md", ""),
        ("reports.md", ""),
        ("runtimes.md", "fib at fib.calc:4\n"),
    ];
    let mut with_c = pages();
    with_c.retain(|(_, text)| text.contains("```c\n"));
    assert_eq!(with_c.len(), expected.len());
    for (name, part) in expected {
        let blocks: String = between(&page(name), "```c\n", "```")
            .map(|snippet| format!("park();\nrecord();\n{{\n{snippet}}}\n"))
            .collect();
        let (prelude, file) = (source("manual/snippets.h"), scratch().join("snippets.c"));
        let text = format!("#include {prelude:?}\nint main(void)\n{{\n{blocks}}}\n");
        fs::write(&file, text).unwrap();
        let output = Build::program(file).build().run().output();
        let printed = [&*output.stdout, &output.stderr].concat();
        assert!(
            output.status.success() && printed.contains(part),
            "{name}: {output}"
        );
    }
}

#[test]
fn links_lead_to_files_and_headings() {
    let anchor = |line: &str| {
        let heading = line.strip_prefix('#')?.trim_start_matches(['#', ' ']);
        let is_dropped = |c: char| c.is_ascii_punctuation() && c != '-' && c != '_';
        Some(
            heading
                .to_lowercase()
                .replace(is_dropped, "")
                .replace(' ', "-"),
        )
    };
    for (path, text) in pages() {
        for link in between(&text, "](", ")").filter(|link| !link.contains("://")) {
            let (file, heading) = link.split_once('#').unwrap_or((link, ""));
            let target = match file {
                "" => path.clone(),
                _ => path.parent().unwrap().join(file),
            };
            let has_heading = || {
                let text = fs::read_to_string(&target).unwrap();
                text.lines().filter_map(anchor).any(|own| own == heading)
            };
            let is_there = target.exists() && (heading.is_empty() || has_heading());
            assert!(is_there, "{path:?} links to {link}");
        }
    }
}

#[test]
fn the_manual_page_names_every_native_call() {
    let header = fs::read_to_string(root().join("include/outwards.h")).unwrap();
    let declarations = header
        .lines()
        .filter(|line| !line.starts_with(['/', ' ', '#']));
    let calls = declarations.flat_map(|line| line.split_once('(')?.0.rsplit([' ', '*']).next());
    let page = page("outwards.3");
    let words: Vec<_> = page.split([' ', '(', '*', '\n']).collect();
    let missing: Vec<_> = calls.filter(|call| !words.contains(call)).collect();
    assert!(missing.is_empty(), "{missing:?}");
}

#[test]
fn the_children_of_an_earlier_handler_report_nothing() {
    let program = Build::program("manual/hosts.c").build();
    let output = program.run().arg("forks_in_its_handler").output();
    assert_eq!(output.status.code(), Some(42), "{output}");
    assert_eq!(output.stderr.matches("SIGSEGV").count(), 1, "{output}");
    let process = format!(" of process {} ", output.stdout.trim());
    assert!(output.stderr.contains(&process), "{output}");
}

#[test]
fn a_set_uid_program_ignores_the_variables() {
    let plain = Build::program("manual/hosts.c");
    let set_uid = plain.clone().source("manual/set_uid.c").name("set-uid");
    let (plain, set_uid) = (plain.build(), set_uid.build());
    let stderr = |run: Run, mode| {
        let run = run.arg(mode).env("OUTWARDS_SIGNALS", "fatal");
        let run = run.env("OUTWARDS_FORMAT", "xml");
        let output = run.env("OUTWARDS_OUTPUT", "report").output();
        assert_eq!(output.signal(), Some(libc::SIGSEGV), "{output}");
        output.stderr
    };
    assert!(!stderr(set_uid.run(), "fault").contains("SIGSEGV"));
    assert!(stderr(set_uid.run(), "asks_for_reports").contains("\n#0 "));
    assert!(!scratch().join("report").exists());
    stderr(plain.run(), "fault");
    assert!(scratch().join("report").exists());
}

#[test]
fn a_stored_report_takes_the_best_of_the_given_files() {
    let crash = Build::program(root().join("examples/crash.c"))
        .link(Link::Preload)
        .flag("-Wl,--build-id=0x0123456789abcdef");
    crash.clone().name("whole").build();
    crash.clone().flag("-Wl,-S").name("symbols").build();
    let run = crash.flag("-s").name("stripped").build().run();
    let run = run
        .env("OUTWARDS_SIGNALS", "fatal")
        .env("OUTWARDS_FORMAT", "json");
    run.env("OUTWARDS_OUTPUT", "report").output();
    let report = fs::read(scratch().join("report")).unwrap();
    let namer = Build::program(root().join("examples/name-report.c")).build();
    for (files, part) in [
        (["stripped", "whole", "symbols"], "mass_of"),
        (["stripped", "symbols", "stripped"], "by_mass"),
    ] {
        let named = namer.run().args(files).stdin(&report).succeeds();
        assert!(named.contains(part), "{named}");
    }
}

/// Debian's libunwind defines the functions that throw, and programs bind to them.
#[cfg(all(feature = "all-tests", target_arch = "x86_64"))]
mod unemulated {
    use super::*;
    use crate::harness::shared_library;

    fn with_libunwind(source: &str) -> Build {
        let build = Build::program(source).link(Link::None);
        build.flags(["-Wl,--no-as-needed", "-lunwind", "-Wl,--as-needed"])
    }

    fn under_its_soname(run: Run) -> Run {
        let link = scratch().join("libunwind.so.8");
        if !link.exists() {
            std::os::unix::fs::symlink(shared_library(), link).unwrap();
        }
        run.env("LD_LIBRARY_PATH", scratch())
    }

    #[test]
    fn threads_are_cancelled_beside_libunwind() {
        let program = with_libunwind("manual/cancels.c").build();
        program.run().preload().succeeds();
        under_its_soname(program.run()).succeeds();
    }

    #[test]
    fn a_program_that_threw_with_libunwind_throws_with_libgcc() {
        let build = with_libunwind("libunwind/throws.cc");
        under_its_soname(build.build().run()).succeeds();

        let alone = build.flag("-static-libstdc++").build();
        let output = under_its_soname(alone.run()).output();
        assert!(
            output.stderr.contains("undefined symbol: _Unwind_"),
            "{output}"
        );
        let run = under_its_soname(alone.run());
        run.preload_only("libgcc_s.so.1").succeeds();
    }
}
