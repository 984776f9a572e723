//! Level 1 of the Itanium ABI for exceptions. None of these names is exported here: the throw library has
//! them, and jumps through [`__outwards_throw_entries`].

use super::accessors::*;
use super::definitions::Name;
use super::throw_context::ThrowContext;
use super::unwinder::{Unwinder, forward};
use crate::interpose::sanitizer;
use core::ffi::{c_int, c_void};
use core::ptr::from_mut;
use outwards::internals::arch::host::{self, Caller, with_caller};
use outwards::internals::arch::naked;
use outwards::internals::elf::frames::Bases;
use outwards::internals::report::crash::origins;
use outwards::internals::unwind::throwing::Flight;

// `_Unwind_Reason_Code`
const NO_REASON: c_int = 0;
const FOREIGN_EXCEPTION_CAUGHT: c_int = 1;
const FATAL_PHASE2_ERROR: c_int = 2;
const FATAL_PHASE1_ERROR: c_int = 3;
const END_OF_STACK: c_int = 5;
const HANDLER_FOUND: c_int = 6;
const INSTALL_CONTEXT: c_int = 7;
const CONTINUE_UNWIND: c_int = 8;

// `_Unwind_Action`
const SEARCH_PHASE: c_int = 1;
const CLEANUP_PHASE: c_int = 2;
const HANDLER_FRAME: c_int = 4;
const FORCE_UNWIND: c_int = 8;
const AT_END_OF_STACK: c_int = 16;

const VERSION: c_int = 1;

type Personality = unsafe extern "C" fn(c_int, c_int, u64, *mut Exception, *mut c_void) -> c_int;
type Stop = unsafe extern "C" fn(c_int, c_int, u64, *mut Exception, *mut c_void, usize) -> c_int;

/// `struct _Unwind_Exception`. Its private words mean what they do to libgcc and to LLVM's libunwind.
#[repr(C)]
struct Exception {
    class: u64,
    cleanup: Option<unsafe extern "C" fn(c_int, *mut Exception)>,
    /// For forced unwinding.
    stop: Option<Stop>,
    /// The argument for `stop`, or else the identity of the handler's frame.
    target: usize,
}

#[repr(transparent)]
pub struct Entry(*const ());
// SAFETY: it is the address of a function.
unsafe impl Sync for Entry {}

/// In the order of src/linking/throw.c.
#[unsafe(no_mangle)]
static __outwards_throw_entries: [Entry; 17] = [
    Entry(warm_up as _),
    Entry(raise_exception as _),
    Entry(resume as _),
    Entry(resume_or_rethrow as _),
    Entry(forced_unwind as _),
    Entry(delete_exception as _),
    Entry(_Unwind_GetGR::own as _),
    Entry(_Unwind_SetGR::own as _),
    Entry(_Unwind_GetIP::own as _),
    Entry(_Unwind_SetIP::own as _),
    Entry(_Unwind_GetIPInfo::own as _),
    Entry(_Unwind_GetCFA::own as _),
    Entry(_Unwind_GetRegionStart::own as _),
    Entry(_Unwind_GetLanguageSpecificData::own as _),
    Entry(_Unwind_GetDataRelBase::own as _),
    Entry(_Unwind_GetTextRelBase::own as _),
    Entry(sanitizer::default_options as _),
];

/// The client, as it was when it called.
struct Start<'a> {
    caller: &'a Caller,
    floats: &'a [u64],
    shadow_stack: u64,
}

/// Defines a function whose body gets a [`Start`].
macro_rules! entry {
    (fn $name:ident($start:ident $(, $argument:ident: $type:ty)*) -> $result:ty $body:block) => {
        naked! {
            unsafe extern "C" fn $name($($argument: $type),*) -> $result {
                with_caller!($name::enter)
            }
        }

        mod $name {
            use super::*;

            pub(super) unsafe extern "C" fn enter(caller: &Caller $(, $argument: $type)*) -> $result {
                // First, while these registers are still the client's.
                let floats = &host::preserved_floats();
                let $start = &Start { caller, floats, shadow_stack: host::clients_shadow_stack() };
                #[allow(clippy::macro_metavars_in_unsafe, reason = "the bodies are in this file")]
                // SAFETY: the client gives a live exception, and its frames have true tables.
                unsafe { $body }
            }
        }
    };
}

entry!(fn raise_exception(start, exception: *mut Exception) -> c_int {
    start.raise(exception)
});

entry!(fn resume(start, exception: *mut Exception) -> () {
    start.resume(exception);
    libc::abort()
});

entry!(fn resume_or_rethrow(start, exception: *mut Exception) -> c_int {
    if (*exception).stop.is_none() {
        return start.raise(exception);
    }
    start.resume(exception);
    libc::abort()
});

entry!(fn forced_unwind(start, exception: *mut Exception, stop: Stop, argument: usize) -> c_int {
    ((*exception).stop, (*exception).target) = (Some(stop), argument);
    start.resume(exception)
});

