//! Callbacks by which interpreters in this process add their own frames to a walk.

use crate::sys::clock::wait_until;
use core::ffi::c_void;
use core::ptr::null_mut;
use core::sync::atomic::Ordering::{Relaxed, SeqCst};
use core::sync::atomic::{AtomicBool, AtomicPtr, AtomicUsize};
use core::time::Duration;

const MOST: usize = 4;
/// Ends a walk through a list of calls that has become a circle.
const MOST_FRAMES: u32 = 1 << 20;
/// No processor lets an interrupted function keep more below its stack pointer.
const RED_ZONE: u64 = 512;
/// A walk that a `fork` or a `siglongjmp` has left behind never ends.
const PATIENCE: Duration = Duration::from_secs(2);

/// What an interpreter is asked: which of its calls does this native frame run?
///
/// It has the layout of `outwards_interpreter_query` in the C interface.
#[repr(C)]
#[derive(Debug)]
#[non_exhaustive]
pub struct InterpreterQuery {
    /// An address within the instruction that the native frame is at.
    pub native_address: u64,
    /// The lowest address of the native frame's part of the stack.
    pub stack_start: u64,
    /// One past the highest.
    pub stack_end: u64,
    /// The interpreter's own place in its calls. It is 0 at first, and stays as it was left
    /// throughout a walk.
    pub position: usize,
    /// The kernel's id of the thread whose stack is walked, or 0 for the calling thread.
    pub thread: i32,
}

/// Gives the address in registered code of the next call, or 0 if the native frame has no more.
pub type Callback = unsafe extern "C" fn(*mut c_void, *mut InterpreterQuery) -> u64;

struct Slot {
    is_taken: AtomicBool,
    callback: AtomicPtr<()>,
    data: AtomicPtr<c_void>,
    /// The calls that are under way.
    users: AtomicUsize,
    /// Changes with the interpreter, whose positions mean nothing to the next.
    generation: AtomicUsize,
}

static SLOTS: [Slot; MOST] = [const {
    Slot {
        is_taken: AtomicBool::new(false),
        callback: AtomicPtr::new(null_mut()),
        data: AtomicPtr::new(null_mut()),
        users: AtomicUsize::new(0),
        generation: AtomicUsize::new(0),
    }
}; _];
static COUNT: AtomicUsize = AtomicUsize::new(0);

/// Returns the number by which to remove it, or `None` if there are too many.
///
/// # Safety
/// Until then, any thread may call `callback` with `data` at any time, also in a signal handler.
pub unsafe fn add(callback: Callback, data: *mut c_void) -> Option<usize> {
    let number = SLOTS
        .iter()
        .position(|it| !it.is_taken.swap(true, SeqCst))?;
    let slot = &SLOTS[number];
    slot.data.store(data, SeqCst);
    slot.generation.fetch_add(1, SeqCst);
    slot.callback.store(callback as *mut (), SeqCst);
    COUNT.fetch_add(1, SeqCst);
    Some(number)
}

/// Waits for the calls that are under way.
pub fn remove(number: usize) {
    let slot = &SLOTS[number];
    slot.callback.store(null_mut(), SeqCst);
    COUNT.fetch_sub(1, SeqCst);
    wait_until(PATIENCE, || slot.users.load(SeqCst) == 0);
    slot.is_taken.store(false, SeqCst);
}

#[inline]
pub fn are_any() -> bool {
    COUNT.load(Relaxed) != 0
}

/// The interpreters' part in one walk.
pub struct InterpretedFrames {
    thread: i32,
    /// Each interpreter's generation and position.
    places: [(usize, usize); MOST],
    left: u32,
}

impl InterpretedFrames {
    /// `thread` is 0 for the calling one.
    pub fn new(thread: i32) -> Self {
        let place = |slot: &Slot| (slot.generation.load(SeqCst), 0);
        Self {
            thread,
            places: SLOTS.each_ref().map(place),
            left: MOST_FRAMES,
        }
    }

    /// Offers `accept` the address of each call that a native frame runs, innermost first, while it
    /// returns true. The frame is at `address`, and has the stack from `sp` up to its caller's.
    pub fn visit(
        &mut self,
        address: u64,
        is_exact: bool,
        [sp, caller_sp]: [u64; 2],
        accept: &mut dyn FnMut(u64) -> bool,
    ) {
        let places = SLOTS.iter().zip(&mut self.places);
        for (slot, (generation, position)) in places.filter(|_| sp <= caller_sp) {
            while self.left > 0 && !slot.callback.load(Relaxed).is_null() {
                let mut query = InterpreterQuery {
                    native_address: address.wrapping_sub(u64::from(!is_exact)),
                    stack_start: sp.saturating_sub(RED_ZONE * u64::from(is_exact)),
                    stack_end: caller_sp,
                    position: *position,
                    thread: self.thread,
                };
                let found = slot.ask(*generation, &mut query);
                *position = query.position;
                if found == 0 {
                    break;
                }
                self.left -= 1;
                if !accept(found) {
                    return;
                }
            }
        }
    }
}

impl Slot {
    fn ask(&self, generation: usize, query: &mut InterpreterQuery) -> u64 {
        self.users.fetch_add(1, SeqCst);
        // SAFETY: it is null or a callback.
        let callback: Option<Callback> =
            unsafe { core::mem::transmute(self.callback.load(SeqCst)) };
        let data = self.data.load(SeqCst);
        let callback = callback.filter(|_| self.generation.load(SeqCst) == generation);
        // SAFETY: whoever removes the callback waits for us, and until then it may be called.
        let found = callback.map_or(0, |callback| unsafe { callback(data, query) });
        self.users.fetch_sub(1, SeqCst);
        found
    }
}
