//! Resuming a frame on x86-64 while a shadow stack is in force.
//!
//! That holds a word for each live call, and a token for each running signal handler: one for each
//! step of a walk. Those of abandoned frames must be popped, and no `ret` may lead elsewhere.

use super::resuming::edit_signal_frame;
use crate::libunwind::abi::BAD_FRAME;
use core::ffi::c_int;
use outwards::internals::arch::host::{self, Caller, with_caller};
use outwards::internals::arch::{Host, Registers};
use outwards::internals::space::Local;
use outwards::internals::unwind::{Cursor, Frame, Position};

const ENTRY: u64 = 8;

/// The way from here out to the frame that holds a stack address.
struct Unwound {
    sp: u64,
    /// The shadow stack pointer in the frame that the walk has come to.
    top: u64,
    /// The last trampoline on the way, and the shadow stack pointer there.
    trampoline: Option<(Position, u64)>,
    /// Whether a signal interrupted the frame, so that all its registers are live.
    is_interrupted: bool,
}

#[unsafe(naked)]
extern "C" fn follow(route: &mut Unwound) -> bool {
    with_caller!(follow_from)
}

extern "C" fn follow_from(caller: &Caller, route: &mut Unwound) -> bool {
    let mut space = Local::new();
    let mut cursor = Cursor::<Host>::new(Frame::new(caller.registers(), false));
    while cursor.position().sp != route.sp {
        let callee = cursor.position();
        if cursor.step(&mut space).is_err() {
            return false;
        }
        let caller = cursor.position();
        if caller.is_exact {
            route.trampoline = Some((callee, route.top));
        } else if (callee.sp..caller.sp).contains(&route.sp) {
            // The frame has grown since its context was taken.
            break;
        }
        (route.top, route.is_interrupted) = (route.top + ENTRY, caller.is_exact);
    }
    true
}

/// Goes on with `registers`, in the frame around `sp`. Returns only an error, if no walk leads there.
///
/// # Safety
/// A shadow stack must be in force, and the frames inside that one must have nothing to drop.
#[inline(never)]
pub unsafe fn resume(mut registers: Registers<Host>, sp: u64, leaves_handler: bool) -> c_int {
    let mut route = Unwound {
        sp,
        top: host::shadow_stack_pointer(),
        trampoline: None,
        is_interrupted: false,
    };
    if !follow(&mut route) {
        return BAD_FRAME;
    }
    if !route.is_interrupted {
        host::pop_shadow_stack_first(&mut registers, route.top);
    }
    // SAFETY: the caller's promise, and the walk has found the trampoline live.
    unsafe {
        if let Some((trampoline, top)) = route.trampoline
            && (leaves_handler || route.is_interrupted)
        {
            registers = edit_signal_frame(trampoline, &registers);
            host::pop_shadow_stack_first(&mut registers, top);
        }
        host::jump_without_return(&registers)
    }
}
