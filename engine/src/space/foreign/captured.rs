//! A live process at one moment: its threads' registers, and the pages that have been read of it.

use super::process::ProcessMemory;
use super::threads::{Status, Stopped, Thread, is_in_deep_sleep, threads};
use super::{Bytes, Mappings, Memory, Root, proc};
use crate::arch::{Arch, Host};
use crate::error::Error;
use crate::space::generated::Owner;
use crate::sys::syscall::Errno;
use crate::sys::{HashTrie, clock, hash_of};
use alloc::vec::Vec;
use core::time::Duration;
use libc::pid_t;

/// A page or a part of one on every processor, so a block can be read whole or not at all.
const BLOCK: usize = 4096;

/// Each block is read once, and then stays as it was.
pub struct Captured {
    memory: ProcessMemory,
    threads: Vec<(pid_t, Status)>,
    blocks: HashTrie<(u64, Vec<u8>), 64>,
}

impl Captured {
    /// Stops every thread, lets `visit` read what it needs, and lets them go on.
    pub fn take(
        pid: pid_t,
        root: Root,
        visit: impl FnOnce(&Self, &Mappings),
    ) -> Result<(Self, Mappings), Error> {
        let stopped = stop_all(pid)?;
        let ids = &mut stopped.iter().map(Stopped::id);
        let (process, mappings) = Self::of_stopped(Some(pid), ids, root)?;
        visit(&process, &mappings);
        Ok((process, mappings))
    }

    /// The calling thread must have stopped these threads. Without `pid`, there must be one.
    pub fn of_stopped(
        pid: Option<pid_t>,
        ids: &mut dyn ExactSizeIterator<Item = pid_t>,
        root: Root,
    ) -> Result<(Self, Mappings), Error> {
        let (mut threads, is_asleep) = (Vec::new(), ids.len() == 0);
        (threads.try_reserve_exact(ids.len())).map_err(|_| Error::OutOfMemory)?;
        threads.extend(ids.filter_map(|id| Some((id, Status::of_stopped(id).ok()?))));
        // The leader may have exited, and then has neither memory nor mappings.
        let first = threads
            .first()
            .map(|(id, status)| (*id, status.processor()));
        let sleeper = pid.filter(|_| is_asleep).map(|pid| (pid, Host::PROCESSOR));
        let (id, processor) = first.or(sleeper).ok_or(Error::NoProcess)?;
        let mut mappings = Mappings::new(processor, root);
        mappings.add_listed(&proc::read_maps(id).map_err(error_of)?)?;
        let owner = || Owner::of(pid.or_else(|| proc::process_of(id))?, None);
        mappings.generated.files.follow(&owner)?;
        let process = Self {
            memory: ProcessMemory(id),
            threads,
            blocks: HashTrie::new(),
        };
        Ok((process, mappings))
    }

    pub fn thread_count(&self) -> usize {
        self.threads.len()
    }

    pub fn thread(&self, index: usize) -> Option<Thread<'_>> {
        self.threads
            .get(index)
            .map(|(id, status)| status.thread(*id))
    }
}

/// The threads that stay in uninterruptible sleep, in rising order. To wait for one of them would
/// hold all others up, maybe for good.
fn sleepers(pid: pid_t) -> Result<Vec<pid_t>, Error> {
    const PATIENCE: Duration = Duration::from_millis(500);
    let mut ids = threads(pid).map_err(error_of)?;
    clock::wait_until(PATIENCE, || {
        ids.retain(|&id| is_in_deep_sleep(id));
        ids.is_empty()
    });
    ids.sort_unstable();
    Ok(ids)
}

/// Threads may start others until they are stopped, so the list is read until it has no new one.
fn stop_all(pid: pid_t) -> Result<Vec<Stopped>, Error> {
    let (mut stopped, mut stopping, mut tried) = (Vec::new(), Vec::new(), sleepers(pid)?);
    let mut refusal = tried.is_empty().then_some(Error::NoProcess);
    loop {
        let mut new = threads(pid).map_err(error_of)?;
        new.retain(|id| tried.binary_search(id).is_err());
        if new.is_empty() {
            return refusal
                .filter(|_| stopped.is_empty())
                .map_or(Ok(stopped), Err);
        }
        (stopped.try_reserve(new.len()))
            .and(stopping.try_reserve(new.len()))
            .and(tried.try_reserve(new.len()))
            .map_err(|_| Error::OutOfMemory)?;
        // Each takes a turn on a processor to stop, so all are asked before one is waited for. The
        // leader goes alone: should it be exiting, a wait for it lasts while others are traced.
        for group in new.chunk_by(|&a, &b| a != pid && b != pid) {
            stopping.extend(group.iter().map(|&id| Stopped::interrupt(id)));
            for outcome in stopping.drain(..) {
                match outcome.and_then(Stopped::wait) {
                    Ok(thread) => stopped.push(thread),
                    Err(Errno(libc::ESRCH)) => {}
                    // A leader that has exited refuses too, while its other threads do not.
                    Err(errno) => refusal = Some(error_of(errno)),
                }
            }
        }
        tried.extend(new);
        tried.sort_unstable();
    }
}

fn error_of(Errno(code): Errno) -> Error {
    match code {
        libc::ENOENT | libc::ESRCH => Error::NoProcess,
        libc::ENOMEM | libc::EMFILE | libc::ENFILE => Error::OutOfMemory,
        _ => Error::Permission,
    }
}

impl Memory for Captured {
    fn read(&self, address: u64, into: &mut [u8]) -> usize {
        // No walk reads so much at once. These are files that only the process still has.
        if into.len() > BLOCK {
            return self.memory.read(address, into);
        }
        super::read_in_pieces(self, address, into)
    }

    fn bytes_around(&self, address: u64) -> Option<Bytes<'_>> {
        let address = address & !(BLOCK as u64 - 1);
        let hash = hash_of(address);
        let (_, bytes) = self
            .blocks
            .find(hash, |(start, _)| *start == address)
            .or_else(|| {
                let mut bytes = Vec::new();
                bytes.try_reserve_exact(BLOCK).ok()?;
                bytes.resize(BLOCK, 0);
                (self.memory.read(address, &mut bytes) == BLOCK).then_some(())?;
                self.blocks
                    .insert(hash, (address, bytes), |a, b| a.0 == b.0)
            })?;
        Some(Bytes { address, bytes })
    }

    fn pid(&self) -> Option<pid_t> {
        self.memory.pid()
    }
}
