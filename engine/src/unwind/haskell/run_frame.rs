//! The C frame of `StgRun`, through which the runtime enters Haskell code.

use crate::arch::x86_64::X86_64;
use crate::arch::{Arch, Slot};
use crate::space::{Space, read_word};
use crate::unwind::frame::RegisterLocation;
use crate::unwind::{End, Frame, Position};

/// `sub $48, %rsp; mov %rsp, %rax; sub $16384, %rsp`. Other sizes are a layout that we do not know.
const PROLOGUE: [u8; 14] = *b"\x48\x83\xec\x30\x48\x89\xe0\x48\x81\xec\0\x40\0\0";
const END_BRANCH: [u8; 4] = *b"\xf3\x0f\x1e\xfa";
/// Room for Haskell code to spill registers. Above it lie the saved ones and the return address.
const SPILL_AREA: u64 = 16384;
const SAVED: [Slot; 6] = [3, 6, 12, 13, 14, 15];
const RETURN_ADDRESS: u64 = SPILL_AREA + 8 * SAVED.len() as u64;

#[derive(Clone, Copy)]
pub struct RunFrame {
    /// The stack pointer while Haskell code runs.
    pub sp: u64,
}

impl RunFrame {
    /// The frame in which the code at a position runs, if that is Haskell code.
    ///
    /// Haskell code lowers rsp only around a C call, and raises it again straight after. A C
    /// function that it called has rsp at least 16 bytes lower than it could account for.
    pub fn around(space: &mut dyn Space, at: Position) -> Option<Self> {
        let mut code = [0; 7];
        space.read_code(at.ip, &mut code);
        let raised_by = match code {
            [0x48, 0x83, 0xc4, bytes, ..] => Some(u64::from(bytes)),
            [0x48, 0x81, 0xc4, a, b, c, d] => Some(u32::from_le_bytes([a, b, c, d]).into()),
            _ => None,
        };
        let between_calls = [0, 8].into_iter().filter(|_| at.is_exact);
        let frames = raised_by
            .into_iter()
            .chain(between_calls)
            .map(|offset| Self {
                sp: at.sp.wrapping_add(offset),
            });
        frames
            .into_iter()
            .find(|frame| frame.was_called(space).is_some())
    }

    fn was_called(self, space: &mut dyn Space) -> Option<()> {
        let slot = self.sp.checked_add(RETURN_ADDRESS + 8)? - 8;
        space.may_share_stack(self.sp, slot).then_some(())?;
        let return_address = read_word::<X86_64>(space, slot)?;
        let module = space
            .loaded_module(return_address)
            .filter(|module| module.has_code_at(return_address))?;
        let (mut call, mut code) = ([0; 5], [0; END_BRANCH.len() + PROLOGUE.len()]);
        module.read(return_address.wrapping_sub(5), &mut call);
        let [0xe8, distance @ ..] = call else {
            return None;
        };
        module.read(
            return_address.wrapping_add_signed(i32::from_le_bytes(distance).into()),
            &mut code,
        );
        code.strip_prefix(&END_BRANCH)
            .unwrap_or(&code)
            .starts_with(&PROLOGUE)
            .then_some(())
    }

    /// Writes the frame that called `StgRun`.
    pub fn leave<A: Arch>(self, space: &mut dyn Space, caller: &mut Frame<A>) -> Result<(), End> {
        let end = (self.sp.checked_add(RETURN_ADDRESS + 8)).ok_or(End::Unreadable)?;
        *caller = Frame::at(Position {
            ip: 0,
            sp: end,
            fp: 0,
            is_exact: false,
        });
        for (slot, address) in SAVED
            .into_iter()
            .chain([A::IP])
            .zip((self.sp + SPILL_AREA..end).step_by(8))
        {
            let value = read_word::<A>(space, address).ok_or(End::Unreadable)?;
            caller.set(slot, Some(value), RegisterLocation::Memory(address));
        }
        Ok(())
    }
}
