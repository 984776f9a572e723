//! Reads the verdicts of `c-tests/hosts/sampler/judge.c`.

use crate::harness::{Build, scratch};
use crate::host::{Host, Mode};
use crate::programs;
use std::fs;
use std::path::PathBuf;

/// Fewer would prove nothing. Each host gives several hundred.
const FEWEST_SAMPLES: usize = 50;
const FEWEST_WHOLE: usize = 5;

pub struct Judge {
    log: PathBuf,
    roots: String,
}

impl Judge {
    pub fn new(host: &Host) -> Self {
        let roots = host.roots.iter();
        Self {
            log: scratch().join("verdicts"),
            roots: (roots.map(|(start, size)| format!(" {start:x} {size:x}"))).collect(),
        }
    }

    /// With `fault`, a macro of `faulty.c`, the judge is shown spoilt traces.
    pub fn mode(&self, fault: Option<&str>) -> Mode {
        let reference = Build::shared_object("hosts/sampler/reference.c")
            .flags(["-lunwind-x86_64", "-lunwind"])
            .build();
        let judge = Build::shared_object("hosts/sampler/judge.c").source("hosts/sampler/code.c");
        let mode = Mode::sampled(judge, &self.log)
            .env("JUDGE_REFERENCE", reference)
            .env("JUDGE_ROOTS", &self.roots);
        let faulty = Build::shared_object("hosts/sampler/faulty.c");
        match fault {
            Some(fault) => mode.preload(faulty.flag(format!("-D{fault}")).build()),
            None => mode,
        }
    }

    fn counts(&self) -> [usize; 4] {
        let log = fs::read_to_string(&self.log).unwrap();
        ["whole", "partial", "cut", "not-code"]
            .map(|verdict| log.matches(&format!("verdict {verdict}\n")).count())
    }

    #[track_caller]
    pub fn assert_no_fault(&self) {
        let [whole, partial, cut, not_code] = self.counts();
        let summary = format!(
            "{whole} whole, {partial} partial, {cut} cut, {not_code} not code: {}",
            self.log.display()
        );
        eprintln!("{summary}");
        let log = fs::read_to_string(&self.log).unwrap();
        let faults = log
            .split("verdict ")
            .filter(|entry| entry.lines().count() > 1);
        let examples: String = faults.take(3).collect();
        assert!(cut == 0 && not_code == 0, "{summary}\n{examples}");
        assert!(
            whole >= FEWEST_WHOLE && whole + partial >= FEWEST_SAMPLES,
            "too few samples: {summary}"
        );
    }
}

fn verdicts_with(fault: &str) -> [usize; 4] {
    let host = programs::nginx();
    let judge = Judge::new(&host);
    host.run(&judge.mode(Some(fault)));
    judge.counts()
}

#[test]
#[ignore = "`make test-hosts` runs it"]
fn it_finds_a_cut_trace() {
    let [whole, _, cut, _] = verdicts_with("CUT");
    assert!(whole == 0 && cut >= FEWEST_SAMPLES, "{whole} and {cut}");
}

#[test]
#[ignore = "`make test-hosts` runs it"]
fn it_finds_a_frame_that_is_not_code() {
    let [whole, _, _, not_code] = verdicts_with("DATA");
    assert!(
        whole == 0 && not_code >= FEWEST_SAMPLES,
        "{whole} and {not_code}"
    );
}
