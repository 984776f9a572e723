//! Works out a module's bias from a mapping of part of its file.
//!
//! An offset in the file need not tell the segment: lld lets segments share a page of the file,
//! which is then mapped once for each.

use super::Mapped;
use crate::elf::{Layout, Segment};

/// `None` if the mapping has no part of any segment. `neighbours` are mappings of the same file.
pub(super) fn bias(layout: &Layout, mapped: &Mapped, neighbours: &[Mapped]) -> Option<u64> {
    // The loader begins by mapping the whole span as the first segment.
    if mapped.file_offset == 0 && mapped.extent.size >= layout.span().size {
        return candidates(layout, mapped).next().map(|(_, bias)| bias);
    }
    let rank = |&(segment, bias): &(&Segment, u64)| {
        let agrees = |other: &&Mapped| candidates(layout, other).any(|(_, own)| own == bias);
        (
            mapped.executable == Some(segment.executable),
            neighbours.iter().filter(agrees).count(),
            segment.executable,
            // A mapping starts in the first page of its segment, unless it has been split.
            core::cmp::Reverse(segment.file_offset.wrapping_sub(mapped.file_offset)),
        )
    };
    candidates(layout, mapped)
        .max_by_key(rank)
        .map(|(_, bias)| bias)
}

/// The segments that a mapping may be of, each with the bias that follows.
fn candidates<'a>(layout: &'a Layout, mapped: &Mapped) -> impl Iterator<Item = (&'a Segment, u64)> {
    let (start, end) = (
        mapped.file_offset,
        mapped.file_offset.saturating_add(mapped.extent.size),
    );
    let file_start = mapped.extent.address.wrapping_sub(start);
    let segments = layout.segments.iter().filter(move |segment| {
        segment.file_offset < end && start < segment.file_offset.saturating_add(segment.file_size)
    });
    segments.map(move |segment| {
        let address = file_start.wrapping_add(segment.file_offset);
        (segment, address.wrapping_sub(segment.memory.address))
    })
}
