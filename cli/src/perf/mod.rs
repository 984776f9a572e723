//! `outwards perf`

mod salvage;

use crate::console::{counted, say, shown, transfer};
use crate::files::Files;
use crate::files::unpack::Input;
use crate::profile::kernel::Kernel;
use crate::profile::{Event, Origin, Tracker};
use crate::{args, procfs};
use anyhow::{Context, Result, bail};
use linux_perf_data::linux_perf_event_reader::{
    ClockId, PerfClock, PerfEventType, RecordType, SampleFormat, SamplingPolicy,
    SoftwareCounterType,
};
use linux_perf_data::{
    AttributeDescription, DsoKey, Endianness, PerfFile, PerfFileReader, PerfFileRecord,
};
use outwards::{Architecture, Printable};
use std::io::{BufReader, Read};
use std::process::ExitCode;
use std::time::{Duration, SystemTime};

const HOW_TO_RECORD: &str = "record with `perf record --call-graph dwarf` (or `--call-graph fp`)";
const BUFFER: usize = 128 << 10;

pub fn main(args: args::Perf) -> Result<ExitCode> {
    let (files, name) = (Files::new(&args.files)?, shown(&args.file));
    args.profiles.output.iter().try_for_each(|it| it.check())?;
    if args.file.is_dir() {
        bail!("{name} is a folder; name a perf.data that was recorded without --threads");
    }
    let input = Input::open(&args.file)?;
    let unreadable = || format!("{name} is cut short or damaged, and cannot be read");
    let Some(header_size) = salvage::header_size(&input.start) else {
        bail!("{name} is not a recording of perf; {HOW_TO_RECORD}");
    };
    if header_size == salvage::PIPE_HEADER {
        let progress = transfer(format!("Reading {name}"), None);
        let stream = BufReader::with_capacity(BUFFER, progress.wrap_read(input.into_reader()));
        drop(progress);
        let reader = PerfFileReader::parse_pipe(stream).with_context(unreadable)?;
        return convert(reader, None, SystemTime::now(), &args, &files);
    }
    let file = input.into_file()?.file;
    let status = file.metadata()?;
    let (file, damage) = salvage::open(file).with_context(unreadable)?;
    let stream = transfer(format!("Reading {name}"), Some(status.len())).wrap_read(file);
    let reader = PerfFileReader::parse_file(BufReader::with_capacity(BUFFER, stream));
    convert(
        reader.with_context(unreadable)?,
        damage,
        status.modified()?,
        &args,
        &files,
    )
}

/// `ended` is when the recording did.
fn convert(
    mut reader: PerfFileReader<impl Read>,
    mut damage: Option<String>,
    ended: SystemTime,
    args: &args::Perf,
    files: &Files,
) -> Result<ExitCode> {
    let name = shown(&args.file);
    let events = reader.perf_file.event_attributes().to_vec();
    let is_chosen =
        choose(&events, args.event.as_deref()).with_context(|| format!("cannot use {name}"))?;
    let first = &events[is_chosen.iter().position(|&it| it).unwrap_or(0)];
    let mut tracker = Tracker::new(origin(&reader.perf_file, first, &name, ended)?, files)?;
    let mut others = 0;
    loop {
        let added = match reader.record_iter.next_record(&mut reader.perf_file) {
            Ok(None) => break,
            Ok(Some(PerfFileRecord::EventRecord { attr_index, record })) => {
                let is_other = record.record_type == RecordType::SAMPLE && !is_chosen[attr_index];
                others += u64::from(is_other);
                if is_other {
                    Ok(())
                } else {
                    tracker.add(&record)
                }
            }
            Ok(Some(PerfFileRecord::UserRecord(_))) => Ok(()),
            Err(error) => Err(error.into()),
        };
        if let Err(error) = added {
            damage = Some(format!("is damaged ({error:#})"));
            break;
        }
    }
    drop(reader);
    if others > 0 {
        let (count, all) = (counted(others, "sample"), names(&events));
        say(format_args!(
            "left out {count} of other events; --event picks one of {all}"
        ));
    }
    let mut profile = tracker.finish();
    if damage.is_some() {
        profile.title += " (partial)";
    } else if profile.stacks.is_empty() {
        bail!("{name} has no samples; record for longer, or at a higher rate (-F)");
    }
    profile.deliver(&args.profiles)?;
    match damage {
        Some(damage) => bail!("{name} {damage}, so the profile is partial"),
        None => Ok(ExitCode::SUCCESS),
    }
}

fn event_name(event: &AttributeDescription) -> String {
    let unnamed = if is_clock(event) {
        "cpu-clock"
    } else {
        "events"
    };
    Printable(event.name().unwrap_or(unnamed).as_bytes()).to_string()
}

fn names(events: &[AttributeDescription]) -> String {
    Vec::from_iter(events.iter().map(event_name)).join(", ")
}

