//! This process.

mod generation;
mod image;
mod late;
mod link_map;
mod loads;
mod protection;
mod saved;
mod serial;
mod snapshot;
mod spans;
mod startup;

#[cfg(any(target_arch = "x86_64", target_arch = "aarch64"))]
pub use late::eh_frame_header;
pub use loads::LoadId;
pub use saved::module_of_frame;
pub use snapshot::take as loaded_modules;
pub use startup::{finish_set_up, modules as startup_modules, refresh, set_up};

use super::{
    Budget, CopiedFde, FrameSegment, Key, KeyRange, Module, Protection, Space, Window, generated,
};
use crate::sys::probe::{self, PAGE};
use crate::sys::thread::ThreadState;
use alloc::sync::Arc;
use loads::{Certainty, Load};
use saved::EnteredModules;

/// The module that owns `address` now. Its names last as long as the process.
#[inline]
pub fn module(address: u64) -> Option<&'static Module> {
    set_up();
    startup::module(address).or_else(|| late::load(address, Certainty::File).map(Load::module))
}

/// Like [`module`], as [`Space::loaded_module`] is like [`Space::module`].
#[inline]
pub fn loaded_module(address: u64) -> Option<&'static Module> {
    set_up();
    startup::module(address).or_else(|| late::load(address, Certainty::Layout).map(Load::module))
}

/// The keys around `address`, if it is in a module from `dlopen` that has been entered before.
#[cfg(any(target_arch = "x86_64", target_arch = "aarch64"))]
#[inline(always)]
pub fn known_keys(address: u64) -> Option<KeyRange> {
    late::known_load(address, Certainty::Layout)?.keys(address)
}

/// This process, as one walk sees it.
#[derive(Clone, Copy)]
pub struct Local {
    /// Memory that was last found readable, within the bounds.
    readable: (u64, u64),
    /// The pages that were last probed. A walk may go to and fro between them and a known stack.
    probed: (u64, u64),
    /// No stack or data is read outside these.
    bounds: (u64, u64),
    /// The two pages of code that were last found readable.
    code_pages: [u64; 2],
    keys: KeyRange,
    entered: EnteredModules,
    budget: Budget,
    may_allocate: bool,
    has_asked_for_signal_stack: bool,
}

impl Local {
    #[inline]
    pub fn new() -> Self {
        Self::within(0, u64::MAX)
    }

    /// A view for a walk that takes as long as its frames need.
    pub(crate) fn without_budget() -> Self {
        Self {
            budget: Budget::UNLIMITED,
            ..Self::new()
        }
    }

    /// See [`Space::may_allocate`].
    #[inline]
    pub(crate) fn allocating_if(self, may_allocate: bool) -> Self {
        Self {
            may_allocate,
            ..self
        }
    }

    /// A view that reads no stack or data outside the addresses from `start` up to `end`.
    #[inline]
    pub(crate) fn within(start: u64, end: u64) -> Self {
        set_up();
        Self {
            readable: (0, 0),
            probed: (0, 0),
            bounds: (start, end),
            code_pages: [u64::MAX; _],
            keys: KeyRange::PERMANENT,
            entered: EnteredModules::NONE,
            budget: Budget::TRACE,
            may_allocate: true,
            has_asked_for_signal_stack: false,
        }
    }

    /// Gives what the frames of this walk need for [`module_of_frame`], unless none needs anything.
    #[inline]
    pub(crate) fn load_ids(&self) -> Option<impl FnMut(u64) -> LoadId + use<>> {
        self.entered.ids()
    }

    #[inline]
    fn enter(&mut self, load: &'static Load, address: u64) -> Option<Key> {
        self.entered.add(load);
        self.keys = load.keys(address)?.or_permanent();
        Some(self.keys.guess(address))
    }

