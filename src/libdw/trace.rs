//! Traces in GHC's layout, which Haskell code reads directly.

use super::session::LibdwSession;
use alloc::boxed::Box;
use core::alloc::Layout;
use core::ffi::{c_int, c_void};
use core::mem::MaybeUninit;
use core::ptr::null_mut;
use outwards::End;
use outwards::internals::arch::host::{Caller, with_caller};
use outwards::internals::arch::{Host, naked};
use outwards::internals::space::Local;
use outwards::internals::sys::heap::try_uninit;
use outwards::internals::unwind::rule::{Rule, Source};
use outwards::internals::unwind::{Position, TraceEntry, rule_at, start};

/// The frames in one chunk. A longer trace that Haskell code has taken has them all in `last`, which
/// is then that much larger, and its other chunks are empty: go by each chunk's `n_frames`.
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

impl Chunk {
    /// The layout of a chunk that holds so many frames.
    fn layout(count: usize) -> Layout {
        let further = count.clamp(BACKTRACE_CHUNK_SZ, MOST_FRAMES) - BACKTRACE_CHUNK_SZ;
        let size = size_of::<Self>() + further * size_of::<LookupAddress>();
        Layout::from_size_align(size, align_of::<Self>()).unwrap_or(Layout::new::<Self>())
    }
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
    // SAFETY: the client gives up one of our traces, whose later chunks are blocks of their own.
    unsafe {
        while !(*(*trace).last).next.is_null() {
            let chunk = (*trace).last;
            (*trace).last = (*chunk).next;
            alloc::alloc::dealloc(chunk.cast(), Chunk::layout((*chunk).count));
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
    let (first, mut allowed) = (walk.position(), MOST_FRAMES);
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
    if MOST_FRAMES - allowed > BACKTRACE_CHUNK_SZ && is_in_haskell(&mut process, first) {
        // SAFETY: the trace is new, and has that many frames.
        unsafe { gather(trace) };
    }
    trace
}

#[inline(never)]
fn is_in_haskell(process: &mut Local, at: Position) -> bool {
    Rule::with_blank(|rule| {
        rule_at::<Host>(process, at, rule).is_some() && rule.head.source == Source::Haskell
    })
}

/// Moves all frames into a new last chunk, unless memory is exhausted.
///
/// base lists the chunks from `last` on, and C code in the opposite order, so they agree only on a
/// single one. The empty chunks stay, for code that works out their number from that of the frames.
///
/// # Safety
/// `trace` must come from `backtraceAlloc`, and have no more than [`MOST_FRAMES`].
#[cold]
unsafe fn gather(trace: *mut Backtrace) {
    // SAFETY: the new chunk has room for the frames of all others, which the trace owns.
    unsafe {
        let (count, last) = ((*trace).n_frames, (*trace).last);
        let all = alloc::alloc::alloc(Chunk::layout(count)).cast::<BacktraceChunk>();
        if all.is_null() {
            return;
        }
        let mut place = frames_of(all).add(count);
        for chunk in chunks_from(last) {
            place = place.sub((*chunk).n_frames);
            place.copy_from_nonoverlapping(frames_of(chunk), (*chunk).n_frames);
            (*chunk).n_frames = 0;
        }
        ((*all).n_frames, (*all).next, (*trace).last) = (count, last, all);
    }
}

/// A chunk's first frame. There may be more than its type says.
fn frames_of(chunk: *mut BacktraceChunk) -> *mut *mut c_void {
    (chunk.wrapping_byte_add(core::mem::offset_of!(BacktraceChunk, frames))).cast()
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
            let mut results = (0..(*last).n_frames.min(MOST_FRAMES))
                .map(|index| visit(frames_of(last).add(index).read_unaligned()));
            return results.find(|&result| result != 0).unwrap_or(0);
        }
        match each_frame_of(middle, count - count / 2, visit) {
            0 => each_frame_of(last, count / 2, visit),
            result => result,
        }
    }
}
