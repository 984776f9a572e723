//! A process's jitdump and perf map: where they are, and what they say of an address.

use super::feed::{Feed, Format};
use super::pace::Pace;
use super::renewed::Renewed;
use super::table::Table;
use super::timeline::Listed;
use super::{Demangler, Described, Moment, Owner, Subject, jitdump, perf_map};
use crate::arch::{Arch, Host, Processor};
use crate::elf::{Extent, Fault};
use crate::space::CopiedFde;
use crate::space::foreign::{parse_mapping, read_own_maps};
use crate::sys::{HashTrie, Stamp, hash_of, side_stack, tasks};
use alloc::ffi::CString;
use alloc::sync::Arc;
use alloc::vec;
use alloc::vec::Vec;
use core::ffi::CStr;
use core::sync::atomic::Ordering::{Acquire, Release};

/// How often one function may have been moved.
const MOST_MOVES: usize = 1024;

pub struct Files {
    state: Renewed<State>,
    /// For misses and for hits, so that a run of the one does not delay news for the other.
    paces: [Pace; 2],
    /// For the search of this process's mappings for a jitdump.
    survey: Pace,
    trampolines: HashTrie<(Extent, Table)>,
}

#[derive(Clone)]
struct State {
    owner: Option<Arc<Owner>>,
    /// The jitdumps that the process has mapped, by its own paths.
    mapped: Vec<Vec<u8>>,
    /// By [`Format`], which is the order of trust. Each has the path that a client gave, if any.
    feeds: [(Feed, Option<Vec<u8>>); 2],
}

impl Default for State {
    fn default() -> Self {
        Self {
            owner: None,
            mapped: Vec::new(),
            feeds: [Format::Jitdump, Format::PerfMap].map(|format| (Feed::new(format), None)),
        }
    }
}

fn processor_of(subject: Subject) -> Processor {
    (subject.0).map_or(Host::PROCESSOR, |target| target.mappings.processor())
}

impl State {
    fn set_owner(&mut self, owner: Owner) {
        let is_other = (self.owner.as_ref()).is_some_and(|old| old.own_pid != owner.own_pid);
        for (feed, given) in self.feeds.iter_mut().filter(|_| is_other) {
            (feed.is_inherited, feed.problem, *given) = (true, None, None);
        }
        self.feeds
            .iter_mut()
            .for_each(|(feed, _)| feed.judge_again());
        self.owner = Some(Arc::new(owner));
    }

    fn note_mapping(&mut self, path: &[u8]) {
        self.mapped.retain(|known| known != path);
        self.mapped.push(path.into());
    }

    fn own_jitdump(&self) -> Option<&Vec<u8>> {
        let pid = self.owner.as_ref()?.own_pid;
        (self.mapped.iter()).rfind(|path| jitdump::process_of(path) == Some(pid))
    }

    fn places(&self, format: Format, root: &[u8]) -> Vec<Vec<u8>> {
        // A child that has no jitdump of its own writes to its parent's.
        let mapped = self.own_jitdump().or(self.mapped.last());
        match (format, mapped, &self.owner) {
            (Format::Jitdump, Some(path), Some(owner)) => owner.places(root, path),
            (Format::Jitdump, Some(path), None) => vec![[root, path].concat()],
            (Format::Jitdump, None, Some(owner)) => owner.places_by_id(root, "jit", "dump"),
            (Format::PerfMap, _, Some(owner)) => owner.places_by_id(root, "perf", "map"),
            (_, _, None) => Vec::new(),
        }
    }

    /// This process may have forked, or mapped a jitdump.
    fn look_at_this_process(&mut self, survey: &Pace, is_hit: bool) {
        let pid = tasks::process_id();
        let is_new = self.owner.as_ref().is_none_or(|it| it.own_pid != pid);
        // For lack of a descriptor, it may not have been found in `/proc`.
        let is_unknown = self
            .owner
            .as_ref()
            .is_some_and(|it| it.live_pid().is_none());
        if is_new || is_unknown {
            self.set_owner(Owner::this());
        }
        if self.own_jitdump().is_none() && (is_new || !is_hit && survey.allows()) {
            let maps = read_own_maps();
            let mappings = maps.split(|&byte| byte == b'\n').filter_map(parse_mapping);
            for mapped in mappings.filter(|mapped| jitdump::is_jitdump(mapped.path)) {
                self.note_mapping(mapped.path);
            }
        }
    }

