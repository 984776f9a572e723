//! `.debug_aranges`, which says whose code is where without a visit to any unit.

use alloc::boxed::Box;
use alloc::vec::Vec;
use core::cmp::Reverse;
use core::ops::Range;

use gimli::{ArangeHeader, DebugAranges};

use super::DwarfFile;
use super::sections::Slice;
use crate::elf::{Fault, Lazy, Optional};
use crate::symbols::access::Access;
use crate::symbols::address_map::RangeMap;
use crate::symbols::scans::Scans;

/// Units are numbered in the order of their offsets. Where several claim the same code, such as
/// an inline function's, the first one's copy was kept.
pub struct Aranges {
    file: &'static DwarfFile,
    sets: Box<[ArangeHeader<Slice>]>,
    entries: usize,
    scans: Scans<Option<usize>>,
    map: Lazy<RangeMap>,
    discarded_reaches_code: Lazy<bool>,
}

impl Aranges {
    /// A damaged table counts as an empty one, since the units can say the same.
    pub fn new(file: &'static DwarfFile) -> Result<Self, Fault> {
        let section = file.sections.whole(&file.elf.section(".debug_aranges"));
        let sets = section.and_then(|section| {
            Ok(DebugAranges::from(section)
                .headers()
                .collect::<Result<_, _>>()?)
        });
        let mut sets: Vec<ArangeHeader<_>> = sets.optional()?.unwrap_or_default();
        sets.sort_by_cached_key(|set| set.debug_info_offset().0 as u64);
        let entries = sets.iter().map(|set| set.length() / 16).sum();
        Ok(Self {
            file,
            sets: sets.into(),
            entries,
            scans: Scans::default(),
            map: Lazy::default(),
            discarded_reaches_code: Lazy::default(),
        })
    }

    fn units(&self) -> impl Iterator<Item = &[ArangeHeader<Slice>]> {
        self.sets
            .chunk_by(|a, b| a.debug_info_offset() == b.debug_info_offset())
    }

    /// Where each unit is in `.debug_info`.
    pub fn offsets(&self) -> impl Iterator<Item = usize> {
        self.units()
            .filter_map(|sets| Some(sets.first()?.debug_info_offset().0))
    }

    fn ranges(&self, access: &Access) -> Result<impl Iterator<Item = (Range<u64>, u32)>, Fault> {
        access.check(self.file.elf)?;
        Ok(self.units().zip(0..u32::MAX).flat_map(|(sets, number)| {
            let entries = sets
                .iter()
                .flat_map(ArangeHeader::entries)
                .filter_map(Result::ok);
            entries.map(move |entry| (entry.range().begin..entry.range().end, number))
        }))
    }

    /// The units that claim `address`, by a scan of the table.
    fn units_at(
        &self,
        address: u64,
        access: &Access,
    ) -> Result<impl Iterator<Item = usize>, Fault> {
        let holds =
            move |range: &Range<u64>| range.contains(&address) && self.file.code.is_live(range);
        Ok((self.ranges(access)?)
            .filter_map(move |(range, unit)| holds(&range).then_some(unit as usize)))
    }

    /// The number of the first unit that claims `address`.
    #[inline]
    pub fn unit_at(&self, address: u64, access: &Access) -> Result<Option<usize>, Fault> {
        let scan = || Ok(self.units_at(address, access)?.next());
        if self.map.peek().is_none()
            && let Some(&found) = self.scans.get(self.entries, address, access, scan)?
        {
            return Ok(found);
        }
        let map = access.get(&self.map, || {
            let live = (self.ranges(access)?).filter(|(range, _)| self.file.code.is_live(range));
            Ok(RangeMap::new(live.collect(), Reverse))
        })?;
        Ok(map.get(address))
    }

    /// What [`Self::unit_at`] asks, once the table has been sorted.
    pub fn sorted(&self) -> Option<&RangeMap> {
        self.map.peek()
    }

    /// The other units that claim `address`, where the first one's claim may be for discarded code.
    #[cold]
    pub fn rivals_at(&self, address: u64, access: &Access) -> Result<Vec<usize>, Fault> {
        let reaches_code = access.get(&self.discarded_reaches_code, || {
            Ok((self.ranges(access)?).any(|(range, _)| self.file.code.is_reached_by(&range)))
        })?;
        match reaches_code {
            true => Ok(self.units_at(address, access)?.skip(1).collect()),
            false => Ok(Vec::new()),
        }
    }
}
