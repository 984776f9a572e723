//! Tables and names for generated code.

use super::arguments::{items, output, required, sized};
use super::status::{
    self, OUTWARDS_ERROR_ARGUMENT, OUTWARDS_ERROR_BAD_TABLE, OUTWARDS_ERROR_NO_MEMORY, OUTWARDS_OK,
};
use alloc::boxed::Box;
use alloc::vec::Vec;
use core::ffi::{CStr, c_char, c_int, c_void};
use outwards::internals::space::generated;
use outwards::internals::sys::heap::try_box;
use outwards::internals::sys::side_stack;
use outwards::internals::unwind::registration;
use outwards::{Architecture, Code, CodeLine};

/// The place in the source of a function's code, from an offset up to the next line's.
#[repr(C)]
pub struct outwards_code_line {
    /// From the start of the function.
    pub offset: u64,
    /// NULL for the file of the element before.
    pub file: *const c_char,
    pub line: u32,
    /// 0 if it is unknown.
    pub column: u32,
}

/// Code that was generated at run time, or an interpreter's bytecode. Give a name, a table or both.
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
    /// In any order, or NULL. They need a name.
    pub lines: *const outwards_code_line,
    pub line_count: usize,
    /// The address from which the table's relative pointers count, or 0 for `eh_frame` itself. Any
    /// other needs `eh_frame_size`.
    pub eh_frame_address: u64,
}

/// A registration, to be removed with `outwards_unregister_code`.
pub struct outwards_registration {
    _token: u8,
}

/// Makes traces cross and name generated code, and stores a handle in `*registration`. All is
/// copied. Where registrations overlap, the one that starts last prevails. C++
/// exceptions do not use them: `__register_frame` serves both. Returns 0 or an error. Takes a
/// lock, so it is not async-signal-safe, but no trace waits for it.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn outwards_register_code(
    code: *const outwards_code,
    registration: *mut *mut outwards_registration,
) -> c_int {
    status::of(|| {
        // SAFETY: the client's promises.
        let (handle, code) = unsafe {
            (
                output(registration)?.write(core::ptr::null_mut()),
                outwards_code::read(code)?.copy()?,
            )
        };
        let token = try_box(outwards_registration { _token: 0 }).ok_or(OUTWARDS_ERROR_NO_MEMORY)?;
        if !registration::register(&raw const *token as u64, &code) {
            return Err(OUTWARDS_ERROR_NO_MEMORY);
        }
        *handle = Box::into_raw(token);
        Ok(OUTWARDS_OK)
    })
}

/// # Safety
/// `pointer` must be null, or to a terminated string that is valid for `'a`.
unsafe fn text<'a>(pointer: *const c_char) -> Option<&'a CStr> {
    // SAFETY: the caller's promise.
    (!pointer.is_null()).then(|| unsafe { CStr::from_ptr(pointer) })
}

/// # Safety
/// For all of these, the pointers must be null or as the fields describe.
impl outwards_code {
    pub(super) unsafe fn read(code: *const Self) -> Result<Self, c_int> {
        // SAFETY: the caller's promise; zeros are null pointers.
        unsafe { sized(required(code.cast::<usize>()).map(|_| code)?) }
    }

    pub(super) unsafe fn lines(&self) -> Result<Vec<CodeLine<'_>>, c_int> {
        // SAFETY: the caller's promise.
        let (given, mut lines) = (unsafe { items(self.lines, self.line_count) }?, Vec::new());
        (lines.try_reserve_exact(given.len())).or(Err(OUTWARDS_ERROR_NO_MEMORY))?;
        lines.extend(given.iter().map(|it| CodeLine {
            offset: it.offset,
            // SAFETY: the caller's promise.
            file: unsafe { text(it.file) },
            line: it.line,
            column: it.column,
        }));
        Ok(lines)
    }

    /// With so many bytes of the table.
    pub(super) unsafe fn to_code<'a>(
        &'a self,
        lines: &'a [CodeLine],
        table_size: usize,
    ) -> Result<Code<'a>, c_int> {
        let mut code = Code::default();
        // SAFETY: the caller's promise.
        (code.name, code.eh_frame) =
            unsafe { (text(self.name), items(self.eh_frame.cast(), table_size)?) };
        code.addresses = self.start..self.start.wrapping_add(self.length);
        code.lines = lines;
        code.eh_frame_address = Some(self.eh_frame_address).filter(|&address| address != 0);
        Ok(code)
    }

    /// A table that lies in its place is read with care, since its end may be unknown.
    unsafe fn copy(&self) -> Result<generated::Code, c_int> {
        let (table, is_in_place) = (self.eh_frame as u64, self.eh_frame_address == 0);
        if self.name.is_null() && table == 0 || !is_in_place && self.eh_frame_size == 0 {
            return Err(OUTWARDS_ERROR_ARGUMENT);
        }
        let copied_size = if is_in_place { 0 } else { self.eh_frame_size };
        // SAFETY: the caller's promise.
        let copy = unsafe { (self.to_code(&self.lines()?, copied_size)?).copy(Architecture::HOST) };
        let mut code = copy.map_err(status::of_error)?;
        let end = match self.eh_frame_size {
            0 => u64::MAX,
            size => table.saturating_add(size as u64),
        };
        let is_read = table == 0
            || !is_in_place
            || side_stack::run(|| code.add_table(table, end)).ok_or(OUTWARDS_ERROR_NO_MEMORY)?;
        is_read.then_some(code).ok_or(OUTWARDS_ERROR_BAD_TABLE)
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
