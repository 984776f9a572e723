//! What libunwind's interface has for the host processor alone. Each processor's module gives the
//! same items, and exports that processor's own symbols.

pub mod float_homes;
#[cfg(any(target_arch = "x86_64", target_arch = "arm"))]
mod no_floats;
#[cfg_attr(target_arch = "x86_64", path = "x86_64.rs")]
#[cfg_attr(target_arch = "x86", path = "i386.rs")]
#[cfg_attr(target_arch = "aarch64", path = "aarch64.rs")]
#[cfg_attr(target_arch = "arm", path = "arm.rs")]
#[cfg_attr(target_arch = "powerpc", path = "powerpc.rs")]
#[cfg_attr(target_arch = "powerpc64", path = "powerpc.rs")]
#[cfg_attr(target_arch = "riscv64", path = "riscv64.rs")]
#[cfg_attr(target_arch = "s390x", path = "s390x.rs")]
mod own;
#[cfg(not(any(target_arch = "x86", target_arch = "x86_64")))]
mod preserving;
mod resuming;
#[cfg(target_arch = "x86_64")]
mod shadow_stack;

pub(super) use own::*;
pub(super) use resuming::ResumedFrame;

use core::ffi::c_int;
use outwards::internals::arch::{Arch, Host, Slot};

/// The slot that a cursor reads for a number. On aarch64 `UNW_REG_IP` is also the link register's.
#[inline]
pub fn cursor_slot(number: c_int) -> Option<Slot> {
    slot(number).map(|slot| match slot {
        _ if cfg!(target_arch = "aarch64") && Host::LINK == Some(slot) => Host::IP,
        slot => slot,
    })
}

/// The place of a register that lies `offset` bytes past `base`.
#[cfg(not(any(target_arch = "x86_64", target_arch = "arm")))]
fn bytes_at(base: u64, offset: u16, size: u64) -> Option<outwards::internals::elf::Extent> {
    let address = base.checked_add(offset.into())?;
    Some(outwards::internals::elf::Extent { address, size })
}
