//! Gets hold of what a report needs, just before `setuid` or `chroot` puts it out of reach.
//!
//! It keeps no descriptor of a folder, which would lead out of the new root. All of it is
//! async-signal-safe, since those calls often follow a `fork`.

use super::{imports, report_file};
use crate::report::settings::Destination;
use crate::space::foreign::parse_mapping;
use crate::space::{Module, local};
use crate::symbols::verbatim::has_lines;
use crate::sys::side_stack::{self, attempt};
use crate::sys::syscall::syscall;
use crate::sys::{Stamp, tasks};
use alloc::ffi::CString;
use alloc::vec::Vec;
use arrayvec::ArrayVec;
use core::sync::atomic::{AtomicU32, Ordering::SeqCst};
use libc::uid_t;

const SEARCH: u16 = 1;
const WRITE: u16 = 2;
const READ: u16 = 4;

/// `user` is to become the effective one.
#[inline(never)]
pub fn before_setuid(user: uid_t) {
    /// The process and the user that were last prepared for. Some servers switch for each request.
    static LAST: [AtomicU32; 2] = [const { AtomicU32::new(0) }; _];
    // SAFETY: the call has no arguments.
    if [0, uid_t::MAX, unsafe { libc::geteuid() }].contains(&user) {
        return;
    }
    let now = [tasks::process_id() as u32, user];
    if [0, 1].map(|at| LAST[at].swap(now[at], SeqCst)) != now {
        prepare(Some(user));
    }
}

#[inline(never)]
pub fn before_chroot() {
    prepare(None);
}

/// Without a user, no path will lead where it does now.
fn prepare(user: Option<uid_t>) {
    let will_allow = |path: &[u8], access| user.is_some_and(|user| allows(path, user, access));
    side_stack::run(|| {
        if let Some(Destination::File(pattern)) = super::settings().map(|it| &it.destination)
            && let Ok(path) = report_file::path(pattern, tasks::process_id())
        {
            let folder = crate::elf::search::split(&path).0;
            let can_create = || status(&path).is_none() && will_allow(folder, WRITE | SEARCH);
            if !will_allow(&path, WRITE) && !can_create() {
                report_file::hold(pattern, user.is_none());
            }
        }
        let modules = modules();
        let lost = modules
            .iter()
            .filter(|it| !will_allow(it.path().to_bytes(), READ));
        // Mapped files count against the limit of `mlockall`, or are made resident by it.
        let mut room =
            (modules.iter().any(|it| imports::has(it, c"mlockall"))).then_some(512 << 10);
        for module in lost {
            attempt(|| map_files(module, &mut room));
        }
    });
}

/// Mappings outlast the access to their files, and take no descriptor. Where there is only so much
/// `room`, it is for modules' own files.
fn map_files(module: &Module, room: &mut Option<u64>) -> Option<()> {
    match room {
        Some(room) => {
            *room = room.checked_sub(Stamp::of(module.path()).ok()?.size())?;
            module.own_file().ok().map(drop)
        }
        // That finds the file that dwz has moved shared entries to, as well.
        None => module
            .symbol_file()
            .ok()
            .and(has_lines(module).then_some(())),
    }
}

/// The program first. The loader's own list is behind a lock, which a `fork` may have left taken.
fn modules() -> Vec<&'static Module> {
    let mut code = ArrayVec::<u64, 4096>::new();
    let note = &mut |line: &[u8]| {
        let mapped = parse_mapping(line).filter(|it| it.executable == Some(true) && it.inode != 0);
        mapped.is_some_and(|it| code.try_push(it.extent.address).is_err())
    };
    let _ = tasks::find_line(
        tasks::own_maps(),
        &mut [0; 2 * libc::PATH_MAX as usize],
        note,
    );
    let first = local::startup_modules().unwrap_or_default();
    let later = code
        .into_iter()
        .filter(|&address| !first.iter().any(|it| it.owns(address)));
    first
        .iter()
        .chain(later.filter_map(local::module))
        .collect()
}

/// Whether the modes of a file and of the folders above it are sure to give a user that access.
fn allows(path: &[u8], user: uid_t, access: u16) -> bool {
    // SAFETY: the call has no arguments.
    let own_group = unsafe { libc::getegid() };
    let gives = |path: &[u8], access: u16| {
        status(path).is_some_and(|(owner, group, mode)| {
            let bits = match (owner == user, group == own_group) {
                (true, _) => mode >> 6,
                // The group may yet change too.
                (_, true) if own_group != 0 => mode >> 3,
                _ => mode,
            };
            bits & access == access
        })
    };
    let mut slashes = (0..path.len()).filter(|&at| path[at] == b'/');
    path.starts_with(b"/") && slashes.all(|at| gives(&path[..=at], SEARCH)) && gives(path, access)
}

/// A file's owner, group and mode.
fn status(path: &[u8]) -> Option<(uid_t, libc::gid_t, u16)> {
    const MODE_AND_OWNERS: usize = 0x1a;
    let (path, mut words) = (CString::new(path).ok()?, [0u32; 64]);
    let (name, into) = (path.as_ptr().addr(), words.as_mut_ptr() as usize);
    // SAFETY: the path is terminated, and the buffer has the 256 bytes of a `struct statx`.
    unsafe {
        syscall(
            libc::SYS_statx,
            [libc::AT_FDCWD as usize, name, 0, MODE_AND_OWNERS, into],
        )
    }
    .ok()?;
    let [first, second, ..] = words[7].to_ne_bytes();
    Some((words[5], words[6], u16::from_ne_bytes([first, second])))
}
