//! `outwards stack`

use crate::console::{Printer, say};
use crate::files::Files;
use crate::{args, procfs};
use anyhow::{Context, Result, anyhow, bail};
use outwards::{AddressSpace, Architecture, Error, Mapping, Registers, Report, Session};
use std::collections::HashSet;
use std::process::ExitCode;
use std::time::Instant;

pub fn main(args: args::Stack) -> Result<ExitCode> {
    let files = Files::new(&args.files)?;
    let printer = Printer::new(&args.printing, std::io::stdout())?;
    let mut status = ExitCode::SUCCESS;
    for &id in &args.pid {
        if let Err(error) = print(id, &files, &printer, args.verbose) {
            say(format_args!("{error:#}"));
            status = ExitCode::FAILURE;
        }
    }
    Ok(status)
}

pub fn no_process(id: u32) -> String {
    format!("there is no such process as {id}; `pgrep -a NAME` finds one by its name")
}

fn print(id: u32, files: &Files, printer: &Printer, is_verbose: bool) -> Result<()> {
    let pid = procfs::process_of(id).with_context(|| no_process(id))?;
    let (space, pause) = files.without_waiting(|session| {
        open_files(pid, session);
        let start = Instant::now();
        (session.attach(pid, files.options()), start.elapsed())
    })?;
    let space = space.map_err(|error| explain(pid, error))?;
    let mut report = Report::new(&space);
    add_threads(&mut report, &space)?;
    add_sleepers(&mut report, &space, pid)?;
    if is_verbose {
        say(format_args!(
            "process {pid} stood still for at most {pause:.1?}"
        ));
    }
    printer.print(&report)
}

/// The session keeps them, so that the process need not stand still while they are read.
fn open_files(pid: u32, session: &Session) {
    let (root, mut options) = (procfs::root(pid), outwards::SpaceOptions::default());
    options.root = root.as_deref();
    if let Ok(mut space) = session.space(Architecture::HOST, options) {
        for code in procfs::code(pid) {
            let _ = space.add_mapping(&Mapping::new(code.addresses, code.file_offset, &code.path));
        }
    }
}

/// Adds the threads of a live process.
pub fn add_threads(report: &mut Report, space: &AddressSpace) -> Result<()> {
    for thread in space.threads() {
        let name = procfs::line(thread.id.cast_unsigned(), "comm");
        report.add_thread(thread.id, &name, &thread.registers)?;
    }
    Ok(())
}

/// Adds the threads that could not be stopped. The kernel tells where those are that sleep in it.
fn add_sleepers(report: &mut Report, space: &AddressSpace, pid: u32) -> Result<()> {
    let known: HashSet<_> = space.threads().map(|it| it.id.cast_unsigned()).collect();
    for id in procfs::threads(pid)
        .into_iter()
        .filter(|id| !known.contains(id))
    {
        let state = procfs::status(id, "State").unwrap_or_default();
        if let Some(tracer) = tracer(id) {
            report.note(format!("thread {id} is missing: {tracer}"));
        } else if state.starts_with('D') {
            let call = String::from_utf8_lossy(&procfs::line(id, "syscall")).into_owned();
            let number = |word: &str| u64::from_str_radix(word.strip_prefix("0x")?, 16).ok();
            let mut last = call.rsplit(' ').map_while(number);
            if let (Some(ip), Some(sp)) = (last.next(), last.next()) {
                let registers = Registers::default()
                    .with(Registers::IP, ip)
                    .with(Registers::SP, sp);
                report.add_thread(id.cast_signed(), &procfs::line(id, "comm"), &registers)?;
            }
            let place = String::from_utf8_lossy(&procfs::line(id, "wchan")).into_owned();
            report.note(format!(
                "thread {id} sleeps uninterruptibly in the kernel ({place}), so most of its registers are unknown"
            ));
        }
    }
    if report.is_empty() {
        bail!("no thread of process {pid} could be stopped; try again");
    }
    Ok(())
}

fn tracer(id: u32) -> Option<String> {
    let tracer = procfs::status(id, "TracerPid")?
        .parse()
        .ok()
        .filter(|&it| it != 0)?;
    let name = String::from_utf8_lossy(&procfs::line(tracer, "comm")).into_owned();
    Some(format!(
        "process {tracer} ({name}) traces it already; detach that first"
    ))
}

fn explain(pid: u32, error: Error) -> anyhow::Error {
    let cause = match error {
        Error::NoProcess | Error::Permission
            if procfs::threads(pid).into_iter().all(procfs::has_ended) =>
        {
            return anyhow!("process {pid} has ended");
        }
        Error::NoProcess | Error::Permission => refusal(pid),
        other => other.to_string(),
    };
    anyhow!("cannot attach to process {pid}: {cause}")
}

fn refusal(pid: u32) -> String {
    let scope = procfs::setting("yama/ptrace_scope");
    let setting = match scope {
        Some(scope) => format!("Yama's kernel.yama.ptrace_scope is {scope}"),
        None => "this kernel has no Yama, so kernel.yama.ptrace_scope is not the cause".into(),
    };
    // SAFETY: the call cannot fail.
    let own = unsafe { libc::geteuid() }.to_string();
    let users = procfs::status(pid, "Uid").unwrap_or_default();
    let other = users
        .split_whitespace()
        .find(|user| *user != own && own != "0");
    match (tracer(pid), other, scope) {
        _ if pid == std::process::id() => "it is this command".into(),
        (Some(tracer), ..) => tracer,
        _ if procfs::status(pid, "VmSize").is_none() => {
            "it is a kernel thread; its stack is in /proc/PID/stack".into()
        }
        (_, _, Some(3)) => {
            format!("no permission: {setting}, which forbids all tracing until a reboot")
        }
        (_, Some(user), _) => {
            format!("no permission: it runs as user {user}; use sudo ({setting})")
        }
        (_, _, Some(1..)) if own != "0" => format!(
            "no permission: {setting}; use sudo, or `sudo sysctl kernel.yama.ptrace_scope=0`"
        ),
        _ => format!(
            "no permission: that takes CAP_SYS_PTRACE here; use sudo, or in a container \
             `--cap-add SYS_PTRACE` ({setting})"
        ),
    }
}
