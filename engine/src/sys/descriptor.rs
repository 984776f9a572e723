//! Questions about a descriptor that belongs to the host.

use super::File;
use super::syscall::{keeping_errno, syscall};
use core::ffi::{CStr, c_int};
use core::fmt::Write;
use core::mem::MaybeUninit;

#[derive(Clone, Copy)]
pub struct Descriptor(pub c_int);

/// A file, pipe, socket or device: its file system and its inode.
pub type Identity = [u64; 2];

pub struct Status {
    pub identity: Identity,
    /// One of the `S_IF` constants.
    pub kind: libc::mode_t,
    pub size: u64,
    /// The major and minor numbers, if it is a device.
    pub device: (u32, u32),
}

impl Descriptor {
    /// `None` if it is closed. The loader makes the same system call, so no filter minds it.
    pub fn status(self) -> Option<Status> {
        let mut status = MaybeUninit::uninit();
        // SAFETY: the call fills `status` when it returns 0.
        let status = keeping_errno(|| unsafe {
            (libc::fstat64(self.0, status.as_mut_ptr()) == 0).then(|| status.assume_init())
        })?;
        Some(Status {
            identity: [status.st_dev, status.st_ino],
            kind: status.st_mode & libc::S_IFMT,
            size: status.st_size as u64,
            device: (libc::major(status.st_rdev), libc::minor(status.st_rdev)),
        })
    }

    pub fn identity(self) -> Option<Identity> {
        Some(self.status()?.identity)
    }

    fn flags(self, request: c_int) -> c_int {
        // SAFETY: the requests that give flags take no pointer.
        unsafe { syscall(libc::SYS_fcntl, [self.0 as usize, request as usize]) }.unwrap_or(0) as _
    }

    pub fn closes_on_exec(self) -> bool {
        self.flags(libc::F_GETFD) & libc::FD_CLOEXEC != 0
    }

    pub fn appends(self) -> bool {
        self.flags(libc::F_GETFL) & libc::O_APPEND != 0
    }

    pub fn is_write_only(self) -> bool {
        self.flags(libc::F_GETFL) & libc::O_ACCMODE == libc::O_WRONLY
    }

    /// Whether any process, this one too, holds a record lock on the file.
    pub fn is_locked(self) -> bool {
        #[cfg(target_pointer_width = "64")]
        use libc::SYS_fcntl;
        #[cfg(target_pointer_width = "32")]
        use libc::SYS_fcntl64 as SYS_fcntl;
        const F_OFD_GETLK: usize = 36;
        // A `struct flock64` begins with its type, and zeros then stand for the whole file.
        let mut lock = [0i16; 16];
        lock[0] = libc::F_WRLCK as i16;
        let arguments = [self.0 as usize, F_OFD_GETLK, lock.as_mut_ptr() as usize];
        // SAFETY: the buffer has the structure's size.
        unsafe { syscall(SYS_fcntl, arguments) }.is_ok() && lock[0] != libc::F_UNLCK as i16
    }

    /// Moves by nothing from `whence`, and gives the position.
    pub fn seek(self, whence: c_int) -> Option<u64> {
        // SAFETY: the call takes no pointer.
        let position = keeping_errno(|| unsafe { libc::lseek64(self.0, 0, whence) });
        position.try_into().ok()
    }

    /// Reads part of the file without moving in it, even if this descriptor is only for writing.
    /// Then it opens the file again, and closing that drops the process's record locks on it.
    pub fn read_at(self, offset: u64, into: &mut [u8]) -> Option<&[u8]> {
        let mut link = arrayvec::ArrayString::<32>::new();
        write!(link, "/proc/thread-self/fd/{}\0", self.0).ok()?;
        let link = CStr::from_bytes_with_nul(link.as_bytes()).ok()?;
        let reopened = self.is_write_only().then(|| File::open(link).ok());
        let readable = reopened.as_ref().and_then(Option::as_ref);
        let readable = readable.map_or(self.0, File::descriptor);
        let vector = [into.as_mut_ptr() as usize, into.len()];
        let (low, high) = (offset as usize, (offset >> 32) as usize);
        let arguments = [readable as usize, vector.as_ptr() as usize, 1, low, high];
        // SAFETY: the buffer has that length. Unlike `pread`, this has one form on all processors.
        into.get(..unsafe { syscall(libc::SYS_preadv, arguments) }.ok()?)
    }

    /// Whether it is the end of a pseudo-terminal at which writing is typing.
    pub fn is_terminal_master(self) -> bool {
        self.status().is_some_and(|it| it.device == (5, 2))
    }

    /// Whether it is a local socket whose peer's path ends so.
    pub fn has_peer(self, ending: &[u8]) -> bool {
        let mut address = [0u8; size_of::<libc::sockaddr_un>() + 1];
        let mut size = address.len() as libc::socklen_t - 1;
        // SAFETY: the buffer has that size.
        keeping_errno(|| unsafe {
            libc::getpeername(self.0, address.as_mut_ptr().cast(), &mut size)
        });
        let (family, path) = address.split_at(2);
        family == (libc::AF_UNIX as u16).to_ne_bytes()
            && CStr::from_bytes_until_nul(path).is_ok_and(|path| path.to_bytes().ends_with(ending))
    }
}
