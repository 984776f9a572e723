//! One signal, as it came to one thread.

use super::entry::Call;
use crate::arch::host::{self, Caller};
use crate::arch::{Arch, Host};
use crate::report::model::Event;
use crate::report::signals;
use crate::space::{Local, Space, local};
use crate::symbols;
use crate::sys::probe;
use crate::sys::{clock, side_stack, syscall, tasks};
use crate::unwind::{Cursor, Frame, Position};
use core::ffi::{c_int, c_void};
use core::ops::Range;
use libc::{SIGBUS, SIGFPE, SIGILL, SIGSEGV, SIGTRAP, siginfo_t, stack_t};

#[derive(Clone)]
pub struct Delivery {
    /// The interrupted instruction and stack pointer.
    pub key: [u64; 2],
    pub process: libc::pid_t,
    pub info: siginfo_t,
    pub frame: Frame<Host>,
    /// What the handler returns to, if we were told.
    pub context: Option<*mut c_void>,
}

/// Whether an argument of a handler can be read. The kernel's lie on the stack, just above us.
fn is_readable(pointer: *const c_void, size: usize) -> bool {
    const NEAR: usize = 2048;
    // SAFETY: the bytes are not used.
    pointer.addr().wrapping_sub(psm::stack_pointer().addr()) < NEAR
        || unsafe { probe::bytes(pointer.addr() as u64, size) }.is_some()
}

/// The registers and the mask of a `ucontext_t` lie within so many bytes.
const CONTEXT_SIZE: usize = 512;

impl Delivery {
    /// A handler that passes a signal on to an entry may give only its number. The trace then
    /// starts in that entry.
    #[inline(never)]
    pub fn new(caller: &Caller, number: c_int, info: *mut siginfo_t, context: *mut c_void) -> Self {
        /// An `si_code` that tells nothing.
        const UNKNOWN: c_int = -128;
        Self::of_frame(number, info, context).unwrap_or_else(|| {
            // SAFETY: any bytes are a `siginfo_t`.
            let mut info: siginfo_t = unsafe { core::mem::zeroed() };
            (info.si_signo, info.si_code) = (number, UNKNOWN);
            Self::at(Frame::new(caller.registers(), false), info, None)
        })
    }

    /// From the arguments of a running handler, if they are the kernel's.
    #[inline(never)]
    pub fn of_frame(number: c_int, info: *mut siginfo_t, context: *mut c_void) -> Option<Self> {
        if !is_readable(info.cast(), size_of::<siginfo_t>()) || !is_readable(context, CONTEXT_SIZE)
        {
            return None;
        }
        // SAFETY: both can be read, and any bytes are a `siginfo_t`.
        let info = Some(unsafe { info.read_unaligned() }).filter(|it| it.si_signo == number)?;
        // IBM Z delivers these with the address past the faulting instruction.
        let is_past = cfg!(target_arch = "s390x")
            && matches!(number, SIGILL | SIGFPE | SIGTRAP)
            && info.si_code > 0;
        // SAFETY: as above.
        let frame = Frame::new(unsafe { host::context_registers(context) }, !is_past);
        Some(Self::at(frame, info, Some(context)))
    }

    fn at(frame: Frame<Host>, info: siginfo_t, context: Option<*mut c_void>) -> Self {
        let Position { ip, sp, .. } = frame.position();
        Self {
            key: [ip, sp],
            process: tasks::process_id(),
            info,
            frame,
            context,
        }
    }

    /// The interrupted stack pointer and the signal stack, if the kernel went from one to the other.
    pub fn change_of_stack(call: &Call) -> Option<(usize, Range<usize>)> {
        const STACK_AT: usize = 2 * size_of::<usize>();
        if !is_readable(call.context, CONTEXT_SIZE) {
            return None;
        }
        // SAFETY: the context can be read, and begins with flags, a link and the signal stack.
        let stack = unsafe { (call.context.byte_add(STACK_AT).cast::<stack_t>()).read_unaligned() };
        let stack = stack.ss_sp.addr()..stack.ss_sp.addr().saturating_add(stack.ss_size);
        if !stack.contains(&call.context.addr()) {
            return None;
        }
        // SAFETY: as above.
        let sp = unsafe { host::context_registers(call.context) }.get(Host::SP)? as usize;
        (!stack.contains(&sp.wrapping_sub(1))).then_some((sp, stack))
    }

    /// Whether it is one of the signals with which a program crashes.
    pub fn is_fatal_kind(&self) -> bool {
        signals::FATAL.contains(&self.number())
    }

    pub fn number(&self) -> c_int {
        self.info.si_signo
    }

    /// Whether an instruction of the thread caused it. Such a signal cannot be ignored.
    pub fn is_fault(&self) -> bool {
        let is_advice = self.number() == SIGBUS && self.info.si_code == libc::BUS_MCEERR_AO;
        self.is_fatal_kind() && self.info.si_code > 0 && !is_advice
    }

    fn sender(&self) -> Option<libc::pid_t> {
        let is_sent = matches!(
            self.info.si_code,
            libc::SI_USER | libc::SI_TKILL | libc::SI_QUEUE
        );
        // SAFETY: a signal with such a code has the field.
        is_sent.then(|| unsafe { self.info.si_pid() })
    }

