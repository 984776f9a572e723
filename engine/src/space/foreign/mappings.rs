//! What another process has mapped, and the modules that follow from it.

use super::images::{WantedFile, is_anonymous};
use super::{Memory, Root, Target, placement, proc};
use crate::arch::Processor;
use crate::elf::{Extent, Fault};
use crate::error::Error;
use crate::space::generated::{Generated, Moment, Subject};
use crate::space::{KeyRange, Module};
use crate::sys::{Once, side_stack};
use alloc::boxed::Box;
use alloc::collections::BTreeMap;
use alloc::sync::Arc;
use alloc::vec::Vec;
use core::ptr::null_mut;
use core::sync::atomic::AtomicPtr;
use core::sync::atomic::Ordering::{Acquire, Release};

/// How many mappings on each side have a say in a mapping's bias.
const NEIGHBOURS: usize = 8;
/// Addresses that differ only in these low bits share their hints.
const HINT_SHIFT: u32 = 16;

/// One mapping, as the kernel reports it.
#[derive(Clone, Copy, Default)]
pub struct Mapped<'a> {
    pub extent: Extent,
    pub file_offset: u64,
    /// Empty, or a name such as `[heap]` or `//anon`, for anonymous memory.
    pub path: &'a [u8],
    pub is_outside_root: bool,
    /// Empty if unknown.
    pub build_id: &'a [u8],
    /// The whole file, for one that is not on disk. It is copied.
    pub contents: Option<&'a [u8]>,
    /// 0 if unknown.
    pub inode: u64,
    pub executable: Option<bool>,
}

/// A table of mappings. Any number of threads may look things up in it at once. Files are opened
/// when an address first leads to them; the `memory` of those calls tells which are the right ones.
pub struct Mappings {
    processor: Processor,
    root: Root,
    pub generated: Generated,
    /// By their ends, so that the first after an address is the one that may hold it.
    entries: BTreeMap<u64, Region>,
    /// The places that were last found, by a hash of the address. Each belongs to an entry.
    hints: [[AtomicPtr<Resolved>; 2]; 128],
}

struct Region {
    start: u64,
    file_offset: u64,
    executable: Option<bool>,
    file: Arc<File>,
    place: Once<Resolved>,
}

/// Shared by the parts of a mapping that has been split, and by copies of the table.
struct File {
    path: Box<[u8]>,
    is_outside_root: bool,
    build_id: Box<[u8]>,
    inode: u64,
    /// At its link-time addresses.
    module: Once<Option<Module>>,
}

/// What a mapping has turned out to be.
pub(super) struct Resolved {
    pub extent: Extent,
    pub executable: Option<bool>,
    pub module: Option<Module>,
    /// Why the module's bytes cannot be had.
    pub fault: Option<Fault>,
    /// The keys of the code in it.
    pub keys: KeyRange,
    /// That of its module.
    pub processor: Option<Processor>,
}

impl Region {
    fn mapped(&self, end: u64) -> Mapped<'_> {
        Mapped {
            extent: Extent {
                address: self.start,
                size: end - self.start,
            },
            file_offset: self.file_offset,
            path: &self.file.path,
            is_outside_root: self.file.is_outside_root,
            build_id: &self.file.build_id,
            contents: None,
            inode: self.file.inode,
            executable: self.executable,
        }
    }

    fn part_from(&self, start: u64) -> Self {
        Self {
            start,
            file_offset: self.file_offset.wrapping_add(start - self.start),
            executable: self.executable,
            file: self.file.clone(),
            place: Once::new(),
        }
    }
}

impl Mappings {
    /// A table for a process of `processor`, or for a 32-bit process under its kernel.
    pub fn new(processor: Processor, root: Root) -> Self {
        Self {
            processor,
            root,
            generated: Generated::new(),
            entries: BTreeMap::new(),
            hints: [const { [const { AtomicPtr::new(null_mut()) }; _] }; _],
        }
    }

    #[inline]
    pub fn processor(&self) -> Processor {
        self.processor
    }

