//! What the accessors that give names have in common.

use super::abi::{NO_INFO, NO_MEMORY, Word};
use crate::buffer::buffer;
use core::ffi::{CStr, c_char, c_int};
use outwards::internals::space::Module;
use outwards::internals::symbols::{self, Detail, Process};

/// A name, and an address's offset from the start of what it names.
pub type Named<'a> = Option<(&'a CStr, u64)>;

pub fn function<'a>(process: Process<'a>, module: Option<&'a Module>, address: u64) -> Named<'a> {
    symbols::lookup(process, module, address, Detail::Symbol)
        .symbol()
        .map(|symbol| (symbol.name, address.wrapping_sub(symbol.start)))
}

pub fn file(module: &Module, address: u64) -> Named<'_> {
    let address = module.link_address(address);
    let segment = module.layout().segment_at(address)?;
    let offset = segment
        .file_offset
        .wrapping_add(address - segment.memory.address);
    Some((module.path(), offset))
}

/// Defines an accessor of the type [`GetName`], whose name for an address is `$find`.
macro_rules! naming_accessor {
    ($(#[$attribute:meta])* fn $name:ident($address:ident, $argument:pat) $find:block) => {
        $(#[$attribute])*
        pub unsafe extern "C" fn $name(
            _: Handle,
            ip: Word,
            text: *mut core::ffi::c_char,
            size: usize,
            offset: *mut Word,
            $argument: Argument,
        ) -> c_int {
            let $address = ip as u64;
            let named: naming::Named = $find;
            // SAFETY: the client gives room for the text, and a place for the offset or NULL.
            unsafe { naming::deliver(named, text, size, offset) }
        }
    };
}
pub(super) use naming_accessor;

/// Stores as much of a name as fits, always terminated, and an offset, and returns the code for it.
///
/// # Safety
/// `text` must be null or have room for `size` bytes, and `offset` be null or writable.
pub unsafe fn deliver(named: Named, text: *mut c_char, size: usize, offset: *mut Word) -> c_int {
    // SAFETY: the caller's promise.
    let text = unsafe { buffer(text.cast::<u8>(), size) };
    let name = named.map_or(&[][..], |(name, _)| name.to_bytes());
    if let Some(room) = text.len().checked_sub(1) {
        let kept = &name[..name.len().min(room)];
        text[..kept.len()].write_copy_of_slice(kept);
        text[kept.len()].write(0);
    }
    if !offset.is_null() {
        // SAFETY: the caller's promise.
        unsafe { offset.write(named.map_or(0, |(_, distance)| distance as Word)) };
    }
    if named.is_none() {
        NO_INFO
    } else if name.len() < text.len() {
        0
    } else {
        NO_MEMORY
    }
}
