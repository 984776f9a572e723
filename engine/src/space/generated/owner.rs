//! The process that a perf map or a jitdump must belong to. Anyone may write to `/tmp`, and what a
//! process leaves there outlasts it.

use crate::sys::syscall::auxiliary;
use crate::sys::{File, Stamp, clock, tasks};
use alloc::ffi::CString;
use alloc::format;
use alloc::string::String;
use alloc::vec::Vec;
use core::time::Duration;
use libc::pid_t;

/// The clocks of files and of processes move in steps of up to 10 ms.
const COARSENESS: Duration = Duration::from_millis(20);
/// How far off a client may be, when it says when a process started.
const LEEWAY: Duration = Duration::from_secs(1);

/// Making and asking one allocates, and takes a side stack.
pub struct Owner {
    pid: pid_t,
    /// The id by which it knows itself, in a container.
    pub(super) own_pid: pid_t,
    user: Option<u32>,
    /// Since 1970.
    started: Option<Duration>,
    /// Its folder in `/proc`, and its start in ticks, if it was there to be asked.
    live: Option<(String, u64)>,
    has_own_tmp: bool,
}

/// Why a file is not the process's.
#[derive(Clone, Copy, PartialEq)]
pub enum Objection {
    OtherUser,
    Earlier,
    Later,
    UnknownStart,
}

fn read<'a>(folder: &str, file: &str, buffer: &'a mut [u8]) -> Option<&'a [u8]> {
    let path = CString::new(format!("{folder}/{file}")).ok()?;
    let length = File::open(&path).ok()?.read(buffer).ok()?;
    buffer.get(..length)
}

/// The numbers in a line of `status`.
fn status(folder: &str, name: &str) -> Option<Vec<u32>> {
    let mut buffer = [0; 16 << 10];
    let mut lines = read(folder, "status", &mut buffer)?.split(|&byte| byte == b'\n');
    let line = str::from_utf8(lines.find_map(|line| line.strip_prefix(name.as_bytes()))?).ok()?;
    (line.split_ascii_whitespace().map(|it| it.parse().ok())).collect()
}

fn effective_user(folder: &str) -> Option<u32> {
    status(folder, "Uid:")?.get(1).copied()
}

fn start_ticks(folder: &str) -> Option<u64> {
    let mut buffer = [0; 2048];
    // The fields follow the program's name, which may hold any byte.
    let mut parts = read(folder, "stat", &mut buffer)?.rsplit(|&byte| byte == b')');
    let mut fields = str::from_utf8(parts.next()?).ok()?.split_ascii_whitespace();
    fields.nth(19)?.parse().ok()
}

impl Owner {
    pub(super) fn this() -> Self {
        let pid = tasks::process_id();
        Self::running(pid, "/proc/self".into()).unwrap_or(Self::past(pid, None, None))
    }

    /// The process that has this id, or that had it at `started`. `None` if neither can be told.
    pub fn of(pid: pid_t, started: Option<Duration>) -> Option<Self> {
        let is_it = |now: &Self| started.is_none_or(|then| now.started <= then.checked_add(LEEWAY));
        let Some(mut owner) = Self::running(pid, format!("/proc/{pid}")).filter(is_it) else {
            return Some(Self::past(
                pid,
                effective_user("/proc/self"),
                Some(started?),
            ));
        };
        let (folder, _) = owner.live.as_ref()?;
        let inner = status(folder, "NStgid:").and_then(|ids| ids.last().copied());
        owner.own_pid = inner.map_or(pid, u32::cast_signed);
        let tmp = CString::new(format!("{folder}/root/tmp")).ok()?;
        owner.has_own_tmp = match (Stamp::of(&tmp), Stamp::of(c"/tmp")) {
            (Ok(its), Ok(ours)) => !its.is_of_same_file(&ours),
            _ => owner.own_pid != pid,
        };
        Some(owner)
    }

    pub fn past(pid: pid_t, user: Option<u32>, started: Option<Duration>) -> Self {
        Self {
            pid,
            own_pid: pid,
            user,
            started,
            live: None,
            has_own_tmp: false,
        }
    }

    fn running(pid: pid_t, folder: String) -> Option<Self> {
        let ticks = start_ticks(&folder)?;
        let hertz = auxiliary(libc::AT_CLKTCK).try_into().ok()?;
        let since_boot = Duration::from_secs(ticks).checked_div(hertz)?;
        let (user, started) = (
            effective_user(&folder),
            clock::boot_time().checked_add(since_boot),
        );
        Some(Self {
            live: Some((folder, ticks)),
            ..Self::past(pid, user, started)
        })
    }

    /// Its id, if it ran on this machine when it was asked for.
    pub(super) fn live_pid(&self) -> Option<pid_t> {
        self.live.as_ref().map(|_| self.pid)
    }

    /// Where a file may be that the process has at `path`. `root` stands for its `/`, unless empty.
    pub(super) fn places(&self, root: &[u8], path: &[u8]) -> Vec<Vec<u8>> {
        let inside = (self.live.as_ref()).map(|(folder, _)| [folder.as_bytes(), b"/root", path]);
        let is_ours = !self.has_own_tmp && path.starts_with(b"/tmp/");
        let inside = inside.filter(|_| !is_ours).map(|parts| parts.concat());
        let is_hidden = self.has_own_tmp && root.is_empty() && path.starts_with(b"/tmp/");
        let outside = (!is_hidden).then(|| [root, path].concat());
        inside.into_iter().chain(outside).collect()
    }

    /// Where the file may be that the process names by its id. Tools copy such files out of containers.
    pub(super) fn places_by_id(&self, root: &[u8], stem: &str, ending: &str) -> Vec<Vec<u8>> {
        let path = |pid| format!("/tmp/{stem}-{pid}.{ending}").into_bytes();
        let mut places = self.places(root, &path(self.own_pid));
        places.extend((self.pid != self.own_pid).then(|| path(self.pid)));
        places
    }

    pub(super) fn objection(&self, file: &Stamp) -> Option<Objection> {
        let folder = self.live.as_ref().map(|(folder, _)| folder);
        let is_replaced = |(folder, ticks): &(String, u64)| {
            self.pid != tasks::process_id() && start_ticks(folder).is_some_and(|now| now != *ticks)
        };
        let user = Some(file.owner());
        if self.live.as_ref().is_some_and(is_replaced) {
            Some(Objection::Later)
        } else if self.user.is_none() && self.started.is_none() {
            Some(Objection::UnknownStart)
        } else if ![Some(0), self.user].contains(&user)
            // It may have become another user since.
            && folder.and_then(|folder| effective_user(folder)) != user
        {
            Some(Objection::OtherUser)
        } else {
            let written = file.modified().saturating_add(COARSENESS);
            (self.started > Some(written)).then_some(Objection::Earlier)
        }
    }
}
