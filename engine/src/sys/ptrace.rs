//! Another process's memory and threads.

use super::syscall::{Errno, syscall};
use libc::pid_t;

/// Reads up to the first page that is out of reach, and returns how many bytes that were.
pub fn read_memory(pid: pid_t, address: u64, into: &mut [u8]) -> Result<usize, Errno> {
    let address = usize::try_from(address).map_err(|_| Errno(libc::EFAULT))?;
    let (here, there) = (
        [into.as_mut_ptr() as usize, into.len()],
        [address, into.len()],
    );
    let (here, there) = (here.as_ptr() as usize, there.as_ptr() as usize);
    // SAFETY: each pair is an `iovec`, and the first describes `into`.
    unsafe {
        syscall(
            libc::SYS_process_vm_readv,
            [pid as usize, here, 1, there, 1],
        )
    }
}

/// Reads a word through a thread that we have stopped. That works where [`read_memory`] is forbidden.
pub fn peek(thread: pid_t, address: u64) -> Result<[u8; size_of::<usize>()], Errno> {
    let address = usize::try_from(address).map_err(|_| Errno(libc::EFAULT))?;
    let mut word = 0usize;
    let (request, into) = (libc::PTRACE_PEEKDATA as usize, &raw mut word as usize);
    // SAFETY: the kernel stores one word.
    unsafe { syscall(libc::SYS_ptrace, [request, thread as usize, address, into]) }?;
    Ok(word.to_ne_bytes())
}

/// The general registers of a thread that we have stopped, laid out as in a core file. Their
/// size tells a 32-bit thread from a 64-bit one.
pub fn general_registers(thread: pid_t, buffer: &mut [u8; 512]) -> Result<&[u8], Errno> {
    register_set(thread, libc::NT_PRSTATUS as u32, buffer)
}

/// As much as fits of any of a stopped thread's register sets, which is named by its note's type.
pub fn register_set(thread: pid_t, kind: u32, buffer: &mut [u8]) -> Result<&[u8], Errno> {
    let mut vector = [buffer.as_mut_ptr() as usize, buffer.len()];
    let arguments = [
        libc::PTRACE_GETREGSET as usize,
        thread as usize,
        kind as usize,
        vector.as_mut_ptr() as usize,
    ];
    // SAFETY: the pair is an `iovec` that describes `buffer`.
    unsafe { syscall(libc::SYS_ptrace, arguments) }?;
    buffer.get(..vector[1]).ok_or(Errno(libc::EIO))
}

/// Replaces what [`register_set`] gives.
pub fn set_register_set(thread: pid_t, kind: u32, bytes: &[u8]) -> Result<(), Errno> {
    let mut vector = [bytes.as_ptr() as usize, bytes.len()];
    let (request, kind) = (libc::PTRACE_SETREGSET as usize, kind as usize);
    // SAFETY: the pair is an `iovec` that describes `bytes`, which the kernel only reads.
    unsafe {
        syscall(
            libc::SYS_ptrace,
            [request, thread as usize, kind, vector.as_mut_ptr() as usize],
        )
    }
    .map(drop)
}

/// Writes a word through a thread that we have stopped.
pub fn poke(thread: pid_t, address: usize, word: usize) -> Result<(), Errno> {
    let request = libc::PTRACE_POKEDATA as usize;
    // SAFETY: the request touches none of our memory.
    unsafe { syscall(libc::SYS_ptrace, [request, thread as usize, address, word]) }.map(drop)
}

/// Starts to trace a thread, which notices nothing.
pub fn seize(thread: pid_t) -> Result<(), Errno> {
    ask(libc::PTRACE_SEIZE as usize, thread)
}

/// Has a thread that we have seized stop soon, without a signal.
pub fn interrupt(thread: pid_t) -> Result<(), Errno> {
    ask(libc::PTRACE_INTERRUPT as usize, thread)
}

fn ask(request: usize, thread: pid_t) -> Result<(), Errno> {
    // SAFETY: these requests take no pointer.
    unsafe { syscall(libc::SYS_ptrace, [request, thread as usize]) }.map(drop)
}

/// A stop makes a few system calls, such as `epoll_wait`, fail with `EINTR`. This has the call of
/// a thread that we have stopped start again, unless a handler runs first. Only x86's kernel
/// decides that after the stop.
pub fn restart_interrupted_call(thread: pid_t) -> Result<(), Errno> {
    const ERESTARTNOHAND: isize = 514;
    // The words of `user_regs_struct` that have the result and the call's number.
    let (result, number) = match () {
        () if cfg!(target_arch = "x86_64") => (10, 15),
        () if cfg!(target_arch = "x86") => (6, 11),
        () => return Ok(()),
    };
    let mut buffer = [0; _];
    let words = general_registers(thread, &mut buffer)?.as_chunks().0;
    let word = |at: usize| words.get(at).map_or(-1, |&word| isize::from_ne_bytes(word));
    // `close` has done its work even so.
    if word(result) != -libc::EINTR as isize
        || [-1, libc::SYS_close as isize].contains(&word(number))
    {
        return Ok(());
    }
    let (request, offset) = (libc::PTRACE_POKEUSER as usize, result * size_of::<usize>());
    // SAFETY: the request touches none of our memory.
    unsafe {
        syscall(
            libc::SYS_ptrace,
            [request, thread as usize, offset, -ERESTARTNOHAND as usize],
        )
    }
    .map(drop)
}

/// Lets a thread that we have stopped run on, still traced.
pub fn resume(thread: pid_t) -> Result<(), Errno> {
    ask(libc::PTRACE_CONT as usize, thread)
}

/// The bits of a code address that hold a signature, in a thread that we have stopped.
#[cfg(target_arch = "aarch64")]
pub fn signature_mask(thread: pid_t) -> Result<usize, Errno> {
    const NT_ARM_PAC_MASK: usize = 0x406;
    let mut data_and_code = [0usize; 2];
    let mut vector = [
        data_and_code.as_mut_ptr() as usize,
        size_of_val(&data_and_code),
    ];
    let (request, vector) = (
        libc::PTRACE_GETREGSET as usize,
        vector.as_mut_ptr() as usize,
    );
    // SAFETY: the pair is an `iovec` that describes the masks.
    unsafe {
        syscall(
            libc::SYS_ptrace,
            [request, thread as usize, NT_ARM_PAC_MASK, vector],
        )
    }?;
    Ok(data_and_code[1])
}
