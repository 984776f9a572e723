//! Another process that runs on this machine.

use super::code::Code;
use super::mappings::Resolved;
use super::{Bytes, Mappings, Memory, Root, proc};
use crate::arch::{Arch, Host};
use crate::space::{Key, KeyRange, Module, Protection, Space, Window};
use crate::sys::ptrace;
use crate::sys::syscall::Errno;
use alloc::vec::Vec;
use arrayvec::ArrayVec;
use libc::pid_t;

/// A page or a part of one on every processor, so a block can be read whole or not at all.
const BLOCK: usize = 4096;
const BLOCK_COUNT: usize = 8;

/// A live process, known by any of its threads. What may have changed while it ran is checked
/// again after each [`Process::has_run`]; its images, rules and symbols stay.
pub struct Process {
    pid: pid_t,
    /// Through `pid`, or through another thread if that one has exited.
    memory: ProcessMemory,
    mappings: Mappings,
    /// The text that `mappings` was made from.
    maps: Vec<u8>,
    freshness: Freshness,
    /// The ids of files, and the biases, that have been found in place since the process last ran.
    confirmed: ArrayVec<(usize, u64), 16>,
    code: Code,
    blocks: Vec<Block>,
}

/// What has been done since the process last ran.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Freshness {
    Nothing,
    /// The maps were read, and their text was as before.
    Compared,
    /// The mappings were made anew.
    Rebuilt,
}

struct Block {
    address: Option<u64>,
    bytes: [u8; BLOCK],
}

pub struct ProcessMemory(pub pid_t);

impl Memory for ProcessMemory {
    fn read(&self, address: u64, into: &mut [u8]) -> usize {
        match ptrace::read_memory(self.0, address, into) {
            Ok(count) => count,
            Err(Errno(libc::EFAULT | libc::ESRCH)) => 0,
            Err(_) => self.peek(address, into),
        }
    }

    fn pid(&self) -> Option<pid_t> {
        Some(self.0)
    }
}

impl ProcessMemory {
    fn peek(&self, address: u64, into: &mut [u8]) -> usize {
        let mut count = 0;
        while count < into.len() {
            let next = address.wrapping_add(count as u64);
            let address = next & !(size_of::<usize>() as u64 - 1);
            let Ok(word) = ptrace::peek(self.0, address) else {
                break;
            };
            let bytes = &word[..];
            count += Bytes { address, bytes }.read(next, &mut into[count..]);
        }
        count
    }
}

impl Process {
    /// Does not touch the process yet. Walks are by the host's rules, unless
    /// [`Process::set_processor`] says otherwise.
    pub fn new(pid: pid_t, root: Root) -> Self {
        Self {
            pid,
            memory: ProcessMemory(pid),
            mappings: Mappings::new(Host::PROCESSOR, root),
            maps: Vec::new(),
            freshness: Freshness::Nothing,
            confirmed: ArrayVec::new(),
            code: Code::new(Host::PROCESSOR),
            blocks: Vec::new(),
        }
    }

    pub fn pid(&self) -> pid_t {
        self.pid
    }

    /// A main thread that has exited has no memory or mappings, though its process lives on.
    fn maps_of_live_thread(&mut self) -> Result<Vec<u8>, Errno> {
        let usual = proc::read_maps(self.memory.0);
        if usual.as_ref().is_ok_and(|maps| !maps.is_empty()) {
            return usual;
        }
        for thread in super::threads::threads(self.pid).unwrap_or_default() {
            if let Some(maps) = proc::read_maps(thread).ok().filter(|maps| !maps.is_empty()) {
                self.memory = ProcessMemory(thread);
                self.forget_memory();
                return Ok(maps);
            }
        }
        usual
    }

    /// For a 32-bit program under a 64-bit kernel.
    pub fn set_processor(&mut self, processor: crate::arch::Processor) {
        self.code = Code::new(processor);
    }

    /// Forgets the process's memory, and doubts its mappings. Call it at the start of each walk.
    pub fn has_run(&mut self) {
        self.freshness = Freshness::Nothing;
        self.confirmed.clear();
        self.forget_memory();
    }

    /// For a client that says itself when the mappings are to be read again.
    pub fn forget_memory(&mut self) {
        self.code = Code::new(self.code.processor);
        (self.blocks.iter_mut()).for_each(|block| block.address = None);
    }

