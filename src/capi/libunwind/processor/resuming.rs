//! What several processors need in order to resume a frame.

use crate::arch::{Arch, Host, Registers};
use crate::space::Local;
use crate::unwind::rule::{Base, Rule};
use crate::unwind::{Position, rule_at};

/// Puts the known ones of `registers` in place of those that the kernel saved, and gives the
/// registers with which the trampoline then returns from the signal.
///
/// # Safety
/// `trampoline` must be a live frame of this thread that the kernel built.
pub unsafe fn edit_signal_frame(
    trampoline: Position,
    registers: &Registers<Host>,
) -> Registers<Host> {
    for slot in crate::arch::slots_in(registers.known()) {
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
pub fn saved_at(trampoline: Position, slot: crate::arch::Slot) -> Option<*mut usize> {
    let mut rule = Rule::blank();
    rule_at::<Host>(&mut Local::new(), trampoline, &mut rule)?;
    let saved = rule
        .recovery(slot)
        .filter(|it| it.base == Base::Register(Host::SP))?;
    Some(trampoline.sp.wrapping_add_signed(saved.offset.into()) as *mut usize)
}

#[cfg(not(target_arch = "x86"))]
pub use floats::preserved_floats;

#[cfg(not(target_arch = "x86"))]
mod floats {
    use super::{Arch, Host, Local, Position};
    use crate::arch::host::{self, Caller, with_caller};
    use crate::arch::slots_in;
    use crate::space::read_number;
    use crate::unwind::{Cursor, Frame, Home};

    /// The preserved floating-point registers of a live frame of this thread. No context holds
    /// them, so this walks out to the frame from here.
    #[inline(never)]
    pub fn preserved_floats(frame: Position) -> [u64; 8] {
        #[unsafe(naked)]
        extern "C" fn recover(values: &mut [u64; 8], sp: usize) {
            with_caller!(recover_from)
        }
        let mut values = host::preserved_floats();
        recover(&mut values, frame.sp as usize);
        values
    }

    extern "C" fn recover_from(caller: &Caller, values: &mut [u64; 8], sp: usize) {
        let mut space = Local::new();
        let mut cursor = Cursor::<Host>::new(Frame::new(caller.registers(), false));
        while cursor.position().sp != sp as u64 {
            if cursor.step(&mut space).is_err() {
                return;
            }
        }
        let frame = cursor.frame(&mut space);
        for (value, slot) in values.iter_mut().zip(slots_in(Host::PRESERVED_FLOATS)) {
            if let Home::Memory(address) = frame.home(slot) {
                *value = read_number::<Host>(&mut space, address, 8).unwrap_or(*value);
            }
        }
    }
}
