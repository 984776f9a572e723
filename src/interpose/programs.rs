//! The calls that start a program. It must inherit the signals that this one ignores, and it may
//! take the place of one that has crashed.

use super::{Hook, hooks, is_on};
use core::ffi::{c_char, c_int, c_void};
use core::sync::atomic::{AtomicUsize, Ordering::SeqCst};
use outwards::internals::report::crash::{before_exit, chain};

type Text = *const c_char;
type List = *const Text;
type Any = *const c_void;

hooks! {
    exported fn execve(path: Text, arguments: List, variables: List) -> c_int = real {
        if !is_on() {
            return real(path, arguments, variables);
        }
        replace(&|| real(path, arguments, variables))
    }
    exported fn execv(path: Text, arguments: List) -> c_int = real {
        if is_on() { replace(&|| real(path, arguments)) } else { real(path, arguments) }
    }
    exported fn execvp(file: Text, arguments: List) -> c_int = real {
        if is_on() { replace(&|| real(file, arguments)) } else { real(file, arguments) }
    }
    exported fn execvpe(file: Text, arguments: List, variables: List) -> c_int = real {
        if !is_on() {
            return real(file, arguments, variables);
        }
        replace(&|| real(file, arguments, variables))
    }
    exported fn fexecve(file: c_int, arguments: List, variables: List) -> c_int = real {
        if !is_on() {
            return real(file, arguments, variables);
        }
        replace(&|| real(file, arguments, variables))
    }
    exported fn posix_spawn(id: Any, path: Text, files: Any, options: Any, arguments: List, variables: List) -> c_int = real {
        let call = move || real(id, path, files, options, arguments, variables);
        if is_on() { spawn(move || call() as usize) as c_int } else { call() }
    }
    exported fn posix_spawnp(id: Any, file: Text, files: Any, options: Any, arguments: List, variables: List) -> c_int = real {
        let call = move || real(id, file, files, options, arguments, variables);
        if is_on() { spawn(move || call() as usize) as c_int } else { call() }
    }
    exported fn system(command: Text) -> c_int = real {
        if is_on() { spawn(move || real(command) as usize) as c_int } else { real(command) }
    }
    exported fn popen(command: Text, mode: Text) -> usize = real {
        if is_on() { spawn(move || real(command, mode)) } else { real(command, mode) }
    }
}

unsafe extern "C" {
    static mut outwards_exec_arrays: [usize; 3];
    fn outwards_execl();
    fn outwards_execlp();
    fn outwards_execle();
}

/// Stable Rust cannot define these, so interpose.c turns their lists into arrays.
pub const VARIADIC_HOOKS: &[&Hook] = &[&EXECL, &EXECLP, &EXECLE];
static EXECL: Hook = Hook::new("execl\0", || outwards_execl as *const () as usize, false);
static EXECLP: Hook = Hook::new("execlp\0", || outwards_execlp as *const () as usize, false);
static EXECLE: Hook = Hook::new("execle\0", || outwards_execle as *const () as usize, false);

pub fn set_up() {
    let arrays = [&execv::HOOK, &execvp::HOOK, &execve::HOOK].map(|hook| (hook.ours)());
    // SAFETY: nothing reads it until calls are redirected.
    unsafe { outwards_exec_arrays = arrays };
}

#[inline(never)]
pub fn replace(call: &dyn Fn() -> c_int) -> c_int {
    // SAFETY: it has no precondition.
    unsafe { before_exit() };
    let ignored = chain::pass_on_ignored();
    let status = call();
    chain::resume_watching(ignored);
    status
}

/// Threads share their actions, so the last one to finish puts ours back.
#[inline(never)]
fn spawn(call: impl Fn() -> usize) -> usize {
    static SPAWNING: AtomicUsize = AtomicUsize::new(0);
    SPAWNING.fetch_add(1, SeqCst);
    let ignored = chain::pass_on_ignored();
    let result = call();
    if SPAWNING.fetch_sub(1, SeqCst) == 1 {
        chain::resume_watching(ignored);
        if SPAWNING.load(SeqCst) != 0 {
            chain::pass_on_ignored();
        }
    }
    result
}
