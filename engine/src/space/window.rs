//! Stack memory that can be read with no further check than its bounds.

use crate::arch::Arch;
use core::marker::PhantomData;

/// The addresses from `start` up to `end` of some space, whose bytes lie in our own memory.
#[derive(Clone, Copy)]
pub struct Window<'a> {
    start: u64,
    end: u64,
    /// Added to an address, gives where we have its byte.
    shift: u64,
    bytes: PhantomData<&'a [u8]>,
}

impl Window<'_> {
    pub const EMPTY: Self = Self {
        start: 0,
        end: 0,
        shift: 0,
        bytes: PhantomData,
    };

    /// # Safety
    /// The bytes at `address + shift` must be readable, for each address in the range, for the
    /// window's lifetime.
    #[inline]
    pub unsafe fn new(range: core::ops::Range<u64>, shift: u64) -> Self {
        Self {
            start: range.start,
            end: range.end,
            shift,
            bytes: PhantomData,
        }
    }

    /// Whether the bytes lie at their own addresses.
    #[inline]
    pub fn is_in_place(&self) -> bool {
        self.shift == 0
    }

    #[inline]
    pub fn end(&self) -> u64 {
        self.end
    }

    #[inline]
    pub fn holds(&self, address: u64, length: u64) -> bool {
        self.start <= address && address <= self.end && length <= self.end - address
    }

    /// # Safety
    /// The window must hold the word.
    #[inline]
    pub unsafe fn word_unchecked<A: Arch>(&self, address: u64) -> u64 {
        let bytes = address.wrapping_add(self.shift) as *const u8;
        // SAFETY: the window's bytes are readable.
        A::number(unsafe { core::slice::from_raw_parts(bytes, A::WORD.into()) })
    }

    /// Asks for the two cache lines at `address`, if the window holds them.
    #[inline]
    pub fn prefetch(&self, address: u64) {
        if self.holds(address, 128) {
            // SAFETY: the window's bytes are readable.
            let lines = unsafe { &*(address.wrapping_add(self.shift) as *const [[u8; 64]; 2]) };
            lines.iter().for_each(crate::sys::prefetch);
        }
    }

    #[inline]
    pub fn word<A: Arch>(&self, address: u64) -> Option<u64> {
        // SAFETY: just checked.
        self.holds(address, A::WORD.into())
            .then(|| unsafe { self.word_unchecked::<A>(address) })
    }
}
