//! GDB's JIT interface: a runtime keeps a list of ELF objects in `__jit_debug_descriptor`.
//!
//! No lock guards the list, and a debugger's breakpoint is the only word of a change. So the list is
//! read again now and then, and always through the kernel, since any part of it may just have been
//! freed. An object is copied when an address first falls in it.

use super::Subject;
use super::link::link;
use super::pace::Pace;
use super::renewed::Renewed;
use super::table::Table;
use crate::arch::{Arch, Host, Processor, i386::I386};
use crate::elf::{ElfFile, Extent, Fault, Lazy, Optional, RawSymbol, SymbolTable};
use crate::space::Module;
use crate::space::copied_fde::number_of;
use crate::space::foreign::{
    Bytes, Mappings, Memory, ProcessMemory, Root, module_of_bytes, read_own_maps,
};
use crate::sys::{File, HashTrie, hash_of, side_stack};
use alloc::ffi::CString;
use alloc::sync::Arc;
use alloc::vec;
use alloc::vec::Vec;
use core::ffi::CStr;
use object::elf;

const LARGEST_OBJECT: u64 = 256 << 20;
const MOST_OBJECTS: usize = 1 << 20;
/// Runtimes add objects at the head, perhaps in the memory of one that they have freed. So many
/// there are compared at each check, besides the one that is asked for.
const COMPARED: usize = 16;
/// Reading so many entries of a list takes a twentieth of a millisecond.
const ENTRIES_PER_PAUSE: usize = 50;

const DAMAGED: &CStr = c"an object in GDB's JIT interface is corrupt or past a limit";
const UNREADABLE: &CStr = c"the objects in GDB's JIT interface cannot be read";

pub struct Objects {
    state: Renewed<State>,
    /// For misses and for hits.
    paces: [Pace; 2],
    /// For the search for lists.
    survey: Pace,
    loaded: HashTrie<(Identity, Lazy<Loaded>)>,
}

#[derive(Clone, Default)]
struct State {
    /// Of the modules in which `lists` were found.
    modules: Option<u64>,
    lists: Vec<List>,
    /// Where the objects are, and where their code is. Both are sorted.
    by_file: Arc<Places>,
    by_code: Arc<Places>,
    problem: Option<&'static CStr>,
}

type Places = Vec<(Extent, Arc<Object>)>;

#[derive(Clone, Copy)]
struct List {
    descriptor: u64,
    processor: Processor,
}

#[derive(Clone, Copy, PartialEq)]
struct Identity {
    file: Extent,
    /// Of both ends of the file, which have its headers.
    hash: u64,
}

struct Object {
    identity: Identity,
    /// `None` if it is damaged.
    code: Option<Vec<Extent>>,
}

pub struct Loaded {
    pub module: Module,
    pub table: Table,
}

fn place_of(places: &Places, address: u64) -> Option<&Arc<Object>> {
    let passed = places.partition_point(|(place, _)| place.address <= address);
    let (place, object) = places[..passed].last()?;
    place.contains(address).then_some(object)
}

fn sorted(mut places: Places) -> Arc<Places> {
    places.sort_by_cached_key(|(place, _)| place.address);
    Arc::new(places)
}

struct OwnMemory(File);

impl Memory for OwnMemory {
    fn read(&self, address: u64, into: &mut [u8]) -> usize {
        self.0.read_at(address, into).unwrap_or(0)
    }
}

/// Fails if the process's memory is out of reach.
fn with_memory(subject: Subject, job: &mut dyn FnMut(&dyn Memory)) -> Result<(), Fault> {
    match subject.0.map(|target| target.memory) {
        None => {
            let memory = OwnMemory(File::open(c"/proc/thread-self/mem")?);
            // Should memory run out, the descriptor must still be closed.
            side_stack::attempt(|| job(&memory)).ok_or(Fault::Exhausted)?;
        }
        Some(Some(memory)) if memory.is_intact() => job(memory),
        Some(_) => {
            let pid = subject.generated().files.live_pid();
            job(&ProcessMemory(pid.ok_or(Fault::Missing)?));
        }
    }
    Ok(())
}

fn copy(memory: &dyn Memory, address: u64, size: u64) -> Option<Vec<u8>> {
    let mut bytes = vec![0; size as usize];
    (memory.read(address, &mut bytes) == bytes.len()).then_some(bytes)
}

impl Identity {
    fn of(memory: &dyn Memory, file: Extent) -> Option<Self> {
        let piece = file.size.min(16 << 10);
        let ends = [file.address, file.end() - piece].map(|start| copy(memory, start, piece));
        (file.size <= LARGEST_OBJECT && ends.iter().all(Option::is_some)).then(|| Self {
            file,
            hash: hash_of(ends),
        })
    }
}

