//! Follows processes through perf's records, in the order of their times.

use super::kernel::Kernel;
use super::sites::{Sites, Space};
use super::stack_copy::StackCopy;
use super::unwinder::{self, Batch, Counts, Taken};
use super::{Event, Profile, Stack, Tally, Task};
use crate::files::Files;
use crate::procfs;
use anyhow::{Context, Result};
use linux_perf_data::linux_perf_event_reader::constants::{
    PERF_CONTEXT_KERNEL, PERF_CONTEXT_USER, PERF_RECORD_MISC_FORK_EXEC,
};
use linux_perf_data::linux_perf_event_reader::{
    CpuMode, EventRecord, ForkOrExitRecord, Mmap2FileId, RawData, RawEventRecord, SampleRecord,
};
use outwards::{AddressSpace, Architecture, Error, Mapping, Printable, Session, SpaceOptions};
use rustc_hash::FxHashMap;
use std::collections::{HashMap, VecDeque};
use std::ffi::OsStr;
use std::ops::Range;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::sync::mpsc::{self, SyncSender};
use std::sync::{Arc, Mutex, RwLock};
use std::time::{Duration, SystemTime};
use std::{fs, mem, thread};

const BATCH_BYTES: usize = 128 << 10;
const BATCH_SAMPLES: usize = 64;
/// A thread is sampled for a little while after its exit is recorded, so the latest are kept.
const LINGERING: usize = 64;
/// More would only wait for the one that reads the records.
const MOST_THREADS: usize = 32;

/// What the records do not say themselves.
pub struct Origin {
    pub title: String,
    pub event: Event,
    pub architecture: Architecture,
    /// Of a sample that has none.
    pub period: u64,
    pub is_monotonic: bool,
    /// Whether the kernel is the one that runs now, and so has our vDSO.
    pub is_this_kernel: bool,
    pub kernel: Kernel,
    /// By path.
    pub build_ids: HashMap<Vec<u8>, Vec<u8>>,
    /// When a process started that was running at a record's time.
    pub started: Box<dyn Fn(u32, u64) -> SystemTime + Send>,
    /// The folder that stands for the processes' `/`.
    pub root: Option<PathBuf>,
}

pub struct Tracker {
    origin: Origin,
    session: Session,
    /// It has no mappings. Its clones share what they have found at each path.
    blank: AddressSpace,
    vdso: Vec<u8>,
    processes: FxHashMap<i32, Process>,
    exited: VecDeque<(i32, i32)>,
    last_serial: u64,
    times: Option<Range<u64>>,
    pub lost: u64,
    pub is_throttled: bool,
    batch: Batch,
    sender: SyncSender<Batch>,
    spare: Arc<Mutex<Vec<Batch>>>,
    sites: Arc<Mutex<Sites>>,
    unwinders: Vec<thread::JoinHandle<Counts>>,
}

struct Process {
    name: String,
    space: Space,
    serial: u64,
    /// The addresses at which files are mapped.
    files: Vec<Range<u64>>,
    threads: FxHashMap<i32, Thread>,
}

struct Thread {
    task: Arc<Task>,
    has_exited: bool,
}

impl Process {
    fn name_thread(&mut self, tid: i32, name: String) {
        let task = Arc::new(Task {
            process: self.name.clone(),
            thread: name,
        });
        let has_exited = false;
        self.threads.insert(tid, Thread { task, has_exited });
    }

    fn task(&mut self, tid: i32) -> Arc<Task> {
        if !self.threads.contains_key(&tid) {
            self.name_thread(tid, self.name.clone());
        }
        self.threads[&tid].task.clone()
    }
}

