//! Reports that the environment asks for, in a program that knows nothing of the library.

use super::{frames, functions, line_of, names_in_text, parse};
use crate::harness::{Artifact, Build, Link, Output, Run, scratch, shared_library, target};
use libc::{SIGABRT, SIGBUS, SIGSEGV, SIGTERM};
use std::fs;

fn program() -> Artifact {
    Build::program("report/crashes.c")
        .link(Link::Preload)
        .build()
}

fn fatal(program: &Artifact, mode: &str) -> Run {
    program.run().arg(mode).env("OUTWARDS_SIGNALS", "fatal")
}

#[track_caller]
fn assert_has(output: &Output, text: &str) {
    assert!(output.stderr.contains(text), "no {text:?}: {output}");
}

#[test]
fn each_crash_is_reported_once_and_ends_as_it_would_have() {
    let program = program();
    for (mode, innermost) in [
        ("fault", "fault"),
        ("aborts", "aborts"),
        ("raises", "raises"),
        ("traps", "traps"),
        ("reads_past_file", "reads_past_file"),
        ("calls_null", "calls_null"),
        ("overflows", "recurse"),
        ("corrupts_heap", "corrupts_heap"),
        ("has_loader_locked", "has_loader_locked"),
        ("has_no_memory", "has_no_memory"),
    ] {
        if target::excludes(mode) {
            continue;
        }
        let unasked = program.run().arg(mode).output();
        assert!(!unasked.stderr.contains("Thread"), "{unasked}");
        let output = fatal(&program, mode)
            .env("OUTWARDS_FORMAT", "json")
            .env("OUTWARDS_OUTPUT", mode)
            .output();
        assert_eq!(
            (output.status, &output.stdout),
            (unasked.status, &unasked.stdout),
            "{output}"
        );
        let report = parse(&fs::read_to_string(scratch().join(mode)).unwrap());
        assert_eq!(report["signal"]["number"], output.signal().unwrap());
        let names = functions(&report["threads"][0]);
        assert!(
            names.iter().any(|name| name.starts_with(innermost)),
            "{mode}: {names:?}"
        );
        assert_eq!(names.last(), Some(&"main"), "{mode}: {names:?}");
        if mode == "reads_past_file" {
            assert_eq!(output.signal(), Some(SIGBUS));
        }
    }
}

#[test]
fn text_tells_the_cause_the_thread_and_the_place() {
    let output = fatal(&program(), "fault").output();
    let lines: Vec<_> = output.stderr.lines().collect();
    assert_eq!(
        lines[0],
        "Segmentation fault (SIGSEGV): address not mapped at 0x1000"
    );
    assert!(
        lines[1].starts_with("Thread ") && lines[1].contains(" of process "),
        "{output}"
    );
    assert_eq!(names_in_text(&output.stderr), ["fault", "main"]);
    assert_has(
        &output,
        &format!("modes.h:{}:", line_of("report/modes.h", "the fault")),
    );
}

#[test]
fn an_overflow_is_short_and_has_its_outermost_frames() {
    let program = program();
    let output = fatal(&program, "overflows").output();
    assert_has(&output, "stack overflow");
    assert_has(&output, " more times");
    let names = names_in_text(&output.stderr);
    assert!(
        names.len() <= 4 && names.ends_with(&["recurse", "overflows", "main"]),
        "{output}"
    );

    let output = fatal(&program, "overflows_irregularly").output();
    assert_has(&output, " frames left out");
    let names = names_in_text(&output.stderr);
    assert!(
        names.len() <= 500 && names.ends_with(&["overflows_irregularly", "main"]),
        "{output}"
    );
}

#[test]
fn threads_that_crash_at_once_give_one_whole_report() {
    let program = program();
    for threads in ["one", "all"].repeat(target::rounds(5)) {
        let run = fatal(&program, "crashes_in_four_threads").env("OUTWARDS_THREADS", threads);
        let output = run.env("OUTWARDS_FORMAT", "json").output();
        assert_eq!(output.signal(), Some(SIGSEGV), "{output}");
        assert_eq!(
            functions(&parse(&output.stderr)["threads"][0])[..2],
            ["fault", "fault_together"]
        );
    }
}

#[test]
fn without_a_descriptor_the_frames_are_the_same() {
    let run = fatal(&program(), "has_no_descriptor").env("OUTWARDS_FORMAT", "json");
    let output = run
        .env("OUTWARDS_OUTPUT", "report")
        .env("OUTWARDS_THREADS", "all")
        .output();
    let (complaint, report) = output.stderr.split_once('\n').unwrap();
    assert!(
        complaint.ends_with("/report: no free file descriptor"),
        "{output}"
    );
    assert_eq!(frames(&parse(report)["threads"][0]).len(), 3, "{output}");
    assert_has(&output, "file descriptors");
    assert_has(&output, "other threads are missing");
}

#[test]
fn useless_output_changes_nothing() {
    let program = program();
    for mode in [
        "has_closed_output",
        "has_full_output",
        "crashes_while_main_returns",
    ] {
        if target::excludes(mode) {
            continue;
        }
        let output = fatal(&program, mode).output();
        assert_eq!(output.signal(), Some(SIGSEGV), "{output}");
    }
    let run = program.run().arg("quits_with_broken_output");
    assert_eq!(run.env("OUTWARDS_SIGNALS", "quit").succeeds(), "finished\n");
}

