//! The function that each call of an accessor was last passed on to.
//!
//! A throw makes some twenty such calls for each frame, so not even `_dl_find_object` is cheap
//! enough to notice an unload. An entry checks itself instead: the code around the call shows that
//! the client is the same, and a word of that client that it is still bound to the same unwinder.

use super::definitions::Name;
use core::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use core::sync::atomic::{AtomicUsize, fence};
use outwards::internals::sys::probe;

/// A C++ runtime and its unwinder have about twenty sites, and each plugin may bring its own.
const SLOTS: usize = 256;
/// How many slots, from the one that it hashes to, a site may take.
const WAYS: usize = 4;

static TABLE: [Slot; SLOTS + WAYS] = [const { Slot::new() }; _];

#[repr(align(64))]
struct Slot {
    /// Odd during a store.
    sequence: AtomicUsize,
    site: AtomicUsize,
    fingerprint: AtomicUsize,
    /// The address of a word, and the value that it has while the entry holds.
    witness: AtomicUsize,
    value: AtomicUsize,
    function: AtomicUsize,
}

impl Slot {
    const fn new() -> Self {
        // SAFETY: the fields are numbers.
        unsafe { core::mem::zeroed() }
    }

    #[inline(always)]
    fn function(&self, site: usize, name: Name) -> Option<usize> {
        let sequence = self.sequence.load(Acquire) & !1;
        if self.site.load(Relaxed) != site {
            return None;
        }
        let (expected, function) = (self.fingerprint.load(Relaxed), self.function.load(Relaxed));
        let (witness, value) = (self.witness.load(Relaxed), self.value.load(Relaxed));
        fence(Acquire);
        // SAFETY: the site is live and was readable. If the client is the same, so is the witness.
        let holds = self.sequence.load(Relaxed) == sequence
            && unsafe { fingerprint(site, name) == expected && read(witness) == value };
        holds.then_some(function)
    }
}

#[inline(always)]
fn ways(site: usize) -> &'static [Slot] {
    let first = ((site as u32).wrapping_mul(0x9e37_79b1) >> (32 - SLOTS.ilog2())) as usize;
    &TABLE[first..first + WAYS]
}

/// # Safety
/// The code before `site` must be readable.
#[inline(always)]
unsafe fn fingerprint(site: usize, name: Name) -> usize {
    let block = (site - 1) & !(size_of::<[usize; 2]>() - 1);
    // SAFETY: the block is aligned, and so lies in one page.
    let [low, high] = unsafe { (block as *const [usize; 2]).read() };
    (low ^ name as usize).wrapping_sub(high)
}

/// Where the call that returns to `site` goes, if its first slot says. Nearly all do.
#[inline(always)]
pub fn function_at_a_glance(site: usize, name: Name) -> Option<usize> {
    ways(site)[0].function(site, name)
}

pub fn function(site: usize, name: Name) -> Option<usize> {
    ways(site).iter().find_map(|slot| slot.function(site, name))
}

/// Keeps `function` for as long as the word at `witness` stays as it is.
///
/// # Safety
/// That word must be aligned, and mapped for as long as the code at `site` is.
pub unsafe fn remember(site: usize, name: Name, function: usize, witness: usize) {
    static EVICTIONS: AtomicUsize = AtomicUsize::new(0);
    if ![site.wrapping_sub(1), witness]
        .iter()
        .all(|&it| probe::is_page_readable(it as u64))
    {
        return;
    }
    let ways = ways(site);
    let holding = |site| ways.iter().find(|slot| slot.site.load(Relaxed) == site);
    let slot = (holding(site).or_else(|| holding(0)))
        .unwrap_or_else(|| &ways[EVICTIONS.fetch_add(1, Relaxed) % WAYS]);
    let sequence = slot.sequence.fetch_or(1, Acquire);
    if sequence & 1 == 0 {
        fence(Release);
        // SAFETY: both were just found readable.
        let (fingerprint, value) = unsafe { (fingerprint(site, name), read(witness)) };
        slot.site.store(site, Relaxed);
        slot.fingerprint.store(fingerprint, Relaxed);
        slot.witness.store(witness, Relaxed);
        slot.value.store(value, Relaxed);
        slot.function.store(function, Relaxed);
        slot.sequence.store(sequence.wrapping_add(2), Release);
    }
}

/// # Safety
/// The word must be aligned and readable.
#[inline(always)]
unsafe fn read(address: usize) -> usize {
    // SAFETY: the caller's promise.
    unsafe { (address as *const usize).read_volatile() }
}

cfg_select! {
    target_arch = "x86_64" => {
        /// Like `with_caller`, but gives only the return address, and leaves no frame.
        macro_rules! with_site {
            ($target:path) => {
                core::arch::naked_asm!(
                    ".cfi_startproc",
                    "mov rcx, rdx",
                    "mov rdx, rsi",
                    "mov rsi, rdi",
                    "mov rdi, [rsp]",
                    "jmp {}",
                    ".cfi_endproc",
                    sym $target,
                )
            };
        }
        pub(super) use with_site;

        #[repr(transparent)]
        pub struct Site(usize);
    }
    _ => {
        pub(super) use outwards::internals::arch::host::with_caller as with_site;

        #[repr(transparent)]
        pub struct Site(*const outwards::internals::arch::host::Caller);
    }
}

impl Site {
    /// The address that the client's call returns to.
    #[inline(always)]
    pub fn address(self) -> usize {
        cfg_select! {
            target_arch = "x86_64" => { self.0 }
            _ => {
                // SAFETY: only `with_site` makes this type, of a frame that lasts for the call.
                unsafe { (*self.0).ip() as usize }
            }
        }
    }
}