impl Tracker {
    pub fn new(origin: Origin, files: &Files) -> Result<Self> {
        let count = thread::available_parallelism()
            .map_or(1, usize::from)
            .min(MOST_THREADS);
        let (sender, batches) = mpsc::sync_channel(count);
        let (batches, spare) = (Arc::new(Mutex::new(batches)), Arc::<Mutex<_>>::default());
        let sites = Arc::new(Mutex::new(Sites::new()));
        let start = |_| {
            let (batches, spare, sites) = (batches.clone(), spare.clone(), sites.clone());
            thread::spawn(move || unwinder::work(&batches, &spare, &sites))
        };
        let mut options = SpaceOptions::default();
        options.root = files.sysroot.as_deref().or(origin.root.as_deref());
        Ok(Self {
            unwinders: (0..count).map(start).collect(),
            blank: files.session.space(origin.architecture, options)?,
            session: files.session.clone(),
            origin,
            vdso: procfs::own_vdso().unwrap_or_default(),
            processes: FxHashMap::default(),
            exited: VecDeque::new(),
            last_serial: 0,
            times: None,
            lost: 0,
            is_throttled: false,
            batch: Batch::default(),
            sender,
            spare,
            sites,
        })
    }

    pub fn add(&mut self, raw: &RawEventRecord) -> Result<()> {
        let time = raw.timestamp().unwrap_or(0);
        match raw.parse().context("a record is malformed")? {
            EventRecord::Sample(sample) => self.add_sample(&sample, raw)?,
            EventRecord::Mmap(it) if it.cpu_mode == CpuMode::Kernel => {
                self.origin
                    .kernel
                    .note_mapping(&it.path.as_slice(), it.page_offset);
            }
            EventRecord::Mmap2(it) if it.cpu_mode == CpuMode::Kernel => {
                self.origin
                    .kernel
                    .note_mapping(&it.path.as_slice(), it.page_offset);
            }
            EventRecord::Mmap(it) if it.is_executable => {
                let addresses = it.address..it.address.saturating_add(it.length);
                self.add_recorded(it.pid, time, addresses, it.page_offset, it.path, None)?;
            }
            EventRecord::Mmap2(it) if it.protection & libc::PROT_EXEC as u32 != 0 => {
                let addresses = it.address..it.address.saturating_add(it.length);
                let id = match it.file_id {
                    Mmap2FileId::BuildId(id) => Some(id),
                    Mmap2FileId::InodeAndVersion(_) => None,
                };
                self.add_recorded(it.pid, time, addresses, it.page_offset, it.path, id)?;
            }
            EventRecord::Comm(it) => {
                if it.is_execve {
                    self.start(it.pid, time, None)?;
                }
                self.name(it.pid, it.tid, time, &it.name.as_slice())?;
            }
            // perf makes these up for what was running already, and has named it before.
            EventRecord::Fork(_) if raw.misc & PERF_RECORD_MISC_FORK_EXEC != 0 => {}
            EventRecord::Fork(it) => self.fork(&it)?,
            EventRecord::Exit(it) => self.exit(it.pid, it.tid),
            EventRecord::Lost(it) => self.lost = self.lost.saturating_add(it.count),
            EventRecord::Throttle(_) => self.is_throttled = true,
            _ => {}
        }
        Ok(())
    }

    /// Takes note of a process that was running before the recording.
    pub fn add_running(&mut self, pid: u32, time: u64) -> Result<()> {
        let threads = procfs::threads(pid);
        for &tid in &threads {
            self.name(
                pid.cast_signed(),
                tid.cast_signed(),
                time,
                &procfs::line(tid, "comm"),
            )?;
        }
        // The leader may have exited, and then has no mappings.
        let id = threads
            .into_iter()
            .find(|&it| !procfs::has_ended(it))
            .unwrap_or(pid);
        let program = fs::read_link(procfs::path(id, "exe")).unwrap_or_default();
        for code in procfs::code(id) {
            let Range { start, end } = code.addresses;
            let link = match code.path == program {
                true => procfs::path(id, "exe"),
                false => procfs::path(id, &format!("map_files/{start:x}-{end:x}")),
            };
            // An upgrade has replaced the file.
            let is_deleted = code.path.as_os_str().as_bytes().ends_with(b" (deleted)");
            let contents = is_deleted
                .then(|| procfs::read_elf(&link))
                .flatten()
                .unwrap_or_default();
            let mut mapping = Mapping::new(code.addresses, code.file_offset, &code.path);
            mapping.contents = &contents;
            self.add_mapping(pid.cast_signed(), time, mapping)?;
        }
        Ok(())
    }