    /// The process as it is during this stop.
    pub fn space(&mut self) -> Remote<'_> {
        self.code.doubt_files();
        Remote { process: self }
    }

    /// Each mapping as it is now, lowest first. This opens no file.
    pub fn mapped(&mut self) -> Result<impl Iterator<Item = super::Mapped<'_>>, Errno> {
        self.has_run();
        self.read_maps(true)?;
        let lines = self.maps.split(|&byte| byte == b'\n');
        Ok(lines.filter_map(proc::parse_mapping))
    }

    /// The module of the mapping around `address`, which need not lie in one of its segments.
    pub fn module_mapped_at(&mut self, address: u64) -> Option<Module> {
        self.with_place(address, |_, place| place.module.clone())
    }

    /// With `must_reopen`, files are looked at again even if the text is as it was.
    fn read_maps(&mut self, must_reopen: bool) -> Result<(), Errno> {
        self.freshness = Freshness::Compared;
        let maps = self.maps_of_live_thread().inspect_err(|&error| {
            if matches!(error, Errno(libc::ENOENT | libc::ESRCH)) {
                self.forget_mappings();
            }
        })?;
        if maps == self.maps && !must_reopen {
            return Ok(());
        }
        self.forget_mappings();
        self.mappings
            .add_listed(&maps)
            .map_err(|_| Errno(libc::ENOMEM))?;
        self.maps = maps;
        Ok(())
    }

    fn forget_mappings(&mut self) {
        self.freshness = Freshness::Rebuilt;
        self.maps.clear();
        self.code = Code::new(self.code.processor);
        self.mappings.clear();
    }

    /// Makes sure that the mappings are right about `address`. One small read shows that a module
    /// is still there, where reading the maps takes time in proportion to their number.
    fn confirm(&mut self, address: u64) {
        if self.freshness == Freshness::Rebuilt {
            return;
        }
        let _ = match self.mappings.module(address, Some(&self.memory)).cloned() {
            // A file can be overwritten and loaded again under its old inode.
            Some(module) if !self.is_in_place(&module) => self.read_maps(true),
            None if self.freshness == Freshness::Nothing => self.read_maps(false),
            _ => Ok(()),
        };
    }

    fn is_in_place(&mut self, module: &Module) -> bool {
        let placement = (module.origin().id(), module.bias());
        if self.confirmed.contains(&placement) {
            return true;
        }
        let (Some(extent), Some(id)) = (module.layout().build_id, module.build_id()) else {
            return false;
        };
        let mut found = [0; 64];
        let found = &mut found[..id.len().min(64)];
        let address = extent.address.wrapping_add(module.bias());
        let is_there = self.memory.read(address, found) == found.len() && id.starts_with(found);
        if is_there {
            let _ = self.confirmed.try_push(placement);
        }
        is_there
    }

    fn with_place<R>(
        &mut self,
        address: u64,
        look: impl FnOnce(&mut Code, &Resolved) -> Option<R>,
    ) -> Option<R> {
        self.confirm(address);
        let place = self.mappings.place(address, Some(&self.memory))?;
        look(&mut self.code, place)
    }

    fn block(&mut self, address: u64) -> Option<Bytes<'_>> {
        if self.blocks.is_empty() {
            self.blocks.try_reserve_exact(BLOCK_COUNT).ok()?;
            self.blocks.resize_with(BLOCK_COUNT, || Block {
                address: None,
                bytes: [0; _],
            });
        }
        let (number, address) = (address / BLOCK as u64, address & !(BLOCK as u64 - 1));
        let block = self.blocks.get_mut(number as usize % BLOCK_COUNT)?;
        if block.address != Some(address) {
            let is_read = self.memory.read(address, &mut block.bytes) == BLOCK;
            block.address = is_read.then_some(address);
        }
        self.held_block(address)
    }

    /// The block around `address`, if it has been read.
    fn held_block(&self, address: u64) -> Option<Bytes<'_>> {
        let number = address / BLOCK as u64;
        let block = self.blocks.get(number as usize % BLOCK_COUNT)?;
        Some(Bytes {
            address: block
                .address
                .filter(|start| start / BLOCK as u64 == number)?,
            bytes: &block.bytes,
        })
    }

    fn read_blocks(&mut self, address: u64, into: &mut [u8]) -> usize {
        let mut count = 0;
        while count < into.len()
            && let Some(next) = address.checked_add(count as u64)
            && let Some(block) = self.block(next)
        {
            count += block.read(next, &mut into[count..]);
        }
        count
    }
}

/// A live process, as the walks of one stop see it. Making one costs nothing.
pub struct Remote<'a> {
    process: &'a mut Process,
}

impl<'a> Remote<'a> {
    /// Like [`Space::module`], but lends the module for as long as the process is borrowed.
    pub fn into_module(self, address: u64) -> Option<&'a Module> {
        let process = self.process;
        process.confirm(address);
        process.mappings.module(address, Some(&process.memory))
    }
}

impl Space for Remote<'_> {
    fn read(&mut self, address: u64, into: &mut [u8]) -> bool {
        self.process.read_blocks(address, into) == into.len()
    }

    /// The file comes first, because the process may have a debugger's breakpoints in it.
    fn read_code(&mut self, address: u64, into: &mut [u8]) -> usize {
        let process = &mut *self.process;
        let count =
            process.with_place(address, |code, place| Some(code.read(place, address, into)));
        match count {
            None | Some(0) => process.read_blocks(address, into),
            Some(count) => count,
        }
    }

    fn protection(&mut self, address: u64) -> Protection {
        let place = (self.process).with_place(address, |_, place| Some(place.executable));
        Protection::of(place.unwrap_or(Some(false)))
    }

    fn module(&mut self, address: u64) -> Option<Module> {
        let owner = |_: &mut Code, place: &Resolved| {
            place.module.clone().filter(|module| module.owns(address))
        };
        self.process.with_place(address, owner)
    }

    fn loaded_module(&mut self, address: u64) -> Option<Module> {
        (self.process).with_place(address, |code, place| code.module(place, address).cloned())
    }

    fn key(&mut self, address: u64) -> Option<Key> {
        (self.process).with_place(address, |code, place| code.key(place, address))
    }

    #[inline]
    fn checked_keys(&self) -> KeyRange {
        self.process.code.keys
    }

    fn address_mask(&self) -> u64 {
        crate::arch::host_address_mask()
    }

    fn enter_stack(&mut self, sp: u64) {
        self.process.block(sp);
    }

    fn window(&self, sp: u64) -> Window<'_> {
        let block = self.process.held_block(sp);
        block.map_or(Window::EMPTY, |block| {
            block.window(self.process.code.processor)
        })
    }
}
