//! A walk, one frame at a time.

use super::general::{self, Need, Step};
use super::progress::Progress;
use super::rule::{Kind, Rule};
use super::short::{Packed, SignalCrossings};
use super::{End, Frame, Position, frame_record, inferred, junk};
use crate::arch::Arch;
use crate::space::{Module, Space, return_address};

/// A plain value that can be copied. Every call must be given the same view of its space.
#[derive(Clone, Copy)]
pub struct Cursor<A: Arch> {
    here: Position,
    /// Its rule, if the step to it looked that up to see that it is a frame.
    rule: Option<Packed>,
    /// The last frame whose registers were all worked out, and how many steps ago that was.
    whole: Frame<A>,
    behind: usize,
    progress: Progress,
    crossings: SignalCrossings,
}

impl<A: Arch> Cursor<A> {
    #[inline]
    pub fn new(frame: Frame<A>) -> Self {
        Self {
            here: frame.position(),
            rule: None,
            whole: frame,
            behind: 0,
            progress: Progress::default(),
            crossings: SignalCrossings::default(),
        }
    }

    #[inline]
    pub fn position(&self) -> Position {
        self.here
    }

    /// Steps to the first frame that is not in `module`, or as far as it can.
    pub fn leave(&mut self, space: &mut impl Space, module: &Module) {
        while module.owns(self.here.instruction()) && self.step(space).is_ok() {}
    }

    /// Whether the current frame is the code to which a signal handler returns.
    pub fn is_at_signal_trampoline(&self, space: &mut impl Space) -> bool {
        match Packed::at::<A>(space, self.here) {
            Packed::GENERAL => general::kind_at::<A>(space, self.here) == Some(Kind::Signal),
            packed => packed == Packed::SIGNAL,
        }
    }

    /// Moves to the caller, and says what kind of frame it left. At the end the cursor stays put.
    #[inline(always)]
    pub fn step(&mut self, space: &mut impl Space) -> Result<Kind, End> {
        match self.step_quickly(space) {
            Some(()) => Ok(Kind::Call),
            None => self.step_otherwise(space),
        }
    }

    /// Takes the commonest step: a cached rule, on stack that is known to be readable.
    #[inline(always)]
    pub fn step_quickly(&mut self, space: &mut impl Space) -> Option<()> {
        let packed = self.rule.or_else(|| Packed::remembered(space, self.here))?;
        space.enter_stack(self.here.sp);
        let window = space.window(self.here.sp);
        let mut caller = packed.apply_with::<A>(self.here, |address| window.word::<A>(address))?;
        caller.ip = return_address::<A>(space, caller.ip);
        let rule = Packed::remembered(space, caller).filter(|&rule| rule != Packed::GENERAL)?;
        self.advance(caller, 1);
        self.rule = Some(rule);
        Some(())
    }

    #[inline(never)]
    fn step_otherwise(&mut self, space: &mut impl Space) -> Result<Kind, End> {
        // Finds the bounds of a stack that the walk has just come to, so that reads need no probe.
        space.enter_stack(self.here.sp);
        let packed = (self.rule).unwrap_or_else(|| Packed::at::<A>(space, self.here));
        let (caller, kind) = match packed {
            Packed::OUTERMOST => return Err(End::Outermost),
            Packed::SIGNAL => (self.crossings.cross::<A>(space, self.here), Kind::Signal),
            Packed::GENERAL => match frame_record::verified::<A>(space, self.here) {
                None => (
                    inferred::in_generated_code::<A>(space, self.here).transpose()?,
                    Kind::Call,
                ),
                caller => (caller, Kind::Call),
            },
            packed => (packed.apply::<A>(space, self.here), Kind::Call),
        };
        let mut rule = None;
        let caller = match caller {
            Some(Position {
                ip: 0,
                is_exact: false,
                ..
            }) => return Err(End::Outermost),
            Some(caller) if packed == Packed::GENERAL || space.calls_client() => Some(caller),
            caller => caller.filter(|&caller| {
                *rule.insert(Packed::at::<A>(space, caller)) != Packed::GENERAL
                    || !junk::is_junk::<A>(space, caller)
            }),
        };
        let Some(caller) = caller else {
            return self.step_by_rule(space).map(|step| step.kind);
        };
        self.advance(caller, 1);
        self.rule = rule;
        Ok(kind)
    }

