//! Our place in front of the program's signal actions, where the program does not see it.
//!
//! The kernel is given each action with an [`entry`] in place of its handler. An entry stands for
//! one handler and the flags that were changed, and never for another. So the kernel's table is
//! the only state: a change is one system call, needs no lock, and is a `vfork` child's own.

use super::entry;
use super::runtimes::{self, Runtime};
use crate::report::signals::FATAL;
use crate::sys::{actions, signal_stack};
use core::ffi::c_int;
use core::sync::atomic::Ordering::{Relaxed, SeqCst};
use core::sync::atomic::{AtomicBool, AtomicU32, AtomicUsize};
use libc::{
    SA_NODEFER, SA_ONSTACK, SA_RESETHAND, SA_RESTART, SA_SIGINFO, SIG_DFL, SIG_IGN, sigaction,
    sighandler_t,
};

/// The C library adds this to each action that it sets.
const SA_RESTORER: c_int = 0x0400_0000;
const SIGNALS: core::ops::Range<c_int> = 1..65;

/// What an entry stands for.
#[derive(Clone, Copy)]
pub struct Original {
    pub handler: sighandler_t,
    /// The flags in which the kernel's action differs from the program's.
    changed: c_int,
    pub runtime: Runtime,
}

impl Original {
    pub fn is_handler(&self) -> bool {
        is_handler(self.handler)
    }

    /// Whether the handler is on the signal stack only because we asked for that.
    pub fn wants_own_stack(&self) -> bool {
        self.changed & SA_ONSTACK != 0
    }

    pub fn is_one_shot(&self) -> bool {
        self.is_handler() && self.changed & SA_RESETHAND != 0
    }
}

struct Slot {
    is_filled: AtomicBool,
    original: core::cell::UnsafeCell<Original>,
}

// SAFETY: one thread writes a slot, and others read it only once it is filled.
unsafe impl Sync for Slot {}

static SLOTS: [Slot; entry::COUNT] = [const {
    Slot {
        is_filled: AtomicBool::new(false),
        original: core::cell::UnsafeCell::new(Original {
            handler: SIG_DFL,
            changed: 0,
            runtime: Runtime::Other,
        }),
    }
}; _];
static SLOTS_TAKEN: AtomicUsize = AtomicUsize::new(0);

static WATCHED: [AtomicBool; SIGNALS.end as usize] = [const { AtomicBool::new(false) }; _];
/// A bit for each signal whose entry has ever stood for `SIG_IGN`.
static EVER_IGNORED: AtomicU32 = AtomicU32::new(0);

fn is_handler(handler: sighandler_t) -> bool {
    !matches!(handler, SIG_DFL | SIG_IGN)
}

pub fn original(index: usize) -> Option<Original> {
    let slot = SLOTS.get(index)?;
    // SAFETY: a filled slot never changes.
    (slot.is_filled.load(SeqCst)).then(|| unsafe { *slot.original.get() })
}

/// `None` if all entries stand for something else.
fn entry_for(handler: sighandler_t, changed: c_int) -> Option<sighandler_t> {
    let is_same = |it: Original| (it.handler, it.changed) == (handler, changed);
    let known = (0..SLOTS_TAKEN.load(SeqCst)).find(|&index| original(index).is_some_and(is_same));
    let add = || {
        let take = |taken| (taken < entry::COUNT).then_some(taken + 1);
        let index = SLOTS_TAKEN.fetch_update(SeqCst, SeqCst, take).ok()?;
        let original = Original {
            handler,
            changed,
            runtime: Runtime::of(handler, changed & (SA_ONSTACK | SA_SIGINFO) == 0),
        };
        // SAFETY: the slot is ours until it is filled.
        unsafe { *SLOTS[index].original.get() = original };
        SLOTS[index].is_filled.store(true, SeqCst);
        Some(index)
    };
    known.or_else(add).map(entry::address)
}

/// Whether the signal is reported.
pub fn is_watched(number: c_int) -> bool {
    (WATCHED.get(number as usize)).is_some_and(|is_watched| is_watched.load(Relaxed))
}

/// Whether the kernel would call an entry of ours.
pub fn is_first(number: c_int) -> bool {
    entry::index_of(actions::handler(number)).is_some()
}

/// Turns an action of the program's into the one for the kernel.
pub fn wrap(number: c_int, action: &mut sigaction) {
    wrap_hiding(number, action, 0);
}

