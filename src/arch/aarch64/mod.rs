//! 64-bit Arm, little-endian.

mod decode;
#[cfg(target_arch = "aarch64")]
pub mod host;

use super::effect::InstructionSet;
use super::signal::in_order;
use super::{Arch, Block, ShortStep, SignalFrame, Slot, runs};

/// The slots are x0 to x30, sp, pc and d8 to d15.
#[derive(Clone, Copy)]
pub struct Aarch64;

const D8: Slot = 33;

/// Where a `ucontext_t` has x0.
const CONTEXT_X0: u16 = 184;
const SIGINFO_SIZE: u16 = 128;

// GCC saves the link register near the bottom of a frame and Clang near the top, so a packed step
// counts its place from either: 2 bits and a size of 10, or 4 bits and a size of 8.
const FROM_BOTTOM: u16 = 1 << 13;
const HAS_FP: u16 = 1;

impl Arch for Aarch64 {
    type Values = [u64; 41];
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
    const PERF_REGISTERS: &'static [Slot] = &runs::<33>(&[(0, 0..33)]);
    const STATUS_REGISTERS: &'static [Slot] = &runs::<34>(&[(0, 0..33)]);

    fn slot(dwarf: u16) -> Option<Slot> {
        match dwarf {
            0..=32 => Some(dwarf as Slot),
            72..=79 => Some(dwarf as Slot - 72 + D8),
            _ => None,
        }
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
