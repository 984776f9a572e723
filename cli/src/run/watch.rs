//! Reports crashes from outside, where the library is not installed or cannot be preloaded. The
//! program and its descendants are traced, and stop only for signals.

use crate::console::{Printer, say};
use crate::files::Files;
use crate::program::CannotStart;
use crate::{args, procfs, stack};
use anyhow::{Context, Result};
use libc::{c_int, pid_t};
use outwards::{Report, Signal};
use std::ffi::OsStr;
use std::io::{self, Read, Write};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::process::CommandExt;
use std::process::{Command, ExitCode};
use std::time::{Duration, Instant, SystemTime};
use std::{env, mem, ptr};

const CRASHES: [c_int; 7] = {
    use libc::*;
    [SIGSEGV, SIGBUS, SIGILL, SIGFPE, SIGABRT, SIGTRAP, SIGSYS]
};

const PASSED_ON: [c_int; 7] = {
    use libc::*;
    [SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGUSR1, SIGUSR2, SIGALRM]
};

pub fn run(args: args::Run) -> Result<ExitCode> {
    let files = Files::new(&args::Files {
        debug_dir: args.debug_dir,
        sysroot: None,
    })?;
    let setting = env::var_os("OUTWARDS_OUTPUT");
    let pattern = setting.filter(|it| !it.is_empty() && args.printing.output.is_none());
    let printer = Printer::new(&args.printing, io::stderr())?;
    let child = start(files.command(&args.program))?;
    pass_signals_to(child)?;
    loop {
        let mut status = 0;
        // SAFETY: the call stores one `int`.
        let thread = match unsafe { libc::waitpid(-1, &mut status, libc::__WALL) } {
            -1 if io::Error::last_os_error().kind() == io::ErrorKind::Interrupted => continue,
            -1 => return Err(io::Error::last_os_error()).context("cannot wait for the program"),
            thread => thread,
        };
        if !libc::WIFSTOPPED(status) {
            match thread == child {
                true => return Ok(end_as(status)),
                false => continue,
            }
        }
        let (signal, event) = (libc::WSTOPSIG(status), status >> 16);
        if event == 0
            && is_fatal(thread, signal)
            && let Err(error) = report(
                thread,
                args.all_threads,
                &files,
                &printer,
                pattern.as_deref(),
            )
        {
            say(format_args!(
                "cannot report the crash of thread {thread}: {error:#}"
            ));
        }
        let _ = match event {
            0 => ptrace(libc::PTRACE_CONT as _, thread, signal as usize),
            // Job control has stopped it, and SIGCONT is to continue it.
            libc::PTRACE_EVENT_STOP if signal != libc::SIGTRAP => {
                ptrace(libc::PTRACE_LISTEN as _, thread, 0)
            }
            _ => ptrace(libc::PTRACE_CONT as _, thread, 0),
        };
    }
}

/// `data` must be a number, or else point to what the request stores.
fn ptrace(request: libc::c_long, thread: pid_t, data: usize) -> io::Result<()> {
    // SAFETY: see above; the function is private to this file.
    match unsafe { libc::syscall(libc::SYS_ptrace, request, thread, 0usize, data) } {
        -1 => Err(io::Error::last_os_error()),
        _ => Ok(()),
    }
}

/// The child waits until it is traced, so that no crash is missed.
fn start(mut command: Command) -> Result<pid_t> {
    let (mut gate, mut opener) = io::pipe()?;
    // SAFETY: this process has one thread.
    let child = unsafe { libc::fork() };
    if child == 0 {
        drop(opener);
        gate.read_exact(&mut [0])?;
        return Err(CannotStart(command.get_program().into(), command.exec()).into());
    } else if child < 0 {
        return Err(CannotStart(command.get_program().into(), io::Error::last_os_error()).into());
    }
    let options = libc::PTRACE_O_TRACECLONE | libc::PTRACE_O_TRACEFORK | libc::PTRACE_O_TRACEVFORK;
    if let Err(error) = ptrace(libc::PTRACE_SEIZE as _, child, options as usize) {
        say(format_args!(
            "crashes will not be reported: liboutwards.so.0 is not installed or does not suit the \
             program, and ptrace is refused: {error}"
        ));
    }
    opener.write_all(&[0])?;
    Ok(child)
}

