//! The functions that take a context. Exceptions and thread cancellation call them too, with the
//! contexts of other unwinders.

use super::accessible::Accessible;
use super::call_sites::{self, Site, with_site};
use super::context::Context;
use super::definitions::Name;
use super::unwinder::accessor_for;
use core::ffi::{c_int, c_void};
use outwards::internals::arch::naked;
use outwards::internals::arch::{Arch, Host, Slot};

/// Runs `$body` on our contexts, and forwards all others.
macro_rules! serve {
    ($name:expr, $is_for_throws:expr, $site:expr, $context:ident, $ours:ident, ($($argument:ident: $type:ty),*) -> $result:ty $body:block) => {{
        type Function = unsafe extern "C" fn(*mut c_void $(, $type)*) -> $result;
        // Each is apart, so that passing a call on needs no frame.
        #[inline(never)]
        extern "C" fn own($ours: &mut Context $(, $argument: $type)*) -> $result $body
        #[cold]
        #[inline(never)]
        unsafe extern "C" fn unknown(site: usize, context: *mut c_void $(, $argument: $type)*) -> $result {
            // SAFETY: every definition of the name has this type, and the client's promises hold.
            unsafe {
                let function = call_sites::function(site, $name).or_else(|| accessor_for(site, context, $name));
                function.map_or_else(Default::default, |function| {
                    core::mem::transmute::<usize, Function>(function)(context $(, $argument)*)
                })
            }
        }
        #[allow(unused_unsafe, clippy::macro_metavars_in_unsafe, reason = "the body has its own blocks")]
        // SAFETY: as above, and the client gives the context that an unwinder gave it.
        unsafe {
            #[cfg(any(target_arch = "x86_64", target_arch = "aarch64"))]
            if let Some($ours) = crate::libgcc::throw_context::ThrowContext::recognise($context) {
                if !$is_for_throws {
                    core::hint::cold_path();
                }
                return $body;
            }
            if let Some(context) = Context::recognise($context) {
                // The host's throws must not pay for a taken branch.
                core::hint::cold_path();
                return own(context $(, $argument)*);
            }
            let site = $site;
            match call_sites::function_at_a_glance(site, $name) {
                Some(function) => core::mem::transmute::<usize, Function>(function)($context $(, $argument)*),
                None => unknown(site, $context $(, $argument)*),
            }
        }
    }};
}

macro_rules! accessor {
    ($name:expr, fn $symbol:ident($ours:ident $(, $argument:ident: $type:ty)*) -> $result:ty $body:block) => {
        #[allow(non_snake_case)]
        pub mod $symbol {
            use super::*;

            #[cfg(any(target_arch = "x86_64", target_arch = "aarch64"))]
            naked! {
                /// For the throw library, in which the exported name may end.
                pub unsafe extern "C" fn own(context: *mut c_void $(, $argument: $type)*) -> $result {
                    with_site!(enter::<true>)
                }
            }
            naked! {
                #[unsafe(no_mangle)]
                unsafe extern "C" fn $symbol(context: *mut c_void $(, $argument: $type)*) -> $result {
                    with_site!(enter::<false>)
                }
            }
            unsafe extern "C" fn enter<const IS_FOR_THROWS: bool>(site: Site, context: *mut c_void $(, $argument: $type)*) -> $result {
                serve!($name, IS_FOR_THROWS, site.address(), context, $ours, ($($argument: $type),*) -> $result $body)
            }
        }
    };
}

accessor!(Name::GetIp, fn _Unwind_GetIP(context) -> usize {
    context.ip() as usize
});

accessor!(Name::GetIpInfo, fn _Unwind_GetIPInfo(context, is_exact: *mut c_int) -> usize {
    // SAFETY: the client gives a place for the flag.
    if let Some(is_exact) = unsafe { is_exact.as_mut() } {
        *is_exact = context.is_exact().into();
    }
    context.ip() as usize
});

accessor!(Name::SetIp, fn _Unwind_SetIP(context, value: usize) -> () {
    context.set_ip(value as u64);
});

accessor!(Name::GetCfa, fn _Unwind_GetCFA(context) -> usize {
    context.cfa() as usize
});

accessor!(Name::GetGr, fn _Unwind_GetGR(context, number: c_int) -> usize {
    slot(number).and_then(|slot| context.register(slot)).unwrap_or(0) as usize
});

accessor!(Name::SetGr, fn _Unwind_SetGR(context, number: c_int, value: usize) -> () {
    if let Some(slot) = slot(number) {
        context.set_register(slot, value as u64);
    }
});

accessor!(Name::GetRegionStart, fn _Unwind_GetRegionStart(context) -> usize {
    context.procedure_start().unwrap_or(0) as usize
});

accessor!(Name::GetLsda, fn _Unwind_GetLanguageSpecificData(context) -> usize {
    context.lsda().unwrap_or(0) as usize
});

accessor!(Name::GetTextRelBase, fn _Unwind_GetTextRelBase(context) -> usize {
    context.bases().text as usize
});

accessor!(Name::GetDataRelBase, fn _Unwind_GetDataRelBase(context) -> usize {
    context.bases().data as usize
});

fn slot(dwarf: c_int) -> Option<Slot> {
    Host::slot(dwarf.try_into().ok()?)
}
