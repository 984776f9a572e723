//! The file that reports are appended to. It is opened for each report, unless the program has given
//! up its access to it.

use crate::sys::descriptor::{Descriptor, Identity};
use crate::sys::syscall::{Errno, syscall};
use crate::sys::{File, tasks};
use alloc::boxed::Box;
use arrayvec::{ArrayString, ArrayVec};
use core::ffi::{CStr, c_int};
use core::fmt::{self, Display, Write};
use core::ptr::null_mut;
use core::sync::atomic::{AtomicPtr, Ordering::SeqCst};

type Path = ArrayVec<u8, { libc::PATH_MAX as usize }>;

/// Never freed, since a handler may be reading it.
static HELD: AtomicPtr<Held> = AtomicPtr::new(null_mut());

/// The program may close the descriptor, and give its number to another file.
struct Held {
    pattern: &'static [u8],
    descriptor: Descriptor,
    identity: Identity,
    /// Whether the path has come to mean another file.
    is_outside_root: bool,
}

fn held(pattern: &[u8]) -> Option<&'static Held> {
    // SAFETY: the pointer is null or a leaked box.
    let held = unsafe { HELD.load(SeqCst).as_ref() }?;
    let is_intact = held.descriptor.identity() == Some(held.identity) && held.descriptor.appends();
    (is_intact && held.pattern == pattern).then_some(held)
}

/// Gives `send` a descriptor of the file.
pub fn append(pattern: &[u8], send: &dyn Fn(c_int) -> Result<(), Errno>) -> Result<(), Errno> {
    match held(pattern) {
        Some(held) if held.is_outside_root => send(held.descriptor.0),
        // The path goes first, since logs are rotated.
        held => match open(pattern) {
            Ok(file) => send(file.descriptor()),
            Err(error) => send(held.ok_or(error)?.descriptor.0),
        },
    }
}

/// Opens the file now, for later reports and those of children. Call it on a side stack.
pub fn hold(pattern: &'static [u8], is_outside_root: bool) -> Option<()> {
    /// Out of the way of the numbers that the program expects next, and within any usual limit.
    const LOWEST: [usize; 2] = [255, 3];
    let earlier = held(pattern);
    if earlier.is_some_and(|earlier| earlier.is_outside_root) {
        return None;
    }
    let room = Box::new_uninit();
    let file = open(pattern).ok();
    let source = file.as_ref().map(File::descriptor);
    let source = Descriptor(source.or(earlier.map(|earlier| earlier.descriptor.0))?);
    // The reader of a pipe would wait for our end to close.
    let status = source.status().filter(|it| it.kind == libc::S_IFREG)?;
    let copy = |lowest| {
        let arguments = [source.0 as usize, libc::F_DUPFD_CLOEXEC as usize, lowest];
        // SAFETY: the request takes no pointer.
        unsafe { syscall(libc::SYS_fcntl, arguments) }.ok()
    };
    let held = Held {
        pattern,
        descriptor: Descriptor(LOWEST.into_iter().find_map(copy)? as c_int),
        identity: status.identity,
        is_outside_root,
    };
    HELD.store(Box::into_raw(Box::write(room, held)), SeqCst);
    // SAFETY: the descriptor was just found to be ours.
    unsafe { syscall(libc::SYS_close, [earlier?.descriptor.0 as usize]) }
        .ok()
        .map(drop)
}

const TOO_LONG: Errno = Errno(libc::ENAMETOOLONG);

/// What a pattern stands for in a process.
pub fn path(mut pattern: &[u8], process: libc::pid_t) -> Result<Path, Errno> {
    let (mut path, mut id) = (Path::new(), ArrayString::<16>::new());
    let _ = write!(id, "{process}");
    while !pattern.is_empty() {
        let piece;
        (piece, pattern) = match pattern {
            [b'%', b'p', rest @ ..] => (id.as_bytes(), rest),
            [b'%', b'%', rest @ ..] => (&b"%"[..], rest),
            _ => pattern.split_at(1),
        };
        path.try_extend_from_slice(piece).map_err(|_| TOO_LONG)?;
    }
    Ok(path)
}

fn open(pattern: &[u8]) -> Result<File, Errno> {
    let mut path = path(pattern, tasks::process_id())?;
    path.try_push(0).map_err(|_| TOO_LONG)?;
    File::append(CStr::from_bytes_until_nul(&path).map_err(|_| TOO_LONG)?)
}

/// `strerror` is not signal-safe.
pub fn reason(Errno(code): Errno) -> impl Display {
    fmt::from_fn(move |out| match code {
        libc::ENOENT | libc::ENOTDIR => out.write_str("no such folder"),
        libc::EACCES | libc::EPERM | libc::EROFS => out.write_str("permission denied"),
        libc::EISDIR => out.write_str("it is a folder"),
        libc::EMFILE | libc::ENFILE => out.write_str("no free file descriptor"),
        libc::ENOSPC | libc::EDQUOT | libc::EFBIG => out.write_str("no room"),
        libc::ENXIO | libc::EPIPE | libc::ETIMEDOUT => out.write_str("nothing reads it"),
        _ => write!(out, "error {code}"),
    })
}
