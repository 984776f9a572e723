//! The short step: a rule that fits in a few bits, applied to a [`Position`] alone.

use super::cache::words::{self, RULE_BITS, Table};
use super::rule::{Base, Kind, MinimalRule, RegisterRule, Rule, Source};
use super::{Position, cache, general, sources};
use crate::arch::{Arch, Block, ShortStep};
use crate::space::{Key, Space, read_word, return_address};
use core::ops::Range;

/// A processor's packed [`ShortStep`], with the top bit set if it starts from the stack pointer,
/// or one of the constants below.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Packed(pub u16);

impl Packed {
    /// The rule does not fit. An empty word reads as this too.
    pub const GENERAL: Self = Self(0);
    pub const OUTERMOST: Self = Self(1);
    /// The processor's commonest signal frame.
    pub const SIGNAL: Self = Self(2);
    /// The frames in which GCC realigns the stack, for `n` from 1 to 5:
    /// `sp' = *(fp - n words)`, `ip' = *(sp' - 1 word)`, `fp' = *fp`.
    const REALIGNED: Range<u16> = 3..8;
    const FIRST_STEP: u16 = 8;
    const FROM_SP: u16 = 1 << (RULE_BITS - 1);

    pub fn new<A: Arch>(rule: &Rule) -> Self {
        match rule.head.kind {
            _ if matches!(rule.head.source, Source::GoRuntime | Source::FunctionEntry) => {
                Self::GENERAL
            }
            Kind::Outermost => Self::OUTERMOST,
            Kind::Signal if is_common_signal_frame::<A>(rule) => Self::SIGNAL,
            Kind::Call if !rule.is_inferred() => Self::of_minimal::<A>(&rule.minimal::<A>())
                .or_else(|| Self::of_realigned::<A>(rule))
                .unwrap_or(Self::GENERAL),
            _ => Self::GENERAL,
        }
    }

    /// The tuned loop relies on every packed step reading only from [`lowest_read`] up to the
    /// end of the linkage area.
    #[inline(never)]
    fn of_minimal<A: Arch>(rule: &MinimalRule) -> Option<Self> {
        if rule.is_outermost {
            return Some(Self::OUTERMOST);
        }
        let RegisterRule {
            base: Base::Register(base),
            load: false,
            offset,
            ..
        } = rule.cfa
        else {
            return None;
        };
        let bias = i64::from(A::CFA_BIAS);
        let size = i64::from(offset) - bias;
        let may_read_below = A::SAVES_BELOW_FP && base == A::FP;
        let deepest = if may_read_below { i64::MAX } else { size };
        let depth = |recovery: RegisterRule| {
            let depth = -(i64::from(recovery.offset) + bias);
            let is_in_frame =
                (i64::from(A::WORD) - i64::from(A::LINKAGE)..=deepest).contains(&depth);
            (recovery.base == Base::Cfa && recovery.load && is_in_frame).then_some(depth)
        };
        let has_usual_sp = rule.sp.is_none_or(|recovery| {
            A::OWN_SP_SAVED_AT.is_some_and(|at| depth(recovery) == Some(-i64::from(at)))
        });
        if size < i64::from(!may_read_below) || !has_usual_sp {
            return None;
        }
        let step = ShortStep {
            from_fp: base == A::FP,
            size: size as u64,
            return_depth: depth(rule.returns?)?,
            fp_depth: rule
                .fp
                .map_or(Some(0), |fp| depth(fp).filter(|&depth| depth != 0))?,
        };
        let packed = Self(
            A::pack(step) & (Self::FROM_SP - 1) | if base == A::SP { Self::FROM_SP } else { 0 },
        );
        (packed.step::<A>() == Some(step)).then_some(packed)
    }

    fn of_realigned<A: Arch>(rule: &Rule) -> Option<Self> {
        let (fp, word, cfa) = (Base::Register(A::FP), i32::from(A::WORD), rule.head.cfa);
        let has = |slot, base, offset| {
            rule.recovery(slot) == Some(RegisterRule::stored(slot, base, offset))
        };
        let is_realigned = A::CFA_BIAS == 0
            && (cfa.base, cfa.load) == (fp, true)
            && has(A::FP, fp, 0)
            && has(rule.head.return_slot, Base::Cfa, -word)
            && rule.recovery(A::SP).is_none();
        let (packed, _) = Self::REALIGNED
            .zip(1..)
            .find(|&(_, words)| is_realigned && cfa.offset == -word * words)?;
        Some(Self(packed))
    }

