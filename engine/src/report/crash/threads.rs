//! The stacks of this process's threads.
//!
//! The kernel tells where a sleeping thread stands, and that is often enough for its whole trace.
//! Any other thread is sent a signal, and waits in the handler while its stack is read.

use super::turn;
use crate::arch::{Arch, Host, host};
use crate::report::fold::RecursionFolder;
use crate::report::model::{self, Ending, Thread};
use crate::report::settings::Format;
use crate::space::{Local, Space};
use crate::sys::actions;
use crate::sys::clock::wait_until;
use crate::sys::side_stack::attempt;
use crate::sys::tasks::{self, Sleep, Status};
use crate::unwind::rule::Kind;
use crate::unwind::{Cursor, End, Frame};
use alloc::boxed::Box;
use alloc::vec::Vec;
use core::ffi::{c_int, c_void};
use core::ptr::null_mut;
use core::sync::atomic::Ordering::SeqCst;
use core::sync::atomic::{AtomicPtr, AtomicUsize};
use core::time::Duration;

/// For all threads together, from the last answer on.
const TIME_TO_ANSWER: Duration = Duration::from_secs(1);
const LONGEST_HOLD: Duration = Duration::from_secs(60);

/// The threads that are asked, in the order of their ids, while they are.
static ROLL: AtomicPtr<Vec<StoppedThread>> = AtomicPtr::new(null_mut());
/// How many threads may be looking at the roll.
static READERS: AtomicUsize = AtomicUsize::new(0);

struct StoppedThread {
    id: i32,
    /// The thread's interrupted frame, once it has answered.
    frame: AtomicPtr<Frame<Host>>,
}

/// A thread with only its frames. Call it on a side stack.
pub fn walk(start: &Frame<Host>, format: Format) -> Thread<'static> {
    let (space, mut cursor) = (&mut Local::without_budget(), Cursor::new(*start));
    let (mut folder, mut index) = (RecursionFolder::keeping_ends(format), 0);
    let end = loop {
        let here = cursor.position();
        let step = attempt(|| cursor.step(space)).unwrap_or(Err(End::Unreadable));
        let is_trampoline = step == Ok(Kind::Signal);
        folder.push(model::Frame::new(
            index,
            here.ip,
            here.is_exact || is_trampoline,
            is_trampoline,
        ));
        index += 1;
        if let Err(end) = step {
            break end;
        }
    };
    Thread {
        frames: folder.finish(),
        ending: Ending::Walked(end),
        ..Thread::default()
    }
}

/// Adds every thread but the calling one, whose turn it must be. `None` if some are missing.
pub fn add_others(threads: &mut Vec<Thread>, format: Format) -> Option<()> {
    let number = spare_signal();
    if let Some(number) = number {
        let flags = libc::SA_SIGINFO | libc::SA_RESTART | libc::SA_ONSTACK;
        // SAFETY: the handler takes three arguments.
        unsafe {
            actions::set(
                number,
                &actions::plain(on_request as *const () as usize, flags),
            )
        };
    }
    let result = attempt(|| call_roll(threads, format, number)).flatten();
    let roll = ROLL.swap(null_mut(), SeqCst);
    if let Some(number) = number {
        // Ignoring a signal takes it away from the threads that have not got to it.
        // SAFETY: there is no handler.
        unsafe { actions::set(number, &actions::plain(libc::SIG_IGN, 0)) };
        actions::reset(number);
    }
    if !roll.is_null() && wait_until(TIME_TO_ANSWER, || READERS.load(SeqCst) == 0) {
        // SAFETY: it was a box, and nobody can reach it any more.
        drop(unsafe { Box::from_raw(roll) });
    }
    turn::let_go();
    result
}

/// A real-time signal that the program leaves alone. Programs count up from the lowest, and tools
/// take the highest few.
fn spare_signal() -> Option<c_int> {
    (libc::SIGRTMIN()..libc::SIGRTMAX() - 6)
        .rev()
        .find(|&number| actions::handler(number) == libc::SIG_DFL)
}

