//! `outwards stack`

use crate::harness::{Run, command};
use crate::waiter::{Waiter, program};
use crate::{functions, json, refuses};
use std::fs;
use std::time::Duration;

fn waiter(threads: &str) -> Waiter {
    Waiter::start(program("waiter.c").build(), &[threads, "3"])
}

#[test]
fn every_thread_is_printed_and_equal_stacks_are_grouped() {
    let waiter = waiter("20");
    let text = command().args(["stack", &waiter.pid]).succeeds();
    assert!(text.contains("(19 with the same stack)"), "{text}");
    let run = command().args(["stack", "--format", "json", &waiter.pid]);
    let stored = run.succeeds();
    let report = json(&stored);
    let threads = report["threads"].as_array().unwrap();
    assert_eq!(threads.len(), 20);
    for thread in threads {
        let names = functions(thread).join(" ");
        let chain = "arrive descend descend descend descend work";
        assert!(
            names.contains("inlined_wait") && names.contains(chain),
            "{names}"
        );
    }
    assert_eq!(command().arg("report").stdin(stored).succeeds(), text);
}

#[test]
fn the_process_goes_on_whenever_the_command_is_killed() {
    let waiter = waiter("200");
    for microseconds in (0..40).map(|step| step * 500) {
        let mut running = command().args(["stack", &waiter.pid]).start();
        std::thread::sleep(Duration::from_micros(microseconds));
        running.signal(libc::SIGKILL);
        running.output();
        for thread in fs::read_dir(format!("/proc/{}/task", waiter.pid)).unwrap() {
            let status = fs::read_to_string(thread.unwrap().path().join("status")).unwrap();
            assert!(status.contains("TracerPid:\t0\n"), "{status}");
            assert!(!status.contains("stop"), "{status}");
        }
    }
}

#[test]
fn a_missing_process_and_a_closed_pipe() {
    refuses(command().args(["stack", "2000000000"]), "no such process");
    let waiter = waiter("2");
    let piped = Run::tool("sh").args(["-c", r#"(sleep 0.2; "$@") | true"#, "sh"]);
    let output = piped
        .running(&command().args(["stack", &waiter.pid]))
        .output();
    assert_eq!(output.stderr, "");
}

#[cfg(feature = "all-tests")]
#[test]
fn the_frames_are_gdbs() {
    let waiter = waiter("3");
    let gdb = Run::tool("gdb").args(["-nx", "-batch", "-p", &waiter.pid]);
    let gdb = gdb.args(["-ex", "thread apply all -ascending -q bt"]);
    let theirs = gdb.env_remove("DEBUGINFOD_URLS").succeeds();
    let lines = theirs.lines().filter(|line| line.starts_with('#'));
    let theirs = lines.filter_map(|line| line.split_once("waiter.c:")?.1.parse::<u64>().ok());
    let run = command().args(["stack", "--format=json", &waiter.pid]);
    let report = json(&run.succeeds());
    let threads = report["threads"].as_array().unwrap().iter();
    let frames = threads.flat_map(|thread| thread["frames"].as_array().unwrap());
    let own = frames.filter(|it| {
        it["file"]
            .as_str()
            .is_some_and(|it| it.ends_with("waiter.c"))
    });
    let ours = Vec::from_iter(own.map(|it| it["line"].as_u64().unwrap()));
    assert!(ours.len() > 20);
    assert_eq!(ours, Vec::from_iter(theirs));
}
