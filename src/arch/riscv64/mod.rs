//! 64-bit RISC-V.

mod decode;
#[cfg(target_arch = "riscv64")]
pub mod host;

use super::effect::InstructionSet;
use super::packing::SavedPair;
use super::signal::in_order;
use super::{Arch, Block, ShortStep, SignalFrame, Slot, runs};

/// The slots are pc, in the place of the zero register, and x1 to x31.
#[derive(Clone, Copy)]
pub struct Riscv64;

/// Where a `ucontext_t` has pc.
const CONTEXT_PC: u16 = 176;
const SIGINFO_SIZE: u16 = 128;

const PACKING: SavedPair = SavedPair {
    word: 8,
    size_unit: 16,
};

impl Arch for Riscv64 {
    type Values = [u64; 32];
    const ZEROS: Self::Values = [0; _];

    const MACHINE: object::elf::Machine = object::elf::EM_RISCV;
    const WORD: u8 = 8;
    const IP: Slot = 0;
    const SP: Slot = 2;
    const FP: Slot = 8;
    const LINK: Option<Slot> = Some(1);
    const PRESERVED: u64 = 0x3 << 8 | 0x3ff << 18;
    const SAVES_BELOW_FP: bool = true;
    const FRAME_RECORD: Option<ShortStep> = Some(ShortStep {
        from_fp: true,
        size: 0,
        return_depth: 8,
        fp_depth: 16,
    });
    const SIGNAL_FRAMES: &'static [SignalFrame] = &[SignalFrame {
        code: b"\x93\x08\xb0\x08\x73\0\0\0", // li a7, 139; ecall
        instructions: &[0, 4],
        registers: Block::At(SIGINFO_SIZE + CONTEXT_PC),
        saved_at: &in_order::<32>(8),
    }];
    const INSTRUCTIONS: Option<&'static InstructionSet> = Some(&decode::INSTRUCTIONS);
    const PERF_REGISTERS: &'static [Slot] = &runs::<32>(&[(0, 0..32)]);
    const STATUS_REGISTERS: &'static [Slot] = Self::PERF_REGISTERS;

    fn slot(dwarf: u16) -> Option<Slot> {
        (1..32).contains(&dwarf).then_some(dwarf as Slot)
    }

    fn pack(step: ShortStep) -> u16 {
        PACKING.pack(step)
    }

    #[inline]
    fn unpack(packed: u16, from_fp: bool) -> ShortStep {
        PACKING.unpack(packed, from_fp)
    }
}
