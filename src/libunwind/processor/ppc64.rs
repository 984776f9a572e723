//! 64-bit little-endian PowerPC. `unw_context_t` is `ucontext_t`.

use super::resuming::{ResumedFrame, edit_signal_frame, saved_at, step_out_to};
use core::ffi::{CStr, c_int};
use outwards::internals::arch::preserved::{self, Preserved};
use outwards::internals::arch::{Arch, Host, Slot, host};
use outwards::internals::space::{Local, Space};
use outwards::internals::unwind::Position;
use outwards::internals::unwind::dwarf::{self, FoundFde};
use outwards::internals::unwind::rule::{Base, Rule};

pub use host::{context_offset, context_registers};

/// The processor's part of each symbol.
macro_rules! name {
    () => {
        "ppc64"
    };
}
pub(crate) use name;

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
    let mut names = [c"???"; NIP as usize + 1];
    names.split_at_mut(32).0.copy_from_slice(&general);
    (names[LR as usize], names[NIP as usize]) = (c"LR", c"NIP");
    names
};
const TOC: Slot = 2;
const LR: c_int = 65;
const NIP: c_int = 114;

#[inline]
pub fn slot(number: c_int) -> Option<Slot> {
    match number {
        0..32 => Some(number as Slot),
        LR => Host::LINK,
        NIP => Some(Host::IP),
        _ => None,
    }
}

pub fn number(wanted: Slot) -> Option<c_int> {
    [wanted.into(), LR, NIP]
        .into_iter()
        .find(|&number| slot(number) == Some(wanted))
}

pub fn is_floating_point(number: c_int) -> bool {
    (32..64).contains(&number)
}

pub fn is_plt_entry(code: &[u8]) -> bool {
    // std r2, 24(r1); addis r12, r2, high or ld r12, low(r2)
    matches!(code, [0x18, 0, 0x41, 0xf8, _, _, 0x82, 0x3d | 0xe9, ..])
}

/// # Safety
/// `frame` must be a live frame of this thread, and `trampoline` the last on the way to it.
pub unsafe fn resume(frame: &ResumedFrame, trampoline: Option<Position>) -> c_int {
    let mut registers = frame.registers;
    let mut preserved = preserved::current();
    let mut toc: usize;
    // SAFETY: it only reads a register.
    unsafe { core::arch::asm!("mr {}, 2", out(reg) toc, options(nomem, nostack)) };
    step_out_to(frame.position, &mut |space, callee, caller| {
        // SAFETY: the frames are live.
        unsafe {
            recover(space, callee, caller.position(), &mut preserved);
            toc = saved_toc(space, callee, caller.position()).unwrap_or(toc);
        }
    });
    registers.set(TOC, Some(toc as u64));
    // SAFETY: the caller's promise.
    unsafe {
        if let Some(trampoline) = trampoline {
            let r0 = saved_at(trampoline, 0);
            for (index, value) in preserved.iter().enumerate() {
                if let Some((place, own)) = r0.map(|r0| preserved::in_signal_frame(r0, index)) {
                    place.write_unaligned(place.read_unaligned() & !own | value & own);
                }
            }
            registers = edit_signal_frame(trampoline, &registers);
        }
        preserved::jump(
            &core::array::from_fn(|slot| registers.get(slot as Slot).unwrap_or(0)),
            &preserved,
        )
    }
}

/// Replaces the values that `callee` has saved for `caller`.
///
/// # Safety
/// Both must be live frames of this thread.
unsafe fn recover(space: &mut Local, callee: Position, caller: Position, values: &mut Preserved) {
    let mut rule = Rule::blank();
    let r0 = saved_at(callee, 0);
    if r0.is_none() {
        dwarf::with_entry::<Host, _>(space, callee.instruction(), |entry| {
            let mut table = entry.table;
            table.dialect = preserved::DIALECT;
            FoundFde { table, ..*entry }.rule_at(callee.instruction(), &mut rule)
        });
    }
    for (index, value) in values.iter_mut().enumerate() {
        let saved = rule.recovery(index as Slot);
        let in_frame = saved
            .filter(|saved| saved.base == Base::Cfa && saved.load)
            .map(|saved| caller.sp.wrapping_add_signed(saved.offset.into()) as *mut u128);
        // SAFETY: 16 bytes from a saved register are still within the caller's frame.
        unsafe {
            if let Some(place) = r0
                .map(|r0| preserved::in_signal_frame(r0, index).0)
                .or(in_frame)
            {
                *value = place.read_unaligned();
            }
        }
    }
}

/// The caller's pointer to its table of contents, unless it shares the callee's. Tables do not
/// tell of it: the linker's stubs save it.
///
/// # Safety
/// Both must be live frames of this thread.
unsafe fn saved_toc(space: &mut Local, callee: Position, caller: Position) -> Option<usize> {
    const RELOAD: [u8; 4] = 0xe841_0018_u32.to_le_bytes(); // ld r2, 24(r1)
    let mut code = [0; 4];
    space.read_code(caller.ip, &mut code);
    // The client may have moved the address away from that instruction.
    let is_saved = code == RELOAD
        || !(space.loaded_module(caller.instruction()))
            .is_some_and(|module| module.owns(callee.instruction()));
    let place = saved_at(callee, TOC).filter(|_| caller.is_exact);
    let place = place.or(is_saved.then_some((caller.sp + 24) as *mut usize))?;
    // SAFETY: the caller's promise.
    Some(unsafe { place.read() })
}
