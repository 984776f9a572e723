//! Makes a recording with perf, and reads it.

use linux_perf_data::linux_perf_event_reader::{EventRecord, SampleRecord};
use linux_perf_data::{PerfFileReader, PerfFileRecord};
use object::{Object, ObjectSegment};
use std::collections::HashMap;
use std::ffi::CString;
use std::fs::{self, File};
use std::io::BufReader;
use std::ops::Range;
use std::process::{Command, Stdio};
use std::rc::Rc;
use tempfile::TempDir;

pub const VDSO: &[u8] = b"[vdso]";

pub struct Recording {
    pub name: &'static str,
    /// Holds `perf.data`.
    pub folder: TempDir,
    /// The mappings that a process had made before a sample, oldest first. Each has other code.
    pub layouts: Vec<Vec<Mapping>>,
    pub samples: Vec<Sample>,
}

#[derive(Clone)]
pub struct Mapping {
    pub addresses: Range<u64>,
    pub is_code: bool,
    pub file_offset: u64,
    pub path: CString,
    pub build_id: Vec<u8>,
    /// `None` for anonymous memory and for data.
    pub file: Option<Rc<object::File<'static>>>,
    pub bytes: &'static [u8],
}

pub struct Sample {
    pub layout: usize,
    pub thread: i32,
    pub time: u64,
    pub mask: u64,
    /// The first are ax, bx, cx, dx, si, di, bp, sp and ip.
    pub registers: [u64; 24],
    pub stack: Vec<u8>,
}

impl Mapping {
    /// A run-time address less its link-time address, for files whose segments share no page.
    pub fn bias(&self) -> Option<u64> {
        let mut segments = self.file.as_ref()?.segments();
        let own = segments.find(|segment| segment.file_range().0 & !0xfff == self.file_offset)?;
        Some(self.addresses.start.wrapping_sub(own.address() & !0xfff))
    }
}

impl Sample {
    fn new(record: &SampleRecord, layout: usize) -> Option<Self> {
        let (given, (stack, size)) = (record.user_regs.as_ref()?, record.user_stack?);
        let (mut mask, mut registers) = (0u64, [0; _]);
        for (number, value) in (0..24).filter_map(|number| Some((number, given.get(number)?))) {
            registers[mask.count_ones() as usize] = value;
            mask |= 1 << number;
        }
        Some(Self {
            layout,
            thread: record.tid?,
            time: record.timestamp?,
            mask,
            registers,
            stack: stack.as_slice()[..size as usize].to_vec(),
        })
    }
}

/// A process's mappings, and their index in the layouts once a sample has needed them.
#[derive(Clone, Default)]
struct Process(Vec<Mapping>, Option<usize>);

impl Recording {
    pub fn make(name: &'static str, command: &str) -> Self {
        let mut recording = Self {
            name,
            folder: TempDir::new().unwrap(),
            layouts: Vec::new(),
            samples: Vec::new(),
        };
        let options = "record -q -N -e cpu-clock:u -F 4000 -m 8M --call-graph dwarf -- sh -c";
        let mut perf = recording.perf(options);
        let status = perf.arg(command).stdout(Stdio::null()).status();
        assert!(status.expect("cannot run perf").success(), "{perf:?}");
        recording.read();
        assert!(recording.samples.len() >= 30, "{name} gave too few samples");
        recording
    }

    pub fn perf(&self, arguments: &str) -> Command {
        // With random addresses, `perf script` 6.1 sometimes leaves frames out after an `exec`.
        let mut perf = Command::new("setarch");
        perf.args(["-R", "perf"]);
        perf.current_dir(&self.folder).args(arguments.split(' '));
        // Without a file, `perf script` would read a piped standard input.
        perf.stdin(Stdio::null());
        perf
    }

    fn read(&mut self) {
        let file = BufReader::new(File::open(self.folder.path().join("perf.data")).unwrap());
        let mut reader = PerfFileReader::parse_file(file).unwrap();
        let build_ids = reader.perf_file.build_ids().unwrap();
        let mut processes = HashMap::<i32, Process>::new();
        let mut files = HashMap::new();
        while let Some(record) = reader
            .record_iter
            .next_record(&mut reader.perf_file)
            .unwrap()
        {
            let PerfFileRecord::EventRecord { record, .. } = record else {
                continue;
            };
            match record.parse().unwrap() {
                EventRecord::Comm(comm) if comm.is_execve => drop(processes.remove(&comm.pid)),
                EventRecord::Fork(fork) if fork.pid != fork.ppid => {
                    let parent = processes.get(&fork.ppid).cloned();
                    processes.insert(fork.pid, parent.unwrap_or_default());
                }
                EventRecord::Mmap2(map) => {
                    let path = map.path.as_slice().to_vec();
                    let is_code = map.protection & libc::PROT_EXEC as u32 != 0;
                    let (bytes, file) = files.entry((path.clone(), is_code)).or_insert_with(|| {
                        let bytes = if is_code {
                            contents(&path, map.length)
                        } else {
                            &[]
                        };
                        (bytes, object::File::parse(bytes).ok().map(Rc::new))
                    });
                    let known = build_ids.values().find(|known| known.path == path);
                    let (start, end) = (map.address, map.address + map.length);
                    let Process(mappings, layout) = processes.entry(map.pid).or_default();

                    mappings.push(Mapping {
                        addresses: start..end,
                        is_code,
                        file_offset: map.page_offset,
                        path: CString::new(path).unwrap(),
                        build_id: known
                            .map(|known| known.build_id.clone())
                            .unwrap_or_default(),
                        file: file.clone(),
                        bytes,
                    });
                    layout.take_if(|_| is_code);
                }
                EventRecord::Sample(sample) => {
                    let Process(mappings, layout) =
                        processes.entry(sample.pid.unwrap()).or_default();
                    let layout = *layout.get_or_insert_with(|| {
                        self.layouts.push(mappings.clone());
                        self.layouts.len() - 1
                    });
                    self.samples.extend(Sample::new(&sample, layout));
                }
                _ => {}
            }
        }
    }
}

fn contents(path: &[u8], length: u64) -> &'static [u8] {
    if path != VDSO {
        return fs::read(str::from_utf8(path).unwrap())
            .unwrap_or_default()
            .leak();
    }
    // SAFETY: this process has the same vDSO, for as long as it runs.
    unsafe { std::slice::from_raw_parts(libc::getauxval(libc::AT_SYSINFO_EHDR) as _, length as _) }
}
