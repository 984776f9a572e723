//! The `outwards` command, as people run it.

#[path = "../c/harness/mod.rs"]
pub mod harness;
#[path = "../c/dwfl_waiter.rs"]
pub mod waiter;

#[cfg(feature = "all-tests")]
mod cores;
#[cfg(feature = "all-tests")]
mod debuginfod;
#[cfg(feature = "all-tests")]
mod profiles;
mod reports;
mod run;
mod stack;
mod symbolize;

use harness::{Build, Link, Output, Run, command, root, scratch};
use serde_json::Value;
use std::fs;

fn crash() -> Build {
    let build = Build::program(root().join("examples/crash.c"));
    build.link(Link::None).flag("-Wl,--build-id")
}

/// Builds `crash` without any names, and `symbols/any-name` with them.
fn stripped_crash() {
    fs::create_dir(scratch().join("symbols")).unwrap();
    let program = crash().name("crash").build();
    let split = Run::tool("objcopy").arg("--only-keep-debug").arg(&program);
    split.arg("symbols/any-name").succeeds();
    Run::tool("strip").arg(&program).succeeds();
}

/// The functions of a thread in a JSON report.
fn functions(thread: &Value) -> Vec<&str> {
    let frames = thread["frames"].as_array().unwrap().iter();
    Vec::from_iter(frames.map(|it| it["function"].as_str().unwrap_or("??")))
}

fn json(text: &str) -> Value {
    serde_json::from_str(text).expect(text)
}

/// The command must fail, and say why.
#[track_caller]
fn refuses(run: Run, cause: &str) -> Output {
    let output = run.output();
    let has_failed = output.status.code().is_some_and(|code| code != 0);
    assert!(has_failed && output.stderr.contains(cause), "{output}");
    output
}

#[test]
fn each_subcommand_has_examples_a_page_and_completions() {
    command().args(["manual", "pages"]).succeeds();
    let completions = command().args(["completions", "bash"]).succeeds();
    let manual = fs::read_to_string(root().join("docs/command.md")).unwrap();
    for name in "run stack core report symbolize record perf".split(' ') {
        let (help, example) = (
            command().args([name, "--help"]).succeeds(),
            format!("outwards {name}"),
        );
        let examples = help.split_once("Examples:").expect(&help).1;
        assert!(examples.contains(&example) && manual.contains(&example));
        assert!(scratch().join(format!("pages/outwards-{name}.1")).exists());
        assert!(completions.contains(name));
    }
}

#[test]
fn its_crates_stay_out_of_the_libraries() {
    let tree = Run::tool(env!("CARGO")).current_dir(root());
    let tree = tree.args(["tree", "--edges=normal", "--prefix=none"]);
    let crates = tree.succeeds();
    assert!(crates.contains("\ngimli "), "{crates}");
    for name in ["clap", "inferno", "ureq", "indicatif", "linux-perf-data"] {
        assert!(!crates.contains(&format!("\n{name} ")), "{crates}");
    }
}
