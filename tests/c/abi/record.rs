//! The records in `c-tests/abi/`: lines such as `name`, `name = 1` or `name: 8 bytes`.
//!
//! The folder of x86-64 has them whole. That of another target has only its own lines, which
//! replace those of the same name, and `-name` for each that it lacks. `make record-abi` adds to
//! a record; only an editor takes from one.

use crate::harness::{source, target};
use std::collections::BTreeSet;
use std::path::PathBuf;
use std::{env, fs};

pub type Lines = BTreeSet<String>;

const WHOLE: &str = "x86_64-unknown-linux-gnu";

fn path(triple: &str, file: &str) -> PathBuf {
    source("abi").join(triple).join(file)
}

fn lines_of(triple: &str, file: &str) -> Lines {
    let text = fs::read_to_string(path(triple, file)).unwrap_or_default();
    let lines = text.lines().filter(|line| !line.starts_with('#'));
    lines.map(str::to_owned).collect()
}

fn inherited(file: &str) -> Lines {
    match target::triple() {
        WHOLE => Lines::new(),
        _ => lines_of(WHOLE, file),
    }
}

fn name(line: &str) -> &str {
    let line = line.strip_prefix('-').unwrap_or(line);
    line.split([':', ' ']).next().unwrap()
}

/// Those of `lines` whose names are not among `others`.
fn without(mut lines: Lines, others: &Lines) -> Lines {
    let names: BTreeSet<_> = others.iter().map(|line| name(line)).collect();
    lines.retain(|line| !names.contains(name(line)));
    lines
}

/// What the target's own file says that it has.
fn own(file: &str) -> Lines {
    let mut lines = lines_of(target::triple(), file);
    lines.retain(|line| !line.starts_with('-'));
    lines
}

/// All that is recorded for the target.
pub fn read(file: &str) -> Lines {
    &without(inherited(file), &lines_of(target::triple(), file)) | &own(file)
}

pub fn check(file: &str, actual: &Lines) {
    let is_recording = env::var_os("OUTWARDS_RECORD_ABI").is_some();
    let recorded = if is_recording { own(file) } else { read(file) };
    let lost = &recorded - actual;
    assert!(lost.is_empty(), "gone or changed, of {file}: {lost:#?}");
    if is_recording {
        return write(file, actual);
    }
    let new = actual - &recorded;
    assert!(
        new.is_empty(),
        "`make record-abi` keeps these for good: {new:#?}"
    );
}

fn write(file: &str, actual: &Lines) {
    let mut lines = actual - &inherited(file);
    let lacking = without(inherited(file), actual);
    lines.extend(lacking.iter().map(|line| format!("-{}", name(line))));
    if !lines.is_empty() {
        let path = path(target::triple(), file);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        let text: String = lines.iter().flat_map(|line| [line, "\n"]).collect();
        fs::write(path, text).unwrap();
    }
}
