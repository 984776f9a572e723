//! Files, opened for a moment.

use super::syscall::{Errno, syscall};
use core::ffi::{CStr, c_int};
use core::fmt::Write;
use core::time::Duration;

/// An open descriptor, closed when dropped.
pub struct File(c_int);

impl File {
    /// Opens a file for reading. A FIFO or a terminal at `path` neither blocks nor takes hold.
    pub fn open(path: &CStr) -> Result<Self, Errno> {
        Self::open_for(path, libc::O_RDONLY)
    }

    /// Like [`File::open`], but not through a symbolic link, which anyone may have put in `/tmp`.
    pub fn open_directly(path: &CStr) -> Result<Self, Errno> {
        Self::open_for(path, libc::O_RDONLY | libc::O_NOFOLLOW)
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

    /// Reads the bytes at `offset`, and returns how many.
    pub fn read_at(&self, offset: u64, into: &mut [u8]) -> Result<usize, Errno> {
        // Unlike `pread64`, this call takes its offset alike on every processor.
        let piece = [into.as_mut_ptr() as usize, into.len()];
        let (low, high) = (offset as usize, (offset >> 32) as usize);
        let arguments = [self.0 as usize, piece.as_ptr() as usize, 1, low, high];
        // SAFETY: the buffer has that length.
        unsafe { syscall(libc::SYS_preadv, arguments) }
    }

    /// The file's absolute path without symbolic links, if `/proc` is there to tell.
    pub fn path<'a>(&self, buffer: &'a mut [u8]) -> Option<&'a CStr> {
        let mut link = arrayvec::ArrayString::<32>::new();
        write!(link, "/proc/thread-self/fd/{}\0", self.0).ok()?;
        let path = read_link(CStr::from_bytes_until_nul(link.as_bytes()).ok()?, buffer).ok()?;
        let length = path.strip_suffix(b" (deleted)").unwrap_or(path).len();
        *buffer.get_mut(length)? = 0;
        CStr::from_bytes_until_nul(buffer).ok()
    }

    pub(crate) fn stamp(&self) -> Result<Stamp, Errno> {
        Stamp::at(self.0, c"", libc::AT_EMPTY_PATH)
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

/// What a symbolic link holds, as far as it fits in `buffer`.
pub fn read_link<'a>(link: &CStr, buffer: &'a mut [u8]) -> Result<&'a [u8], Errno> {
    let (link, into) = (link.as_ptr() as usize, buffer.as_mut_ptr() as usize);
    let arguments = [libc::AT_FDCWD as usize, link, into, buffer.len()];
    // SAFETY: the link's name is terminated, and the buffer has that length.
    let length = unsafe { syscall(libc::SYS_readlinkat, arguments) }?;
    buffer.get(..length).ok_or(Errno(libc::ENAMETOOLONG))
}

/// What changes when the file at a path is replaced or rewritten.
#[derive(Clone, Copy, Hash, PartialEq, Eq)]
pub struct Stamp {
    device: u64,
    inode: u64,
    size: u64,
    modified: [u64; 2],
    /// No program can set this time back. It also moves when the file is renamed or linked.
    changed: [u64; 2],
    is_linked: bool,
    owner: u32,
}

/// The later of two 32-bit fields that lie in one word.
fn second_half(word: u64) -> u32 {
    let [.., a, b, c, d] = word.to_ne_bytes();
    u32::from_ne_bytes([a, b, c, d])
}

impl Stamp {
    pub fn of(path: &CStr) -> Result<Self, Errno> {
        Self::at(libc::AT_FDCWD, path, 0)
    }

    fn at(folder: c_int, path: &CStr, flags: c_int) -> Result<Self, Errno> {
        const BASIC_STATS: usize = 0x7ff;
        // `struct statx` is the same on every processor.
        let mut words = [0u64; 32];
        let (path, into) = (path.as_ptr() as usize, words.as_mut_ptr() as usize);
        let arguments = [folder as usize, path, flags as usize, BASIC_STATS, into];
        // SAFETY: the path is terminated, and the buffer has the structure's 256 bytes.
        unsafe { syscall(libc::SYS_statx, arguments) }?;
        Ok(Self {
            device: words[17],
            inode: words[4],
            size: words[5],
            modified: [words[14], words[15]],
            changed: [words[12], words[13]],
            is_linked: words[2].to_ne_bytes()[..4] != [0; 4],
            owner: second_half(words[2]),
        })
    }

    pub fn inode(&self) -> u64 {
        self.inode
    }

    pub fn size(&self) -> u64 {
        self.size
    }

    pub fn owner(&self) -> u32 {
        self.owner
    }

    /// When the file was last written to, since 1970.
    pub fn modified(&self) -> Duration {
        let [seconds, rest] = self.modified;
        let nanoseconds = second_half(rest.rotate_left(32)).min(999_999_999);
        Duration::new(seconds.cast_signed().max(0) as u64, nanoseconds)
    }

    /// False for a file that has been deleted, or never had a name.
    pub fn is_linked(&self) -> bool {
        self.is_linked
    }

    pub fn is_of_same_file(&self, other: &Self) -> bool {
        (self.device, self.inode) == (other.device, other.inode)
    }

    /// Whether both are of one file, which was not written to in between.
    pub fn has_same_contents(&self, other: &Self) -> bool {
        self.is_of_same_file(other) && (self.size, self.modified) == (other.size, other.modified)
    }
}
