//! The tuned loop: short steps for as long as their rules are cached and their stack is at hand.
//!
//! What limits it is the chain of loads from one frame to the next: stack pointer, return address,
//! hash, rule, stack pointer. So at each frame it looks, beside that chain, for a way into the
//! thread's [`Memo`], which has none. Samples have too little in common for that.

use super::cache::words::Table;
use super::memo::Memo;
use super::short::{Packed, below, lowest_read};
use super::{Position, TraceEntry};
use crate::arch::Arch;
use crate::space::{Key, KeyRange, Space, Window, address_mask};
use core::hint::{cold_path, select_unpredictable};
use core::mem::MaybeUninit;

/// How far ahead of the walk a sample's stack is fetched. Its space has asked for the start.
const PREFETCH_DISTANCE: u64 = 1024;

/// Why a run stopped at a frame.
#[derive(Clone, Copy)]
pub enum Stop {
    /// Its rule was not found under the keys that were at hand.
    Miss,
    /// Its rule is not a short step, or leads out of the window.
    At(Packed),
    /// There is no room for it, or its stack pointer is outside the window.
    Other,
}

/// A [`Position`], and the number of frames that the run has stored before it.
#[derive(Clone, Copy)]
pub struct LoopState {
    pub ip: u64,
    pub sp: u64,
    pub fp: u64,
    pub count: usize,
}

impl LoopState {
    #[inline(always)]
    fn at(&Position { ip, sp, fp, .. }: &Position) -> Self {
        Self {
            ip,
            sp,
            fp,
            count: 0,
        }
    }

    /// The call, if `ip` is a return address.
    #[inline(always)]
    pub fn instruction(&self) -> u64 {
        self.ip.wrapping_sub(1)
    }

    /// Moves the `position` at which a run began to here, and returns the number of frames between.
    #[inline(always)]
    fn store(self, position: &mut Position) -> usize {
        (position.ip, position.sp, position.fp) = (self.ip, self.sp, self.fp);
        self.count
    }
}

/// Stores frames, moves `position` past them, and returns how many.
#[inline(always)]
pub fn run<A: Arch, T: TraceEntry>(
    space: &mut impl Space,
    memo: Option<&mut Memo>,
    position: &mut Position,
    into: &mut [MaybeUninit<T>],
) -> (usize, Stop) {
    space.enter_stack(position.sp);
    let window = space.window(position.sp);
    if !window.holds(position.sp, reach::<A>()) {
        cold_path();
        (0, Stop::Other)
    } else if space.is_sample() {
        run_in_sample::<A, T>(space, window, position, into)
    } else if window.is_in_place() && space.checked_keys().is_local() {
        // SAFETY: the window is on this process's own stack, which the space does not hold, and so
        // cannot free or move.
        unsafe { run_in_place::<A, T>(space, window.end(), memo, position, into) }
    } else {
        (0, Stop::Other)
    }
}

/// # Safety
/// Our own memory must stay readable from the stack pointer up to `end`, whatever `space` is asked.
#[inline(never)]
#[unsafe(link_section = ".text.outwards_trace")]
unsafe fn run_in_place<A: Arch, T: TraceEntry>(
    space: &mut impl Space,
    end: u64,
    mut memo: Option<&mut Memo>,
    position: &mut Position,
    into: &mut [MaybeUninit<T>],
) -> (usize, Stop) {
    let stack = Stack {
        // SAFETY: the caller's promise.
        window: unsafe { Window::new(position.sp..end, 0) },
        address_mask: address_mask::<A>(space),
    };
    let mut state = LoopState::at(position);
    if position.is_exact {
        let key = space.checked_keys().guess(state.ip).exact_if(true);
        if let Err(stop) = stack.look_up_and_step::<A, T>(Table::current(), key, &mut state, into) {
            return (0, stop);
        }
        into[0].write(T::of(*position, false));
        position.is_exact = false;
    }
    if let Some(memo) = memo.as_deref_mut().filter(|memo| memo.is_recording()) {
        cold_path();
        record::<A>(space.checked_keys(), stack, memo, state, into.len());
    }
    let stop = loop {
        if let Some(memo) = memo.as_deref_mut()
            && let Some(first) = memo.find(state.ip, state.sp)
            && let Some(rule) = memo.replay::<A, T>(first, space, stack, &mut state, into)
        {
            break Stop::At(rule);
        }
        let (before, keys, known) = (state.count, space.checked_keys(), memo.as_deref());
        let searched = if keys.is_only_permanent() {
            stack.search::<A, T>(KeyRange::PERMANENT, known, &mut state, into)
        } else {
            stack.search::<A, T>(keys, known, &mut state, into)
        };
        if let Some(memo) = &mut memo {
            memo.count_missed(state.count - before);
        }
        if let Err(stop) = searched {
            break stop;
        }
    };
    (state.store(position), stop)
}

/// Puts the run from a return address on into the memo.
#[inline(never)]
fn record<A: Arch>(keys: KeyRange, stack: Stack, memo: &mut Memo, from: LoopState, room: usize) {
    let (table, keys) = (Table::current(), keys.or_permanent());
    memo.record::<A>(keys, from, room, |state| {
        let rule = Packed(table.find(keys.guess(state.instruction()))?);
        Some((rule, stack.step::<A>(state, rule)))
    });
}

