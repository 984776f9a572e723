//! The steps of an exception through this thread's frames.
//!
//! A throw goes on running in the frames that it passes, so it needs every preserved register, and
//! follows only the tables that libgcc would: no rule is inferred, corrected or checked.

mod entries;
mod site;

pub use entries::FindEntry;

use super::dwarf::vector_length;
use super::general::{self, Need};
use super::rule::{Kind, Rule, Source};
use super::{Frame, Position, procedure, sources};
use crate::arch::host::{self, Caller};
use crate::arch::{Arch, Host, Registers, host_address_mask, slots_in};
use crate::elf::frames::Bases;
use crate::space::{KeyRange, Local, Space, local};
use crate::sys::keyed::KeyedTable;
use site::Site;

static SITES: KeyedTable<{ site::WORDS }> = KeyedTable::new();

pub(super) fn flush() {
    SITES.clear();
}

/// What a frame's table says for its language's runtime. What it lacks is 0.
#[derive(Clone, Copy, Default)]
pub struct Handling {
    pub start: u64,
    pub lsda: u64,
    pub personality: u64,
}

/// An exception's place on the stack.
#[derive(Clone, Copy)]
pub struct Place {
    pub registers: Registers<Host>,
    /// Whether a signal has interrupted the frame.
    is_exact: bool,
    /// The steps so far.
    depth: u64,
}

/// An exception's way out through the frames.
pub struct Flight {
    pub place: Place,
    site: Site,
    /// Those of the last modules from `dlopen` that it has entered. They stay, since they have live frames.
    keys: [KeyRange; 2],
    find_entry: FindEntry,
}

impl Flight {
    /// Starts in the function that called the library. `floats` are its [`Arch::PRESERVED_FLOATS`].
    #[inline(always)]
    pub fn new(caller: &Caller, floats: &[u64], find_entry: FindEntry) -> Self {
        let mut registers = Registers::UNKNOWN;
        for (slot, &value) in host::CALLER_SLOTS.into_iter().zip(caller.saved()) {
            *registers.raw_mut(slot) = value as u64;
        }
        for (slot, &value) in slots_in(Host::PRESERVED_FLOATS).zip(floats) {
            *registers.raw_mut(slot) = value;
        }
        *registers.raw_mut(Host::SP) = caller.sp();
        *registers.raw_mut(site::RETURN) = caller.ip();
        *registers.raw_mut(Host::IP) = caller.ip();
        registers.presume(site::SAVED_MASK | 1 << Host::SP | 1 << Host::IP);
        Self {
            place: Place {
                registers,
                is_exact: false,
                depth: 0,
            },
            site: Site::UNUSUAL,
            keys: [KeyRange::PERMANENT; _],
            find_entry,
        }
    }

    #[inline(always)]
    pub fn position(&self) -> Position {
        let [ip, sp, fp] =
            [Host::IP, Host::SP, Host::FP].map(|slot| self.place.registers.raw(slot));
        Position {
            ip,
            sp,
            fp,
            is_exact: self.place.is_exact,
        }
    }

    /// Looks the frame up, for this and for [`Self::step`]. `None` at the end of the stack.
    #[inline(always)]
    pub fn describe(&mut self) -> Option<Handling> {
        let here = self.position();
        // An interrupted frame is rare, and its key has a bit that would lengthen each step's chain.
        let ([last, earlier], call) = (&self.keys, here.ip.wrapping_sub(1));
        let key = match last.within(call) {
            Some(key) => key,
            None => earlier.guess(call),
        };
        if !here.is_exact && (SITES.load(key.0, self.site.words()) || self.enter_module(call)) {
            // SAFETY: the site is that of a live frame.
            return Some(unsafe { self.site.handling(here.ip) });
        }
        self.describe_anew()
    }

    /// Returns whether the frame is in a module from `dlopen`, and its site is now loaded.
    #[inline(never)]
    fn enter_module(&mut self, call: u64) -> bool {
        local::known_keys(call).is_some_and(|keys| {
            self.keys = [keys.or_permanent(), self.keys[0]];
            SITES.load(keys.guess(call).0, self.site.words())
        })
    }

