//! Files, opened for a moment.

use super::syscall::{Errno, syscall};
use core::ffi::{CStr, c_int};

/// An open descriptor, closed when dropped.
pub struct File(c_int);

impl File {
    /// Opens a file for reading. A FIFO or a terminal at `path` neither blocks nor takes hold.
    pub fn open(path: &CStr) -> Result<Self, Errno> {
        let flags = libc::O_RDONLY
            | libc::O_CLOEXEC
            | libc::O_NONBLOCK
            | libc::O_NOCTTY
            | libc::O_LARGEFILE;
        let arguments = [
            libc::AT_FDCWD as usize,
            path.as_ptr() as usize,
            flags as usize,
        ];
        // SAFETY: the path is terminated.
        unsafe { syscall(libc::SYS_openat, arguments) }.map(|descriptor| Self(descriptor as c_int))
    }

    pub fn descriptor(&self) -> c_int {
        self.0
    }

    pub fn size(&self) -> Result<usize, Errno> {
        // SAFETY: the call takes no pointer.
        unsafe {
            syscall(
                libc::SYS_lseek,
                [self.0 as usize, 0, libc::SEEK_END as usize],
            )
        }
    }
}

impl Drop for File {
    fn drop(&mut self) {
        // SAFETY: the descriptor is ours.
        let _ = unsafe { syscall(libc::SYS_close, [self.0 as usize]) };
    }
}

/// What changes when the file at a path is replaced or rewritten.
#[derive(Clone, Copy, Hash, PartialEq, Eq)]
pub struct Stamp([u64; 4]);

impl Stamp {
    pub fn of(path: &CStr) -> Result<Self, Errno> {
        // `struct statx` is the same on every processor; these are indexes of its 64-bit words.
        const FIELDS: [usize; 4] = [4, 5, 14, 15]; // inode, size, modification time
        const BASIC_STATS: usize = 0x7ff;
        let mut status = [0u64; 32];
        let (path, into) = (path.as_ptr() as usize, status.as_mut_ptr() as usize);
        // SAFETY: the path is terminated, and the buffer has the structure's 256 bytes.
        unsafe {
            syscall(
                libc::SYS_statx,
                [libc::AT_FDCWD as usize, path, 0, BASIC_STATS, into],
            )
        }?;
        Ok(Self(FIELDS.map(|index| status[index])))
    }
}
