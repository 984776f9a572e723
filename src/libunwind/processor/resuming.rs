//! What several processors need in order to resume a frame.

use outwards::internals::arch::{Arch, Host, Registers, Slot, slots_in};
use outwards::internals::space::Local;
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
    let saved = rule
        .recovery(slot)
        .filter(|it| it.base == Base::Register(Host::SP))?;
    Some(trampoline.sp.wrapping_add_signed(saved.offset.into()) as *mut usize)
}

/// No context holds the floating-point registers, so they are found by a walk from here out to a
/// live frame of this thread. `visit` gets each callee on the way, and its caller.
#[cfg(not(any(target_arch = "x86", target_arch = "x86_64")))]
#[inline(always)]
pub fn step_out_to(frame: Position, mut visit: Visit) {
    use outwards::internals::arch::host::{Caller, with_caller};
    use outwards::internals::unwind::{Cursor, Frame};

    #[unsafe(naked)]
    extern "C" fn from_caller(sp: usize, visit: &mut Visit) {
        with_caller!(step_out)
    }
    extern "C" fn step_out(caller: &Caller, sp: usize, visit: &mut Visit) {
        let mut space = Local::new();
        let mut cursor = Cursor::new(Frame::new(caller.registers(), false));
        let mut callee = cursor.position();
        while callee.sp != sp as u64 && cursor.step(&mut space).is_ok() {
            visit(&mut space, callee, &mut cursor);
            callee = cursor.position();
        }
    }
    from_caller(frame.sp as usize, &mut visit);
}

#[cfg(not(any(target_arch = "x86", target_arch = "x86_64")))]
type Visit<'a> =
    &'a mut dyn FnMut(&mut Local, Position, &mut outwards::internals::unwind::Cursor<Host>);

/// The preserved floating-point registers of a live frame of this thread.
#[cfg(any(target_arch = "aarch64", target_arch = "arm"))]
#[inline(never)]
pub fn preserved_floats(frame: Position) -> [u64; 8] {
    let mut values = outwards::internals::arch::host::preserved_floats();
    step_out_to(frame, &mut |space, _, caller| {
        let frame = caller.frame(space);
        for (value, slot) in values.iter_mut().zip(slots_in(Host::PRESERVED_FLOATS)) {
            if let outwards::internals::unwind::RegisterLocation::Memory(address) = frame.home(slot)
            {
                *value = outwards::internals::space::read_number::<Host>(space, address, 8)
                    .unwrap_or(*value);
            }
        }
    });
    values
}
