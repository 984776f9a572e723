//! What libunwind's interface has for the host processor alone. Each module here gives the same
//! items, and exports that processor's own symbols.

#[cfg(target_arch = "x86_64")]
mod x86_64;
#[cfg(target_arch = "x86_64")]
pub(super) use x86_64::*;
