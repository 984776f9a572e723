//! Writing to a descriptor that may be full, closed or broken.

use super::syscall::{Errno, syscall};
use super::{clock, signals};
use core::ffi::c_int;
use core::time::Duration;

/// Writes all of `bytes`, however long that takes. Signals arise as they do from `write`.
pub fn write_all(descriptor: c_int, mut bytes: &[u8]) -> Result<(), Errno> {
    while !bytes.is_empty() {
        match write(descriptor, &mut bytes, usize::MAX) {
            Err(Errno(libc::EAGAIN)) => {
                clock::poll(descriptor, libc::POLLOUT, Duration::from_secs(60));
            }
            other => other?,
        }
    }
    Ok(())
}

/// Like [`write_all`], but gives up on a reader that takes nothing for some seconds, and leaves no
/// signal behind. Signals must be blocked.
pub fn write_or_give_up(descriptor: c_int, mut bytes: &[u8]) -> Result<(), Errno> {
    const PATIENCE: Duration = Duration::from_secs(3);
    // SAFETY: the call takes no pointer.
    let position = unsafe {
        syscall(
            libc::SYS_lseek,
            [descriptor as usize, 0, libc::SEEK_CUR as usize],
        )
    };
    // A file takes all in one piece, so that the reports of several processes do not mix. A pipe
    // that is ready has room for so much only.
    let most = if position == Err(Errno(libc::ESPIPE)) {
        libc::PIPE_BUF
    } else {
        usize::MAX
    };
    while !bytes.is_empty() {
        if !clock::poll(descriptor, libc::POLLOUT, PATIENCE) {
            return Err(Errno(libc::ETIMEDOUT));
        }
        match write(descriptor, &mut bytes, most) {
            Ok(()) | Err(Errno(libc::EAGAIN)) => {}
            Err(error) => {
                match error.0 {
                    libc::EPIPE => signals::discard(libc::SIGPIPE),
                    libc::EFBIG => signals::discard(libc::SIGXFSZ),
                    _ => {}
                }
                return Err(error);
            }
        }
    }
    Ok(())
}

/// Writes up to `most` of the first bytes, and takes them off.
fn write(descriptor: c_int, bytes: &mut &[u8], most: usize) -> Result<(), Errno> {
    let arguments = [
        descriptor as usize,
        bytes.as_ptr() as usize,
        bytes.len().min(most),
    ];
    // SAFETY: the buffer has that length.
    match unsafe { syscall(libc::SYS_write, arguments) } {
        Ok(0) => return Err(Errno(libc::EIO)),
        Ok(count) => *bytes = bytes.get(count..).unwrap_or_default(),
        Err(Errno(libc::EINTR)) => {}
        Err(error) => return Err(error),
    }
    Ok(())
}

pub fn is_terminal(descriptor: c_int) -> bool {
    // Unlike `TCGETS`, this request has the same number in the C library as in the kernel.
    let mut size = [0u16; 4];
    let arguments = [
        descriptor as usize,
        libc::TIOCGWINSZ as usize,
        size.as_mut_ptr() as usize,
    ];
    // SAFETY: the buffer is a `struct winsize`.
    unsafe { syscall(libc::SYS_ioctl, arguments) }.is_ok()
}

/// The absolute path of the working directory, if it has one.
pub fn working_directory(buffer: &mut [u8]) -> Option<&[u8]> {
    // SAFETY: the buffer has that length.
    let length = unsafe {
        syscall(
            libc::SYS_getcwd,
            [buffer.as_mut_ptr() as usize, buffer.len()],
        )
    };
    buffer
        .get(..length.ok()?.checked_sub(1)?)
        .filter(|path| path.starts_with(b"/"))
}
