//! Tells one load of a library from the next, without a lock or a system call.
//!
//! The next may have the same name, address and `struct link_map`, and the same code with other
//! lines. But glibc numbers its loads, in a private field of that structure. Its place differs
//! between releases and processors, so it is looked for, and not used unless it is found.

use core::num::NonZeroUsize;
use core::sync::atomic::{AtomicUsize, Ordering::Relaxed};

/// The words of a `struct link_map` that lead to the next one, and to a list of names. That list is
/// allocated with the structure, right after it.
const NEXT: usize = 3;
const NAMES: usize = 7;
const LARGEST_STRUCTURE: usize = 4096;

/// The offset of `l_serial`, or 0.
static OFFSET: AtomicUsize = AtomicUsize::new(0);

/// # Safety
/// `program` must be the program's `struct link_map`.
#[unsafe(link_section = ".text.outwards_load")]
pub unsafe fn set_up(program: *const u8) {
    if cfg!(target_env = "gnu") {
        // SAFETY: the caller's promise.
        OFFSET.store(unsafe { find_offset(program) }.unwrap_or(0), Relaxed);
    }
}

/// Finds the field by its values in the first modules: 0 in the program and in the loader, and 2, 3
/// and so on in the others. The loader takes up a number before the vDSO or after it, which is 1 then.
///
/// # Safety
/// As for [`set_up`].
#[inline(always)]
unsafe fn find_offset(program: *const u8) -> Option<usize> {
    // SAFETY: every glibc's structure begins with these words.
    let word = |map: *const u8, index| unsafe { map.cast::<*const u8>().add(index).read() };
    let next = |&map: &*const u8| Some(word(map, NEXT)).filter(|next| !next.is_null());
    // The program, the vDSO, the C library and the loader are there from the start.
    let maps = || core::iter::successors(Some(program), next).take(4);
    // Room for auditors lies before the names, and the program has more of it than the others.
    let sizes = maps().map(|map| word(map, NAMES).addr().wrapping_sub(map.addr()));
    let size = sizes.min().filter(|&size| size <= LARGEST_STRUCTURE)?;
    let is_serial = |&offset: &usize| {
        // SAFETY: the offset is aligned, and within the structure.
        is_numbering(maps().map(|map| unsafe { map.add(offset).cast::<u64>().read() }))
    };
    let offsets = (0..size.saturating_sub(7)).step_by(align_of::<u64>());
    offsets.rev().find(is_serial)
}

fn is_numbering(mut values: impl Iterator<Item = u64>) -> bool {
    let mut expected = 2;
    let mut is_next = |value| {
        (value == expected || (value, expected) == (1, 2)) && {
            expected += 1;
            true
        }
    };
    values.next() == Some(0) && values.all(|value| value == 0 || is_next(value)) && expected >= 4
}

/// A number that no other load has had.
///
/// # Safety
/// `map` must be the `struct link_map` of a loaded module.
#[inline]
pub unsafe fn of(map: *const u8) -> Option<NonZeroUsize> {
    // musl never unloads, so there the structure is the load's own for good.
    if cfg!(target_env = "musl") {
        return NonZeroUsize::new(map.addr());
    }
    let offset = NonZeroUsize::new(OFFSET.load(Relaxed))?;
    // SAFETY: the structure has the field there, and it is set before the module can be found.
    NonZeroUsize::new(unsafe { map.add(offset.get()).cast::<u64>().read() } as usize)
}

#[cfg(test)]
mod tests {
    use super::*;

    /// What follows a shorter structure may be unmapped. Here it looks like the numbering.
    #[test]
    fn nothing_past_a_librarys_structure_is_read() {
        let mut memory = [[0u64; 64]; 4];
        let maps = [0, 1, 2, 3].map(|index| (&raw mut memory[index]).cast::<u64>());
        // SAFETY: all lies within the arrays.
        unsafe {
            for (index, (map, serial)) in maps.into_iter().zip([0, 2, 3, 0]).enumerate() {
                let words = map.cast::<*mut u64>();
                *words.add(NEXT) = maps.get(index + 1).copied().unwrap_or_default();
                *words.add(NAMES) = map.add(if index == 0 { 63 } else { 32 });
                (*map.add(20), *map.add(40)) = (serial, serial);
            }
            assert_eq!(find_offset(maps[0].cast()), Some(20 * 8));
        }
    }

    #[test]
    fn only_the_loaders_numbering_passes() {
        for values in [[0, 1, 3, 0], [0, 2, 3, 4], [0, 2, 3, 0], [0, 2, 0, 3]] {
            assert!(is_numbering(values.into_iter()), "{values:?}");
        }
        for values in [
            [0, 0, 0, 0],
            [0, 2, 0, 0],
            [0, 1, 2, 0],
            [1, 2, 3, 4],
            [0, 2, 2, 3],
        ] {
            assert!(!is_numbering(values.into_iter()), "{values:?}");
        }
    }
}