    /// Returns whether anything was read.
    fn catch_up(&mut self, subject: Subject) -> bool {
        let root = (subject.0).map_or(&[][..], |target| target.mappings.root().folder());
        let mut has_news = false;
        for format in [Format::Jitdump, Format::PerfMap] {
            let given = self.feeds[format as usize].1.clone();
            let owner = self.owner.as_deref().filter(|_| given.is_none());
            let places = given.map_or_else(|| self.places(format, root), |path| vec![path]);
            let mut paths = places.into_iter().flat_map(CString::new);
            if let Some((stamp, path)) = paths.find_map(|path| Some((Stamp::of(&path).ok()?, path)))
            {
                let (feed, _) = &mut self.feeds[format as usize];
                has_news |= feed.catch_up(&path, stamp, owner, processor_of(subject));
            }
        }
        has_news
    }

    /// The function at `address`, as it was listed, and the address that corresponds there.
    fn find(&self, subject: Subject, address: u64) -> Option<(Listed<'_>, u64)> {
        let moment = subject.0.map_or(Moment::LATEST, |target| target.moment);
        self.feeds.iter().find_map(|(feed, _)| {
            let (mut address, mut time) = (address, moment.nanoseconds());
            for _ in 0..MOST_MOVES {
                let found = feed.timeline.find(address, time)?;
                let Some((old, when)) =
                    (found.details).and_then(|it| Some((it.moved_from?, it.time)))
                else {
                    return (found.name_length() > 0).then_some((found, address));
                };
                (address, time) = (old.wrapping_add(address - found.code.address), when - 1);
            }
            None
        })
    }

    fn describe<'a>(
        &self,
        subject: Subject<'a>,
        address: u64,
        demangle: Demangler,
    ) -> Result<Described<'a>, Option<&'a CStr>> {
        let Some((function, listed_address)) = self.find(subject, address) else {
            let problem = self
                .feeds
                .iter()
                .find_map(|(feed, _)| feed.problem.as_ref());
            return Err(problem.and_then(|problem| subject.keep(problem)));
        };
        let (raw_name, name) = names(subject, &function, demangle).ok_or(None)?;
        let offset = listed_address - function.code.address;
        let has_lost_lines = function.details.is_some_and(|it| it.has_lost_lines);
        Ok(Described {
            code: Extent {
                address: address.wrapping_sub(offset),
                size: function.code.size,
            },
            raw_name,
            name,
            line: (function.details).and_then(|details| subject.line(&details.lines, offset)),
            problem: has_lost_lines.then_some(c"a function's lines in the jitdump are corrupt"),
        })
    }
}

/// The session's copies of a function's symbol and of its readable name.
fn names<'a>(
    subject: Subject<'a>,
    function: &Listed,
    demangle: Demangler,
) -> Option<(&'a CStr, &'a CStr)> {
    let mut kept = function.kept().load(Acquire).cast_const();
    if kept.is_null() {
        kept = keep_names(subject, function.name(), demangle)?.as_ptr();
        function.kept().store(kept.cast_mut(), Release);
    }
    // SAFETY: the strings were made above, in the session of every space that has this function.
    unsafe {
        let raw = core::slice::from_raw_parts(kept, function.name_length() + 1);
        let name = CStr::from_bytes_with_nul_unchecked(raw);
        let readable = may_be_mangled(raw).then(|| CStr::from_ptr(kept.add(raw.len()).cast()));
        Some((name, readable.unwrap_or(name)))
    }
}

fn may_be_mangled(name: &[u8]) -> bool {
    matches!(name, [b'_', b'Z' | b'R', ..])
}

/// The terminated name, and after it the readable one if it [`may_be_mangled`].
#[cold]
fn keep_names<'a>(subject: Subject<'a>, name: &[u8], demangle: Demangler) -> Option<&'a [u8]> {
    let readable = match may_be_mangled(name) {
        true => Some(side_stack::run(|| demangle(name))?),
        false => None,
    };
    let readable = (readable.as_ref()).map(|readable| readable.as_deref().unwrap_or(name));
    let (names, mut text) = ([name].into_iter().chain(readable), Vec::new());
    (text.try_reserve_exact(names.clone().map(|it| it.len() + 1).sum())).ok()?;
    for name in names {
        text.extend_from_slice(name);
        text.push(0);
    }
    subject.session().keep(&text)
}

/// Those that change what is followed return false if memory is exhausted.
impl Files {
    pub(super) const fn new() -> Self {
        Self {
            state: Renewed::new(),
            paces: [const { Pace::brisk() }; _],
            survey: Pace::slow(),
            trampolines: HashTrie::new(),
        }
    }

    fn change(&self, change: &mut dyn FnMut(&mut State)) -> bool {
        self.doubt();
        self.state.renew(change)
    }