#[test]
fn a_crash_within_the_report_loses_only_a_part() {
    Build::shared_object("report/hidden.c")
        .flag("-Wl,-z,separate-code,--eh-frame-hdr")
        .build();
    let output = fatal(&program(), "crashes_the_report").output();
    assert_eq!(output.signal(), Some(SIGABRT), "{output}");
    // The step to a frame may already ask that frame's table whether the frame is true.
    let names = names_in_text(&output.stderr);
    let names = names.strip_suffix(&["call_back"]).unwrap_or(&names);
    assert_eq!(names.last(), Some(&"hide_table_and_abort"), "{output}");
    assert_has(&output, "unreadable memory");
}

#[test]
fn each_child_appends_to_its_own_file() {
    let run = fatal(&program(), "crashes_in_children").env("OUTWARDS_FORMAT", " Json ");
    let stdout = run.env("OUTWARDS_OUTPUT", "100%%-%p.json").succeeds();
    let children: Vec<u32> = stdout
        .lines()
        .filter_map(|line| line.parse().ok())
        .collect();
    assert_eq!(children.len(), 2);
    for child in children {
        let report = fs::read_to_string(scratch().join(format!("100%-{child}.json"))).unwrap();
        assert_eq!(parse(&report)["pid"], child);
    }
}

#[test]
fn lists_of_signals_are_read_as_people_type_them() {
    let program = program();
    let list = format!(" SigQuit, usr1 {},, segf,KILL", libc::SIGUSR2);
    let run = program
        .run()
        .arg("is_signalled")
        .env("OUTWARDS_SIGNALS", list);
    let output = run.env("OUTWARDS_FORMAT", "yaml\n!").output();
    assert_eq!(output.stdout, "finished\n", "{output}");
    let complaints: Vec<_> = output
        .stderr
        .lines()
        .filter(|line| line.starts_with("outwards: "))
        .collect();
    assert_eq!(complaints.len(), 3, "{output}");
    for word in [
        "\"segf\"",
        "\"KILL\"",
        "\"yaml\\x0a!\"",
        "(SIGQUIT)",
        "(SIGUSR1)",
        "(SIGUSR2): sent by the process",
    ] {
        assert_has(&output, word);
    }
    let output = program
        .run()
        .arg("is_terminated")
        .env("OUTWARDS_SIGNALS", "term")
        .output();
    assert_eq!(output.signal(), Some(SIGTERM), "{output}");
    assert_has(&output, "is_terminated");
}

#[test]
fn every_thread_is_shown_and_none_is_harmed() {
    for (optimisation, mode) in [
        ("-O2", "crashes"),
        ("-O2", "quits"),
        ("-O0", "crashes"),
        ("-O0", "quits"),
    ] {
        let program = Build::program("report/threads.c")
            .link(Link::Preload)
            .flag(optimisation)
            .build();
        let run = program
            .run()
            .arg(mode)
            .env("OUTWARDS_SIGNALS", "fatal,quit");
        let is_native = target::runner().is_empty();
        let run = if is_native {
            run
        } else {
            run.env("WITHOUT_SIGWAIT", "1")
        };
        let output = run
            .env("OUTWARDS_THREADS", "ALL")
            .env("OUTWARDS_FORMAT", "json")
            .output();
        match mode {
            "quits" => assert!(output.status.success(), "{output}"),
            _ => assert_eq!(output.signal(), Some(SIGSEGV), "{output}"),
        }
        let report = parse(&output.stderr);
        let threads = report["threads"].as_array().unwrap();
        let thread = |name| {
            threads
                .iter()
                .find(|thread| thread["name"] == name)
                .unwrap()
        };
        let end = if is_native { "outermost" } else { "no_helper" };
        assert_eq!(thread("spins_deaf")["end"], end, "{output}");
        let reached = ["spins", "sleeps", "sleeps_deaf", "awaits_any"];
        for name in &reached[..if is_native { 4 } else { 2 }] {
            assert!(functions(thread(name)).contains(name), "{name}: {output}");
        }
        assert_eq!(thread("sleeps")["end"], "outermost");
    }
}

#[test]
fn a_crowd_of_threads_is_listed_together() {
    let program = Build::program("report/threads.c")
        .link(Link::Preload)
        .flag("-O0")
        .build();
    let output = fatal(&program, "crashes_in_a_crowd")
        .env("OUTWARDS_THREADS", "all")
        .output();
    let headings = output
        .stderr
        .lines()
        .filter(|line| line.contains("\"sleeps\""));
    let ids = headings.flat_map(|line| line.split(' ').filter(|it| it.parse::<u32>().is_ok()));
    assert_eq!(ids.count(), 300, "{output}");
    assert!(output.stderr.lines().count() < 100, "{output}");
    let mut threads = output.stderr.split("\nThread");
    let is_whole = |thread: &str| !thread.contains("the trace ends here");
    let is_emulators = |thread: &str| thread.contains(" \"qemu-");
    assert!(
        threads.all(|it| is_whole(it) || is_emulators(it)),
        "{output}"
    );
}

#[test]
fn two_copies_of_the_library_give_one_report() {
    let copy = scratch().join("copy.so");
    fs::copy(shared_library(), &copy).unwrap();
    let both = format!("{} {}", copy.display(), shared_library().display());
    let output = fatal(&program(), "fault").preload_only(both).output();
    assert_eq!(names_in_text(&output.stderr), ["fault", "main"], "{output}");
}
