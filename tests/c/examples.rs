//! The programs of `examples/`.

mod manual;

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
