//! Walks in another process: from perf's samples, or from registers.

use super::arguments::{items, required, sized};
use super::registers::outwards_registers;
use super::space::outwards_space;
use super::status::{
    OUTWARDS_ERROR_ARCH, OUTWARDS_ERROR_ARGUMENT, OUTWARDS_ERROR_MISSING_REGISTER,
};
use super::trace::outwards_walk_options;
use crate::arch::{Arch, PerfRegisters, Processor, Registers};
use crate::space::foreign::{Bytes, Snapshot};
use crate::unwind::{Frame, Position};
use core::ffi::{c_int, c_void};

/// `PERF_SAMPLE_REGS_ABI_32`
pub const OUTWARDS_SAMPLE_ABI_32: u64 = 1;
/// `PERF_SAMPLE_REGS_ABI_64`
pub const OUTWARDS_SAMPLE_ABI_64: u64 = 2;

/// A thread's registers and a copy of its stack, as `perf_event_open` records them.
#[repr(C)]
pub struct outwards_sample {
    /// `sizeof(outwards_sample)`
    pub size: usize,
    /// `OUTWARDS_SAMPLE_ABI_32` or `_64`. perf gives 0 for a sample without user registers.
    pub abi: u64,
    /// Bit n is set if perf's register n is given: the event's `sample_regs_user`.
    pub mask: u64,
    /// One value for each bit of the mask, lowest first, in the host's byte order.
    pub registers: *const u64,
    /// The bytes from the stack pointer up, as the process had them.
    pub stack: *const c_void,
    /// How many of them are valid: perf's `dyn_size`.
    pub stack_size: usize,
}

/// Where a walk in another process starts.
pub(super) struct Start<'a> {
    space: &'a outwards_space,
    pub processor: Processor,
    given: Given<'a>,
    stack: &'a [u8],
}

enum Given<'a> {
    Registers(&'a outwards_registers),
    Sample(PerfRegisters<'a>),
}

impl<'a> Start<'a> {
    /// # Safety
    /// The pointers must be null or valid for `'a`, and so must those in the sample.
    #[inline]
    pub unsafe fn of_sample(
        space: *const outwards_space,
        sample: *const outwards_sample,
    ) -> Result<Self, c_int> {
        // SAFETY: the caller's promise; zeros are null pointers.
        let (space, sample, values, stack) = unsafe {
            let sample = sized(required(sample.cast::<usize>()).map(|_| sample)?)?;
            let size = sample.mask.count_ones() as usize * size_of::<u64>();
            let values = items(
                sample.registers.cast(),
                if sample.abi == 0 { 0 } else { size },
            )?;
            let stack = items(sample.stack.cast(), sample.stack_size)?;
            (required(space)?, sample, values, stack)
        };
        let recorded = space.mappings.processor();
        let processor = match sample.abi {
            0 => return Err(OUTWARDS_ERROR_MISSING_REGISTER),
            OUTWARDS_SAMPLE_ABI_32 => recorded.narrow(),
            OUTWARDS_SAMPLE_ABI_64 if recorded.is_64() => recorded,
            OUTWARDS_SAMPLE_ABI_64 => return Err(OUTWARDS_ERROR_ARCH),
            _ => return Err(OUTWARDS_ERROR_ARGUMENT),
        };
        Ok(Self {
            space,
            processor,
            given: Given::Sample(PerfRegisters {
                mask: sample.mask,
                values: values.as_chunks().0,
                is_wide: recorded.is_64(),
            }),
            stack,
        })
    }

    /// # Safety
    /// The options' copy of the stack must be valid for `'a`.
    pub unsafe fn of_registers(
        space: &'a outwards_space,
        registers: &'a outwards_registers,
        options: &outwards_walk_options,
    ) -> Result<Self, c_int> {
        let size = match options.stack_copy.is_null() {
            true => Ok(0),
            false => usize::try_from(options.stack_end - options.stack_start),
        };
        Ok(Self {
            space,
            processor: space.mappings.processor(),
            given: Given::Registers(registers),
            // SAFETY: the caller's promise.
            stack: unsafe { items(options.stack_copy.cast(), size.unwrap_or(usize::MAX)) }?,
        })
    }

    /// The first frame in brief, and the space as its walk sees it.
    #[inline(always)]
    pub fn begin<A: Arch>(
        &self,
        options: &outwards_walk_options,
    ) -> Result<(Position, Snapshot<'a>), c_int> {
        let is_exact = options.starts_exact();
        let (position, address) = match &self.given {
            Given::Registers(given) => {
                let frame = Frame::new(given.to_start::<A>()?, is_exact);
                (frame.position(), options.stack_start)
            }
            Given::Sample(given) => {
                let [Some(ip), Some(sp), fp] = given.position::<A>() else {
                    return Err(OUTWARDS_ERROR_MISSING_REGISTER);
                };
                let fp = fp.unwrap_or(0);
                (
                    Position {
                        ip,
                        sp,
                        fp,
                        is_exact,
                    },
                    sp,
                )
            }
        };
        let bytes = self.stack;
        // Without a copy, the stack ends where it begins.
        let address = if bytes.is_empty() {
            position.sp
        } else {
            address
        };
        let (mappings, memory) = (&self.space.mappings, self.space.memory());
        let mut view = Snapshot::new(mappings, A::PROCESSOR, Bytes { address, bytes }, memory);
        view.bound(options.stack_start, options.stack_end);
        Ok((position, view))
    }

    pub fn registers<A: Arch>(&self) -> Registers<A> {
        match &self.given {
            Given::Registers(given) => given.to_start().unwrap_or(Registers::UNKNOWN),
            Given::Sample(given) => given.all(),
        }
    }
}
