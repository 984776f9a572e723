//! PowerPC. libunwind numbers the registers in two ways, by word size. `unw_context_t` is `ucontext_t`.

use super::bytes_at;
use super::preserving::{leave_through_kernel, recover_preserved};
use super::resuming::{ResumedFrame, saved_at};
use crate::libunwind::abi::Float;
use core::ffi::{CStr, c_int, c_void};
use outwards::internals::arch::host::{self, preserved};
use outwards::internals::arch::{Arch, Host, Registers, Slot};
use outwards::internals::elf::Extent;
use outwards::internals::space::{Local, Space, read_word};
use outwards::internals::unwind::Position;

pub use in_context as in_signal_frame;

/// The processor's part of each symbol.
#[cfg(target_arch = "powerpc64")]
macro_rules! name {
    () => {
        "ppc64"
    };
}
#[cfg(target_arch = "powerpc")]
macro_rules! name {
    () => {
        "ppc32"
    };
}
pub(crate) use name;

const WORD: u16 = Host::WORD as u16;
const IS_64: bool = WORD == 8;
const IS_ELF_V2: bool = cfg!(target_abi = "elfv2");

pub const CURSOR_WORDS: usize = 280;
pub const STATE_BYTES: usize = 256;
pub const EXCEPTION_SLOTS: u64 = 0b1111 << 12;
pub const READ_ONLY_SLOTS: u64 = 1 << Host::SP;
pub const INVENTS_PROCEDURES: bool = false;

pub const REGISTER_NAMES: &[&CStr] = &{
    let general = [
        c"GPR0", c"GPR1", c"GPR2", c"GPR3", c"GPR4", c"GPR5", c"GPR6", c"GPR7", c"GPR8", c"GPR9",
        c"GPR10", c"GPR11", c"GPR12", c"GPR13", c"GPR14", c"GPR15", c"GPR16", c"GPR17", c"GPR18",
        c"GPR19", c"GPR20", c"GPR21", c"GPR22", c"GPR23", c"GPR24", c"GPR25", c"GPR26", c"GPR27",
        c"GPR28", c"GPR29", c"GPR30", c"GPR31",
    ];
    let floats = [
        c"FPR0", c"FPR1", c"FPR2", c"FPR3", c"FPR4", c"FPR5", c"FPR6", c"FPR7", c"FPR8", c"FPR9",
        c"FPR10", c"FPR11", c"FPR12", c"FPR13", c"FPR14", c"FPR15", c"FPR16", c"FPR17", c"FPR18",
        c"FPR19", c"FPR20", c"FPR21", c"FPR22", c"FPR23", c"FPR24", c"FPR25", c"FPR26", c"FPR27",
        c"FPR28", c"FPR29", c"FPR30", c"FPR31",
    ];
    let mut names = [c"???"; 115];
    names.split_at_mut(32).0.copy_from_slice(&general);
    let from_f0 = names.split_at_mut(F0 as usize).1;
    from_f0.split_at_mut(32).0.copy_from_slice(&floats);
    (names[NIP as usize], names[LR as usize]) = (c"NIP", c"LR");
    names
};
const F0: c_int = if IS_64 { 32 } else { 48 };
const LR: c_int = if IS_64 { 65 } else { 36 };
/// With 32 bits, the link register's number stands for the address.
const NIP: c_int = if IS_64 { 114 } else { LR };

#[inline]
pub fn slot(number: c_int) -> Option<Slot> {
    match number {
        0..32 => Some(number as Slot),
        NIP => Some(Host::IP),
        _ => Host::LINK.filter(|_| number == LR),
    }
}

pub fn number(wanted: Slot) -> Option<c_int> {
    [wanted.into(), LR, NIP]
        .into_iter()
        .find(|&number| slot(number) == Some(wanted))
}

pub fn is_floating_point(number: c_int) -> bool {
    (F0..F0 + 32).contains(&number)
}

/// A cursor of 32-bit words has no room to follow them.
pub const HAS_FLOATS: bool = IS_64;
pub const FLOAT_BYTES: usize = if IS_64 { 8 } else { 16 };
/// In the order of [`preserved::Preserved`].
pub const PRESERVED: &[u16] = &[
    97, 98, 99, 100, 101, 102, 103, 104, 105, 106, 107, 108, 46, 47, 48, 49, 50, 51, 52, 53, 54,
    55, 56, 57, 58, 59, 60, 61, 62, 63, 70, 71, 72,
];
const DWARF_F0: u16 = 32;
const DWARF_CR0: u16 = 68;
const DWARF_V0: u16 = 77;

pub fn float_register(number: c_int) -> Option<u16> {
    is_floating_point(number).then(|| DWARF_F0 + (number - F0) as u16)
}

pub fn saved_size(register: u16) -> u64 {
    match register {
        ..DWARF_CR0 => 8,
        DWARF_CR0..DWARF_V0 => 4,
        _ => 16,
    }
}

/// 48 general words and 33 floating-point ones are followed by the vectors, or by a pointer to them.
pub fn in_context(space: &mut dyn Space, saved_sp: u64, register: u16) -> Option<Extent> {
    const FLOATS: u16 = 48 * WORD;
    const VECTORS: u16 = FLOATS + 33 * 8;
    const CONDITIONS: u16 = 38 * WORD + if Host::BIG_ENDIAN { WORD - 4 } else { 0 };
    let r0 = saved_sp.wrapping_sub(WORD.into());
    let (base, offset) = match register {
        ..DWARF_CR0 => (r0, FLOATS + 8 * (register - DWARF_F0)),
        DWARF_CR0..DWARF_V0 => (r0, CONDITIONS),
        _ if !preserved::has_vectors() => return None,
        _ if IS_64 => {
            let vectors = read_word::<Host>(space, r0.wrapping_add(VECTORS.into()));
            (vectors.filter(|&it| it != 0)?, 16 * (register - DWARF_V0))
        }
        _ => (r0, VECTORS + 8 + 16 * (register - DWARF_V0)),
    };
    bytes_at(base, offset, saved_size(register))
}

