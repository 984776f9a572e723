//! A walk that fills a buffer.

use super::memo::MemoGuard;
use super::rule::Kind;
use super::short::{Packed, SignalCrossings};
use super::tuned::{self, Stop};
use super::{Cursor, End, Frame, Position, frame_record, general, inferred, junk};
use crate::arch::{Arch, Registers};
use crate::space::Space;
use core::mem::MaybeUninit;

/// How an interface stores a frame.
pub trait TraceEntry: Copy {
    fn return_address(address: u64) -> Self;

    /// Like [`TraceEntry::return_address`], for an entry that keeps the stack pointer too.
    #[inline]
    fn returning(address: u64, _sp: u64) -> Self {
        Self::return_address(address)
    }

    /// An instruction that was about to run.
    fn exact(address: u64) -> Self;

    /// The code to which a signal handler returns. No call precedes it.
    #[inline]
    fn signal_trampoline(address: u64) -> Self {
        Self::exact(address)
    }

    #[inline]
    fn of(position: Position, is_signal_trampoline: bool) -> Self {
        match position {
            Position { ip, .. } if is_signal_trampoline => Self::signal_trampoline(ip),
            Position {
                ip, is_exact: true, ..
            } => Self::exact(ip),
            Position { ip, .. } => Self::return_address(ip),
        }
    }
}

/// A bare address, as `backtrace` gives.
impl TraceEntry for *mut core::ffi::c_void {
    #[inline]
    fn return_address(address: u64) -> Self {
        address as Self
    }

    #[inline]
    fn exact(address: u64) -> Self {
        address as Self
    }
}

/// A walk in progress. `registers` gives those of its first frame, if they are ever needed.
pub struct Trace<A: Arch, R> {
    /// The next frame to store.
    next: Position,
    has_begun: bool,
    end: Option<End>,
    crossings: SignalCrossings,
    registers: R,
    /// Made for the first general step. It is `short_steps` behind `next`.
    cursor: Option<Cursor<A>>,
    short_steps: usize,
    starts_exact: bool,
}

impl<A: Arch, R: Fn() -> Registers<A>> Trace<A, R> {
    #[inline]
    pub fn new(start: Position, registers: R) -> Self {
        Self {
            next: start,
            has_begun: false,
            end: None,
            crossings: SignalCrossings::default(),
            registers,
            cursor: None,
            short_steps: 0,
            starts_exact: start.is_exact,
        }
    }

    /// Why the walk has stopped. After [`End::BufferFull`] it can go on.
    #[inline]
    pub fn end(&self) -> End {
        self.end.unwrap_or(End::BufferFull)
    }

    /// The next frame to store, or the last one if the walk has failed.
    #[inline]
    pub fn position(&self) -> Position {
        self.next
    }

    /// Like [`Trace::fill`], after passing over `skip` frames.
    #[inline]
    pub(crate) fn fill_after<T: TraceEntry>(
        &mut self,
        space: &mut impl Space,
        mut skip: usize,
        into: &mut [MaybeUninit<T>],
    ) -> usize {
        let mut unwanted = [MaybeUninit::uninit(); 4];
        loop {
            let room = if skip == 0 {
                &mut *into
            } else {
                &mut unwanted[..skip.min(4)]
            };
            let count = self.fill(space, room);
            match skip {
                0 => return count,
                _ if self.end.is_some() => return 0,
                _ => skip -= count,
            }
        }
    }

    /// Stores the next frames, innermost first, and returns how many.
    #[inline]
    pub fn fill<T: TraceEntry>(
        &mut self,
        space: &mut impl Space,
        into: &mut [MaybeUninit<T>],
    ) -> usize {
        let is_new = !core::mem::replace(&mut self.has_begun, true);
        let mut guard = (!space.is_sample())
            .then(|| MemoGuard::take(is_new))
            .flatten();
        let mut count = 0;
        while count < into.len() && self.end.is_none() {
            let (memo, rest) = (guard.as_mut().map(MemoGuard::memo), &mut into[count..]);
            let (stored, stop) = tuned::run::<A, T>(space, memo, &mut self.next, rest);
            count += stored;
            self.short_steps += stored;
            match (rest.get_mut(stored), stop) {
                (Some(place), Stop::At(Packed::OUTERMOST)) => {
                    place.write(T::of(self.next, false));
                    self.end = Some(End::Outermost);
                    return count + 1;
                }
                _ if self.next.ip == 0 && !self.next.is_exact => self.end = Some(End::Outermost),
                (Some(_), stop) => {
                    if let Some(packed) = self.rule_after(stop, space) {
                        count += self.step_past(space, packed, &mut into[count..]);
                    }
                }
                (None, _) => {}
            }
        }
        count
    }

