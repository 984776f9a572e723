//! The C frame of `StgRun`, through which the runtime enters Haskell code.
//!
//! Its layout differs between versions and, on aarch64, between C compilers. So it is known by what
//! its prologue does: that must end in a jump, with the stack pointer where Haskell code has it.

use super::abi::{Abi, SPILL_AREA, WORD};
use super::machine::Machine;
use crate::arch::effect::{Flow, Target};
use crate::arch::{Arch, Slot, slots_in};
use crate::space::{Space, read_word, return_address};
use crate::unwind::frame::RegisterLocation;
use crate::unwind::{End, Frame, Position, reading};

const LONGEST_PROLOGUE: usize = 48;
/// All that `StgRun` saves lies within this many bytes above the spill area.
const SAVED_AREA: u64 = 256;
/// Added to a register's number, it stands for that register's value at the entry.
const ENTRY_VALUE: u64 = 0xdead << 48;

#[derive(Clone, Copy)]
pub struct RunFrame {
    /// The stack pointer while Haskell code runs.
    pub sp: u64,
    /// `StgRun`, and the stack pointer with which it was entered.
    entry: u64,
    entry_sp: u64,
    return_slot: u64,
}

impl RunFrame {
    /// The frame in which the code at a position runs, if that is Haskell code.
    ///
    /// Haskell code lowers the C stack only around a C call, and raises it again straight after. A C
    /// function that it called has the stack at least 16 bytes lower than it could account for.
    pub fn around<A: Arch>(space: &mut dyn Space, at: Position) -> Option<Self> {
        let abi = Abi::of::<A>()?;
        let between_calls = [0, abi.call_area].into_iter().filter(|_| at.is_exact);
        let mut offsets = raised_by::<A>(space, at.ip)
            .into_iter()
            .chain(between_calls);
        offsets.find_map(|offset| Self::at::<A>(space, at.sp.wrapping_add(offset)))
    }

    /// The frame, if Haskell code runs with this stack pointer.
    #[inline(never)]
    pub fn at<A: Arch>(space: &mut dyn Space, sp: u64) -> Option<Self> {
        let saved = sp.checked_add(SPILL_AREA + SAVED_AREA)? - SAVED_AREA;
        let usual = saved + Abi::of::<A>()?.return_slot;
        space.may_share_stack(sp, usual).then_some(())?;
        Self::called_from::<A>(space, sp, usual).or_else(|| {
            // A prologue that aligns the frame keeps the stack pointer from before.
            let may_be_aligned = A::LINK.is_none() && sp.wrapping_add(WORD) % 64 <= 2 * WORD;
            let area = saved..saved + SAVED_AREA;
            let slots = (saved..saved + SAVED_AREA / 2).filter(|_| may_be_aligned);
            slots.step_by(WORD as usize).find_map(|slot| {
                let before = read_word::<A>(space, slot).filter(|it| area.contains(it))?;
                Self::called_from::<A>(space, sp, before)
            })
        })
    }

    fn called_from<A: Arch>(space: &mut dyn Space, sp: u64, return_slot: u64) -> Option<Self> {
        let saved = read_word::<A>(space, return_slot)?;
        let address = return_address::<A>(space, saved);
        (space.loaded_module(address)).filter(|module| module.has_code_at(address))?;
        let entry = reading::direct_callee::<A>(space, address)?;
        reserves_spill_area::<A>(space, entry)?;
        let mut this = Self {
            sp,
            entry,
            entry_sp: return_slot,
            return_slot,
        };
        let lowered = this.run_prologue::<A>(space, &mut |_, _| {})?;
        if A::LINK.is_none() {
            return (lowered == sp).then_some(this);
        }
        this.entry_sp = return_slot.wrapping_add(sp).wrapping_sub(lowered);
        let mut is_saved_there = false;
        this.run_prologue::<A>(space, &mut |slot, home| {
            is_saved_there |= Some(slot) == A::LINK && home == return_slot;
        })?;
        is_saved_there.then_some(this)
    }

