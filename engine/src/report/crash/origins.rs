//! Where C++ exceptions were first thrown, as far as they have passed through the throw library.
//!
//! An exception is known by the address of its `_Unwind_Exception`, and by the last word of that, in
//! which an unwinder notes the handler. The runtime clears the word in a new exception.

use super::chain;
use super::compose::exception::{UNWIND_SIZE, object_of};
use crate::arch::host::Caller;
use crate::report::model::{Ending, Frame, Thread};
use crate::space::Local;
use crate::sys::keyed::KeyedTable;
use crate::unwind::{End, TraceEntry, start};
use core::mem::MaybeUninit;
use core::sync::atomic::{AtomicUsize, Ordering::Relaxed};

const MOST_FRAMES: usize = 60;
const MARK_AT: u64 = 8 + 2 * size_of::<usize>() as u64;
/// The mark of an exception that has been thrown, and has no handler yet.
const THROWN: usize = 1;

/// The mark, whether the trace is whole, and the frames up to the first 0.
type Record = [usize; 2 + MOST_FRAMES];
static RECORDS: KeyedTable<{ 2 + MOST_FRAMES }> = KeyedTable::new();

/// An address, with flags in the bits that none has.
#[derive(Clone, Copy)]
struct Entry(usize);

const EXACT: usize = 1 << (usize::BITS - 1);
const TRAMPOLINE: usize = EXACT >> 1;

impl TraceEntry for Entry {
    fn return_address(address: u64) -> Self {
        Self(address as usize)
    }

    fn exact(address: u64) -> Self {
        Self(address as usize | EXACT)
    }

    fn signal_trampoline(address: u64) -> Self {
        Self(address as usize | EXACT | TRAMPOLINE)
    }
}

#[inline]
pub fn are_wanted() -> bool {
    chain::is_watched(libc::SIGABRT)
}

/// # Safety
/// `header` must be that of a live exception.
unsafe fn mark<'a>(header: u64) -> &'a AtomicUsize {
    // SAFETY: the caller's promise.
    unsafe { AtomicUsize::from_ptr((header + MARK_AT) as *mut usize) }
}

fn load(header: u64, mark: usize) -> Option<Record> {
    let mut record = [0; _];
    (RECORDS.load(header, &mut record) && record[0] == mark).then_some(record)
}

/// Takes a trace from `caller`, unless the exception has been thrown before.
///
/// # Safety
/// `header` must be that of a live exception.
#[inline(never)]
pub unsafe fn note_throw(header: u64, caller: &Caller) {
    // SAFETY: the caller's promise. The class tells that the runtime's own header lies before it.
    let (header, mark) = unsafe {
        let read = |address| Some((address as *const usize).read() as u64);
        let Some(object) = object_of(header, (header as *const [u8; 8]).read(), &read) else {
            return;
        };
        (object - UNWIND_SIZE, mark(object - UNWIND_SIZE))
    };
    if mark.compare_exchange(0, THROWN, Relaxed, Relaxed).is_ok() {
        let (mut frames, mut trace) = (
            [MaybeUninit::uninit(); MOST_FRAMES],
            start::from_caller(caller),
        );
        let count = trace.fill::<Entry>(&mut Local::new(), &mut frames);
        let mut record: Record = [0; _];
        (record[0], record[1]) = (THROWN, usize::from(trace.end() == End::Outermost));
        for (word, frame) in record[2..].iter_mut().zip(&frames[..count]) {
            // SAFETY: the walk has stored that many.
            *word = unsafe { frame.assume_init() }.0;
        }
        RECORDS.store(header, &record);
    }
}

/// To be called before the exception gets a new mark.
///
/// # Safety
/// As for [`note_throw`].
#[inline(never)]
pub unsafe fn note_handler(header: u64, new_mark: usize) {
    // SAFETY: the caller's promise.
    if let Some(mut record) = load(header, unsafe { mark(header) }.load(Relaxed)) {
        record[0] = new_mark;
        RECORDS.store(header, &record);
    }
}

/// The frames at which `object` was first thrown. `read` gives a word.
pub fn of(object: u64, read: &dyn Fn(u64) -> Option<u64>) -> Option<Thread<'static>> {
    let header = object.checked_sub(UNWIND_SIZE)?;
    let [_, is_whole, entries @ ..] = load(header, read(header + MARK_AT)? as usize)?;
    let frame = |(index, entry): (u64, usize)| {
        let address = (entry & !(EXACT | TRAMPOLINE)) as u64;
        Frame::new(index, address, entry & EXACT != 0, entry & TRAMPOLINE != 0)
    };
    let entries = entries.into_iter().take_while(|&entry| entry != 0);
    let frames = alloc::vec::Vec::from_iter((0..).zip(entries).map(frame));
    Some(Thread {
        ending: Ending::Walked(match (is_whole, frames.len()) {
            (0, MOST_FRAMES) => End::BufferFull,
            (0, _) => End::NoRule,
            _ => End::Outermost,
        }),
        frames,
        ..Thread::default()
    })
}
