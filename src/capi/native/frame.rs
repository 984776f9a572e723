//! A frame as the native interface stores it.

use crate::unwind::TraceEntry;

/// The address is to be looked up as it is. Without this flag it is a return address, and the
/// call lies just before it.
pub const OUTWARDS_FRAME_EXACT: u64 = 1;
/// The frame is the code to which a signal handler returns. The next one was interrupted.
pub const OUTWARDS_FRAME_SIGNAL_TRAMPOLINE: u64 = 2;

/// One frame of a trace.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct outwards_frame {
    pub address: u64,
    /// `OUTWARDS_FRAME_` bits. Later versions may add others.
    pub flags: u64,
}

impl TraceEntry for outwards_frame {
    #[inline]
    fn return_address(address: u64) -> Self {
        Self { address, flags: 0 }
    }

    #[inline]
    fn exact(address: u64) -> Self {
        Self {
            address,
            flags: OUTWARDS_FRAME_EXACT,
        }
    }

    #[inline]
    fn signal_trampoline(address: u64) -> Self {
        Self {
            address,
            flags: OUTWARDS_FRAME_EXACT | OUTWARDS_FRAME_SIGNAL_TRAMPOLINE,
        }
    }
}