    /// The rule that a run stopped at, or `None` if it had only come to another module, whose keys
    /// the next run has.
    #[inline]
    fn rule_after(&self, stop: Stop, space: &mut impl Space) -> Option<Packed> {
        match stop {
            Stop::At(packed) => Some(packed),
            Stop::Other => Some(Packed::at::<A>(space, self.next)),
            Stop::Miss => {
                let address = self.next.instruction();
                let had_keys = space.checked_keys().contains(address);
                let key = general::key_at(space, self.next);
                let is_new_module = !had_keys && space.checked_keys().contains(address);
                (!is_new_module).then(|| Packed::under::<A>(space, self.next, key))
            }
        }
    }

    /// Stores the frame that a run stopped at, unless it is junk, and any that are as quickly found.
    /// Returns how many. There must be room for one.
    #[inline]
    fn step_past<T: TraceEntry>(
        &mut self,
        space: &mut impl Space,
        packed: Packed,
        into: &mut [MaybeUninit<T>],
    ) -> usize {
        if packed == Packed::GENERAL {
            if let count @ 1.. = frame_record::run::<A, T>(space, &mut self.next, into) {
                self.short_steps += count;
                return count;
            }
            if self.short_steps > 0 && junk::is_junk::<A>(space, self.next) {
                self.with_cursor(space, |cursor, space| cursor.leave_junk(space));
                return 0;
            }
            if let Some(result) = inferred::in_generated_code::<A>(space, self.next) {
                into[0].write(T::of(self.next, false));
                match result {
                    Ok(caller) => (self.next, self.short_steps) = (caller, self.short_steps + 1),
                    Err(end) => self.end = Some(end),
                }
                return 1;
            }
        }
        into[0].write(self.step(space, packed));
        1
    }

    /// Moves past a frame, and returns its entry.
    #[inline]
    fn step<T: TraceEntry>(&mut self, space: &mut impl Space, packed: Packed) -> T {
        let here = self.next;
        if packed == Packed::SIGNAL
            && let Some(caller) = self.crossings.cross::<A>(space, here)
        {
            (self.next, self.short_steps) = (caller, self.short_steps + 1);
            return T::of(here, true);
        }
        let mut kind = Kind::Call;
        match packed.apply::<A>(space, here) {
            Some(caller) => (self.next, self.short_steps) = (caller, self.short_steps + 1),
            None if packed == Packed::OUTERMOST => self.end = Some(End::Outermost),
            None if packed.leads_out::<A>(space, here) => self.end = Some(End::Unreadable),
            None => kind = self.general_step(space),
        }
        if self.next.ip == 0 && !self.next.is_exact {
            self.end = Some(End::Outermost);
        }
        T::of(here, kind == Kind::Signal)
    }

    #[inline]
    fn general_step(&mut self, space: &mut dyn Space) -> Kind {
        let step = self.with_cursor(space, |cursor, space| cursor.step_by_rule(space));
        step.map_or(Kind::Outermost, |step| step.kind)
    }

    /// Lets the cursor make a move. If that fails, the walk ends.
    #[inline(never)]
    fn with_cursor<T>(
        &mut self,
        space: &mut dyn Space,
        make_move: fn(&mut Cursor<A>, &mut dyn Space) -> Result<T, End>,
    ) -> Option<T> {
        if self.cursor.is_none() {
            self.begin_cursor();
        }
        let cursor = self.cursor.as_mut()?;
        cursor.advance(self.next, core::mem::take(&mut self.short_steps));
        let result = make_move(cursor, space);
        (self.next, self.end) = (cursor.position(), result.as_ref().err().copied());
        result.ok()
    }

    /// Apart, so that its copies of the registers are off the stack during the step.
    #[inline(never)]
    fn begin_cursor(&mut self) {
        self.cursor = Some(Cursor::new(Frame::new(
            (self.registers)(),
            self.starts_exact,
        )));
    }
}
