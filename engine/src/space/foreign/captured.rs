//! A live process at one moment: its threads' registers, and the pages that have been read of it.

use super::process::ProcessMemory;
use super::threads::{Status, Stopped, Thread, threads};
use super::{Bytes, Mappings, Memory, Root, proc};
use crate::error::Error;
use crate::space::generated::Owner;
use crate::sys::syscall::Errno;
use crate::sys::{HashTrie, hash_of};
use alloc::vec::Vec;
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
        let mut threads = Vec::new();
        threads
            .try_reserve_exact(stopped.len())
            .map_err(|_| Error::OutOfMemory)?;
        threads.extend(
            stopped
                .iter()
                .filter_map(|it| Some((it.id(), Status::of_stopped(it.id()).ok()?))),
        );
        // The leader may have exited, and then has neither memory nor mappings.
        let (id, status) = threads.first().ok_or(Error::NoProcess)?;
        let mut mappings = Mappings::new(status.processor(), root);
        mappings.add_listed(&proc::read_maps(*id).map_err(error_of)?)?;
        mappings.generated.files.follow(&|| Owner::of(pid, None))?;
        let process = Self {
            memory: ProcessMemory(*id),
            threads,
            blocks: HashTrie::new(),
        };
        visit(&process, &mappings);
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

/// Threads may start others until they are stopped, so the list is read until it has no new one.
fn stop_all(pid: pid_t) -> Result<Vec<Stopped>, Error> {
    let (mut stopped, mut tried, mut refusal) = (Vec::new(), Vec::new(), Error::NoProcess);
    loop {
        let mut new = threads(pid).map_err(error_of)?;
        new.retain(|id| tried.binary_search(id).is_err());
        if new.is_empty() {
            return if stopped.is_empty() {
                Err(refusal)
            } else {
                Ok(stopped)
            };
        }
        (stopped
            .try_reserve(new.len())
            .and(tried.try_reserve(new.len())))
        .map_err(|_| Error::OutOfMemory)?;
        for &id in &new {
            match Stopped::new(id) {
                Ok(thread) => stopped.push(thread),
                Err(Errno(libc::ESRCH)) => {}
                // A leader that has exited refuses too, while its other threads do not.
                Err(errno) => refusal = error_of(errno),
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
