//! One frame of a stack, in brief and in full, and how a rule leads from it to its caller.

use super::End;
use super::dwarf::expression;
use super::rule::{Base, Kind, RegisterRule, Rule};
use crate::arch::{Arch, Registers, Slot};
use crate::space::{Space, read_word, return_address};

/// As much of a frame as a short step needs.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Position {
    pub ip: u64,
    pub sp: u64,
    /// Zero if it is unknown.
    pub fp: u64,
    /// Whether `ip` is an instruction that was about to run, and not a return address.
    pub is_exact: bool,
}

impl Position {
    /// An address within the instruction that the frame is at: a return address may already
    /// belong to the next function.
    #[inline]
    pub fn instruction(&self) -> u64 {
        self.ip.wrapping_sub(u64::from(!self.is_exact))
    }
}

/// Where a frame's value of a register is kept.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum RegisterLocation {
    /// In this register of the frame at which the walk began.
    Register(Slot),
    Memory(u64),
    /// It was computed, or is lost.
    Nowhere,
}

#[derive(Clone, Copy)]
pub struct Frame<A: Arch> {
    pub registers: Registers<A>,
    pub is_exact: bool,
    /// For a frame on a Haskell stack, the end of the chunk that it lies in. Otherwise 0.
    pub(super) haskell_stack_end: u64,
    /// An address, or a number too low to be one: 0 for a register that is still in place,
    /// `NOWHERE`, or `MOVED` plus a slot.
    homes: A::Values,
}

const NOWHERE: u64 = 1;
const MOVED: u64 = 64;

impl<A: Arch> Frame<A> {
    #[inline]
    pub fn new(registers: Registers<A>, is_exact: bool) -> Self {
        Self {
            registers,
            is_exact,
            haskell_stack_end: 0,
            homes: A::ZEROS,
        }
    }

    /// A frame of which nothing but its position is known.
    #[inline]
    pub(super) fn at(position: Position) -> Self {
        let mut frame = Self::new(Registers::UNKNOWN, position.is_exact);
        frame.registers.set(A::IP, Some(position.ip));
        frame.registers.set(A::SP, Some(position.sp));
        frame
            .registers
            .set(A::FP, Some(position.fp).filter(|&fp| fp != 0));
        frame
    }

    /// Becomes the frame that a frame record leads to. Its other registers are unknown. In place, so
    /// that the callers need no stack for a copy.
    #[inline(never)]
    pub(super) fn set_by_record(&mut self, position: Position) {
        *self = Self::at(position);
        if let Some(record) = A::FRAME_RECORD {
            let slot = position.sp.wrapping_sub_signed(record.return_depth);
            self.set(A::IP, Some(position.ip), RegisterLocation::Memory(slot));
        }
    }

    #[inline]
    pub fn position(&self) -> Position {
        let [ip, sp, fp] = [A::IP, A::SP, A::FP].map(|slot| self.registers.get(slot).unwrap_or(0));
        Position {
            ip,
            sp,
            fp,
            is_exact: self.is_exact,
        }
    }

    pub fn home(&self, slot: Slot) -> RegisterLocation {
        match self.homes.as_ref().get(usize::from(slot)).copied() {
            Some(0) => RegisterLocation::Register(slot),
            None | Some(NOWHERE) => RegisterLocation::Nowhere,
            Some(moved @ MOVED..128) => RegisterLocation::Register((moved - MOVED) as Slot),
            Some(address) => RegisterLocation::Memory(address),
        }
    }

    pub(super) fn set(&mut self, slot: Slot, value: Option<u64>, home: RegisterLocation) {
        self.registers.set(slot, value);
        if let Some(place) = self.homes.as_mut().get_mut(usize::from(slot)) {
            *place = match home {
                RegisterLocation::Register(original) => MOVED + u64::from(original),
                RegisterLocation::Memory(address) => address,
                RegisterLocation::Nowhere => NOWHERE,
            };
        }
    }

