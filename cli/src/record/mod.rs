//! `outwards record`

mod events;
mod ring;

use crate::console::{counted, progress, say};
use crate::files::Files;
use crate::profile::kernel::Kernel;
use crate::profile::{Event, Origin, Tracker};
use crate::program::{self, CannotStart};
use crate::{args, procfs, stack};
use anyhow::{Context, Result};
use events::Events;
use linux_perf_data::linux_perf_event_reader::{RecordParseInfo, RecordType};
use outwards::{Architecture, Printable};
use ring::Record;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::process::ExitStatusExt;
use std::process::{Child, ExitCode};
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::mpsc::{self, Receiver, SyncSender};
use std::time::{Duration, Instant, SystemTime};
use std::{io, mem, thread};

/// Samples that wait while a file is opened. With the largest stacks they take 128 MiB.
const MOST_QUEUED: usize = 2048;

static IS_INTERRUPTED: AtomicBool = AtomicBool::new(false);

pub fn monotonic() -> Duration {
    // SAFETY: zeros are a valid time, and the call only fills it in.
    let time = unsafe {
        let mut time = mem::zeroed();
        libc::clock_gettime(libc::CLOCK_MONOTONIC, &mut time);
        time
    };
    Duration::new(time.tv_sec as u64, time.tv_nsec as u32)
}

pub fn main(args: args::Record) -> Result<ExitCode> {
    let files = Files::new(&args.files)?;
    args.profiles.output.iter().try_for_each(|it| it.check())?;
    let pid = args
        .pid
        .map(|id| procfs::process_of(id).with_context(|| stack::no_process(id)));
    let pid = pid.transpose()?;
    let mut tracker = Tracker::new(origin(&args, pid), &files)?;
    let (sender, records) = mpsc::sync_channel(MOST_QUEUED);
    let (started, start) = mpsc::channel();
    // It starts before the events, which our threads would inherit.
    let follower = thread::spawn(move || match start.recv() {
        Ok(format) => follow(&mut tracker, pid, format, records).map(|()| tracker),
        Err(error) => Err(error.into()),
    });
    let mut events = Events::open(pid, &args)?;
    started.send(events.format)?;
    end_on_signals()?;
    let mut child = (!args.program.is_empty())
        .then(|| spawn(&args, &files))
        .transpose()?;

    sample(&mut events, pid, child.as_mut(), args.duration, &sender)?;
    let status = child.map(end).transpose()?.flatten();
    drop(sender);
    let mut tracker = follower.join().expect("a panic aborts")?;
    tracker.lost = tracker.lost.max(events.lost());
    if tracker.lost > 0 {
        let lost = counted(tracker.lost, "sample");
        say(format_args!(
            "the kernel has dropped {lost}; lower --rate or --stack-size"
        ));
    }
    if tracker.is_throttled {
        say("the kernel has throttled the sampling; lower --rate");
    }
    let profile = tracker.finish();
    if profile.stacks.is_empty() {
        say(
            "no sample was taken: only CPU time counts, and `outwards stack` shows where a process waits",
        );
    }
    profile.deliver(&args.profiles)?;
    Ok(status.unwrap_or(ExitCode::SUCCESS))
}

fn origin(args: &args::Record, pid: Option<u32>) -> Origin {
    let title = match pid {
        Some(pid) => [procfs::line(pid, "comm"), format!(" ({pid})").into()].concat(),
        None => args.program.join(" ".as_ref()).as_bytes().into(),
    };
    let booted = SystemTime::now() - monotonic();
    Origin {
        title: Printable(&title).to_string(),
        event: Event {
            name: "cpu-clock".into(),
            is_clock: true,
        },
        architecture: Architecture::HOST,
        period: events::period(args),
        is_monotonic: true,
        is_this_kernel: true,
        kernel: Kernel::running(),
        build_ids: Default::default(),
        started: Box::new(move |_, time| booted + Duration::from_nanos(time)),
        root: pid.and_then(procfs::root),
    }
}

/// Runs on a thread of its own, so that opening a file does not let the rings fill up.
fn follow(
    tracker: &mut Tracker,
    pid: Option<u32>,
    format: RecordParseInfo,
    records: Receiver<Record>,
) -> Result<()> {
    if let Some(pid) = pid {
        tracker.add_running(pid, monotonic().as_nanos() as u64)?;
    }
    loop {
        // A perf map names what is at an address now, so no sample may wait long.
        let next = records.try_recv().or_else(|_| {
            tracker.flush();
            records.recv()
        });
        let Ok(record) = next else { return Ok(()) };
        tracker.add(&record.parsed(format))?;
    }
}