impl Object {
    fn read(memory: &dyn Memory, identity: Identity) -> Self {
        let code = copy(memory, identity.file.address, identity.file.size).and_then(|bytes| {
            let file = ElfFile::of_bytes(CString::default(), bytes).ok()?;
            file.check_sections().ok()?;
            let loaded = file
                .code_ranges()
                .filter(|it| it.start != 0 && !it.is_empty());
            let extents = loaded.map(|range| Extent {
                address: range.start,
                size: range.end - range.start,
            });
            Some(extents.collect())
        });
        Self { identity, code }
    }
}

impl Loaded {
    fn read(memory: &dyn Memory, identity: Identity, root: &Root) -> Result<Self, Fault> {
        let Extent { address, size } = identity.file;
        let mut bytes = copy(memory, address, size).ok_or(Fault::Missing)?;
        if Identity::of(
            &Bytes {
                address,
                bytes: &bytes,
            },
            identity.file,
        ) != Some(identity)
        {
            return Err(Fault::Changed);
        }
        link(&mut bytes).ok_or(Fault::Corrupt)?;
        let module = module_of_bytes(b"[generated code]", &bytes, root)?;
        let (file, mut table) = (&module.own_file()?.file, Table::default());
        if let (Some(address), Ok(bytes)) = (
            file.section_address(".eh_frame").filter(|&it| it != 0),
            file.plain_section(".eh_frame"),
        ) {
            table.add_copy(Bytes { address, bytes }, module.layout().processor());
        }
        Ok(Self { module, table })
    }
}

/// The link-time address of a file's `__jit_debug_descriptor`, if it has one.
#[derive(Default)]
struct Descriptor(Lazy<u64>);

impl List {
    fn of(module: &Module) -> Result<Self, Fault> {
        let search = |table: SymbolTable| {
            // Sizes spare a look at most names.
            let fits = |it: &RawSymbol| it.kind == elf::STT_OBJECT && matches!(it.size, 16..=64);
            Some(table.defined_as(b"__jit_debug_descriptor", fits)?.value)
        };
        let file = &module.own_file()?.file;
        let known = (file.attachments()).get_or_make(|| Some(Descriptor::default()));
        let address = known.ok_or(Fault::Exhausted)?.0.get(|| {
            let exported = module.dynamic_symbols().optional()?.and_then(search);
            let hidden = || search(file.symbols().ok()?);
            exported.or_else(hidden).ok_or(Fault::Missing)
        })?;
        Ok(Self {
            descriptor: address.wrapping_add(module.bias()),
            processor: module.layout().processor(),
        })
    }

    /// Adds where each object is. `None` if the descriptor is out of reach, and otherwise whether the
    /// list was whole.
    fn read(self, memory: &dyn Memory, files: &mut Vec<(usize, Extent)>) -> Option<bool> {
        let word: usize = if self.processor.is_64() { 8 } else { 4 };
        let number = |bytes: &[u8], at: usize, size: usize| {
            number_of(&bytes[at..][..size], self.processor.is_big_endian())
        };
        // Only i386 does not align the size, which always has 64 bits.
        let size_at = match self.processor {
            I386::PROCESSOR => 3 * word,
            _ => (3 * word).next_multiple_of(8),
        };
        let descriptor = copy(memory, self.descriptor, 8 + 2 * word as u64)?;
        let (mut next, mut passed) = (number(&descriptor, 8 + word, word), 0);
        for count in 0..MOST_OBJECTS {
            if next == 0 {
                return Some(true);
            }
            let entry = copy(memory, next, size_at as u64 + 8).filter(|_| next != passed);
            let Some(entry) = entry.filter(|_| number(&descriptor, 0, 4) == 1) else {
                break;
            };
            let (address, size) = (number(&entry, 2 * word, word), number(&entry, size_at, 8));
            files.push((count, Extent { address, size }));
            // A circle comes back to one of these.
            if count.is_power_of_two() {
                passed = next;
            }
            next = number(&entry, 0, word);
        }
        Some(false)
    }
}

impl State {
    fn find_lists(&mut self, mappings: &Mappings, memory: Option<&dyn Memory>) {
        let starts: Vec<_> = mappings.code_files().collect();
        let mut modules = Some(hash_of(&starts));
        if self.modules == modules {
            return;
        }
        self.lists.clear();
        for (start, _) in starts {
            let module = mappings.module_mapped_at(start, memory);
            match module.and_then(List::of) {
                Ok(new) if self.lists.iter().all(|it| it.descriptor != new.descriptor) => {
                    self.lists.push(new)
                }
                Err(Fault::Exhausted) => modules = None,
                _ => {}
            }
        }
        self.modules = modules;
    }

    /// The files are read, and not the modules' memory, since another thread may unload any of them.
    fn find_own_lists(&mut self, address: u64) {
        let mut mappings = Mappings::new(Host::PROCESSOR, Root::default());
        if mappings.add_listed(&read_own_maps()).is_ok() && mappings.may_run(address) {
            self.find_lists(&mappings, None);
        }
    }

