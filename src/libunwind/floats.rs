//! Reading and writing a frame's floating-point registers.

use super::abi::{BAD_REGISTER, Float, Outcome, code};
use super::cursor::{CursorPointer, Trail, UnwCursor, step_in};
use super::float_access::{access_home, serve};
use super::processor::float_homes::{FloatHomes, index_of};
use super::processor::{self, PRESERVED};
use core::ffi::{c_int, c_void};
use outwards::internals::arch::{Host, Slot};
use outwards::internals::space::Space;
use outwards::internals::unwind::{Cursor, Frame};

impl Trail {
    /// Goes on to the frame of `target`, which may have been given another address meanwhile.
    #[inline(never)]
    fn catch_up(&mut self, space: &mut dyn Space, target: &Cursor<Host>) -> Outcome {
        let mut cursor = Cursor::new(Frame::new(self.registers, self.is_exact));
        let (mut homes, wanted) = (self.homes, target.position());
        loop {
            let callee = cursor.position();
            // Only an interrupted function shares its caller's stack pointer.
            if (callee.sp, callee.is_exact) == (wanted.sp, wanted.is_exact) {
                (self.registers, self.is_exact) = (cursor.frame(space).registers, callee.is_exact);
                self.homes = homes;
                return Ok(());
            }
            step_in(&mut cursor, space).or(Err(BAD_REGISTER))?;
            homes.follow(space, callee, &mut cursor);
        }
    }
}

impl UnwCursor {
    #[inline(never)]
    fn first_trail(&self) -> Trail {
        let read = |slot| Some((slot, self.target.access_register(slot, None).ok()? as u64));
        Trail {
            registers: (0..u64::BITS as Slot).filter_map(read).collect(),
            is_exact: self.began_exactly,
            homes: FloatHomes::IN_PLACE,
            written: 0,
        }
    }

    /// Reads a register, or writes the value given.
    fn access_float(&mut self, number: c_int, new: Option<Float>) -> Outcome<Float> {
        let register = processor::float_register(number).ok_or(BAD_REGISTER)?;
        let kept = *self.floats.first().ok_or(BAD_REGISTER)?;
        let (mut trail, target) = (kept.unwrap_or_else(|| self.first_trail()), self.target);
        let value = self.with_space(|cursor, space| {
            trail.catch_up(space, cursor)?;
            match &trail.homes {
                homes if homes.is_doubtful(register) => Err(BAD_REGISTER),
                homes if homes.is_in_place(register) => target.access_float(number, new),
                homes => {
                    let home = homes.memory(space, register).ok_or(BAD_REGISTER)?;
                    access_home(space, &target, home, new)
                }
            }
        });
        if let (Ok(_), Some(_), Some(index)) = (value, new, index_of(register)) {
            trail.written |= 1 << index;
        }
        self.floats.fill(Some(trail));
        value
    }

    /// The frame's values of those of [`PRESERVED`] that the client has set.
    pub fn written_floats(&mut self) -> [Option<u64>; PRESERVED.len()] {
        let written = (self.floats.iter().flatten().next()).map_or(0, |trail| trail.written);
        let mut values = [None; _];
        for (number, index) in preserved().filter(|(_, index)| written >> index & 1 != 0) {
            values[index] = self.access_float(number, None).ok().map(Float::double);
        }
        values
    }

    /// Gives the frame's preserved registers to the innermost one, as far as both can be had.
    pub fn establish_floats(&mut self) {
        for (number, _) in preserved() {
            if let Ok(value) = self.access_float(number, None) {
                let _ = self.target.access_float(number, Some(value));
            }
        }
    }
}

/// The number of each of [`PRESERVED`] that has one, and its index.
fn preserved() -> impl Iterator<Item = (c_int, usize)> {
    (0..128).filter_map(|number| Some((number, index_of(processor::float_register(number)?)?)))
}

export! {
    ["_U", "_UL"] fn get_fpreg(cursor: CursorPointer, number: c_int, value: *mut c_void) -> c_int {
        // SAFETY: the client gives room for a value.
        cursor.with(|walk| unsafe { serve(value, 0, |_| walk.access_float(number, None)) })
    }
}

fn set(cursor: CursorPointer, number: c_int, value: Float) -> c_int {
    cursor.with(|walk| code(walk.access_float(number, Some(value)).map(drop)))
}

// C passes the value in a way that depends on the processor.
cfg_select! {
    target_arch = "aarch64" => {
        /// No stable type is passed in q0, as `long double` is.
        macro_rules! set_fpreg {
            ($prefix:literal) => {
                const _: () = {
                    #[unsafe(naked)]
                    #[unsafe(export_name = symbol!($prefix, set_fpreg))]
                    extern "C" fn set_fpreg() {
                        core::arch::naked_asm!(
                            ".cfi_startproc", "bti c", "fmov x2, d0", "fmov x3, v0.d[1]", "b {}", ".cfi_endproc",
                            sym set_bits,
                        )
                    }
                };
            };
        }
        set_fpreg!("_U");
        set_fpreg!("_UL");

        extern "C" fn set_bits(cursor: CursorPointer, number: c_int, bits: u128) -> c_int {
            set(cursor, number, Float(bits.to_ne_bytes()))
        }
    }
    any(target_arch = "x86", target_arch = "x86_64") => {
        /// It is on the stack. With 64 bits no register has a number, and the value is not used.
        #[repr(C)]
        struct Bytes([u8; 16]);

        export! {
            ["_U", "_UL"] fn set_fpreg(cursor: CursorPointer, number: c_int, value: Bytes) -> c_int {
                set(cursor, number, Float(value.0))
            }
        }
    }
    _ => {
        export! {
            /// Where the type is PowerPC's `long double`, this is the higher of its two parts.
            ["_U", "_UL"] fn set_fpreg(cursor: CursorPointer, number: c_int, value: f64) -> c_int {
                set(cursor, number, Float::of(&value.to_ne_bytes()))
            }
        }
    }
}
