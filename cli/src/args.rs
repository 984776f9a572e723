//! The command line. The help, the manual pages and the completions all come from here.

use crate::profile::Destination;
use clap::builder::{PathBufValueParser, TypedValueParser};
use clap::{Parser, Subcommand, ValueEnum, ValueHint};
use std::ffi::OsString;
use std::path::PathBuf;
use std::time::Duration;

/// Stacks of a process, a core file, a stored report or a profile
#[derive(Parser)]
#[command(
    name = "outwards",
    version,
    after_help = "\
Examples:
  outwards run -- ./server                   Explain a crash
  outwards stack 4242                        See where a process hangs
  outwards core core.4242.zst                Read a core file
  outwards record -o flame.svg -- ./server   Draw a flame graph

Environment:
  DEBUGINFOD_URLS       Servers from which to download debug files
  DEBUGINFOD_TIMEOUT    Seconds to wait for a silent server (90)
  OUTWARDS_DEBUG_PATH   More folders with debug files, separated by colons
  NO_COLOR              Turns colour off"
)]
pub struct Args {
    #[command(subcommand)]
    pub command: Command,
}

/// Names addresses as binutils' addr2line does
#[derive(Parser)]
#[command(name = "addr2line", version = concat!("(outwards) ", env!("CARGO_PKG_VERSION")))]
#[command(args_override_self = true)]
pub struct Addr2line {
    #[command(flatten)]
    pub symbolize: Symbolize,
}

#[derive(Subcommand)]
pub enum Command {
    /// Run a program with crash reports on
    #[command(after_help = "\
The exit status is the program's.

Examples:
  outwards run -- ./server --port 80
  outwards run --all-threads --format json -o crashes.json -- make check")]
    Run(Run),
    /// Print every thread of a live process
    #[command(after_help = "\
Examples:
  outwards stack 4242
  outwards stack --format json $(pidof nginx)")]
    Stack(Stack),
    /// Print every thread of a core file, the crashed one first
    #[command(after_help = "\
Examples:
  outwards core core.4242
  outwards core /var/lib/systemd/coredump/core.server.*.zst
  coredumpctl dump server | outwards core -
  outwards core --sysroot /usr/aarch64-linux-gnu qemu_server.core ./server")]
    Core(Core),
    /// Name and print stored reports, in JSON or text
    #[command(after_help = "\
Examples:
  outwards report --debug-dir symbols/ crashes.json
  journalctl -u server | outwards report -e server.debug")]
    Report(Report),
    /// Name addresses in a program or library
    #[command(
        args_override_self = true,
        after_help = "\
With any of -a, -f, -i, -C, -p and -s, or when it is called as addr2line, the
output is that of binutils' addr2line.

Examples:
  outwards symbolize -e ./server 0x11cc 0x1240
  outwards symbolize -afiC -e ./server < addresses"
    )]
    Symbolize(Symbolize),
    /// Profile a program or a live process, with its threads and children
    #[command(after_help = "\
Ctrl-C ends the recording and keeps it.

Examples:
  outwards record -- ./server
  outwards record -o flame.svg -o cpu.pb.gz -- make
  outwards record -p 4242 --duration 30s -o profile.json")]
    Record(Record),
    /// Unwind and name a recording of `perf record`
    #[command(after_help = "\
Examples:
  perf record --call-graph dwarf ./server && outwards perf -o flame.svg
  perf record -g -o - ./server | outwards perf -")]
    Perf(Perf),
    /// Print the completions for a shell
    #[command(after_help = "\
Example:
  outwards completions bash > ~/.local/share/bash-completion/completions/outwards")]
    Completions {
        /// The shell
        shell: clap_complete::Shell,
    },
    /// Write the manual pages
    #[command(after_help = "\
Example:
  outwards manual ~/.local/share/man/man1")]
    Manual {
        /// Where the pages go
        #[arg(value_hint = ValueHint::DirPath)]
        folder: PathBuf,
    },
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
pub enum Format {
    /// For people, with equal stacks grouped
    Text,
    /// One object on one line, which `outwards report` reads
    Json,
    /// Valgrind's text
    Valgrind,
    /// Valgrind's XML
    Xml,
}

#[derive(clap::Args)]
pub struct Printing {
    /// How to print stacks [default: text]
    #[arg(long, ignore_case = true)]
    pub format: Option<Format>,
    /// Go on past `main` or a thread's first function
    #[arg(long)]
    pub all_frames: bool,
    /// Append to this file
    #[arg(short, long, value_name = "FILE")]
    pub output: Option<PathBuf>,
}

#[derive(clap::Args, Default)]
#[command(next_help_heading = "Debug files")]
pub struct Files {
    /// Also look here for programs and debug files, by build id and whatever their names
    #[arg(long, value_name = "FOLDER", value_hint = ValueHint::DirPath)]
    pub debug_dir: Vec<PathBuf>,
    /// The folder that stands for the process's /
    #[arg(long, value_name = "FOLDER", value_hint = ValueHint::DirPath)]
    pub sysroot: Option<PathBuf>,
}

#[derive(clap::Args)]
pub struct Run {
    #[command(flatten)]
    pub printing: Printing,
    /// Report every thread, and not only the one that crashed
    #[arg(long)]
    pub all_threads: bool,
    /// Also look here for debug files, by name or in a .build-id tree
    #[arg(long, value_name = "FOLDER", value_hint = ValueHint::DirPath)]
    pub debug_dir: Vec<PathBuf>,
    /// The program and its arguments
    #[arg(required = true, trailing_var_arg = true, value_hint = ValueHint::CommandWithArguments)]
    pub program: Vec<OsString>,
}

