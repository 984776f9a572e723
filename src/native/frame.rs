//! A frame as the native interface stores it.

use outwards::Frame;

/// The address is to be looked up as it is. Without this flag it is a return address, and the
/// call lies just before it.
#[expect(dead_code, reason = "it is named for clients")]
pub const OUTWARDS_FRAME_EXACT: u64 = 1;
/// The frame is the code to which a signal handler returns. The next one was interrupted.
#[expect(dead_code, reason = "it is named for clients")]
pub const OUTWARDS_FRAME_SIGNAL_TRAMPOLINE: u64 = 2;
/// An interpreter has given the frame, and the next native one runs it. The address is exact.
#[expect(dead_code, reason = "it is named for clients")]
pub const OUTWARDS_FRAME_INTERPRETED: u64 = 4;

/// One frame of a trace.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct outwards_frame {
    pub address: u64,
    /// `OUTWARDS_FRAME_` bits. Later versions may add others. The upper 48 bits tell which library
    /// of this process the frame was in, so that it keeps its names after `dlclose`; with zeros
    /// there, it is named from whatever is at its address now. In a process with a jitdump, they have
    /// the time of the sample instead, for a frame in generated code.
    pub flags: u64,
}

// Pointers to one are cast to the other.
const _: () = assert!(size_of::<outwards_frame>() == size_of::<Frame>());
