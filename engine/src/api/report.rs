//! Reports of another process's threads, and stored reports.

use super::session::bytes;
use super::space::Contents;
use super::std::ffi::OsStr;
use super::std::os::fd::{AsRawFd, BorrowedFd};
use super::std::os::unix::ffi::OsStrExt;
use super::std::path::{Path, PathBuf};
use super::std::time::SystemTime;
use super::{AddressSpace, Backtrace, Registers, Session, SpaceOptions, Start};
use crate::error::Error;
use crate::report::{self, Listed, Modules, Received, Refusal, Style};
use crate::unwind::End;
use alloc::boxed::Box;
use alloc::string::String;
use alloc::vec::Vec;
use core::fmt;

/// A signal that has ended a process.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Signal {
    /// `si_signo`
    pub number: i32,
    /// `si_code`, if it is known.
    pub code: Option<i32>,
    /// That of a fault.
    pub address: Option<u64>,
    /// The process that has sent it.
    pub sender: Option<i32>,
    /// When it came.
    pub time: Option<SystemTime>,
}

impl Signal {
    /// The code tells which of the last two, that share their place in `siginfo_t`, is meant.
    fn new(number: i32, code: i32, address: u64, sender: i32) -> Self {
        use libc::*;
        let is_fault = matches!(number, SIGSEGV | SIGBUS | SIGILL | SIGFPE | SIGTRAP);
        Self {
            number,
            code: Some(code),
            address: (is_fault && (1..SI_KERNEL).contains(&code)).then_some(address),
            sender: matches!(code, SI_USER | SI_TKILL | SI_QUEUE).then_some(sender),
            time: None,
        }
    }
}

impl From<&libc::siginfo_t> for Signal {
    fn from(info: &libc::siginfo_t) -> Self {
        // SAFETY: any bytes are valid for these fields.
        let (address, sender) = unsafe { (info.si_addr().addr() as u64, info.si_pid()) };
        Self::new(info.si_signo, info.si_code, address, sender)
    }
}

/// What a core file says of its process.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct Dump<'a> {
    /// Its id, or 0.
    pub process: i32,
    /// The name of its first thread.
    pub name: &'a [u8],
    /// The path of its program.
    pub program: &'a [u8],
    /// `None` if a debugger has dumped a process that was well.
    pub signal: Option<Signal>,
    /// By how much the file has been cut short.
    pub missing_bytes: u64,
}

impl AddressSpace {
    /// `None` unless the space is that of a core file that is still there.
    pub fn dump(&self) -> Option<Dump<'_>> {
        let Contents::Core(core) = &self.contents else {
            return None;
        };
        let number = core.thread(0)?.signal;
        let signal = match core.signal_info().filter(|info| info.0 == number) {
            Some((_, code, address, sender)) => Signal::new(number, code, address, sender),
            None => Signal {
                number,
                ..Signal::default()
            },
        };
        let program = core.entry().and_then(|entry| self.module(entry));
        Some(Dump {
            process: core.process_id().unwrap_or(0),
            name: core.process_name(),
            program: program.map_or(b"", |module| module.path().to_bytes()),
            signal: report::dumps_core(number).then_some(signal),
            missing_bytes: core.missing_bytes(),
        })
    }
}

/// Threads of another process, to print as a crash report has them.
///
/// ```no_run
/// use std::os::fd::AsFd;
///
/// let core = outwards::Session::new()?.open_core("core", Default::default())?;
/// let mut report = outwards::Report::new(&core);
/// for thread in core.threads() {
///     report.add_thread(thread.id, b"", &thread.registers)?;
/// }
/// report.print(outwards::Format::Json.into(), std::io::stdout().as_fd())?;
/// # Ok::<(), outwards::Error>(())
/// ```
pub struct Report<'a> {
    space: &'a AddressSpace,
    signal: Option<(Signal, i32, &'a [u8])>,
    threads: Vec<Traced<'a>>,
    notes: Vec<String>,
}

struct Traced<'a> {
    id: i32,
    name: Vec<u8>,
    stack_pointer: u64,
    trace: Backtrace<'a>,
}

impl<'a> Report<'a> {
    /// One without threads.
    pub fn new(space: &'a AddressSpace) -> Self {
        Self {
            space,
            signal: None,
            threads: Vec::new(),
            notes: Vec::new(),
        }
    }

    /// Says that the first thread has got a signal, and in which process and program.
    pub fn set_signal(&mut self, signal: Signal, process: i32, program: &'a [u8]) {
        self.signal = Some((signal, process, program));
    }

