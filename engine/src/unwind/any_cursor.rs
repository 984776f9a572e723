//! A cursor whose processor is known only at run time.

use super::general::Step;
use super::rule::Kind;
use super::{Cursor, End, Position};
use crate::arch::{self, Arch, Slot};
use crate::space::Space;
use core::any::Any;

/// Evaluates `$body` with `$cursor` as the [`Cursor`] within an [`AnyCursor`].
macro_rules! with_cursor {
    ($any:expr, |$cursor:ident| $body:expr) => {
        $crate::unwind::with_cursor!($any, $cursor, $body, X86_64 I386 Aarch64 Arm Ppc Ppc64 Ppc64le Riscv64 S390x)
    };
    ($any:expr, $cursor:ident, $body:expr, $($name:ident)*) => {
        match $any {
            $($crate::unwind::AnyCursor::$name($cursor) => $body,)*
        }
    };
}
pub(crate) use with_cursor;

macro_rules! any_cursor {
    ($($module:ident::$name:ident),*) => {
        /// See [`Cursor`], from which it is made.
        #[derive(Clone, Copy)]
        pub enum AnyCursor {
            $($name(Cursor<arch::$module::$name>),)*
        }

        $(impl From<Cursor<arch::$module::$name>> for AnyCursor {
            #[inline]
            fn from(cursor: Cursor<arch::$module::$name>) -> Self {
                Self::$name(cursor)
            }
        })*
    };
}

any_cursor!(
    x86_64::X86_64,
    i386::I386,
    aarch64::Aarch64,
    arm::Arm,
    powerpc::Ppc,
    powerpc::Ppc64,
    powerpc::Ppc64le,
    riscv64::Riscv64,
    s390x::S390x
);

impl AnyCursor {
    /// The cursor within, if it is for `A`. Its steps need no indirect call to reach their space.
    #[inline]
    pub fn downcast<A: Arch>(&mut self) -> Option<&mut Cursor<A>> {
        with_cursor!(self, |cursor| <dyn Any>::downcast_mut(cursor))
    }

    pub fn position(&self) -> Position {
        with_cursor!(self, |cursor| cursor.position())
    }

    pub fn step(&mut self, mut space: &mut dyn Space) -> Result<Kind, End> {
        with_cursor!(self, |cursor| cursor.step(&mut space))
    }

    pub(crate) fn step_by_rule(&mut self, space: &mut dyn Space) -> Result<Step, End> {
        with_cursor!(self, |cursor| cursor.step_by_rule(space))
    }

    pub fn is_at_signal_trampoline(&self, mut space: &mut dyn Space) -> bool {
        with_cursor!(self, |cursor| cursor.is_at_signal_trampoline(&mut space))
    }

    /// The current frame's value of the register that has this DWARF number.
    pub fn register(&mut self, space: &mut dyn Space, dwarf: u16) -> Option<u64> {
        fn slot<A: Arch>(_: &Cursor<A>, dwarf: u16) -> Option<Slot> {
            A::slot(dwarf)
        }
        with_cursor!(self, |cursor| {
            let slot = slot(cursor, dwarf)?;
            cursor.frame(space).registers.get(slot)
        })
    }
}
