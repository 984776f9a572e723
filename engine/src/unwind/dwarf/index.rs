//! Sorted indexes for the tables that come without one.

use super::tables::{Candidate, pending_bias, read_header};
use crate::arch::Dialect;
use crate::elf::frames::{Bases, FrameTable};
use crate::elf::{Fault, FoundFile, Lazy, Optional};
use crate::space::Module;
use crate::sys::side_stack;
use alloc::sync::Arc;
use alloc::vec::Vec;

/// Each FDE's link-time start and its offset in the table, in rising order.
#[derive(Default)]
struct Index(Vec<(u64, usize)>);

impl Index {
    fn new(module: &Module, table: FrameTable, bias: u64) -> Self {
        let mut entries = Vec::new();
        table.each_fde(|offset| {
            let Some(fde) = table.fde(offset) else {
                return;
            };
            let start = fde.initial_address().wrapping_add(bias);
            // The linker leaves the entries of discarded functions at 0, -1 or -2.
            if fde.len() > 0 && fde.initial_address() != 0 && module.has_code_at(start) {
                entries.push((module.link_address(start), offset));
            }
        });
        entries.sort_by_cached_key(|&(start, _)| start);
        entries.shrink_to_fit();
        Self(entries)
    }

    fn nearest<'a>(
        &self,
        link_address: u64,
        table: FrameTable<'a>,
        bias: u64,
    ) -> Option<Candidate<'a>> {
        let after = self.0.partition_point(|&(start, _)| start <= link_address);
        Some(Candidate {
            table,
            offset: self.0.get(after.checked_sub(1)?)?.1,
            bias,
        })
    }
}

/// For an `.eh_frame` whose header is missing or has no table.
pub struct EhFrameIndex {
    index: Index,
    /// The table's link-time address and size.
    extent: (u64, usize),
}

impl EhFrameIndex {
    #[inline(never)]
    pub(super) fn search<'a>(
        module: &'a Module,
        address: u64,
        dialect: &'static Dialect,
    ) -> Option<Candidate<'a>> {
        let shared = module.image().attached(|| Some(Lazy::default()))?;
        let this = shared
            .get(|| Self::new(module, dialect).ok_or(Fault::Exhausted))
            .ok()?;
        this.index.nearest(
            module.link_address(address),
            Self::table(module, this.extent, dialect)?,
            pending_bias(module),
        )
    }

    fn new(module: &Module, dialect: &'static Dialect) -> Option<Self> {
        let extent = match read_header(module, 0, dialect) {
            Some((table, _)) => (
                module.link_address(table.address.wrapping_add(pending_bias(module))),
                table.bytes.len(),
            ),
            None => module.section_extent(".eh_frame").ok()?.unwrap_or((0, 0)),
        };
        let index = Self::table(module, extent, dialect)
            .map(|table| Index::new(module, table, pending_bias(module)));
        Some(Self {
            index: index.unwrap_or_default(),
            extent,
        })
    }

    fn table<'a>(
        module: &'a Module,
        (start, size): (u64, usize),
        dialect: &'static Dialect,
    ) -> Option<FrameTable<'a>> {
        let address = start
            .wrapping_add(module.bias())
            .wrapping_sub(pending_bias(module));
        Some(FrameTable {
            bytes: module.bytes_at(start)?.get(..size)?,
            address,
            is_debug_frame: false,
            bases: &Bases::NONE,
            dialect,
        })
    }
}

/// Whether a search that found no FDE in the module got as far as its last table.
pub fn has_read_all_tables(module: &Module) -> bool {
    module.origin().attachments().get::<SharedIndex>().is_some()
}

/// Holds a copy of the table, so that no change of the file can fault a later trace.
pub struct DebugFrameIndex {
    index: Index,
    bytes: Vec<u8>,
}

/// The index that a module shares with the others that have found the same file, if any has one.
struct SharedIndex(Option<Arc<DebugFrameIndex>>);

impl DebugFrameIndex {
    const SECTION: &str = ".debug_frame";

    #[inline(never)]
    pub(super) fn search<'a>(
        module: &'a Module,
        address: u64,
        dialect: &'static Dialect,
    ) -> Option<Candidate<'a>> {
        let own = module.origin().attachments();
        let made = || side_stack::run(|| own.get_or_make(|| Self::find(module, dialect).ok()))?;
        let this = own.get::<SharedIndex>().or_else(made)?.0.as_ref()?;
        let table = Self::table(&this.bytes, dialect);
        (this.index).nearest(module.link_address(address), table, module.bias())
    }

    /// Fails if the module's file is out of reach, which may change.
    fn find(module: &Module, dialect: &'static Dialect) -> Result<SharedIndex, Fault> {
        let index = module
            .file_with(Self::SECTION)
            .and_then(|FoundFile { file, .. }| {
                let shared = file.attachments().get_or_make(|| Some(Lazy::default()));
                let index = shared.ok_or(Fault::Exhausted)?.get(|| {
                    let bytes = file.section(Self::SECTION).to_vec()?;
                    let index = Index::new(module, Self::table(&bytes, dialect), module.bias());
                    Ok(Arc::new(Self { index, bytes }))
                });
                index.cloned()
            });
        index.optional().map(SharedIndex)
    }

    fn table<'a>(bytes: &'a [u8], dialect: &'static Dialect) -> FrameTable<'a> {
        FrameTable {
            bytes,
            address: 0,
            is_debug_frame: true,
            bases: &Bases::NONE,
            dialect,
        }
    }
}
