//! Other processes: live, sampled or dumped, and of any processor.
//!
//! [`Mappings`] turns what a process has mapped into file-backed modules, whose rules and
//! symbols all processes of a session share. A [`Snapshot`] adds memory that no longer
//! changes, and a [`Process`] keeps both up to date for a live one. Unlike [`super::Local`], these
//! are not meant for signal handlers.

mod captured;
mod code;
mod copy;
mod core_file;
mod images;
mod link_map;
mod mappings;
mod placement;
mod proc;
mod process;
mod root;
mod snapshot;
mod target;
mod threads;

pub use captured::Captured;
pub use core_file::Core;
pub(super) use images::module_of_bytes;
pub use images::module_of_file;
pub use mappings::{Mapped, Mappings};
pub(crate) use proc::parse_mapping;
pub use process::{Process, Remote};
pub use root::Root;
pub use snapshot::{Bytes, Snapshot};
pub use target::Target;
pub use threads::{Status, Stopped, Thread, threads};
pub(super) use {proc::read_own_maps, process::ProcessMemory};

/// A process's own memory, which tells what it has really mapped.
pub trait Memory {
    /// Reads up to the first byte that is out of reach, and returns how many it read.
    fn read(&self, address: u64, into: &mut [u8]) -> usize;

    /// False if it lay in a file that has been cut short or overwritten. Nothing may be read then.
    /// Each walk and each search for a module asks first.
    fn is_intact(&self) -> bool {
        true
    }

    /// The bytes around `address`, if they lie in our own memory.
    fn bytes_around(&self, _address: u64) -> Option<Bytes<'_>> {
        None
    }

    /// Whether the process had memory at `address` of which there is no record.
    fn lacks(&self, _address: u64) -> bool {
        false
    }

    /// The process, if it still runs on this machine.
    fn pid(&self) -> Option<libc::pid_t> {
        None
    }
}

/// [`Memory::read`] for memory that has [`Memory::bytes_around`].
fn read_in_pieces(memory: &impl Memory, address: u64, into: &mut [u8]) -> usize {
    let mut count = 0;
    while count < into.len()
        && let Some(next) = address.checked_add(count as u64)
        && let Some(bytes) = memory.bytes_around(next)
        && let more @ 1.. = bytes.read(next, &mut into[count..])
    {
        count += more;
    }
    count
}
