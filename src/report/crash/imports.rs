//! Changes where a loaded module's calls of an imported function go.

use crate::space::Module;
use crate::sys::syscall::{auxiliary, syscall};
use core::ffi::CStr;
use core::sync::atomic::AtomicUsize;
use core::sync::atomic::Ordering::SeqCst;
use object::elf::{self, DynamicTag};

const WORD: usize = size_of::<usize>();
const SYMBOL_SIZE: usize = if WORD == 8 { 24 } else { 16 };
/// Where a relocation's second word has the index of its symbol.
const SYMBOL_SHIFT: u32 = if WORD == 8 { 32 } else { 8 };
/// There, a slot holds a whole function descriptor.
const HAS_DESCRIPTORS: bool = cfg!(all(target_arch = "powerpc64", target_endian = "big"));

/// Leads calls of `name`, which go to `real` or are not bound yet, to `replacement`.
pub fn redirect(module: &Module, name: &CStr, real: usize, replacement: usize) -> Option<()> {
    let layout = &module.image.layout;
    let dynamic = module.bytes_at(layout.dynamic.filter(|_| !HAS_DESCRIPTORS)?.address)?;
    let value = |tag: DynamicTag| {
        let mut entries = records(dynamic, 2).take_while(|&(tag, _)| tag != 0);
        entries
            .find(|entry| entry.0 == tag.0 as usize)
            .map(|entry| entry.1)
    };
    // Most loaders relocate these pointers in place.
    let table = |tag| {
        let address = value(tag)? as u64;
        module
            .bytes_at(module.link_address(address))
            .or_else(|| module.bytes_at(address))
    };
    let (symbols, strings) = (table(elf::DT_SYMTAB)?, table(elf::DT_STRTAB)?);
    let name_of = |index: usize| {
        let offset = u32::from_ne_bytes(
            *symbols
                .get(index.checked_mul(SYMBOL_SIZE)?..)?
                .first_chunk()?,
        );
        CStr::from_bytes_until_nul(strings.get(offset as usize..)?).ok()
    };
    let is_data = |address: usize| {
        address.is_multiple_of(WORD)
            && layout
                .segment_at(address as u64)
                .is_some_and(|segment| segment.writable && !segment.executable)
    };
    let call_words = if value(elf::DT_PLTREL) == Some(elf::DT_REL.0 as usize) {
        2
    } else {
        3
    };
    for (start, size, words) in [
        (elf::DT_JMPREL, elf::DT_PLTRELSZ, call_words),
        (elf::DT_RELA, elf::DT_RELASZ, 3),
        (elf::DT_REL, elf::DT_RELSZ, 2),
    ] {
        let relocations = table(start).and_then(|bytes| bytes.get(..value(size)?));
        for (address, info) in records(relocations.unwrap_or_default(), words) {
            if name_of(info >> SYMBOL_SHIFT) == Some(name) && is_data(address) {
                // SAFETY: the slot is an aligned word of the module's data.
                let slot = unsafe {
                    AtomicUsize::from_ptr(address.wrapping_add(module.bias as usize) as *mut usize)
                };
                if start == elf::DT_JMPREL || slot.load(SeqCst) == real {
                    store(slot, replacement);
                }
            }
        }
    }
    Some(())
}

/// The first two words of each record.
fn records(bytes: &[u8], words: usize) -> impl Iterator<Item = (usize, usize)> {
    bytes.chunks_exact(words * WORD).filter_map(|record| {
        let (first, rest) = record.split_first_chunk()?;
        Some((
            usize::from_ne_bytes(*first),
            usize::from_ne_bytes(*rest.first_chunk()?),
        ))
    })
}

/// The loader may have made the slot's page read-only, and then it stays so.
fn store(slot: &AtomicUsize, value: usize) {
    const ADD_ZERO: usize = (libc::FUTEX_OP_ADD as usize) << 28;
    let (address, page_size) = (slot.as_ptr() as usize, auxiliary(libc::AT_PAGESZ));
    let wake = (libc::FUTEX_WAKE_OP | libc::FUTEX_PRIVATE_FLAG) as usize;
    // SAFETY: adding zero changes nothing, and fails if the word cannot be written.
    match unsafe { syscall(libc::SYS_futex, [address, wake, 0, 0, address, ADD_ZERO]) } {
        Ok(_) => return slot.store(value, SeqCst),
        Err(error) if error.0 != libc::EFAULT => return,
        Err(_) => {}
    }
    let page = address & page_size.wrapping_neg();
    // SAFETY: the page holds only data, and stays readable.
    let protect =
        |access| unsafe { syscall(libc::SYS_mprotect, [page, page_size, access as usize]) };
    if protect(libc::PROT_READ | libc::PROT_WRITE).is_ok() {
        slot.store(value, SeqCst);
        let _ = protect(libc::PROT_READ);
    }
}
