//! Traces in GHC's layout, which Haskell code reads directly.

use super::session::LibdwSession;
use alloc::boxed::Box;
use core::ffi::{c_int, c_void};
use core::mem::MaybeUninit;
use core::ptr::null_mut;
use outwards::End;
use outwards::internals::arch::host::{Caller, with_caller};
use outwards::internals::arch::naked;
use outwards::internals::space::Local;
use outwards::internals::sys::heap::try_uninit;
use outwards::internals::unwind::TraceEntry;
use outwards::internals::unwind::start;

/// The frames in one chunk.
pub const BACKTRACE_CHUNK_SZ: usize = 256;
const MOST_FRAMES: usize = 5000;

/// Part of a trace.
#[repr(C, packed)]
pub struct BacktraceChunk {
    pub n_frames: usize,
    /// The chunk that was filled before this one, or NULL.
    pub next: *mut BacktraceChunk,
    /// Innermost first. Each is the address to look up: a return address less one, or the
    /// address of an interrupted instruction or of a signal trampoline.
    pub frames: [*mut c_void; BACKTRACE_CHUNK_SZ],
}

/// A trace.
#[repr(C)]
pub struct Backtrace {
    /// The sum over all chunks.
    pub n_frames: usize,
    /// The chunk with the outermost frames.
    pub last: *mut BacktraceChunk,
}

/// A chunk as we make it: aligned, with its unused frames left unwritten.
#[repr(C)]
struct Chunk {
    count: usize,
    next: *mut Chunk,
    frames: [MaybeUninit<LookupAddress>; BACKTRACE_CHUNK_SZ],
}

/// A `Backtrace` with its first chunk, in one allocation.
#[repr(C)]
struct OwnedTrace {
    count: usize,
    last: *mut Chunk,
    first: Chunk,
}

const _: () = assert!(size_of::<Chunk>() == size_of::<BacktraceChunk>());

#[derive(Clone, Copy)]
#[repr(transparent)]
struct LookupAddress(*mut c_void);

impl TraceEntry for LookupAddress {
    #[inline]
    fn return_address(address: u64) -> Self {
        Self::exact(address.wrapping_sub(1))
    }

    #[inline]
    fn exact(address: u64) -> Self {
        Self(address as *mut c_void)
    }
}

/// Lets `fill` write into the room that is left in the last chunk, or in a new one, and counts
/// the frames that it reports. Returns that number, which is 0 if memory is exhausted.
///
/// # Safety
/// `trace` must come from `backtraceAlloc`.
#[inline]
unsafe fn append(
    trace: *mut Backtrace,
    fill: impl FnOnce(&mut [MaybeUninit<LookupAddress>]) -> usize,
) -> usize {
    let trace = trace.cast::<OwnedTrace>();
    // SAFETY: the trace owns its chunks, and a new chunk's header is written before it is read.
    unsafe {
        if (*(*trace).last).count >= BACKTRACE_CHUNK_SZ {
            let Some(chunk) = try_uninit::<Chunk>() else {
                return 0;
            };
            let chunk = Box::into_raw(chunk).cast::<Chunk>();
            ((*chunk).count, (*chunk).next) = (0, (*trace).last);
            (*trace).last = chunk;
        }
        let chunk = &mut *(*trace).last;
        let added = fill(&mut chunk.frames[chunk.count..]);
        chunk.count += added;
        (*trace).count += added;
        added
    }
}

/// Returns an empty trace with one empty chunk, or NULL if memory is exhausted. Async-signal-safe.
#[unsafe(no_mangle)]
pub extern "C" fn backtraceAlloc() -> *mut Backtrace {
    new_trace()
}

#[inline]
fn new_trace() -> *mut Backtrace {
    try_uninit::<OwnedTrace>().map_or(null_mut(), |trace| {
        let trace = Box::into_raw(trace).cast::<OwnedTrace>();
        // SAFETY: the memory is ours, and these are all the fields that must have a value.
        unsafe {
            ((*trace).count, (*trace).last) = (0, &raw mut (*trace).first);
            ((*trace).first.count, (*trace).first.next) = (0, null_mut());
        }
        trace.cast()
    })
}

