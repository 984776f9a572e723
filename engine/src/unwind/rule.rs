//! How to get from a frame to its caller. A rule is self-contained: it points into no table.

use crate::arch::{Arch, Block, ShortStep, SignalFrame, Slot};
use arrayvec::ArrayVec;

/// More registers than any processor saves in one frame.
pub const MOST_RECOVERIES: usize = 48;
/// The room for all DWARF expressions of one rule. The largest in real libraries need 100 bytes.
pub const MOST_EXPRESSION_BYTES: usize = 384;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Rule {
    pub head: Head,
    /// A register that is not listed keeps its value, except that the stack pointer becomes the CFA.
    pub recoveries: ArrayVec<RegisterRule, MOST_RECOVERIES>,
    pub expressions: ArrayVec<u8, MOST_EXPRESSION_BYTES>,
}

/// The part of a rule that has a fixed size.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Head {
    pub kind: Kind,
    pub source: Source,
    /// The register that has the caller's address once all are recovered.
    pub return_slot: Slot,
    /// The canonical frame address. Its `slot` means nothing.
    pub cfa: RegisterRule,
    /// Bytes of outgoing arguments on the stack, which resuming the frame must pop.
    pub arguments_size: u32,
    /// For a rule that was read from instructions, or that stands in where reading failed.
    pub witness: Witness,
}

/// Tells whether the code that a rule was read from is still there.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Witness {
    /// From the rule's address to the prologue or epilogue that decided it.
    pub distance: i32,
    /// Of the bytes around both. Never 0.
    pub hash: u32,
}

impl Witness {
    pub const NONE: Self = Self {
        distance: 0,
        hash: 0,
    };
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    /// The caller's address is a return address.
    Call,
    /// This is a signal trampoline: the caller was interrupted at its address.
    Signal,
    /// There is no caller.
    Outermost,
}

/// Where a rule came from, most trusted first.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Source {
    SignalTrampoline,
    Registered,
    EhFrame,
    Haskell,
    DebugFrame,
    Go,
    /// Go's table, in a function of the runtime whose frame size does not lead to its caller.
    GoRuntime,
    ArmExidx,
    /// The return address is a function's first instruction: a coroutine's end, or junk.
    FunctionEntry,
    Instructions,
    FramePointer,
}

/// `caller[slot] = base + offset`, or `*(base + offset)` if `load`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct RegisterRule {
    pub slot: Slot,
    pub base: Base,
    pub load: bool,
    pub offset: i32,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Base {
    /// The value is lost.
    Unknown,
    Cfa,
    /// A register of this frame.
    Register(Slot),
    /// The result of the DWARF expression of this length. The `offset` is not added: it is the
    /// expression's place in [`Rule::expressions`].
    Expression(u8),
}

/// As much of a call's rule as a short step depends on. The slots in it mean nothing.
#[derive(Clone, Copy)]
pub struct MinimalRule {
    pub is_outermost: bool,
    pub cfa: RegisterRule,
    pub returns: Option<RegisterRule>,
    pub fp: Option<RegisterRule>,
    pub sp: Option<RegisterRule>,
}

impl RegisterRule {
    /// `caller[slot] = base + offset`
    pub const fn value(slot: Slot, base: Base, offset: i32) -> Self {
        Self {
            slot,
            base,
            load: false,
            offset,
        }
    }

    /// `caller[slot] = *(base + offset)`
    pub const fn stored(slot: Slot, base: Base, offset: i32) -> Self {
        Self {
            slot,
            base,
            load: true,
            offset,
        }
    }

    pub const fn unknown(slot: Slot) -> Self {
        Self::value(slot, Base::Unknown, 0)
    }
}

impl Rule {
    /// A rule that recovers nothing yet.
    #[inline]
    pub const fn new(kind: Kind, source: Source, return_slot: Slot) -> Self {
        let head = Head {
            kind,
            source,
            return_slot,
            cfa: RegisterRule::unknown(0),
            arguments_size: 0,
            witness: Witness::NONE,
        };
        Self {
            head,
            recoveries: ArrayVec::new_const(),
            expressions: ArrayVec::new_const(),
        }
    }