fn call_roll(threads: &mut Vec<Thread>, format: Format, number: Option<c_int>) -> Option<()> {
    let (own, first) = (tasks::own_id(), threads.len());
    let mut seats = Vec::new();
    for id in tasks::list().ok()?.into_iter().filter(|&id| id != own) {
        let seen = observe(id, format).unwrap_or(Thread {
            ending: Ending::NoAnswer,
            ..Thread::default()
        });
        // Inside a handler, it may be waiting to report a crash of its own, and knows better.
        if seen.ending != Ending::WHOLE || seen.frames.iter().any(|frame| frame.is_trampoline) {
            seats.push(StoppedThread {
                id,
                frame: AtomicPtr::default(),
            });
        }
        threads.push(Thread {
            id,
            name: tasks::name(id),
            ..seen
        });
    }
    let seats = Box::into_raw(Box::new(seats));
    ROLL.store(seats, SeqCst);
    turn::NEWS.notify_all();
    // SAFETY: the caller frees the box.
    let seats = unsafe { &*seats };
    let ended = await_answers(seats, number);
    for thread in &mut threads[first..] {
        // SAFETY: a thread that has answered keeps its frame until the roll is taken away.
        let frame =
            seat_of(thread.id, seats).and_then(|seat| unsafe { seat.frame.load(SeqCst).as_ref() });
        if let Some(Thread { frames, ending, .. }) = frame.map(|frame| walk(frame, format)) {
            (thread.frames, thread.ending) = (frames, ending);
        }
    }
    threads.retain(|thread| !ended.contains(&thread.id));
    Some(())
}

/// Asks each thread as soon as it would listen. Returns those that turn out to have ended.
fn await_answers(seats: &[StoppedThread], number: Option<c_int>) -> Vec<i32> {
    let mut awaited: Vec<_> = seats.iter().map(|seat| (seat, false)).collect();
    let mut ended = Vec::new();
    let mut is_awaited = |(seat, is_asked): &mut (&StoppedThread, bool)| {
        if !seat.frame.load(SeqCst).is_null() {
            return false;
        }
        let status = Status::of(seat.id);
        if tasks::signal(seat.id, 0).is_err()
            || status.as_ref().is_some_and(|status| status.has_ended)
        {
            ended.push(seat.id);
            return false;
        }
        if let Some((number, status)) = number.zip(status).filter(|_| !*is_asked) {
            *is_asked =
                would_handle(seat.id, number, &status) && tasks::signal(seat.id, number).is_ok();
        }
        true
    };
    while let count @ 1.. = awaited.len()
        && wait_until(TIME_TO_ANSWER, || {
            awaited.retain_mut(&mut is_awaited);
            awaited.len() < count
        })
    {}
    ended
}

/// Otherwise the signal would wait, or the program would take it for one of its own.
fn would_handle(id: i32, number: c_int, status: &Status) -> bool {
    status.blocked >> (number - 1) & 1 == 0
        && !Sleep::of(id).is_some_and(|sleep| sleep.awaits_signals)
}

/// The trace of a thread that sleeps throughout, as far as two registers lead.
fn observe(id: i32, format: Format) -> Option<Thread<'static>> {
    let (before, sleep) = (Status::of(id)?.switches, Sleep::of(id)?);
    // Under an emulator, the registers are the emulator's.
    Local::new().module(sleep.ip)?;
    let registers = [(Host::IP, sleep.ip), (Host::SP, sleep.sp)]
        .into_iter()
        .collect();
    let thread = walk(&Frame::new(registers, true), format);
    (Sleep::of(id)? == sleep && Status::of(id)?.switches == before).then_some(thread)
}

unsafe extern "C" fn on_request(_: c_int, _: *mut libc::siginfo_t, context: *mut c_void) {
    // SAFETY: the kernel gives a context.
    answer(&Frame::new(
        unsafe { host::context_registers(context) },
        true,
    ));
    // Its system call may have been cut short, and it would act on that.
    if turn::has_crashed() {
        turn::wait_for_others();
    }
}

/// If the calling thread is being asked for its stack, shows it from `frame` on, and waits until
/// that has been read.
pub fn answer(frame: &Frame<Host>) {
    let own = tasks::own_id();
    turn::NEWS.wait_until(LONGEST_HOLD, || {
        READERS.fetch_add(1, SeqCst);
        // SAFETY: the roll is not freed while we are counted.
        let seat = unsafe { ROLL.load(SeqCst).as_ref() }.and_then(|seats| seat_of(own, seats));
        if let Some(seat) = seat {
            seat.frame
                .store(core::ptr::from_ref(frame).cast_mut(), SeqCst);
        }
        READERS.fetch_sub(1, SeqCst);
        seat.is_none()
    });
}

fn seat_of(id: i32, seats: &[StoppedThread]) -> Option<&StoppedThread> {
    seats.get(seats.binary_search_by_key(&id, |seat| seat.id).ok()?)
}
