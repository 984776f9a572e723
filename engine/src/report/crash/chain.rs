//! Our handler's place among the program's own.
//!
//! A runtime that displaces our handler may pass signals on to it. If ours is then installed again
//! in front of that runtime's, the two would call each other for ever. So each installation is a
//! layer with an entry point of its own, and each layer knows only what came before it.

use super::delivery::Delivery;
use super::{compose, exits, turn};
use crate::arch::host::{Caller, with_caller};
use crate::arch::naked;
use crate::report::signals::{FATAL, carries_on};
use crate::space::local;
use crate::sys::syscall::syscall;
use crate::sys::{actions, side_stack, signals, tasks};
use core::ffi::{c_int, c_void};
use core::sync::atomic::Ordering::SeqCst;
use core::sync::atomic::{AtomicBool, AtomicI32, AtomicUsize};
use libc::{
    SA_ONSTACK, SA_RESETHAND, SA_RESTART, SA_SIGINFO, SIG_DFL, SIG_IGN, sighandler_t, siginfo_t,
};

type Handler = unsafe extern "C" fn(c_int, *mut siginfo_t, *mut c_void);

static ENTRIES: [Handler; LAYERS] = [entry::<0>, entry::<1>, entry::<2>, entry::<3>];
const LAYERS: usize = 4;

/// For each signal, the action that each layer displaced.
static EARLIER: [[PreviousHandler; LAYERS]; 65] =
    [const { [const { PreviousHandler::new() }; _] }; _];

struct PreviousHandler {
    is_taken: AtomicBool,
    handler: AtomicUsize,
    flags: AtomicI32,
}

impl PreviousHandler {
    const fn new() -> Self {
        Self {
            is_taken: AtomicBool::new(false),
            handler: AtomicUsize::new(SIG_DFL),
            flags: AtomicI32::new(0),
        }
    }

    /// The handler to call now. A one-shot handler is used up.
    fn take(&self) -> sighandler_t {
        match self.handler.load(SeqCst) {
            handler if handler != SIG_IGN && self.has(SA_RESETHAND) => {
                self.handler.swap(SIG_DFL, SeqCst)
            }
            handler => handler,
        }
    }

    fn has(&self, flag: c_int) -> bool {
        self.flags.load(SeqCst) & flag != 0
    }
}

fn layer_of(handler: sighandler_t) -> Option<usize> {
    ENTRIES
        .iter()
        .position(|&entry| entry as sighandler_t == handler)
}

/// Whether the kernel would call our handler, and not another.
pub fn is_first(number: c_int) -> bool {
    layer_of(actions::handler(number)).is_some()
}

/// Puts our handler in front, and returns the one that it displaced.
#[inline(never)]
pub fn install(number: c_int) -> Option<sighandler_t> {
    let (layers, mut action) = (EARLIER.get(number as usize)?, actions::get(number)?);
    let displaced = action.sa_sigaction;
    // To ignore these others has effects of its own, as with `nohup`, which children inherit.
    let stays_ignored = !FATAL.contains(&number)
        && !matches!(number, libc::SIGQUIT | libc::SIGUSR1 | libc::SIGUSR2);
    if layer_of(displaced).is_some() || displaced == SIG_IGN && stays_ignored {
        return Some(SIG_DFL);
    }
    let is_same = |layer: &PreviousHandler| {
        layer.is_taken.load(SeqCst) && layer.handler.load(SeqCst) == displaced
    };
    let is_free = |layer: &PreviousHandler| !layer.is_taken.swap(true, SeqCst);
    let layer = layers
        .iter()
        .position(is_same)
        .or_else(|| layers.iter().position(is_free))?;
    layers[layer].flags.store(action.sa_flags, SeqCst);
    layers[layer].handler.store(displaced, SeqCst);
    // Otherwise the earlier mask and flags stay, so that the kernel treats that handler as before.
    if matches!(displaced, SIG_DFL | SIG_IGN) {
        action = actions::plain(displaced, SA_RESTART | SA_ONSTACK);
    }
    action.sa_sigaction = ENTRIES[layer] as sighandler_t;
    action.sa_flags = action.sa_flags & !SA_RESETHAND | SA_SIGINFO;
    if number == libc::SIGSEGV {
        action.sa_flags |= SA_ONSTACK;
    }
    if displaced == SIG_DFL && java_will_take(number) {
        action.sa_flags |= SA_RESETHAND;
    }
    // SAFETY: the entry takes three arguments.
    unsafe { actions::set(number, &action) }.then_some(displaced)
}

/// HotSpot leaves a crash to the handler that it found, and then writes no log of its own. But it
/// calls a one-shot handler only once, and deals with the fault itself when that comes again.
fn java_will_take(number: c_int) -> bool {
    matches!(
        number,
        libc::SIGSEGV | libc::SIGBUS | libc::SIGILL | libc::SIGFPE
    ) && is_loaded(b"/libjli.so")
}