    /// Room for a source to write its rule in. Rules are too large to pass around by value.
    #[inline]
    pub const fn blank() -> Self {
        Self::new(Kind::Outermost, Source::FramePointer, 0)
    }

    /// Makes this a rule that recovers nothing yet.
    pub(crate) fn reset(&mut self, kind: Kind, source: Source, return_slot: Slot) {
        self.head = Self::new(kind, source, return_slot).head;
        self.recoveries.clear();
        self.expressions.clear();
    }

    pub fn recovery(&self, slot: Slot) -> Option<RegisterRule> {
        self.recoveries
            .iter()
            .copied()
            .find(|recovery| recovery.slot == slot)
    }

    pub(crate) fn minimal<A: Arch>(&self) -> MinimalRule {
        MinimalRule {
            is_outermost: self.head.kind == Kind::Outermost,
            cfa: self.head.cfa,
            returns: self.recovery(self.head.return_slot),
            fp: self.recovery(A::FP),
            sp: self.recovery(A::SP),
        }
    }

    /// Replaces the recovery of its slot. `None` if the rule is full.
    pub fn set(&mut self, recovery: RegisterRule) -> Option<()> {
        match self
            .recoveries
            .iter_mut()
            .find(|old| old.slot == recovery.slot)
        {
            Some(old) => *old = recovery,
            None => self.recoveries.try_push(recovery).ok()?,
        }
        Some(())
    }

    /// Lets a register keep its value.
    pub fn keep(&mut self, slot: Slot) {
        self.recoveries.retain(|recovery| recovery.slot != slot);
    }

    /// Makes this the rule of a short step.
    pub(crate) fn describe_short_step<A: Arch>(&mut self, step: ShortStep, source: Source) {
        let bias = i32::from(A::CFA_BIAS);
        let below_cfa =
            |slot, depth: i64| RegisterRule::stored(slot, Base::Cfa, -bias - depth as i32);
        self.reset(Kind::Call, source, A::IP);
        let base = Base::Register(if step.from_fp { A::FP } else { A::SP });
        self.head.cfa = RegisterRule::value(0, base, step.size as i32 + bias);
        self.recoveries.push(below_cfa(A::IP, step.return_depth));
        self.recoveries
            .extend((step.fp_depth != 0).then(|| below_cfa(A::FP, step.fp_depth)));
    }

    /// Makes this the rule of a back chain: `sp' = *sp`, `ip' = *(sp' + link)`.
    pub(crate) fn describe_back_chain<A: Arch>(&mut self, link: u8) {
        use gimli::{DW_OP_breg0, DW_OP_const1u, DW_OP_deref, DW_OP_plus};
        self.reset(Kind::Call, Source::FramePointer, A::IP);
        let (load, add) = (
            [DW_OP_breg0.0 + A::SP, 0, DW_OP_deref.0],
            [DW_OP_const1u.0, A::CFA_BIAS, DW_OP_plus.0],
        );
        self.head.cfa = if A::CFA_BIAS == 0 {
            RegisterRule::stored(0, Base::Register(A::SP), 0)
        } else {
            self.expressions.extend(load.into_iter().chain(add));
            RegisterRule::value(0, Base::Expression(self.expressions.len() as u8), 0)
        };
        let offset = i32::from(link) - i32::from(A::CFA_BIAS);
        self.recoveries
            .push(RegisterRule::stored(A::IP, Base::Cfa, offset));
    }

    /// Makes this the rule of a signal trampoline.
    pub(crate) fn describe_signal_frame<A: Arch>(&mut self, frame: &SignalFrame) {
        let sp = Base::Register(A::SP);
        self.reset(Kind::Signal, Source::SignalTrampoline, A::IP);
        let (base, start);
        (self.head.cfa, base, start) = match frame.registers {
            Block::At(start) => (RegisterRule::value(0, sp, 0), sp, start),
            Block::Behind(pointer) => (RegisterRule::stored(0, sp, pointer.into()), Base::Cfa, 0),
        };
        let saved = (0..).zip(frame.saved_at).take(MOST_RECOVERIES);
        self.recoveries.extend(
            saved.map(|(slot, offset)| RegisterRule::stored(slot, base, (start + offset).into())),
        );
    }
}