    /// Records that `steps` short steps have led to `position`.
    #[inline]
    pub(super) fn advance(&mut self, position: Position, steps: usize) {
        (self.here, self.rule) = (position, None);
        self.behind += steps;
    }

    /// Moves from junk, to which a short step has led, to the frame beyond it.
    #[inline(never)]
    pub(super) fn leave_junk(&mut self, space: &mut dyn Space) -> Result<(), End> {
        let caller = junk::bridge::<A>(space, self.here).ok_or(End::NoRule)?;
        let mut frame = Frame::<A>::at(caller);
        frame.set_by_record(caller);
        if !self.progress.allows(self.here, &frame) {
            return Err(End::NoProgress);
        }
        self.advance(caller, 0);
        Ok(())
    }

    /// Like [`Cursor::step`], but always by the general step, which tells the rule's source.
    #[inline(never)]
    pub(crate) fn step_by_rule(&mut self, space: &mut dyn Space) -> Result<Step, End> {
        space.enter_stack(self.here.sp);
        let mut caller = self.whole;
        // Most rules that do not pack still need no more than the position.
        let brief = match self.behind {
            0 => general::step(space, &self.whole, &mut caller, Need::Position),
            _ => self.step_from_position(space, &mut caller),
        };
        let step = match brief {
            Err(End::UnknownRegister) => {
                self.catch_up_with(space, &mut caller);
                general::step(space, &self.whole, &mut caller, Need::Registers)
            }
            result => result,
        }?;
        if !self.progress.allows(self.here, &caller) {
            return Err(End::NoProgress);
        }
        let is_whole = self.behind == 0 && step.keeps_registers;
        self.advance(caller.position(), usize::from(!is_whole));
        if is_whole {
            self.whole = caller;
        }
        Ok(step)
    }

    /// Moves to the caller by a rule that the client kept.
    pub fn apply(&mut self, space: &mut dyn Space, rule: &Rule) -> Result<Kind, End> {
        space.enter_stack(self.here.sp);
        let mut caller = *self.frame(space);
        self.whole.unwind(rule, space, &mut caller)?;
        if caller.position().ip == 0 && !caller.is_exact {
            return Err(End::Outermost);
        }
        if !self.progress.allows(self.here, &caller) {
            return Err(End::NoProgress);
        }
        self.advance(caller.position(), 0);
        self.whole = caller;
        Ok(rule.head.kind)
    }

    #[inline(never)]
    fn step_from_position(
        &self,
        space: &mut dyn Space,
        caller: &mut Frame<A>,
    ) -> Result<Step, End> {
        let step = general::step(space, &Frame::at(self.here), caller, Need::Position)?;
        let has_lost_fp = self.here.fp != 0 && caller.registers.get(A::FP).is_none();
        if has_lost_fp {
            Err(End::UnknownRegister)
        } else {
            Ok(step)
        }
    }

    /// All registers of the current frame. This retraces the short steps since it was last asked.
    #[inline]
    pub fn frame(&mut self, space: &mut dyn Space) -> &Frame<A> {
        if self.behind > 0 {
            self.catch_up(space);
        }
        &self.whole
    }

    /// Changes the current frame, and so where the next step goes.
    pub fn edit(&mut self, space: &mut dyn Space, change: impl FnOnce(&mut Frame<A>)) {
        self.frame(space);
        change(&mut self.whole);
        self.advance(self.whole.position(), 0);
    }

    #[inline(never)]
    fn catch_up(&mut self, space: &mut dyn Space) {
        self.catch_up_with(space, &mut { self.whole });
    }

    /// Overwrites `scratch`.
    #[inline(never)]
    fn catch_up_with(&mut self, space: &mut dyn Space, scratch: &mut Frame<A>) {
        for _ in 0..core::mem::take(&mut self.behind) {
            space.enter_stack(self.whole.position().sp);
            if general::step(space, &self.whole, scratch, Need::Registers).is_err() {
                break;
            }
            self.whole = *scratch;
        }
        // The inner frames may have returned and been overwritten since the cursor left them.
        let retraced = self.whole.position();
        if (retraced.ip, retraced.sp) != (self.here.ip, self.here.sp) {
            self.forget_registers();
        }
    }

    #[cold]
    #[inline(never)]
    fn forget_registers(&mut self) {
        self.whole = Frame::at(self.here);
    }
}
