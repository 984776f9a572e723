//! `outwards record` and `outwards perf`

use crate::harness::{Artifact, Build, Link, Run, Running, command, library_dir, scratch, source};
use crate::{json, refuses};
use std::collections::BTreeMap;
use std::fs;
use std::time::{Duration, Instant};

const MARKUP: &str = "<script>alert(1)</script>";

fn busy() -> Artifact {
    let build = Build::program("command/busy.c").link(Link::None);
    let program = build.flag("-fno-omit-frame-pointer").build();
    let rename = format!("--redefine-sym=renamed_to_markup={MARKUP}");
    Run::tool("objcopy").arg(rename).arg(&program).succeeds();
    program
}

fn read(name: &str) -> String {
    fs::read_to_string(scratch().join(name)).unwrap()
}

/// The samples of the folded stacks that have `part` in them.
fn samples(folded: &str, part: &str) -> u32 {
    let lines = folded.lines().map(|line| line.rsplit_once(' ').unwrap());
    let wanted = lines.filter(|(stack, _)| stack.contains(part));
    wanted.map(|(_, count)| count.parse::<u32>().unwrap()).sum()
}

#[track_caller]
fn assert_whole(folded: &str, callers: &[&str]) {
    for caller in callers {
        let stack = format!(";{caller};{MARKUP};inlined_loop");
        assert!(samples(folded, &stack) >= 20, "{folded}");
    }
    assert!(
        samples(folded, "[incomplete]") * 20 < samples(folded, ""),
        "{folded}"
    );
}

/// Waits until `busy` has its thread and has used a fifth of a second, and gives its id.
fn once_busy(running: &mut Running) -> String {
    let start = Instant::now();
    let ticks = |pid: &String| {
        let status = fs::read_to_string(format!("/proc/{pid}/stat")).unwrap();
        status.split(' ').nth(13).unwrap().parse::<u32>().unwrap()
    };
    loop {
        match fs::read_to_string(scratch().join("pid")) {
            Ok(pid) if ticks(&pid) >= 20 => return pid,
            _ => assert!(!running.has_ended() && start.elapsed().as_secs() < 60),
        }
        std::thread::sleep(Duration::from_millis(10));
    }
}

#[test]
fn a_recording_has_threads_children_and_every_format() {
    let files = ["p.folded", "p.svg", "p.pb.gz", "p.json"].map(|it| ["-o", it]);
    let run = command().arg("record").args(files.as_flattened());
    let output = run.arg(busy()).arg("300").output();
    assert_eq!(output.status.code(), Some(3), "{output}");
    assert_whole(&read("p.folded"), &["in_thread", "main;in_child"]);

    let texts = "//*[local-name()='title'][starts-with(., '<script>alert(1)')]";
    let xpath = Run::tool("xmllint").args(["--nonet", "--xpath", &format!("count({texts})")]);
    assert_eq!(xpath.arg("p.svg").succeeds().trim(), "2");

    let pprof = Run::tool("go").args(["tool", "pprof", "-top", "-symbolize=none", "p.pb.gz"]);
    let top = pprof.succeeds();
    let first = top.lines().skip_while(|it| !it.contains("flat%")).nth(1);
    assert!(first.unwrap().ends_with("inlined_loop (inline)"), "{top}");

    let firefox = json(&read("p.json"));
    let names = firefox["threads"][0]["stringArray"].as_array().unwrap();
    assert!(names.contains(&MARKUP.into()), "{firefox}");
}

#[test]
fn without_a_file_the_hottest_functions_are_printed() {
    let output = command().arg("record").arg(busy()).arg("100").output();
    let first = output.stdout.lines().nth(1).unwrap_or_default();
    assert!(first.ends_with("inlined_loop"), "{output}");
    assert!(output.stderr.contains(" lost"), "{output}");
    refuses(command().args(["record", "-o", "p.png", "true"]), ".svg");
}

#[test]
fn a_live_process_is_recorded_for_a_time_and_goes_on() {
    let mut running = busy().run().arg("100000").start();
    let pid = once_busy(&mut running);
    let run = command().args(["record", "-p", &pid, "--duration=1s", "-o-"]);
    assert_whole(&run.succeeds(), &["in_thread"]);
    assert!(!running.has_ended());
}

