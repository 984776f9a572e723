//! A mapped file, which another program may cut short or overwrite at any time.

use super::Fault;
use crate::sys::syscall::Errno;
use crate::sys::{File, Mapping, Stamp, probe};
use core::ffi::CStr;
use core::ops::Range;
use core::sync::atomic::{AtomicBool, Ordering::Relaxed};

/// The size of the larger ELF header. Stripping a file, or adding a section to it, changes it.
const HEADER: usize = 64;
const LONGEST_BUILD_ID: usize = 32;

/// The bytes of a file, and the means to tell whether they are still those that were mapped.
pub struct WatchedMapping {
    mapping: Mapping,
    header: [u8; HEADER],
    witness: Witness,
    has_changed: AtomicBool,
}

/// What another build of the file would not have.
enum Witness {
    /// Where the build id lies, and a copy of it.
    BuildId(Range<usize>, [u8; LONGEST_BUILD_ID]),
    /// A private copy of the file's last page, with one byte inverted. The kernel discards it when
    /// the file is truncated, as `cp` and compilers do before they write, by whichever name.
    Canary {
        page: Mapping,
        byte: u8,
        stamp: Option<Stamp>,
    },
}

impl WatchedMapping {
    /// `find_build_id` gives a part of the bytes. Nothing is allocated.
    pub fn new(
        file: &File,
        stamp: Option<Stamp>,
        find_build_id: impl FnOnce(&[u8]) -> Option<&[u8]>,
    ) -> Result<Self, Errno> {
        let mapping = Mapping::of_file(file)?;
        let bytes = mapping.bytes();
        let witness = match find_build_id(bytes).filter(|id| !id.is_empty()) {
            Some(id) => {
                let start = id.as_ptr().addr() - bytes.as_ptr().addr();
                let place = start..start + id.len().min(LONGEST_BUILD_ID);
                Witness::BuildId(place, padded(id))
            }
            None => {
                let page = Mapping::of_file_end(file, bytes.len())?;
                let (last, byte) = (page.bytes().len() - 1, !bytes[bytes.len() - 1]);
                // SAFETY: the page is writable, and ours alone.
                unsafe { page.start().add(last).write(byte) };
                Witness::Canary { page, byte, stamp }
            }
        };
        Ok(Self {
            header: padded(bytes),
            witness,
            mapping,
            has_changed: AtomicBool::new(false),
        })
    }

    #[inline]
    pub fn bytes(&self) -> &[u8] {
        self.mapping.bytes()
    }

    /// Lets the kernel take back the pages that hold `part` of the bytes.
    pub fn release(&self, part: &[u8]) {
        let start = (part.as_ptr().addr()).wrapping_sub(self.bytes().as_ptr().addr());
        // SAFETY: the mapping is of a file, and read-only.
        unsafe { self.mapping.release(start..start.wrapping_add(part.len())) }
    }

    /// Whether a check has failed. None succeeds after that.
    #[inline]
    pub fn has_changed(&self) -> bool {
        self.has_changed.load(Relaxed)
    }

    /// Fails if reading would raise `SIGBUS` or tell of another build. It takes a system call, so it
    /// precedes each batch of reads and not each read. The file was last known to be at `path`.
    pub fn check_unchanged(&self, path: &CStr) -> Result<(), Fault> {
        if !self.has_changed() && self.is_whole(path) && self.has_witness() {
            return Ok(());
        }
        self.has_changed.store(true, Relaxed);
        Err(Fault::Changed)
    }

    fn is_whole(&self, path: &CStr) -> bool {
        // Only the time of modification shows that such a file was overwritten and not truncated.
        if let Witness::Canary {
            stamp: Some(stamp), ..
        } = &self.witness
            && let Ok(now) = Stamp::of(path)
            && now.is_of_same_file(stamp)
        {
            return now.has_same_contents(stamp);
        }
        let bytes = self.bytes().as_ptr_range();
        !probe::is_page_gone(bytes.end.addr() as u64 - 1)
    }

    fn has_witness(&self) -> bool {
        let bytes = self.bytes();
        padded(bytes) == self.header
            && match &self.witness {
                Witness::BuildId(place, id) => padded(&bytes[place.clone()]) == *id,
                Witness::Canary { page, byte, .. } => page.bytes().last() == Some(byte),
            }
    }
}

/// The first `N` bytes, with zeros for those that are missing.
fn padded<const N: usize>(bytes: &[u8]) -> [u8; N] {
    let (mut all, count) = ([0; N], bytes.len().min(N));
    all[..count].copy_from_slice(&bytes[..count]);
    all
}

#[cfg(test)]
mod tests {
    use super::*;
    use std::ffi::CString;
    use std::os::unix::ffi::OsStrExt;
    use std::os::unix::fs::FileExt;
    use std::path::Path;
    use std::time::SystemTime;

    const SIZE: usize = 200_000;

    /// Whether a file without a build id counts as changed after `change` has had its path.
    fn is_noticed(change: impl FnOnce(&Path)) -> bool {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("file");
        std::fs::write(&path, vec![1; SIZE]).unwrap();
        let written = std::fs::File::options().write(true).open(&path).unwrap();
        written.set_modified(SystemTime::UNIX_EPOCH).unwrap();
        let name = CString::new(path.as_os_str().as_bytes()).unwrap();
        let file = File::open(&name).unwrap();
        let mapping = WatchedMapping::new(&file, file.stamp().ok(), |_| None).unwrap();
        assert_eq!(mapping.check_unchanged(&name), Ok(()));
        change(&path);
        mapping.check_unchanged(&name).is_err()
    }

    #[test]
    fn changes_in_place_are_noticed() {
        assert!(is_noticed(|path| std::fs::write(path, []).unwrap()));
        assert!(is_noticed(|path| {
            let file = std::fs::File::options().write(true).open(path).unwrap();
            file.write_all_at(&[2], 100_000).unwrap();
        }));
        assert!(is_noticed(|path| {
            let (moved, mut other) = (path.with_extension("moved"), vec![1; SIZE]);
            other[100_000] = 2;
            std::fs::rename(path, &moved).unwrap();
            std::fs::write(moved, other).unwrap();
        }));
    }

    #[test]
    fn a_replaced_or_deleted_file_still_serves() {
        assert!(!is_noticed(|path| std::fs::remove_file(path).unwrap()));
        assert!(!is_noticed(|path| {
            std::fs::remove_file(path).unwrap();
            std::fs::write(path, [2]).unwrap();
        }));
    }
}
