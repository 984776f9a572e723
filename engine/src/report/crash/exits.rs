//! Crashes that an earlier handler ends by itself.
//!
//! Such a handler runs before the report, because it may recover. If it ends the process instead,
//! it never returns to us. So the report is written on the way out: `exit` runs our destructor,
//! `abort` our handler, and the handler's module has its other ways out led through this file.

use super::delivery::Delivery;
use super::{compose, imports, turn};
use crate::arch::Host;
use crate::arch::host::{Caller, with_caller};
use crate::arch::naked;
use crate::report::signals::FATAL;
use crate::space::{Local, Space};
use crate::sys::syscall::keeping_errno;
use crate::sys::thread::ThreadState;
use crate::sys::{actions, side_stack, tasks};
use crate::unwind::{Cursor, Frame};
use core::ffi::{CStr, c_int};
use core::mem::transmute;
use core::sync::atomic::AtomicUsize;
use core::sync::atomic::Ordering::{Relaxed, SeqCst};

/// The functions that the module would have called.
static EXIT: AtomicUsize = AtomicUsize::new(0);
static RAISE: AtomicUsize = AtomicUsize::new(0);
static KILL: AtomicUsize = AtomicUsize::new(0);

pub fn while_passing_on(delivery: &Delivery, call: &dyn Fn()) {
    let passed = &ThreadState::current().passed_signal;
    let outer = passed.swap(core::ptr::from_ref(delivery).expose_provenance(), Relaxed);
    call();
    passed.store(outer, Relaxed);
}

/// If `frame` is within a handler that we called, reports its signal as fatal and returns true.
pub fn report_passed_signal(frame: &Frame<Host>) -> bool {
    const DEEPEST: usize = 256;
    let address = ThreadState::current().passed_signal.load(Relaxed);
    // A handler that recovers by `siglongjmp` leaves the address behind. It still counts only if
    // the stack leads back to the very instruction that the signal interrupted.
    let is_current = || {
        let (space, mut cursor, mut key) = (&mut Local::new(), Cursor::new(*frame), [[0; 8]; 2]);
        let key = space
            .read(address as u64, key.as_flattened_mut())
            .then(|| key.map(u64::from_ne_bytes));
        let callers = core::iter::from_fn(|| cursor.step(space).ok().map(|_| cursor.position()));
        callers
            .take(DEEPEST)
            .any(|caller| caller.is_exact && Some([caller.ip, caller.sp]) == key)
    };
    if address == 0 || side_stack::run(is_current) != Some(true) {
        return false;
    }
    // SAFETY: `while_passing_on` is still running further out, and borrows it.
    let delivery: &Delivery = unsafe { &*core::ptr::with_exposed_provenance(address) };
    let is_ours = delivery.process == tasks::process_id();
    if is_ours {
        compose::report(delivery, true);
    }
    is_ours
}

/// The process is about to end. Apart from an earlier handler's crash, this holds back a thread
/// that would give a crashed process another status.
#[unsafe(link_section = ".text.outwards_load")]
pub extern "C" fn before_exit(caller: &Caller) {
    if super::settings().is_some() {
        report_passed_signal(&Frame::new(caller.registers(), false));
        turn::wait_for_others();
    }
}

/// Watches the module of `handler`. Not signal-safe.
pub fn watch(handler: libc::sighandler_t) {
    let space = &mut Local::new();
    let Some(module) = space.module(handler as u64) else {
        return;
    };
    let ways_out: [(&CStr, &AtomicUsize, *const ()); 4] = [
        (c"_exit", &EXIT, exit as _),
        (c"_Exit", &EXIT, exit as _),
        (c"raise", &RAISE, raise as _),
        (c"kill", &KILL, kill as _),
    ];
    for (name, kept, ours) in ways_out {
        // SAFETY: the name is terminated, and a failure's message is taken away.
        let real = keeping_errno(|| unsafe {
            let real = libc::dlsym(libc::RTLD_DEFAULT, name.as_ptr());
            if real.is_null() {
                libc::dlerror();
            }
            real.expose_provenance()
        });
        // In the program, it may be a stub that jumps through the very slot that would change.
        if space
            .module(real as u64)
            .is_some_and(|module| !module.is_program())
        {
            let _ = kept.compare_exchange(0, real, SeqCst, SeqCst);
            imports::redirect(&module, name, real, ours.expose_provenance());
        }
    }
}

naked! {
    unsafe extern "C" fn exit(status: c_int) {
        with_caller!(exit_from)
    }
}

naked! {
    unsafe extern "C" fn raise(number: c_int) -> c_int {
        with_caller!(raise_from)
    }
}

naked! {
    unsafe extern "C" fn kill(process: libc::pid_t, number: c_int) -> c_int {
        with_caller!(kill_from)
    }
}

unsafe extern "C" fn exit_from(caller: &Caller, status: c_int) {
    before_exit(caller);
    // SAFETY: `watch` stored the function before it led any call here.
    unsafe { transmute::<usize, extern "C" fn(c_int)>(EXIT.load(SeqCst))(status) }
}

unsafe extern "C" fn raise_from(caller: &Caller, number: c_int) -> c_int {
    before_signal(caller, number);
    // SAFETY: `watch` stored the function before it led any call here.
    unsafe { transmute::<usize, extern "C" fn(c_int) -> c_int>(RAISE.load(SeqCst))(number) }
}

unsafe extern "C" fn kill_from(caller: &Caller, process: libc::pid_t, number: c_int) -> c_int {
    if process == 0 || process == tasks::process_id() {
        before_signal(caller, number);
    }
    // SAFETY: `watch` stored the function before it led any call here.
    unsafe {
        transmute::<usize, extern "C" fn(libc::pid_t, c_int) -> c_int>(KILL.load(SeqCst))(
            process, number,
        )
    }
}

fn before_signal(caller: &Caller, number: c_int) {
    if number == libc::SIGKILL
        || FATAL.contains(&number) && actions::handler(number) == libc::SIG_DFL
    {
        before_exit(caller);
    }
}
