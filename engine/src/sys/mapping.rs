//! Memory straight from the kernel.

use super::File;
use super::syscall::{Errno, syscall};
use core::ffi::c_int;
use core::ops::Range;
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
    /// Inaccessible bytes below a stack: a whole number of pages on every processor.
    pub const STACK_GUARD: usize = 64 << 10;

    /// Zeroed, writable pages that cost nothing until they are touched, and stay out of core files.
    pub fn anonymous(length: usize) -> Result<Self, Errno> {
        let mapping = Self::zeroed(length)?;
        let _ = mapping.advise(0..length, libc::MADV_DONTDUMP);
        Ok(mapping)
    }

    /// A guard, and above it a stack of `size` bytes. A core file has the stack if it was used.
    pub fn stack(size: usize) -> Result<Self, Errno> {
        /// Most work needs no more. A whole number of pages, too.
        const TOP: usize = 64 << 10;
        let mapping = Self::zeroed(Self::STACK_GUARD + size)?;
        let guard = [
            mapping.start().addr(),
            Self::STACK_GUARD,
            libc::PROT_NONE as usize,
        ];
        // SAFETY: the pages are new.
        unsafe { syscall(libc::SYS_mprotect, guard) }?;
        // The kernel dumps an area whole once any of it is written. Any advice splits the area.
        let _ = mapping.advise(0..mapping.length - TOP, libc::MADV_RANDOM);
        Ok(mapping)
    }

    /// The whole of a file, read-only. The mapping outlives the descriptor.
    pub fn of_file(file: &File) -> Result<Self, Errno> {
        Self::unlocked(file.size()?, libc::PROT_READ, 0, file.descriptor())
    }

    fn zeroed(length: usize) -> Result<Self, Errno> {
        let flags = libc::MAP_ANONYMOUS | libc::MAP_NORESERVE;
        Self::unlocked(length, libc::PROT_READ | libc::PROT_WRITE, flags, -1)
    }

    /// After `mlockall(MCL_FUTURE)` the kernel fills each new mapping and charges it to the host's
    /// limit, or refuses it. It does neither for one that has been unlocked and then grows.
    fn unlocked(length: usize, access: c_int, flags: c_int, file: c_int) -> Result<Self, Errno> {
        /// Filling so much takes less than finding out whether it would be filled.
        const SMALL: usize = 256 << 10;
        let map = |length| Self::new(length, access, flags, file);
        if length <= SMALL {
            match map(length) {
                Err(Errno(libc::EAGAIN)) => {}
                other => return other.inspect(|mapping| _ = mapping.unlock_new()),
            }
        }
        let mut page = map(1)?;
        if page.unlock_new() {
            return page.resize(length).map(|()| page);
        }
        drop(page);
        map(length)
    }

    /// Returns whether the pages were locked. Nothing may have been written to them.
    fn unlock_new(&self) -> bool {
        // Locked pages cannot be discarded. Only a host that locks memory is sure to allow munlock.
        self.advise(0..self.length, libc::MADV_DONTNEED) == Err(Errno(libc::EINVAL))
            // SAFETY: the call changes no contents.
            && unsafe { syscall(libc::SYS_munlock, [self.start().addr(), self.length]) }.is_ok()
    }

    /// Spares a small table two faults for each page, which is read before it is written.
    pub fn fill_if_small(&self) {
        if self.length <= 16 << 10 {
            let _ = self.advise(0..self.length, libc::MADV_POPULATE_WRITE);
        }
    }

    fn advise(&self, part: Range<usize>, advice: c_int) -> Result<usize, Errno> {
        let start = self.start().addr() + part.start;
        // SAFETY: the pages are ours, and this module discards only those that nothing borrows.
        unsafe { syscall(libc::SYS_madvise, [start, part.len(), advice as usize]) }
    }

    /// Unmaps the pages around `part`, which come back when they are read. A small part is left.
    ///
    /// # Safety
    /// The mapping must be of a file, and never have been written to.
    pub unsafe fn release(&self, part: Range<usize>) {
        /// The kernel maps as much around each fault. A whole number of pages on every processor.
        const CLUSTER: usize = 64 << 10;
        if part.len() >= CLUSTER && part.end <= self.length {
            let start = part.start - part.start % CLUSTER;
            let _ = self.advise(start..part.end, libc::MADV_DONTNEED);
        }
    }

    /// Gives back the memory of an anonymous mapping, which then reads as zeros, but not its
    /// addresses.
    pub fn retire(self) {
        let _ = self.advise(0..self.length, libc::MADV_DONTNEED);
        self.into_raw();
    }

    /// The last pages of a file of `size` bytes. What is written to them stays private.
    pub fn of_file_end(file: &File, size: usize) -> Result<Self, Errno> {
        // A whole number of pages on every processor.
        let offset = size.saturating_sub(1) & !0xffff;
        let access = libc::PROT_READ | libc::PROT_WRITE;
        Self::at_offset(size - offset, access, 0, file.descriptor(), offset)
            .inspect(|mapping| _ = mapping.unlock_new())
    }

    fn new(length: usize, access: c_int, flags: c_int, descriptor: c_int) -> Result<Self, Errno> {
        Self::at_offset(length, access, flags, descriptor, 0)
    }

    fn at_offset(
        length: usize,
        access: c_int,
        flags: c_int,
        descriptor: c_int,
        offset: usize,
    ) -> Result<Self, Errno> {
        // `mmap2` counts in units of 4096 bytes.
        let offset = offset
            >> if cfg!(target_pointer_width = "32") {
                12
            } else {
                0
            };
        let flags = (flags | libc::MAP_PRIVATE) as usize;
        let arguments = [
            0,
            length,
            access as usize,
            flags,
            descriptor as usize,
            offset,
        ];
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
