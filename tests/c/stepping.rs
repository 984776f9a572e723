//! A trace at every instruction, against the calls that were really executed.

use crate::harness::{Artifact, Build, Link, NO_TABLES, shared_library, target};
use std::ffi::OsStr;

/// What distributions add to their builds.
const HARDENED: [&str; 3] = [
    "-fstack-protector-strong",
    "-fstack-clash-protection",
    "-fcf-protection",
];

#[derive(Clone, Copy, Default)]
struct Counts {
    exact: u64,
    short: u64,
    wrong: u64,
}

impl Counts {
    fn steps(self) -> u64 {
        self.exact + self.short + self.wrong
    }

    fn percent(self, count: u64) -> f64 {
        100.0 * count as f64 / self.steps() as f64
    }
}

struct Stepper(Artifact);

impl Stepper {
    /// `None` where there is no trap flag to step with.
    fn new() -> Option<Self> {
        let native = matches!(target::arch(), "x86_64" | "i686") && target::runner().is_empty();
        if !native {
            eprintln!("not run: single-stepping needs an x86 processor");
        }
        native.then(|| {
            Self(
                Build::program("stepping/stepper.c")
                    .link(Link::None)
                    .build(),
            )
        })
    }

    /// The counts, and where the first traces that are not exact were taken.
    fn count(&self, tracer: &OsStr, function: &str, workload: &Artifact) -> (Counts, String) {
        let output = self
            .0
            .run()
            .arg(tracer)
            .arg(function)
            .arg(workload)
            .output();
        assert!(output.status.success(), "{output}");
        let mut numbers = output
            .stdout
            .split_whitespace()
            .map(|word| word.parse().unwrap());
        let mut next = || numbers.next().unwrap();
        (
            Counts {
                exact: next(),
                short: next(),
                wrong: next(),
            },
            output.to_string(),
        )
    }
}

/// No trace is wrong, and this many in a hundred are exact.
fn check(workloads: impl IntoIterator<Item = Build>, least_percent: f64) {
    let Some(stepper) = Stepper::new() else {
        return;
    };
    for workload in workloads {
        let library = shared_library();
        let (counts, log) = stepper.count(library.as_ref(), "backtrace", &workload.build());
        assert!(counts.steps() > 2000, "{log}");
        assert!(
            counts.wrong == 0 && counts.percent(counts.exact) >= least_percent,
            "{log}"
        );
    }
}

fn workload(name: &str) -> Build {
    Build::shared_object(format!("stepping/{name}.c"))
}

/// `compiled.c` at each level of optimization, plain, hardened and with frame pointers.
fn compiled(compiler: Option<&str>, linker: &str, tables: bool) -> Vec<Build> {
    let kinds: [(&str, &[&str]); 6] = [
        ("-O0", &[]),
        ("-O2", &[]),
        ("-Os", &[]),
        ("-O2", &HARDENED),
        ("-O2", &["-fno-omit-frame-pointer"]),
        ("-O2", &["-fno-plt"]),
    ];
    let build = |(index, (level, flags)): (usize, (&str, &[&str]))| {
        let build = workload("compiled")
            .name(format!(
                "{}-{linker}{level}-{index}.so",
                compiler.unwrap_or("cc")
            ))
            .flags([level, "-foptimize-sibling-calls", "-Wl,-z,lazy"])
            .flag(format!("-fuse-ld={linker}"))
            .flags(flags)
            .flags(NO_TABLES.iter().filter(|_| !tables));
        compiler.into_iter().fold(build, Build::compiler)
    };
    kinds.into_iter().enumerate().map(build).collect()
}

#[test]
fn compiled_code_with_tables() {
    check(compiled(None, "bfd", true), 100.0);
}

#[test]
fn compiled_code_without_tables() {
    check(compiled(None, "bfd", false), 99.0);
}

#[test]
fn loading_and_unloading_a_library() {
    check([workload("loading")], 100.0);
}

#[test]
fn assembly_whose_tables_leave_out_its_pushes() {
    check([workload("numbers")], 100.0);
}

