//! Where a frame's floating-point registers are kept. No walk follows them, so this reads the table
//! of each frame again, for those alone.

use super::{PRESERVED, in_signal_frame, saved_size};
use outwards::internals::arch::{Arch, Host, Slot};
use outwards::internals::elf::Extent;
use outwards::internals::space::Space;
use outwards::internals::unwind::dwarf::{FoundFde, with_entry};
use outwards::internals::unwind::rule::{Base, Rule, Source};
use outwards::internals::unwind::{Cursor, Position, RegisterLocation, rule_at};

/// A register's index in [`PRESERVED`] is its slot. Those that a frame can be found by come after.
fn slot(dwarf: u16) -> Option<Slot> {
    let general = || Some(PRESERVED.len() + usize::from(Host::LINK == Some(Host::slot(dwarf)?)));
    index_of(dwarf).or_else(general).map(|slot| slot as Slot)
}

pub fn index_of(register: u16) -> Option<usize> {
    PRESERVED.iter().position(|&each| each == register)
}

#[derive(Clone, Copy)]
pub struct FloatHomes {
    /// Where the last signal frame has the stack pointer, or 0.
    signal_frame: usize,
    /// Where each of [`PRESERVED`] was saved since, or 0.
    saved: [usize; PRESERVED.len()],
    /// As a mask, those that a frame may have saved without saying where.
    doubtful: u64,
}

impl FloatHomes {
    /// Those of the frame at which a walk begins.
    pub const IN_PLACE: Self = Self {
        signal_frame: 0,
        saved: [0; _],
        doubtful: 0,
    };

    /// Goes along with a step from `callee` that has led to `caller`.
    #[inline(never)]
    pub fn follow(&mut self, space: &mut dyn Space, callee: Position, caller: &mut Cursor<Host>) {
        let position = caller.position();
        if position.is_exact
            && is_kernel_frame(space, callee)
            && let RegisterLocation::Memory(saved_sp) = caller.frame(space).home(Host::SP)
        {
            *self = Self::IN_PLACE;
            self.signal_frame = saved_sp as usize;
        } else if self.read_table(space, callee, position.sp).is_none() {
            self.doubtful = u64::MAX;
        }
    }

    #[inline(never)]
    fn read_table(&mut self, space: &mut dyn Space, callee: Position, sp: u64) -> Option<()> {
        let mut rule = Rule::blank();
        with_entry::<Host, _>(space, callee.instruction(), |entry| {
            let mut table = entry.table;
            table.dialect = &const { Host::DIALECT.with_slots(slot) };
            FoundFde { table, ..*entry }.rule_at(callee.instruction(), &mut rule)
        })?;
        let cfa = sp.wrapping_add(Host::CFA_BIAS.into());
        for recovery in &rule.recoveries {
            if let Some(saved) = self.saved.get_mut(usize::from(recovery.slot)) {
                self.doubtful |= 1 << recovery.slot;
                if recovery.base == Base::Cfa && recovery.load {
                    *saved = cfa.wrapping_add_signed(recovery.offset.into()) as usize;
                    self.doubtful &= !(1 << recovery.slot);
                }
            }
        }
        Some(())
    }

    pub fn is_doubtful(&self, register: u16) -> bool {
        index_of(register).is_some_and(|index| self.doubtful >> index & 1 != 0)
    }

    /// Whether the register is still that of the frame at which the walk began.
    pub fn is_in_place(&self, register: u16) -> bool {
        self.signal_frame == 0 && self.saved_at(register).is_none()
    }

    fn saved_at(&self, register: u16) -> Option<u64> {
        Some(self.saved[index_of(register)?] as u64).filter(|&address| address != 0)
    }

    /// The last place in memory to which the register is known to have gone.
    pub fn memory(&self, space: &mut dyn Space, register: u16) -> Option<Extent> {
        match (self.saved_at(register), self.signal_frame) {
            (Some(address), _) => Some(Extent {
                address,
                size: saved_size(register),
            }),
            (None, 0) => None,
            (None, saved_sp) => in_signal_frame(space, saved_sp as u64, register),
        }
    }
}

/// A table can mark any frame as a signal frame.
#[inline(never)]
pub fn is_kernel_frame(space: &mut dyn Space, at: Position) -> bool {
    let mut rule = Rule::blank();
    rule_at::<Host>(space, at, &mut rule).is_some() && rule.head.source == Source::SignalTrampoline
}
