//! Where a walk in another process starts, and how far it may go.

use super::{AddressSpace, Registers};
use crate::arch::{self, Arch, PerfRegisters, Processor};
use crate::error::Error;
use crate::space::foreign::{Bytes, Snapshot};
use crate::space::generated::Moment;
use crate::unwind::{Frame, Position};
use core::ops::Range;

/// How to walk. The default gives every frame, and reads any memory that can be read.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct WalkOptions {
    /// How many of the innermost frames to leave out.
    pub skip: usize,
    /// The given instruction pointer is a return address, as after `getcontext` or in a parked
    /// coroutine, and not an interrupted instruction.
    pub is_from_return_address: bool,
    /// No stack or data is read outside these addresses.
    pub stack: Range<u64>,
    /// For another process: when the stack was sampled, in nanoseconds of `CLOCK_MONOTONIC`, or 0 for
    /// now. It tells which of a jitdump's functions was at an address, and frames there remember it.
    pub time: u64,
}

impl Default for WalkOptions {
    #[inline]
    fn default() -> Self {
        Self {
            skip: 0,
            is_from_return_address: false,
            stack: 0..u64::MAX,
            time: 0,
        }
    }
}

/// A thread's registers and a copy of its stack, as `perf_event_open` records them.
#[derive(Clone, Copy, Debug)]
pub struct Sample<'a> {
    /// True for `PERF_SAMPLE_REGS_ABI_64`, and false for `PERF_SAMPLE_REGS_ABI_32`.
    pub is_64_bit: bool,
    /// Bit n is set if perf's register n is given: the event's `sample_regs_user`.
    pub mask: u64,
    /// Eight bytes for each bit of the mask, lowest first, in the host's byte order.
    pub registers: &'a [u8],
    /// The bytes from the stack pointer up, as many as perf's `dyn_size`.
    pub stack: &'a [u8],
}

/// The innermost frame of a walk in another process.
#[derive(Clone, Copy, Debug)]
pub enum Start<'a> {
    /// At least the instruction pointer and the stack pointer, in a space that has its own memory:
    /// a core file or a live process.
    Registers(&'a Registers),
    /// The same, with a copy of the stack.
    CopiedStack {
        /// Best with the frame pointer and the link register.
        registers: &'a Registers,
        /// Where the process had the first byte.
        address: u64,
        /// The copy.
        bytes: &'a [u8],
    },
    /// One of perf's samples.
    Sample(Sample<'a>),
}

impl<'a> Start<'a> {
    /// The processor by whose rules the walk goes.
    #[inline]
    pub(super) fn processor(&self, space: &AddressSpace) -> Result<Processor, Error> {
        let recorded = space.architecture().0;
        match self {
            Self::Sample(sample) if !sample.is_64_bit => Ok(recorded.narrow()),
            Self::Sample(_) if !recorded.is_64() => Err(Error::Architecture),
            _ => Ok(recorded),
        }
    }

    /// The first frame in brief.
    #[inline(always)]
    pub(super) fn position<A: Arch>(
        &self,
        space: &AddressSpace,
        options: &WalkOptions,
    ) -> Result<Position, Error> {
        let is_exact = !options.is_from_return_address;
        Ok(match self {
            Self::Registers(registers) | Self::CopiedStack { registers, .. } => {
                Frame::new(registers.to_start::<A>()?, is_exact).position()
            }
            Self::Sample(sample) => match sample.registers(space).position::<A>() {
                [Some(ip), Some(sp), fp] => Position {
                    ip,
                    sp,
                    fp: fp.unwrap_or(0),
                    is_exact,
                },
                _ => return Err(Error::MissingRegister),
            },
        })
    }

    /// The space as a walk sees it that begins with this stack pointer.
    #[inline(always)]
    pub(super) fn view(
        &self,
        space: &'a AddressSpace,
        processor: Processor,
        sp: u64,
        options: &WalkOptions,
    ) -> Snapshot<'a> {
        let (address, bytes) = match *self {
            Self::CopiedStack {
                address,
                bytes: bytes @ [_, ..],
                ..
            } => (address, bytes),
            Self::Sample(sample) => (sp, sample.stack),
            // Without a copy, the stack ends where it begins.
            _ => (sp, &[][..]),
        };
        let mut view = Snapshot::new(
            &space.mappings,
            processor,
            Bytes { address, bytes },
            space.memory(),
        );
        view.bound(options.stack.start, options.stack.end);
        if options.time != 0 && space.mappings.generated.files.has_jitdump() {
            view.moment = Moment::of_nanoseconds(options.time);
        }
        view
    }

    pub(super) fn registers<A: Arch>(&self, space: &AddressSpace) -> arch::Registers<A> {
        match self {
            Self::Registers(registers) | Self::CopiedStack { registers, .. } => {
                registers.to_start().unwrap_or(arch::Registers::UNKNOWN)
            }
            Self::Sample(sample) => sample.registers(space).all(),
        }
    }
}

impl Sample<'_> {
    #[inline(always)]
    fn registers(&self, space: &AddressSpace) -> PerfRegisters<'_> {
        PerfRegisters {
            mask: self.mask,
            values: self.registers.as_chunks().0,
            is_wide: space.architecture().0.is_64(),
        }
    }
}
