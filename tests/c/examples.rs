//! The programs of `examples/`.

use crate::harness::{Build, Link, root, scratch};
use std::fs;

#[test]
fn trace_names_its_callers() {
    let example = Build::program(root().join("examples/trace.c")).flag("-O0");
    let output = example.build().run().succeeds();
    let ours = output.lines().filter(|line| line.contains("/trace.c:"));
    let names: Vec<_> = ours
        .flat_map(|line| line.split_whitespace().nth(1))
        .collect();
    assert_eq!(names, ["print_trace", "compare", "main"], "{output}");
}

#[test]
fn the_manual_pages_example_names_main() {
    let page = fs::read_to_string(root().join("docs/outwards.3")).unwrap();
    let (_, rest) = page.split_once("\n.EX\n").unwrap();
    let source = scratch().join("example.c");
    fs::write(&source, rest.split_once("\n.EE\n").unwrap().0).unwrap();
    let output = Build::program(source).build().run().succeeds();
    assert!(output.starts_with("main\n"), "{output}");
}

#[test]
fn the_snippets_of_the_c_interface_run() {
    let page = fs::read_to_string(root().join("docs/c-interface.md")).unwrap();
    let snippets = page
        .split("```c\n")
        .skip(1)
        .map(|rest| rest.split_once("```").unwrap().0);
    let blocks: String = snippets
        .map(|snippet| format!("park();\n{{\n{snippet}}}\n"))
        .collect();
    let prelude = root().join("c-tests/examples/manual.h");
    let source = scratch().join("snippets.c");
    fs::write(
        &source,
        format!("#include {prelude:?}\nint main(void)\n{{\n{blocks}}}\n"),
    )
    .unwrap();
    let output = Build::program(source).build().run().succeeds();
    assert!(
        output.starts_with("main\n") && output.contains(" by start\n"),
        "{output}"
    );
}

mod unemulated {
    use super::*;

    fn samples(profile: &str, calls: &str) -> u32 {
        let lines = profile.lines().map(|line| line.rsplit_once(' ').unwrap());
        lines
            .filter(|(stack, _)| stack.starts_with("busy;") && stack.contains(calls))
            .map(|(_, count)| count.parse::<u32>().unwrap())
            .sum()
    }

    /// The timers count processor time, but a loaded machine merges some of their signals.
    #[test]
    fn profiler_follows_threads_and_children() {
        let profiler = Build::shared_object(root().join("examples/profiler.c"))
            .link(Link::Shared)
            .build();
        let busy = Build::program("examples/busy.c").link(Link::None).build();
        busy.run().preload_only(&profiler).succeeds();

        let mut profiles: Vec<_> = fs::read_dir(scratch())
            .unwrap()
            .map(|entry| entry.unwrap().path())
            .filter(|path| path.extension().is_some_and(|e| e == "folded"))
            .map(|path| fs::read_to_string(path).unwrap())
            .collect();
        profiles.sort_by_key(|profile| profile.contains("in_child"));
        let [parent, child] = &profiles[..] else {
            panic!("{profiles:?}");
        };
        assert!(
            (1..=20).contains(&samples(parent, ";main;spin")),
            "{parent}"
        );
        assert!(
            (1..=60).contains(&samples(parent, ";in_thread;spin")),
            "{parent}"
        );
        assert!(
            (1..=20).contains(&samples(child, ";main;in_child;spin")),
            "{child}"
        );
        assert_eq!(samples(child, "in_thread"), 0, "{child}");
    }
}
