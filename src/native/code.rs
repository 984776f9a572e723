//! Tables and names for generated code.

use super::arguments::{output, required, sized};
use super::status::{
    self, OUTWARDS_ERROR_ARGUMENT, OUTWARDS_ERROR_BAD_TABLE, OUTWARDS_ERROR_NO_MEMORY, OUTWARDS_OK,
};
use alloc::boxed::Box;
use core::ffi::{CStr, c_char, c_int, c_void};
use outwards::internals::elf::Extent;
use outwards::internals::space::generated::Code;
use outwards::internals::sys::heap::try_box;
use outwards::internals::sys::side_stack;
use outwards::internals::unwind::registration;

/// Generated code in this process. Give a name, a table or both.
#[repr(C)]
pub struct outwards_code {
    /// `sizeof(outwards_code)`
    pub size: usize,
    /// The name of the code from `start` to `start + length`, or NULL.
    pub name: *const c_char,
    pub start: u64,
    pub length: u64,
    /// CIEs and FDEs in the format of `.eh_frame`, or NULL. Each FDE says which code it covers.
    pub eh_frame: *const c_void,
    /// The table's size in bytes, or 0 if it ends with a length of zero.
    pub eh_frame_size: usize,
}

/// A registration, to be removed with `outwards_unregister_code`.
pub struct outwards_registration {
    _token: u8,
}

/// Makes traces cross and name generated code, and stores a handle in `*registration`. The name
/// and the table are copied. Where registrations overlap, the one that starts last prevails. C++
/// exceptions do not use them: `__register_frame` serves both. Returns 0 or an error. Takes a
/// lock, so it is not async-signal-safe, but no trace waits for it.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn outwards_register_code(
    code: *const outwards_code,
    registration: *mut *mut outwards_registration,
) -> c_int {
    status::of(|| {
        // SAFETY: the client's promises; zeros are a valid `outwards_code`.
        let (handle, given) = unsafe {
            (
                output(registration)?.write(core::ptr::null_mut()),
                sized(required(code).map(|_| code)?)?,
            )
        };
        // SAFETY: the client gives a terminated name.
        let name = (!given.name.is_null()).then(|| unsafe { CStr::from_ptr(given.name) });
        let code = side_stack::run(|| given.copy(name)).ok_or(OUTWARDS_ERROR_NO_MEMORY)??;
        let token = try_box(outwards_registration { _token: 0 }).ok_or(OUTWARDS_ERROR_NO_MEMORY)?;
        if !registration::register(&raw const *token as u64, &code) {
            return Err(OUTWARDS_ERROR_NO_MEMORY);
        }
        *handle = Box::into_raw(token);
        Ok(OUTWARDS_OK)
    })
}

impl outwards_code {
    fn copy(&self, name: Option<&CStr>) -> Result<Code, c_int> {
        let mut code = Code::default();
        let is_range = self.length > 0 && self.start.checked_add(self.length).is_some();
        match name {
            Some(name) if is_range => code.add_name(
                Extent {
                    address: self.start,
                    size: self.length,
                },
                name,
            ),
            None if !self.eh_frame.is_null() => {}
            _ => return Err(OUTWARDS_ERROR_ARGUMENT),
        }
        let table = self.eh_frame as u64;
        let end = if self.eh_frame_size == 0 {
            u64::MAX
        } else {
            table.saturating_add(self.eh_frame_size as u64)
        };
        if table == 0 || code.add_table(table, end) {
            Ok(code)
        } else {
            Err(OUTWARDS_ERROR_BAD_TABLE)
        }
    }
}

/// Removes a registration. The code may then be freed or replaced. NULL is allowed. Not
/// async-signal-safe.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn outwards_unregister_code(registration: *mut outwards_registration) {
    if registration::remove(registration as u64) {
        // SAFETY: only `outwards_register_code` makes handles that are our heap's addresses.
        drop(unsafe { Box::from_raw(registration) });
    }
}
