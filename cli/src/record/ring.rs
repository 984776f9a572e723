//! The buffer through which the kernel hands over one processor's records.

use linux_perf_data::linux_perf_event_reader::{
    RawData, RawEventRecord, RecordParseInfo, RecordType,
};
use perf_event_open_sys::bindings::perf_event_mmap_page;
use std::os::fd::{AsRawFd, BorrowedFd};
use std::sync::atomic::{Ordering, fence};
use std::{io, ptr, slice};

pub struct Record {
    pub kind: RecordType,
    pub time: u64,
    misc: u16,
    body: Vec<u8>,
}

impl Record {
    pub fn parsed(&self, format: RecordParseInfo) -> RawEventRecord<'_> {
        RawEventRecord::new(self.kind, self.misc, RawData::Single(&self.body), format)
    }
}

/// A page of control, and then the data.
pub struct Ring {
    control: *mut perf_event_mmap_page,
    size: usize,
}

pub fn page_size() -> usize {
    // SAFETY: the call takes no pointer.
    unsafe { libc::sysconf(libc::_SC_PAGESIZE) as usize }
}

impl Ring {
    /// `size` is a power of two, and at least a page.
    pub fn new(event: BorrowedFd, size: usize) -> io::Result<Self> {
        let (length, access) = (page_size() + size, libc::PROT_READ | libc::PROT_WRITE);
        // SAFETY: the kernel chooses the address.
        match unsafe {
            libc::mmap(
                ptr::null_mut(),
                length,
                access,
                libc::MAP_SHARED,
                event.as_raw_fd(),
                0,
            )
        } {
            libc::MAP_FAILED => Err(io::Error::last_os_error()),
            start => Ok(Self {
                control: start.cast(),
                size,
            }),
        }
    }

    /// Copies bytes between the tail and the head, which may wrap around.
    fn copy(&self, position: u64, length: usize) -> Vec<u8> {
        let (start, length) = (
            (position % self.size as u64) as usize,
            length.min(self.size),
        );
        let first = length.min(self.size - start);
        // SAFETY: both parts lie in the mapping, and the kernel leaves them alone until the tail moves.
        unsafe {
            let data = self.control.cast::<u8>().add(page_size());
            [
                slice::from_raw_parts(data.add(start), first),
                slice::from_raw_parts(data, length - first),
            ]
            .concat()
        }
    }

    pub fn drain(&mut self, format: RecordParseInfo, into: &mut Vec<Record>) {
        // SAFETY: the page is mapped, and the kernel orders its accesses around these fields.
        let (head, mut tail) = unsafe {
            (
                (&raw const (*self.control).data_head).read_volatile(),
                (*self.control).data_tail,
            )
        };
        fence(Ordering::Acquire);
        while tail < head
            && let [a, b, c, d, e, f, g, h] = self.copy(tail, 8)[..]
            && let size @ 8.. = u16::from_ne_bytes([g, h])
        {
            let mut record = Record {
                kind: RecordType(u32::from_ne_bytes([a, b, c, d])),
                time: 0,
                misc: u16::from_ne_bytes([e, f]),
                body: self.copy(tail + 8, usize::from(size) - 8),
            };
            record.time = record.parsed(format).timestamp().unwrap_or(0);
            into.push(record);
            tail += u64::from(size);
        }
        fence(Ordering::SeqCst);
        // SAFETY: as above.
        unsafe { (&raw mut (*self.control).data_tail).write_volatile(head) };
    }
}

impl Drop for Ring {
    fn drop(&mut self) {
        // SAFETY: the mapping is ours, and nothing borrows from it.
        unsafe { libc::munmap(self.control.cast(), page_size() + self.size) };
    }
}
