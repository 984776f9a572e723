//! The threads of this process.

use super::File;
use super::syscall::{Errno, syscall};
use alloc::vec::Vec;
use arrayvec::{ArrayString, ArrayVec};
use core::ffi::{CStr, c_int};
use core::fmt::Write;
use libc::pid_t;

/// The kernel keeps 15 bytes. This has room for them in escaped form too.
pub type Name = ArrayVec<u8, 64>;

pub fn process_id() -> pid_t {
    // SAFETY: the call has no arguments.
    unsafe { syscall(libc::SYS_getpid, []) }.unwrap_or(0) as pid_t
}

pub fn own_id() -> pid_t {
    // SAFETY: the call has no arguments.
    unsafe { syscall(libc::SYS_gettid, []) }.unwrap_or(0) as pid_t
}

/// Needs no descriptor.
pub fn own_name() -> Name {
    let mut name = [0u8; 16];
    // SAFETY: a name has at most 16 bytes.
    let _ = unsafe {
        syscall(
            libc::SYS_prctl,
            [libc::PR_GET_NAME as usize, name.as_mut_ptr() as usize],
        )
    };
    name.into_iter().take_while(|&byte| byte != 0).collect()
}

/// Sends a signal to one thread. Number 0 only asks whether the thread exists.
pub fn signal(thread: pid_t, number: c_int) -> Result<(), Errno> {
    let arguments = [process_id() as usize, thread as usize, number as usize];
    // SAFETY: the call takes no pointer.
    unsafe { syscall(libc::SYS_tgkill, arguments) }.map(drop)
}

/// Sends the calling thread a signal that it has had, with the same particulars.
pub fn signal_again(info: &libc::siginfo_t) {
    let (number, address) = (info.si_signo as usize, core::ptr::from_ref(info) as usize);
    let arguments = [process_id() as usize, own_id() as usize, number, address];
    // SAFETY: the call only reads `info`.
    if unsafe { syscall(libc::SYS_rt_tgsigqueueinfo, arguments) }.is_err() {
        let _ = signal(own_id(), info.si_signo);
    }
}

/// The ids of all threads, in rising order. Allocates.
pub fn list() -> Result<Vec<pid_t>, Errno> {
    let folder = File::open(c"/proc/self/task")?;
    // Should memory run out, the descriptor must still be closed.
    let ids = super::side_stack::attempt(|| list_in(&folder));
    drop(folder);
    let mut ids = ids.unwrap_or(Err(Errno(libc::ENOMEM)))?;
    ids.sort_by_cached_key(|&id| id as u64);
    Ok(ids)
}

/// The ids in any process's `task` folder, the leader's first.
pub fn list_in(folder: &File) -> Result<Vec<pid_t>, Errno> {
    // In a `linux_dirent64`.
    const LENGTH_AT: usize = 16;
    const NAME_AT: usize = 19;
    let (mut ids, mut buffer) = (Vec::new(), [0u8; 4096]);
    loop {
        let arguments = [
            folder.descriptor() as usize,
            buffer.as_mut_ptr() as usize,
            buffer.len(),
        ];
        // SAFETY: the buffer has that length.
        let length = unsafe { syscall(libc::SYS_getdents64, arguments) }?;
        let mut entries = buffer.get(..length).unwrap_or_default();
        while let Some(&[a, b]) = entries.get(LENGTH_AT..LENGTH_AT + 2) {
            let name = CStr::from_bytes_until_nul(entries.get(NAME_AT..).unwrap_or_default());
            ids.try_reserve(1).or(Err(Errno(libc::ENOMEM)))?;
            ids.extend(
                name.ok()
                    .and_then(|name| name.to_str().ok()?.parse::<pid_t>().ok()),
            );
            let size = usize::from(u16::from_ne_bytes([a, b])).max(NAME_AT);
            entries = entries.get(size..).unwrap_or_default();
        }
        if length == 0 {
            return Ok(ids);
        }
    }
}

fn read<'a>(thread: pid_t, file: &str, buffer: &'a mut [u8]) -> Option<&'a [u8]> {
    let mut path = ArrayString::<48>::new();
    write!(path, "/proc/self/task/{thread}/{file}\0").ok()?;
    read_file(CStr::from_bytes_with_nul(path.as_bytes()).ok()?, buffer)
}

/// As much of a file in `/proc` as one call gives.
pub fn read_file<'a>(path: &CStr, buffer: &'a mut [u8]) -> Option<&'a [u8]> {
    let length = File::open(path).ok()?.read(buffer).ok()?;
    buffer.get(..length)
}