/// The program is not to see the flags `hidden`.
fn wrap_hiding(number: c_int, action: &mut sigaction, hidden: c_int) {
    let (handler, given) = (action.sa_sigaction, action.sa_flags);
    // To ignore the others has effects of its own, as with SIGCHLD.
    let is_reported_if_ignored =
        FATAL.contains(&number) || matches!(number, libc::SIGQUIT | libc::SIGUSR1 | libc::SIGUSR2);
    let flags = match handler {
        _ if entry::index_of(handler).is_some() => return,
        // Such a handler must not come to run on a signal stack that the program never made.
        _ if !is_watched(number) => match is_handler(handler) && given & SA_ONSTACK != 0 {
            true if is_watched(libc::SIGSEGV) && signal_stack::CAN_BE_LEFT => given,
            _ => return,
        },
        SIG_IGN if !is_reported_if_ignored => return,
        SIG_DFL | SIG_IGN => given & !(SA_RESETHAND | SA_NODEFER) | SA_RESTART | SA_ONSTACK,
        _ if number == libc::SIGSEGV => given & !SA_RESETHAND | SA_ONSTACK,
        _ => given & !SA_RESETHAND,
    } | SA_SIGINFO;
    if let Some(entry) = entry_for(handler, flags ^ given | hidden) {
        (action.sa_sigaction, action.sa_flags) = (entry, flags);
        if handler == SIG_IGN {
            EVER_IGNORED.fetch_or(1 << number, SeqCst);
        }
        if is_handler(handler) {
            runtimes::note_handler(number, handler);
        }
    }
}

/// Turns an action of the kernel's into the program's.
pub fn unwrap(action: &mut sigaction) {
    if let Some(original) = entry::index_of(action.sa_sigaction).and_then(original) {
        action.sa_sigaction = original.handler;
        action.sa_flags ^= original.changed & !SA_RESTORER;
        if original.changed & SA_RESTORER != 0 {
            action.sa_flags &= !SA_RESTORER;
            action.sa_restorer = None;
        }
    }
}

/// The handler as the program sees it.
pub fn programs_handler(number: c_int) -> sighandler_t {
    let handler = actions::handler(number);
    (entry::index_of(handler).and_then(original)).map_or(handler, |original| original.handler)
}

/// Changes the kernel's action, without undoing what another thread sets meanwhile. Returns the
/// handler that was there.
#[inline(never)]
fn change(number: c_int, edit: &dyn Fn(&mut sigaction)) -> Option<sighandler_t> {
    let gist = |action: &sigaction| (action.sa_sigaction, action.sa_flags & !SA_RESTORER);
    let mut action = actions::get(number)?;
    let mut expected = gist(&action);
    loop {
        let found = action.sa_sigaction;
        edit(&mut action);
        let wanted = gist(&action);
        if wanted == expected {
            return Some(found);
        }
        // SAFETY: the handler is an entry, or one that the program gave with these flags.
        action = unsafe { actions::exchange(number, &action) }?;
        if gist(&action) == expected {
            return Some(found);
        }
        expected = wanted;
    }
}

fn rewrap(number: c_int, action: &mut sigaction) {
    unwrap(action);
    wrap_hiding(number, action, !action.sa_flags & SA_RESTORER);
}

/// Gets in front of whatever action the kernel has.
pub fn step_in(number: c_int) -> Option<()> {
    change(number, &|action| rewrap(number, action)).map(drop)
}

/// Gives the kernel the program's own action.
pub fn step_aside(number: c_int) {
    change(number, &unwrap);
}

/// Reports the signal from now on.
pub fn watch(number: c_int) -> Option<()> {
    WATCHED.get(number as usize)?.store(true, SeqCst);
    if number == libc::SIGSEGV {
        SIGNALS.for_each(|other| _ = step_in(other));
    }
    step_in(number).filter(|()| programs_handler(number) == SIG_IGN || is_first(number))
}

/// Does what the kernel does for a one-shot handler. False if another thread has had the shot.
pub fn take_shot(number: c_int, index: usize) -> bool {
    let found = change(number, &|action| {
        if action.sa_sigaction == entry::address(index) {
            unwrap(action);
            action.sa_sigaction = SIG_DFL;
            wrap(number, action);
        }
    });
    let found = found.and_then(entry::index_of).and_then(original);
    found.is_none_or(|found| found.handler != SIG_DFL)
}

/// Has the kernel itself ignore the signals that the program ignores, since only then does a new
/// program inherit that. Returns those that [`resume_watching`] must be told of.
pub fn pass_on_ignored() -> u32 {
    let ignored = EVER_IGNORED.load(SeqCst);
    for number in bits(ignored).filter(|&number| programs_handler(number) == SIG_IGN) {
        step_aside(number);
    }
    ignored
}

pub fn resume_watching(signals: u32) {
    bits(signals).for_each(|number| _ = step_in(number));
}

fn bits(set: u32) -> impl Iterator<Item = c_int> {
    (1..32).filter(move |number| set >> number & 1 != 0)
}
