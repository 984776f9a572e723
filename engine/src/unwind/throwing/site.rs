//! All that a throw needs of one call, in less than a cache line.

use super::Handling;
use super::entries::Entry;
use crate::arch::{Arch, Host, Registers, Slot};
use crate::unwind::rule::{Base, Kind, RegisterRule, Rule};
use gimli::Pointer;

pub const RETURN: Slot = match Host::LINK {
    Some(link) => link,
    None => Host::IP,
};
/// The registers that a function saves for its caller.
pub const SAVED_MASK: u64 = Host::PRESERVED | Host::PRESERVED_FLOATS | 1 << RETURN;
const SAVED: [Slot; SAVED_MASK.count_ones() as usize] = {
    let (mut slots, mut rest, mut index) = ([0; _], SAVED_MASK, 0);
    while rest != 0 {
        slots[index] = rest.trailing_zeros() as Slot;
        (rest, index) = (rest & (rest - 1), index + 1);
    }
    slots
};

const FROM_FP: u16 = 1;
/// The step takes the whole rule.
const IS_UNUSUAL: u16 = 2;
const IS_INDIRECT: u16 = 4;

pub const WORDS: usize = 6;

/// Addresses are distances from the frame's own, and 0 stands for none.
#[derive(Clone, Copy)]
#[repr(C)]
pub struct Site {
    personality: i64,
    start: i32,
    lsda: i32,
    cfa_offset: i32,
    /// From the CFA to the word below the lowest saved register.
    floor: i32,
    arguments_size: u16,
    /// Two bytes, so that there is no padding.
    flags: u16,
    /// For each of [`SAVED`], its place in words above the floor, or 0.
    places: [u8; 20],
}

const _: () = assert!(size_of::<Site>() == size_of::<[usize; WORDS]>() && SAVED.len() <= 20);

impl Site {
    pub const UNUSUAL: Self = Self {
        personality: 0,
        start: 0,
        lsda: 0,
        cfa_offset: 0,
        floor: 0,
        arguments_size: 0,
        flags: IS_UNUSUAL,
        places: [0; _],
    };

    /// `None` if the entry's pointers do not fit.
    pub fn new(rule: &Rule, ip: u64, entry: &Entry) -> Option<Self> {
        let distance = |address: u64| address.wrapping_sub(ip) as i64;
        let mut site = Self::of_step(rule).unwrap_or(Self::UNUSUAL);
        site.start = distance(entry.start).try_into().ok()?;
        if let Some(lsda) = entry.lsda {
            let distance = distance(lsda.direct().ok()?).try_into().ok();
            site.lsda = distance.filter(|&it| it != 0)?;
        }
        if let Some(personality) = entry.personality {
            site.personality = Some(distance(personality.pointer())).filter(|&it| it != 0)?;
            site.flags |= IS_INDIRECT * u16::from(matches!(personality, Pointer::Indirect(_)));
        }
        Some(site)
    }

    fn of_step(rule: &Rule) -> Option<Self> {
        let (head, mut site) = (&rule.head, Self::UNUSUAL);
        (head.kind == Kind::Call && head.return_slot == RETURN && !head.cfa.load).then_some(())?;
        site.flags = match head.cfa.base {
            Base::Register(Host::SP) => 0,
            Base::Register(Host::FP) => FROM_FP,
            _ => return None,
        };
        site.cfa_offset = head.cfa.offset;
        site.arguments_size = head.arguments_size.try_into().ok()?;
        let lowest = rule.recoveries.iter().map(|it| it.offset).min();
        site.floor = lowest.unwrap_or(0).checked_sub(8)?;
        for &recovery in &rule.recoveries {
            let height = recovery.offset.checked_sub(site.floor)?;
            let plain = RegisterRule::stored(recovery.slot, Base::Cfa, recovery.offset);
            (recovery == plain && height % 8 == 0).then_some(())?;
            let index = SAVED.iter().position(|&slot| slot == recovery.slot)?;
            site.places[index] = (height / 8).try_into().ok()?;
        }
        // Without a link register, an address that stays would be a step that leads nowhere.
        (Host::LINK.is_some() || rule.recovery(RETURN).is_some()).then_some(site)
    }

    #[inline(always)]
    pub fn words(&mut self) -> &mut [usize; WORDS] {
        // SAFETY: the sizes and alignments are equal, there is no padding, and any bytes are valid.
        unsafe { &mut *core::ptr::from_mut(self).cast() }
    }

    /// Bytes of outgoing arguments, which a landing pad expects to be popped. `None` if only the whole
    /// rule tells.
    #[inline(always)]
    pub fn arguments_size(&self) -> Option<u32> {
        (self.flags & IS_UNUSUAL == 0).then_some(self.arguments_size.into())
    }

    /// # Safety
    /// `ip` must be the address of the site, in loaded code.
    #[inline(always)]
    pub unsafe fn handling(&self, ip: u64) -> Handling {
        let at = |distance: i64| match distance {
            0 => 0,
            _ => ip.wrapping_add_signed(distance),
        };
        let mut personality = at(self.personality);
        if self.flags & IS_INDIRECT != 0 {
            // SAFETY: the caller's promise.
            personality = unsafe { (personality as *const u64).read_unaligned() };
        }
        Handling {
            start: ip.wrapping_add_signed(self.start.into()),
            lsda: at(self.lsda.into()),
            personality,
        }
    }

    /// Restores the caller's registers, and gives its address as it was saved. `None` if that takes the
    /// whole rule.
    ///
    /// # Safety
    /// The registers must be those of a live frame at the site.
    #[inline(always)]
    pub unsafe fn unwind(&self, registers: &mut Registers<Host>) -> Option<u64> {
        (self.flags & IS_UNUSUAL == 0).then_some(())?;
        let base = match self.flags & FROM_FP {
            0 => registers.raw(Host::SP),
            _ => registers.raw(Host::FP),
        };
        let cfa = base.wrapping_add_signed(self.cfa_offset.into());
        let floor = cfa.wrapping_add_signed(self.floor.into()) as *const u64;
        for (slot, place) in SAVED.into_iter().zip(self.places) {
            if place != 0 {
                // SAFETY: the caller's promise.
                *registers.raw_mut(slot) = unsafe { floor.add(place.into()).read_unaligned() };
            }
        }
        *registers.raw_mut(Host::SP) = cfa;
        Some(registers.raw(RETURN))
    }
}
