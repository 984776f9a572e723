//! The modules that the process started with. They never unload, so they need no check.

use super::{late, snapshot};
use crate::space::{FrameSegment, Module};
use crate::sys::heap::try_box;
use crate::sys::{Once, claims, stacks};
use alloc::vec::Vec;
use core::ffi::CStr;
use core::sync::atomic::AtomicBool;
use core::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use object::elf::{DT_NEEDED, DT_SONAME, DynamicTag};

/// Each segment's run-time address and its module, in rising order.
static SEGMENTS: Once<Vec<(u64, &Module)>> = Once::new();
#[unsafe(link_section = ".data.outwards_trace")]
static CODE: Once<CodeIndex> = Once::new();
static MODULES: Once<Vec<Module>> = Once::new();
static IS_SET_UP: AtomicBool = AtomicBool::new(false);

/// All that a new address needs of its module, in few cache lines.
struct CodeIndex {
    /// Of the code segments, in rising order.
    starts: Vec<u64>,
    segments: Vec<CodeSegment>,
}

#[repr(align(64))]
pub struct CodeSegment {
    end: u64,
    pub tables: Option<FrameSegment<'static>>,
}

/// Takes the first snapshot. The library's constructor calls this, unless another constructor
/// has taken a trace before it.
#[inline]
pub fn set_up() {
    #[unsafe(link_section = ".data.outwards_trace")]
    static HAS_BEGUN: AtomicBool = AtomicBool::new(false);
    if !HAS_BEGUN.load(Relaxed) && !HAS_BEGUN.swap(true, Relaxed) {
        learn_process();
    }
}

/// For a Rust program, which has no such constructor, so that another thread may be halfway through
/// [`set_up`]. Waiting for it could deadlock on the loader's lock, so the work is done twice.
pub fn finish_set_up() {
    set_up();
    if !IS_SET_UP.load(Acquire) {
        learn_process();
    }
}

#[cold]
#[unsafe(link_section = ".text.outwards_load")]
fn learn_process() {
    stacks::note_first_thread();
    claims::note_process();
    late::set_up();
    IS_SET_UP.fetch_or(refresh().is_some(), Release);
}

/// Takes a snapshot, so that the modules loaded by now have their images. Not signal-safe.
pub fn refresh() -> Option<()> {
    let all = snapshot::take()?;
    let modules = MODULES.get_or_try_init(|| {
        let mut modules = Vec::new();
        modules.try_reserve_exact(all.len()).map_err(drop)?;
        modules.extend_from_slice(&all);
        keep_permanent(&mut modules);
        try_box(modules).ok_or(())
    });
    let modules = modules.ok()?;
    SEGMENTS
        .get_or_try_init(|| index(modules).and_then(try_box).ok_or(()))
        .ok()?;
    CODE.get_or_try_init(|| index_code(modules).and_then(try_box).ok_or(()))
        .ok()?;
    late::fall_back_on_list(&all);
    Some(())
}

/// In the order in which the loader searches them for a symbol. This library is always among them.
pub fn modules() -> Option<&'static [Module]> {
    MODULES.get().map(Vec::as_slice)
}

#[inline]
pub fn module(address: u64) -> Option<&'static Module> {
    let segments = SEGMENTS.get()?;
    let (_, module) = segments.get(
        segments
            .partition_point(|&(start, _)| start <= address)
            .checked_sub(1)?,
    )?;
    module.owns(address).then_some(*module)
}

#[inline(never)]
pub fn code_at(address: u64) -> Option<&'static CodeSegment> {
    let index = CODE.get()?;
    let passed = index.starts.partition_point(|&start| start <= address);
    (index.segments.get(passed.checked_sub(1)?)).filter(|segment| address < segment.end)
}

fn index_code(modules: &'static [Module]) -> Option<CodeIndex> {
    let mut all = Vec::new();
    for module in modules {
        for code in module.layout().segments.iter().filter(|it| it.executable) {
            let start = code.memory.address.wrapping_add(module.bias());
            all.try_reserve(1).ok()?;
            all.push((start, start.wrapping_add(code.memory.size), module));
        }
    }
    all.sort_unstable_by_key(|&(start, ..)| start);
    let (mut starts, mut segments) = (Vec::new(), Vec::new());
    starts.try_reserve_exact(all.len()).ok()?;
    segments.try_reserve_exact(all.len()).ok()?;
    for (start, end, module) in all {
        let tables = module.frame_segment();
        starts.push(start);
        segments.push(CodeSegment { end, tables });
    }
    Some(CodeIndex { starts, segments })
}

fn keep_permanent(modules: &mut Vec<Module>) {
    // musl never unloads.
    if cfg!(target_env = "musl") {
        return;
    }
    let (count, mut at) = (startup_count(modules), 0);
    // This library is linked so that it never unloads, but a plugin that holds the archive may.
    let is_ours = |module: &Module| module.owns(index as *const () as u64);
    modules.retain(|module| {
        at += 1;
        at <= count || is_ours(module)
    });
}

fn index(modules: &[Module]) -> Option<Vec<(u64, &Module)>> {
    let mut segments = Vec::new();
    for module in modules {
        let own = &module.layout().segments;
        segments.try_reserve(own.len()).ok()?;
        segments.extend(
            own.iter()
                .map(|segment| (segment.memory.address.wrapping_add(module.bias()), module)),
        );
    }
    segments.sort_unstable_by_key(|&(start, _)| start);
    Some(segments)
}

/// The loader lists the start-up modules first. An earlier constructor may have loaded others
/// since, so they end at the last that the program needs, directly or not.
fn startup_count(modules: &[Module]) -> usize {
    // A program with no dynamic segment needs nothing; the vDSO follows it.
    let vdso = crate::sys::syscall::auxiliary(libc::AT_SYSINFO_EHDR) as u64;
    let mut count = modules
        .iter()
        .take_while(|module| module.is_program() || module.owns(vdso))
        .count();
    let mut next = 0;
    while next < count {
        for needed in dynamic_strings(&modules[next], DT_NEEDED) {
            let is_named = |module: &Module| {
                let path = module.path().to_bytes();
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
    let strings = module.dynamic().map(|dynamic| dynamic.strings(wanted));
    strings.into_iter().flatten().map(CStr::to_bytes)
}