    pub fn is_from_this_process(&self) -> bool {
        self.sender() == Some(self.process)
    }

    fn fault_address(&self) -> Option<u64> {
        let has_address = matches!(self.number(), SIGSEGV | SIGBUS | SIGILL | SIGFPE | SIGTRAP)
            && (1..libc::SI_KERNEL).contains(&self.info.si_code);
        // SAFETY: a signal with such a code has the field.
        has_address.then(|| unsafe { self.info.si_addr() }.addr() as u64)
    }

    /// Whether the instruction is sure to fail again. Memory may have been mapped since.
    pub fn will_fault_again(&self) -> bool {
        let is_access = matches!(
            (self.number(), self.info.si_code),
            (SIGSEGV, 1 | 2) | (SIGBUS, libc::BUS_ADRERR)
        );
        is_access
            && self
                .fault_address()
                .is_some_and(|address| !probe::is_page_readable(address))
    }

    /// Lets the signal in when the handler returns. `ppoll` and its like unblock signals only while
    /// they wait, and the context holds the mask from before them.
    pub fn unblock_on_return(&self) {
        if let Some(context) = self.context {
            // SAFETY: the context is that of the running handler.
            unsafe { crate::sys::signals::unblock_on_return(context, self.number()) };
        }
    }

    /// Has the instruction that caused the signal run again when the handler returns, and cause it
    /// again. `None` if that cannot be arranged.
    pub fn repeat(&self) -> Option<()> {
        /// A memory tag's mismatch that is told some time after the access.
        const SEGV_MTEAERR: c_int = 8;
        const IS_X86: bool = cfg!(any(target_arch = "x86", target_arch = "x86_64"));
        const IS_IBM_Z: bool = cfg!(target_arch = "s390x");
        let [ip, _] = self.key;
        let follows = |code: &[u8]| {
            let (start, mut found) = (ip.wrapping_sub(code.len() as u64), [0; 2]);
            Local::new().read_code(start, &mut found[..code.len()]);
            found.starts_with(code).then_some(start)
        };
        let start = match (self.number(), self.info.si_code) {
            (libc::SIGSYS, _) if IS_X86 || IS_IBM_Z => ip - 2,
            // Thumb's `svc` is the short one.
            (libc::SIGSYS, _) if cfg!(target_arch = "arm") => follows(b"\0\xdf").unwrap_or(ip - 4),
            (libc::SIGSYS, _) => ip - 4,
            // `int3`, `int1` or `int 3`. After a single step or a watchpoint there is none.
            (SIGTRAP, libc::SI_KERNEL | libc::TRAP_BRKPT) if IS_X86 => follows(b"\xcc")
                .or_else(|| follows(b"\xf1"))
                .or_else(|| follows(b"\xcd\x03"))?,
            (SIGTRAP, _) if IS_X86 => return None,
            (SIGILL | SIGFPE | SIGTRAP, _) if IS_IBM_Z => self.fault_address()?,
            (SIGSEGV, SEGV_MTEAERR) => return None,
            _ => return Some(()),
        };
        let offset = host::context_offset(Host::IP)?;
        // SAFETY: the context is that of the running handler, and has the register there.
        unsafe { (self.context?.byte_add(offset).cast::<usize>()).write(start as usize) };
        Some(())
    }

    /// Whether the fault is at the stack's end: just below it, or in a frame that reaches past it.
    pub fn is_overflow(&self) -> bool {
        let [ip, sp] = self.key;
        let address = self
            .fault_address()
            .filter(|&address| self.number() == SIGSEGV && address != ip);
        address.is_some_and(|it| signals::is_at_stack_end(it, sp, &probe::is_page_readable))
    }

    /// Whether `abort` raised it, which ends the process even if a handler returns.
    pub fn is_from_abort(&self) -> bool {
        const DEEPEST: usize = 6;
        let search = || {
            let (space, mut cursor) = (&mut Local::new(), Cursor::new(self.frame));
            for _ in 0..DEEPEST {
                cursor.step(space).ok()?;
                let address = cursor.position().instruction();
                let module = space.module(address)?;
                let symbol = symbols::exported(&module, address)
                    .or_else(|| symbols::function(&module, address));
                if symbol.is_some_and(|symbol| symbol.name == c"abort") {
                    return Some(());
                }
            }
            None
        };
        self.number() == libc::SIGABRT
            && self.is_from_this_process()
            && side_stack::run(search).flatten().is_some()
    }

    /// `has_callers` tells a full stack from a wild stack pointer.
    pub fn event<'a>(&self, name: &'a str, is_fatal: bool, has_callers: bool) -> Event<'a> {
        let program = local::module(syscall::auxiliary(libc::AT_ENTRY) as u64);
        let cause = match has_callers && self.is_overflow() {
            true => signals::OVERFLOW,
            false => signals::cause(self.number(), self.info.si_code),
        };
        Event {
            process: self.process,
            program: program.map_or(b"", |module| module.path().to_bytes()),
            time: clock::seconds_since_1970(),
            number: self.number(),
            name: name.as_bytes(),
            code: self.info.si_code,
            cause: cause.as_bytes(),
            address: self.fault_address(),
            sender: self.sender(),
            is_fatal,
        }
    }
}
