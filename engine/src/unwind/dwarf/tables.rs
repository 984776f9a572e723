//! Finds the FDE that covers an address.

use super::index::{DebugFrameIndex, EhFrameIndex, has_read_all_tables};
use crate::arch::{Arch, Dialect, Host};
use crate::elf::Extent;
use crate::elf::frames::{Bases, Fde, FrameTable, bytes_of};
use crate::space::{Backing, Module, Space};
use crate::unwind::rule::Source;
use core::ops::Range;
use gimli::{BaseAddresses, EhFrameHdr, Pointer};

/// An FDE and the tables that it and its CIE lie in.
pub struct FoundFde<'a> {
    pub fde: &'a Fde<'a>,
    pub table: FrameTable<'a>,
    pub cie_table: FrameTable<'a>,
    /// A run-time address less the table's address for it.
    pub bias: u64,
    pub source: Source,
}

impl FoundFde<'_> {
    /// The run-time addresses that the entry covers.
    pub fn code(&self) -> Extent {
        Extent {
            address: self.fde.initial_address().wrapping_add(self.bias),
            size: self.fde.len(),
        }
    }

    /// Whether this row is the only one. Such an entry says nothing about its function's body, and
    /// hand-written code may have a frame all the same.
    pub fn is_blank(&self, row: &Range<u64>) -> bool {
        row.end.wrapping_sub(row.start) == self.fde.len()
    }

    /// At run-time addresses.
    pub fn lsda_and_personality(&self) -> [Option<Pointer>; 2] {
        // A stored 0 is a null pointer in any encoding, but gimli adds the field's address to it.
        let own_bytes = Extent {
            address: self.table.address.wrapping_add(self.fde.offset() as u64),
            size: self.fde.entry_len() as u64 + 4,
        };
        let lsda = self
            .fde
            .lsda()
            .filter(|it| !own_bytes.contains(it.pointer()));
        [lsda, self.fde.personality()].map(|pointer| match pointer? {
            Pointer::Direct(0) => None,
            Pointer::Direct(target) => Some(Pointer::Direct(target.wrapping_add(self.bias))),
            Pointer::Indirect(slot) => Some(Pointer::Indirect(slot.wrapping_add(self.bias))),
        })
    }
}

/// Where an FDE may be. The tables' searches give the nearest, which need not cover the address.
pub(super) struct Candidate<'a> {
    pub table: FrameTable<'a>,
    pub offset: usize,
    pub bias: u64,
}

/// Offers `accept` each entry that covers `address`, the most trusted first, until it gives a result.
pub fn with_entry<A: Arch, R>(
    space: &mut dyn Space,
    address: u64,
    mut accept: impl FnMut(&FoundFde) -> Option<R>,
) -> Option<R> {
    let mut result = None;
    offer_entries(space, address, A::DIALECT, &mut |entry| {
        result = entry
            .code()
            .contains(address)
            .then(|| accept(entry))
            .flatten();
        result.is_some()
    });
    result
}

fn offer_entries(
    space: &mut dyn Space,
    address: u64,
    dialect: &'static Dialect,
    offer: &mut dyn FnMut(&FoundFde) -> bool,
) -> bool {
    // Each kind of table has a function of its own, which keeps the deepest stack shallow.
    offer_copied(space, address, dialect, offer)
        || match offer_from_header(space, address, dialect, offer) {
            Some(true) => true,
            searched => offer_from_indexes(space, address, dialect, searched.is_some(), offer),
        }
}

/// Offers only the entries that an unwinder finds in memory, which need not cover the address.
#[cfg(any(target_arch = "x86_64", target_arch = "aarch64"))]
pub fn offer_loaded(
    space: &mut dyn Space,
    address: u64,
    dialect: &'static Dialect,
    offer: &mut dyn FnMut(&FoundFde) -> bool,
) -> bool {
    offer_copied(space, address, dialect, offer)
        || offer_from_header(space, address, dialect, offer) == Some(true)
}

