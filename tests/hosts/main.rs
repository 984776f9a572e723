//! Real programs must do the same work with the library as without it. See docs/testing.md.

#![cfg(all(feature = "all-tests", target_arch = "x86_64"))]

#[path = "../c/harness/mod.rs"]
pub mod harness;

mod crashes;
pub mod host;
mod judge;
mod libdw;
#[macro_use]
mod programs;

use harness::{Build, Link, root};
use host::{Host, Mode, Outcome};
use judge::Judge;
use std::path::PathBuf;

/// A host, built once for all its tests, and what it does alone.
struct Subject {
    host: Host,
    alone: Outcome,
}

impl Subject {
    fn new(host: Host) -> Self {
        let alone = host.run(&Mode::alone());
        let output = &alone.output;
        assert_eq!(output.status.code(), Some(host.exit_code), "{output}");
        assert!(!alone.files.is_empty(), "no file was written: {output}");
        Self { host, alone }
    }

    /// A report would show as a difference in the standard error.
    #[track_caller]
    fn is_unchanged(&self, mode: &Mode) {
        self.host.run(mode).assert_same_as(&self.alone);
    }

    fn is_profiled(&self) {
        let example = Build::shared_object(root().join("examples/profiler.c")).link(Link::Shared);
        let mode = Mode::alone().named("profiled").preload(example.build());
        let mut outcome = self.host.run(&mode);
        let is_profile = |path: &PathBuf, _: &mut _| path.extension() == Some("folded".as_ref());
        let profiles = outcome.files.extract_if(.., is_profile);
        let profile = String::from_utf8(profiles.flat_map(|(_, text)| text).collect()).unwrap();
        outcome.assert_same_as(&self.alone);

        let names = |stack: &str| stack.split(';').filter(|it| !it.starts_with('[')).count();
        let has_named_stack = profile.lines().any(|stack| names(stack) > 4);
        assert_eq!(has_named_stack, self.host.calls_exit, "{profile}");
    }
}

/// Each mode is a test of each host.
macro_rules! tests {
    ($($name:ident),*) => {$(
        mod $name {
            use super::*;
            use std::sync::LazyLock;

            static SUBJECT: LazyLock<Subject> = LazyLock::new(|| Subject::new(programs::$name()));

            #[test]
            #[ignore = "`make test-hosts` runs it"]
            fn preloaded() {
                SUBJECT.is_unchanged(&Mode::preloaded());
            }

            #[test]
            #[ignore = "`make test-hosts` runs it"]
            fn reporting() {
                SUBJECT.is_unchanged(&Mode::reporting());
            }

            #[test]
            #[ignore = "`make test-hosts` runs it"]
            fn throwing() {
                SUBJECT.is_unchanged(&Mode::throwing());
            }

            #[test]
            #[ignore = "`make test-hosts` runs it"]
            fn profiled() {
                SUBJECT.is_profiled();
            }

            #[test]
            #[ignore = "`make test-hosts` runs it"]
            fn sampled() {
                let judge = Judge::new(&SUBJECT.host);
                let outcome = SUBJECT.host.run(&judge.mode(None));
                judge.assert_no_fault();
                outcome.assert_same_as(&SUBJECT.alone);
            }
        }
    )*};
}

with_every_host!(tests);
