//! perf's samples.

use super::arguments::{items, required, sized};
use super::status::{OUTWARDS_ERROR_ARGUMENT, OUTWARDS_ERROR_MISSING_REGISTER};
use core::ffi::{c_int, c_void};
use outwards::{Sample, Start};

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

impl outwards_sample {
    /// # Safety
    /// The pointer must be null or valid for `'a`, and so must those in the sample.
    #[inline]
    pub(super) unsafe fn read<'a>(sample: *const Self) -> Result<Start<'a>, c_int> {
        // SAFETY: the caller's promise; zeros are null pointers.
        unsafe {
            let sample = sized(required(sample.cast::<usize>()).map(|_| sample)?)?;
            let size = sample.mask.count_ones() as usize * size_of::<u64>();
            Ok(Start::Sample(Sample {
                is_64_bit: match sample.abi {
                    0 => return Err(OUTWARDS_ERROR_MISSING_REGISTER),
                    OUTWARDS_SAMPLE_ABI_32 => false,
                    OUTWARDS_SAMPLE_ABI_64 => true,
                    _ => return Err(OUTWARDS_ERROR_ARGUMENT),
                },
                mask: sample.mask,
                registers: items(sample.registers.cast(), size)?,
                stack: items(sample.stack.cast(), sample.stack_size)?,
            }))
        }
    }
}