/// The first such signal ends the recording, and the next ends the command.
fn end_on_signals() -> io::Result<()> {
    for signal in [libc::SIGINT, libc::SIGTERM, libc::SIGHUP] {
        let first = std::sync::atomic::AtomicUsize::new(0);
        let note = move || {
            // `timeout` sends its signal twice in a row.
            let now = monotonic().as_secs() as usize;
            IS_INTERRUPTED.store(true, Relaxed);
            if (first.compare_exchange(0, now, Relaxed, Relaxed)).is_err_and(|then| now > then + 1)
            {
                // SAFETY: the call takes no pointer.
                unsafe { libc::_exit(128 + signal) }
            }
        };
        // Under `nohup` it goes on.
        if signal != libc::SIGHUP || !program::was_ignored(signal) {
            // SAFETY: all that the handler calls is async-signal-safe.
            unsafe { signal_hook_registry::register(signal, note) }?;
        }
    }
    Ok(())
}

fn spawn(args: &args::Record, files: &Files) -> Result<Child> {
    let mut command = files.command(&args.program);
    if args
        .profiles
        .output
        .iter()
        .any(|it| it.is_standard_output())
    {
        command.stdout(io::stderr());
    }
    Ok(command
        .spawn()
        .map_err(|error| CannotStart(args.program[0].clone(), error))?)
}

/// Passes records on in the order of their times, until the recording is to end.
fn sample(
    events: &mut Events,
    pid: Option<u32>,
    mut child: Option<&mut Child>,
    duration: Option<Duration>,
    sender: &SyncSender<Record>,
) -> Result<()> {
    // A program's own output would garble a line of progress.
    let bar = child.is_none().then(|| {
        progress(
            "Recording: {pos} samples in {elapsed}; Ctrl-C ends it",
            None,
        )
    });
    let (start, mut pending, mut horizon) = (Instant::now(), Vec::new(), 0);
    loop {
        let left = duration.map_or(Duration::MAX, |it| it.saturating_sub(start.elapsed()));
        let has_threads = events.wait(left.min(Duration::from_millis(20)));
        let has_exited = child
            .as_mut()
            .map(|it| it.try_wait())
            .transpose()?
            .flatten()
            .is_some();
        let is_gone = pid.is_some_and(|pid| !has_threads || !procfs::path(pid, "").exists());
        let is_last = left.is_zero() || has_exited || is_gone || IS_INTERRUPTED.load(Relaxed);
        if is_last {
            events.disable();
        }
        // A sample may need a mapping from another ring. All from before the last pass are here.
        let now = monotonic().as_nanos() as u64;
        events.drain(&mut pending);
        pending.sort_by_key(|it: &Record| it.time);
        let ripe = pending.partition_point(|it| is_last || it.time <= horizon);
        for record in pending.drain(..ripe) {
            if let Some(bar) = bar.as_ref().filter(|_| record.kind == RecordType::SAMPLE) {
                bar.inc(1);
            }
            if sender.send(record).is_err() {
                return Ok(());
            }
        }
        horizon = now;
        if is_last {
            return Ok(());
        }
    }
}

/// Like perf, ends a program that is still running. Gives the status of one that has ended by itself.
fn end(mut child: Child) -> Result<Option<ExitCode>> {
    // Runtimes write their perf maps when they exit.
    let has_exited_within = |child: &mut Child, seconds| {
        let start = Instant::now();
        while child.try_wait()?.is_none() && start.elapsed() < Duration::from_secs(seconds) {
            thread::sleep(Duration::from_millis(5));
        }
        io::Result::Ok(child.try_wait()?.is_some())
    };
    let is_interrupted = IS_INTERRUPTED.load(Relaxed);
    if let Some(status) = child.try_wait()?.filter(|_| !is_interrupted) {
        let code = status.code().or(status.signal().map(|signal| 128 + signal));
        return Ok(code.map(|code| ExitCode::from(code as u8)));
    }
    // Ctrl-C has reached it too, and it may be tidying up.
    if !has_exited_within(&mut child, is_interrupted.into())? {
        // SAFETY: the call takes no pointer, and the child has not been waited for.
        unsafe { libc::kill(child.id().cast_signed(), libc::SIGTERM) };
        if !has_exited_within(&mut child, 5)? {
            say(format_args!(
                "the program still runs, as process {}",
                child.id()
            ));
        }
    }
    Ok(None)
}
