//! Where memory and modules come from.

pub mod accessors;
mod budget;
mod copied_fde;
mod dynamic;
mod files;
pub mod foreign;
pub mod generated;
mod go_table;
mod intervals;
mod keys;
pub mod local;
mod module;
mod module_file;
mod own_file;
mod window;

pub use budget::Budget;
pub use copied_fde::{CopiedFde, Record};
pub use go_table::GoTable;
pub use keys::{KEY_BITS, Key, KeyRange};
pub use local::Local;
pub use module::{Backing, FrameSegment, Module};
pub use module_file::ModuleFile;
pub use window::Window;

use crate::arch::Arch;
use alloc::sync::Arc;

/// Why a snapshot lacks instructions that its process had.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum MissingCode {
    /// They were made at run time. Such code mostly keeps a frame pointer.
    Generated,
    /// Their file is unknown, missing or wrong, so any step from them would be a guess.
    Lost,
}

/// What the mapping around an address allows.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Protection {
    Executable,
    /// It can be read and not run, or nothing is mapped.
    NotExecutable,
    /// The space cannot tell, or the mapping allows nothing for now.
    Unknown,
}

impl Protection {
    /// Of a mapping that may not say whether it is executable.
    fn of(is_executable: Option<bool>) -> Self {
        match is_executable {
            Some(true) => Self::Executable,
            Some(false) => Self::NotExecutable,
            None => Self::Unknown,
        }
    }
}

/// An address space as one walk sees it. A value may remember what it has checked, so each walk
/// takes a new one.
pub trait Space {
    /// Fills `into` with the stack or data at `address`. False if any of it is out of reach.
    fn read(&mut self, address: u64, into: &mut [u8]) -> bool;

    /// Reads instructions, up to the first that is out of reach. Returns how many bytes it read.
    fn read_code(&mut self, address: u64, into: &mut [u8]) -> usize;

    /// Whether reading calls a client's function, which must not run on the side stack.
    fn calls_client(&self) -> bool {
        false
    }

    /// Whether there may be instructions at `address` that [`Space::read_code`] cannot give.
    fn hidden_code(&mut self, _address: u64) -> Option<MissingCode> {
        None
    }

    /// May be slow: ask only when the bytes at `address` leave it open whether they are code.
    fn protection(&mut self, _address: u64) -> Protection {
        Protection::Unknown
    }

    /// Whether the walk may use the global allocator, as indexing a table does.
    fn may_allocate(&self) -> bool {
        true
    }

    /// What is left of this walk's work.
    fn budget(&self) -> Budget {
        Budget::UNLIMITED
    }

    fn spend(&mut self, _units: u32) {}

    /// The module that owns `address`.
    fn module(&mut self, address: u64) -> Option<Module>;

    /// Like [`Space::module`], but cheaper: only the loaded bytes and the layout are sure to be
    /// right, and the path and file may be those of a twin.
    fn loaded_module(&mut self, address: u64) -> Option<Module> {
        self.module(address)
    }

    /// The [`Module::frame_segment`] for `address`, if that is at hand for good.
    fn permanent_tables(&self, _address: u64) -> Option<&'static FrameSegment<'static>> {
        None
    }

    /// An unwind table entry for `address` from outside any module.
    fn copied_fde(&mut self, _address: u64) -> Option<Arc<CopiedFde>> {
        None
    }

    /// Likewise, from what a runtime has published for profilers and debuggers.
    fn published_fde(&mut self, _address: u64) -> Option<Arc<CopiedFde>> {
        None
    }

    /// The key under which the rule for `address` may be cached, or `None` if the code there
    /// could change unnoticed. Afterwards [`Space::checked_keys`] may cover its neighbours.
    fn key(&mut self, address: u64) -> Option<Key>;

    /// Whether the stack is a sample's, which has little in common with the last walk's. The
    /// tuned loop then goes from module to module by [`Space::recent_keys`].
    #[inline]
    fn is_sample(&self) -> bool {
        false
    }

