//! A space whose modules are those of libdw's session. libdw finds their files, with the client's
//! callbacks, and the engine reads them.

use super::Record;
use crate::dwfl::elfutils::{Elf, Real, call};
use crate::dwfl::handle::Pointer;
use crate::dwfl::spaces::ClientMemory;
use core::ffi::{CStr, c_char, c_int};
use core::ptr::{null, null_mut};
use hashbrown::HashMap;
use outwards::internals::arch::Processor;
use outwards::internals::elf::Extent;
use outwards::internals::space::foreign::{Bytes, Mapped, Mappings, Memory, Snapshot};
use outwards::internals::space::{Key, KeyRange, MissingCode, Module, Protection, Space};
use rustc_hash::FxBuildHasher;

/// A `Dwfl_Module` of libdw.
#[derive(Clone, Copy)]
pub struct RealModule(Real);

impl RealModule {
    pub fn at(session: Real, address: u64) -> Option<Self> {
        let pointer = call!(session.copy, dwfl_addrmodule(session.pointer, address) -> Pointer)?;
        session.sibling(pointer).map(Self)
    }

    /// Its addresses, and the path of its file if libdw has found that on disk.
    fn info(&self) -> (Extent, Option<&CStr>) {
        let (Real { copy, pointer }, none) = (self.0, null_mut::<()>());
        let (mut address, mut end, mut path) = (0_u64, 0_u64, null::<c_char>());
        call!(copy, dwfl_module_info(
            pointer, none, &raw mut address, &raw mut end, none, none, &raw mut path, none
        ) -> *const c_char);
        let size = end.saturating_sub(address);
        // SAFETY: the path lasts as long as the module.
        let path = (!path.is_null()).then(|| unsafe { CStr::from_ptr(path) });
        (Extent { address, size }, path)
    }

    /// Its file and bias. This may call the client.
    pub fn elf(&self) -> Option<(Elf, u64)> {
        let (Real { copy, pointer }, mut bias) = (self.0, 0_u64);
        let elf = call!(copy, dwfl_module_getelf(pointer, &raw mut bias) -> Pointer)?;
        if elf.is_null() {
            self.0.forget_error();
        }
        Some((Elf(self.0.sibling(elf)?), bias))
    }

    fn build_id(&self) -> &[u8] {
        let (Real { copy, pointer }, mut start, mut address) = (self.0, null::<u8>(), 0_u64);
        match call!(copy, dwfl_module_build_id(pointer, &raw mut start, &raw mut address) -> c_int)
        {
            // SAFETY: the bytes last as long as the module.
            Some(size @ 1..) => unsafe { core::slice::from_raw_parts(start, size as usize) },
            _ => &[],
        }
    }
}

/// The modules that walks have come to.
pub struct Modules {
    mappings: Mappings,
    seen: HashMap<Pointer, Seen, FxBuildHasher>,
}

#[derive(Clone, Copy, Default)]
struct Seen {
    extent: Extent,
    /// Whether the mappings have it.
    is_mapped: bool,
}

impl Modules {
    fn add(&mut self, module: RealModule, file: Option<(Elf, u64)>) -> Option<Seen> {
        let (extent, _) = module.info();
        self.seen.try_reserve(1).ok()?;
        let is_apart = |it: Extent| it.end() <= extent.address || extent.end() <= it.address;
        self.seen.retain(|_, other| is_apart(other.extent));
        let is_mapped = file.is_some_and(|(elf, bias)| self.map(module, elf, bias).is_some());
        let seen = Seen { extent, is_mapped };
        self.seen.insert(module.0.pointer, seen);
        Some(seen)
    }

    /// Maps the whole file at once, as the loader begins by doing.
    fn map(&mut self, module: RealModule, elf: Elf, bias: u64) -> Option<()> {
        let first = elf.segments().next()?;
        let start = first.p_vaddr.wrapping_sub(first.p_offset);
        let ends = elf.segments().map(|it| it.p_vaddr.wrapping_add(it.p_memsz));
        let mut mapped = Mapped {
            extent: Extent {
                address: start.wrapping_add(bias),
                size: ends.max()?.wrapping_sub(start),
            },
            path: b"[memory]",
            build_id: module.build_id(),
            ..Mapped::default()
        };
        if let (_, Some(path)) = module.info() {
            mapped.path = path.to_bytes();
            self.mappings.replace(&mapped).ok()?;
            if self.mappings.fault(mapped.extent.address, None).is_none() {
                return Some(());
            }
        }
        // SAFETY: the mappings copy the bytes.
        mapped.contents = Some(unsafe { elf.bytes() }?);
        self.mappings.replace(&mapped).ok()
    }
}

