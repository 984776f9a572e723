//! The stacks of this process's threads.
//!
//! The kernel tells where a sleeping thread stands, and that is often enough for its whole trace.
//! Any other thread is stopped by the [`tracer`] while its stack is read. Where the system forbids
//! that, the thread is sent a signal, and waits in the handler.

mod tracer;

pub use tracer::note_prctl;

use super::turn;
use crate::arch::{Arch, Host, host};
use crate::report::fold::RecursionFolder;
use crate::report::model::{self, Ending, Obstacle, Thread};
use crate::report::settings::Format;
use crate::space::generated::interpreters::{self, InterpretedFrames};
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
/// For threads that may be waiting for their turn, and need no signal to answer.
const TIME_TO_WAKE: Duration = Duration::from_millis(200);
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

/// A thread with only its frames. `id` is 0 for the calling one. Call it on a side stack.
pub fn walk(id: i32, start: &Frame<Host>, format: Format) -> Thread<'static> {
    let (space, mut cursor) = (&mut Local::without_budget(), Cursor::new(*start));
    let (mut folder, mut index) = (RecursionFolder::keeping_ends(format), 0);
    let mut push = |address, is_exact, is_trampoline| {
        folder.push(model::Frame::new(index, address, is_exact, is_trampoline));
        index += 1;
        true
    };
    let mut interpreted = interpreters::are_any().then(|| InterpretedFrames::new(id));
    let end = loop {
        let here = cursor.position();
        let step = attempt(|| cursor.step(space)).unwrap_or(Err(End::Unreadable));
        let is_trampoline = step == Ok(Kind::Signal);
        if let Some(calls) = interpreted.as_mut().filter(|_| !is_trampoline) {
            let stack = [here.sp, cursor.position().sp];
            let accept = &mut |address| push(address, true, false);
            // An interpreter's records may be what is corrupt.
            if attempt(|| calls.visit(here.ip, here.is_exact, stack, accept)).is_none() {
                interpreted = None;
            }
        }
        push(here.ip, here.is_exact || is_trampoline, is_trampoline);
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
    let mut number = None;
    let result = attempt(|| call_roll(threads, format, &mut number)).flatten();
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

/// Handles a real-time signal that the program leaves alone. Programs count up from the lowest, and
/// tools take the highest few.
fn borrow_signal() -> Option<c_int> {
    let mut numbers = (libc::SIGRTMIN()..libc::SIGRTMAX() - 6).rev();
    let number = numbers.find(|&number| actions::handler(number) == libc::SIG_DFL)?;
    let flags = libc::SA_SIGINFO | libc::SA_RESTART | libc::SA_ONSTACK;
    let action = actions::plain(on_request as *const () as usize, flags);
    // SAFETY: the handler takes three arguments.
    unsafe { actions::set(number, &action) }.then_some(number)
}

/// `number` gets the signal that was borrowed, if any.
fn call_roll(threads: &mut Vec<Thread>, format: Format, number: &mut Option<c_int>) -> Option<()> {
    let (own, first, mut ids) = (tasks::own_id(), threads.len(), tasks::list().ok()?);
    // The `/proc` of another namespace has other ids.
    ids.remove(ids.binary_search(&own).ok()?);
    threads.extend(ids.into_iter().map(|id| Thread {
        id,
        name: tasks::name(id),
        ..observe(id, format).unwrap_or(Thread {
            ending: Ending::NoAnswer,
            ..Thread::default()
        })
    }));
    let others = &mut threads[first..];
    let unfinished = others.iter().filter(|it| it.ending != Ending::WHOLE);
    let obstacles = trace(unfinished.map(|it| it.id).collect(), others, format);

    // Inside a handler, a thread may be waiting to report a crash of its own, and knows better.
    let is_in_handler = |thread: &Thread| thread.frames.iter().any(|frame| frame.is_trampoline);
    let obstacle = |id| Some(obstacles[obstacles.binary_search_by_key(&id, |it| it.0).ok()?].1);
    let seats = others
        .iter()
        .filter(|it| obstacle(it.id).is_some() || is_in_handler(it));
    let seats = seats.map(|thread| StoppedThread {
        id: thread.id,
        frame: AtomicPtr::default(),
    });
    let seats = Box::into_raw(Box::new(seats.collect::<Vec<_>>()));
    ROLL.store(seats, SeqCst);
    turn::NEWS.notify_all();
    // SAFETY: the caller frees the box.
    let seats = unsafe { &*seats };
    let (asked, unasked): (Vec<_>, Vec<_>) = seats.iter().partition(|it| obstacle(it.id).is_some());
    if !asked.is_empty() {
        *number = borrow_signal();
    }
    let deaf = await_answers(asked, *number);
    wait_until(TIME_TO_WAKE, || {
        unasked.iter().all(|it| !it.frame.load(SeqCst).is_null())
    });
    for thread in others {
        // SAFETY: a thread that has answered keeps its frame until the roll is taken away.
        let frame =
            seat_of(thread.id, seats).and_then(|seat| unsafe { seat.frame.load(SeqCst).as_ref() });
        if let Some(frame) = frame {
            retrace(thread, frame, format);
        } else if let Some(obstacle) = obstacle(thread.id).filter(|_| deaf.contains(&thread.id)) {
            thread.ending = Ending::OutOfReach(obstacle);
        }
    }
    threads.retain(|thread| !(thread.frames.is_empty() && has_ended(thread.id)));
    Some(())
}

fn retrace(thread: &mut Thread, start: &Frame<Host>, format: Format) {
    let Thread { frames, ending, .. } = walk(thread.id, start, format);
    (thread.frames, thread.ending) = (frames, ending);
}

/// Gives the threads with these ids their frames. Returns those that ptrace may not stop, in order.
fn trace(ids: Vec<i32>, threads: &mut [Thread], format: Format) -> Vec<(i32, Obstacle)> {
    let mut obstacles = Vec::new();
    tracer::hold(&ids, TIME_TO_ANSWER, &mut |id, outcome| match (
        outcome,
        threads.binary_search_by_key(&id, |it| it.id),
    ) {
        (Ok(registers), Ok(at)) => retrace(&mut threads[at], &Frame::new(registers, true), format),
        (Err(obstacle), _) => obstacles.push((id, obstacle)),
        _ => {}
    });
    obstacles
}

fn has_ended(id: i32) -> bool {
    tasks::signal(id, 0).is_err() || Status::of(id).is_some_and(|status| status.has_ended)
}

/// Asks each thread as soon as it would listen. Returns those that never would.
fn await_answers(seats: Vec<&StoppedThread>, number: Option<c_int>) -> Vec<i32> {
    let mut awaited: Vec<_> = seats.into_iter().map(|seat| (seat, false)).collect();
    let mut is_awaited = |(seat, is_asked): &mut (&StoppedThread, bool)| {
        if !seat.frame.load(SeqCst).is_null() || has_ended(seat.id) {
            return false;
        }
        if let Some(number) = number.filter(|_| !*is_asked) {
            *is_asked = would_handle(seat.id, number) && tasks::signal(seat.id, number).is_ok();
        }
        true
    };
    while let count @ 1.. = awaited.len()
        && wait_until(TIME_TO_ANSWER, || {
            awaited.retain_mut(&mut is_awaited);
            awaited.len() < count
        })
    {}
    let unasked = awaited.iter().filter(|(_, is_asked)| !is_asked);
    unasked.map(|(seat, _)| seat.id).collect()
}

/// Otherwise the signal would wait, or the program would take it for one of its own.
fn would_handle(id: i32, number: c_int) -> bool {
    Status::of(id).is_some_and(|status| status.blocked >> (number - 1) & 1 == 0)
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
    let thread = walk(id, &Frame::new(registers, true), format);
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
