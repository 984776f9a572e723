//! The context that `_Unwind_Backtrace` hands to its callback.
//!
//! Most callbacks want only addresses, so the tuned loop finds a few frames at a time. The first
//! question about a register hands the rest of the walk to a cursor.

use super::accessible::Accessible;
use super::llvm;
use core::ffi::{c_int, c_void};
use core::mem::MaybeUninit;
use outwards::End;
use outwards::internals::arch::host::Caller;
use outwards::internals::arch::{Arch, Host, Registers, Slot};
use outwards::internals::elf::frames::Bases;
use outwards::internals::space::{Local, generated};
use outwards::internals::unwind::{Cursor, Frame, Position, Trace, TraceEntry, procedure};

const NO_REASON: c_int = 0;
const END_OF_STACK: c_int = 5;

/// Mixed with a context's own address. Other unwinders have a pointer or a register in its place.
const TAG: usize = 0xa5d3_96c1_7e4b_e82d_u64 as usize;
/// They wait on the client's stack, which may be a small one.
const FRAMES_AT_A_TIME: usize = 8;

pub type Callback = unsafe extern "C" fn(context: *mut c_void, argument: *mut c_void) -> c_int;
type FirstRegisters<'a> = &'a dyn Fn() -> Registers<Host>;

/// A [`Position`] without its frame pointer.
#[derive(Clone, Copy)]
struct PackedPosition {
    ip: u64,
    /// Stacks are aligned, which leaves the lowest bit to say that `ip` is exact.
    sp_and_flag: u64,
}

impl PackedPosition {
    #[inline]
    fn position(self) -> Position {
        Position {
            ip: self.ip,
            sp: self.sp_and_flag & !1,
            fp: 0,
            is_exact: self.sp_and_flag & 1 != 0,
        }
    }
}

impl TraceEntry for PackedPosition {
    #[inline]
    fn return_address(ip: u64) -> Self {
        Self { ip, sp_and_flag: 0 }
    }

    #[inline]
    fn exact(ip: u64) -> Self {
        Self { ip, sp_and_flag: 1 }
    }

    #[inline]
    fn returning(ip: u64, sp: u64) -> Self {
        let sp_and_flag = sp & !1;
        Self { ip, sp_and_flag }
    }

    #[inline]
    fn of(position: Position, _: bool) -> Self {
        Self {
            ip: position.ip,
            sp_and_flag: position.sp & !1 | u64::from(position.is_exact),
        }
    }
}

enum Driver<'a> {
    /// Some frames ahead of the client.
    Tuned(Trace<Host, FirstRegisters<'a>>),
    /// At the client's frame.
    Stepping(Cursor<Host>),
}

#[repr(C)]
pub struct Context<'a> {
    /// For LLVM's accessors.
    methods: &'static llvm::Methods,
    tag: usize,
    /// What the client is told. It is 0 in the frame that libgcc reports beyond the outermost.
    pub ip: u64,
    here: PackedPosition,
    /// How many frames have been reported, this one included.
    count: usize,
    is_beyond_outermost: bool,
    first_registers: FirstRegisters<'a>,
    space: Local,
    driver: Driver<'a>,
}

impl Accessible for Context<'_> {
    fn ip(&self) -> u64 {
        self.ip
    }

    fn set_ip(&mut self, value: u64) {
        self.ip = value;
    }

    fn is_exact(&self) -> bool {
        self.here.position().is_exact && !self.is_beyond_outermost
    }

    #[inline]
    fn cfa(&mut self) -> u64 {
        let of_outermost = self.is_beyond_outermost.then(|| self.cfa_of_outermost());
        (of_outermost.flatten())
            .unwrap_or(self.here.position().sp.wrapping_add(Host::CFA_BIAS.into()))
    }

    fn register(&mut self, slot: Slot) -> Option<u64> {
        match slot {
            Host::IP => Some(self.ip),
            Host::SP => Some(self.cfa().wrapping_sub(Host::CFA_BIAS.into())),
            _ => {
                let (cursor, space) = self.cursor()?;
                cursor.frame(space).registers.get(slot)
            }
        }
    }

    fn set_register(&mut self, slot: Slot, value: u64) {
        if let Some((cursor, space)) = self.cursor() {
            cursor.edit(space, |frame| frame.registers.set(slot, Some(value)));
        }
    }

    fn procedure_start(&mut self) -> Option<u64> {
        procedure::start::<Host>(&mut self.space, self.here.position().instruction())
    }

    fn lsda(&mut self) -> Option<u64> {
        let instruction = self.instruction()?;
        procedure::at::<Host>(&mut self.space, instruction)?.lsda
    }

    /// Only registered tables have bases.
    fn bases(&mut self) -> Bases {
        let function = self.instruction().and_then(generated::function);
        function.map_or(Bases::NONE, |function| function.fde.fde.bases)
    }
}