#[derive(clap::Args)]
pub struct Stack {
    /// The process; each of several gets a report of its own
    #[arg(required = true, value_parser = process_id())]
    pub pid: Vec<u32>,
    #[command(flatten)]
    pub printing: Printing,
    /// Say for how long the process was held up
    #[arg(short, long)]
    pub verbose: bool,
    #[command(flatten)]
    pub files: Files,
}

#[derive(clap::Args)]
pub struct Core {
    /// The core file, plain or compressed with zstd, lz4, xz or gzip; - is standard input
    #[arg(default_value = "-")]
    pub file: PathBuf,
    /// Where the program is now, if it has moved
    pub program: Option<PathBuf>,
    #[command(flatten)]
    pub printing: Printing,
    #[command(flatten)]
    pub files: Files,
}

#[derive(clap::Args)]
pub struct Report {
    /// Files with reports, also within a log or compressed; - is standard input
    #[arg(default_value = "-")]
    pub file: Vec<PathBuf>,
    /// A program, a library or a debug file to try first
    #[arg(short, long, value_name = "FILE")]
    pub exe: Vec<PathBuf>,
    #[command(flatten)]
    pub printing: Printing,
    #[command(flatten)]
    pub files: Files,
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
pub enum NameFormat {
    /// For people
    Text,
    /// An array of a report's frames on each line
    Json,
    /// That of binutils' addr2line
    Addr2line,
}

#[derive(clap::Args)]
pub struct Symbolize {
    /// The program, the library or its debug file
    #[arg(short, long, value_name = "FILE", default_value = "a.out")]
    pub exe: PathBuf,
    /// Link-time addresses in hexadecimal, or SYMBOL+OFFSET; without any, the lines of standard input
    pub address: Vec<OsString>,
    /// How to print names
    #[arg(long, ignore_case = true, conflicts_with = "Flags")]
    pub format: Option<NameFormat>,
    /// Count addresses from the start of this section
    #[arg(short = 'j', long, value_name = "NAME")]
    pub section: Option<String>,
    #[command(flatten)]
    pub flags: Flags,
    #[command(flatten)]
    pub files: Files,
}

#[derive(clap::Args, Default, PartialEq)]
#[command(next_help_heading = "addr2line's flags")]
pub struct Flags {
    /// Print each address
    #[arg(short, long)]
    pub addresses: bool,
    /// Print functions
    #[arg(short, long)]
    pub functions: bool,
    /// Print the callers of inlined functions
    #[arg(short, long)]
    pub inlines: bool,
    /// Demangle names
    #[arg(short = 'C', long, value_name = "STYLE")]
    #[arg(num_args = 0..=1, require_equals = true, default_missing_value = "auto")]
    pub demangle: Option<String>,
    /// Print each place on one line
    #[arg(short, long)]
    pub pretty_print: bool,
    /// Print files without their folders
    #[arg(short = 's', long)]
    pub basenames: bool,
    #[arg(
        short = 'R',
        long,
        short_alias = 'r',
        alias = "no-recurse-limit",
        hide = true
    )]
    pub recurse_limit: bool,
    #[arg(short = 'b', long, hide = true)]
    pub target: Option<String>,
}

#[derive(clap::Args)]
pub struct Profiles {
    /// Write a profile: .svg (flame graph), .folded, .pb.gz (pprof) or .json (Firefox Profiler); - prints folded stacks
    #[arg(short, long, value_name = "FILE", value_hint = ValueHint::FilePath)]
    #[arg(value_parser = PathBufValueParser::new().try_map(Destination::new))]
    pub output: Vec<Destination>,
    /// Without -o: how many of the hottest functions to print
    #[arg(long, value_name = "COUNT", default_value_t = 20)]
    pub top: usize,
}

#[derive(clap::Args)]
pub struct Record {
    /// Profile this live process; with a program, for as long as that runs
    #[arg(short, long, value_parser = process_id())]
    pub pid: Option<u32>,
    /// Samples in each second of a thread's CPU time
    #[arg(
        short = 'F',
        long,
        value_name = "HERTZ",
        default_value_t = 997,
        alias = "freq"
    )]
    #[arg(value_parser = clap::value_parser!(u32).range(1..=100_000))]
    pub rate: u32,
    /// Stop after this time, such as 30, 2.5s or 10min
    #[arg(short, long, value_name = "TIME", value_parser = duration)]
    pub duration: Option<Duration>,
    /// How much of the stack each sample copies
    #[arg(long, value_name = "BYTES", default_value_t = 32768)]
    #[arg(value_parser = clap::value_parser!(u32).range(512..=65528))]
    pub stack_size: u32,
    #[command(flatten)]
    pub profiles: Profiles,
    /// The program and its arguments
    #[arg(required_unless_present = "pid", trailing_var_arg = true)]
    #[arg(value_hint = ValueHint::CommandWithArguments)]
    pub program: Vec<OsString>,
    #[command(flatten)]
    pub files: Files,
}

#[derive(clap::Args)]
pub struct Perf {
    /// A recording made with --call-graph dwarf or fp; - is standard input
    #[arg(default_value = "perf.data")]
    pub file: PathBuf,
    /// Which of several recorded events to use [default: the first]
    #[arg(short, long, value_name = "NAME")]
    pub event: Option<String>,
    #[command(flatten)]
    pub profiles: Profiles,
    #[command(flatten)]
    pub files: Files,
}

fn process_id() -> impl TypedValueParser<Value = u32> {
    clap::value_parser!(u32).range(1..=i64::from(i32::MAX))
}

/// A bare number counts seconds.
fn duration(text: &str) -> anyhow::Result<Duration> {
    Ok(match text.trim().parse() {
        Ok(seconds) => Duration::try_from_secs_f64(seconds)?,
        Err(_) => humantime::parse_duration(text)?,
    })
}
