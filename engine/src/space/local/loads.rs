//! Which file is behind each module that `dlopen` brought, now and when a trace was taken.
//!
//! A signal handler uses these records without holding anything, so they last as long as the
//! process. There is one for each distinct file, name and address, however often it is loaded.

use super::image::Loaded;
use super::startup;
use crate::elf::Extent;
use crate::space::{KeyRange, Module};
use crate::sys::{HashTrie, hash_of, probe};
use core::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use core::sync::atomic::{AtomicPtr, AtomicUsize};

/// How much of a module's identity a caller depends on.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Certainty {
    Layout,
    File,
}

/// A file at an address.
pub struct Load {
    module: Module,
    /// The module as it can be read when the loader has let go of it.
    unloaded: Module,
    id: LoadId,
    span: Extent,
    /// Of the first code segment. Few modules have another.
    keys: KeyRange,
    /// That of the latest time when the loader put the file here, or 0 if it gives none.
    serial: AtomicUsize,
    /// See [`Loaded::glance`].
    glance: u64,
}

/// Names a [`Load`] in a stored frame. Any number is safe to ask for, and 0 names none.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub struct LoadId(pub u64);

impl LoadId {
    pub const BITS: u32 = 48;
}

static LOADS: HashTrie<Load, 64> = HashTrie::new();
/// The load that was last seen at each first page. It is checked at every use.
static LATEST: HashTrie<(u64, AtomicPtr<Load>), 256> = HashTrie::new();
/// The last few loads by their serial numbers, which spares most traces the trie.
static NEWEST: [AtomicPtr<Load>; 64] = [const { AtomicPtr::new(core::ptr::null_mut()) }; _];

/// All loads so far lie from the first address up to the second.
#[unsafe(link_section = ".data.outwards_trace")]
static BOUNDS: [AtomicUsize; 2] = [AtomicUsize::new(usize::MAX), AtomicUsize::new(0)];

fn place(module: &Module) -> (usize, u64) {
    (module.origin().id(), module.bias())
}

impl Load {
    /// A quick guess. The loader puts them side by side, apart from the modules of the start.
    #[inline]
    pub fn may_be_at(address: u64) -> bool {
        (BOUNDS[0].load(Relaxed)..BOUNDS[1].load(Relaxed)).contains(&(address as usize))
    }

    /// The record of `loaded`. Once a module has been seen, this makes no system call, unless the
    /// loader gives no serial number and the file has no build id.
    #[inline]
    pub fn of(loaded: &Loaded, certainty: Certainty) -> Option<&'static Self> {
        Self::known(loaded, certainty).or_else(|| Self::identify(loaded, certainty))
    }

    /// Like [`Load::of`], if `loaded` is plainly what was last seen at its address.
    #[inline(always)]
    pub fn known(loaded: &Loaded, certainty: Certainty) -> Option<&'static Self> {
        if let Some(serial) = loaded.serial.map(usize::from)
            // SAFETY: the pointer is null, or to an item of `LOADS`.
            && let Some(load) = unsafe { NEWEST[serial % NEWEST.len()].load(Acquire).as_ref() }
            && load.serial.load(Relaxed) == serial
        {
            return Some(load);
        }
        let (_, latest) =
            LATEST.find(hash_of(loaded.start), |(start, _)| *start == loaded.start)?;
        // SAFETY: the pointer is always to an item of `LOADS`.
        let latest = unsafe { &*latest.load(Acquire) };
        let is_it = match loaded.serial {
            Some(serial) => latest.serial.load(Relaxed) == serial.get(),
            None => latest.looks_like(loaded, certainty),
        };
        is_it.then_some(latest)
    }

    #[inline(never)]
    fn looks_like(&self, loaded: &Loaded, certainty: Certainty) -> bool {
        let module = &self.module;
        module.bias() == loaded.bias
            && loaded.glance(module.layout()) == Some(self.glance)
            && (certainty == Certainty::Layout
                || module.build_id().is_some() && module.path() == loaded.path())
    }

    #[cold]
    #[inline(never)]
    fn identify(loaded: &Loaded, certainty: Certainty) -> Option<&'static Self> {
        // The loader also counts the gaps in a start-up module as its own.
        if startup::module(loaded.start).is_some() {
            return None;
        }
        // Only a trace, which has a frame in the module, knows that its file is still whole.
        if certainty == Certainty::File && probe::is_page_gone(loaded.start) {
            return None;
        }
        let module = loaded.module()?;
        let id = hash_of((place(&module), module.path(), module.build_id()));
        let id = LoadId(id >> (u64::BITS - LoadId::BITS) | 1);
        let load = LOADS.find(id.0, |load| load.is_of(&module));
        let load = load.or_else(|| {
            let load = Self {
                id,
                span: module.span(),
                keys: KeyRange::of_code_in(&module, module.span()).unwrap_or(KeyRange::NONE),
                serial: AtomicUsize::new(0),
                glance: loaded.glance(module.layout()).unwrap_or(0),
                unloaded: module.placed_at(module.bias()),
                module: module.clone(),
            };
            LOADS.insert(id.0, load, |a, b| a.is_of(&b.module))
        })?;
        BOUNDS[0].fetch_min(load.span.address as usize, Relaxed);
        BOUNDS[1].fetch_max(load.span.end() as usize, Relaxed);
        (load.serial).store(loaded.serial.map_or(0, usize::from), Relaxed);
        let (hash, pointer) = (hash_of(loaded.start), core::ptr::from_ref(load).cast_mut());
        let latest = LATEST.find(hash, |(start, _)| *start == loaded.start);
        let add = || LATEST.insert(hash, (loaded.start, pointer.into()), |a, b| a.0 == b.0);
        if let Some((_, latest)) = latest.or_else(add) {
            latest.store(pointer, Release);
        }
        if let Some(serial) = loaded.serial {
            NEWEST[serial.get() % NEWEST.len()].store(pointer, Release);
        }
        Some(load)
    }

    /// The load with this id that had `address`.
    pub fn with_id(id: LoadId, address: u64) -> Option<&'static Self> {
        LOADS.find(id.0, |load| load.module.owns(address))
    }

    #[inline]
    pub fn id(&self) -> LoadId {
        self.id
    }

    #[inline]
    pub fn module(&self) -> &Module {
        &self.module
    }

    #[inline]
    pub fn span(&self) -> Extent {
        self.span
    }

    pub fn is_of(&self, module: &Module) -> bool {
        place(&self.module) == place(module)
    }

    /// Itself, if it was recognised by a serial number, which leaves no doubt about the file.
    #[inline]
    pub fn if_numbered(&self) -> Option<&Self> {
        (self.serial.load(Relaxed) != 0).then_some(self)
    }

    pub fn unloaded(&self) -> &Module {
        &self.unloaded
    }

    /// Whether an earlier walk's rules hold for the module that is here now.
    #[inline]
    fn is_certain(&self) -> bool {
        self.if_numbered().is_some() || self.module.build_id().is_some()
    }

    /// The keys around `address`, if its rules may be cached.
    #[inline]
    pub fn keys(&self, address: u64) -> Option<KeyRange> {
        let first = self.keys.contains(address).then_some(self.keys);
        (first.or_else(|| KeyRange::of_segment(&self.module, address)))
            .filter(|_| self.is_certain())
    }
}
