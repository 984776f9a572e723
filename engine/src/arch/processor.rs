//! Processors as run-time values, and the one place where a value becomes a type.

use super::Arch;
use object::elf::{self, Machine};

/// What an ELF header says of a processor: `e_machine | EI_CLASS << 16 | EI_DATA << 24`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Processor(pub u32);

/// Evaluates `$body` with `$A` as the [`Arch`] of a [`Processor`]. `None` if it has none.
#[doc(hidden)]
#[macro_export]
macro_rules! __with_arch {
    ($processor:expr, |$A:ident| $body:expr) => {
        $crate::internals::arch::with_arch!($processor, $A, $body, [
            $crate::internals::arch::X86_64,
            $crate::internals::arch::I386,
            $crate::internals::arch::Aarch64,
            $crate::internals::arch::Arm,
            $crate::internals::arch::Ppc,
            $crate::internals::arch::Ppc64,
            $crate::internals::arch::Ppc64le,
            $crate::internals::arch::Riscv64,
            $crate::internals::arch::S390x,
        ])
    };
    ($processor:expr, $A:ident, $body:expr, [$($arch:ty,)*]) => {
        match $processor {
            $(<$arch as $crate::internals::arch::Arch>::PROCESSOR => {
                type $A = $arch;
                Some($body)
            })*
            _ => None,
        }
    };
}
pub use __with_arch as with_arch;

impl Processor {
    pub const fn new(machine: Machine, is_64: bool, is_big_endian: bool) -> Self {
        Self(machine.0 as u32 | (1 + is_64 as u32) << 16 | (1 + is_big_endian as u32) << 24)
    }

    pub(super) const fn of<A: Arch>() -> Self {
        Self::new(A::MACHINE, A::WORD == 8, A::BIG_ENDIAN)
    }

    #[inline]
    pub const fn is_64(self) -> bool {
        self.0 >> 16 & 0xff == 2
    }

    pub const fn is_big_endian(self) -> bool {
        self.0 >> 24 == 2
    }

    pub fn is_supported(self) -> bool {
        with_arch!(self, |A| A::WORD).is_some()
    }

    /// The processor of the 32-bit programs that this one's kernel runs.
    pub(crate) fn narrow(self) -> Self {
        let machine = match Machine(self.0 as u16) {
            elf::EM_X86_64 => elf::EM_386,
            elf::EM_AARCH64 => elf::EM_ARM,
            elf::EM_PPC64 => elf::EM_PPC,
            same => same,
        };
        Self::new(machine, false, self.is_big_endian())
    }
}