pub fn in_register_set(register: u16) -> Option<(u32, Extent)> {
    let place = bytes_at(0, 8 * (register - DWARF_F0), 8)?;
    Some((libc::NT_PRFPREG as u32, place))
}

const TOC: Slot = 2;
/// Where a frame has room for its pointer to the table of contents.
const TOC_SAVE: u32 = if IS_ELF_V2 { 24 } else { 40 };

pub fn is_plt_entry(code: &[u8]) -> bool {
    const SAVE_TOC: u32 = 0xf841_0000 | TOC_SAVE; // std r2, TOC_SAVE(r1)
    const MOVE_TO_CTR: u32 = 0x7d69_03a6; // mtctr r11
    let words = code.as_chunks().0;
    let word = |index: usize| words.get(index).map_or(0, |&word| u32::from_ne_bytes(word));
    match IS_64 {
        // addis r11 or r12, r2, high; or ld r12, low(r2)
        true => word(0) == SAVE_TOC && matches!(word(1) >> 16, 0x3d62 | 0x3d82 | 0xe982),
        // One or two instructions load r11.
        false => word(0) >> 21 & 31 == 11 && [word(1), word(2)].contains(&MOVE_TO_CTR),
    }
}

/// # Safety
/// `frame` must be a live frame of this thread, and `trampoline` the last on the way to it.
pub unsafe fn resume(frame: &ResumedFrame, trampoline: Option<Position>) -> c_int {
    let mut r2: usize;
    // SAFETY: it only reads a register.
    unsafe { core::arch::asm!("mr {}, 2", out(reg) r2, options(nomem, nostack)) };
    let current = || preserved::current().map(u128::to_ne_bytes);
    let mut values = recover_preserved(frame, current, &mut |space, callee, caller| {
        if IS_64 {
            // SAFETY: the frames are live.
            r2 = unsafe { saved_toc(space, callee, caller) }.unwrap_or(r2);
        }
    });
    let [.., cr2, cr3, cr4] = &mut values;
    [*cr2, *cr3, *cr4] = [whole_conditions([*cr2, *cr3, *cr4]); _];
    let mut registers = frame.registers;
    registers.set(TOC, Some(r2 as u64));
    // SAFETY: the caller's promise.
    unsafe {
        let registers = leave_through_kernel(trampoline, registers, &values);
        preserved::jump(
            &core::array::from_fn(|slot| registers.get(slot as Slot).unwrap_or(0) as usize),
            &values.map(|value| u128::from_ne_bytes(value.0)),
            preserved::has_vectors(),
        )
    }
}

/// The condition register, from the copies that have its fields 2 to 4. The tables of the older
/// ABIs tell only of the first, which stands for all.
fn whole_conditions(copies: [Float; 3]) -> Float {
    let [cr2, cr3, cr4] = copies.map(|copy| u32::from_ne_bytes(copy.0.as_chunks().0[0]));
    let whole = match IS_ELF_V2 {
        true => cr2 & !0xf_f000 | cr3 & 0xf_0000 | cr4 & 0xf000,
        false => cr2,
    };
    Float::of(&whole.to_ne_bytes())
}

/// The caller's pointer to its table of contents, unless it shares the callee's. Tables do not
/// tell of it: the linker's stubs save it.
///
/// # Safety
/// Both must be live frames of this thread.
unsafe fn saved_toc(space: &mut Local, callee: Position, caller: Position) -> Option<usize> {
    const RELOAD: [u8; 4] = (0xe841_0000 | TOC_SAVE).to_ne_bytes(); // ld r2, TOC_SAVE(r1)
    let mut code = [0; 4];
    space.read_code(caller.ip, &mut code);
    // The client may have moved the address away from that instruction.
    let is_saved = code == RELOAD
        || !(space.loaded_module(caller.instruction()))
            .is_some_and(|module| module.owns(callee.instruction()));
    let place = saved_at(callee, TOC).filter(|_| caller.is_exact);
    let place = place.or(is_saved.then_some((caller.sp + u64::from(TOC_SAVE)) as *mut usize))?;
    // SAFETY: the caller's promise.
    Some(unsafe { place.read() })
}

/// Whether the context was saved inside glibc's 32-bit `getcontext`, which has no frame and leaves the work to a
/// system call. Its caller's address is then in the link register.
///
/// # Safety
/// `context` must be a `unw_context_t`.
unsafe fn is_from_swapcontext(context: *const c_void) -> bool {
    // SAFETY: the caller's promise.
    let read = |dwarf| unsafe { Some(*host::context_place(context, Host::slot(dwarf)?)?) };
    let call = [libc::SYS_swapcontext as usize, context as usize, 0];
    !IS_64 && [0, 3, 4].map(read) == call.map(Some)
}

/// # Safety
/// `context` must be a `unw_context_t`.
pub unsafe fn context_place(context: *const c_void, slot: Slot) -> Option<*mut usize> {
    // SAFETY: the caller's promise.
    unsafe {
        let is_in_link = slot == Host::IP && is_from_swapcontext(context);
        host::context_place(context, if is_in_link { Host::LINK? } else { slot })
    }
}

/// # Safety
/// `context` must be a `unw_context_t`.
pub unsafe fn context_registers(context: *const c_void) -> Registers<Host> {
    // SAFETY: the caller's promise.
    unsafe {
        let mut registers = host::context_registers(context);
        let ip = context_place(context, Host::IP).map(|place| *place as u64);
        registers.set(Host::IP, ip);
        registers
    }
}
