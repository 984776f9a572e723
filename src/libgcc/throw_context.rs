//! The context that a throw hands to personality routines.
//!
//! Some of those call accessors that never come to us: a plugin's static libgcc, or the one that glibc
//! has loaded to cancel threads. So it begins as libgcc's `struct _Unwind_Context` does, whose layout is
//! kept for that very mix, and its first word serves LLVM's accessors too.

use super::accessible::Accessible;
use super::llvm::Methods;
use super::llvm_methods::methods;
use core::ffi::c_void;
use core::mem::MaybeUninit;
use outwards::internals::arch::{Arch, Host, Slot};
use outwards::internals::elf::frames::Bases;
use outwards::internals::unwind::throwing::Flight;

/// One more than libgcc's `DWARF_FRAME_REGISTERS`.
const COLUMNS: usize = if cfg!(target_arch = "x86_64") { 18 } else { 98 };
const IS_SIGNAL_FRAME: u64 = 1 << 63;
/// The context has `by_value`.
const IS_EXTENDED: u64 = 1 << 62;

/// Mixed with the context's own address, in the column of a register that no call preserves.
const TAG: u64 = 0x6c1b_f7a2_d049_35e8;
const TAG_AT: usize = 2;

static METHODS: Methods = methods::<ThrowContext>();

#[repr(C)]
pub struct ThrowContext {
    /// libgcc's `_Unwind_SetGR` puts a landing pad's two arguments first.
    columns: [u64; TAG_AT + 1],
    other_columns: MaybeUninit<[u64; COLUMNS - TAG_AT - 1]>,
    cfa: u64,
    ip: u64,
    lsda: u64,
    bases: [u64; 2],
    start: u64,
    flags: u64,
    version_and_arguments_size: [u64; 2],
    by_value: [bool; COLUMNS],
    pub flight: Flight,
}

impl ThrowContext {
    /// Runs `job` with a context, which is known as ours for that long.
    #[inline(always)]
    pub fn with<R>(flight: Flight, job: impl FnOnce(&mut Self) -> R) -> R {
        let context = &mut Self {
            columns: [0; _],
            other_columns: MaybeUninit::uninit(),
            cfa: 0,
            ip: 0,
            lsda: 0,
            bases: [0; _],
            start: 0,
            flags: 0,
            version_and_arguments_size: [0; _],
            by_value: [true; _],
            flight,
        };
        context.columns[0] = &raw const METHODS as u64;
        context.columns[TAG_AT] = &raw const *context as u64 ^ TAG;
        let result = job(context);
        context.disown();
        result
    }

    /// Another unwinder's context may come to lie here, and leave that word unwritten.
    #[inline(always)]
    fn disown(&mut self) {
        // SAFETY: the word is ours.
        unsafe { (&raw mut self.columns[TAG_AT]).write_volatile(0) };
    }

    /// The context, if it is one of these.
    ///
    /// # Safety
    /// `context` must be null or some unwinder's, in use by this thread alone.
    #[inline(always)]
    pub unsafe fn recognise<'a>(context: *mut c_void) -> Option<&'a mut Self> {
        // SAFETY: every unwinder's context has three words, and only these have the tag there.
        unsafe {
            let words = context.cast::<[u64; 3]>().as_ref()?;
            (words[TAG_AT] == context as u64 ^ TAG).then(|| &mut *context.cast())
        }
    }

    /// Shows the flight's frame. Gives its personality routine or 0, and `None` at the end of the stack.
    #[inline(always)]
    pub fn enter_frame(&mut self) -> Option<u64> {
        let (here, found) = (self.flight.position(), self.flight.describe());
        let handling = found.unwrap_or_default();
        (self.ip, self.cfa, self.lsda, self.start) =
            (here.ip, here.sp, handling.lsda, handling.start);
        self.flags = IS_EXTENDED | if here.is_exact { IS_SIGNAL_FRAME } else { 0 };
        Some(found?.personality)
    }

    /// Tells the frame from all others, as libgcc does, since either of us may end the other's throw.
    #[inline(always)]
    pub fn identity(&self) -> usize {
        (self.cfa - u64::from(self.is_exact())) as usize
    }

    /// # Safety
    /// The frame's personality routine must have asked for it.
    #[inline(always)]
    pub unsafe fn install(&mut self, shadow_stack: u64) -> ! {
        if self.columns[0] != &raw const METHODS as u64 {
            self.set_register(0, self.columns[0]);
            self.set_register(1, self.columns[1]);
        }
        self.disown();
        // gdb's `next` learns here where a throw will land.
        probe::probe!(libgcc, unwind, self.cfa, self.ip);
        // SAFETY: the caller's promise.
        unsafe { self.flight.land(self.ip, shadow_stack) }
    }
}

impl Accessible for ThrowContext {
    #[inline(always)]
    fn ip(&self) -> u64 {
        self.ip
    }

    #[inline(always)]
    fn set_ip(&mut self, value: u64) {
        self.ip = value;
    }

    #[inline(always)]
    fn is_exact(&self) -> bool {
        self.flags & IS_SIGNAL_FRAME != 0
    }

    #[inline(always)]
    fn cfa(&mut self) -> u64 {
        self.cfa
    }

    fn register(&mut self, slot: Slot) -> Option<u64> {
        match slot {
            Host::IP => Some(self.ip),
            _ => self.flight.place.registers.get(slot),
        }
    }

    #[inline(always)]
    fn set_register(&mut self, slot: Slot, value: u64) {
        self.flight.place.registers.set(slot, Some(value));
    }

    #[inline(always)]
    fn procedure_start(&mut self) -> Option<u64> {
        Some(self.start)
    }

    #[inline(always)]
    fn lsda(&mut self) -> Option<u64> {
        Some(self.lsda)
    }

    /// libstdc++ asks only for an encoding that needs one.
    #[inline(never)]
    fn bases(&mut self) -> Bases {
        self.flight.bases()
    }
}