#[test]
fn crashes_in_code_without_tables_and_calls_through_wild_pointers() {
    for level in ["-O0", "-O2", "-Os"] {
        let fatal = Build::object("stepping/fatal.c")
            .flags([level, "-foptimize-sibling-calls"])
            .flags(NO_TABLES);
        let program = Build::program("stepping/crashes.c").source(fatal.build());
        program
            .flag("-fno-omit-frame-pointer")
            .build()
            .run()
            .succeeds();
    }
}

#[test]
fn generated_code_and_frame_pointers() {
    if target::arch() != "x86_64" {
        return eprintln!("not run: the generated code is for x86-64");
    }
    check(
        [
            workload("jit"),
            workload("jit")
                .name("framed.so")
                .flag("-fno-omit-frame-pointer"),
        ],
        100.0,
    );
    Build::program("stepping/generated.c")
        .flags(NO_TABLES)
        .build()
        .run()
        .succeeds();
}

#[cfg(feature = "all-tests")]
mod with_more_packages {
    use super::*;

    const LIBRARIES: [(&str, &str); 7] = [
        ("jpeg", "-ljpeg"),
        ("sodium", "-l:libsodium.so.23"),
        ("gmp", "-lgmp"),
        ("nettle", "-lnettle"),
        ("zstd", "-lzstd"),
        ("openssl", "-lcrypto"),
        ("gcrypt", "-lgcrypt"),
    ];

    fn other_toolchains(tables: bool) -> Vec<Build> {
        [("gcc", "lld"), ("clang", "bfd"), ("clang", "lld")]
            .into_iter()
            .flat_map(|(compiler, linker)| compiled(Some(compiler), linker, tables))
            .collect()
    }

    #[test]
    fn clang_and_lld_with_tables() {
        check(other_toolchains(true), 100.0);
    }

    #[test]
    fn clang_and_lld_without_tables() {
        check(other_toolchains(false), 99.0);
    }

    #[test]
    fn the_assembly_of_distribution_libraries() {
        // The machine has these libraries for its own processor only.
        let libraries = LIBRARIES.into_iter().filter(|_| target::cross().is_none());
        check(
            libraries.map(|(name, flag)| workload(name).flag(flag)),
            99.0,
        );
    }

    #[test]
    #[ignore = "prints the table of docs/performance.md"]
    fn figures() {
        let stepper = Stepper::new().unwrap();
        let all_toolchains = |tables| [compiled(None, "bfd", tables), other_toolchains(tables)];
        let mut rows = vec![
            ("compiled, with tables", all_toolchains(true).concat()),
            ("compiled, without tables", all_toolchains(false).concat()),
            ("loading", vec![workload("loading")]),
            ("numbers", vec![workload("numbers")]),
        ];
        rows.extend(LIBRARIES.map(|(name, flag)| (name, vec![workload(name).flag(flag)])));
        let library = shared_library();
        // glibc's `backtrace` is a loop around libgcc's unwinder.
        let tracers: [(&OsStr, _); 3] = [
            (library.as_ref(), "backtrace"),
            ("libc.so.6".as_ref(), "backtrace"),
            ("libunwind.so.8".as_ref(), "unw_backtrace"),
        ];
        println!(
            "| Workload | Instructions | outwards | libgcc | libunwind |\n|---|--:|--:|--:|--:|"
        );
        for (name, builds) in rows {
            let mut totals = [Counts::default(); 3];
            for workload in builds.iter().map(Build::build) {
                for (total, (tracer, function)) in totals.iter_mut().zip(tracers) {
                    let (counts, _) = stepper.count(tracer, function, &workload);
                    total.exact += counts.exact;
                    total.short += counts.short;
                    total.wrong += counts.wrong;
                }
            }
            let cell = |all: Counts| format!("{:.2}% ({})", all.percent(all.exact), all.wrong);
            println!(
                "| {name} | {} | {} |",
                totals[0].steps(),
                totals.map(cell).join(" | ")
            );
        }
    }
}