    /// Begins a process anew, with its parent's mappings or with none.
    fn start(&mut self, pid: i32, time: u64, parent: Option<i32>) -> Result<()> {
        let parent = parent.and_then(|it| self.processes.get(&it));
        let mut space = match parent {
            Some(parent) => parent.space.read().unwrap().try_clone()?,
            None => self.blank.try_clone()?,
        };
        if let Ok(pid @ 1..) = pid.try_into() {
            space.set_process(pid, Some((self.origin.started)(pid, time)))?;
        }
        self.last_serial += 1;
        let unnamed = || {
            if pid == 0 {
                "swapper".into()
            } else {
                format!(":{pid}")
            }
        };
        let process = Process {
            name: parent.map_or_else(unnamed, |it| it.name.clone()),
            space: Arc::new(RwLock::new(space)),
            serial: self.last_serial,
            files: parent.map_or(Vec::new(), |it| it.files.clone()),
            threads: FxHashMap::default(),
        };
        self.processes.insert(pid, process);
        Ok(())
    }

    fn process(&mut self, pid: i32, time: u64) -> Result<&mut Process> {
        if !self.processes.contains_key(&pid) {
            self.start(pid, time, None)?;
        }
        self.processes.get_mut(&pid).context("a process has gone")
    }

    fn name(&mut self, pid: i32, tid: i32, time: u64, name: &[u8]) -> Result<()> {
        let (process, name) = (self.process(pid, time)?, Printable(name).to_string());
        if pid == tid {
            process.name.clone_from(&name);
        }
        process.name_thread(tid, name);
        Ok(())
    }

    fn fork(&mut self, it: &ForkOrExitRecord) -> Result<()> {
        let name = self
            .process(it.ppid, it.timestamp)?
            .task(it.ptid)
            .thread
            .clone();
        if it.pid != it.ppid {
            self.start(it.pid, it.timestamp, Some(it.ppid))?;
        }
        self.name(it.pid, it.tid, it.timestamp, name.as_bytes())
    }

    fn exit(&mut self, pid: i32, tid: i32) {
        if let Some(thread) = self
            .processes
            .get_mut(&pid)
            .and_then(|it| it.threads.get_mut(&tid))
        {
            thread.has_exited = true;
            self.exited.push_back((pid, tid));
        }
        if self.exited.len() > LINGERING
            && let Some((pid, tid)) = self.exited.pop_front()
            && let Some(process) = self.processes.get_mut(&pid)
            // Its id may have been used again.
            && process.threads.get(&tid).is_some_and(|it| it.has_exited)
        {
            process.threads.remove(&tid);
            if process.threads.is_empty() {
                self.processes.remove(&pid);
            }
        }
    }

    fn add_recorded(
        &mut self,
        pid: i32,
        time: u64,
        addresses: Range<u64>,
        file_offset: u64,
        path: RawData,
        build_id: Option<Vec<u8>>,
    ) -> Result<()> {
        let path = path.as_slice();
        let build_id = build_id.or_else(|| self.origin.build_ids.get(&*path).cloned());
        let mut mapping = Mapping::new(addresses, file_offset, Path::new(OsStr::from_bytes(&path)));
        mapping.build_id = build_id.as_deref().unwrap_or_default();
        self.add_mapping(pid, time, mapping)
    }

    fn add_mapping(&mut self, pid: i32, time: u64, mut mapping: Mapping) -> Result<()> {
        let path = mapping
            .path
            .map_or(&b""[..], |it| it.as_os_str().as_bytes());
        let has_our_word_size = (mapping.addresses.start >> 32 != 0) == (usize::BITS == 64);
        let may_be_ours = self.origin.is_this_kernel && has_our_word_size && path == b"[vdso]";
        let vdso = if may_be_ours {
            self.vdso.clone()
        } else {
            Vec::new()
        };
        let is_file = path.starts_with(b"/") && !path.starts_with(b"//");
        let (serial, new) = (self.last_serial + 1, mapping.addresses.clone());
        let process = self.process(pid, time)?;

        // Earlier samples are yet to be unwound and named, so a file keeps its place for them.
        let count = process.files.len();
        process
            .files
            .retain(|old| old.end <= new.start || new.end <= old.start);
        if process.files.len() < count {
            let copy = process.space.read().unwrap().try_clone()?;
            (process.space, process.serial) = (Arc::new(RwLock::new(copy)), serial);
        }
        process.files.extend(is_file.then_some(new));

        mapping.replaces = true;
        let mut space = process.space.write().unwrap();
        let mut with_ours = mapping.clone();
        with_ours.contents = &vdso;
        // A file that is of no use says so when a sample comes to it.
        let is_exhausted = (vdso.is_empty() || space.add_mapping(&with_ours).is_err())
            && space.add_mapping(&mapping) == Err(Error::OutOfMemory);
        drop(space);
        self.last_serial = self.last_serial.max(serial);
        if is_exhausted {
            Err(Error::OutOfMemory.into())
        } else {
            Ok(())
        }
    }

