//! `outwards core`

use crate::args;
use crate::console::{Printer, say, shown};
use crate::files::Files;
use crate::files::unpack::Input;
use anyhow::{Context, Result, anyhow, bail};
use indicatif::HumanBytes;
use outwards::{Error, Report};
use std::os::fd::AsRawFd;
use std::process::ExitCode;

const WHY_CUT: &str = "check `ulimit -c`, the free space, and the size limits of coredump.conf";

pub fn main(args: args::Core) -> Result<ExitCode> {
    let (files, name) = (Files::new(&args.files)?, shown(&args.file));
    let printer = Printer::new(&args.printing, std::io::stdout())?;
    let not_core =
        || anyhow!("{name} is not a core file; the order is `outwards core CORE [PROGRAM]`");
    let input = Input::open(&args.file)?;
    if input.start.is_empty() {
        bail!("{name} is empty; {WHY_CUT}");
    } else if !input.start.starts_with(b"\x7fELF") {
        return Err(not_core());
    }
    let (core, mut options) = (input.into_file()?, files.options());
    if let Some(program) = &args.program {
        (program.metadata()).with_context(|| format!("cannot read {}", shown(program)))?;
        options.program = Some(program);
    }
    let path = format!("/proc/self/fd/{}", core.file.as_raw_fd());
    let space = (files.session.open_core(path, options)).map_err(|error| match error {
        Error::NotCore => not_core(),
        Error::FileCorrupt => {
            anyhow!("{name} is cut short or damaged before its list of threads ends; {WHY_CUT}")
        }
        other => anyhow!("cannot read {name}: {other}"),
    })?;
    let dump = space.dump().context("the core file was overwritten")?;

    let mut report = Report::new(&space);
    if let Some(signal) = dump.signal {
        report.set_signal(signal, dump.process, dump.program);
    }
    for thread in space.threads() {
        // A core file has only the first thread's name.
        let name = if thread.id == dump.process {
            dump.name
        } else {
            b""
        };
        report.add_thread(thread.id, name, &thread.registers)?;
    }
    if dump.missing_bytes > 0 {
        let missing = HumanBytes(dump.missing_bytes);
        report.note(format!(
            "the core file is cut short (truncated) by {missing}"
        ));
    }
    printer.print(&report)?;

    if let Some(damage) = &core.damage {
        say(format_args!(
            "{name} could not be unpacked to its end: {damage}"
        ));
    }
    if report.lacks_files() {
        say(
            "some files are missing or of another build; give the right ones with --debug-dir, --sysroot or DEBUGINFOD_URLS",
        );
    }
    if dump.missing_bytes > 0 && !report.is_whole() {
        bail!("{name} is cut short, so the stacks are partial; {WHY_CUT}");
    }
    Ok(ExitCode::SUCCESS)
}
