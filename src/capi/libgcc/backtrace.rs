//! `_Unwind_Backtrace`, and the context that it hands to its callback.

use crate::arch::host::{Caller, with_caller};
use crate::arch::{Arch, Host, Slot};
use crate::space::Local;
use crate::unwind::{Cursor, End, Frame, procedure};
use core::ffi::{c_int, c_void};

const NO_REASON: c_int = 0;
/// Arm's exception handling ABI has only `_URC_FAILURE`.
const FATAL_PHASE1_ERROR: c_int = if Host::HAS_EXIDX { 9 } else { 3 };
const END_OF_STACK: c_int = 5;

/// Mixed with a context's own address. Other unwinders begin theirs with a pointer or a register.
const TAG: usize = 0xa5d3_96c1_7e4b_e82d_u64 as usize;

type Callback = unsafe extern "C" fn(context: *mut c_void, argument: *mut c_void) -> c_int;

#[repr(C)]
pub struct Context {
    tag: usize,
    /// What the client is told. It is 0 in the frame that libgcc reports beyond the outermost.
    pub ip: u64,
    is_beyond_outermost: bool,
    space: Local,
    cursor: Cursor<Host>,
}

impl Context {
    /// The context, if it is one of ours.
    ///
    /// # Safety
    /// `context` must be null or some unwinder's, in use by this thread alone.
    #[inline]
    pub unsafe fn recognise<'a>(context: *mut c_void) -> Option<&'a mut Self> {
        // SAFETY: every unwinder's context starts with a word, and only ours have the tag there.
        unsafe {
            let is_ours = *context.cast::<usize>().as_ref()? == context as usize ^ TAG;
            is_ours.then(|| &mut *context.cast())
        }
    }

    pub fn is_exact(&self) -> bool {
        self.cursor.position().is_exact && !self.is_beyond_outermost
    }

    /// The canonical frame address of the frame that this one called.
    #[inline]
    pub fn cfa(&mut self) -> u64 {
        let here = self.cursor.position();
        if self.is_beyond_outermost {
            procedure::frame_address::<Host>(&mut self.space, here).unwrap_or(here.sp)
        } else {
            here.sp.wrapping_add(Host::CFA_BIAS.into())
        }
    }

    pub fn register(&mut self, slot: Slot) -> Option<u64> {
        match slot {
            Host::IP => Some(self.ip),
            Host::SP => Some(self.cfa().wrapping_sub(Host::CFA_BIAS.into())),
            _ => self.cursor.frame(&mut self.space).registers.get(slot),
        }
    }

    pub fn set_register(&mut self, slot: Slot, value: u64) {
        self.cursor.edit(&mut self.space, |frame| {
            frame.registers.set(slot, Some(value));
        });
    }

    pub fn procedure_start(&mut self) -> Option<u64> {
        procedure::start::<Host>(&mut self.space, self.cursor.position().instruction())
    }

    pub fn lsda(&mut self) -> Option<u64> {
        let instruction = self.instruction()?;
        procedure::at::<Host>(&mut self.space, instruction)?.lsda
    }

    pub fn instruction(&self) -> Option<u64> {
        (!self.is_beyond_outermost).then(|| self.cursor.position().instruction())
    }
}

#[unsafe(naked)]
#[unsafe(no_mangle)]
pub unsafe extern "C" fn _Unwind_Backtrace(callback: Callback, argument: *mut c_void) -> c_int {
    with_caller!(walk)
}

unsafe extern "C" fn walk(
    caller: &Caller,
    callback: Option<Callback>,
    argument: *mut c_void,
) -> c_int {
    let Some(callback) = callback else {
        return FATAL_PHASE1_ERROR;
    };
    let mut context = Context {
        tag: 0,
        ip: caller.ip(),
        is_beyond_outermost: false,
        space: Local::new(),
        cursor: Cursor::new(Frame::new(caller.registers(), false)),
    };
    context.tag = &raw const context as usize ^ TAG;
    let reason = loop {
        // SAFETY: the client gives a function that takes this argument.
        if unsafe { callback((&raw mut context).cast(), argument) } != NO_REASON {
            break FATAL_PHASE1_ERROR;
        }
        if context.is_beyond_outermost {
            break END_OF_STACK;
        }
        match context.cursor.step(&mut context.space) {
            Ok(_) => context.ip = context.cursor.position().ip,
            Err(End::Outermost) if Host::HAS_EXIDX => break END_OF_STACK,
            Err(End::Outermost) => (context.ip, context.is_beyond_outermost) = (0, true),
            Err(End::NoRule) => break END_OF_STACK,
            Err(_) => break FATAL_PHASE1_ERROR,
        }
    };
    // SAFETY: the field is ours. Another unwinder's context may come to lie here, and leave its
    // first word unwritten.
    unsafe { (&raw mut context.tag).write_volatile(0) };
    reason
}

/// Takes a return address.
#[unsafe(no_mangle)]
pub extern "C" fn _Unwind_FindEnclosingFunction(address: *mut c_void) -> *mut c_void {
    let start = (address as usize as u64)
        .checked_sub(1)
        .and_then(|call| procedure::start::<Host>(&mut Local::new(), call));
    start.unwrap_or(0) as *mut c_void
}