/// Changes its keys as the walk comes to other modules.
#[inline(always)]
fn run_in_sample<A: Arch, T: TraceEntry>(
    space: &impl Space,
    window: Window,
    position: &mut Position,
    into: &mut [MaybeUninit<T>],
) -> (usize, Stop) {
    let address_mask = address_mask::<A>(space);
    let (stack, first) = (
        Stack {
            window,
            address_mask,
        },
        *position,
    );
    let mut keys = (space.recent_keys(first.instruction())).unwrap_or(space.checked_keys());
    let (table, mut state) = (Table::current(), LoopState::at(position));
    let mut key = keys.guess(first.instruction()).exact_if(first.is_exact);
    let stop = loop {
        if let Err(stop) = stack.look_up_and_step::<A, T>(table, key, &mut state, into) {
            break stop;
        }
        window.prefetch(state.sp.wrapping_add(PREFETCH_DISTANCE));
        let address = state.instruction();
        let known = keys.within(address);
        let elsewhere = || {
            keys = space.recent_keys(address)?;
            keys.within(address)
        };
        key = match known.or_else(elsewhere) {
            Some(key) => key,
            None => break Stop::Miss,
        };
    };
    if state.count > 0 && first.is_exact {
        into[0].write(T::of(first, false));
        position.is_exact = false;
    }
    (state.store(position), stop)
}

/// The memory that a run may read, and how it reads a return address there.
#[derive(Clone, Copy)]
pub struct Stack<'a> {
    window: Window<'a>,
    address_mask: u64,
}

impl Stack<'_> {
    /// Steps by looking rules up, at least once, as far as a frame that the memo may have.
    #[inline(always)]
    fn search<A: Arch, T: TraceEntry>(
        &self,
        keys: KeyRange,
        memo: Option<&Memo>,
        state: &mut LoopState,
        into: &mut [MaybeUninit<T>],
    ) -> Result<(), Stop> {
        let table = Table::current();
        loop {
            self.look_up_and_step::<A, T>(table, keys.guess(state.instruction()), state, into)?;
            if memo.is_some_and(|memo| memo.find(state.ip, state.sp).is_some()) {
                return Ok(());
            }
        }
    }

    /// Stores a frame, and moves to its caller.
    #[inline(always)]
    fn look_up_and_step<A: Arch, T: TraceEntry>(
        &self,
        table: Table,
        key: Key,
        state: &mut LoopState,
        into: &mut [MaybeUninit<T>],
    ) -> Result<(), Stop> {
        let place = into.get_mut(state.count).ok_or(Stop::Other)?;
        let rule = Packed(table.find(key).ok_or(Stop::Miss)?);
        let entry = T::returning(state.ip, state.sp);
        self.step::<A>(state, rule).ok_or(Stop::At(rule))?;
        place.write(entry);
        Ok(())
    }

    /// Moves to the caller, if `packed` is a short step within the window, and returns its address
    /// as it was saved. The window must hold the reach of the stack pointer, and then holds that of
    /// the caller's.
    #[inline(always)]
    fn step<A: Arch>(&self, state: &mut LoopState, packed: Packed) -> Option<u64> {
        let highest_sp = self.highest_sp::<A>();
        let mut base = state.sp;
        if !packed.is_from_sp() {
            cold_path();
            let is_in_window =
                |&step: &_| lowest_read::<A>(step, state.fp) >= state.sp && state.fp < highest_sp;
            packed.step::<A>().filter(is_in_window)?;
            base = state.fp;
        }
        let step = packed.step_unchecked::<A>();
        let sp = base + step.size;
        if sp > highest_sp {
            cold_path();
            return None;
        }
        let window = self.window;
        // SAFETY: a packed step reads from `lowest_read`, which is no lower than the old `sp`, up
        // to the reach of the new one. The window holds both ends.
        let (saved_ip, saved_fp) = unsafe {
            (
                window.word_unchecked::<A>(below(sp, step.return_depth)),
                window.word_unchecked::<A>(below(sp, step.fp_depth)),
            )
        };
        *state = LoopState {
            ip: self.return_address::<A>(saved_ip),
            sp,
            fp: select_unpredictable(step.fp_depth != 0, saved_fp, state.fp),
            count: state.count + 1,
        };
        Some(saved_ip)
    }

    /// The window holds the reach of no higher one.
    #[inline(always)]
    pub fn highest_sp<A: Arch>(&self) -> u64 {
        self.window.end() - reach::<A>()
    }

    #[inline(always)]
    pub fn return_address<A: Arch>(&self, saved: u64) -> u64 {
        A::code_address(if A::SIGNS_RETURN_ADDRESSES {
            saved & self.address_mask
        } else {
            saved
        })
    }
}

/// The bytes above a caller's stack pointer that a step may read.
#[inline(always)]
fn reach<A: Arch>() -> u64 {
    A::WORD.max(A::LINKAGE).into()
}