// Takes the page faults that the first throw would.
entry!(fn warm_up(start) -> () {
    ThrowContext::with(start.flight(), |it| it.enter_frame().and_then(|_| it.flight.step()));
});

unsafe extern "C" fn delete_exception(exception: *mut Exception) {
    // SAFETY: the client gives a live exception.
    unsafe {
        (*exception)
            .cleanup
            .map(|cleanup| cleanup(FOREIGN_EXCEPTION_CAUGHT, exception))
    };
}

/// # Safety
/// `personality` must be 0, or the routine of the context's frame.
#[inline(always)]
unsafe fn ask(
    personality: u64,
    actions: c_int,
    exception: *mut Exception,
    context: &mut ThrowContext,
) -> c_int {
    // SAFETY: the caller's promise.
    unsafe {
        let routine = core::mem::transmute::<u64, Option<Personality>>(personality);
        routine.map_or(CONTINUE_UNWIND, |routine| {
            routine(
                VERSION,
                actions,
                (*exception).class,
                exception,
                from_mut(context).cast(),
            )
        })
    }
}

/// Each of these returns only if it has failed, and needs a live exception.
impl Start<'_> {
    #[inline(always)]
    fn flight(&self) -> Flight {
        Flight::new(self.caller, self.floats, find_entry)
    }

    #[inline(never)]
    unsafe fn raise(&self, exception: *mut Exception) -> c_int {
        // SAFETY: the caller's promise.
        ThrowContext::with(self.flight(), |context| unsafe {
            if origins::are_wanted() {
                origins::note_throw(exception as u64, self.caller);
            }
            let handler = match search(exception, context) {
                Ok(handler) => handler,
                Err(reason) => return reason,
            };
            if origins::are_wanted() {
                origins::note_handler(exception as u64, handler);
            }
            ((*exception).stop, (*exception).target) = (None, handler);
            clean_up(exception, context, self.shadow_stack)
        })
    }

    #[inline(always)]
    unsafe fn resume(&self, exception: *mut Exception) -> c_int {
        // SAFETY: the caller's promise.
        ThrowContext::with(self.flight(), |it| unsafe {
            clean_up(exception, it, self.shadow_stack)
        })
    }
}

/// The first phase. It gives the handler's identity, and leaves the context at the first frame that has a
/// personality routine.
#[inline(always)]
unsafe fn search(exception: *mut Exception, context: &mut ThrowContext) -> Result<usize, c_int> {
    let mut first = None;
    loop {
        let personality = context.enter_frame().ok_or(END_OF_STACK)?;
        if personality != 0 {
            let first = first.get_or_insert(context.flight.place);
            // SAFETY: the routine is the frame's.
            match unsafe { ask(personality, SEARCH_PHASE, exception, context) } {
                HANDLER_FOUND => {
                    context.flight.place = *first;
                    return Ok(context.identity());
                }
                CONTINUE_UNWIND => {}
                _ => return Err(FATAL_PHASE1_ERROR),
            }
        }
        // SAFETY: the frame is live.
        unsafe { context.flight.step() }.ok_or(FATAL_PHASE1_ERROR)?;
    }
}

/// The second phase, up to the next landing pad. It returns only if it has failed.
#[inline(always)]
unsafe fn clean_up(
    exception: *mut Exception,
    context: &mut ThrowContext,
    shadow_stack: u64,
) -> c_int {
    // SAFETY: the exception and the context's frames are live.
    unsafe {
        let (stop, target) = ((*exception).stop, (*exception).target);
        loop {
            let (personality, mut actions) = (context.enter_frame(), CLEANUP_PHASE);
            if let Some(stop) = stop {
                actions |= FORCE_UNWIND | personality.map_or(AT_END_OF_STACK, |_| 0);
                let (class, context) = ((*exception).class, from_mut(context).cast());
                match stop(VERSION, actions, class, exception, context, target) {
                    NO_REASON if personality.is_none() => return END_OF_STACK,
                    NO_REASON => {}
                    _ => return FATAL_PHASE2_ERROR,
                }
            } else if context.identity() == target {
                actions |= HANDLER_FRAME;
            }
            match personality.map(|personality| ask(personality, actions, exception, context)) {
                Some(INSTALL_CONTEXT) => context.install(shadow_stack),
                Some(CONTINUE_UNWIND)
                    if actions & HANDLER_FRAME == 0 && context.flight.step().is_some() => {}
                _ => return FATAL_PHASE2_ERROR,
            }
        }
    }
}

fn find_entry(address: u64) -> Option<(u64, Bases)> {
    // `struct dwarf_eh_bases`
    let mut found = [0u64; 3];
    let (unwinder, bases) = (Unwinder::of_client(Name::FindFde, false)?, &raw mut found);
    let fde = forward!(
        unwinder,
        Name::FindFde,
        fn(address: u64, bases: *mut [u64; 3]) -> u64
    )?;
    let [text, data, _] = found;
    (fde != 0).then_some((fde, Bases { text, data }))
}