    #[inline]
    fn apply_realigned<A: Arch>(
        self,
        from: Position,
        mut read: impl FnMut(u64) -> Option<u64>,
    ) -> Option<Position> {
        let word = u64::from(A::WORD);
        let words = Self::REALIGNED
            .contains(&self.0)
            .then(|| self.0 - Self::REALIGNED.start + 1)?;
        let place = from
            .fp
            .checked_sub(u64::from(words) * word)
            .filter(|&place| place >= from.sp)?;
        let sp = read(place).filter(|&sp| sp.saturating_sub(word) > from.fp)?;
        Some(Position {
            ip: read(sp - word)?,
            sp,
            fp: read(from.fp)?,
            is_exact: false,
        })
    }

    #[inline]
    pub fn is_from_sp(self) -> bool {
        self.0 & Self::FROM_SP != 0
    }

    #[inline]
    pub fn step<A: Arch>(self) -> Option<ShortStep> {
        (self.0 >= Self::FIRST_STEP).then(|| self.step_unchecked::<A>())
    }

    /// Nonsense for the constants.
    #[inline]
    pub fn step_unchecked<A: Arch>(self) -> ShortStep {
        A::unpack(self.0 & (Self::FROM_SP - 1), !self.is_from_sp())
    }

    /// The packed rule for a position.
    #[inline]
    pub fn at<A: Arch>(space: &mut impl Space, at: Position) -> Self {
        Self::remembered(space, at).unwrap_or_else(|| Self::after_checking::<A>(space, at))
    }

    /// The packed rule for a position, if that takes no more than a look in the cache.
    #[inline(always)]
    pub fn remembered(space: &impl Space, at: Position) -> Option<Self> {
        let key = space
            .checked_keys()
            .guess(at.instruction())
            .exact_if(at.is_exact);
        Table::current().find(key).map(Self)
    }

    #[inline(never)]
    fn after_checking<A: Arch>(space: &mut impl Space, at: Position) -> Self {
        let key = general::key_at(space, at);
        Self::under::<A>(space, at, key)
    }

    /// The packed rule for a position whose key is known.
    #[inline(never)]
    pub fn under<A: Arch>(space: &mut dyn Space, at: Position, key: Option<Key>) -> Self {
        if let Some(rule) = key.and_then(|key| Table::current().find(key)) {
            return Self(rule);
        }
        // A rule that cannot be kept is worth finding here only if it is likely to pack.
        let mut has_tables = || {
            let module = space.loaded_module(at.instruction());
            module.is_some_and(|module| module.layout().eh_frame_hdr.is_some())
        };
        if key.is_none() && !has_tables() {
            return Self::GENERAL;
        }
        if let Some(packed) = Self::learn_minimal::<A>(space, at, key) {
            return packed;
        }
        Rule::with_blank(|rule| Self::learn::<A>(space, at, key, rule))
    }

    /// Apart, so that its room on the stack is free again for [`Packed::learn`].
    #[inline(never)]
    fn learn_minimal<A: Arch>(
        space: &mut dyn Space,
        at: Position,
        key: Option<Key>,
    ) -> Option<Self> {
        let packed = Self::of_minimal::<A>(&sources::find_minimal::<A>(space, at)?)?;
        if let Some(key) = key {
            words::store(key, packed.0);
        }
        Some(packed)
    }

    #[cold]
    #[inline(never)]
    fn learn<A: Arch>(
        space: &mut dyn Space,
        at: Position,
        key: Option<Key>,
        rule: &mut Rule,
    ) -> Self {
        let Some(is_lasting) = sources::find::<A>(space, at, rule) else {
            return Self::GENERAL;
        };
        let packed = Self::new::<A>(rule);
        if let Some(key) = key.filter(|_| is_lasting) {
            if packed == Self::GENERAL {
                cache::rules::store(key, rule);
            }
            words::store(key, packed.0);
        }
        packed
    }

    /// The caller's position. `None` leaves the frame to the general step, which finds the same
    /// caller whenever this finds one.
    #[inline]
    pub fn apply<A: Arch>(self, space: &mut impl Space, from: Position) -> Option<Position> {
        let caller = self.apply_with::<A>(from, |address| read_word::<A>(space, address))?;
        Some(Position {
            ip: return_address::<A>(space, caller.ip),
            ..caller
        })
    }

