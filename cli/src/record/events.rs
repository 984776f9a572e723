//! The kernel's sampling events. One that children inherit needs a ring on each processor.

use super::ring::{Record, Ring, page_size};
use crate::console::say;
use crate::{args, procfs, stack};
use anyhow::{Context, Result, anyhow, bail};
use linux_perf_data::Endianness;
use linux_perf_data::linux_perf_event_reader::{PerfEventAttr, RecordParseInfo};
use perf_event_open_sys::bindings::{self as perf, perf_event_attr};
use perf_event_open_sys::{ioctls, perf_event_open};
use std::fs::File;
use std::io::{self, Read};
use std::os::fd::{AsFd, AsRawFd, FromRawFd};
use std::time::Duration;

/// The general registers, numbered as in `<asm/perf_regs.h>`.
const REGISTERS: u64 = cfg_select! {
    target_arch = "x86_64" => 0xff_01ff,
    target_arch = "x86" => 0x1ff,
    target_arch = "aarch64" => 0x1_ffff_ffff,
    target_arch = "arm" => 0xffff,
    any(target_arch = "powerpc", target_arch = "powerpc64") => 0x11_ffff_ffff,
    target_arch = "s390x" => 0x2_0000_ffff,
    target_arch = "riscv64" => 0xffff_ffff,
};

/// That of all processors together, if we may lock so much.
const RING_MEMORY: usize = 256 << 20;
const LARGEST_RING: usize = 8 << 20;
const SMALLEST_RING: usize = 128 << 10;

pub struct Events {
    pub format: RecordParseInfo,
    /// For each processor, the event of each thread. The first has the ring.
    events: Vec<Vec<File>>,
    rings: Vec<Ring>,
    /// How many of each processor's events have ended with their threads.
    ended: Vec<usize>,
}

pub fn period(args: &args::Record) -> u64 {
    1_000_000_000 / u64::from(args.rate)
}

fn attributes(args: &args::Record) -> perf_event_attr {
    let mut it = perf_event_attr {
        size: size_of::<perf_event_attr>() as u32,
        type_: perf::PERF_TYPE_SOFTWARE,
        config: perf::PERF_COUNT_SW_CPU_CLOCK.into(),
        read_format: perf::PERF_FORMAT_LOST.into(),
        sample_regs_user: REGISTERS,
        sample_stack_user: args.stack_size & !7,
        clockid: libc::CLOCK_MONOTONIC,
        ..Default::default()
    };
    let parts = [
        perf::PERF_SAMPLE_IP,
        perf::PERF_SAMPLE_TID,
        perf::PERF_SAMPLE_TIME,
        perf::PERF_SAMPLE_CALLCHAIN,
        perf::PERF_SAMPLE_REGS_USER,
        perf::PERF_SAMPLE_STACK_USER,
    ];
    it.sample_type = parts.into_iter().map(u64::from).sum();
    it.sample_period = period(args);
    it.wakeup_watermark = SMALLEST_RING as u32 / 2;
    for set in [
        perf_event_attr::set_disabled,
        perf_event_attr::set_inherit,
        perf_event_attr::set_exclude_hv,
        perf_event_attr::set_exclude_callchain_user,
        perf_event_attr::set_mmap,
        perf_event_attr::set_mmap2,
        perf_event_attr::set_comm,
        perf_event_attr::set_comm_exec,
        perf_event_attr::set_task,
        perf_event_attr::set_sample_id_all,
        perf_event_attr::set_use_clockid,
        perf_event_attr::set_watermark,
    ] {
        set(&mut it, 1);
    }
    // The program inherits the events of our thread, which never calls `exec` itself.
    it.set_enable_on_exec(args.pid.is_none().into());
    it
}

/// Gives up what the kernel refuses and a profile can do without.
fn open(attributes: &mut perf_event_attr, thread: u32, processor: i32) -> io::Result<File> {
    let flags = perf::PERF_FLAG_FD_CLOEXEC.into();
    // SAFETY: the attributes have the size that they say.
    let event = unsafe { perf_event_open(attributes, thread.cast_signed(), processor, -1, flags) };
    if event >= 0 {
        // SAFETY: the descriptor is new.
        return Ok(unsafe { File::from_raw_fd(event) });
    }
    let error = io::Error::last_os_error();
    match error.raw_os_error() {
        Some(libc::EACCES | libc::EPERM) if attributes.exclude_kernel() == 0 => {
            attributes.set_exclude_kernel(1)
        }
        // Linux has it since 6.0.
        Some(libc::EINVAL) if attributes.read_format != 0 => attributes.read_format = 0,
        _ => return Err(error),
    }
    open(attributes, thread, processor)
}

fn explain(error: io::Error, pid: Option<u32>) -> anyhow::Error {
    let level = procfs::setting("perf_event_paranoid");
    let advice = match (error.raw_os_error(), level) {
        (Some(libc::EMFILE), _) => {
            "each thread takes a descriptor on each processor; raise `ulimit -Hn`".into()
        }
        (_, None) => "this kernel has no perf events".into(),
        (Some(libc::EACCES | libc::EPERM), Some(level @ 3..)) => format!(
            "kernel.perf_event_paranoid is {level}; use sudo, or `sudo sysctl kernel.perf_event_paranoid=2`"
        ),
        (Some(libc::EACCES), _) if pid.is_some() => {
            "no permission to profile that process; use sudo".into()
        }
        _ => "in a container, allow perf_event_open with `--cap-add PERFMON`".into(),
    };
    anyhow!("cannot sample: {error}: {advice}")
}

