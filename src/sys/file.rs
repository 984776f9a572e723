//! Files, opened for a moment.

use super::syscall::{Errno, syscall};
use core::ffi::{CStr, c_int};
use core::fmt::Write;

/// An open descriptor, closed when dropped.
pub struct File(c_int);

impl File {
    /// Opens a file for reading. A FIFO or a terminal at `path` neither blocks nor takes hold.
    pub fn open(path: &CStr) -> Result<Self, Errno> {
        Self::open_for(path, libc::O_RDONLY)
    }

    /// Opens a file for writing at its end, and creates it if need be.
    pub fn append(path: &CStr) -> Result<Self, Errno> {
        Self::open_for(path, libc::O_WRONLY | libc::O_APPEND | libc::O_CREAT)
    }

    fn open_for(path: &CStr, access: c_int) -> Result<Self, Errno> {
        let flags =
            access | libc::O_CLOEXEC | libc::O_NONBLOCK | libc::O_NOCTTY | libc::O_LARGEFILE;
        let arguments = [
            libc::AT_FDCWD as usize,
            path.as_ptr() as usize,
            flags as usize,
            0o666,
        ];
        // SAFETY: the path is terminated.
        unsafe { syscall(libc::SYS_openat, arguments) }.map(|descriptor| Self(descriptor as c_int))
    }

    pub fn descriptor(&self) -> c_int {
        self.0
    }

    /// Reads the next bytes, and returns how many.
    pub fn read(&self, into: &mut [u8]) -> Result<usize, Errno> {
        let arguments = [self.0 as usize, into.as_mut_ptr() as usize, into.len()];
        // SAFETY: the buffer has that length.
        unsafe { syscall(libc::SYS_read, arguments) }
    }

    /// The file's absolute path without symbolic links, if `/proc` is there to tell.
    pub fn path<'a>(&self, buffer: &'a mut [u8]) -> Option<&'a CStr> {
        let mut link = arrayvec::ArrayString::<32>::new();
        write!(link, "/proc/self/fd/{}\0", self.0).ok()?;
        let (link, into) = (link.as_ptr() as usize, buffer.as_mut_ptr() as usize);
        let arguments = [libc::AT_FDCWD as usize, link, into, buffer.len()];
        // SAFETY: the link's name is terminated, and the buffer has that length.
        let length = unsafe { syscall(libc::SYS_readlinkat, arguments) }.ok()?;
        let path = buffer.get(..length)?;
        let length = path.strip_suffix(b" (deleted)").unwrap_or(path).len();
        *buffer.get_mut(length)? = 0;
        CStr::from_bytes_until_nul(buffer).ok()
    }

    pub fn size(&self) -> Result<usize, Errno> {
        // A folder fails here. Its size would make mapping it look like a lack of memory.
        self.read(&mut [])?;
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

    pub fn inode(&self) -> u64 {
        self.0[0]
    }

    pub fn size(&self) -> u64 {
        self.0[1]
    }
}
