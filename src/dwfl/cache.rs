//! The symbols and lines that a module has been asked for.

use super::handle::{Handle, Kind, Pointer};
use alloc::boxed::Box;
use core::ffi::c_char;
use hashbrown::HashMap;
use rustc_hash::FxBuildHasher;

/// `GElf_Sym`
#[repr(C)]
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub struct ElfSymbol {
    pub name: u32,
    pub info: u8,
    pub other: u8,
    pub section: u16,
    pub value: u64,
    pub size: u64,
}

/// All that the calls tell of a symbol.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub struct Symbol {
    pub name: *const c_char,
    /// A run-time address.
    pub start: u64,
    pub entry: ElfSymbol,
    pub section: u32,
    pub elf: Pointer,
    pub bias: u64,
}

/// A `Dwfl_Line`.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct Line {
    pub start: u64,
    pub file: *const c_char,
    pub line: u32,
    pub column: u32,
}

impl Kind for Line {}

/// What a module has been asked.
#[derive(Default)]
pub struct LookupCache {
    pub symbols: AddressCache<Symbol>,
    pub lines: AddressCache<Pointer>,
    /// Each line that the client has a handle to.
    pub handles: HashMap<Line, Box<Handle<Line>>, FxBuildHasher>,
}

impl LookupCache {
    pub fn forget(&mut self) {
        self.symbols.0.clear();
        self.lines.0.clear();
    }
}

/// Answers by address. When there are many, it starts again.
pub struct AddressCache<T>(pub HashMap<u64, T, FxBuildHasher>);

impl<T> Default for AddressCache<T> {
    fn default() -> Self {
        Self(HashMap::default())
    }
}

impl<T: Copy> AddressCache<T> {
    const MOST: usize = 50_000;

    pub fn keep(&mut self, address: u64, answer: T) -> T {
        if self.0.len() >= Self::MOST {
            self.0.clear();
        }
        if self.0.try_reserve(1).is_ok() {
            self.0.insert(address, answer);
        }
        answer
    }
}