fn pass_signals_to(child: pid_t) -> io::Result<()> {
    for signal in PASSED_ON {
        let pass = move |info: &libc::siginfo_t| {
            // What the terminal sends has reached the program already.
            if info.si_code != libc::SI_KERNEL {
                // SAFETY: the call takes no pointer.
                unsafe { libc::kill(child, signal) };
            }
        };
        // SAFETY: `kill` is async-signal-safe.
        unsafe { signal_hook_registry::register_sigaction(signal, pass) }?;
    }
    // SAFETY: the calls install no handler. A report that nobody reads must not cost the status.
    unsafe {
        libc::signal(libc::SIGPIPE, libc::SIG_IGN);
        libc::signal(libc::SIGCHLD, libc::SIG_DFL);
    }
    Ok(())
}

/// A program that has a handler may use the signal for its own ends, as a JVM does.
fn is_fatal(thread: pid_t, signal: c_int) -> bool {
    let is_in = |set| {
        let mask = procfs::status(thread.cast_unsigned(), set).unwrap_or_default();
        u64::from_str_radix(&mask, 16).is_ok_and(|mask| mask >> (signal - 1) & 1 != 0)
    };
    CRASHES.contains(&signal) && !is_in("SigCgt") && !is_in("SigIgn")
}

/// `pattern` is the value of `OUTWARDS_OUTPUT`, if that takes the place of the printer's file.
fn report(
    thread: pid_t,
    has_all_threads: bool,
    files: &Files,
    printer: &Printer,
    pattern: Option<&OsStr>,
) -> Result<()> {
    // SAFETY: zeros are a valid `siginfo_t`.
    let mut info: libc::siginfo_t = unsafe { mem::zeroed() };
    ptrace(
        libc::PTRACE_GETSIGINFO as _,
        thread,
        (&raw mut info) as usize,
    )?;
    let id = thread.cast_unsigned();
    let pid = procfs::process_of(id).context("it has ended")?;
    let mut threads = vec![id];
    if has_all_threads {
        threads.extend(stop(
            procfs::threads(pid).into_iter().filter(|&it| it != id),
        ));
    }
    let space = files.session.open_stopped(&threads, files.options())?;
    let program = std::fs::read_link(procfs::path(id, "exe")).unwrap_or_default();
    let mut signal = Signal::from(&info);
    signal.time = Some(SystemTime::now());
    let mut report = Report::new(&space);
    report.set_signal(signal, pid.cast_signed(), program.as_os_str().as_bytes());
    stack::add_threads(&mut report, &space)?;
    let own = pattern.and_then(|it| {
        Report::path_for(it.as_ref(), pid.cast_signed())
            .context("OUTWARDS_OUTPUT is too long for a path")
            .and_then(|path| printer.appending_to(&path))
            .inspect_err(|error| say(format_args!("{error:#}")))
            .ok()
    });
    own.as_ref().unwrap_or(printer).print(&report)
}

/// Gives those that have stopped in time. Their stops are left for the main loop to end.
fn stop(threads: impl Iterator<Item = u32>) -> Vec<u32> {
    let ask = |id: &u32| ptrace(libc::PTRACE_INTERRUPT as _, id.cast_signed(), 0).is_ok();
    let asked: Vec<_> = threads
        .filter(|&id| !procfs::has_ended(id))
        .filter(ask)
        .collect();
    let is_stopped = |&id: &u32| procfs::status(id, "State").is_some_and(|it| it.starts_with('t'));
    let start = Instant::now();
    while !asked.iter().all(is_stopped) && start.elapsed() < Duration::from_secs(2) {
        std::thread::sleep(Duration::from_millis(2));
    }
    asked.into_iter().filter(is_stopped).collect()
}

/// Ends as the program did, but leaves no core file of our own.
fn end_as(status: c_int) -> ExitCode {
    if libc::WIFEXITED(status) {
        return ExitCode::from(libc::WEXITSTATUS(status) as u8);
    }
    let signal = libc::WTERMSIG(status);
    // SAFETY: the calls install no handler, and zeros are an empty set.
    unsafe {
        libc::prctl(libc::PR_SET_DUMPABLE, 0usize);
        libc::signal(signal, libc::SIG_DFL);
        libc::pthread_sigmask(libc::SIG_SETMASK, &mem::zeroed(), ptr::null_mut());
        libc::raise(signal);
    }
    ExitCode::from(128 + signal as u8)
}