fn raise_descriptor_limit() {
    let mut limit = libc::rlimit {
        rlim_cur: 0,
        rlim_max: 0,
    };
    // SAFETY: the calls store and read one `rlimit`.
    unsafe {
        if libc::getrlimit(libc::RLIMIT_NOFILE, &mut limit) == 0 {
            limit.rlim_cur = limit.rlim_max;
            libc::setrlimit(libc::RLIMIT_NOFILE, &limit);
        }
    }
}

fn parse_info(attributes: &perf_event_attr) -> io::Result<RecordParseInfo> {
    // SAFETY: the structure has no padding.
    let bytes: &[u8] = unsafe {
        std::slice::from_raw_parts((&raw const *attributes).cast(), size_of_val(attributes))
    };
    let (parsed, _) = PerfEventAttr::parse::<_, byteorder::NativeEndian>(bytes)?;
    Ok(RecordParseInfo::new(&parsed, Endianness::NATIVE))
}

impl Events {
    /// For a live process, or else for the programs that the calling thread will start.
    pub fn open(pid: Option<u32>, args: &args::Record) -> Result<Self> {
        let threads = pid.map_or(vec![0], |pid| {
            raise_descriptor_limit();
            procfs::threads(pid)
        });
        let (mut attributes, mut events) = (attributes(args), Vec::new());
        // SAFETY: the call takes no pointer.
        for processor in 0..unsafe { libc::sysconf(libc::_SC_NPROCESSORS_CONF) } as i32 {
            let opened = threads
                .iter()
                .map(|&thread| open(&mut attributes, thread, processor));
            // The thread has ended, or the processor is offline.
            let is_void = |error: &io::Error| {
                matches!(error.raw_os_error(), Some(libc::ESRCH | libc::ENODEV))
            };
            let opened = opened.filter(|it| !it.as_ref().is_err_and(is_void));
            let opened: Vec<_> = opened
                .collect::<io::Result<_>>()
                .map_err(|it| explain(it, pid))?;
            events.extend((!opened.is_empty()).then_some(opened));
        }
        if events.is_empty() {
            bail!(stack::no_process(pid.unwrap_or(0)));
        }
        if attributes.exclude_kernel() != 0 {
            say("time in the kernel is left out; that takes sudo, or kernel.perf_event_paranoid=1");
        }
        let this = Self {
            format: parse_info(&attributes)?,
            rings: rings(&events).context("cannot map the samples' buffers; raise `ulimit -l`")?,
            ended: vec![0; events.len()],
            events,
        };
        for (first, event) in this
            .events
            .iter()
            .flat_map(|all| all.iter().map(|it| (all[0].as_raw_fd(), it.as_raw_fd())))
        {
            // SAFETY: neither request takes a pointer.
            let has_failed = unsafe {
                event != first && ioctls::SET_OUTPUT(event, first) < 0
                    || pid.is_some() && ioctls::ENABLE(event, 0) < 0
            };
            if has_failed {
                return Err(io::Error::last_os_error()).context("cannot start sampling");
            }
        }
        Ok(this)
    }

    /// Waits until a ring should be drained. False if all that was sampled has ended.
    pub fn wait(&mut self, limit: Duration) -> bool {
        let watch = |(events, &ended): (&Vec<File>, &usize)| libc::pollfd {
            fd: events.get(ended).map_or(-1, File::as_raw_fd),
            events: libc::POLLIN,
            revents: 0,
        };
        let mut watched: Vec<_> = self.events.iter().zip(&self.ended).map(watch).collect();
        // SAFETY: the array has that many elements.
        unsafe {
            libc::poll(
                watched.as_mut_ptr(),
                watched.len() as _,
                limit.as_millis() as i32,
            )
        };
        for (ended, it) in self.ended.iter_mut().zip(&watched) {
            *ended += usize::from(it.revents & libc::POLLHUP != 0);
        }
        watched.iter().any(|it| it.fd >= 0)
    }

    pub fn drain(&mut self, into: &mut Vec<Record>) {
        self.rings
            .iter_mut()
            .for_each(|ring| ring.drain(self.format, into));
    }

    pub fn disable(&self) {
        for event in self.events.iter().flatten() {
            // SAFETY: the request takes no pointer.
            unsafe { ioctls::DISABLE(event.as_raw_fd(), 0) };
        }
    }

    /// How many records found no room. Unlike the records that say so, it has the last ones too.
    pub fn lost(&self) -> u64 {
        let lost = |mut event: &File| {
            let mut values = [[0; 8]; 2];
            let length = event.read(values.as_flattened_mut()).ok()?;
            (length == 16).then(|| u64::from_ne_bytes(values[1]))
        };
        self.events.iter().flatten().filter_map(lost).sum()
    }
}

/// The largest that the user may lock.
fn rings(events: &[Vec<File>]) -> io::Result<Vec<Ring>> {
    let smallest = SMALLEST_RING.max(page_size());
    let mut size = (RING_MEMORY / events.len().next_power_of_two()).clamp(smallest, LARGEST_RING);
    loop {
        match events
            .iter()
            .map(|all| Ring::new(all[0].as_fd(), size))
            .collect()
        {
            Err(_) if size > smallest => size /= 2,
            outcome => return outcome,
        }
    }
}