    /// Follows the files of the process that `find` gives on a side stack. Returns whether it gave one.
    pub fn follow(&self, find: &dyn Fn() -> Option<Owner>) -> Result<bool, Fault> {
        let mut is_found = false;
        let is_done = self.change(&mut |state| {
            is_found = find().map(|it| state.set_owner(it)).is_some();
        });
        is_done.then_some(is_found).ok_or(Fault::Exhausted)
    }

    /// Follows the file at `path`, whoever owns it.
    pub fn set_path(&self, format: Format, path: &[u8]) -> bool {
        self.change(&mut |state| {
            state.feeds[format as usize] = (Feed::new(format), Some(path.into()))
        })
    }

    pub fn note_mapping(&self, path: &[u8]) -> bool {
        !jitdump::is_jitdump(path) || self.change(&mut |state| state.note_mapping(path))
    }

    /// Takes on all that `parent` has published by now.
    pub fn inherit(&self, parent: Subject) -> bool {
        let files = &parent.generated().files;
        if !files.is_followed(parent) {
            return true;
        }
        files.state.renew(&mut |state| _ = state.catch_up(parent));
        self.state.renew(&mut |state| {
            *state = (files.state.read(|it| Some(it.clone()))).unwrap_or_default()
        })
    }

    pub(super) fn doubt(&self) {
        (self.paces.iter().chain([&self.survey])).for_each(Pace::allow_one);
    }

    /// The id of the process, if it ran on this machine when it was asked for.
    pub(super) fn live_pid(&self) -> Option<libc::pid_t> {
        self.state.read(|state| state.owner.as_ref()?.live_pid())
    }

    /// Whether the time of a sample can make a difference.
    #[inline]
    pub fn has_jitdump(&self) -> bool {
        let has_one = |state: &State| {
            let (feed, given) = &state.feeds[Format::Jitdump as usize];
            (!state.mapped.is_empty() || given.is_some() || feed.has_file()).then_some(())
        };
        self.state.read(has_one).is_some()
    }

    fn is_followed(&self, subject: Subject) -> bool {
        subject.0.is_none() || self.state.read(|_| Some(())).is_some()
    }

    /// Looks for news if it is time to. Returns whether a lookup should be made again.
    fn check(&self, subject: Subject, is_hit: bool) -> bool {
        let pace = &self.paces[usize::from(is_hit)];
        if !is_hit && !self.is_followed(subject) {
            return false;
        }
        if pace.allows() {
            self.state.renew(&mut |state| {
                if subject.0.is_none() {
                    state.look_at_this_process(&self.survey, is_hit);
                }
                if state.catch_up(subject) {
                    pace.refund();
                }
            });
            return true;
        }
        !is_hit && self.state.await_news()
    }

    /// Fails with the problem that may be to blame.
    pub(super) fn describe<'a>(
        &self,
        subject: Subject<'a>,
        address: u64,
        demangle: Demangler,
    ) -> Result<Described<'a>, Option<&'a CStr>> {
        let mut has_checked = false;
        loop {
            let found = (self.state).read(|state| Some(state.describe(subject, address, demangle)));
            let found = found.unwrap_or(Err(None));
            if core::mem::replace(&mut has_checked, true) || !self.check(subject, found.is_ok()) {
                return found;
            }
        }
    }

    /// `None` if no function is listed at `address`.
    pub(super) fn fde(
        &self,
        subject: Subject,
        address: u64,
        mut may_read: bool,
    ) -> Option<Option<Arc<CopiedFde>>> {
        loop {
            let found = self.state.read(|state| {
                let (function, listed_address) = state.find(subject, address)?;
                let own = function.details.filter(|_| listed_address == address);
                Some(own.and_then(|it| it.table.at(address)).or_else(|| {
                    (subject.0.is_some()
                        && perf_map::is_python_trampoline(&function, processor_of(subject)))
                    .then(|| self.trampoline(function.code)?.at(address))?
                }))
            });
            if !core::mem::take(&mut may_read) || !self.check(subject, found.is_some()) {
                return found;
            }
        }
    }

    fn trampoline(&self, code: Extent) -> Option<&Table> {
        let (all, hash) = (&self.trampolines, hash_of(code.address));
        let add = || {
            let table = perf_map::python_trampoline_table(code);
            all.insert(hash, (code, table), |a, b| a.0 == b.0)
        };
        let found = all.find(hash, |known| known.0 == code);
        Some(&found.or_else(|| side_stack::run(add)?)?.1)
    }
}