    /// Like [`Packed::apply`], but leaves the return address as it was saved.
    #[inline(always)]
    pub fn apply_with<A: Arch>(
        self,
        from: Position,
        mut read: impl FnMut(u64) -> Option<u64>,
    ) -> Option<Position> {
        let Some(step) = self.step::<A>() else {
            return self.apply_realigned::<A>(from, read);
        };
        let base = if step.from_fp { from.fp } else { from.sp };
        let sp = base
            .checked_add(step.size)
            .filter(|&sp| lowest_read::<A>(step, base) >= from.sp && sp == A::wrap(sp))?;
        let ip = read(below(sp, step.return_depth))?;
        let fp = if step.fp_depth == 0 {
            from.fp
        } else {
            read(below(sp, step.fp_depth))?
        };
        Some(Position {
            ip,
            sp,
            fp,
            is_exact: false,
        })
    }

    /// Whether the return address is out of reach, so that the general step would fail too. Most
    /// walks of a deep stack's copy end so.
    #[inline(never)]
    pub fn leads_out<A: Arch>(self, space: &mut dyn Space, from: Position) -> bool {
        self.step::<A>().is_some_and(|step| {
            let base = if step.from_fp { from.fp } else { from.sp };
            let place = A::wrap(below(base.wrapping_add(step.size), step.return_depth));
            base >= from.sp && read_word::<A>(space, place).is_none()
        })
    }
}

#[inline]
pub fn below(sp: u64, depth: i64) -> u64 {
    sp.wrapping_sub_signed(depth)
}

/// A step from `base` reads nothing lower. It is also below the caller's stack pointer.
#[inline]
pub fn lowest_read<A: Arch>(step: ShortStep, base: u64) -> u64 {
    if !A::SAVES_BELOW_FP {
        return base;
    }
    let deepest = step.return_depth.max(step.fp_depth) as u64;
    base.saturating_sub(deepest.saturating_sub(step.size))
}

/// A frame whose registers are behind a pointer has no rule with these, so it is never packed.
fn signal_offsets<A: Arch>() -> [u16; 3] {
    let frame = &A::SIGNAL_FRAMES[0];
    let (Block::At(start) | Block::Behind(start)) = frame.registers;
    [A::IP, A::SP, A::FP].map(|slot| start + frame.saved_at[usize::from(slot)])
}

fn is_common_signal_frame<A: Arch>(rule: &Rule) -> bool {
    let mut needed = [rule.head.return_slot, A::SP, A::FP]
        .into_iter()
        .zip(signal_offsets::<A>());
    needed.all(|(slot, offset)| {
        rule.recovery(slot)
            == Some(RegisterRule::stored(
                slot,
                Base::Register(A::SP),
                offset.into(),
            ))
    })
}

/// Takes short steps across signal frames, which may lead anywhere. After a few it leaves them to
/// the general step, which notices cycles.
#[derive(Clone, Copy, Default)]
pub struct SignalCrossings(u8);

impl SignalCrossings {
    const MOST: u8 = 4;

    #[inline]
    pub fn cross<A: Arch>(&mut self, space: &mut impl Space, from: Position) -> Option<Position> {
        self.0 = self.0.checked_add(1).filter(|&count| count <= Self::MOST)?;
        let [ip, sp, fp] = signal_offsets::<A>().map(|offset| from.sp.wrapping_add(offset.into()));
        let mut read = |address| read_word::<A>(space, address);
        Some(Position {
            ip: A::code_address(read(ip)?),
            sp: read(sp)?,
            fp: read(fp)?,
            is_exact: true,
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::arch::Host;
    use crate::space::{Local, local};

    #[test]
    fn the_short_cut_through_the_tables_gives_the_same_rules() {
        let (mut space, mut compared) = (Local::new(), 0);
        for module in local::startup_modules().unwrap() {
            let segments = module.layout().segments.iter();
            let code = segments.filter(|segment| segment.executable);
            let addresses = code.flat_map(|code| {
                let spacing = (code.memory.size / 20_000) as usize | 1;
                (code.memory.address..code.memory.end()).step_by(spacing)
            });
            for (address, is_exact) in addresses.zip([false, true].into_iter().cycle()) {
                let at = Position {
                    ip: address + module.bias(),
                    sp: 0,
                    fp: 0,
                    is_exact,
                };
                if let Some(minimal) = Packed::learn_minimal::<Host>(&mut space, at, None) {
                    let rule = &mut Rule::blank();
                    let whole = Packed::learn::<Host>(&mut space, at, None, rule);
                    // The PLT's, which the tests of every instruction cover.
                    if matches!(rule.head.cfa.base, Base::Expression(_)) {
                        continue;
                    }
                    assert_eq!(minimal, whole, "{address:#x} in {:?}", module.path());
                    compared += 1;
                }
            }
        }
        assert!(compared > 10_000 || Host::HAS_EXIDX, "only {compared}");
    }
}