/// The address of the nearest FDE, by a header of the usual kind in this process.
///
/// # Safety
/// `header` must be that of a loaded module.
#[cfg(any(target_arch = "x86_64", target_arch = "aarch64"))]
pub unsafe fn search_in_place(header: u64, address: u64) -> Option<u64> {
    // SAFETY: the caller's promise. Such a header has three numbers, and two for each entry.
    let bytes = unsafe {
        let numbers = header as *const [u8; 4];
        (*numbers == USUAL_HEADER).then_some(())?;
        let count = u32::from_ne_bytes(*numbers.add(2)) as usize;
        core::slice::from_raw_parts(header as *const u8, 12 + 8 * count)
    };
    Some(search_usual(bytes, address, header, Host::DIALECT)?.1)
}

/// `None` if no module has a header that can be searched for the address.
#[inline(never)]
fn offer_from_header(
    space: &mut dyn Space,
    address: u64,
    dialect: &'static Dialect,
    offer: &mut dyn FnMut(&FoundFde) -> bool,
) -> Option<bool> {
    Some(search_header(&space.loaded_module(address)?, address, dialect)?.offer(offer))
}

/// These tables may have to be read from the module's file.
#[inline(never)]
fn offer_from_indexes(
    space: &mut dyn Space,
    address: u64,
    dialect: &'static Dialect,
    has_searched_eh_frame: bool,
    offer: &mut dyn FnMut(&FoundFde) -> bool,
) -> bool {
    let Some(module) = space.module(address) else {
        return false;
    };
    if !space.may_allocate() && !has_read_all_tables(&module) {
        return false;
    }
    let mut offer_found = |found: Option<Candidate>| found.is_some_and(|found| found.offer(offer));
    // Another process's file may have been cut short since the last walk.
    !has_searched_eh_frame
        && space.loaded_module(address).is_some()
        && offer_found(EhFrameIndex::search(&module, address, dialect))
        || offer_found(DebugFrameIndex::search(&module, address, dialect))
}

#[inline(never)]
fn offer_copied(
    space: &mut dyn Space,
    address: u64,
    dialect: &'static Dialect,
    offer: &mut dyn FnMut(&FoundFde) -> bool,
) -> bool {
    space.copied_fde(address).is_some_and(|copied| {
        let candidate = Candidate {
            table: copied.fde.as_table(dialect),
            offset: 0,
            bias: 0,
        };
        candidate.offer_from(&copied.cie.as_table(dialect), Source::Registered, offer)
    })
}

impl Candidate<'_> {
    fn offer(&self, offer: &mut dyn FnMut(&FoundFde) -> bool) -> bool {
        let source = if self.table.is_debug_frame {
            Source::DebugFrame
        } else {
            Source::EhFrame
        };
        self.offer_from(&self.table, source, offer)
    }

    #[inline(never)]
    fn offer_from(
        &self,
        cie_table: &FrameTable,
        source: Source,
        offer: &mut dyn FnMut(&FoundFde) -> bool,
    ) -> bool {
        let Self {
            table,
            offset,
            bias,
        } = *self;
        let fde = table.fde_with(offset, |offset| cie_table.cie(offset));
        fde.as_ref().is_ok_and(|fde| {
            offer(&FoundFde {
                fde,
                table,
                cie_table: *cie_table,
                bias,
                source,
            })
        })
    }
}

/// The bias that a module's loaded tables still lack. In memory the loader has relocated any
/// absolute pointers, so those tables are read at their run-time addresses.
pub(super) fn pending_bias(module: &Module) -> u64 {
    if module.backing() == Backing::Memory {
        0
    } else {
        module.bias()
    }
}

