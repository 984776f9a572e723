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

/// Where the calls of an imported function are to go.
pub struct Redirection {
    pub real: usize,
    pub replacement: usize,
    /// Whether the loader would bind the module's calls to `real`.
    pub is_due: bool,
}

/// Changes the slots of each import for which `choose` has a redirection, if they lead to its real
/// function or are not bound yet. One thread at a time may call it.
pub fn redirect(module: &Module, choose: &dyn Fn(&CStr) -> Option<Redirection>) {
    for import in imports(module).into_iter().flatten() {
        let Import {
            text,
            is_defined,
            address,
            is_for_calls,
        } = import;
        let name = (!is_defined).then(|| CStr::from_bytes_until_nul(text).ok());
        let Some(change) = name.flatten().and_then(choose) else {
            continue;
        };
        // SAFETY: the slot is an aligned word of the module's data.
        let slot = unsafe { AtomicUsize::from_ptr(address.wrapping_add(module.bias()) as *mut _) };
        let value = slot.load(SeqCst);
        if is_for_calls && HAS_DESCRIPTORS {
            if change.is_due {
                // SAFETY: both are descriptors: the code, then its table of contents.
                unsafe {
                    let [code, table] = *(change.replacement as *const [usize; 2]);
                    store(AtomicUsize::from_ptr(slot.as_ptr().add(1)), table);
                    store(slot, code);
                }
            }
        } else if value == change.real || is_for_calls && change.is_due && module.owns(value as u64)
        {
            store(slot, change.replacement);
        }
    }
}

/// Whether the module imports or exports a name that ends in `name`.
pub fn mentions(module: &Module, name: &[u8]) -> bool {
    let search = || {
        let dynamic = module.dynamic().ok()?;
        let size = dynamic.value(elf::DT_STRSZ)? as usize;
        let mut names = (dynamic.table(elf::DT_STRTAB)?.get(..size)?).split(|&byte| byte == 0);
        names.find(|other| other.ends_with(name)).map(drop)
    };
    search().is_some()
}

/// Whether the loader binds any of the module's words to `name`.
pub fn has(module: &Module, name: &CStr) -> bool {
    slots(module, &[name]).next().is_some()
}

/// The link-time address of each word that the loader binds to one of `names`, those for calls first.
pub fn slots(module: &Module, names: &[&CStr]) -> impl Iterator<Item = u64> {
    let is_wanted = |import: &Import| {
        (names.iter()).any(|name| import.text.starts_with(name.to_bytes_with_nul()))
    };
    let imports = imports(module).into_iter().flatten();
    imports.filter(is_wanted).map(|import| import.address)
}

/// A word that the loader binds to a symbol.
struct Import<'a> {
    /// It begins with the terminated name. Finding each end would be most of the work.
    text: &'a [u8],
    /// Whether the module defines the name too.
    is_defined: bool,
    address: u64,
    is_for_calls: bool,
}

fn imports(module: &Module) -> Option<impl Iterator<Item = Import<'_>>> {
    let (layout, dynamic) = (module.layout(), module.dynamic().ok()?);
    let (value, table) = (move |tag| dynamic.value(tag), move |tag| dynamic.table(tag));
    let (symbols, strings) = (table(elf::DT_SYMTAB)?, table(elf::DT_STRTAB)?);
    let symbol_at = move |index: u32| {
        let mut entries = symbols.chunks(size_of::<Sym<NativeEndian>>());
        let (symbol, _) = object::from_bytes::<Sym<_>>(entries.nth(index as usize)?).ok()?;
        let name = strings.get(symbol.st_name.get(NativeEndian) as usize..)?;
        let is_defined = symbol.st_shndx.get(NativeEndian) != elf::SHN_UNDEF;
        Some((name, is_defined))
    };
    let is_data = move |address: u64| {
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
    // Most relocations have no symbol. Linkers put those first, and count them.
    let tables = [
        (
            elf::DT_JMPREL,
            elf::DT_PLTRELSZ,
            if are_calls_short { short } else { long },
            None,
        ),
        (elf::DT_RELA, elf::DT_RELASZ, long, value(elf::DT_RELACOUNT)),
        (elf::DT_REL, elf::DT_RELSZ, short, value(elf::DT_RELCOUNT)),
    ];
    Some(
        tables
            .into_iter()
            .flat_map(move |(start, size, step, relative)| {
                let bytes = table(start).and_then(|bytes| bytes.get(..value(size)? as usize));
                let entries =
                    (bytes.unwrap_or_default().chunks(step)).skip(relative.unwrap_or(0) as usize);
                entries.filter_map(move |entry| {
                    let (relocation, _) = object::from_bytes::<Rel<_>>(entry).ok()?;
                    let address = relocation.r_offset.get(NativeEndian) as usize as u64;
                    let index = Some(relocation.r_sym(NativeEndian)).filter(|&index| index != 0)?;
                    let (text, is_defined) = symbol_at(index)?;
                    is_data(address).then_some(Import {
                        text,
                        is_defined,
                        address,
                        is_for_calls: start == elf::DT_JMPREL,
                    })
                })
            }),
    )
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
