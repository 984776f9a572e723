//! Cursors for programs that call LLVM's libunwind by its unprefixed names.
//!
//! To LLVM a cursor is a C++ object, and every call but `unw_init_local` goes through its virtual
//! functions. So that one name is all we export: it makes an object whose functions are ours. LLVM's
//! exceptions make their own cursors, and those never come here.

use super::abi::Word;
use super::cursor::step_in;
use super::processor::{self, ResumedFrame};
use super::{local, registers};
use core::ffi::{CStr, c_char, c_int};
use core::mem::MaybeUninit;
use core::ptr::null;
use core::sync::atomic::{AtomicU64, Ordering::Relaxed};
use outwards::End;
use outwards::internals::arch::host::{Caller, with_caller};
use outwards::internals::arch::{Arch, Host, Registers, Slot};
use outwards::internals::space::{Local, Space};
use outwards::internals::unwind::rule::Kind;
use outwards::internals::unwind::{Cursor, Frame, Position, procedure};

const BAD_FRAME: c_int = -6546;

/// The slot of each word with which LLVM's `unw_context_t` begins.
const CONTEXT_SLOTS: [Slot; 17] = [0, 3, 2, 1, 5, 4, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15, 16];
type Context = [Word; CONTEXT_SLOTS.len()];

/// LLVM's `unw_cursor_t` has no room for the engine's cursor, so each step starts a new one.
#[repr(C)]
struct LlvmCursor {
    methods: &'static Methods,
    registers: Registers<Host>,
    /// The frame that is described. Setting a register does not move it; `follow_address` does.
    position: Position,
    is_signal_frame: bool,
}

const _: () = assert!(size_of::<LlvmCursor>() <= 33 * size_of::<Word>());

/// LLVM's `unw_proc_info_t`.
#[repr(C)]
#[derive(Default)]
struct ProcedureInfo {
    start: Word,
    /// 0 if there is no procedure.
    end: Word,
    lsda: Word,
    personality: Word,
    /// What LLVM pops when the frame is given another address.
    arguments_size: Word,
    unused: [Word; 4],
}

/// The virtual functions of `AbstractUnwindCursor`.
#[repr(C)]
struct Methods {
    destructors: [Word; 2],
    has_register: extern "C" fn(&LlvmCursor, c_int) -> bool,
    register: extern "C" fn(&LlvmCursor, c_int) -> Word,
    set_register: extern "C" fn(&mut LlvmCursor, c_int, Word),
    has_float: extern "C" fn(&LlvmCursor, c_int) -> bool,
    float_accessors: [Word; 2],
    step: extern "C" fn(&mut LlvmCursor) -> c_int,
    describe: extern "C" fn(&LlvmCursor, &mut MaybeUninit<ProcedureInfo>),
    jump: unsafe extern "C" fn(&LlvmCursor),
    is_signal_frame: extern "C" fn(&LlvmCursor) -> bool,
    name: unsafe extern "C" fn(&LlvmCursor, *mut c_char, usize, *mut Word) -> bool,
    follow_address: extern "C" fn(&mut LlvmCursor, bool),
    register_name: extern "C" fn(&LlvmCursor, c_int) -> *const c_char,
}

static METHODS: Methods = Methods {
    destructors: [0; _],
    has_register,
    register,
    set_register,
    has_float,
    float_accessors: [0; _],
    step,
    describe,
    jump,
    is_signal_frame,
    name,
    follow_address,
    register_name,
};

fn slot(number: c_int) -> Option<Slot> {
    match number {
        -1 => Some(Host::IP),
        -2 => Some(Host::SP),
        _ => Host::slot(number.try_into().ok()?),
    }
}

extern "C" fn has_register(_: &LlvmCursor, number: c_int) -> bool {
    slot(number).is_some()
}

extern "C" fn register(cursor: &LlvmCursor, number: c_int) -> Word {
    let value = slot(number).and_then(|slot| cursor.registers.get(slot));
    value.unwrap_or(0) as Word
}

extern "C" fn set_register(cursor: &mut LlvmCursor, number: c_int, value: Word) {
    slot(number).inspect(|&slot| cursor.registers.set(slot, Some(value as u64)));
}

/// LLVM has none on this processor.
extern "C" fn has_float(_: &LlvmCursor, _: c_int) -> bool {
    false
}

extern "C" fn step(cursor: &mut LlvmCursor) -> c_int {
    let mut walk = Cursor::new(Frame::new(cursor.registers, cursor.position.is_exact));
    let space = &mut Local::new();
    match step_in(&mut walk, space) {
        Ok(kind) => {
            (cursor.registers, cursor.position) = (walk.frame(space).registers, walk.position());
            cursor.is_signal_frame = kind == Kind::Signal;
            1
        }
        Err(End::Outermost | End::NoRule) => 0,
        Err(_) => BAD_FRAME,
    }
}

