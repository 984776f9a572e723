//! 64-bit Arm, little-endian.

mod decode;
#[cfg(target_arch = "aarch64")]
pub mod host;

use super::effect::InstructionSet;
use super::signal::in_order;
use super::vector_length::ReadWord;
use super::{Arch, Block, ShortStep, SignalFrame, Slot, VectorLength, runs};

/// The slots are x0 to x30, sp, pc, d8 to d15 and VG.
#[derive(Clone, Copy)]
pub struct Aarch64;

const D8: Slot = 33;
/// The length of an SVE vector, in units of 8 bytes.
const VG: Slot = 41;

/// Where a `ucontext_t` has x0.
const CONTEXT_X0: u16 = 184;
const SIGINFO_SIZE: u16 = 128;
/// Where a `ucontext_t` has what follows the general registers.
pub const RECORDS: u64 = 464;

// GCC saves the link register near the bottom of a frame and Clang near the top, so a packed step
// counts its place from either: 2 bits and a size of 10, or 4 bits and a size of 8.
const FROM_BOTTOM: u16 = 1 << 13;
const HAS_FP: u16 = 1;

const NT_ARM_SVE: u32 = 0x405;
const NT_ARM_SSVE: u32 = 0x40b;

/// Both sets begin with a `user_sve_header`. That of streaming mode counts only in that mode.
fn vg_in_register_set(kind: u32, header: &[u8]) -> Option<u64> {
    let &[low, high, _, _, flags] = header.get(8..)?.first_chunk()?;
    let is_in_use = kind == NT_ARM_SVE || kind == NT_ARM_SSVE && flags & 1 != 0;
    let vg = u64::from(u16::from_le_bytes([low, high]) / 8);
    (is_in_use && vg != 0).then_some(vg)
}

/// The kernel follows a context's general registers with records, each with a magic number and a
/// size. The floating-point one is first, and that of SVE among the next few.
fn vg_in_context(context: u64, read: ReadWord) -> Option<u64> {
    const FPSIMD_HEADER: u64 = 528 << 32 | 0x4650_8001;
    const SVE_MAGIC: u32 = 0x5356_4501;
    let mut record = context.checked_add(RECORDS)?;
    let mut header = read(record).filter(|&header| header == FPSIMD_HEADER)?;
    for _ in 0..8 {
        record = record.checked_add(header >> 32)?;
        header = read(record).filter(|header| (16..64 << 10).contains(&(header >> 32)))?;
        if header as u32 == SVE_MAGIC {
            return Some((read(record.checked_add(8)?)? & 0xffff) / 8).filter(|&vg| vg != 0);
        }
    }
    None
}

impl Arch for Aarch64 {
    type Values = [u64; 42];
    const ZEROS: Self::Values = [0; _];

