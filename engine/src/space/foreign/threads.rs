//! The threads of a live process.

use super::proc::open;
use crate::arch::{Arch, Host, Processor, Registers, with_arch};
use crate::sys::syscall::{Errno, syscall};
use crate::sys::{ptrace, tasks};
use alloc::vec::Vec;
use arrayvec::ArrayVec;
use core::ffi::c_int;
use libc::pid_t;

/// The ids of a process's threads, its leader first.
pub fn threads(pid: pid_t) -> Result<Vec<pid_t>, Errno> {
    tasks::list_in(&open(pid, "task")?)
}

/// Whether a thread is in uninterruptible sleep, in which it does not stop.
pub(super) fn is_in_deep_sleep(thread: pid_t) -> bool {
    let mut start = [0; 128];
    let length = open(thread, "stat").and_then(|file| file.read(&mut start));
    // The state follows the name, which may hold any byte.
    let rest = start[..length.unwrap_or(0)]
        .rsplit(|&byte| byte == b')')
        .next();
    rest.is_some_and(|rest| rest.starts_with(b" D"))
}

/// A thread of a core file or of a live process.
pub struct Thread<'a> {
    pub id: i32,
    pub signal: i32,
    /// Its `elf_gregset_t`.
    pub(super) status_registers: &'a [u8],
    pub(super) vector_length: Option<u64>,
}

impl Thread<'_> {
    /// `A` must be its processor.
    pub fn registers<A: Arch>(&self) -> Registers<A> {
        let mut registers = Registers::of_status(self.status_registers);
        if let Some(length) = A::VECTOR_LENGTH {
            registers.set(length.slot, self.vector_length);
        }
        registers
    }
}

/// The registers of a live thread, as ptrace gives them.
pub struct Status {
    processor: Processor,
    words: ArrayVec<u8, 1024>,
    vector_length: Option<u64>,
}

impl Status {
    /// The calling thread must have stopped it. It may be running a 32-bit program.
    pub fn of_stopped(thread: pid_t) -> Result<Self, Errno> {
        const UNKNOWN: Errno = Errno(libc::EINVAL);
        let mut buffer = [0; _];
        let words: ArrayVec<_, _> = ptrace::general_registers(thread, &mut buffer)?
            .try_into()
            .map_err(|_| UNKNOWN)?;
        let size = |processor| {
            with_arch!(processor, |A| A::STATUS_REGISTERS.len()
                * usize::from(A::WORD))
        };
        let mut processors = [Host::PROCESSOR, Host::PROCESSOR.narrow()].into_iter();
        let processor = processors
            .find(|&it| size(it) == Some(words.len()))
            .ok_or(UNKNOWN)?;
        let vector_length = with_arch!(processor, |A| A::VECTOR_LENGTH)
            .flatten()
            .and_then(|length| {
                length.register_sets.iter().rev().find_map(|&kind| {
                    let header = &mut buffer[..48];
                    (length.in_register_set)(kind, ptrace::register_set(thread, kind, header).ok()?)
                })
            });
        Ok(Self {
            processor,
            words,
            vector_length,
        })
    }

    pub fn processor(&self) -> Processor {
        self.processor
    }

    pub fn thread(&self, id: pid_t) -> Thread<'_> {
        Thread {
            id,
            signal: 0,
            status_registers: &self.words,
            vector_length: self.vector_length,
        }
    }
}

/// A thread that we have attached to and stopped. When this is dropped, which the same thread of
/// ours must do, it goes on as it was: running, stopped by job control, or about to get a signal.
pub struct Stopped {
    thread: pid_t,
    signal: c_int,
}

impl Stopped {
    pub fn new(thread: pid_t) -> Result<Self, Errno> {
        Self::interrupt(thread)?.wait()
    }

    /// Must be followed by [`Self::wait`].
    pub(super) fn interrupt(thread: pid_t) -> Result<Self, Errno> {
        // SAFETY: these requests take no pointer.
        let ask = |request| unsafe { syscall(libc::SYS_ptrace, [request, thread as usize]) };
        ask(libc::PTRACE_SEIZE as usize)?;
        let stopping = Self { thread, signal: 0 };
        ask(libc::PTRACE_INTERRUPT as usize).map(|_| stopping)
    }

    pub(super) fn wait(mut self) -> Result<Self, Errno> {
        let mut status: c_int = 0;
        let arguments = [
            self.thread as usize,
            &raw mut status as usize,
            libc::__WALL as usize,
        ];
        // SAFETY: the kernel stores one `int`.
        while let Err(error) = unsafe { syscall(libc::SYS_wait4, arguments) } {
            if error != Errno(libc::EINTR) {
                return Err(error);
            }
        }
        if !libc::WIFSTOPPED(status) {
            return Err(Errno(libc::ESRCH));
        }
        let is_event = status >> 16 != 0;
        self.signal = if is_event { 0 } else { libc::WSTOPSIG(status) };
        Ok(self)
    }

    pub fn id(&self) -> pid_t {
        self.thread
    }
}

impl Drop for Stopped {
    fn drop(&mut self) {
        let (request, signal) = (libc::PTRACE_DETACH as usize, self.signal as usize);
        // SAFETY: the request takes no pointer.
        let _ = unsafe { syscall(libc::SYS_ptrace, [request, self.thread as usize, 0, signal]) };
    }
}
