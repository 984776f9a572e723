//! The mappings of another process.

use super::arguments::{items, path, required, sized};
use super::space::outwards_space;
use super::status::{self, OUTWARDS_ERROR_ARGUMENT, OUTWARDS_ERROR_UNSUPPORTED};
use core::ffi::{c_char, c_int, c_void};
use core::ops::Range;
use outwards::Mapping;

/// The mapping takes the place of whatever it overlaps, as with `mmap`. perf's records need this,
/// since they do not report unmapping.
pub const OUTWARDS_MAPPING_REPLACE: u64 = 1;
/// The mapping is known not to be executable. No such mapping is needed for unwinding.
pub const OUTWARDS_MAPPING_DATA: u64 = 2;

/// A range of addresses, and the file that is mapped there.
#[repr(C)]
pub struct outwards_mapping {
    /// `sizeof(outwards_mapping)`
    pub size: usize,
    pub start: u64,
    pub length: u64,
    /// The offset in the file of the byte at `start`.
    pub file_offset: u64,
    /// The path as the process knew it. NULL, `//anon` or a name such as `[heap]` is memory without
    /// a file. `[vdso]` needs its `contents` or its build id.
    pub path: *const c_char,
    /// The file's build id, or NULL. With one, no other file is used, and the file is also looked
    /// for by it.
    pub build_id: *const u8,
    pub build_id_size: usize,
    /// The whole file, or NULL to find it on disk. It is copied.
    pub contents: *const c_void,
    pub contents_size: usize,
    /// `OUTWARDS_MAPPING_` bits.
    pub flags: u64,
}

fn addresses(start: u64, length: u64) -> Result<Range<u64>, c_int> {
    Ok(start..start.checked_add(length).ok_or(OUTWARDS_ERROR_ARGUMENT)?)
}

/// Adds a mapping and opens its file. Returns 0 or an error. After an `OUTWARDS_ERROR_FILE_` the
/// mapping is there without its file: walks end in it, and lookups give its path and the problem.
/// After `OUTWARDS_ERROR_NO_MEMORY` the space may have lost its mappings.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn outwards_space_add_mapping(
    space: *mut outwards_space,
    mapping: *const outwards_mapping,
) -> c_int {
    status::of(|| {
        // SAFETY: the client's promises; zeros are null pointers.
        let (space, given) = unsafe {
            required(mapping.cast::<usize>())?;
            (
                space.as_mut().ok_or(OUTWARDS_ERROR_ARGUMENT)?,
                sized(mapping)?,
            )
        };
        if given.flags & !(OUTWARDS_MAPPING_REPLACE | OUTWARDS_MAPPING_DATA) != 0 {
            return Err(OUTWARDS_ERROR_UNSUPPORTED);
        }
        let mut mapping = Mapping::default();
        // SAFETY: the client's promises.
        unsafe {
            mapping.path = path(given.path);
            mapping.build_id = items(given.build_id, given.build_id_size)?;
            mapping.contents = items(given.contents.cast(), given.contents_size)?;
        }
        mapping.addresses = addresses(given.start, given.length)?;
        mapping.file_offset = given.file_offset;
        mapping.is_data = given.flags & OUTWARDS_MAPPING_DATA != 0;
        mapping.replaces = given.flags & OUTWARDS_MAPPING_REPLACE != 0;
        Ok(status::of_result(space.0.add_mapping(&mapping)))
    })
}

/// Takes a range of addresses out of any mappings that it overlaps, as `munmap` does. Returns 0 or
/// an error.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn outwards_space_remove_mapping(
    space: *mut outwards_space,
    start: u64,
    length: u64,
) -> c_int {
    status::of(|| {
        // SAFETY: the client's promise.
        let space = unsafe { space.as_mut() }.ok_or(OUTWARDS_ERROR_ARGUMENT)?;
        Ok(status::of_result(
            space.0.remove_mapping(addresses(start, length)?),
        ))
    })
}
