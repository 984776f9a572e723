//! Environment variables, read in a way that survives a corrupt heap.

use super::probe::{PAGE, is_page_readable, page_start};
use super::syscall::auxiliary;
use alloc::vec::Vec;

unsafe extern "C" {
    static environ: *const *const u8;
}

/// A copy of the variable's value. A set-uid program has no variables. Allocates.
///
/// `setenv` moves the environment to the heap, so unlike `getenv` this checks what it reads.
pub fn variable(name: &str) -> Option<Vec<u8>> {
    find(name, |value| value.collect())
}

/// Whether the variable has a value that is not empty. Does not allocate.
pub fn is_set(name: &str) -> bool {
    find(name, |value| value.next().is_some()) == Some(true)
}

fn find<R>(name: &str, read: impl FnOnce(&mut dyn Iterator<Item = u8>) -> R) -> Option<R> {
    if auxiliary(libc::AT_SECURE) != 0 {
        return None;
    }
    let (mut table, mut strings) = (Checked::default(), Checked::default());
    // SAFETY: the C library defines it.
    let mut slot = unsafe { environ };
    loop {
        let entry = table.read(slot).filter(|entry| !entry.is_null())?;
        let mut bytes = (0..).map_while(|at| {
            strings
                .read(entry.wrapping_add(at))
                .filter(|&byte| byte != 0)
        });
        if name
            .bytes()
            .chain(*b"=")
            .all(|wanted| bytes.next() == Some(wanted))
        {
            return Some(read(&mut bytes));
        }
        slot = slot.wrapping_add(1);
    }
}

/// Remembers the last page that was found readable.
#[derive(Default)]
struct Checked(Option<u64>);

impl Checked {
    fn read<T: Copy>(&mut self, pointer: *const T) -> Option<T> {
        const { assert!(size_of::<T>() == align_of::<T>() && size_of::<T>() as u64 <= PAGE) };
        let page = page_start(pointer.addr() as u64);
        if !pointer.is_aligned() || self.0 != Some(page) && !is_page_readable(page) {
            return None;
        }
        self.0 = Some(page);
        // SAFETY: an aligned value lies within one page, and this one is readable. Only bytes and
        // pointers are read, for which any bits are valid.
        Some(unsafe { pointer.read() })
    }
}