    /// Writes the frame that `rule` leads to. Only the address and the stack pointer must be
    /// recovered; any other register that cannot be is just unknown from then on.
    pub fn unwind(&self, rule: &Rule, space: &mut dyn Space, caller: &mut Self) -> Result<(), End> {
        let head = &rule.head;
        if head.kind == Kind::Outermost {
            return Err(End::Outermost);
        }
        let (cfa, _) = self.recover(head.cfa, None, rule, space)?;
        *caller = *self;
        caller.is_exact = head.kind == Kind::Signal;
        caller.set(
            A::SP,
            Some(cfa.wrapping_sub(A::CFA_BIAS.into())),
            RegisterLocation::Nowhere,
        );
        // A short step does not read that slot either.
        let usual_sp = (A::OWN_SP_SAVED_AT).map(|at| {
            RegisterRule::stored(A::SP, Base::Cfa, i32::from(at) - i32::from(A::CFA_BIAS))
        });
        for &recovery in rule.recoveries.iter().filter(|&&it| Some(it) != usual_sp) {
            let is_needed = recovery.slot == head.return_slot || recovery.slot == A::SP;
            if !is_needed && self.has_torn_down_frame_pointer(recovery, rule, cfa) {
                continue;
            }
            match self.recover(recovery, Some(cfa), rule, space) {
                Ok((value, home)) => caller.set(recovery.slot, Some(value), home),
                // `.cfi_undefined` for the stack pointer means the default to libgcc.
                Err(_) if recovery.slot == A::SP && recovery.base == Base::Unknown => {}
                Err(end) if is_needed => return Err(end),
                Err(_) if self.has_popped(recovery, cfa) => {}
                Err(_) => caller.set(recovery.slot, None, RegisterLocation::Nowhere),
            }
        }
        let saved = caller
            .registers
            .get(head.return_slot)
            .ok_or(End::UnknownRegister)?;
        let home = caller.home(head.return_slot);
        if let (Some(link), Kind::Call) = (A::LINK, head.kind)
            && head.return_slot == A::IP
        {
            caller.set(link, Some(saved), home);
        }
        caller.set(A::IP, Some(return_address::<A>(space, saved)), home);
        Ok(())
    }

    fn recover(
        &self,
        recovery: RegisterRule,
        cfa: Option<u64>,
        rule: &Rule,
        space: &mut dyn Space,
    ) -> Result<(u64, RegisterLocation), End> {
        let plus_offset = |base: u64| A::wrap(base.wrapping_add_signed(recovery.offset.into()));
        let value = match recovery.base {
            Base::Unknown => return Err(End::UnknownRegister),
            Base::Cfa => plus_offset(cfa.ok_or(End::NoRule)?),
            Base::Register(slot) => {
                plus_offset(self.registers.get(slot).ok_or(End::UnknownRegister)?)
            }
            Base::Expression(length) => {
                let bytes = rule
                    .expressions
                    .get(recovery.offset as usize..)
                    .and_then(|rest| rest.get(..length.into()));
                expression::evaluate(bytes.ok_or(End::NoRule)?, cfa, &self.registers, space)?
            }
        };
        Ok(match recovery {
            RegisterRule { load: true, .. } => (
                read_word::<A>(space, value).ok_or(End::Unreadable)?,
                RegisterLocation::Memory(value),
            ),
            RegisterRule {
                base: Base::Register(slot),
                offset: 0,
                ..
            } => (value, self.home(slot)),
            _ => (value, RegisterLocation::Nowhere),
        })
    }

    /// Compilers leave a register's rule in place after the epilogue has popped it. Its slot is
    /// then below the stack pointer, where a copy of the stack does not reach.
    fn has_popped(&self, recovery: RegisterRule, cfa: u64) -> bool {
        let slot_address = cfa.wrapping_add_signed(recovery.offset.into());
        self.is_exact && recovery.base == Base::Cfa && slot_address < self.position().sp
    }

    /// In a function that realigns the stack, GCC finds saved registers through the frame pointer,
    /// and goes on saying so after the epilogue has given that its caller's value.
    fn has_torn_down_frame_pointer(&self, recovery: RegisterRule, rule: &Rule, cfa: u64) -> bool {
        let from_fp = Base::Register(A::FP);
        self.is_exact
            && (recovery.base, recovery.load, rule.head.kind) == (from_fp, true, Kind::Call)
            && rule.head.cfa.base != from_fp
            && self
                .registers
                .get(A::FP)
                .is_some_and(|fp| !(self.position().sp..cfa).contains(&fp))
    }
}
