//! A frame as traces store it.

use crate::space::foreign::Snapshot;
use crate::space::generated::Moment;
use crate::space::local::LoadId;
use crate::unwind::TraceEntry;
use core::fmt;

/// One frame of a trace. A frame of this process remembers its library, and so keeps its names after
/// `dlclose`.
///
/// It has the layout of `outwards_frame` in the C interface.
#[repr(C)]
#[derive(Clone, Copy, Default, PartialEq, Eq, Hash)]
pub struct Frame {
    address: u64,
    flags: u64,
}

impl Frame {
    const EXACT: u64 = 1;
    const SIGNAL_TRAMPOLINE: u64 = 2;
    const INTERPRETED: u64 = 4;
    const LOAD_SHIFT: u32 = u64::BITS - LoadId::BITS;

    /// A frame that made a call, which returns to `address`.
    #[inline]
    pub const fn returning_to(address: u64) -> Self {
        Self { address, flags: 0 }
    }

    /// A frame that was about to run the instruction at `address`.
    #[inline]
    pub const fn at(address: u64) -> Self {
        Self {
            address,
            flags: Self::EXACT,
        }
    }

    pub(super) const fn interpreted(address: u64) -> Self {
        Self {
            address,
            flags: Self::EXACT | Self::INTERPRETED,
        }
    }

    /// A return address, unless the frame [is exact](Self::is_exact).
    #[inline]
    pub fn address(self) -> u64 {
        self.address
    }

    /// Whether the address is that of an instruction that was about to run.
    #[inline]
    pub fn is_exact(self) -> bool {
        self.flags & Self::EXACT != 0
    }

    /// Whether this is the code to which a signal handler returns. The next frame was interrupted.
    #[inline]
    pub fn is_signal_trampoline(self) -> bool {
        self.flags & Self::SIGNAL_TRAMPOLINE != 0
    }

    /// Whether an [interpreter](super::ThisProcess::register_interpreter) has given the frame. The next
    /// native one runs it.
    #[inline]
    pub fn is_interpreted(self) -> bool {
        self.flags & Self::INTERPRETED != 0
    }

    /// An address within the instruction that the frame is at: a return address may already belong
    /// to the next line or function.
    #[inline]
    pub fn instruction(self) -> u64 {
        self.address.wrapping_sub(u64::from(!self.is_exact()))
    }

    #[inline]
    pub(super) fn load(self) -> LoadId {
        LoadId(self.flags >> Self::LOAD_SHIFT)
    }

    /// A frame of another process has this in place of its load.
    #[inline]
    pub(super) fn moment(self) -> Moment {
        Moment(self.load().0)
    }

    pub(super) fn remember_moment(&mut self, view: &Snapshot) {
        self.remember_load(|address| LoadId(view.moment_for(address).0));
    }

    #[inline]
    pub(super) fn remember_load(&mut self, id_at: impl FnOnce(u64) -> LoadId) {
        self.flags |= id_at(self.instruction()).0 << Self::LOAD_SHIFT;
    }
}

impl fmt::Debug for Frame {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        let kind = if self.is_exact() {
            "at"
        } else {
            "returning_to"
        };
        write!(out, "Frame::{kind}({:#x})", self.address)
    }
}

#[doc(hidden)]
impl TraceEntry for Frame {
    #[inline]
    fn return_address(address: u64) -> Self {
        Self::returning_to(address)
    }

    #[inline]
    fn exact(address: u64) -> Self {
        Self::at(address)
    }

    #[inline]
    fn signal_trampoline(address: u64) -> Self {
        Self {
            address,
            flags: Self::EXACT | Self::SIGNAL_TRAMPOLINE,
        }
    }
}

/// Lets a walk fill a buffer of frames.
#[inline]
pub(super) fn as_room(frames: &mut [Frame]) -> &mut [core::mem::MaybeUninit<Frame>] {
    // SAFETY: the layouts are the same, and walks store only whole frames.
    unsafe { core::slice::from_raw_parts_mut(frames.as_mut_ptr().cast(), frames.len()) }
}