    /// Tells `saved` where each register goes, and returns the stack pointer at the final jump.
    #[inline(never)]
    fn run_prologue<A: Arch>(
        self,
        space: &mut dyn Space,
        saved: &mut dyn FnMut(Slot, u64),
    ) -> Option<u64> {
        let mut machine = Machine::new(A::INSTRUCTIONS?, self.entry);
        for slot in slots_in(A::PRESERVED).chain(A::LINK) {
            machine.put(slot, Some(ENTRY_VALUE + u64::from(slot)));
        }
        machine.put(A::SP, Some(self.entry_sp));
        let mut stored = |value: u64, home| {
            if let Ok(slot) = Slot::try_from(value.wrapping_sub(ENTRY_VALUE)) {
                saved(slot, home);
            }
        };
        for _ in 0..LONGEST_PROLOGUE {
            match machine.step(space, &mut stored)? {
                Flow::Next | Flow::Idle => {}
                Flow::Jump(Target::Register(_)) => return machine.get(A::SP),
                _ => break,
            }
        }
        None
    }

    /// The words in which `StgRun` has saved its caller's registers.
    pub fn saved_words(self) -> impl Iterator<Item = u64> {
        (self.sp + SPILL_AREA..self.entry_sp).step_by(WORD as usize)
    }

    /// Writes the frame that called `StgRun`.
    pub fn leave<A: Arch>(self, space: &mut dyn Space, caller: &mut Frame<A>) -> Result<(), End> {
        let pushed = if A::LINK.is_some() { 0 } else { WORD };
        let saved = read_word::<A>(space, self.return_slot).ok_or(End::Unreadable)?;
        let ip = return_address::<A>(space, saved);
        *caller = Frame::at(Position {
            ip,
            sp: self.entry_sp.wrapping_add(pushed),
            fp: 0,
            is_exact: false,
        });
        caller.set(A::IP, Some(ip), RegisterLocation::Memory(self.return_slot));
        self.run_prologue::<A>(space, &mut |slot, home| {
            if caller.home(slot) == RegisterLocation::Register(slot) {
                caller.set(slot, None, RegisterLocation::Memory(home));
            }
        });
        for slot in slots_in(A::PRESERVED) {
            if let home @ RegisterLocation::Memory(address) = caller.home(slot) {
                let value = read_word::<A>(space, address).ok_or(End::Unreadable)?;
                caller.set(slot, Some(value), home);
            }
        }
        Ok(())
    }
}

/// Spares most functions a reading of their prologue.
#[inline(never)]
fn reserves_spill_area<A: Arch>(space: &mut dyn Space, entry: u64) -> Option<()> {
    let (wanted, mut code) = (Abi::of::<A>()?.reservation, [0; 128]);
    space.read_code(entry, &mut code);
    (code.windows(wanted.len()).any(|bytes| bytes == wanted)).then_some(())
}

/// What the instructions at `ip` add to the stack pointer, if they are those that follow a C call.
#[inline(never)]
fn raised_by<A: Arch>(space: &mut dyn Space, ip: u64) -> Option<u64> {
    let mut code = [0; 20];
    space.read_code(ip, &mut code);
    match code {
        _ if A::LINK.is_some() => {}
        [0x48, 0x83, 0xc4, bytes, ..] => return Some(bytes.into()),
        [0x48, 0x81, 0xc4, a, b, c, d, ..] => return Some(u32::from_le_bytes([a, b, c, d]).into()),
        _ => return None,
    }
    let mut arguments = 0;
    for instruction in code.as_chunks().0.iter().map(|&it| u32::from_le_bytes(it)) {
        match instruction {
            // ldp x29, x30, [sp], #16
            0xa8c1_7bfd => return Some(arguments + 16),
            // add sp, sp, #n
            _ if instruction & 0xffc0_03ff == 0x9100_03ff => {
                arguments += u64::from(instruction >> 10 & 0xfff);
            }
            _ => {}
        }
    }
    None
}