    #[cold]
    #[inline(never)]
    fn describe_anew(&mut self) -> Option<Handling> {
        let here = Some(self.position()).filter(|here| here.ip != 0)?;
        let key = general::key_at(&mut Local::new(), here);
        if key.is_some_and(|key| SITES.load(key.0, self.site.words())) {
            // SAFETY: as above.
            return Some(unsafe { self.site.handling(here.ip) });
        }
        let rule = &mut Rule::blank();
        let entry = self.work_out(rule)?;
        let site = Site::new(rule, here.ip, &entry);
        self.site = site.unwrap_or(Site::UNUSUAL);
        if let Some(key) = key.filter(|_| site.is_some() && entry.is_lasting) {
            SITES.store(key.0, self.site.words());
        }
        // SAFETY: the frame is live, so its table's pointers hold.
        Some(unsafe { entry.handling() })
    }

    #[cold]
    fn work_out(&mut self, rule: &mut Rule) -> Option<entries::Entry> {
        let (here, space) = (self.position(), &mut Local::without_budget());
        let own = entries::own(space, here.instruction(), rule);
        // Many trampolines have no table, or half of one.
        if (own.is_none() || rule.head.kind == Kind::Signal)
            && let Some(frame) = sources::signal_frame::<Host>(space, here.ip, here.is_exact)
        {
            rule.describe_signal_frame::<Host>(frame);
            return Some(own.unwrap_or(entries::Entry::bare(here.ip)));
        }
        own.or_else(|| entries::other(self.find_entry, here.instruction(), rule))
    }

    /// Goes to the caller of the frame that was last described. Beyond the outermost, the address is 0.
    ///
    /// # Safety
    /// The frame must be live, and its table true.
    #[inline(always)]
    pub unsafe fn step(&mut self) -> Option<()> {
        self.place.depth += 1;
        // SAFETY: the caller's promise.
        let Some(saved) = (unsafe { self.site.unwind(&mut self.place.registers) }) else {
            return self.step_by_whole_rule();
        };
        *self.place.registers.raw_mut(Host::IP) = saved & host_address_mask();
        self.place.is_exact = false;
        Some(())
    }

    #[cold]
    #[inline(never)]
    fn step_by_whole_rule(&mut self) -> Option<()> {
        let (here, rule) = (self.position(), &mut Rule::blank());
        self.work_out(rule)?;
        if rule.head.kind == Kind::Outermost {
            let cfa = procedure::cfa_by::<Host>(rule, here);
            self.place.registers.set(Host::SP, cfa.or(Some(here.sp)));
            self.place.registers.set(Host::IP, Some(0));
            self.place.is_exact = false;
            return Some(());
        }
        let frame = Frame::new(self.place.registers, self.place.is_exact);
        let mut caller = frame;
        let space = &mut Local::without_budget();
        space.enter_stack(here.sp);
        vector_length::unwind(&frame, rule, space, &mut caller, Need::Registers).ok()?;
        (self.place.registers, self.place.is_exact) = (caller.registers, caller.is_exact);
        if rule.head.source == Source::SignalTrampoline {
            // SAFETY: the kernel has built the frame.
            let floats = unsafe { host::interrupted_floats(here.sp) };
            for (slot, value) in slots_in(Host::PRESERVED_FLOATS).zip(floats) {
                self.place.registers.set(slot, Some(value));
            }
        }
        // A register that a table calls lost may have any value.
        self.place.registers.presume(site::SAVED_MASK);
        Some(())
    }

    #[cold]
    fn arguments_size(&mut self) -> u32 {
        let rule = &mut Rule::blank();
        self.work_out(rule).map_or(0, |_| rule.head.arguments_size)
    }

    /// What the frame's text-relative and data-relative pointers count from.
    pub fn bases(&mut self) -> Bases {
        (self.work_out(&mut Rule::blank())).map_or(Bases::NONE, |entry| entry.bases)
    }

    /// Goes on at `address` in the frame that was last described. `shadow_stack` is that stack's top in
    /// the first frame, or 0.
    ///
    /// # Safety
    /// The frame must be live and have a landing pad there, and those inside it nothing to drop.
    #[inline(always)]
    pub unsafe fn land(&mut self, address: u64, shadow_stack: u64) -> ! {
        let size = self.site.arguments_size();
        *self.place.registers.raw_mut(Host::SP) +=
            u64::from(size.unwrap_or_else(|| self.arguments_size()));
        *self.place.registers.raw_mut(Host::IP) = address;
        // That stack has a word for each call, and for each signal.
        let top = (shadow_stack != 0).then(|| shadow_stack + 8 * self.place.depth);
        // SAFETY: the caller's promise.
        unsafe { host::land(&mut self.place.registers, top) }
    }
}