    #[inline]
    fn last_window(&self) -> Window<'_> {
        // SAFETY: `readable` is a live stack, or pages that this walk probed.
        unsafe { Window::new(self.readable.0..self.readable.1, 0) }
    }

    #[inline]
    fn trust(&mut self, start: u64, end: u64) {
        self.readable = (start.max(self.bounds.0), end.min(self.bounds.1));
    }

    /// Makes `readable` hold the bytes from `start` up to `end`, if they can be read.
    #[cold]
    fn check(&mut self, start: u64, end: u64) -> bool {
        if start < self.bounds.0 || end > self.bounds.1 || end > u64::MAX - PAGE {
            return false;
        }
        if let Some(stack) = ThreadState::current()
            .known_stack(start)
            .filter(|stack| end <= stack.end)
        {
            self.trust(stack.start, stack.end);
            return true;
        }
        let (known_start, known_end) = self.probed;
        let continues = (known_start..=known_end).contains(&probe::page_start(start));
        let (first, checked) = if continues {
            self.probed
        } else {
            (probe::page_start(start), probe::page_start(start))
        };
        if probe::first_gap(checked, end).is_some() {
            return false;
        }
        self.probed = (first, checked.max(end.next_multiple_of(PAGE)));
        if continues && self.has_asked_for_signal_stack {
            ThreadState::current().learn_own_stack(start, self.probed.0..self.probed.1);
        }
        self.trust(self.probed.0, self.probed.1);
        true
    }

    fn is_code_readable(&mut self, page: u64) -> bool {
        if self.code_pages.contains(&page) {
            return true;
        }
        // Where the probe does not work, a module's constant pages are taken to be as it was loaded.
        let is_constant = |module: Module| {
            let segment = module.layout().segment_at(module.link_address(page));
            segment.is_some_and(|segment| segment.readable && !segment.writable)
        };
        let is_readable = probe::is_page_readable(page)
            || self.loaded_module(page).is_some_and(is_constant) && !probe::is_page_gone(page);
        if is_readable {
            self.code_pages = [page, self.code_pages[0]];
        }
        is_readable
    }

    #[inline(never)]
    fn find_key(&mut self, address: u64) -> Option<Key> {
        if let Some(function) = generated::function(address) {
            return function.key(address);
        }
        if startup::code_at(address).is_some() {
            return Key::of_permanent(address);
        }
        self.enter(late::load(address, Certainty::Layout)?, address)
    }

    #[cold]
    fn find_stack(&mut self, sp: u64) {
        let thread = ThreadState::current();
        if !core::mem::replace(&mut self.has_asked_for_signal_stack, true) {
            thread.learn_signal_stack();
        }
        if thread.known_stack(sp).is_none() {
            thread.learn_own_stack(sp, self.probed.0..self.probed.1);
        }
        self.check(sp, sp.saturating_add(1));
    }
}

impl Space for Local {
    #[inline]
    fn read(&mut self, address: u64, into: &mut [u8]) -> bool {
        let length = into.len() as u64;
        let is_readable = self.last_window().holds(address, length)
            || self.check(address, address.saturating_add(length));
        if is_readable {
            // SAFETY: the bytes were found readable.
            unsafe { probe::copy(address, into) };
        }
        is_readable
    }

    fn read_code(&mut self, address: u64, into: &mut [u8]) -> usize {
        let end = address.saturating_add(into.len() as u64);
        let mut pages = (probe::page_start(address)..end).step_by(PAGE as usize);
        let gap = pages.find(|&page| !self.is_code_readable(page));
        let count = gap.unwrap_or(end).saturating_sub(address) as usize;
        // SAFETY: the bytes were found readable.
        unsafe { probe::copy(address, &mut into[..count]) };
        count
    }

    fn protection(&mut self, address: u64) -> Protection {
        let is_readable = self.is_code_readable(probe::page_start(address));
        protection::at(address, is_readable, &mut self.budget)
    }

    fn may_allocate(&self) -> bool {
        self.may_allocate
    }

    #[inline]
    fn budget(&self) -> Budget {
        self.budget
    }

    #[inline]
    fn spend(&mut self, units: u32) {
        self.budget.spend(units);
    }

    #[inline]
    fn module(&mut self, address: u64) -> Option<Module> {
        module(address).cloned()
    }

    fn loaded_module(&mut self, address: u64) -> Option<Module> {
        loaded_module(address).cloned()
    }

    fn permanent_tables(&self, address: u64) -> Option<&'static FrameSegment<'static>> {
        startup::code_at(address)?.tables.as_ref()
    }

    fn copied_fde(&mut self, address: u64) -> Option<Arc<CopiedFde>> {
        generated::function(address).map(|function| function.fde)
    }

    fn published_fde(&mut self, address: u64) -> Option<Arc<CopiedFde>> {
        let may_read = !self.budget.is_limited();
        (loaded_module(address).is_none())
            .then(|| generated::Subject::THIS.published_fde(address, may_read))?
    }

    #[inline]
    fn key(&mut self, address: u64) -> Option<Key> {
        if let Some(key) = self.keys.within(address) {
            return Some(key);
        }
        let is_late = Load::may_be_at(address);
        let known = is_late.then(|| late::known_load(address, Certainty::Layout));
        (known.flatten().and_then(|load| self.enter(load, address)))
            .or_else(|| self.find_key(address))
    }

    #[inline]
    fn checked_keys(&self) -> KeyRange {
        self.keys.or_permanent()
    }

    #[inline]
    fn address_mask(&self) -> u64 {
        crate::arch::host_address_mask()
    }

    fn may_share_stack(&self, sp: u64, address: u64) -> bool {
        ThreadState::current()
            .known_stack(sp)
            .is_some_and(|stack| stack.contains(&address))
    }

    #[inline]
    fn enter_stack(&mut self, sp: u64) {
        if !self.last_window().holds(sp, 1) {
            match ThreadState::current().known_stack(sp) {
                Some(stack) => self.trust(stack.start, stack.end),
                None => self.find_stack(sp),
            }
        }
    }

    #[inline]
    fn window(&self, _sp: u64) -> Window<'_> {
        self.last_window()
    }
}
