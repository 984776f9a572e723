//! On 32-bit Arm, `_Unwind_GetIP` and its like are inline functions that call these.

use super::accessible::Accessible;
use super::call_sites;
use super::context::Context;
use super::definitions::Name;
use super::unwinder::accessor_for;
use core::ffi::{c_int, c_void};
use outwards::internals::arch::{Arch, Host, Slot};

/// `_Unwind_VRS_Result`
#[repr(C)]
#[derive(Default)]
pub enum Outcome {
    Done,
    NotImplemented,
    #[default]
    Failed,
}

/// Like libgcc, this serves only the core registers, as 32-bit numbers: both are code 0.
fn core_register(class: c_int, number: u32, representation: c_int) -> Result<Slot, Outcome> {
    match (class, number, representation) {
        (0, 0..16, 0) => Ok(number as Slot),
        (0, ..) => Err(Outcome::Failed),
        _ => Err(Outcome::NotImplemented),
    }
}

/// The address with its Thumb bit, which a call leaves in the link register.
fn program_counter(context: &mut Context) -> u64 {
    let link = Host::LINK.and_then(|link| context.register(link));
    link.filter(|&link| link & !1 == context.ip)
        .unwrap_or(context.ip)
}

/// These have too many arguments to be told their call site. Every Arm program starts with its
/// unwinder, so one entry serves all sites, and the function itself stands for them.
macro_rules! accessor {
    ($name:expr, fn $symbol:ident($ours:ident $(, $argument:ident: $type:ty)*) -> $result:ty $body:block) => {
        #[unsafe(no_mangle)]
        pub unsafe extern "C" fn $symbol(context: *mut c_void $(, $argument: $type)*) -> $result {
            fn site() {}
            let site = (site as *const ()).expose_provenance() + 2 * $name as usize;
            serve!($name, false, site, context, $ours, ($($argument: $type),*) -> $result $body)
        }
    };
}

accessor!(Name::VrsGet, fn _Unwind_VRS_Get(context, class: c_int, number: u32, representation: c_int, value: *mut u32) -> Outcome {
    let found = match core_register(class, number, representation) {
        Ok(Host::IP) => program_counter(context),
        Ok(slot) => context.register(slot).unwrap_or(0),
        Err(outcome) => return outcome,
    };
    // SAFETY: the client gives a place for the value.
    unsafe { value.write_unaligned(found as u32) };
    Outcome::Done
});

accessor!(Name::VrsSet, fn _Unwind_VRS_Set(context, class: c_int, number: u32, representation: c_int, value: *const u32) -> Outcome {
    // SAFETY: the client gives a value.
    let value = || unsafe { value.read_unaligned() }.into();
    match core_register(class, number, representation) {
        Ok(Host::IP) => context.ip = Host::code_address(value()),
        Ok(slot) => context.set_register(slot, value()),
        Err(outcome) => return outcome,
    }
    Outcome::Done
});