/// Where the stack is read.
#[derive(Clone, Copy)]
pub enum Stack<'a> {
    Client(&'a ClientMemory),
    Core(&'a dyn Memory),
}

/// A client may report a module as late as the frame that needs it, so libdw is asked each time.
pub struct ReportedSpace<'a> {
    session: Real,
    record: &'a Record,
    processor: Processor,
    stack: Stack<'a>,
    sp: u64,
    last_seen: Seen,
    keys: KeyRange,
}

impl<'a> ReportedSpace<'a> {
    pub fn new(
        session: Real,
        record: &'a Record,
        processor: Processor,
        stack: Stack<'a>,
    ) -> Option<Self> {
        let mut modules = record.modules.try_borrow_mut().ok()?;
        if modules.is_none() {
            *modules = Some(Modules {
                mappings: Mappings::new(processor, record.inferior.root(false)?),
                seen: HashMap::default(),
            });
        }
        Some(Self {
            session,
            record,
            processor,
            stack,
            sp: 0,
            last_seen: Seen::default(),
            keys: KeyRange::NONE,
        })
    }

    /// Makes sure that the mappings have libdw's module at `address`. `None` if there is none.
    fn visit(&mut self, address: u64) -> Option<Seen> {
        if !self.last_seen.extent.contains(address) {
            let (module, modules) = (RealModule::at(self.session, address)?, &self.record.modules);
            let extent = Some(module.info().0).filter(|extent| extent.contains(address))?;
            let known = (modules
                .try_borrow()
                .ok()?
                .as_ref()?
                .seen
                .get(&module.0.pointer))
            .copied();
            self.last_seen = known.filter(|it| it.extent == extent).or_else(|| {
                let file = module.elf();
                modules.try_borrow_mut().ok()?.as_mut()?.add(module, file)
            })?;
        }
        Some(self.last_seen)
    }

    /// `look` must not call the client.
    fn view<R>(&self, look: impl FnOnce(&mut Snapshot) -> Option<R>) -> Option<R> {
        let modules = self.record.modules.try_borrow().ok()?;
        let mappings = &modules.as_ref()?.mappings;
        let memory = match self.stack {
            Stack::Core(memory) => Some(memory),
            Stack::Client(_) => None,
        };
        let stack = Bytes {
            address: self.sp,
            bytes: &[],
        };
        look(&mut Snapshot::new(mappings, self.processor, stack, memory))
    }

    fn in_module<R>(
        &mut self,
        address: u64,
        look: impl FnOnce(&mut Snapshot) -> Option<R>,
    ) -> Option<R> {
        self.visit(address).filter(|seen| seen.is_mapped)?;
        self.view(look)
    }
}

impl Space for ReportedSpace<'_> {
    fn read(&mut self, address: u64, into: &mut [u8]) -> bool {
        match self.stack {
            Stack::Client(memory) => memory.read(self.processor, address, into),
            Stack::Core(_) => self.view(|it| Some(it.read(address, into))) == Some(true),
        }
    }

    /// This may run on the side stack, so it keeps to the modules that have been visited.
    fn read_code(&mut self, address: u64, into: &mut [u8]) -> usize {
        (self.view(|it| Some(it.read_code(address, into)))).unwrap_or(0)
    }

    fn calls_client(&self) -> bool {
        true
    }

    fn hidden_code(&mut self, address: u64) -> Option<MissingCode> {
        match (self.visit(address), self.stack) {
            (Some(seen), _) if seen.is_mapped => self.view(|it| it.hidden_code(address)),
            (Some(_), _) => Some(MissingCode::Lost),
            (None, Stack::Core(memory)) if !memory.lacks(address) => None,
            (None, _) => Some(MissingCode::Generated),
        }
    }

    fn protection(&mut self, address: u64) -> Protection {
        match self.stack {
            Stack::Core(memory) if memory.bytes_around(address).is_none() => {
                Protection::NotExecutable
            }
            _ => Protection::Unknown,
        }
    }

    fn module(&mut self, address: u64) -> Option<Module> {
        self.in_module(address, |it| it.module(address))
    }

    fn loaded_module(&mut self, address: u64) -> Option<Module> {
        self.in_module(address, |it| it.loaded_module(address))
    }

    fn key(&mut self, address: u64) -> Option<Key> {
        let (key, keys) =
            self.in_module(address, |it| Some((it.key(address)?, it.checked_keys())))?;
        self.keys = keys;
        Some(key)
    }

    fn checked_keys(&self) -> KeyRange {
        self.keys
    }

    fn address_mask(&self) -> u64 {
        let given = self.record.inferior.address_mask();
        (given.or_else(|| self.view(|it| Some(it.address_mask())))).unwrap_or(u64::MAX)
    }

    fn enter_stack(&mut self, sp: u64) {
        self.sp = sp;
    }
}
