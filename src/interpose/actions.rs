//! The calls that see and set signal actions.

use super::{follow, hooks, is_on};
use core::ffi::c_int;
use core::sync::atomic::Ordering::{Relaxed, SeqCst};
use core::sync::atomic::{AtomicBool, AtomicU32};
use libc::{SA_RESTART, SIG_ERR, sighandler_t};
use outwards::internals::report::crash::chain;
use outwards::internals::sys::actions::{Sigaction, go_through};

type Action = libc::sigaction;
type Signal = unsafe extern "C" fn(c_int, sighandler_t) -> sighandler_t;

/// Whether a library such as libjsig or a sanitizer lies between us and the C library.
static HAS_INTERPOSER: AtomicBool = AtomicBool::new(false);
/// A bit for each signal that `siginterrupt` has told not to restart calls.
static INTERRUPTING: [AtomicU32; 2] = [const { AtomicU32::new(0) }; _];

hooks! {
    exported fn sigaction(number: c_int, new: *const Action, old: *mut Action) -> c_int = real {
        if is_on() { exchange(number, new, old, real) } else { real(number, new, old) }
    }
    #[cfg(target_env = "gnu")]
    exported fn __sigaction(number: c_int, new: *const Action, old: *mut Action) -> c_int = real {
        if is_on() { exchange(number, new, old, real) } else { real(number, new, old) }
    }
    exported fn signal(number: c_int, handler: sighandler_t) -> sighandler_t = real {
        if is_on() { set_lasting(number, handler, real) } else { real(number, handler) }
    }
    exported fn bsd_signal(number: c_int, handler: sighandler_t) -> sighandler_t = real {
        if is_on() { set_lasting(number, handler, real) } else { real(number, handler) }
    }
    #[cfg(target_env = "gnu")]
    exported fn ssignal(number: c_int, handler: sighandler_t) -> sighandler_t = real {
        if is_on() { set_lasting(number, handler, real) } else { real(number, handler) }
    }
    #[cfg(target_env = "gnu")]
    exported fn sysv_signal(number: c_int, handler: sighandler_t) -> sighandler_t = real {
        if is_on() { set_one_shot(number, handler, real) } else { real(number, handler) }
    }
    // This is `signal` in strict ISO C.
    #[cfg(target_env = "gnu")]
    exported fn __sysv_signal(number: c_int, handler: sighandler_t) -> sighandler_t = real {
        if is_on() { set_one_shot(number, handler, real) } else { real(number, handler) }
    }
    exported fn sigset(number: c_int, handler: sighandler_t) -> sighandler_t = real {
        if is_on() { aside(number, &|| real(number, handler)) } else { real(number, handler) }
    }
    exported fn sigignore(number: c_int) -> c_int = real {
        if is_on() { aside(number, &|| real(number) as usize) as c_int } else { real(number) }
    }
    exported fn siginterrupt(number: c_int, interrupts: c_int) -> c_int = real {
        if let Some((word, bit)) = interrupting(number) {
            word.fetch_and(!bit, Relaxed);
            word.fetch_or(if interrupts == 0 { 0 } else { bit }, Relaxed);
        }
        match is_on() {
            true => aside(number, &|| real(number, interrupts) as usize) as c_int,
            false => real(number, interrupts),
        }
    }
}

/// Has the engine's own calls pass by all hooks. Other interposers leave glibc's second name alone.
pub fn set_up() {
    let next = sigaction::HOOK.real();
    let direct = cfg_select! {
        target_env = "gnu" => __sigaction::HOOK.real(),
        _ => next,
    };
    HAS_INTERPOSER.store(next != direct, SeqCst);
    // SAFETY: either is a `sigaction`.
    if let Some(direct) = unsafe { core::mem::transmute::<usize, Option<Sigaction>>(direct) } {
        go_through(direct);
    }
}

/// Makes a call that sees or sets an action while the kernel has the program's own. A crash in that
/// moment would have no report, so the usual calls do without it.
#[inline(never)]
pub fn aside(number: c_int, call: &dyn Fn() -> usize) -> usize {
    chain::step_aside(number);
    let result = call();
    chain::step_in(number);
    follow(number, chain::programs_handler(number));
    result
}

/// # Safety
/// As for `sigaction`, which `real` must be.
#[inline(never)]
unsafe fn exchange(number: c_int, new: *const Action, old: *mut Action, real: Sigaction) -> c_int {
    // SAFETY: the caller's promise.
    unsafe {
        if HAS_INTERPOSER.load(Relaxed) {
            return aside(number, &|| real(number, new, old) as usize) as c_int;
        }
        let mut new = new.as_ref().copied();
        if let Some(new) = &mut new {
            follow(number, new.sa_sigaction);
            chain::wrap(number, new);
        }
        let status = real(number, new.as_ref().map_or(core::ptr::null(), |it| it), old);
        if let Some(old) = old.as_mut().filter(|_| status == 0) {
            chain::unwrap(old);
        }
        status
    }
}

fn interrupting(number: c_int) -> Option<(&'static AtomicU32, u32)> {
    let index = (number as usize).wrapping_sub(1);
    Some((INTERRUPTING.get(index / 32)?, 1 << (index % 32)))
}

/// BSD's `signal`. Only glibc remembers `siginterrupt`, and puts the signal in the mask.
///
/// # Safety
/// As for `signal`, which `real` must be.
#[inline(never)]
unsafe fn set_lasting(number: c_int, handler: sighandler_t, real: Signal) -> sighandler_t {
    const IS_GLIBC: bool = cfg!(target_env = "gnu");
    let interrupts = interrupting(number).is_some_and(|(word, bit)| word.load(Relaxed) & bit != 0);
    let flags = if IS_GLIBC && interrupts {
        0
    } else {
        SA_RESTART
    };
    // SAFETY: the caller's promise.
    unsafe { set(number, handler, flags, IS_GLIBC, real) }
}

/// System V's `signal`.
///
/// # Safety
/// As for `sysv_signal`, which `real` must be.
#[cfg(target_env = "gnu")]
#[inline(never)]
unsafe fn set_one_shot(number: c_int, handler: sighandler_t, real: Signal) -> sighandler_t {
    // glibc sets it to no effect, and Linux before 5.11 gives it back.
    const SA_INTERRUPT: c_int = 0x2000_0000;
    let flags = libc::SA_RESETHAND | libc::SA_NODEFER | SA_INTERRUPT;
    // SAFETY: the caller's promise.
    unsafe { set(number, handler, flags, false, real) }
}

/// # Safety
/// As for `real`, which must set an action with these flags, and this signal in its mask or none.
unsafe fn set(
    number: c_int,
    handler: sighandler_t,
    flags: c_int,
    is_masked: bool,
    real: Signal,
) -> sighandler_t {
    // SAFETY: the caller's promise. Zeros are a valid action.
    unsafe {
        if HAS_INTERPOSER.load(Relaxed) {
            return aside(number, &|| real(number, handler));
        }
        let [mut new, mut old]: [Action; 2] = core::mem::zeroed();
        if !chain::is_watched(number) || handler == SIG_ERR {
            old.sa_sigaction = real(number, handler);
            chain::unwrap(&mut old);
            return old.sa_sigaction;
        }
        (new.sa_sigaction, new.sa_flags) = (handler, flags);
        if is_masked {
            libc::sigaddset(&mut new.sa_mask, number);
        }
        match sigaction::ours(number, &new, &mut old) {
            0 => old.sa_sigaction,
            _ => SIG_ERR,
        }
    }
}