    /// Each mapping, lowest first.
    pub fn mapped(&self) -> impl Iterator<Item = Mapped<'_>> {
        self.entries.iter().map(|(&end, entry)| entry.mapped(end))
    }

    pub(in crate::space) fn root(&self) -> &Root {
        &self.root
    }

    /// Whether a mapping that may be executable holds `address`.
    pub(in crate::space) fn may_run(&self, address: u64) -> bool {
        (self.first_after(address))
            .is_some_and(|(_, entry)| entry.start <= address && entry.executable != Some(false))
    }

    /// Where each mapping of a file starts that may be executable, and its path.
    pub(in crate::space) fn code_files(&self) -> impl Iterator<Item = (u64, &[u8])> {
        let is_code = |it: &Mapped| it.executable != Some(false) && !is_anonymous(it.path);
        (self.mapped().filter(is_code)).map(|mapped| (mapped.extent.address, mapped.path))
    }

    /// The module of the mapping around `address`, which need not lie in one of its segments.
    pub(in crate::space) fn module_mapped_at(
        &self,
        address: u64,
        memory: Option<&dyn Memory>,
    ) -> Result<&Module, Fault> {
        let place = self.place(address, memory).ok_or(Fault::Exhausted)?;
        place.module.as_ref().ok_or(Fault::Missing)
    }

    /// The last mapped address, or 0.
    pub(super) fn top(&self) -> u64 {
        self.entries.last_key_value().map_or(0, |(end, _)| end - 1)
    }

    /// A table with the same mappings and generated code. `None` if memory is exhausted.
    pub fn copy(&self) -> Option<Self> {
        let entries = self.entries.iter();
        let entries = entries.map(|(&end, entry)| (end, entry.part_from(entry.start)));
        let copy = Self {
            entries: side_stack::run(|| entries.collect())?,
            ..Self::new(self.processor, self.root.clone())
        };
        let original = Subject(Some(Target {
            mappings: self,
            memory: None,
            moment: Moment::LATEST,
        }));
        copy.generated.inherit(original).then_some(copy)
    }

    pub fn add(&mut self, mapped: &Mapped) -> Result<(), Error> {
        let end = end_of(mapped.extent)?;
        match self.first_after(mapped.extent.address) {
            Some((_, next)) if next.start < end => Err(Error::Overlap),
            _ => self.replace(mapped),
        }
    }

    /// Adds a mapping in place of whatever it overlaps, as `mmap` does.
    pub fn replace(&mut self, mapped: &Mapped) -> Result<(), Error> {
        self.change(mapped.extent, Some(mapped))?;
        let is_noted = self.generated.files.note_mapping(mapped.path);
        is_noted.then_some(()).ok_or(Error::OutOfMemory)
    }

    /// Adds the mappings of a `/proc/PID/maps`.
    pub(in crate::space) fn add_listed(&mut self, maps: &[u8]) -> Result<(), Error> {
        let added = side_stack::run(|| {
            for mapped in maps
                .split(|&byte| byte == b'\n')
                .filter_map(proc::parse_mapping)
            {
                // The text is read in pieces, so a later line may overlap an earlier one.
                let _ = self.replace(&mapped);
            }
        });
        added.ok_or(Error::OutOfMemory)
    }

    /// Takes a range out of the mappings that it overlaps, as `munmap` does.
    pub fn remove(&mut self, extent: Extent) -> Result<(), Error> {
        self.change(extent, None)
    }

    pub fn clear(&mut self) {
        self.hints = [const { [const { AtomicPtr::new(null_mut()) }; _] }; _];
        self.entries.clear();
    }

    /// When memory runs out, the table is left empty.
    fn change(&mut self, extent: Extent, new: Option<&Mapped>) -> Result<(), Error> {
        let (start, end) = (extent.address, end_of(extent)?);
        let mut entries = core::mem::take(&mut self.entries);
        self.clear();
        let changed = side_stack::run(|| {
            while let Some((&old_end, _)) =
                (entries.range(start + 1..).next()).filter(|(_, old)| old.start < end)
                && let Some(old) = entries.remove(&old_end)
            {
                if old_end > end {
                    entries.insert(old_end, old.part_from(end));
                }
                if old.start < start {
                    entries.insert(start, old);
                }
            }
            if let Some(mapped) = new {
                entries.insert(end, self.entry(mapped));
            }
            let forget = |(_, entry): (&u64, &mut Region)| entry.place = Once::new();
            let (near, before) = (NEIGHBOURS + 1, entries.range_mut(..=start));
            before.rev().take(near).for_each(forget);
            entries.range_mut(end..).take(near).for_each(forget);
            entries
        });
        self.entries = changed.ok_or(Error::OutOfMemory)?;
        Ok(())
    }

    fn entry(&self, mapped: &Mapped) -> Region {
        let module = Once::new();
        if mapped.contents.is_some()
            && let Ok(found) = self.wanted(*mapped, None).module()
        {
            module.get_or_init(|| found.into());
        }
        Region {
            start: mapped.extent.address,
            file_offset: mapped.file_offset,
            executable: mapped.executable,
            file: Arc::new(File {
                path: mapped.path.into(),
                is_outside_root: mapped.is_outside_root,
                build_id: mapped.build_id.into(),
                inode: mapped.inode,
                module,
            }),
            place: Once::new(),
        }
    }

    fn wanted<'a>(
        &'a self,
        mapped: Mapped<'a>,
        live: Option<(&'a dyn Memory, Option<u64>)>,
    ) -> WantedFile<'a> {
        WantedFile {
            mapped,
            root: &self.root,
            processor: Some(self.processor),
            live,
        }
    }

    fn first_after(&self, address: u64) -> Option<(u64, &Region)> {
        let (&end, entry) = self.entries.range(address.checked_add(1)?..).next()?;
        Some((end, entry))
    }

    /// The module that owns `address`. If its file cannot be had, its problems say why.
    #[inline]
    pub fn module(&self, address: u64, memory: Option<&dyn Memory>) -> Option<&Module> {
        let module = self.place(address, memory)?.module.as_ref();
        module.filter(|module| module.owns(address))
    }

    /// Why the file that is mapped at `address` is of no use, if it is not.
    pub fn fault(&self, address: u64, memory: Option<&dyn Memory>) -> Option<Fault> {
        match self.place(address, memory) {
            Some(place) => place.fault,
            None => self
                .first_after(address)
                .and_then(|(_, entry)| (entry.start <= address).then_some(Fault::Exhausted)),
        }
    }

    #[inline]
    fn hints(&self, address: u64) -> &[AtomicPtr<Resolved>; 2] {
        &self.hints[(address >> HINT_SHIFT) as usize % self.hints.len()]
    }

    /// A place that has been used lately near `address`, and that `is_wanted`.
    #[inline(always)]
    fn hinted(&self, address: u64, is_wanted: impl Fn(&Resolved) -> bool) -> Option<&Resolved> {
        for hint in self.hints(address) {
            // SAFETY: a place lasts until the table changes, and that clears the hints.
            let place = unsafe { hint.load(Acquire).as_ref() }?;
            if is_wanted(place) {
                return Some(place);
            }
        }
        None
    }

    #[inline(always)]
    pub(super) fn hinted_keys(&self, address: u64, processor: Processor) -> Option<KeyRange> {
        let place = self.hinted(address, |place| place.keys.contains(address))?;
        (place.processor == Some(processor)).then_some(place.keys)
    }

    #[inline]
    pub(super) fn place(&self, address: u64, memory: Option<&dyn Memory>) -> Option<&Resolved> {
        let hinted = self.hinted(address, |place| place.extent.contains(address));
        hinted.or_else(|| self.find(address, memory))
    }

    #[inline(never)]
    fn find(&self, address: u64, memory: Option<&dyn Memory>) -> Option<&Resolved> {
        let (end, entry) = self.first_after(address)?;
        if address < entry.start {
            return None;
        }
        let made =
            || (entry.place).get_or_try_init(|| self.locate(end, entry, memory).map(Box::new));
        let place = entry.place.get().or_else(|| side_stack::run(made)?.ok())?;
        let [newer, older] = self.hints(address);
        older.store(newer.load(Acquire), Release);
        newer.store(core::ptr::from_ref(place).cast_mut(), Release);
        Some(place)
    }

    /// The mappings around the one that ends at `end`: that one and those below it, nearest first,
    /// and those above.
    fn around(&self, end: u64) -> [impl Iterator<Item = (&u64, &Region)>; 2] {
        let below = self.entries.range(..=end).rev().take(NEIGHBOURS + 1);
        let above = self.entries.range(end..).skip(1).take(NEIGHBOURS);
        [below.collect::<Vec<_>>(), above.collect()].map(Vec::into_iter)
    }

    /// The module of a mapping's file at its link-time addresses, and at those of the mapping.
    fn modules_of<'a>(
        &self,
        end: u64,
        entry: &'a Region,
        memory: Option<&dyn Memory>,
    ) -> Result<(Option<&'a Module>, Option<Module>), Fault> {
        let mapped = entry.mapped(end);
        let neighbours: Vec<_> = (self.around(end).into_iter().flatten())
            .map(|(&end, other)| other.mapped(end))
            .filter(|other| (other.path, other.inode) == (mapped.path, mapped.inode))
            .collect();
        let unplaced = entry.file.module.get_or_try_init(|| {
            let start = memory.and_then(|memory| file_start(&mapped, &neighbours, memory));
            let live = memory.map(|memory| (memory, start));
            self.wanted(mapped, live).module().map(Box::new)
        })?;
        let placed = unplaced.as_ref().and_then(|module| {
            Some(module.placed_at(placement::bias(module.layout(), &mapped, &neighbours)?))
        });
        Ok((unplaced.as_ref(), placed))
    }

    /// The module whose code has been moved to other memory at `extent`, as to huge pages. The rest
    /// of its file is still mapped next to that.
    fn owner_of_moved_code(
        &self,
        extent: Extent,
        memory: Option<&dyn Memory>,
    ) -> Result<Option<Module>, Fault> {
        for mut side in self.around(extent.end()) {
            let is_file = |(end, other): &(&u64, &Region)| {
                **end != extent.end() && !is_anonymous(&other.file.path)
            };
            if let Some((&end, other)) = side.find(is_file)
                && let (_, Some(module)) = self.modules_of(end, other, memory)?
                && has_moved_code(&module, extent, memory)
            {
                return Ok(Some(module));
            }
        }
        Ok(None)
    }

    fn locate(
        &self,
        end: u64,
        entry: &Region,
        memory: Option<&dyn Memory>,
    ) -> Result<Resolved, Fault> {
        let mapped = entry.mapped(end);
        let memory = memory.filter(|memory| memory.is_intact());
        // libhugetlbfs moves code to files that it deletes at once.
        let may_be_copy = is_anonymous(mapped.path) || mapped.path.ends_with(b" (deleted)");
        let (mut unplaced, mut module) = self.modules_of(end, entry, memory)?;
        let is_named_by_file = |module: &Module| module.origin().stamp.is_some();
        let owner = match may_be_copy && mapped.executable == Some(true) {
            true if !module.as_ref().is_some_and(is_named_by_file) => {
                self.owner_of_moved_code(mapped.extent, memory)?
            }
            _ => None,
        };
        if owner.is_some() {
            (unplaced, module) = (owner.as_ref(), owner.clone());
        }
        let fault = match (unplaced, &module) {
            (Some(_), None) if mapped.executable != Some(false) => Some(Fault::Mismatched),
            _ => unplaced.and_then(|module| module.origin().fault()),
        };
        let usable = module.as_ref().filter(|_| fault.is_none());
        let keys = usable.and_then(|module| KeyRange::of_code_in(module, mapped.extent));
        Ok(Resolved {
            extent: mapped.extent,
            executable: mapped.executable,
            fault,
            keys: keys.unwrap_or(KeyRange::NONE),
            processor: module.as_ref().map(|module| module.layout().processor()),
            module,
        })
    }
}

