//! The functions that take a context. Exceptions and thread cancellation call them too, with the
//! contexts of other unwinders.

use super::backtrace::Context;
use super::definitions::Name;
use super::unwinder::{Unwinder, forward};
use crate::arch::{Arch, Host, Slot};
use crate::elf::frames::Bases;
use crate::space::generated;
use core::ffi::{c_int, c_void};

/// Exports a function that runs `$body` on our contexts and forwards all others.
macro_rules! accessor {
    ($name:expr, fn $symbol:ident($ours:ident $(, $argument:ident: $type:ty)*) -> $result:ty $body:block) => {
        #[unsafe(no_mangle)]
        pub unsafe extern "C" fn $symbol(context: *mut c_void $(, $argument: $type)*) -> $result {
            // Apart, so that our own contexts do not pay for its frame.
            #[inline(never)]
            unsafe extern "C" fn foreign(context: *mut c_void $(, $argument: $type)*) -> $result {
                let unwinder = Unwinder::of_context(context, $name);
                let result = unwinder.and_then(|unwinder| {
                    forward!(unwinder, $name, fn(context: *mut c_void $(, $argument: $type)*) -> $result)
                });
                result.unwrap_or_default()
            }
            // SAFETY: the client gives the context that an unwinder gave it.
            match unsafe { Context::recognise(context) } {
                Some($ours) => $body,
                // SAFETY: as above.
                None => unsafe { foreign(context $(, $argument)*) },
            }
        }
    };
}

accessor!(Name::GetIp, fn _Unwind_GetIP(context) -> usize {
    context.ip as usize
});

accessor!(Name::GetIpInfo, fn _Unwind_GetIPInfo(context, is_exact: *mut c_int) -> usize {
    // SAFETY: the client gives a place for the flag.
    if let Some(is_exact) = unsafe { is_exact.as_mut() } {
        *is_exact = context.is_exact().into();
    }
    context.ip as usize
});

accessor!(Name::SetIp, fn _Unwind_SetIP(context, value: usize) -> () {
    context.ip = value as u64;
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
    bases(context).text as usize
});

accessor!(Name::GetDataRelBase, fn _Unwind_GetDataRelBase(context) -> usize {
    bases(context).data as usize
});

fn slot(dwarf: c_int) -> Option<Slot> {
    Host::slot(dwarf.try_into().ok()?)
}

/// Only registered tables have bases.
fn bases(context: &Context) -> Bases {
    let function = context.instruction().and_then(generated::function);
    function.map_or(Bases::NONE, |function| function.fde.fde.bases)
}