fn is_clock(event: &AttributeDescription) -> bool {
    use SoftwareCounterType::{CpuClock, TaskClock};
    matches!(
        event.attr.type_,
        PerfEventType::Software(CpuClock | TaskClock)
    )
}

/// Says of each event whether its samples count. Those of different events do not add up, but a
/// processor with two kinds of core has one event twice: `cpu_core/cycles/` and `cpu_atom/cycles/`.
fn choose(events: &[AttributeDescription], wanted: Option<&str>) -> Result<Vec<bool>> {
    let bare = |event: &AttributeDescription| {
        let name = event_name(event);
        let on_core = name
            .strip_prefix("cpu_")
            .and_then(|it| it.split('/').nth(1));
        on_core.unwrap_or(&name).to_owned()
    };
    let is_wanted = |event: &&AttributeDescription| match wanted {
        Some(wanted) => {
            let name = bare(event);
            [
                &event_name(event)[..],
                &name,
                name.rsplit_once(':').map_or("", |it| it.0),
            ]
            .contains(&wanted)
        }
        None => !matches!(
            event.attr.type_,
            PerfEventType::Software(SoftwareCounterType::Dummy)
        ),
    };
    let stacks = SampleFormat::CALLCHAIN | SampleFormat::STACK_USER;
    let mut candidates = events.iter().filter(is_wanted).peekable();
    if candidates.peek().is_none() {
        bail!("it has no such event, only {}", names(events));
    }
    let Some(first) = candidates.find(|it| it.attr.sample_format.intersects(stacks)) else {
        bail!("it was recorded without call stacks; {HOW_TO_RECORD}");
    };
    Ok(events
        .iter()
        .map(|it| is_wanted(&it) && bare(it) == bare(first))
        .collect())
}

fn origin(
    file: &PerfFile,
    event: &AttributeDescription,
    title: &str,
    ended: SystemTime,
) -> Result<Origin> {
    let files = file.build_ids().unwrap_or_default();
    let kernel_id = files.get(&DsoKey::Kernel).map(|it| &it.build_id[..]);
    let kernel = Kernel::recorded(kernel_id, file.os_release().ok().flatten());
    let last = file
        .sample_time_range()
        .ok()
        .flatten()
        .map(|it| it.last_sample_time);
    let booted = SystemTime::now() - crate::record::monotonic();
    // The file's time is too late if it has been copied, and the boot's if there has been another.
    let started = move |pid, time| {
        let before_end = Duration::from_nanos(last.unwrap_or(u64::MAX).saturating_sub(time));
        let by_file = ended.checked_sub(before_end).filter(|_| last.is_some());
        let by_boot = booted.checked_add(Duration::from_nanos(time));
        match procfs::process_of(pid) {
            Some(_) => ended,
            None => {
                by_file
                    .into_iter()
                    .chain(by_boot)
                    .fold(ended, SystemTime::min)
                    - LEEWAY
            }
        }
    };
    Ok(Origin {
        title: title.into(),
        event: Event {
            name: event_name(event),
            is_clock: is_clock(event),
        },
        architecture: architecture(file)?,
        period: match event.attr.sampling_policy {
            SamplingPolicy::Period(period) => period.get(),
            SamplingPolicy::Frequency(hertz) if is_clock(event) => 1_000_000_000 / hertz.max(1),
            _ => 1,
        },
        is_monotonic: matches!(event.attr.clock, PerfClock::ClockId(ClockId::Monotonic)),
        is_this_kernel: kernel.is_running(),
        kernel,
        build_ids: files
            .into_values()
            .map(|it| (it.path, it.build_id))
            .collect(),
        started: Box::new(started),
        root: None,
    })
}

/// For the time that perf takes to finish its file.
const LEEWAY: Duration = Duration::from_secs(2);

/// perf records what `uname -m` says.
fn architecture(file: &PerfFile) -> Result<Architecture> {
    let Some(name) = file.arch().ok().flatten() else {
        return Ok(Architecture::HOST);
    };
    let (machine, class): (u16, u32) = match name {
        "x86_64" => (libc::EM_X86_64, 2),
        "i386" | "i486" | "i586" | "i686" => (libc::EM_386, 1),
        "aarch64" | "aarch64_be" | "arm64" => (libc::EM_AARCH64, 2),
        "ppc64" | "ppc64le" => (libc::EM_PPC64, 2),
        "ppc" => (libc::EM_PPC, 1),
        "s390x" => (libc::EM_S390, 2),
        "riscv64" => (libc::EM_RISCV, 2),
        _ if name.starts_with("arm") => (libc::EM_ARM, 1),
        _ => (libc::EM_NONE, 0),
    };
    let order = if file.endian() == Endianness::LittleEndian {
        1
    } else {
        2
    };
    (Architecture::from_elf(u32::from(machine) | class << 16 | order << 24))
        .with_context(|| format!("cannot unwind a recording of {name}"))
}