/// Whether the memory at `extent` holds code of `module`, and not code that was generated there
/// after the module had gone.
fn has_moved_code(module: &Module, extent: Extent, memory: Option<&dyn Memory>) -> bool {
    let mut code = (module.layout().segments.iter()).filter(|segment| segment.executable);
    let first = code.find_map(|segment| {
        let start = segment.memory.address.wrapping_add(module.bias());
        let first = start.max(extent.address);
        (extent.contains(first) && first - start < segment.memory.size).then_some(first)
    });
    let Some(first) = first.filter(|_| module.own_file().is_ok()) else {
        return false;
    };
    let mut found = [0; 64];
    match memory.map_or(0, |memory| memory.read(first, &mut found)) {
        // A program never goes.
        0 => module.layout().is_program || module.layout().has_interpreter,
        count => (module.bytes_at(module.link_address(first)))
            .is_some_and(|own| own.iter().zip(&found[..count]).all(|(a, b)| a == b)),
    }
}

/// Where the process has the first page of a mapping's file. `neighbours` begins with the mapping
/// and goes down from it. Of several mappings of that page, the first segment's is the lowest.
fn file_start(mapped: &Mapped, neighbours: &[Mapped], memory: &dyn Memory) -> Option<u64> {
    let below = neighbours.iter();
    let below = below.filter(|other| other.extent.address <= mapped.extent.address);
    let mut starts = below
        .skip_while(|other| other.file_offset != 0)
        .take_while(|other| other.file_offset == 0)
        .map(|other| other.extent.address)
        .filter(|&start| memory.read(start, &mut [0]) == 1);
    let nearest = starts.next().filter(|_| !mapped.path.is_empty())?;
    Some(starts.last().unwrap_or(nearest))
}

fn end_of(extent: Extent) -> Result<u64, Error> {
    let end = extent.address.checked_add(extent.size);
    end.filter(|_| extent.size > 0).ok_or(Error::Argument)
}