#[test]
fn an_interrupted_recording_is_kept() {
    let run = command().args(["record", "-o-"]).arg(busy()).arg("100000");
    let mut running = run.start();
    once_busy(&mut running);
    running.signal(libc::SIGINT);
    let output = running.output();
    assert!(output.status.success(), "{output}");
    assert_whole(&output.stdout, &["in_thread", "main;in_child"]);
}

#[test]
fn a_runtimes_functions_are_named() {
    let node = ["node", "--perf-basic-prof"];
    let run = command().args(["record", "-o-", "--"]).args(node);
    let folded = run.arg(source("runtimes/work.js")).succeeds();
    assert!(
        samples(&folded, "hotLoop ") * 3 > samples(&folded, ""),
        "{folded}"
    );
}

fn perf_record(program: &Artifact, options: &[&str]) {
    let perf = Run::tool("perf").args(["record", "--no-buildid-cache", "--no-bpf-event"]);
    let perf = perf.args(["-e", "cpu-clock:u", "-F", "1000"]).args(options);
    let output = perf.arg(program).arg("200").output();
    assert_eq!(output.status.code(), Some(3), "{output}");
}

#[test]
fn the_stacks_are_perf_scripts() {
    let program = busy();
    for options in [
        &["--call-graph=dwarf"][..],
        &["--call-graph=dwarf", "-z"],
        &["-g"],
    ] {
        perf_record(&program, options);
        let folded = command().args(["perf", "-o-"]).succeeds();
        assert_whole(&folded, &["in_thread", "main;in_child"]);
        let script = Run::tool("perf").args(["script", "--no-inline", "-Fip,sym"]);
        let (script, mut theirs) = (script.succeeds(), BTreeMap::new());
        for sample in script.split("\n\n").filter(|it| !it.trim().is_empty()) {
            for name in ["", "in_thread", "in_child", MARKUP] {
                *theirs.entry(name).or_default() += u32::from(sample.contains(name));
            }
        }
        assert_eq!(samples(&folded, ""), theirs[""], "{options:?}");
        // perf cuts a few stacks short, in the vDSO of a child.
        for (name, count) in theirs {
            let more = samples(&folded, name).checked_sub(count);
            assert!(
                more.is_some_and(|it| it * 10 < count),
                "{name}: {count}\n{folded}"
            );
        }
    }
}

#[test]
fn what_is_wrong_with_a_recording_is_named() {
    let program = busy();
    perf_record(&program, &[]);
    refuses(command().arg("perf"), "--call-graph dwarf");
    refuses(command().arg("perf").arg(&program), "not a recording");

    perf_record(&program, &["--call-graph=dwarf"]);
    let whole = fs::read(scratch().join("perf.data")).unwrap();
    fs::write(scratch().join("cut"), &whole[..whole.len() / 2]).unwrap();
    let output = refuses(command().args(["perf", "cut", "-o-"]), "partial");
    assert!(samples(&output.stdout, "inlined_loop") >= 20, "{output}");

    let rebuilt = Build::program("command/busy.c").link(Link::None);
    rebuilt.flag("-O0").build();
    let output = command().args(["perf", "-o-"]).output();
    assert!(output.stderr.contains("build"), "{output}");
    assert_eq!(samples(&output.stdout, "in_child"), 0, "{output}");
}

#[test]
fn perf_report_works_with_it_as_addr2line() {
    perf_record(&busy(), &["--call-graph=dwarf"]);
    command().arg("--version").succeeds();
    let log = r#"echo >>calls; exec bin/real/addr2line "$@""#;
    fs::create_dir_all(scratch().join("bin/real")).unwrap();
    let link = scratch().join("bin/real/addr2line");
    std::os::unix::fs::symlink(library_dir().join("outwards"), link).unwrap();
    let install = Run::tool("install").args(["/dev/stdin", "bin/addr2line"]);
    install.stdin(format!("#!/bin/sh\n{log}\n")).succeeds();

    let report = || Run::tool("perf").args(["report", "--stdio", "--inline", "--sort=srcline"]);
    let path = format!("bin:{}", std::env::var("PATH").unwrap());
    let ours = report().env("PATH", path).succeeds();
    assert!(!read("calls").is_empty());
    let own_lines = |text: &str| {
        let lines = text.lines().filter(|line| line.contains("busy.c:"));
        Vec::from_iter(lines.map(str::to_owned))
    };
    assert!(ours.contains("inlined_loop"), "{ours}");
    assert_eq!(own_lines(&ours), own_lines(&report().succeeds()));
}
