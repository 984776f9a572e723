//! What the library costs the programs of `make test-hosts`, on x86-64.
//!
//! The arguments pick tables, and hosts within them. See docs/performance.md.

#[path = "../../tests/c/harness/mod.rs"]
pub mod harness;
#[path = "../../tests/hosts/host.rs"]
pub mod host;
#[macro_use]
#[path = "../../tests/hosts/programs.rs"]
mod programs;

use harness::{Build, Link, Run, root, scratch, shared_library, source, throw_library};
use host::{Host, Mode};
use std::os::unix::fs::symlink;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::path::{Path, PathBuf};
use std::time::Instant;
use std::{array, env, fs};

const ROUNDS: usize = 5;

type NamedHost = (&'static str, fn() -> Host);

macro_rules! named {
    ($($name:ident),*) => { &[$((stringify!($name), programs::$name)),*] };
}

struct Table {
    name: &'static str,
    heading: &'static str,
    hosts: &'static [NamedHost],
    row: fn(&Host) -> String,
}

const TABLES: [Table; 3] = [
    Table {
        name: "modes",
        heading: "  alone, s preloaded reporting   sampled",
        hosts: with_every_host!(named),
        row: modes,
    },
    Table {
        name: "traces",
        heading: "outwards / libunwind: traces, mean frames, median and worst in microseconds",
        hosts: named!(java, java_with_frame_pointers, node, luajit),
        row: traces,
    },
    Table {
        name: "heaptrack",
        heading: "  outwards libunwind  speed-up",
        hosts: named!(java, node),
        row: heaptrack,
    },
];

/// Tables of small programs.
const OTHERS: [(&str, fn()); 2] = [("throws", throws), ("threads", threads)];

fn fixture(name: &str) -> PathBuf {
    root().join("benches/hosts").join(name)
}

/// The subjects take turns, so that a busy moment does not fall on one alone.
fn least<T, const N: usize>(subjects: &[T; N], measure: impl Fn(&T) -> f64) -> [f64; N] {
    (0..ROUNDS).fold([f64::INFINITY; N], |least, _| {
        array::from_fn(|i| least[i].min(measure(&subjects[i])))
    })
}

fn seconds(host: &Host, mode: &Mode) -> f64 {
    let outcome = host.run(mode);
    let output = &outcome.output;
    assert_eq!(output.status.code(), Some(host.exit_code), "{output}");
    outcome.time.as_secs_f64()
}

fn stopwatch(log: &Path) -> Mode {
    fs::write(log, "").unwrap();
    Mode::sampled(Build::shared_object(fixture("stopwatch.c")), log)
}

fn modes(host: &Host) -> String {
    let sampled = stopwatch(&scratch().join("times"));
    let modes = [Mode::alone(), Mode::preloaded(), Mode::reporting(), sampled];
    let [alone, others @ ..] = least(&modes, |mode| seconds(host, mode));
    let ratios = others.map(|time| format!("{:10.2}", time / alone));
    format!("{alone:10.2}{}", ratios.concat())
}

fn traces(host: &Host) -> String {
    let log = scratch().join("times");
    let mode = stopwatch(&log).env("STOPWATCH_PEER", "libunwind.so.8");
    // libunwind can fault on a bad frame pointer, or deadlock. The traces until then still count.
    let mut lost = 0;
    for _ in 0..ROUNDS {
        if catch_unwind(AssertUnwindSafe(|| seconds(host, &mode))).is_err() {
            let unfinished =
                fs::read(scratch().join(mode.name).join("varying/unfinished")).unwrap();
            assert!(unfinished[1] > 0, "not libunwind's fault: {unfinished:?}");
            lost += 1;
        }
    }

    let (mut times, mut frames) = ([vec![], vec![]], [0, 0]);
    for line in fs::read_to_string(log).unwrap().lines() {
        let numbers = Vec::from_iter(line.split(' ').map(|word| word.parse::<usize>().unwrap()));
        times[numbers[0]].push(numbers[1] as f64 / 1000.0);
        frames[numbers[0]] += numbers[2];
    }
    times.iter_mut().for_each(|it| it.sort_by(f64::total_cmp));
    let pair = |precision: usize, figure: &dyn Fn(usize) -> f64| {
        format!("{:8.precision$} / {:<8.precision$}", figure(0), figure(1))
    };
    let columns = [
        pair(0, &|i| times[i].len() as f64),
        pair(1, &|i| frames[i] as f64 / times[i].len() as f64),
        pair(2, &|i| times[i][times[i].len() / 2]),
        pair(0, &|i| times[i][times[i].len() - 1]),
    ];
    format!(
        "{}{lost} of {ROUNDS} runs lost in libunwind",
        columns.concat()
    )
}

fn heaptrack(host: &Host) -> String {
    let folder = tempfile::tempdir().unwrap();
    symlink(shared_library(), folder.path().join("libunwind.so.8")).unwrap();
    let heaptrack = || Mode::alone().under(&["heaptrack", "-o", "heap"]);
    let modes = [
        heaptrack().env("LD_LIBRARY_PATH", folder.path()),
        heaptrack(),
    ];
    let [ours, theirs] = least(&modes, |mode| seconds(host, mode));
    format!("{ours:10.2}{theirs:10.2}{:9.2}x", theirs / ours)
}

fn throws() {
    let plugin = Build::shared_object(fixture("plugin.cc")).build();
    let program = Build::program(fixture("throws.c")).link(Link::None).build();
    let rustc = Run::tool("rustc").args(["--edition=2024", "-O"]);
    rustc.arg(source("throw/panics.rs")).succeeds();
    let libraries = [PathBuf::new(), shared_library(), throw_library().into()];
    let row = |title: &str, measure: &dyn Fn(&Path) -> f64| {
        let [theirs, ours @ ..] = least(&libraries, |library| measure(library));
        let ratios = ours.map(|time| format!("{:9.2}x", theirs / time));
        println!("{title:26}{theirs:10.0}{}", ratios.concat());
    };
    let first_number = |run: Run| {
        run.succeeds()
            .split_whitespace()
            .next()
            .unwrap()
            .parse()
            .unwrap()
    };
    println!("{:26}libgcc, ns  outwards     throw", "throws");
    let throw = |library: &Path, arguments: &[&str]| {
        let run = program.run().preload_only(library).arg(&plugin);
        first_number(run.args(arguments))
    };
    // These runs are short, and few of them have the machine to themselves.
    let best_throw = |library: &Path, arguments: &[&str]| {
        let times = (0..5).map(|_| throw(library, arguments));
        times.fold(f64::INFINITY, f64::min)
    };
    for depth in ["1", "10", "100"] {
        row(&format!("depth {depth}"), &|it| {
            best_throw(it, &[depth, "warm"])
        });
    }
    row("the first, depth 10", &|it| {
        best_throw(it, &["10", "first"])
    });
    row("Rust's panic", &|library| {
        first_number(Run::tool("./panics").preload_only(library).arg("50"))
    });
    // gdb throws for each command that fails.
    let failures =
        "for _ in range(100000):\n try: gdb.parse_and_eval('1/0')\n except gdb.error: pass";
    fs::write(scratch().join("failures.py"), failures).unwrap();
    row("gdb, each failure", &|library| {
        let (gdb, start) = (
            Run::tool("gdb").args(["-nx", "-batch", "-x", "failures.py"]),
            Instant::now(),
        );
        gdb.preload_only(library).succeeds();
        start.elapsed().as_nanos() as f64 / 1e5
    });
    let gains = libraries.each_ref().map(|library| {
        let [one, two] = least(&["1", "2"], |count| throw(library, &["10", count]));
        format!("{:9.2}x", one / two)
    });
    println!("{:26}{}", "two threads / one", gains.concat());
}

fn threads() {
    let program = Build::program(fixture("threads.c"))
        .link(Link::None)
        .build();
    let ours = shared_library();
    let ways = [(Path::new(""), ""), (&ours, ""), (&ours, "fatal")];
    let [alone, others @ ..] = least(&ways, |(library, signals)| {
        let run = program.run().preload_only(library);
        let run = run.env("OUTWARDS_SIGNALS", signals);
        run.succeeds().trim().parse().unwrap()
    });
    let ratios = others.map(|time| format!("{:10.2}", time / alone));
    println!("{:26} alone, ns preloaded reporting", "threads");
    println!("{:26}{alone:10.0}{}", "start and join", ratios.concat());
}

fn main() {
    let arguments = env::args().skip(1).filter(|word| word != "--bench");
    let names = [&TABLES.map(|it| it.name)[..], &OTHERS.map(|it| it.0)].concat();
    let (tables, hosts): (Vec<_>, Vec<_>) = arguments.partition(|word| names.contains(&&**word));
    for host in &hosts {
        let is_known = TABLES[0].hosts.iter().any(|(name, _)| name == host);
        assert!(is_known, "{host} is neither a table nor a host");
    }
    let picks =
        |words: &[String], name: &str| words.is_empty() || words.iter().any(|it| it == name);

    for table in TABLES.iter().filter(|table| picks(&tables, table.name)) {
        println!("{:26}{}", table.name, table.heading);
        for (name, host) in table.hosts.iter().filter(|(name, _)| picks(&hosts, name)) {
            println!("{name:26}{}", (table.row)(&host()));
        }
        println!();
    }
    for (_, table) in OTHERS.iter().filter(|(name, _)| picks(&tables, name)) {
        table();
    }
}