fn is_loaded(name: &[u8]) -> bool {
    (local::startup_modules().unwrap_or_default().iter())
        .flat_map(|module| module.path().to_bytes().windows(name.len()))
        .any(|part| part == name)
}

naked! {
    unsafe extern "C" fn entry<const LAYER: usize>(_: c_int, _: *mut siginfo_t, _: *mut c_void) {
        with_caller!(enter::<LAYER>)
    }
}

unsafe extern "C" fn enter<const LAYER: usize>(
    caller: &Caller,
    number: c_int,
    info: *mut siginfo_t,
    context: *mut c_void,
) {
    let Some(earlier) = EARLIER.get(number as usize).map(|layers| &layers[LAYER]) else {
        return;
    };
    // SAFETY: the program installed the handler, and the kernel too passes all three arguments.
    let call = |handler| unsafe {
        core::mem::transmute::<sighandler_t, Handler>(handler)(number, info, context)
    };
    let delivery = Delivery::new(caller, number, info, context);
    handle(&delivery, LAYER, earlier, &call);
}

#[inline(never)]
fn handle(
    delivery: &Delivery,
    layer: usize,
    earlier: &PreviousHandler,
    call: &dyn Fn(sighandler_t),
) {
    let number = delivery.number();
    if turn::is_ours() && (delivery.is_fault() || delivery.is_from_this_process()) {
        // The report itself has crashed. It goes on without the part that it was at.
        compose::admit_faults();
        // SAFETY: inside the job are only the report's frames and this handler's.
        unsafe { side_stack::abandon_job() };
    }
    let handler = earlier.take();
    if !FATAL.contains(&number) {
        if handler == SIG_DFL && !carries_on(number) {
            return end_process(delivery);
        }
        if layer_of(actions::handler(number)).is_none_or(|first| first == layer) {
            compose::report(delivery, false);
        }
        if !matches!(handler, SIG_DFL | SIG_IGN) {
            call(handler);
        }
        return;
    }
    let needs_room = number == libc::SIGSEGV && !earlier.has(SA_ONSTACK);
    match handler {
        SIG_IGN if !delivery.is_fault() && !delivery.is_from_abort() => {}
        SIG_DFL | SIG_IGN => end_process(delivery),
        _ if needs_room && delivery.has_no_room_for_handler() => end_process(delivery),
        // It goes first, since only it knows whether this is a crash.
        _ => {
            exits::while_passing_on(delivery, &|| call(handler));
            after_earlier_handler(delivery, earlier, handler);
        }
    }
}

fn after_earlier_handler(delivery: &Delivery, earlier: &PreviousHandler, handler: sighandler_t) {
    let number = delivery.number();
    let now = actions::handler(number);
    let is_default =
        now == SIG_DFL || layer_of(now).is_some() && earlier.handler.load(SeqCst) == SIG_DFL;
    if is_default && signals::is_pending(number) || delivery.is_from_abort() {
        compose::report(delivery, true);
    } else if now == SIG_DFL || now == handler || now == SIG_IGN && delivery.is_fault() {
        // Whether it has mended the fault or given up shows when the instruction runs again.
        install(number);
    }
}

/// Reports, and has the same signal end the process as soon as the handler returns, so that a core
/// dump holds the interrupted registers.
fn end_process(delivery: &Delivery) {
    static HAS_LEFT_IT_TO_JAVA: AtomicBool = AtomicBool::new(false);
    let number = delivery.number();
    // The first process of a container is not ended by signals that are merely sent.
    if delivery.process == 1 && !delivery.is_fault() && !delivery.is_from_abort() {
        return compose::report(delivery, false);
    }
    // If an earlier handler has raised this signal, the one that it was handling says more.
    if !(delivery.is_from_this_process() && exits::report_passed_signal(&delivery.frame)) {
        compose::report(delivery, true);
    }
    let is_passed_to_us = !is_first(number) && actions::handler(number) != SIG_DFL;
    let is_javas = is_passed_to_us && delivery.is_fault() && java_will_take(number);
    if !is_javas || HAS_LEFT_IT_TO_JAVA.swap(true, SeqCst) {
        signals::block(number);
        actions::reset(number);
        delivery.unblock_on_return();
        if delivery.process == 1 && delivery.is_fault() {
            // Only the kernel's own signal ends this process. Failing that, the status is the one
            // that a container's runtime makes of the signal.
            if delivery.repeat().is_none() {
                // SAFETY: the call takes no pointer.
                let _ = unsafe { syscall(libc::SYS_exit_group, [128 + number as usize]) };
            }
        } else if delivery.will_fault_again() {
            // The kernel then also logs it, as it would have.
        } else if is_loaded(b"/vgpreload_core-") {
            // Valgrind would take a signal with a fault's particulars for a crash of its own.
            let _ = tasks::signal(tasks::own_id(), number);
        } else {
            tasks::signal_again(&delivery.info);
        }
    }
}
