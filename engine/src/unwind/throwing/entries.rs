//! The table entries that a throw may follow.

use super::Handling;
use crate::arch::{Arch, Host};
use crate::elf::frames::{Bases, FrameTable};
use crate::space::{Local, Space, local};
use crate::unwind::dwarf::{self, FoundFde};
use crate::unwind::rule::{Rule, Source};
use gimli::Pointer;

/// Asks the host's unwinder for the address of the FDE that covers an address.
pub type FindEntry = fn(u64) -> Option<(u64, Bases)>;

/// All addresses are run-time addresses.
pub struct Entry {
    pub start: u64,
    pub lsda: Option<Pointer>,
    pub personality: Option<Pointer>,
    pub bases: Bases,
    /// Whether it holds wherever its key does, with each pointer at the same distance.
    pub is_lasting: bool,
}

impl Entry {
    pub fn bare(start: u64) -> Self {
        Self {
            start,
            lsda: None,
            personality: None,
            bases: Bases::NONE,
            is_lasting: false,
        }
    }

    fn read(found: &FoundFde, address: u64, rule: &mut Rule) -> Option<Self> {
        found.code().contains(address).then_some(())?;
        found.rule_at(address, rule)?;
        let [lsda, personality] = found.lsda_and_personality();
        Some(Self {
            lsda,
            personality,
            bases: *found.table.bases,
            ..Self::bare(found.code().address)
        })
    }

    /// # Safety
    /// The entry's code must be loaded.
    pub unsafe fn handling(&self) -> Handling {
        let [lsda, personality] = [self.lsda, self.personality].map(|pointer| match pointer {
            None => 0,
            Some(Pointer::Direct(target)) => target,
            // SAFETY: the caller's promise.
            Some(Pointer::Indirect(slot)) => unsafe { (slot as *const u64).read_unaligned() },
        });
        Handling {
            start: self.start,
            lsda,
            personality,
        }
    }
}

/// From a registered table or a module's `.eh_frame`. Writes the rule too.
pub fn own(space: &mut Local, address: u64, rule: &mut Rule) -> Option<Entry> {
    let mut found = None;
    dwarf::offer_loaded(space, address, Host::DIALECT, &mut |entry| {
        found = Entry::read(entry, address, rule);
        found.is_some()
    });
    let Some(entry) = found else {
        // Without memory for its record, a module from `dlopen` is known only to the loader.
        let header =
            local::eh_frame_header(address).filter(|_| space.loaded_module(address).is_none())?;
        // SAFETY: the module has a live frame.
        return unsafe {
            at(
                dwarf::search_in_place(header, address)?,
                &Bases::NONE,
                address,
                rule,
            )
        };
    };
    // An image has the same keys wherever it is loaded, so only what moves with it may be kept.
    let mut pointers = [entry.lsda, entry.personality].into_iter().flatten();
    let is_lasting = rule.head.source == Source::Registered
        || space.loaded_module(address).is_some_and(|module| {
            module.is_program() || pointers.all(|it| module.owns(it.pointer()))
        });
    Some(Entry {
        is_lasting,
        ..entry
    })
}

/// From a table that was registered out of our sight.
pub fn other(find: FindEntry, address: u64, rule: &mut Rule) -> Option<Entry> {
    let (fde, bases) = find(address)?;
    // SAFETY: the host's unwinder vouches for the entry.
    unsafe { at(fde, &bases, address, rule) }
}

/// # Safety
/// `fde` must be the address of an FDE in a table that stays for now.
unsafe fn at(fde: u64, bases: &Bases, address: u64, rule: &mut Rule) -> Option<Entry> {
    // SAFETY: an FDE begins with its length and the distance back to its CIE, which is in the table.
    let (cie, bytes) = unsafe {
        let [length, distance] = (fde as *const [u32; 2]).read_unaligned().map(u64::from);
        let cie = (fde + 4)
            .checked_sub(distance)
            .filter(|_| distance < 1 << 31)?;
        (
            cie,
            core::slice::from_raw_parts(cie as *const u8, (distance + length) as usize),
        )
    };
    let table = FrameTable {
        bytes,
        address: cie,
        is_debug_frame: false,
        bases,
        dialect: Host::DIALECT,
    };
    let found = FoundFde {
        fde: &table.fde(fde.checked_sub(cie)? as usize)?,
        table,
        cie_table: table,
        bias: 0,
        source: Source::EhFrame,
    };
    Entry::read(&found, address, rule)
}
