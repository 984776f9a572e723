//! `unw_init_*`: setting a cursor up, and choosing how it reaches its target.

use super::abi::{Argument, INVALID, Outcome, Space as Handle, code};
use super::coredump::{self, Dump};
use super::cursor::{Route, UnwCursor};
use super::local::{self, THIS_PROCESS};
use super::processor;
use super::ptrace::{self, Tracee};
use super::target::Target;
use core::ffi::c_int;
use core::mem::MaybeUninit;
use outwards::internals::arch::{Arch, Host, Registers};

/// `UNW_INIT_SIGNAL_FRAME`
const SIGNAL_FRAME: c_int = 1;

impl UnwCursor {
    /// # Safety
    /// `context` must be null or a `unw_context_t`.
    #[inline]
    unsafe fn begin_locally(cursor: UninitCursor, context: Argument, is_exact: bool) -> Outcome {
        let cursor = cursor.filter(|_| !context.is_null()).ok_or(INVALID)?;
        let target = Target {
            space: &THIS_PROCESS,
            argument: context,
        };
        if !target.accessors().walks_like(&local::ACCESSORS) {
            return Self::begin_through_accessors(cursor, target, is_exact);
        }
        let route = match THIS_PROCESS.iterate_modules() {
            None => Route::Local,
            Some(_) => Route::LocalWhileKnown,
        };
        // SAFETY: the caller's promise.
        let registers = unsafe { processor::context_registers(context) };
        cursor.write(Self::new(target, route, registers, is_exact));
        Ok(())
    }

    /// Other registers are asked for when they are needed: perf complains of each that a sample
    /// lacks.
    #[inline(never)]
    fn begin_through_accessors(
        cursor: &mut MaybeUninit<Self>,
        target: Target,
        is_exact: bool,
    ) -> Outcome {
        let mut registers = Registers::UNKNOWN;
        let read = |slot| target.access_register(slot, None).map(|word| word as u64);
        registers.set(Host::IP, Some(read(Host::IP)?));
        registers.set(Host::SP, Some(read(Host::SP)?));
        registers.set(Host::FP, read(Host::FP).ok());
        cursor.write(Self::new(target, Route::Accessors, registers, is_exact));
        Ok(())
    }
}

/// A cursor that has yet to be set up.
type UninitCursor<'a> = Option<&'a mut MaybeUninit<UnwCursor>>;

export! {
    ["_U", "_UL"] fn init_local(cursor: UninitCursor, context: Argument) -> c_int {
        // SAFETY: the client's promise.
        code(unsafe { UnwCursor::begin_locally(cursor, context, false) })
    }
}

export! {
    ["_U", "_UL"] fn init_local2(cursor: UninitCursor, context: Argument, flag: c_int) -> c_int {
        if !matches!(flag, 0 | SIGNAL_FRAME) {
            return INVALID;
        }
        // SAFETY: the client's promise.
        code(unsafe { UnwCursor::begin_locally(cursor, context, flag == SIGNAL_FRAME) })
    }
}

/// # Safety
/// As for [`Target::new`].
unsafe fn begin_remotely(cursor: UninitCursor, space: Handle, argument: Argument) -> Outcome {
    // SAFETY: the caller's promise. This process's accessors take a context, and our others a handle.
    unsafe {
        let target = Target::new(space, argument)?;
        if target.space.is_this_process() {
            return UnwCursor::begin_locally(cursor, argument, true);
        }
        let cursor = cursor.ok_or(INVALID)?;
        let (route, registers) = if target.accessors().walks_like(&ptrace::ACCESSORS) {
            (Route::Tracee, Tracee::of(argument)?.begin_walk()?)
        } else if target.accessors().walks_like(&coredump::ACCESSORS) {
            (Route::Dump, Dump::of(argument)?.registers()?)
        } else {
            return UnwCursor::begin_through_accessors(cursor, target, true);
        };
        cursor.write(UnwCursor::new(target, route, registers, true));
        Ok(())
    }
}

export! {
    ["_U", "_UL"] fn init_remote(cursor: UninitCursor, space: Handle, argument: Argument) -> c_int {
        // SAFETY: the client's promise.
        code(unsafe { begin_remotely(cursor, space, argument) })
    }
}
