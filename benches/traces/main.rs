//! Times traces of this process beside libunwind, libgcc, libdw and bare frame pointers, on x86-64.
//!
//! With workloads as arguments, or none for all, it prints a table. The workload `programs` takes
//! traces in real programs, and writes `bench/programs.json` in the build folder. With `--chart` it
//! draws that file as `docs/speed.svg`.

#[path = "../../tests/c/harness/mod.rs"]
pub mod harness;

mod chart;
mod programs;

use harness::{Artifact, Build, Link};
use std::path::{Path, PathBuf};
use std::{env, fs};

/// `measure.c` defines them.
const WORKLOADS: [&str; 10] = [
    "hot",
    "prefix",
    "wide",
    "threads",
    "signal",
    "plugin",
    "cold",
    "depth-40",
    "depth-400",
    "depth-4000",
];

const PROGRAMS: &str = "programs";

const OUTWARDS: &str = "outwards";
const FRAME_POINTERS: &str = "frame pointers";

/// Library and interface.
const SUBJECTS: &[(&str, &str)] = &[
    (FRAME_POINTERS, "loop"),
    (OUTWARDS, "unw_backtrace"),
    ("libunwind", "unw_backtrace"),
    (OUTWARDS, "_Unwind_Backtrace"),
    ("libgcc", "_Unwind_Backtrace"),
    (OUTWARDS, "unw_step"),
    ("libunwind", "unw_step"),
    (OUTWARDS, "libdwGetBacktrace"),
    ("libdw", "libdwGetBacktrace"),
];

struct Figure {
    workload: String,
    library: String,
    interface: String,
    ns_per_frame: f64,
    frames: f64,
}

struct Programs {
    optimised: Artifact,
    with_frame_pointers: Artifact,
    elfutils: Artifact,
}

impl Programs {
    fn build() -> Self {
        let source = |name| harness::root().join("benches/traces").join(name);
        let program = |name: &str, flags: &[&str]| {
            let functions = Build::object(source("functions.c"))
                .flag("-g0")
                .flags(flags)
                .build();
            Build::shared_object(&functions)
                .name(format!("{name}.so"))
                .build();
            Build::program(source("measure.c"))
                .source(source("interfaces.c"))
                .source(&functions)
                .flags(flags)
                .flag("-Wl,-z,now")
                .link(Link::None)
                .name(name)
                .build()
        };
        Self {
            optimised: program("optimised", &["-fomit-frame-pointer"]),
            with_frame_pointers: program(
                "framed",
                &["-fno-omit-frame-pointer", "-DFRAME_POINTERS"],
            ),
            elfutils: Build::shared_object(source("elfutils.c"))
                .flag("-ldw")
                .build(),
        }
    }

    fn measure(&self, workload: &str, (library, interface): (&str, &str)) -> Figure {
        let (program, file) = match library {
            FRAME_POINTERS => (&self.with_frame_pointers, "libc.so.6".into()),
            OUTWARDS => (&self.optimised, harness::shared_library()),
            "libunwind" => (&self.optimised, "libunwind.so.8".into()),
            "libgcc" => (&self.optimised, "libgcc_s.so.1".into()),
            "libdw" => (&self.optimised, self.elfutils.to_path_buf()),
            _ => unreachable!(),
        };
        let output = program.run().arg(file).args([interface, workload]);
        let output = output.succeeds();
        let (ns_per_frame, frames) = output.trim().split_once(' ').unwrap();
        Figure {
            workload: workload.into(),
            library: library.into(),
            interface: interface.into(),
            ns_per_frame: ns_per_frame.parse().unwrap(),
            frames: frames.parse().unwrap(),
        }
    }

    /// The subjects take turns, so that a busy moment does not fall on one alone.
    fn best_figures(&self, workload: &str) -> Vec<Figure> {
        let rounds = if workload == "cold" { 25 } else { 3 };
        let round = || {
            SUBJECTS
                .iter()
                .map(|&subject| self.measure(workload, subject))
        };
        let mut best: Vec<_> = round().collect();
        for _ in 1..rounds {
            for (best, figure) in best.iter_mut().zip(round()) {
                best.ns_per_frame = best.ns_per_frame.min(figure.ns_per_frame);
            }
        }
        best
    }
}

fn print(figures: &[Figure]) {
    for figure in figures {
        let Figure {
            workload,
            library,
            interface,
            ns_per_frame,
            frames,
        } = figure;
        print!("{workload:11}{library:16}{interface:19}{frames:6.0}{ns_per_frame:10.1}");
        let peer = figures
            .iter()
            .find(|peer| peer.interface == *interface && peer.library != OUTWARDS);
        match peer.filter(|_| library == OUTWARDS) {
            Some(peer) => println!("{:8.1}x {}", peer.ns_per_frame / ns_per_frame, peer.library),
            None => println!(),
        }
    }
    println!();
}

fn results_path() -> PathBuf {
    Path::new(env!("CARGO_TARGET_TMPDIR")).with_file_name("bench/programs.json")
}

fn main() {
    let mut arguments: Vec<_> = env::args().skip(1).filter(|a| a != "--bench").collect();
    let results = results_path();
    if arguments == ["--chart"] {
        let json = fs::read(&results).expect("run `make bench` first");
        let figures: Vec<_> = serde_json::from_slice(&json).unwrap();
        return chart::draw(&figures, &harness::root().join("docs/speed.svg")).unwrap();
    }
    if arguments.is_empty() || arguments.contains(&PROGRAMS.into()) {
        fs::create_dir_all(results.parent().unwrap()).unwrap();
        fs::write(
            &results,
            serde_json::to_vec_pretty(&programs::measure()).unwrap(),
        )
        .unwrap();
    }
    if arguments == [PROGRAMS] {
        return;
    }
    arguments.retain(|workload| workload != PROGRAMS);
    if arguments.is_empty() {
        arguments = WORKLOADS.map(String::from).into();
    }
    for workload in &arguments {
        assert!(
            WORKLOADS.contains(&workload.as_str()),
            "{workload} is none of {WORKLOADS:?}"
        );
    }

    let programs = Programs::build();
    println!("workload   library         interface          frames  ns/frame  speed-up");
    for workload in &arguments {
        print(&programs.best_figures(workload));
    }
}
