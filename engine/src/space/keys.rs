//! Names for instructions, under which their rules are cached.
//!
//! A key never comes to mean other code, so no cache needs to hear of an unload. Code that stays in
//! this process for good is keyed by its address. All other code gets a range of numbers above the
//! addresses: one for each image, wherever it is loaded, and one for each registered function.

use super::Module;
use crate::elf::Extent;
use core::sync::atomic::{AtomicUsize, Ordering::Relaxed};

pub const KEY_BITS: u32 = 49;
/// Linux maps nothing this high unless a program asks for it.
const FIRST_ISSUED: u64 = 1 << (KEY_BITS - 1);
/// Flipped in the keys of interrupted instructions. No address has it on x86; on other processors
/// return addresses are even, and the keys of instructions odd.
const EXACT: u64 = 1 << 47;
const GRANULE: u64 = 256;
/// A larger one gets no keys, so that a damaged file cannot use them all up.
const LARGEST_IMAGE: u64 = 64 << 30;

/// One more than the instruction's number, so that a return address is its own call's key.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Key(pub u64);

impl Key {
    /// Matches nothing in a cache.
    const NONE: Self = Self(u64::MAX);

    /// Tells an interrupted instruction from a return address just after it. Their rules differ
    /// where no call pushed the latter: at a signal trampoline or a coroutine's entry.
    #[inline]
    pub(crate) fn exact_if(self, is_exact: bool) -> Self {
        Self(if is_exact { self.0 ^ EXACT } else { self.0 })
    }

    /// Stands for whatever code is at `address` at the moment. Only a rule that is checked against
    /// that code at each use may be kept under it, and no packed one.
    pub(crate) fn of_changing(address: u64) -> Self {
        Self(address | 1 << 63)
    }

    pub(super) fn of_permanent(address: u64) -> Option<Self> {
        (address < FIRST_ISSUED - 1).then(|| Self(address + 1))
    }

    /// The first of `count` keys that were never used, or `None` if they have run out.
    pub(crate) fn issue(count: u64) -> Option<Self> {
        static GRANULES: AtomicUsize = AtomicUsize::new(0);
        let wanted = usize::try_from(count.div_ceil(GRANULE)).ok()?;
        let advance = |used: usize| {
            used.checked_add(wanted)
                .filter(|&sum| sum as u64 <= EXACT / GRANULE)
        };
        let used = GRANULES.fetch_update(Relaxed, Relaxed, advance).ok()?;
        Some(Self(FIRST_ISSUED + used as u64 * GRANULE))
    }
}

/// Turns addresses into keys without looking for their module.
#[derive(Clone, Copy)]
pub struct KeyRange {
    start: u64,
    length: u64,
    first: u64,
    /// Whether addresses outside the range are this process's, and so worth trying as keys.
    is_local: bool,
}

/// The key that link-time address 0 of an image would have.
struct KeyBase(Key);

impl KeyRange {
    pub const NONE: Self = Self {
        start: 0,
        length: 0,
        first: 0,
        is_local: false,
    };
    pub(crate) const PERMANENT: Self = Self {
        is_local: true,
        ..Self::NONE
    };

    /// The keys of the code segment of `module` that holds `address`. It lies beside the start-up code, to
    /// spare a plugin's first trace or throw a page fault.
    #[unsafe(link_section = ".text.outwards_load")]
    pub(crate) fn of_segment(module: &Module, address: u64) -> Option<Self> {
        let layout = module.layout();
        let segment = layout.code_segment_at(module.link_address(address))?.memory;
        let KeyBase(Key(base)) = module.image().attached(|| {
            let span = Some(layout.span()).filter(|span| span.size <= LARGEST_IMAGE)?;
            let Key(first) = Key::issue(span.size + GRANULE)?;
            let start = span.address - span.address % GRANULE;
            Some(KeyBase(Key((first + 1).wrapping_sub(start))))
        })?;
        Some(Self {
            start: segment.address.wrapping_add(module.bias()),
            length: segment.size,
            first: base.wrapping_add(segment.address),
            is_local: false,
        })
    }

    /// The keys of the first code of `module` that lies within `extent`.
    pub(super) fn of_code_in(module: &Module, extent: Extent) -> Option<Self> {
        let segments = module.layout().segments.iter();
        let mut starts = segments.map(|segment| segment.memory.address.wrapping_add(module.bias()));
        starts.find_map(|start| {
            let start = Some(start.max(extent.address)).filter(|&start| extent.contains(start))?;
            let whole = Self::of_segment(module, start)?;
            let skipped = start.wrapping_sub(whole.start);
            Some(Self {
                start,
                length: (whole.length - skipped).min(extent.end() - start),
                first: whole.first + skipped,
                is_local: false,
            })
        })
    }

    #[inline]
    pub(crate) fn or_permanent(self) -> Self {
        Self {
            is_local: true,
            ..self
        }
    }

    #[inline]
    pub(crate) fn is_local(&self) -> bool {
        self.is_local
    }

    #[inline]
    pub(crate) fn is_only_permanent(&self) -> bool {
        self.is_local && self.length == 0
    }

    /// Whether both give each address in their range the same key. A first key tells the length.
    #[inline]
    pub fn is_same_as(&self, other: &Self) -> bool {
        (self.start, self.first) == (other.start, other.first)
    }

    #[inline]
    pub fn contains(&self, address: u64) -> bool {
        address.wrapping_sub(self.start) < self.length
    }

    /// The key of an address in the range.
    #[inline]
    pub(crate) fn within(&self, address: u64) -> Option<Key> {
        self.contains(address)
            .then(|| Key(self.first + address.wrapping_sub(self.start)))
    }

    /// A key to look `address` up by. A rule found under it is right, but it may not be stored to.
    #[inline]
    pub(crate) fn guess(&self, address: u64) -> Key {
        let offset = address.wrapping_sub(self.start);
        let outside = if self.is_local {
            address.wrapping_add(1)
        } else {
            Key::NONE.0
        };
        Key(if offset < self.length {
            self.first + offset
        } else {
            outside
        })
    }
}