    /// Walks a thread's stack.
    ///
    /// # Errors
    /// As for [`AddressSpace::trace`].
    pub fn add_thread(&mut self, id: i32, name: &[u8], registers: &Registers) -> Result<(), Error> {
        let (space, start) = (self.space, Start::Registers(registers));
        let walk = |frames: &mut [_]| space.trace(start, &Default::default(), frames);
        self.threads.push(Traced {
            id,
            name: name.into(),
            stack_pointer: registers.get(Registers::SP).unwrap_or(0),
            trace: Backtrace::collect(Some(space), walk)?,
        });
        Ok(())
    }

    /// Adds a sentence without a full stop.
    pub fn note(&mut self, note: String) {
        self.notes.push(note);
    }

    /// Whether it has no thread.
    pub fn is_empty(&self) -> bool {
        self.threads.is_empty()
    }

    /// Whether each walk has reached its outermost frame.
    pub fn is_whole(&self) -> bool {
        (self.threads.iter()).all(|it| it.trace.end() == Some(End::Outermost))
    }

    /// Whether a walk has ended at a file that is missing or wrong.
    pub fn lacks_files(&self) -> bool {
        (self.threads.iter()).any(|it| it.trace.end() == Some(End::NoFile))
    }

    /// Reads the names now, so that printing does not have to.
    pub fn look_up(&self) {
        for thread in &self.threads {
            thread.trace.locations().for_each(drop);
        }
    }

    /// As for [`Backtrace::print`]. Of a very deep stack, the two ends are shown.
    ///
    /// # Errors
    /// [`Error::Output`] or [`Error::OutOfMemory`]
    pub fn print(&self, style: Style, to: BorrowedFd) -> Result<(), Error> {
        let since_1970 = |time: SystemTime| time.duration_since(SystemTime::UNIX_EPOCH).ok();
        let signal = self.signal.map(|(signal, process, program)| Received {
            process,
            program,
            time: (signal.time.and_then(since_1970)).map_or(0, |it| it.as_secs()),
            number: signal.number,
            code: signal.code,
            address: signal.address,
            sender: signal.sender,
            is_overflow: self.is_overflow(signal),
        });
        let threads = &mut self.threads.iter().map(|thread| Listed {
            id: thread.id,
            name: &thread.name,
            frames: Box::new(thread.trace.report_frames()),
            end: thread.trace.end(),
        });
        let modules = Modules::Foreign(self.space.target());
        report::print_threads(modules, signal, threads, &self.notes, style, to.as_raw_fd())
    }

    /// The file that a value of `OUTWARDS_OUTPUT` names for a process: `%p` is its id, and `%%` is
    /// `%`. `None` if that is too long for a path.
    pub fn path_for(pattern: &Path, process: i32) -> Option<PathBuf> {
        let path = report::crash::report_file::path(bytes(Some(pattern)), process).ok()?;
        Some(OsStr::from_bytes(&path).into())
    }

    fn is_overflow(&self, signal: Signal) -> bool {
        let memory = self.space.memory().filter(|it| it.is_intact());
        let is_readable = |address| memory.is_some_and(|it| it.read(address, &mut [0]) == 1);
        let fault = signal.address.filter(|_| signal.number == libc::SIGSEGV);
        (fault.zip(self.threads.first())).is_some_and(|(address, thread)| {
            matches!(thread.trace.frames(), [first, _, ..] if first.address() != address)
                && report::is_at_stack_end(address, thread.stack_pointer, &is_readable)
        })
    }
}

impl fmt::Debug for Report<'_> {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        (out.debug_struct("Report").field("signal", &self.signal)).finish_non_exhaustive()
    }
}

impl Session {
    /// Names and prints each report that `text` holds as JSON or as text, also within a log. `files`
    /// are programs, libraries or debug files to try first. Gives what it has refused.
    ///
    /// # Errors
    /// [`Error::Output`], [`Error::OutOfMemory`], or [`Error::FileMissing`] if there is no such root.
    pub fn print_stored(
        &self,
        text: &[u8],
        files: &[&Path],
        options: SpaceOptions,
        style: Style,
        to: BorrowedFd,
    ) -> Result<Vec<Refusal>, Error> {
        let (root, mut refusals) = (self.root(options)?, Vec::new());
        report::print_found(
            &|visit| report::for_each_saved(text, visit),
            &mut files.iter().map(|&path| bytes(Some(path))),
            &root,
            style,
            to.as_raw_fd(),
            &mut |refusal| refusals.push(refusal),
        )?;
        Ok(refusals)
    }
}
