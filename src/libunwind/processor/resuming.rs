//! What several processors need in order to resume a frame.

use super::PRESERVED;
use outwards::internals::arch::{Arch, Host, Registers, Slot, slots_in};
use outwards::internals::space::{Local, read_word};
use outwards::internals::unwind::rule::{Base, Rule};
use outwards::internals::unwind::{Position, rule_at};

/// The frame that `unw_resume` goes on in.
pub struct ResumedFrame {
    #[cfg_attr(
        target_arch = "x86",
        expect(dead_code, reason = "its registers suffice")
    )]
    pub position: Position,
    pub registers: Registers<Host>,
    /// The values that the client has given to any of [`PRESERVED`].
    #[cfg_attr(
        any(target_arch = "x86", target_arch = "x86_64", target_arch = "arm"),
        expect(dead_code, reason = "there are none")
    )]
    pub written_floats: [Option<u64>; PRESERVED.len()],
    #[cfg(target_arch = "arm")]
    pub ip_home: outwards::internals::unwind::RegisterLocation,
    /// The `unw_context_t` at which the walk began.
    #[cfg(target_arch = "arm")]
    pub context: *const core::ffi::c_void,
}

/// Puts the known ones of `registers` in place of those that the kernel saved, and gives the
/// registers with which the trampoline then returns from the signal.
///
/// # Safety
/// `trampoline` must be a live frame of this thread that the kernel built.
pub unsafe fn edit_signal_frame(
    trampoline: Position,
    registers: &Registers<Host>,
) -> Registers<Host> {
    for slot in slots_in(registers.known()) {
        if let (Some(place), Some(value)) = (saved_at(trampoline, slot), registers.get(slot)) {
            // SAFETY: the kernel saved the register there.
            unsafe { place.write(value as usize) };
        }
    }
    [(Host::IP, trampoline.ip), (Host::SP, trampoline.sp)]
        .into_iter()
        .collect()
}

/// Where the kernel saved a register for a signal trampoline.
pub fn saved_at(trampoline: Position, slot: Slot) -> Option<*mut usize> {
    let mut rule = Rule::blank();
    rule_at::<Host>(&mut Local::new(), trampoline, &mut rule)?;
    let (saved, cfa) = (rule.recovery(slot)?, rule.head.cfa);
    let from_sp = |offset: i32| trampoline.sp.wrapping_add_signed(offset.into());
    let address = match (saved.base, cfa.base, cfa.load) {
        (Base::Register(Host::SP), ..) => from_sp(saved.offset),
        (Base::Cfa, Base::Register(Host::SP), true) => {
            let block = read_word::<Host>(&mut Local::new(), from_sp(cfa.offset))?;
            block.wrapping_add_signed(saved.offset.into())
        }
        _ => return None,
    };
    Some(address as *mut usize)
}
