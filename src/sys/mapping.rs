//! Memory straight from the kernel.

use super::File;
use super::syscall::{Errno, syscall};
use core::ffi::c_int;
use core::ptr::NonNull;

/// A readable private mapping, unmapped when dropped.
pub struct Mapping {
    start: NonNull<u8>,
    length: usize,
}

// SAFETY: a mapping owns its pages, and shared references only read them.
unsafe impl Send for Mapping {}
// SAFETY: as above.
unsafe impl Sync for Mapping {}

impl Mapping {
    /// Zeroed, writable pages that cost nothing until they are touched.
    pub fn anonymous(length: usize) -> Result<Self, Errno> {
        let flags = libc::MAP_ANONYMOUS | libc::MAP_NORESERVE;
        Self::new(length, libc::PROT_READ | libc::PROT_WRITE, flags, -1)
    }

    /// The whole of a file, read-only. The mapping outlives the descriptor.
    pub fn of_file(file: &File) -> Result<Self, Errno> {
        Self::new(file.size()?, libc::PROT_READ, 0, file.descriptor())
    }

    fn new(length: usize, access: c_int, flags: c_int, descriptor: c_int) -> Result<Self, Errno> {
        let flags = (flags | libc::MAP_PRIVATE) as usize;
        let arguments = [0, length, access as usize, flags, descriptor as usize, 0];
        // SAFETY: the kernel picks an unused address.
        let start = unsafe {
            cfg_select! {
                target_pointer_width = "32" => syscall(libc::SYS_mmap2, arguments),
                target_arch = "s390x" => syscall(libc::SYS_mmap, [arguments.as_ptr() as usize]),
                _ => syscall(libc::SYS_mmap, arguments),
            }
        }?;
        let start = NonNull::new(start as *mut u8).ok_or(Errno(libc::ENOMEM))?;
        Ok(Self { start, length })
    }

    pub fn bytes(&self) -> &[u8] {
        // SAFETY: the pages are mapped and readable until `self` is dropped.
        unsafe { core::slice::from_raw_parts(self.start.as_ptr(), self.length) }
    }

    /// The first byte, for an owner that writes to an anonymous mapping.
    pub fn start(&self) -> *mut u8 {
        self.start.as_ptr()
    }

    /// Changes the length, perhaps moving the contents.
    pub fn resize(&mut self, length: usize) -> Result<(), Errno> {
        let (start, may_move) = (self.start.as_ptr() as usize, libc::MREMAP_MAYMOVE as usize);
        // SAFETY: the pages are ours, and `&mut` shows that nothing borrows them.
        let moved = unsafe { syscall(libc::SYS_mremap, [start, self.length, length, may_move]) }?;
        self.start = NonNull::new(moved as *mut u8).ok_or(Errno(libc::ENOMEM))?;
        self.length = length;
        Ok(())
    }

    /// Gives up ownership: the pages stay until [`Mapping::from_raw`] takes them back.
    pub fn into_raw(self) -> *mut u8 {
        core::mem::ManuallyDrop::new(self).start.as_ptr()
    }

    /// # Safety
    /// The pages must come from [`Mapping::into_raw`] and be otherwise unused.
    pub unsafe fn from_raw(start: *mut u8, length: usize) -> Self {
        // SAFETY: no mapping starts at zero.
        let start = unsafe { NonNull::new_unchecked(start) };
        Self { start, length }
    }
}

impl Drop for Mapping {
    fn drop(&mut self) {
        // SAFETY: the pages are ours, and nothing borrows them.
        let _ = unsafe {
            syscall(
                libc::SYS_munmap,
                [self.start.as_ptr() as usize, self.length],
            )
        };
    }
}
