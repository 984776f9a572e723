//! What libunwind's interface has for the host processor alone. Each processor's module gives the
//! same items, and exports that processor's own symbols.

#[cfg_attr(target_arch = "x86_64", path = "x86_64.rs")]
#[cfg_attr(target_arch = "x86", path = "i386.rs")]
#[cfg_attr(target_arch = "aarch64", path = "aarch64.rs")]
#[cfg_attr(target_arch = "arm", path = "arm.rs")]
#[cfg_attr(target_arch = "powerpc64", path = "ppc64.rs")]
mod own;
mod resuming;
#[cfg(target_arch = "x86_64")]
mod shadow_stack;

pub(super) use own::*;
pub(super) use resuming::ResumedFrame;

use super::abi::BAD_REGISTER;
use core::ffi::{c_int, c_void};
use outwards::internals::arch::{Arch, Host, Slot};

/// The slot that a cursor reads for a number. On aarch64 `UNW_REG_IP` is also the link register's.
#[inline]
pub fn cursor_slot(number: c_int) -> Option<Slot> {
    slot(number).map(|slot| match slot {
        _ if cfg!(target_arch = "aarch64") && Host::LINK == Some(slot) => Host::IP,
        slot => slot,
    })
}

export! {
    /// Cursors give no floating-point register.
    ["_U", "_UL"] fn get_fpreg(_walk: *mut c_void, _number: c_int, _value: *mut c_void) -> c_int {
        BAD_REGISTER
    }
}

export! {
    /// The value that follows is the caller's to pop.
    ["_U", "_UL"] fn set_fpreg(_walk: *mut c_void, _number: c_int) -> c_int {
        BAD_REGISTER
    }
}
