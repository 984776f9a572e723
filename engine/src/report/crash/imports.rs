//! Finds and changes where a loaded module's calls of an imported function go.

use crate::arch::{Arch, Host};
use crate::space::Module;
use crate::sys::syscall::{auxiliary, syscall};
use core::ffi::CStr;
use core::sync::atomic::AtomicUsize;
use core::sync::atomic::Ordering::SeqCst;
use object::{NativeEndian, elf};

cfg_select! {
    target_pointer_width = "64" => { use elf::{Rel64 as Rel, Rela64 as Rela, Sym64 as Sym}; }
    _ => { use elf::{Rel32 as Rel, Rela32 as Rela, Sym32 as Sym}; }
}

/// There, the slot of a call holds a whole function descriptor.
const HAS_DESCRIPTORS: bool = cfg!(target_abi = "elfv1");

/// Leads calls of `name`, which go to `real` or are not bound yet, to `replacement`.
pub fn redirect(module: &Module, name: &CStr, real: usize, replacement: usize) {
    for_each_slot(module, name, |address, is_for_calls| {
        // SAFETY: the slot is an aligned word of the module's data.
        let slot = unsafe { AtomicUsize::from_ptr(address.wrapping_add(module.bias()) as *mut _) };
        if is_for_calls && HAS_DESCRIPTORS {
            // SAFETY: both are descriptors: the code, then its table of contents.
            unsafe {
                let [code, table] = *(replacement as *const [usize; 2]);
                store(AtomicUsize::from_ptr(slot.as_ptr().add(1)), table);
                store(slot, code);
            }
        } else if is_for_calls || slot.load(SeqCst) == real {
            store(slot, replacement);
        }
    });
}

/// Gives the link-time address of each word that the loader binds to `name`, and whether it serves
/// only for calls.
pub fn for_each_slot(module: &Module, name: &CStr, mut visit: impl FnMut(u64, bool)) -> Option<()> {
    let (layout, dynamic) = (module.layout(), module.dynamic().ok()?);
    let (value, table) = (|tag| dynamic.value(tag), |tag| dynamic.table(tag));
    let (symbols, strings) = (table(elf::DT_SYMTAB)?, table(elf::DT_STRTAB)?);
    let name_of = |index: u32| {
        let mut entries = symbols.chunks(size_of::<Sym<NativeEndian>>());
        let (symbol, _) = object::from_bytes::<Sym<_>>(entries.nth(index as usize)?).ok()?;
        CStr::from_bytes_until_nul(strings.get(symbol.st_name.get(NativeEndian) as usize..)?).ok()
    };
    let is_data = |address: u64| {
        address.is_multiple_of(Host::WORD.into())
            && layout
                .segment_at(address)
                .is_some_and(|segment| segment.writable && !segment.executable)
    };
    // The longer kind begins as the shorter does.
    let (short, long) = (
        size_of::<Rel<NativeEndian>>(),
        size_of::<Rela<NativeEndian>>(),
    );
    let are_calls_short = value(elf::DT_PLTREL) == Some(elf::DT_REL.0 as u64);
    for (start, size, step) in [
        (
            elf::DT_JMPREL,
            elf::DT_PLTRELSZ,
            if are_calls_short { short } else { long },
        ),
        (elf::DT_RELA, elf::DT_RELASZ, long),
        (elf::DT_REL, elf::DT_RELSZ, short),
    ] {
        let bytes = table(start).and_then(|bytes| bytes.get(..value(size)? as usize));
        let entries = bytes.unwrap_or_default().chunks(step);
        for (relocation, _) in entries.flat_map(object::from_bytes::<Rel<_>>) {
            let address = relocation.r_offset.get(NativeEndian) as usize as u64;
            if name_of(relocation.r_sym(NativeEndian)) == Some(name) && is_data(address) {
                visit(address, start == elf::DT_JMPREL);
            }
        }
    }
    Some(())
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
