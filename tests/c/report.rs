//! Printed traces, reports of signals, and glibc's `backtrace_symbols`.

#[cfg(all(feature = "all-tests", target_arch = "x86_64"))]
mod checkers;
mod crashes;
mod explained;
mod handlers;
mod hangs;
mod printing;
#[cfg(feature = "all-tests")]
mod programs;
mod services;
mod stored;

use crate::harness::{Artifact, Build, root, source};
use serde_json::Value;
use std::fs;

fn namer() -> Artifact {
    Build::program(root().join("examples/name-report.c")).build()
}

fn is_root() -> bool {
    // SAFETY: the call has no precondition.
    unsafe { libc::geteuid() == 0 }
}

#[track_caller]
fn parse(line: &str) -> Value {
    serde_json::from_str(line).unwrap_or_else(|error| panic!("{error}: {line}"))
}

fn frames(thread: &Value) -> &[Value] {
    thread["frames"].as_array().unwrap()
}

fn functions(thread: &Value) -> Vec<&str> {
    let names = frames(thread)
        .iter()
        .map(|frame| frame["function"].as_str());
    names.map(|name| name.unwrap_or("??")).collect()
}

/// The names in the numbered lines of a text report, as far as their first space.
fn names_in_text(text: &str) -> Vec<&str> {
    let lines = text.lines().filter(|line| line.starts_with('#'));
    lines
        .map(|line| line.split_whitespace().nth(2).unwrap())
        .collect()
}

/// The number of the line of a test program that has this comment.
fn line_of(file: &str, comment: &str) -> usize {
    let text = fs::read_to_string(source(file)).unwrap();
    1 + text
        .lines()
        .position(|line| line.contains(comment))
        .unwrap()
}
