//! What the kernel tells of a live process.

use super::Mapped;
use crate::elf::Extent;
use crate::sys::syscall::Errno;
use crate::sys::{File, side_stack, tasks};
use alloc::vec::Vec;
use arrayvec::ArrayString;
use core::ffi::CStr;
use core::fmt::Write;
use libc::pid_t;

pub(super) fn open(pid: pid_t, name: &str) -> Result<File, Errno> {
    let mut path = ArrayString::<32>::new();
    write!(path, "/proc/{pid}/{name}\0").map_err(|_| Errno(libc::ENAMETOOLONG))?;
    File::open(CStr::from_bytes_until_nul(path.as_bytes()).unwrap_or_default())
}

pub(super) fn read_maps(pid: pid_t) -> Result<Vec<u8>, Errno> {
    read_all(&open(pid, "maps")?)
}

/// The process that a thread belongs to.
pub(super) fn process_of(thread: pid_t) -> Option<pid_t> {
    let mut start = [0; 256];
    let length = open(thread, "status").ok()?.read(&mut start).ok()?;
    let mut lines = start[..length].split(|&byte| byte == b'\n');
    let id = lines.find_map(|line| line.strip_prefix(b"Tgid:"))?;
    str::from_utf8(id).ok()?.trim().parse().ok()
}

/// Those of this process, or nothing. Call it on a side stack.
pub fn read_own_maps() -> Vec<u8> {
    // Should memory run out, the descriptor must still be closed.
    let read = |file| side_stack::attempt(|| read_all(&file))?.ok();
    (File::open(tasks::own_maps()).ok().and_then(read)).unwrap_or_default()
}

fn read_all(file: &File) -> Result<Vec<u8>, Errno> {
    const CHUNK: usize = 4096;
    let mut all = Vec::new();
    loop {
        let filled = all.len();
        all.try_reserve(CHUNK).map_err(|_| Errno(libc::ENOMEM))?;
        all.resize(filled + CHUNK, 0);
        let count = file.read(&mut all[filled..])?;
        all.truncate(filled + count);
        if count == 0 {
            return Ok(all);
        }
    }
}

/// Parses `START-END PERMISSIONS OFFSET DEVICE INODE PATH`.
pub fn parse_mapping(line: &[u8]) -> Option<Mapped<'_>> {
    let number = |text, radix| u64::from_str_radix(str::from_utf8(text).ok()?, radix).ok();
    let mut fields = line.splitn(6, |&byte| byte == b' ');
    let mut range = fields.next()?.split(|&byte| byte == b'-');
    let (address, end) = (number(range.next()?, 16)?, number(range.next()?, 16)?);
    Some(Mapped {
        extent: Extent {
            address,
            size: end.checked_sub(address)?,
        },
        executable: Some(fields.next()?.contains(&b'x')),
        file_offset: number(fields.next()?, 16)?,
        inode: number(fields.nth(1)?, 10)?,
        path: fields.next().unwrap_or_default().trim_ascii_start(),
        ..Mapped::default()
    })
}
