//! The threads of a live process.

use super::proc::open;
use crate::arch::{Arch, Registers};
use crate::sys::syscall::{Errno, syscall};
use crate::sys::{ptrace, tasks};
use alloc::vec::Vec;
use core::ffi::c_int;
use libc::pid_t;

/// The ids of a process's threads, its leader first.
pub fn threads(pid: pid_t) -> Result<Vec<pid_t>, Errno> {
    tasks::list_in(&open(pid, "task")?)
}

/// The registers of a thread that the calling thread has stopped with ptrace. `EINVAL` means
/// that it runs the code of another processor, as a 32-bit program does.
pub fn thread_registers<A: Arch>(thread: pid_t) -> Result<Registers<A>, Errno> {
    let mut buffer = [0; _];
    let words = ptrace::general_registers(thread, &mut buffer)?;
    let is_of_this_size = words.len() == A::STATUS_REGISTERS.len() * usize::from(A::WORD);
    let registers = is_of_this_size.then(|| Registers::of_status(words));
    let mut registers = registers.ok_or(Errno(libc::EINVAL))?;
    if let Some(length) = A::VECTOR_LENGTH {
        let value = length.register_sets.iter().rev().find_map(|&kind| {
            let header = &mut buffer[..48];
            (length.in_register_set)(kind, ptrace::register_set(thread, kind, header).ok()?)
        });
        registers.set(length.slot, value);
    }
    Ok(registers)
}

/// A thread that we have attached to and stopped. When this is dropped, which the same thread of
/// ours must do, it goes on as it was: running, stopped by job control, or about to get a signal.
pub struct Stopped {
    thread: pid_t,
    signal: c_int,
}

impl Stopped {
    pub fn new(thread: pid_t) -> Result<Self, Errno> {
        // SAFETY: these requests take no pointer.
        let ask = |request| unsafe { syscall(libc::SYS_ptrace, [request, thread as usize]) };
        ask(libc::PTRACE_SEIZE as usize)?;
        let mut stopped = Self { thread, signal: 0 };
        ask(libc::PTRACE_INTERRUPT as usize)?;
        let mut status: c_int = 0;
        let arguments = [
            thread as usize,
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
        stopped.signal = if is_event { 0 } else { libc::WSTOPSIG(status) };
        Ok(stopped)
    }
}

impl Drop for Stopped {
    fn drop(&mut self) {
        let (request, signal) = (libc::PTRACE_DETACH as usize, self.signal as usize);
        // SAFETY: the request takes no pointer.
        let _ = unsafe { syscall(libc::SYS_ptrace, [request, self.thread as usize, 0, signal]) };
    }
}
