//! A walk that fills a buffer: the tuned loop.

use super::cache::words::{self, Table, Word};
use super::rule::Kind;
use super::short::{Packed, SignalCrossings, below, lowest_read};
use super::{Cursor, End, Frame, Position};
use crate::arch::{Arch, Registers};
use crate::space::{Key, KeyRange, Space, Window, address_mask};
use crate::sys::CacheWord;
use crate::sys::thread::ThreadState;
use core::hint::select_unpredictable;
use core::mem::MaybeUninit;
use core::sync::atomic::Ordering::Relaxed;

/// How an interface stores a frame.
pub trait TraceEntry: Copy {
    fn return_address(address: u64) -> Self;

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

/// A walk in progress. `registers` gives those of its first frame, if they are ever needed.
pub struct Trace<A: Arch, R> {
    /// The next frame to store.
    next: Position,
    depth: usize,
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
            depth: 0,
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

    /// Like [`Trace::fill`], after passing over `skip` frames.
    #[inline]
    pub fn fill_after<T: TraceEntry>(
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
        let thread = ThreadState::current();
        let mut count = 0;
        while count < into.len() && self.end.is_none() {
            let first = self.next;
            let rest = &mut into[count..];
            let run = Run {
                window: space.window(first.sp),
                keys: space.checked_keys(),
                address_mask: address_mask::<A>(space),
                memo: words::memo(thread, self.depth),
            };
            let (mut stored, stop) = if run.keys.is_only_permanent() {
                Run {
                    keys: KeyRange::PERMANENT,
                    ..run
                }
                .take::<A, T>(&mut self.next, rest)
            } else {
                run.take::<A, T>(&mut self.next, rest)
            };
            if first.is_exact && stored > 0 {
                rest[0].write(T::exact(first.ip));
            }
            self.short_steps += stored;
            if self.next.ip == 0 && !self.next.is_exact {
                self.end = Some(End::Outermost);
            } else if let Some(place) = rest.get_mut(stored) {
                place.write(self.step(space, stop));
                stored += 1;
            }
            self.depth += stored;
            count += stored;
        }
        count
    }

    /// Moves past a frame that the loop stopped at, and returns its entry.
    #[inline]
    fn step<T: TraceEntry>(&mut self, space: &mut impl Space, known: Option<Packed>) -> T {
        let here = self.next;
        let (caller, mut kind) = match known.unwrap_or_else(|| Packed::at::<A>(space, here)) {
            Packed::OUTERMOST => {
                self.end = Some(End::Outermost);
                (Some(here), Kind::Outermost)
            }
            Packed::SIGNAL => (self.crossings.cross::<A>(space, here), Kind::Signal),
            packed => (packed.apply::<A>(space, here), Kind::Call),
        };
        match caller {
            Some(caller) => (self.next, self.short_steps) = (caller, self.short_steps + 1),
            None => kind = self.general_step(space),
        }
        if self.next.ip == 0 && !self.next.is_exact {
            self.end = Some(End::Outermost);
        }
        T::of(here, kind == Kind::Signal)
    }

    #[inline(never)]
    fn general_step(&mut self, space: &mut dyn Space) -> Kind {
        if self.cursor.is_none() {
            self.begin_cursor();
        }
        let Some(cursor) = &mut self.cursor else {
            return Kind::Outermost;
        };
        cursor.advance(self.next, core::mem::take(&mut self.short_steps));
        let result = cursor.step_by_rule(space);
        (self.next, self.end) = (cursor.position(), result.err());
        result.map_or(Kind::Outermost, |step| step.kind)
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

/// What a run of short steps needs. None of it changes on the way.
struct Run {
    window: Window,
    keys: KeyRange,
    address_mask: u64,
    memo: &'static [CacheWord],
}

impl Run {
    /// Stores frames as return addresses while their steps are packed, cached and within the
    /// window. Returns how many, and the rule that it stopped at if it has seen it.
    #[inline(always)]
    fn take<A: Arch, T: TraceEntry>(
        &self,
        position: &mut Position,
        into: &mut [MaybeUninit<T>],
    ) -> (usize, Option<Packed>) {
        let Position {
            mut ip,
            mut sp,
            mut fp,
            is_exact,
        } = *position;
        // The bytes above a caller's stack pointer that a step may read.
        let reach = A::WORD.max(A::LINKAGE).into();
        if !self.window.holds(sp, reach) {
            return (0, None);
        }
        let last_word = self.window.end() - reach;
        let table = Table::current();
        let mut key: Key = self.keys.guess(position.instruction()).exact_if(is_exact);
        let (mut count, mut stop) = (0, None);
        for (place, remembered) in into.iter_mut().zip(self.memo) {
            let mut word = Word(remembered.load(Relaxed));
            if word.key() != key {
                let Some(found) = table.find(key) else { break };
                word = found;
                remembered.store(word.0, Relaxed);
            }
            let packed = Packed(word.rule());
            let (step, caller_sp) = match packed.step::<A>() {
                Some(step) if !step.from_fp => (step, sp + step.size),
                Some(step) if lowest_read::<A>(step, fp) >= sp && fp < last_word => {
                    (step, fp + step.size)
                }
                _ => {
                    stop = Some(packed);
                    break;
                }
            };
            if caller_sp > last_word {
                stop = Some(packed);
                break;
            }
            place.write(T::return_address(ip));
            count += 1;
            sp = caller_sp;
            // SAFETY: a packed step reads from `lowest_read`, which is no lower than the first
            // `sp`, up to `reach` bytes past the new one. The window holds both ends.
            let (saved_ip, saved_fp) = unsafe {
                (
                    self.window
                        .word_unchecked::<A>(below(sp, step.return_depth)),
                    self.window.word_unchecked::<A>(below(sp, step.fp_depth)),
                )
            };
            fp = select_unpredictable(step.fp_depth != 0, saved_fp, fp);
            ip = A::code_address(saved_ip & self.address_mask);
            key = self.keys.guess(ip.wrapping_sub(1));
        }
        *position = Position {
            ip,
            sp,
            fp,
            is_exact: is_exact && count == 0,
        };
        (count, stop)
    }
}
