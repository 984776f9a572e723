//! The registers other than general ones that a resumed frame must get back. Not every context holds
//! them, so they are found by a walk from here out to that frame.

use outwards::internals::arch::host::{Caller, with_caller};
use outwards::internals::arch::{Arch, Host, naked};
use outwards::internals::space::Local;
use outwards::internals::unwind::{Cursor, Frame, Position};
#[cfg(not(target_arch = "arm"))]
use {
    super::PRESERVED,
    super::resuming::{edit_signal_frame, saved_at},
    crate::libunwind::abi::Float,
    outwards::internals::arch::Registers,
};

type Visit<'a> = &'a mut dyn FnMut(&mut Local, Position, &mut Cursor<Host>);

/// Walks out to a live frame of this thread. `visit` gets each callee on the way, and its caller.
#[inline(always)]
fn step_out_to(frame: Position, mut visit: Visit) {
    naked! {
        extern "C" fn from_caller(sp: usize, visit: &mut Visit) {
            with_caller!(step_out)
        }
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

/// A frame's preserved floating-point registers, where a walk has slots for them.
#[cfg(any(target_arch = "aarch64", target_arch = "arm"))]
#[inline(never)]
pub fn preserved_floats(frame: Position) -> [u64; 8] {
    use outwards::internals::arch::{host, slots_in};
    use outwards::internals::space::read_number;
    use outwards::internals::unwind::RegisterLocation;

    let mut values = host::preserved_floats();
    step_out_to(frame, &mut |space, _, caller| {
        let frame = caller.frame(space);
        for (value, slot) in values.iter_mut().zip(slots_in(Host::PRESERVED_FLOATS)) {
            if let RegisterLocation::Memory(address) = frame.home(slot) {
                *value = read_number::<Host>(space, address, 8).unwrap_or(*value);
            }
        }
    });
    values
}

/// A frame's values of [`PRESERVED`], where a walk has none. `current` gives the bytes that are in
/// them now, and `visit` gets each callee on the way and its caller.
#[cfg(not(any(target_arch = "aarch64", target_arch = "arm")))]
#[inline(always)]
pub fn recover_preserved<const SIZE: usize>(
    frame: &super::ResumedFrame,
    current: impl FnOnce() -> [[u8; SIZE]; PRESERVED.len()],
    visit: &mut dyn FnMut(&mut Local, Position, Position),
) -> [Float; PRESERVED.len()] {
    use super::float_homes::FloatHomes;
    use outwards::internals::space::Space;

    let mut values = current().map(|bytes| Float::of(&bytes));
    let (mut homes, space) = (FloatHomes::IN_PLACE, &mut Local::new());
    step_out_to(frame.position, &mut |space, callee, caller| {
        homes.follow(space, callee, caller);
        visit(space, callee, caller.position());
    });
    for (index, value) in values.iter_mut().enumerate() {
        if let Some(written) = frame.written_floats[index] {
            *value = Float::of(&written.to_ne_bytes());
        } else if let Some(home) = homes.memory(space, PRESERVED[index]) {
            space.read(home.address, &mut value.0[..home.size as usize]);
        }
    }
    values
}

/// The registers to jump with. If there is a trampoline, the frame's go to its signal frame instead.
///
/// # Safety
/// `trampoline` must be a live frame of this thread that the kernel built.
#[cfg(not(target_arch = "arm"))]
pub unsafe fn leave_through_kernel(
    trampoline: Option<Position>,
    registers: Registers<Host>,
    preserved: &[Float; PRESERVED.len()],
) -> Registers<Host> {
    let Some(trampoline) = trampoline else {
        return registers;
    };
    let saved_sp = saved_at(trampoline, Host::SP);
    for (&register, value) in PRESERVED.iter().zip(preserved) {
        let home = |sp| super::in_signal_frame(&mut Local::new(), sp as u64, register);
        if let Some(home) = saved_sp.and_then(home) {
            let size = super::saved_size(register) as usize;
            // SAFETY: the kernel saved the register there.
            unsafe { (home.address as *mut u8).copy_from(value.0.as_ptr(), size) };
        }
    }
    // SAFETY: the caller's promise.
    unsafe { edit_signal_frame(trampoline, &registers) }
}
