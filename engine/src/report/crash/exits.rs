//! Crashes that the program's handler ends by itself.
//!
//! Such a handler runs before the report, because it may recover. So the report is written on the
//! way out, from the frame that the kernel built for the handler, which is still on the stack. That
//! frame has a mark in `uc_link`, a field that the kernel always clears and never reads.

use super::delivery::Delivery;
use super::{chain, compose, turn};
use crate::arch::host::{self, Caller, with_caller};
use crate::arch::{Arch, Block, Host, naked};
use crate::report::signals::{FATAL, ends_by_default};
use crate::space::{Local, read_word};
use crate::sys::thread::ThreadState;
use crate::sys::{side_stack, tasks};
use crate::unwind::rule::Kind;
use crate::unwind::{Cursor, Frame};
use core::ffi::{c_int, c_void};
use core::sync::atomic::AtomicUsize;
use core::sync::atomic::Ordering::Relaxed;
use libc::siginfo_t;

const LINK_AT: usize = size_of::<usize>();

/// The last fault that went to a handler: its instruction, its stack pointer and the start of its
/// `siginfo_t`, up to the address.
static LAST_FAULT: [AtomicUsize; 6] = [const { AtomicUsize::new(0) }; _];

/// A handler may fork, and the child has not crashed.
fn mark(process: libc::pid_t, is_reported: bool) -> usize {
    (process as usize) << 8 | 0xa4 | usize::from(is_reported)
}

fn link(context: *mut c_void) -> *mut usize {
    context.wrapping_byte_add(LINK_AT).cast()
}

/// Where the context is while a signal trampoline has the stack pointer `sp`, for each kind of frame.
fn contexts_at(sp: u64) -> impl Iterator<Item = *mut c_void> {
    let offset = |(Block::At(offset) | Block::Behind(offset))| u64::from(offset);
    (Host::SIGNAL_FRAMES.iter())
        .filter_map(move |it| offset(it.registers).checked_sub(offset(host::CONTEXT_REGISTERS)))
        .map(move |distance| sp.wrapping_add(distance) as *mut c_void)
}

/// Remembers a signal that goes to the program's handler, with `info` as its argument.
pub fn note_passed(delivery: &Delivery, info: *mut siginfo_t, is_reported: bool) {
    let Some(context) = delivery.context else {
        return;
    };
    // SAFETY: the context is that of the running handler.
    unsafe { link(context).write(mark(delivery.process, is_reported)) };
    let distance = info.addr().wrapping_sub(context.addr());
    ThreadState::current()
        .passed_signal
        .store(distance, Relaxed);
    if delivery.is_fault() {
        // SAFETY: a `siginfo_t` is aligned, and has more than four words.
        let particulars = unsafe { (&raw const delivery.info).cast::<[usize; 4]>().read() };
        let words = delivery.key.map(|word| word as usize).into_iter();
        for (kept, word) in LAST_FAULT.iter().zip(words.chain(particulars)) {
            kept.store(word, Relaxed);
        }
    }
}

/// The signal whose handler `frame` lies within. Of several, it is the outermost fatal one.
#[inline(never)]
fn passed_signal(frame: &Frame<Host>) -> Option<Delivery> {
    const DEEPEST: usize = 512;
    let distance = ThreadState::current().passed_signal.load(Relaxed);
    let delivery = |context: *mut c_void| {
        let info = context.wrapping_byte_add(distance).cast::<siginfo_t>();
        // SAFETY: the context has our mark, so it lies in a whole frame.
        Delivery::of_frame(unsafe { (*info).si_signo }, info, context)
    };
    let search = || {
        let (space, mut cursor) = (&mut Local::without_budget(), Cursor::new(*frame));
        let (wanted, mut found) = (mark(tasks::process_id(), true) as u64, None);
        for _ in 0..DEEPEST {
            let mut contexts = contexts_at(cursor.position().sp);
            let Ok(kind) = cursor.step(space) else { break };
            let is_marked = |&context: &*mut c_void| {
                read_word::<Host>(space, link(context) as u64).map(|it| it | 1) == Some(wanted)
            };
            if kind == Kind::Signal
                && let Some(context) = contexts.find(is_marked)
                && delivery(context).is_some_and(|it| found.is_none() || it.is_fatal_kind())
            {
                found = Some(context);
            }
        }
        found
    };
    (distance != 0).then(|| delivery(side_stack::run(search)??))?
}

/// Reports a signal that a handler was given as the crash, unless that has been done.
pub fn report_once(delivery: &Delivery) {
    let reported = mark(delivery.process, true);
    // SAFETY: the context is that of a running handler.
    let swap = |context| unsafe { link(context).replace(reported) };
    if delivery.context.map(swap) != Some(reported) {
        compose::report(delivery, true);
    }
}

/// Whether the signal's own handler has set the default action and sent it again, in order to end.
pub fn is_raised_again(delivery: &Delivery) -> bool {
    ends_by_default(delivery.number())
        && delivery.is_from_this_process()
        && passed_signal(&delivery.frame).is_some_and(|it| it.number() == delivery.number())
}

/// Reports the signal that ends the process. If a handler has caused it, the one that the handler
/// was given says more.
pub fn report_cause(last: &Delivery) {
    let is_sent = last.is_from_this_process();
    let is_cause = |it: &Delivery| it.is_fatal_kind() || it.number() == last.number();
    if is_sent || last.is_fault() {
        let mut cause = passed_signal(&last.frame).filter(is_cause);
        // A signal that a handler sends while it is blocked arrives when the handler has returned.
        let [ip, sp, particulars @ ..] = LAST_FAULT.each_ref().map(|word| word.load(Relaxed));
        if cause.is_none() && is_sent && last.key == [ip as u64, sp as u64] {
            let fault = cause.insert(last.clone());
            // SAFETY: they came from the start of a `siginfo_t`.
            unsafe {
                (&raw mut fault.info)
                    .cast::<[usize; 4]>()
                    .write(particulars)
            };
        }
        if let Some(cause) = &cause {
            return report_once(cause);
        }
    }
    report_once(last);
}

naked! {
    /// To be called before the process ends or is replaced. Apart from reporting a handler's crash,
    /// this holds back a thread that would give a crashed process another status.
    ///
    /// # Safety
    /// None; it is naked.
    pub unsafe extern "C" fn before_exit() {
        with_caller!(exit_from)
    }
}

naked! {
    /// To be called before the process sends itself a signal.
    ///
    /// # Safety
    /// None; it is naked.
    pub unsafe extern "C" fn before_signal(number: c_int) {
        with_caller!(signal_from)
    }
}

#[unsafe(link_section = ".text.outwards_load")]
extern "C" fn exit_from(caller: &Caller) {
    if super::settings().is_some() {
        let passed = passed_signal(&Frame::new(caller.registers(), false));
        passed.as_ref().map(report_once);
        turn::wait_for_others();
    }
}

/// The signal may go to another thread, or be one that no handler sees.
extern "C" fn signal_from(caller: &Caller, number: c_int) {
    if ThreadState::current().passed_signal.load(Relaxed) != 0
        && ends_by_default(number)
        && (number == libc::SIGKILL || chain::programs_handler(number) == libc::SIG_DFL)
        && tasks::process_id() != 1
        && let Some(passed) = &passed_signal(&Frame::new(caller.registers(), false))
        && (FATAL.contains(&passed.number()) || passed.number() == number)
    {
        report_once(passed);
        // A second frame may not fit on the program's signal stack.
        chain::step_aside(number);
    }
}
