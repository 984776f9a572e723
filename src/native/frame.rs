//! A frame as the native interface stores it.

use crate::space::local::LoadId;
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
    /// `OUTWARDS_FRAME_` bits. Later versions may add others. The upper 48 bits tell which library
    /// of this process the frame was in, so that it keeps its names after `dlclose`; with zeros
    /// there, it is named from whatever is at its address now.
    pub flags: u64,
}

impl outwards_frame {
    const LOAD_SHIFT: u32 = u64::BITS - LoadId::BITS;

    /// An address within the instruction that the frame is at.
    #[inline]
    pub(super) fn instruction(&self) -> u64 {
        (self.address).wrapping_sub(u64::from(self.flags & OUTWARDS_FRAME_EXACT == 0))
    }

    #[inline]
    pub(super) fn load(&self) -> LoadId {
        LoadId(self.flags >> Self::LOAD_SHIFT)
    }

    #[inline]
    pub(super) fn remember_load(&mut self, id_at: impl FnOnce(u64) -> LoadId) {
        self.flags |= id_at(self.instruction()).0 << Self::LOAD_SHIFT;
    }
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
