//! What the kernel tells of a live process.

use super::Mapped;
use crate::arch::{Arch, Registers};
use crate::elf::Extent;
use crate::sys::syscall::{Errno, syscall};
use crate::sys::{File, ptrace};
use alloc::vec::Vec;
use arrayvec::ArrayString;
use core::ffi::CStr;
use core::fmt::Write;
use libc::pid_t;

const NO_MEMORY: Errno = Errno(libc::ENOMEM);

fn open(pid: pid_t, name: &str) -> Result<File, Errno> {
    let mut path = ArrayString::<32>::new();
    write!(path, "/proc/{pid}/{name}\0").map_err(|_| Errno(libc::ENAMETOOLONG))?;
    File::open(CStr::from_bytes_until_nul(path.as_bytes()).unwrap_or_default())
}

/// Gathers what `read` gives until it gives nothing.
fn read_all(read: impl Fn(&mut [u8]) -> Result<usize, Errno>) -> Result<Vec<u8>, Errno> {
    const CHUNK: usize = 4096;
    let mut all = Vec::new();
    loop {
        let filled = all.len();
        all.try_reserve(CHUNK).map_err(|_| NO_MEMORY)?;
        all.resize(filled + CHUNK, 0);
        let count = read(&mut all[filled..])?;
        all.truncate(filled + count);
        if count == 0 {
            return Ok(all);
        }
    }
}

pub(super) fn read_maps(pid: pid_t) -> Result<Vec<u8>, Errno> {
    let file = open(pid, "maps")?;
    read_all(|into| file.read(into))
}

/// Parses `START-END PERMISSIONS OFFSET DEVICE INODE PATH`.
pub(super) fn parse_mapping(line: &[u8]) -> Option<Mapped<'_>> {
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

/// The ids of a process's threads, its leader first.
pub fn threads(pid: pid_t) -> Result<Vec<pid_t>, Errno> {
    /// Where `struct linux_dirent64` has its length and its name.
    const LENGTH: usize = 16;
    const NAME: usize = 19;
    let folder = open(pid, "task")?;
    let listing = read_all(|into| {
        let descriptor = folder.descriptor() as usize;
        let arguments = [descriptor, into.as_mut_ptr() as usize, into.len()];
        // SAFETY: the buffer has that length.
        unsafe { syscall(libc::SYS_getdents64, arguments) }
    })?;
    let (mut rest, mut ids) = (&listing[..], Vec::new());
    while let Some(&length) = rest.get(LENGTH..).and_then(<[u8]>::first_chunk)
        && let Some((entry, after)) = rest.split_at_checked(u16::from_ne_bytes(length).into())
        && let Some(name) = entry.get(NAME..)
    {
        let name = CStr::from_bytes_until_nul(name).unwrap_or_default();
        ids.try_reserve(1).map_err(|_| NO_MEMORY)?;
        ids.extend(name.to_str().ok().and_then(|id| id.parse::<pid_t>().ok()));
        rest = after;
    }
    Ok(ids)
}

/// The registers of a thread that the calling thread has stopped with ptrace. `EINVAL` means
/// that it runs the code of another processor, as a 32-bit program does.
pub fn thread_registers<A: Arch>(thread: pid_t) -> Result<Registers<A>, Errno> {
    let mut buffer = [0; _];
    let words = ptrace::general_registers(thread, &mut buffer)?;
    let is_of_this_size = words.len() == A::STATUS_REGISTERS.len() * usize::from(A::WORD);
    (is_of_this_size.then(|| Registers::of_status(words))).ok_or(Errno(libc::EINVAL))
}