    fn add_sample(&mut self, sample: &SampleRecord, raw: &RawEventRecord) -> Result<()> {
        let (pid, tid) = (sample.pid.unwrap_or(-1), sample.tid.unwrap_or(-1));
        let time = sample.timestamp.unwrap_or(0);
        self.times.get_or_insert(time..time).end = time;
        let process = self.process(pid, time)?;
        let (task, space, serial) = (process.task(tid), process.space.clone(), process.serial);

        let (start, chains) = (self.batch.chains.len(), &mut self.batch.chains);
        let chain = sample
            .callchain
            .iter()
            .flat_map(|it| (0..it.len()).filter_map(|at| it.get(at)));
        chains.extend(chain);
        if chains.len() == start {
            let is_user = sample.cpu_mode == CpuMode::User;
            chains.push(if is_user {
                PERF_CONTEXT_USER
            } else {
                PERF_CONTEXT_KERNEL
            });
            chains.extend(sample.ip);
        }
        let taken = Taken {
            task,
            space,
            serial,
            time: if self.origin.is_monotonic { time } else { 0 },
            tally: Tally {
                samples: 1,
                weight: sample.period.unwrap_or(self.origin.period),
                ids: (pid, tid),
            },
            chain: start..chains.len(),
            copy: StackCopy::append(sample, raw, &mut self.batch.bytes),
        };
        self.batch.samples.push(taken);
        if self.batch.bytes.len() >= BATCH_BYTES || self.batch.samples.len() >= BATCH_SAMPLES {
            self.flush();
        }
        Ok(())
    }

    /// Hands on the samples so far.
    pub fn flush(&mut self) {
        if !self.batch.samples.is_empty() {
            let spare = self.spare.lock().unwrap().pop().unwrap_or_default();
            let _ = self.sender.send(mem::replace(&mut self.batch, spare));
        }
    }

    pub fn finish(mut self) -> Profile {
        self.flush();
        drop(self.sender);
        let (threads, mut all) = (self.unwinders.len(), Counts::default());
        for (task, stacks) in self.unwinders.into_iter().flat_map(|it| it.join().unwrap()) {
            let sums = all.entry(task).or_default();
            for (sites, tally) in stacks {
                sums.entry(sites).or_default().add(tally);
            }
        }
        let mut stacks = Vec::new();
        for (task, sums) in all {
            let task = || task.clone();
            stacks.extend(sums.into_iter().map(|(sites, tally)| Stack {
                task: task(),
                sites,
                tally,
            }));
        }
        stacks.sort_unstable_by(|a, b| {
            (a.task.cmp(&b.task)).then_with(|| a.sites.iter().rev().cmp(b.sites.iter().rev()))
        });
        let sites = mem::replace(&mut *self.sites.lock().unwrap(), Sites::new());
        let (sites, problems) = sites.finish(threads, || self.origin.kernel.symbols());
        // Freeing all that was read would take as long as much of the work.
        mem::forget(self.session);
        let times = self.times.unwrap_or_default();
        Profile {
            title: self.origin.title,
            event: self.origin.event,
            start: (self.origin.started)(0, times.start),
            duration: Duration::from_nanos(times.end.saturating_sub(times.start)),
            sites,
            stacks,
            lost: self.lost,
            problems,
        }
    }
}
