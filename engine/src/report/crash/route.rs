//! What becomes of a signal: a report, the program's handler, the end of the process.

use super::chain::{self, Original};
use super::delivery::Delivery;
use super::entry::{self, Call, Handler};
use super::{compose, exits, runtimes, turn};
use crate::arch::host::Caller;
use crate::report::signals::{FATAL, carries_on};
use crate::sys::probe::{self, PAGE};
use crate::sys::signals::Blocked;
use crate::sys::syscall::syscall;
use crate::sys::{actions, side_stack, signal_stack, signals, tasks};
use core::ffi::{c_int, c_void};
use core::sync::atomic::{AtomicBool, Ordering::Relaxed};
use libc::{SIG_DFL, SIG_IGN, SIGSEGV, sighandler_t, siginfo_t};

static SEES_CALLS: AtomicBool = AtomicBool::new(false);

/// Says that the program's calls of `sigaction` come to us, as they cannot in a static program.
pub fn rely_on_calls() {
    SEES_CALLS.store(true, Relaxed);
}

/// Returns the [`Handler`] that the entry is to run.
pub unsafe extern "C" fn route(caller: &Caller, call: &mut Call) -> sighandler_t {
    extern "C" fn nothing() {}
    let handler = chain::original(call.index).and_then(|original| {
        if chain::is_watched(call.number as c_int) {
            return route_watched(caller, call, original);
        }
        choose_stack(call, original);
        Some(original.handler)
    });
    handler.unwrap_or(nothing as *const () as sighandler_t)
}

#[inline(never)]
fn route_watched(caller: &Caller, call: &mut Call, original: Original) -> Option<sighandler_t> {
    let number = call.number as c_int;
    let delivery = &Delivery::new(caller, number, call.info, call.context);
    if turn::is_ours() && (delivery.is_fault() || delivery.is_from_this_process()) {
        // The report itself has crashed. It goes on without the part that it was at.
        compose::admit_faults();
        // SAFETY: inside the job are only the report's frames and this handler's.
        unsafe { side_stack::abandon_job() };
    }
    let is_spent = original.is_one_shot() && !chain::take_shot(number, call.index);
    let handler = if is_spent { SIG_DFL } else { original.handler };
    let is_fatal = FATAL.contains(&number);
    let ends = match handler {
        SIG_DFL if carries_on(number) => exits::is_raised_again(delivery),
        SIG_DFL => true,
        SIG_IGN => delivery.is_fault() || delivery.is_from_abort(),
        _ => false,
    };
    if ends {
        end_process(delivery);
        return None;
    }
    // A handler that we did not see being set may pass the signal on to an entry.
    let is_outermost =
        || entry::index_of(actions::handler(number)).is_none_or(|it| it == call.index);
    if !is_fatal && (original.is_one_shot() || is_outermost()) {
        compose::report(delivery, false);
    }
    if matches!(handler, SIG_DFL | SIG_IGN) {
        return None;
    }
    // Only the handler knows whether this is a crash, so it goes first where that is possible.
    let is_reported = is_fatal && original.runtime.will_end_process(handler, delivery);
    if is_reported {
        compose::report(delivery, true);
    }
    exits::note_passed(delivery, call.info, is_reported || !is_fatal);
    if !choose_stack(call, original) && number == SIGSEGV {
        end_process(delivery);
        return None;
    }
    let may_return_to_abort = number == libc::SIGABRT && delivery.is_from_this_process();
    Some(match may_return_to_abort || !SEES_CALLS.load(Relaxed) {
        true => supervise as Handler as sighandler_t,
        false => handler,
    })
}

/// Runs a handler after which the C library may set the default action without our seeing it.
unsafe extern "C" fn supervise(
    number: c_int,
    info: *mut siginfo_t,
    context: *mut c_void,
    index: usize,
) {
    #[inline(never)]
    fn after(number: c_int, info: *mut siginfo_t, context: *mut c_void) {
        match Delivery::of_frame(number, info, context).filter(Delivery::is_from_abort) {
            Some(delivery) => exits::report_once(&delivery),
            None => _ = chain::step_in(number),
        }
    }
    if let Some(Original { handler, .. }) = chain::original(index) {
        // SAFETY: the program set the handler for this signal.
        unsafe {
            core::mem::transmute::<sighandler_t, Handler>(handler)(number, info, context, index);
        }
        after(number, info, context);
    }
}

/// Has the handler start on the stack that it would have had without us. False if that is full.
#[inline(never)]
fn choose_stack(call: &mut Call, original: Original) -> bool {
    const RED_ZONE: usize = if cfg!(target_arch = "x86_64") { 128 } else { 0 };
    const SMALLEST_FRAME: usize = 512;
    let Some((sp, stack)) = Delivery::change_of_stack(call) else {
        return true;
    };
    let is_ours = || signal_stack::is_lent(stack.start) && !runtimes::has_go();
    if !original.wants_own_stack() && !is_ours() {
        return true;
    }
    // Valgrind keeps track of its own frames.
    let frame = call.kernel_frame().filter(|_| !probe::is_under_valgrind());
    let frame = frame.map(|start| start..stack.end);
    // The frame keeps the alignment that the kernel gave it.
    let shift = sp.wrapping_sub(RED_ZONE).wrapping_sub(stack.end) & !63;
    let size = frame.as_ref().map_or(SMALLEST_FRAME, |frame| frame.len());
    let end = stack.end.wrapping_add(shift) as u64;
    let start = probe::page_start(end.saturating_sub(size as u64));
    if end < size as u64 || (start..end).step_by(PAGE as usize).any(probe::is_page_gone) {
        return false;
    }
    // A coroutine's stack has less room than ours, and its runtime may count on the change.
    if let Some(frame) = frame
        && (original.wants_own_stack() || signal_stack::is_on_own_stack(sp as u64))
    {
        // SAFETY: the kernel's frame reaches the top of the signal stack, and would have been
        // written below the interrupted one.
        unsafe { call.move_frame(frame, shift) };
    }
    true
}

/// Reports, and has the same signal end the process as soon as the handler returns, so that a core
/// dump holds the interrupted registers.
#[inline(never)]
fn end_process(delivery: &Delivery) {
    let number = delivery.number();
    // The first process of a container is not ended by signals that are merely sent.
    if delivery.process == 1 && !delivery.is_fault() && !delivery.is_from_abort() {
        return compose::report(delivery, false);
    }
    // No handler is to run before the end. The return from ours sets the mask again.
    core::mem::forget(Blocked::new());
    exits::report_cause(delivery);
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
    } else if probe::is_under_valgrind() {
        // Valgrind would take a signal with a fault's particulars for a crash of its own.
        let _ = tasks::signal(tasks::own_id(), number);
    } else {
        tasks::signal_again(&delivery.info);
    }
}
