//! The `outwards` command. `docs/command.md` is its manual.

mod args;
mod console;
mod core_file;
mod files;
mod manual;
mod perf;
mod procfs;
mod profile;
mod program;
mod record;
mod report;
mod run;
mod stack;
mod symbolize;

use args::{Addr2line, Args, Command};
use clap::Parser;
use std::os::unix::ffi::OsStrExt;
use std::process::ExitCode;

fn main() -> ExitCode {
    // SAFETY: the call installs no handler. A closed pipe now ends the command, as it does `cat`.
    unsafe { libc::signal(libc::SIGPIPE, libc::SIG_DFL) };
    let name = std::env::args_os().next().unwrap_or_default();
    let outcome = match name.as_bytes().ends_with(b"addr2line") {
        true => symbolize::addr2line(Addr2line::parse().symbolize),
        false => match Args::parse().command {
            Command::Run(args) => run::main(args),
            Command::Stack(args) => stack::main(args),
            Command::Core(args) => core_file::main(args),
            Command::Report(args) => report::main(args),
            Command::Symbolize(args) => symbolize::main(args),
            Command::Record(args) => record::main(args),
            Command::Perf(args) => perf::main(args),
            Command::Completions { shell } => manual::completions(shell),
            Command::Manual { folder } => manual::pages(&folder),
        },
    };
    outcome.unwrap_or_else(|error| {
        console::say(format_args!("{error:#}"));
        error
            .downcast_ref::<program::CannotStart>()
            .map_or(ExitCode::FAILURE, program::CannotStart::status)
    })
}