    const MACHINE: object::elf::Machine = object::elf::EM_AARCH64;
    const WORD: u8 = 8;
    const DWARF_VENDOR: gimli::Vendor = gimli::Vendor::AArch64;
    const IP: Slot = 32;
    const SP: Slot = 31;
    const FP: Slot = 29;
    const LINK: Option<Slot> = Some(30);
    const PRESERVED: u64 = 0x7ff << 19;
    const PRESERVED_FLOATS: u64 = 0xff << D8;
    const SIGNS_RETURN_ADDRESSES: bool = true;
    const VECTOR_LENGTH: Option<&'static VectorLength> = Some(&VectorLength {
        slot: VG,
        dwarf: 46,
        operation: &[gimli::DW_OP_bregx.0, 46],
        possible: &[2, 4, 8, 16, 32],
        register_sets: &[NT_ARM_SVE, NT_ARM_SSVE],
        in_register_set: vg_in_register_set,
        in_signal_frame: |sp, read| vg_in_context(sp.checked_add(SIGINFO_SIZE.into())?, read),
    });
    const FRAME_RECORD: Option<ShortStep> = Some(ShortStep {
        from_fp: true,
        size: 16,
        return_depth: 8,
        fp_depth: 16,
    });
    const SIGNAL_FRAMES: &'static [SignalFrame] = &[SignalFrame {
        code: b"\x68\x11\x80\xd2\x01\0\0\xd4", // mov x8, #139; svc #0
        instructions: &[0, 4],
        registers: Block::At(SIGINFO_SIZE + CONTEXT_X0),
        saved_at: &in_order::<33>(8),
    }];
    const INSTRUCTIONS: Option<&'static InstructionSet> = Some(&decode::INSTRUCTIONS);
    const PERF_REGISTERS: &'static [Slot] = &runs::<47>(&[(0, 0..33), (46, VG..VG + 1)]);
    const STATUS_REGISTERS: &'static [Slot] = &runs::<34>(&[(0, 0..33)]);

    fn slot(dwarf: u16) -> Option<Slot> {
        match dwarf {
            0..=32 => Some(dwarf as Slot),
            46 => Some(VG),
            72..=79 => Some(dwarf as Slot - 72 + D8),
            _ => None,
        }
    }

    #[inline]
    fn leaf_instruction(code: &[u8]) -> Option<usize> {
        let word = u32::from_le_bytes(*code.first_chunk()?);
        let is = |mask: u32, bits: u32| word & mask == bits;
        let is_refused = if is(0x1c00_0000, 0x1400_0000) {
            // `bl` and `blr`, among the branches.
            is(0xfc00_0000, 0x9400_0000) || is(0xfee0_0000, 0xd620_0000)
        } else if is(0x0a00_0000, 0x0800_0000) {
            // A load or a store may write back to its base.
            word >> 5 & 31 == 31
        } else {
            // In `cmp`, `cmn` and `tst`, and among vectors, register 31 is not the stack pointer.
            let sets_flags = is(0x3f00_0000, 0x3100_0000)
                || is(0x3f00_0000, 0x2b00_0000)
                || is(0x7f80_0000, 0x7200_0000)
                || is(0x7f00_0000, 0x6a00_0000);
            word & 31 == 31 && !sets_flags && !is(0x0e00_0000, 0x0e00_0000)
        };
        (!is_refused).then_some(4)
    }

    fn pack(step: ShortStep) -> u16 {
        let size = (step.size / 16) as u16;
        let has_fp = if step.fp_depth == 0 { 0 } else { HAS_FP };
        match step.size.wrapping_sub(step.return_depth as u64) / 8 {
            height @ 0..4 => FROM_BOTTOM | (size & 0x3ff) << 3 | (height as u16) << 1 | has_fp,
            _ => (size & 0xff) << 5 | ((step.return_depth / 8) as u16 & 0xf) << 1 | has_fp,
        }
    }

    #[inline]
    fn unpack(packed: u16, from_fp: bool) -> ShortStep {
        let field = |shift: u16, mask: u16| i64::from(packed >> shift & mask);
        let (size, return_depth) = if packed & FROM_BOTTOM != 0 {
            (field(3, 0x3ff) * 16, field(3, 0x3ff) * 16 - field(1, 3) * 8)
        } else {
            (field(5, 0xff) * 16, field(1, 0xf) * 8)
        };
        ShortStep {
            from_fp,
            size: size as u64,
            return_depth,
            fp_depth: field(0, HAS_FP) * (return_depth + 8),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::arch::PerfRegisters;

    #[test]
    fn streaming_mode_has_its_own_length() {
        let header = |flags| [16, 0, 0, 0, 0, 0, 0, 0, 64, 0, 0, 1, flags, 0, 0, 0];
        assert_eq!(vg_in_register_set(NT_ARM_SVE, &header(0)), Some(8));
        assert_eq!(vg_in_register_set(NT_ARM_SSVE, &header(0)), None);
        assert_eq!(vg_in_register_set(NT_ARM_SSVE, &header(1)), Some(8));
        assert_eq!(vg_in_register_set(NT_ARM_SVE, &header(0)[..9]), None);
    }

    #[test]
    fn a_sample_has_the_length_as_register_46() {
        let sample = PerfRegisters {
            mask: 1 << 32 | 1 << 46,
            values: &[0x1000u64.to_ne_bytes(), 4u64.to_ne_bytes()],
            is_wide: true,
        };
        assert_eq!(sample.all::<Aarch64>().get(VG), Some(4));
    }
}