/// The `.eh_frame` that a module's header points to, and the header's own choice of FDE for
/// `address` if it has a table to search.
#[inline(never)]
pub(super) fn read_header<'a>(
    module: &'a Module,
    address: u64,
    dialect: &'static Dialect,
) -> Option<(FrameTable<'a>, Option<usize>)> {
    let header = module.layout().eh_frame_hdr?;
    let applied = module.bias().wrapping_sub(pending_bias(module));
    let bases = BaseAddresses::default().set_eh_frame_hdr(header.address.wrapping_add(applied));
    let bytes = module.bytes_at(header.address)?;
    let bytes = bytes.get(..header.size as usize).unwrap_or(bytes);
    let parsed = EhFrameHdr::from(bytes_of(bytes, dialect))
        .parse(&bases, dialect.word)
        .ok()?;
    let start = parsed.eh_frame_ptr().direct().ok()?;
    let table = FrameTable {
        bytes: module.bytes_at(start.wrapping_sub(applied))?,
        address: start,
        is_debug_frame: false,
        bases: &Bases::NONE,
        dialect,
    };
    let wanted = address.wrapping_sub(pending_bias(module));
    let nearest = match search_usual(bytes, wanted, header.address.wrapping_add(applied), dialect) {
        Some((_, fde)) => Some(fde),
        None if bytes.starts_with(&USUAL_HEADER) => None,
        None => parsed
            .table()
            .and_then(|sorted| sorted.lookup(wanted, &bases).ok()?.direct().ok()),
    };
    Some((
        table,
        nearest.and_then(|fde| usize::try_from(fde.checked_sub(start)?).ok()),
    ))
}

/// Version 1, then the encodings that all linkers write: a 4-byte pointer and count, and a table
/// of signed 4-byte offsets from the header.
const USUAL_HEADER: [u8; 4] = [1, 0x1b, 0x03, 0x3b];

/// The addresses of the `.eh_frame` and of the nearest FDE, by a header that lies at `base`.
/// gimli's search decodes each pointer by its encoding, which would be most of a rule's cost.
#[inline(never)]
#[unsafe(link_section = ".text.outwards_trace")]
pub(super) fn search_usual(
    header: &[u8],
    wanted: u64,
    base: u64,
    dialect: &Dialect,
) -> Option<(u64, u64)> {
    let [USUAL_HEADER, table_offset, count, table @ ..] = header.as_chunks().0 else {
        return None;
    };
    let count = usize::try_from(number(*count, dialect)).ok()?;
    let mut rows = table.as_chunks::<2>().0.get(..count)?;
    let offset = wanted.wrapping_sub(base) as i64;
    // The table is seldom in the processor's cache. The starts of its parts can be fetched together.
    const PARTS: usize = 8;
    while rows.len() >= 2 * PARTS {
        let step = rows.len() / PARTS;
        let is_passed = |part: usize| i64::from(number(rows[part * step][0], dialect)) <= offset;
        let passed = (1..PARTS).filter(|&part| is_passed(part)).count();
        rows = &rows[passed * step..][..rows.len() - (PARTS - 1) * step];
    }
    let after = rows.partition_point(|&[start, _]| i64::from(number(start, dialect)) <= offset);
    let [_, fde] = *rows.get(after.saturating_sub(1))?;
    let address = |offset| base.wrapping_add_signed(number(offset, dialect).into());
    Some((address(*table_offset).wrapping_add(4), address(fde)))
}

#[inline(always)]
pub(super) fn number(bytes: [u8; 4], dialect: &Dialect) -> i32 {
    if dialect.is_big_endian {
        i32::from_be_bytes(bytes)
    } else {
        i32::from_le_bytes(bytes)
    }
}

fn search_header<'a>(
    module: &'a Module,
    address: u64,
    dialect: &'static Dialect,
) -> Option<Candidate<'a>> {
    let (table, offset) = read_header(module, address, dialect)?;
    Some(Candidate {
        table,
        offset: offset?,
        bias: pending_bias(module),
    })
}

/// Builds the indexes that a search in a module of this process may need.
pub fn index_tables(module: &Module) {
    let (address, dialect) = (module.span().address, Host::DIALECT);
    // Searches take the second index to mean that the first is there, if it is needed.
    if search_header(module, address, dialect).is_none() {
        EhFrameIndex::search(module, address, dialect);
    }
    DebugFrameIndex::search(module, address, dialect);
    _ = module.go_table();
}