/// The file that lists this process's mappings. The process's own is empty once the main thread has ended,
/// and under qemu-user a thread's is the emulator's.
pub fn own_maps() -> &'static CStr {
    const OF_PROCESS: &CStr = c"/proc/self/maps";
    match File::open(OF_PROCESS).and_then(|file| file.read(&mut [0])) {
        Ok(1) => OF_PROCESS,
        _ => c"/proc/thread-self/maps",
    }
}

/// The first line of a file in `/proc` that `is_wanted`. Allocates nothing, since it holds a
/// descriptor, and nor may `is_wanted`.
pub fn find_line<'a>(
    path: &CStr,
    buffer: &'a mut [u8],
    is_wanted: &mut dyn FnMut(&[u8]) -> bool,
) -> Result<Option<&'a [u8]>, Errno> {
    let file = File::open(path)?;
    let (mut start, mut filled) = (0, 0);
    loop {
        let Some(length) = buffer[start..filled].iter().position(|&byte| byte == b'\n') else {
            buffer.copy_within(start..filled, 0);
            (start, filled) = (0, filled - start);
            match file.read(&mut buffer[filled..])? {
                0 => return Ok(None),
                count => filled += count,
            }
            continue;
        };
        let line = start..start + length;
        if is_wanted(&buffer[line.clone()]) {
            return Ok(Some(&buffer[line]));
        }
        start = line.end + 1;
    }
}

pub fn name(thread: pid_t) -> Name {
    let mut buffer = [0; 16];
    let name = read(thread, "comm", &mut buffer).unwrap_or_default();
    name.strip_suffix(b"\n")
        .unwrap_or(name)
        .iter()
        .copied()
        .collect()
}

pub struct Status {
    /// Bit n is for signal n + 1.
    pub blocked: u64,
    /// Grows whenever the thread stops running.
    pub switches: u64,
    pub has_ended: bool,
    pub is_traced: bool,
    /// How many seccomp filters it has. `None` if it is confined and the kernel does not count.
    pub filters: Option<u64>,
    pub has_no_new_privileges: bool,
}

impl Status {
    /// Call it on a side stack.
    pub fn of(thread: pid_t) -> Option<Self> {
        Self::parse(read(thread, "status", &mut [0; 16 << 10])?)
    }

    /// That of the system's or the container's first process. Call it on a side stack.
    pub fn of_init() -> Option<Self> {
        Self::parse(read_file(c"/proc/1/status", &mut [0; 16 << 10])?)
    }

    fn parse(text: &[u8]) -> Option<Self> {
        let field = |name: &[u8]| {
            let mut lines = text.split(|&byte| byte == b'\n');
            str::from_utf8(lines.find_map(|line| line.strip_prefix(name))?.trim_ascii()).ok()
        };
        let number = |name, radix| u64::from_str_radix(field(name)?, radix).ok();
        let is_set = |name| number(name, 10).is_some_and(|value| value != 0);
        Some(Self {
            blocked: number(b"SigBlk:", 16)?,
            switches: number(b"voluntary_ctxt_switches:", 10).unwrap_or(0),
            has_ended: field(b"State:")?.starts_with(['Z', 'X']),
            is_traced: is_set(b"TracerPid:"),
            filters: match is_set(b"Seccomp:") {
                true => number(b"Seccomp_filters:", 10).filter(|&count| count != 0),
                false => Some(0),
            },
            has_no_new_privileges: is_set(b"NoNewPrivs:"),
        })
    }
}

/// Where a thread sleeps in the kernel.
#[derive(PartialEq, Eq)]
pub struct Sleep {
    pub ip: u64,
    pub sp: u64,
    /// It would take a signal for itself, whatever the handler.
    pub awaits_signals: bool,
}

impl Sleep {
    /// `None` if the thread is running.
    pub fn of(thread: pid_t) -> Option<Self> {
        let mut buffer = [0; 256];
        let line = str::from_utf8(read(thread, "syscall", &mut buffer)?).ok()?;
        let mut fields = line.split_ascii_whitespace();
        let mut address = || u64::from_str_radix(fields.next_back()?.strip_prefix("0x")?, 16).ok();
        Some(Self {
            ip: address()?,
            sp: address()?,
            awaits_signals: fields.next()?.parse() == Ok(libc::SYS_rt_sigtimedwait),
        })
    }
}
