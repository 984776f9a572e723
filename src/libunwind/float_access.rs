//! Moving a floating-point value to and from memory, or a client's accessor.

use super::abi::{Float, INVALID, Outcome, UNSPECIFIED, Word, code};
use super::processor::FLOAT_BYTES;
use super::target::Target;
use core::ffi::{c_int, c_void};
use outwards::internals::elf::Extent;
use outwards::internals::space::Space;

/// A client's memory is written by words, which may reach beyond the register.
pub fn access_home(
    space: &mut dyn Space,
    target: &Target,
    home: Extent,
    new: Option<Float>,
) -> Outcome<Float> {
    let (mut value, size) = (new.unwrap_or_default(), home.size as usize);
    if new.is_none() {
        let is_read = space.read(home.address, &mut value.0[..size]);
        return is_read.then_some(value).ok_or(UNSPECIFIED);
    }
    for (index, part) in value.0[..size].chunks(size_of::<Word>()).enumerate() {
        let address = home.address + (index * size_of::<Word>()) as u64;
        let mut word = target.access_memory(address, None)?.to_ne_bytes();
        word[..part.len()].copy_from_slice(part);
        target.access_memory(address, Some(Word::from_ne_bytes(word)))?;
    }
    Ok(value)
}

/// The body of an `access_fpreg` accessor.
///
/// # Safety
/// `value` must be null or point to a `unw_fpreg_t`.
pub unsafe fn serve(
    value: *mut c_void,
    is_write: c_int,
    access: impl FnOnce(Option<Float>) -> Outcome<Float>,
) -> c_int {
    let value = value.cast::<[u8; FLOAT_BYTES]>();
    // SAFETY: the caller's promise.
    code(unsafe {
        match is_write {
            _ if value.is_null() => Err(INVALID),
            0 => access(None).map(|found| value.copy_from(found.0.as_ptr().cast(), 1)),
            _ => access(Some(Float::of(&*value))).map(drop),
        }
    })
}
