//! The modules that the process started with. They never unload, so they need no check.

use super::{late, refreshed, snapshot};
use crate::elf::Origin;
use crate::space::Module;
use crate::sys::heap::{try_box, try_copy};
use crate::sys::{Once, stacks};
use alloc::vec::Vec;
use core::ffi::CStr;
use core::sync::atomic::{AtomicBool, Ordering::Relaxed};
use object::elf::{DT_NEEDED, DT_NULL, DT_SONAME, DT_STRTAB, DynamicTag};
use object::read::elf::Dyn;

/// Each segment's run-time address and its module, in rising order.
static SEGMENTS: Once<Vec<(u64, Module)>> = Once::new();
static MODULES: Once<Vec<Module>> = Once::new();

/// Takes the first snapshot. The library's constructor calls this, unless another constructor
/// has taken a trace before it.
#[inline]
pub fn set_up() {
    static HAS_BEGUN: AtomicBool = AtomicBool::new(false);
    #[cold]
    #[unsafe(link_section = ".text.outwards_load")]
    fn begin() {
        if !HAS_BEGUN.swap(true, Relaxed) {
            stacks::note_first_thread();
            late::set_up();
            refresh();
        }
    }
    if !HAS_BEGUN.load(Relaxed) {
        begin();
    }
}

/// Takes a snapshot, so that the modules loaded by now have their images. Not signal-safe.
pub fn refresh() -> Option<()> {
    let turn = refreshed::next_turn();
    let all = snapshot::take()?;
    let modules = MODULES.get_or_try_init(|| {
        let mut modules = try_copy(&all).ok_or(())?;
        keep_permanent(&mut modules);
        try_box(modules).ok_or(())
    });
    let modules = modules.ok()?;
    SEGMENTS
        .get_or_try_init(|| index(modules).and_then(try_box).ok_or(()))
        .ok()?;
    if late::can_ask_loader() {
        return Some(());
    }
    refreshed::publish(turn, all)
}

/// In the order in which the loader searches them for a symbol. This library is always among them.
pub fn modules() -> Option<&'static [Module]> {
    MODULES.get().map(Vec::as_slice)
}

#[inline]
pub fn module(address: u64) -> Option<Module> {
    let segments = SEGMENTS.get()?;
    let (_, module) = segments.get(
        segments
            .partition_point(|&(start, _)| start <= address)
            .checked_sub(1)?,
    )?;
    module.owns(address).then_some(*module)
}

fn keep_permanent(modules: &mut Vec<Module>) {
    let (count, mut at) = (startup_count(modules), 0);
    // This library is linked so that it never unloads, but a plugin that holds the archive may.
    let is_ours = |module: &Module| module.owns(index as *const () as u64);
    modules.retain(|module| {
        at += 1;
        at <= count || is_ours(module)
    });
}

fn index(modules: &[Module]) -> Option<Vec<(u64, Module)>> {
    let mut segments = Vec::new();
    for module in modules {
        let own = &module.image.layout.segments;
        segments.try_reserve(own.len()).ok()?;
        segments.extend(
            own.iter()
                .map(|segment| (segment.memory.address.wrapping_add(module.bias), *module)),
        );
    }
    segments.sort_unstable_by_key(|&(start, _)| start);
    Some(segments)
}

/// The loader lists the start-up modules first. An earlier constructor may have loaded others
/// since, so they end at the last that the program needs, directly or not.
fn startup_count(modules: &[Module]) -> usize {
    let is_program = |module: &Module| {
        matches!(
            module.image.origin,
            Origin::Loaded {
                is_program: true,
                ..
            }
        )
    };
    // A program with no dynamic segment needs nothing; the vDSO follows it.
    let vdso = crate::sys::syscall::auxiliary(libc::AT_SYSINFO_EHDR) as u64;
    let mut count = modules
        .iter()
        .take_while(|module| is_program(module) || module.owns(vdso))
        .count();
    let mut next = 0;
    while next < count {
        for needed in dynamic_strings(&modules[next], DT_NEEDED) {
            let is_named = |module: &Module| {
                let path = module.image.path().to_bytes();
                path == needed
                    || path
                        .strip_suffix(needed)
                        .is_some_and(|folder| folder.ends_with(b"/"))
            };
            let has_soname =
                |module: &Module| dynamic_strings(module, DT_SONAME).any(|name| name == needed);
            let by_name = modules.iter().position(is_named);
            // A match by soname matters only if it would change the count.
            let position = by_name.filter(|&at| at < count).or_else(|| {
                modules
                    .iter()
                    .take(by_name.unwrap_or(usize::MAX))
                    .position(has_soname)
                    .or(by_name)
            });
            count = count.max(position.map_or(0, |at| at + 1));
        }
        next += 1;
    }
    count
}

/// The strings of a loaded module's dynamic entries with the given tag.
fn dynamic_strings(module: &Module, wanted: DynamicTag) -> impl Iterator<Item = &[u8]> {
    #[cfg(target_pointer_width = "64")]
    type Entry = object::elf::Dyn64<object::Endianness>;
    #[cfg(target_pointer_width = "32")]
    type Entry = object::elf::Dyn32<object::Endianness>;
    let endian = object::Endianness::default();
    let bytes = module
        .image
        .layout
        .dynamic
        .and_then(|dynamic| module.bytes_at(dynamic.address))
        .unwrap_or_default();
    let entries = object::slice_from_bytes::<Entry>(bytes, bytes.len() / size_of::<Entry>())
        .map_or(&[][..], |(entries, _)| entries);
    let values = move |tag| {
        let entries = entries
            .iter()
            .take_while(move |entry| entry.d_tag(endian) != DT_NULL);
        entries
            .filter(move |entry| entry.d_tag(endian) == tag)
            .map(move |entry| entry.val(endian))
    };
    // Most loaders relocate the entry in place.
    let strings = values(DT_STRTAB).next().and_then(|address| {
        module
            .bytes_at(module.link_address(address))
            .or_else(|| module.bytes_at(address))
    });
    values(wanted).filter_map(move |offset| {
        Some(
            CStr::from_bytes_until_nul(strings?.get(offset as usize..)?)
                .ok()?
                .to_bytes(),
        )
    })
}
