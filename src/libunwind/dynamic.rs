//! `_U_dyn_register`: generated code, and the list in which another process finds it.

use super::abi::{DynamicInfo, FORMAT_DYNAMIC, NO_INFO, Outcome, ProcedureInfo, Word, outcome};
use super::target::Target;
use core::ffi::CStr;
use core::mem::offset_of;
use core::sync::atomic::Ordering::{Relaxed, Release};
use core::sync::atomic::{AtomicU32, AtomicUsize};
use outwards::internals::elf::Extent;
use outwards::internals::space::accessors::Accessed;
use outwards::internals::space::generated::Code;
use outwards::internals::space::{Local, Space};
use outwards::internals::sys::side_stack;
use outwards::internals::unwind::registration;

/// A longer list is taken to be a cycle.
const MOST_ENTRIES: usize = 1 << 20;

/// `unw_dyn_info_list_t`
#[repr(C)]
struct List {
    version: u32,
    generation: AtomicU32,
    first: AtomicUsize,
}

static LIST: List = List {
    version: 0,
    generation: AtomicU32::new(0),
    first: AtomicUsize::new(0),
};
static mut WRITER: libc::pthread_mutex_t = libc::PTHREAD_MUTEX_INITIALIZER;

/// Lets one writer at a time change the list. Readers check each read instead of waiting.
fn change_list(change: impl FnOnce()) {
    // SAFETY: the mutex is initialised, and reached only here.
    unsafe { libc::pthread_mutex_lock(&raw mut WRITER) };
    change();
    LIST.generation.fetch_add(1, Release);
    // SAFETY: we hold it.
    unsafe { libc::pthread_mutex_unlock(&raw mut WRITER) };
}

impl DynamicInfo {
    /// Call it on a side stack.
    ///
    /// # Safety
    /// The name must be null or terminated.
    unsafe fn copy(&self) -> Code {
        let mut code = Code::default();
        if let Some(table) = self.sorted_table() {
            table
                .fdes(&mut Local::new())
                .for_each(|fde| _ = code.add_entry(fde));
        } else if self.format == FORMAT_DYNAMIC && self.name != 0 && self.start < self.end {
            let extent = Extent {
                address: self.start as u64,
                size: (self.end - self.start) as u64,
            };
            // SAFETY: the caller's promise.
            code.add_name(extent, unsafe { CStr::from_ptr(self.name as *const _) });
        }
        code
    }

    /// Reads the first `size` bytes of one in a target.
    fn read(view: &mut Accessed, address: u64, size: usize) -> Option<Self> {
        let mut bytes = [0; size_of::<Self>()];
        // SAFETY: any bytes are a value.
        view.read(address, &mut bytes[..size])
            .then(|| unsafe { core::mem::transmute(bytes) })
    }
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn _U_dyn_register(info: *mut DynamicInfo) {
    // SAFETY: the client gives a description, which stays in place until it is cancelled.
    unsafe {
        let Some(&given) = info.as_ref() else { return };
        if let Some(code) = side_stack::run(|| given.copy()) {
            registration::register(info as u64, &code);
        }
        change_list(|| {
            let first = LIST.first.load(Relaxed);
            ((*info).next, (*info).previous) = (first, 0);
            if first != 0 {
                (*(first as *mut DynamicInfo)).previous = info as Word;
            }
            LIST.first.store(info as Word, Release);
        });
    }
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn _U_dyn_cancel(info: *mut DynamicInfo) {
    if info.is_null() {
        return;
    }
    registration::remove(info as u64);
    // SAFETY: the client gives a description, and its neighbours are still registered.
    change_list(|| unsafe {
        let DynamicInfo { next, previous, .. } = *info;
        if previous != 0 {
            (*(previous as *mut DynamicInfo)).next = next;
        } else if LIST.first.load(Relaxed) == info as Word {
            LIST.first.store(next, Release);
        }
        if next != 0 {
            (*(next as *mut DynamicInfo)).previous = previous;
        }
        ((*info).next, (*info).previous) = (0, 0);
    });
}

#[unsafe(no_mangle)]
pub extern "C" fn _U_dyn_info_list_addr() -> Word {
    &raw const LIST as Word
}

/// The entry of a target's list that covers `address`.
fn entry(target: &Target, address: u64) -> Option<DynamicInfo> {
    let (locate, mut list) = (target.accessors().get_dyn_info_list_addr?, 0);
    // SAFETY: see `Target::new`.
    outcome(unsafe { locate(target.space.handle(), &mut list, target.argument) }).ok()?;
    let first = (list != 0).then(|| list.wrapping_add(offset_of!(List, first)))?;
    let mut next = target.access_memory(first as u64, None).ok()?;
    let mut view = Accessed::new(target, None);
    for _ in 0..MOST_ENTRIES {
        let place = (next != 0).then_some(next as u64)?;
        let head = DynamicInfo::read(&mut view, place, offset_of!(DynamicInfo, gp))?;
        if (head.start..head.end).contains(&(address as Word)) {
            return DynamicInfo::read(&mut view, place, size_of::<DynamicInfo>());
        }
        next = head.next;
    }
    None
}

/// Describes the generated procedure at `address` in a target.
#[inline(never)]
pub fn procedure(target: &Target, address: u64, needs_rules: bool) -> Outcome<ProcedureInfo> {
    let entry = entry(target, address).ok_or(NO_INFO)?;
    if entry.sorted_table().is_some() {
        return entry.search(target, address, needs_rules);
    }
    let [a, b, c, d, ..] = entry.table_length.to_ne_bytes();
    let described = ProcedureInfo {
        start: entry.start,
        end: entry.end,
        handler: entry.segment_base,
        gp: entry.gp,
        flags: u32::from_ne_bytes([a, b, c, d]) as Word,
        format: FORMAT_DYNAMIC,
        ..ProcedureInfo::default()
    };
    (entry.format == FORMAT_DYNAMIC)
        .then_some(described)
        .ok_or(NO_INFO)
}