    /// Returns how many objects there are, and whether they have changed.
    fn read_lists(&mut self, memory: &dyn Memory, address: u64) -> (usize, bool) {
        let (mut files, mut is_whole) = (Vec::new(), true);
        let outcomes = self.lists.iter().map(|list| list.read(memory, &mut files));
        // A process that has ended keeps its objects.
        let reached = outcomes.flatten().inspect(|it| is_whole &= it).count();
        if reached == 0 {
            return (0, false);
        }
        let asked_for = place_of(&self.by_code, address).map(|it| it.identity.file);
        let (mut by_file, mut has_news) = (Places::new(), false);
        for &(position, file) in &files {
            let known = place_of(&self.by_file, file.address).filter(|it| it.identity.file == file);
            let identity = match known {
                Some(known) if position >= COMPARED && asked_for != Some(file) => {
                    Some(known.identity)
                }
                _ => Identity::of(memory, file),
            };
            let object = identity.map(|identity| {
                let known = known.filter(|known| known.identity == identity).cloned();
                has_news |= known.is_none();
                known.unwrap_or_else(|| Arc::new(Object::read(memory, identity)))
            });
            is_whole &= object.as_ref().is_some_and(|it| it.code.is_some());
            by_file.extend(object.map(|object| (file, object)));
        }
        self.problem = (!is_whole).then_some(DAMAGED);
        has_news |= by_file.len() != self.by_file.len();
        if has_news {
            let mut by_code = Places::new();
            for (_, object) in &by_file {
                by_code.extend(object.code.iter().flatten().map(|&it| (it, object.clone())));
            }
            (self.by_file, self.by_code) = (sorted(by_file), sorted(by_code));
        }
        (files.len(), has_news && is_whole)
    }
}

impl Objects {
    pub(super) const fn new() -> Self {
        Self {
            state: Renewed::new(),
            paces: [const { Pace::brisk() }; _],
            survey: Pace::slow(),
            loaded: HashTrie::new(),
        }
    }

    pub(super) fn doubt(&self) {
        (self.paces.iter().chain([&self.survey])).for_each(Pace::allow_one);
    }

    /// Looks for news if it is time to. Returns whether a lookup should be made again.
    fn check(&self, subject: Subject, address: u64, is_hit: bool) -> bool {
        let pace = &self.paces[usize::from(is_hit)];
        let has_no_memory = subject.0.is_some_and(|target| target.memory.is_none());
        if has_no_memory && subject.generated().files.live_pid().is_none() {
            return false;
        }
        if !pace.allows() {
            return !is_hit && self.state.await_news();
        }
        self.state.renew(&mut |state| {
            match subject.0 {
                Some(target) => state.find_lists(target.mappings, target.memory),
                None if !is_hit && self.survey.allows() => state.find_own_lists(address),
                None => {}
            }
            if state.lists.is_empty() {
                *state = State {
                    modules: state.modules,
                    ..State::default()
                };
                return;
            }
            let outcome = with_memory(subject, &mut |memory| {
                let (count, has_news) = state.read_lists(memory, address);
                pace.charge(count / ENTRIES_PER_PAUSE);
                if has_news {
                    pace.refund();
                }
            });
            if outcome.is_err() {
                state.problem = Some(UNREADABLE);
            }
        });
        true
    }

    /// The object with code at `address`, or else the problem that may be to blame. Unless it
    /// `may_read`, this has only what has been read.
    pub(super) fn find(
        &self,
        subject: Subject,
        address: u64,
        may_read: bool,
    ) -> Result<&Loaded, Option<&'static CStr>> {
        let look = || {
            let found = self.state.read(|state| {
                let object = place_of(&state.by_code, address);
                Some(object.map(|it| it.identity).ok_or(state.problem))
            });
            found.unwrap_or(Err(None))
        };
        let mut found = look();
        if may_read && self.check(subject, address, found.is_ok()) {
            found = look();
        }
        let identity = found?;
        let (all, hash) = (&self.loaded, identity.hash);
        let add = || all.insert(hash, (identity, Lazy::default()), |a, b| a.0 == b.0);
        let slot = all.find(hash, |known| known.0 == identity);
        if !may_read {
            return slot.and_then(|(_, loaded)| loaded.peek()).ok_or(None);
        }
        let loaded = slot.or_else(add).ok_or(None)?.1.get(|| {
            let root = subject.0.map(|target| target.mappings.root().clone());
            let (root, mut loaded) = (root.unwrap_or_default(), Err(Fault::Missing));
            with_memory(subject, &mut |it| {
                loaded = Loaded::read(it, identity, &root)
            })?;
            loaded
        });
        loaded.map_err(|fault| match fault {
            Fault::Corrupt => Some(DAMAGED),
            _ => Some(UNREADABLE),
        })
    }
}
