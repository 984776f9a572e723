//! Runtimes whose handlers end the process by a system call of their own, which nothing can see
//! coming. The report must be written before they run, so their verdict has to be foreseen.

use super::delivery::Delivery;
use super::{chain, imports};
use crate::space::local;
use crate::symbols;
use crate::sys::{side_stack, signal_stack};
use core::sync::atomic::Ordering::Relaxed;
use core::sync::atomic::{AtomicBool, AtomicUsize};
use libc::{SIGBUS, SIGFPE, SIGSEGV, sighandler_t};

/// Whose code shares a module with a handler.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Runtime {
    Other,
    Go,
    Sanitizer,
}

static HAS_GO: AtomicBool = AtomicBool::new(false);
/// The first handler that the process had for each of the fatal signals, which are below 32.
static FIRST_HANDLERS: [AtomicUsize; 32] = [const { AtomicUsize::new(0) }; _];

impl Runtime {
    /// Both kinds ask for the signal stack and the signal's particulars.
    pub fn of(handler: sighandler_t, asks_for_both: bool) -> Self {
        match asks_for_both.then(|| local::loaded_module(handler as u64)) {
            Some(Some(module)) if imports::mentions(module, b"_cgo_topofstack") => {
                HAS_GO.store(true, Relaxed);
                Self::Go
            }
            // A weak import, which shows even in a program that exports nothing of the runtime.
            Some(Some(module)) if imports::mentions(module, b"__sanitizer_symbolize_code") => {
                Self::Sanitizer
            }
            _ => Self::Other,
        }
    }

    pub fn will_end_process(self, handler: sighandler_t, delivery: &Delivery) -> bool {
        match self {
            Self::Other => false,
            Self::Go => is_fatal_to_go(handler, delivery),
            Self::Sanitizer => side_stack::run(|| is_sanitizers(handler)).flatten() == Some(true),
        }
    }
}

/// Go asks the kernel itself for a thread's signal stack, and relies on the one that it finds.
pub fn has_go() -> bool {
    HAS_GO.load(Relaxed)
}

pub fn note_handler(number: core::ffi::c_int, handler: sighandler_t) {
    if let Some(first) = FIRST_HANDLERS.get(number as usize) {
        let _ = first.compare_exchange(0, handler, Relaxed, Relaxed);
    }
}

/// A fault on a goroutine's stack becomes a panic, which may be recovered. One on the thread's own
/// stack is in C or in the runtime, and is fatal unless Go found a handler to pass it on to.
fn is_fatal_to_go(handler: sighandler_t, delivery: &Delivery) -> bool {
    let (number, sp) = (delivery.number(), delivery.frame.position().sp);
    // Go has one handler for all signals, that of preemption included.
    let is_gos = || chain::programs_handler(libc::SIGURG) == handler;
    let is_first = FIRST_HANDLERS[number as usize % 32].load(Relaxed) == handler;
    let is_outside_go = || delivery.is_overflow() || signal_stack::is_on_own_stack(sp);
    let is_fatal = match number {
        _ if !delivery.is_fault() => delivery.is_from_abort(),
        SIGSEGV | SIGBUS | SIGFPE => is_first && is_outside_go(),
        _ => is_first,
    };
    is_fatal && is_gos()
}

/// A sanitizer's runtime may be linked into the program, beside the program's own handlers.
fn is_sanitizers(handler: sighandler_t) -> Option<bool> {
    const NAME: &[u8] = b"OnDeadlySignal";
    let symbol = symbols::function(local::module(handler as u64)?, handler as u64)?;
    let mut parts = symbol.name.to_bytes().windows(NAME.len());
    Some(parts.any(|part| part == NAME))
}