extern "C" fn describe(cursor: &LlvmCursor, into: &mut MaybeUninit<ProcedureInfo>) {
    let space = &mut Local::new();
    let found = procedure::at::<Host>(space, cursor.position.instruction());
    into.write(
        found.map_or_else(ProcedureInfo::default, |found| ProcedureInfo {
            start: found.code.address as Word,
            end: found.code.end() as Word,
            lsda: found.lsda.unwrap_or(0) as Word,
            personality: found.personality.unwrap_or(0) as Word,
            arguments_size: registers::arguments_size(space, cursor.position) as Word,
            unused: [0; _],
        }),
    );
}

/// As in LLVM, leaving a signal handler this way does not restore the signal mask.
unsafe extern "C" fn jump(cursor: &LlvmCursor) {
    let frame = ResumedFrame {
        position: cursor.position,
        registers: cursor.registers,
        written_floats: [],
    };
    // SAFETY: the client asks to abandon the frames in between, and we hold nothing.
    unsafe { processor::resume(&frame, None) };
}

extern "C" fn is_signal_frame(cursor: &LlvmCursor) -> bool {
    cursor.is_signal_frame
}

/// To LLVM a name that was cut short is no error.
unsafe extern "C" fn name(
    cursor: &LlvmCursor,
    text: *mut c_char,
    size: usize,
    offset: *mut Word,
) -> bool {
    let (address, mut distance) = (cursor.position.instruction(), 0);
    let no_context = core::ptr::null_mut();
    // SAFETY: the client gives room for the text, and a place for the offset or NULL.
    unsafe {
        let code = local::get_proc_name(
            null(),
            address as Word,
            text,
            size,
            &mut distance,
            no_context,
        );
        if let Some(offset) = offset.as_mut() {
            *offset = distance + Word::from(!cursor.position.is_exact);
        }
        code != super::abi::NO_INFO
    }
}

extern "C" fn follow_address(cursor: &mut LlvmCursor, is_return_address: bool) {
    cursor.position = Frame::new(cursor.registers, !is_return_address).position();
}

extern "C" fn register_name(_: &LlvmCursor, number: c_int) -> *const c_char {
    const NAMES: [&CStr; 17] = [
        c"rax", c"rdx", c"rcx", c"rbx", c"rsi", c"rdi", c"rbp", c"rsp", c"r8", c"r9", c"r10",
        c"r11", c"r12", c"r13", c"r14", c"r15", c"rip",
    ];
    let name = slot(number).and_then(|slot| NAMES.get(usize::from(slot)));
    name.unwrap_or(&c"unknown register").as_ptr()
}

type Init = unsafe extern "C" fn(&mut MaybeUninit<LlvmCursor>, &Context) -> c_int;

#[unsafe(naked)]
#[unsafe(no_mangle)]
unsafe extern "C" fn unw_init_local(cursor: *mut LlvmCursor, context: *const Context) -> c_int {
    with_caller!(init)
}

unsafe extern "C" fn init(
    caller: &Caller,
    cursor: &mut MaybeUninit<LlvmCursor>,
    context: &Context,
) -> c_int {
    if let Some(own) = callers_own_init(caller.ip().wrapping_sub(1)) {
        // SAFETY: it is what the call would have reached without us.
        return unsafe { own(cursor, context) };
    }
    let registers = (CONTEXT_SLOTS
        .into_iter()
        .zip(context.map(|word| word as u64)))
    .collect();
    cursor.write(LlvmCursor {
        methods: &METHODS,
        registers,
        position: Frame::new(registers, true).position(),
        is_signal_frame: false,
    });
    0
}

/// A module that has the function itself keeps it: up to release 8, LLVM throws through that name.
#[inline(never)]
fn callers_own_init(call: u64) -> Option<Init> {
    /// The keys of calls from other modules.
    static CLIENTS: [AtomicU64; 32] = [const { AtomicU64::new(0) }; _];

    let space = &mut Local::new();
    let key = space.key(call).map(|key| key.0);
    let remembered = &CLIENTS[key.unwrap_or(0) as usize % CLIENTS.len()];
    if key == Some(remembered.load(Relaxed)) {
        return None;
    }
    let module = space.loaded_module(call)?;
    let own = module.dynamic_symbols().ok()?.defined(b"unw_init_local");
    let own = own.map(|symbol| symbol.value.wrapping_add(module.bias()));
    if let (None, Some(key)) = (own, key) {
        remembered.store(key, Relaxed);
    }
    // SAFETY: a function of that name has this type.
    own.map(|address| unsafe { core::mem::transmute::<Word, Init>(address as Word) })
}