    /// The keys around `address`, if they are at hand and need no check.
    #[inline]
    fn recent_keys(&self, _address: u64) -> Option<KeyRange> {
        None
    }

    /// The keys that need no further check in this walk.
    fn checked_keys(&self) -> KeyRange;

    /// The bits of a return address that are not a signature, on a processor that signs them.
    fn address_mask(&self) -> u64 {
        (1 << 48) - 1
    }

    /// Whether `address` may be on the stack that `sp` is on. What lies beyond a stack of this
    /// process belongs to others, who may unmap it between a check and a read.
    fn may_share_stack(&self, _sp: u64, _address: u64) -> bool {
        true
    }

    /// Finds or fetches the stack around `sp`, for [`Space::window`] and for cheaper reads.
    fn enter_stack(&mut self, _sp: u64) {}

    /// Stack memory that can be read directly, around an `sp` that was just entered. It may be empty.
    fn window(&self, _sp: u64) -> Window<'_> {
        Window::EMPTY
    }
}

/// The address to which a saved return address leads.
#[inline]
pub fn return_address<A: Arch>(space: &(impl Space + ?Sized), saved: u64) -> u64 {
    A::code_address(saved & address_mask::<A>(space))
}

#[inline]
pub fn address_mask<A: Arch>(space: &(impl Space + ?Sized)) -> u64 {
    if A::SIGNS_RETURN_ADDRESSES {
        space.address_mask()
    } else {
        u64::MAX
    }
}

/// Lets one copy of generic code serve every space that is off the hot path.
impl Space for &mut (dyn Space + '_) {
    fn read(&mut self, address: u64, into: &mut [u8]) -> bool {
        (**self).read(address, into)
    }

    fn read_code(&mut self, address: u64, into: &mut [u8]) -> usize {
        (**self).read_code(address, into)
    }

    fn may_share_stack(&self, sp: u64, address: u64) -> bool {
        (**self).may_share_stack(sp, address)
    }

    fn calls_client(&self) -> bool {
        (**self).calls_client()
    }

    fn hidden_code(&mut self, address: u64) -> Option<MissingCode> {
        (**self).hidden_code(address)
    }

    fn protection(&mut self, address: u64) -> Protection {
        (**self).protection(address)
    }

    fn may_allocate(&self) -> bool {
        (**self).may_allocate()
    }

    fn budget(&self) -> Budget {
        (**self).budget()
    }

    fn spend(&mut self, units: u32) {
        (**self).spend(units);
    }

    fn address_mask(&self) -> u64 {
        (**self).address_mask()
    }

    fn module(&mut self, address: u64) -> Option<Module> {
        (**self).module(address)
    }

    fn loaded_module(&mut self, address: u64) -> Option<Module> {
        (**self).loaded_module(address)
    }

    fn copied_fde(&mut self, address: u64) -> Option<Arc<CopiedFde>> {
        (**self).copied_fde(address)
    }

    fn published_fde(&mut self, address: u64) -> Option<Arc<CopiedFde>> {
        (**self).published_fde(address)
    }

    fn key(&mut self, address: u64) -> Option<Key> {
        (**self).key(address)
    }

    fn checked_keys(&self) -> KeyRange {
        (**self).checked_keys()
    }

    fn enter_stack(&mut self, sp: u64) {
        (**self).enter_stack(sp);
    }

    #[inline]
    fn window(&self, sp: u64) -> Window<'_> {
        (**self).window(sp)
    }
}

/// Reads a number of `size` bytes, eight at most.
#[inline]
pub fn read_number<A: Arch>(
    space: &mut (impl Space + ?Sized),
    address: u64,
    size: u8,
) -> Option<u64> {
    let mut bytes = [0; 8];
    let bytes = bytes.get_mut(..usize::from(size))?;
    space.read(address, bytes).then(|| A::number(bytes))
}

#[inline]
pub fn read_word<A: Arch>(space: &mut (impl Space + ?Sized), address: u64) -> Option<u64> {
    read_number::<A>(space, address, A::WORD)
}
