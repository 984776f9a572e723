//! Answers that have been given before.

use core::hash::BuildHasher;

use rustc_hash::FxBuildHasher;

use crate::elf::Fault;
use crate::space::Module;
use crate::sys::heap::try_box;
use crate::sys::{OnDemand, Once};

const SLOTS: usize = 4096;
/// How many slots, from the one that it hashes to, an address may take.
const WAYS: usize = 4;

/// The id of a module's file, and a link-time address. An answer is valid while that file exists.
type Key = (usize, u64);
type Slot<T> = Once<(Key, Result<T, Fault>)>;

/// A shortcut past the tables, whose pointers take some forty loads in a row to follow.
///
/// Slots are written once, so threads share them without contention and the memory is bounded.
/// The addresses that a program asks about most tend to come first; later ones take the tables.
pub struct Memo<T>(OnDemand<[Slot<T>; SLOTS + WAYS]>);

impl<T: Copy> Memo<T> {
    pub const fn new() -> Self {
        // SAFETY: an empty slot is a null pointer.
        Self(unsafe { OnDemand::zeroed() })
    }

    #[inline]
    pub fn get(
        &self,
        module: &Module,
        address: u64,
        find: impl FnOnce() -> Result<T, Fault>,
    ) -> Result<T, Fault> {
        let key = (module.origin().id(), address);
        let first = FxBuildHasher.hash_one(key) as usize % SLOTS;
        let mut free = None;
        let slots = self.0.get_or_map();
        for slot in slots.map_or(&[][..], |slots| &slots[first..first + WAYS]) {
            match slot.get() {
                Some((held, answer)) if *held == key => return *answer,
                Some(_) => {}
                None => {
                    free = Some(slot);
                    break;
                }
            }
        }
        Self::find_and_keep(free, key, find)
    }

    #[inline(never)]
    fn find_and_keep(
        slot: Option<&Slot<T>>,
        key: Key,
        find: impl FnOnce() -> Result<T, Fault>,
    ) -> Result<T, Fault> {
        let answer = find();
        if let Some(slot) = slot
            && !matches!(answer, Err(fault) if fault.passes())
            && let Some(entry) = try_box((key, answer))
        {
            // Losing a race for the slot only means that the answer is not kept.
            let _ = slot.set(entry);
        }
        answer
    }
}