/// Appends an outer frame to a trace from this library. If memory is exhausted, the trace stays as
/// it was. Async-signal-safe.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn backtracePush(trace: *mut Backtrace, pc: *mut c_void) {
    if !trace.is_null() {
        // SAFETY: the client gives one of our traces.
        unsafe {
            append(trace, |room| {
                room.first_mut()
                    .map(|place| place.write(LookupAddress(pc)))
                    .map_or(0, |_| 1)
            })
        };
    }
}

/// Frees a trace from this library, on any thread. NULL is allowed. Async-signal-safe.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn backtraceFree(trace: *mut Backtrace) {
    if trace.is_null() {
        return;
    }
    let trace = trace.cast::<OwnedTrace>();
    // SAFETY: the client gives up one of our traces, whose later chunks are boxes of their own.
    unsafe {
        while !(*(*trace).last).next.is_null() {
            (*trace).last = Box::from_raw((*trace).last).next;
        }
        drop(Box::from_raw(trace));
    }
}

naked! {
    /// Returns the calling thread's stack, at most 5000 frames of it. Returns NULL if `session` is
    /// NULL or memory is exhausted. Async-signal-safe.
    #[unsafe(no_mangle)]
    pub unsafe extern "C" fn libdwGetBacktrace(session: *mut LibdwSession) -> *mut Backtrace {
        with_caller!(take_trace)
    }
}

extern "C" fn take_trace(caller: &Caller, session: *mut LibdwSession) -> *mut Backtrace {
    let trace = if session.is_null() {
        null_mut()
    } else {
        new_trace()
    };
    let (mut process, mut walk) = (Local::new(), start::from_caller(caller));
    let mut allowed = MOST_FRAMES;
    while !trace.is_null() && allowed > 0 && walk.end() == End::BufferFull {
        let fill = |room: &mut [_]| {
            let count = room.len().min(allowed);
            walk.fill(&mut process, &mut room[..count])
        };
        // SAFETY: the trace is new.
        match unsafe { append(trace, fill) } {
            0 => break,
            added => allowed -= added,
        }
    }
    trace
}

/// Calls `callback` for each frame, innermost first, until it returns other than 0. Returns that
/// result, or 0. A NULL trace is an empty one. Async-signal-safe.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn libdwForEachFrameOutwards(
    trace: *mut Backtrace,
    callback: Option<unsafe extern "C" fn(pc: *mut c_void, data: *mut c_void) -> c_int>,
    data: *mut c_void,
) -> c_int {
    // SAFETY: the client gives a trace or NULL, and a callback that takes its data.
    callback.map_or(0, |callback| unsafe {
        each_frame(trace, &mut |pc| callback(pc, data))
    })
}

/// # Safety
/// `trace` must be null or a well-formed trace.
pub(super) unsafe fn each_frame(
    trace: *const Backtrace,
    visit: &mut dyn FnMut(*mut c_void) -> c_int,
) -> c_int {
    // SAFETY: the caller's promise.
    unsafe {
        let Some(trace) = trace.as_ref() else {
            return 0;
        };
        let count = chunks_from(trace.last).count();
        each_frame_of(trace.last, count, visit)
    }
}

unsafe fn chunks_from(last: *mut BacktraceChunk) -> impl Iterator<Item = *mut BacktraceChunk> {
    let present = |chunk: *mut BacktraceChunk| (!chunk.is_null()).then_some(chunk);
    core::iter::successors(present(last), move |&chunk| {
        // SAFETY: the callers give a well-formed list.
        present(unsafe { (*chunk).next })
    })
}

/// Visits `count` chunks against the direction of their links, by halves, so that it neither
/// allocates nor changes a trace that other threads may be reading.
unsafe fn each_frame_of(
    last: *mut BacktraceChunk,
    count: usize,
    visit: &mut dyn FnMut(*mut c_void) -> c_int,
) -> c_int {
    // SAFETY: the list from `last` has `count` chunks, each with as many frames as it says.
    unsafe {
        let Some(middle) = chunks_from(last).nth(count / 2) else {
            return 0;
        };
        if count == 1 {
            let mut results = (0..(*last).n_frames.min(BACKTRACE_CHUNK_SZ))
                .map(|index| visit((*last).frames[index]));
            return results.find(|&result| result != 0).unwrap_or(0);
        }
        match each_frame_of(middle, count - count / 2, visit) {
            0 => each_frame_of(last, count / 2, visit),
            result => result,
        }
    }
}
