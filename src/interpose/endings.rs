//! The calls with which a crash handler ends the process.

use super::{Hook, actions, hooks, is_on, programs};
use core::ffi::{c_int, c_long};
use libc::pid_t;
use outwards::internals::report::crash::{before_exit, before_signal};

// None is declared to never return, or the compiler would keep a frame for the last call.
hooks! {
    exported fn _exit(status: c_int) = real {
        if is_on() {
            before_exit();
        }
        real(status)
    }
    exported fn _Exit(status: c_int) = real {
        if is_on() {
            before_exit();
        }
        real(status)
    }
    exported fn raise(number: c_int) -> c_int = real {
        if is_on() {
            before_signal(number);
        }
        real(number)
    }
    exported fn kill(process: pid_t, number: c_int) -> c_int = real {
        if is_on() {
            before_kill(process, number);
        }
        real(process, number)
    }
    redirected fn killpg(group: pid_t, number: c_int) -> c_int = real {
        if group >= 0 {
            before_kill(-group, number);
        }
        real(group, number)
    }
    redirected fn abort() = real {
        before_signal(libc::SIGABRT);
        real()
    }
}

type Syscall = unsafe extern "C" fn(c_long, usize, usize, usize, usize, usize, usize) -> usize;

unsafe extern "C" {
    static mut outwards_choose_syscall: extern "C" fn(c_long) -> Syscall;
    fn outwards_syscall();
}

/// Threads sleep in it, and only interpose.c can jump to a function with so many arguments.
pub static SYSCALL: Hook = Hook::new(
    "syscall\0",
    || outwards_syscall as *const () as usize,
    false,
);

pub fn set_up() {
    unsafe extern "C" {
        fn at_quick_exit(function: unsafe extern "C" fn()) -> c_int;
    }
    // SAFETY: the library never unloads, and nothing reads the variable until calls are redirected.
    unsafe {
        at_quick_exit(before_exit);
        outwards_choose_syscall = choose_syscall;
    }
}

#[inline(never)]
fn before_kill(target: pid_t, number: c_int) {
    // SAFETY: none of these calls has a precondition.
    unsafe {
        let is_own = match target {
            ..-1 => target == -libc::getpgrp(),
            -1 | 0 => target == 0,
            _ => target == libc::getpid(),
        };
        if is_own && number != 0 {
            before_signal(number);
        }
    }
}

fn real_syscall() -> Syscall {
    // SAFETY: the C libraries take each argument of `syscall` as a word.
    unsafe { core::mem::transmute::<usize, Syscall>(SYSCALL.real()) }
}

extern "C" fn choose_syscall(number: c_long) -> Syscall {
    match number {
        libc::SYS_exit_group | libc::SYS_execve | libc::SYS_execveat => watched_syscall,
        libc::SYS_kill | libc::SYS_tgkill | libc::SYS_rt_sigaction => watched_syscall,
        _ => real_syscall(),
    }
}

unsafe extern "C" fn watched_syscall(
    number: c_long,
    a: usize,
    b: usize,
    c: usize,
    d: usize,
    e: usize,
    f: usize,
) -> usize {
    // SAFETY: the caller vouches for the arguments.
    let call = || unsafe { real_syscall()(number, a, b, c, d, e, f) };
    match number {
        libc::SYS_rt_sigaction => return actions::aside(a as c_int, &call),
        libc::SYS_kill => before_kill(a as pid_t, b as c_int),
        libc::SYS_tgkill => before_kill(a as pid_t, c as c_int),
        // SAFETY: it has no precondition.
        libc::SYS_exit_group => unsafe { before_exit() },
        _ => return programs::replace(&|| call() as c_int) as usize,
    }
    call()
}