impl Context<'_> {
    /// The context, if it is one of ours.
    ///
    /// # Safety
    /// `context` must be null or some unwinder's, in use by this thread alone.
    #[inline]
    pub unsafe fn recognise<'a>(context: *mut c_void) -> Option<&'a mut Self> {
        // SAFETY: every unwinder's context has a second word, and only ours have the tag there.
        unsafe {
            let is_ours = context.cast::<[usize; 2]>().as_ref()?[1] == context as usize ^ TAG;
            is_ours.then(|| &mut *context.cast())
        }
    }

    #[inline(never)]
    fn cfa_of_outermost(&mut self) -> Option<u64> {
        procedure::frame_address::<Host>(&mut self.space, self.here.position()).or_else(|| {
            let (cursor, space) = self.cursor()?;
            procedure::frame_address::<Host>(space, cursor.position())
        })
    }

    fn instruction(&self) -> Option<u64> {
        (!self.is_beyond_outermost).then(|| self.here.position().instruction())
    }

    fn cursor(&mut self) -> Option<(&mut Cursor<Host>, &mut Local)> {
        let mut steps = 0;
        if let Driver::Tuned(_) = self.driver {
            self.begin_cursor();
            steps = self.count.saturating_sub(1);
        }
        let Driver::Stepping(cursor) = &mut self.driver else {
            return None;
        };
        for _ in 0..steps {
            cursor.step(&mut self.space).ok()?;
        }
        Some((cursor, &mut self.space))
    }

    /// Apart, so that its copies of the registers are off the stack during the steps.
    #[inline(never)]
    fn begin_cursor(&mut self) {
        self.driver = Driver::Stepping(Cursor::new(Frame::new((self.first_registers)(), false)));
    }

    /// The frames that follow the last one reported, or why there are none.
    #[inline]
    fn next_frames<'b>(
        &mut self,
        room: &'b mut [MaybeUninit<PackedPosition>],
    ) -> Result<&'b [PackedPosition], End> {
        let count = match &mut self.driver {
            Driver::Tuned(trace) if trace.end() != End::BufferFull => return Err(trace.end()),
            Driver::Tuned(trace) => trace.fill(&mut self.space, room),
            Driver::Stepping(cursor) => {
                cursor.step(&mut self.space)?;
                room[0].write(PackedPosition::of(cursor.position(), false));
                1
            }
        };
        // SAFETY: that many were written.
        Ok(unsafe { room[..count].assume_init_ref() })
    }

    /// Shows the current frame to the client, and returns whether that wants more.
    #[inline]
    unsafe fn report(&mut self, callback: Callback, argument: *mut c_void) -> bool {
        // SAFETY: the client gives a function that takes this argument.
        unsafe { callback(core::ptr::from_mut(self).cast(), argument) == NO_REASON }
    }

    /// Gives `None` if the client stops the walk.
    #[inline]
    unsafe fn report_all(&mut self, callback: Callback, argument: *mut c_void) -> Option<c_int> {
        let mut room = [MaybeUninit::uninit(); FRAMES_AT_A_TIME];
        let end = loop {
            let places = match self.next_frames(&mut room) {
                Ok(places) => places,
                Err(end) => break end,
            };
            for &place in places {
                (self.ip, self.here, self.count) = (place.ip, place, self.count + 1);
                // SAFETY: the caller's promise.
                unsafe { self.report(callback, argument) }.then_some(())?;
                if let Driver::Stepping(_) = self.driver {
                    break;
                }
            }
        };
        if end == End::Outermost && !Host::HAS_EXIDX {
            (self.ip, self.is_beyond_outermost) = (0, true);
            // SAFETY: the caller's promise.
            unsafe { self.report(callback, argument) }.then_some(())?;
        }
        matches!(end, End::Outermost | End::NoRule).then_some(END_OF_STACK)
    }
}

/// Shows each frame from `caller` outwards to the client. Gives the reason code of a whole walk.
///
/// # Safety
/// `callback` must take `argument`.
#[inline(always)]
pub unsafe fn report_frames(
    caller: &Caller,
    methods: &'static llvm::Methods,
    callback: Callback,
    argument: *mut c_void,
) -> Option<c_int> {
    let first = Position {
        ip: caller.ip(),
        sp: caller.sp(),
        fp: caller.fp(),
        is_exact: false,
    };
    let first_registers: FirstRegisters = &|| caller.registers();
    let space = Local::new();
    let mut context = Context {
        methods,
        tag: 0,
        ip: first.ip,
        here: PackedPosition::of(first, false),
        count: 0,
        is_beyond_outermost: false,
        first_registers,
        space,
        driver: Driver::Tuned(Trace::new(first, first_registers)),
    };
    context.tag = &raw const context as usize ^ TAG;
    // SAFETY: the caller's promise.
    let reason = unsafe { context.report_all(callback, argument) };
    // SAFETY: the field is ours. Another unwinder's context may come to lie here, and leave its
    // second word unwritten.
    unsafe { (&raw mut context.tag).write_volatile(0) };
    reason
}
