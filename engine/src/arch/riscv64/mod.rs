//! 64-bit RISC-V.

mod decode;
#[cfg(target_arch = "riscv64")]
pub mod host;

use super::effect::InstructionSet;
use super::packing::SavedPair;
use super::signal::in_order;
use super::{Arch, Block, ShortStep, SignalFrame, Slot, VectorLength, runs};

/// The slots are pc, in the place of the zero register, x1 to x31 and vlenb.
#[derive(Clone, Copy)]
pub struct Riscv64;

/// Where a `ucontext_t` has pc.
const CONTEXT_PC: u16 = 176;
const SIGINFO_SIZE: u16 = 128;

/// The length of a vector register in bytes. DWARF numbers such registers from 4096.
const VLENB: Slot = 32;
const DWARF_VLENB: u16 = 4096 + 0xc22;
const NT_RISCV_VECTOR: u32 = 0x901;

const PACKING: SavedPair = SavedPair {
    word: 8,
    size_unit: 16,
};

impl Arch for Riscv64 {
    type Values = [u64; 33];
    const ZEROS: Self::Values = [0; _];

    const MACHINE: object::elf::Machine = object::elf::EM_RISCV;
    const WORD: u8 = 8;
    const IP: Slot = 0;
    const SP: Slot = 2;
    const FP: Slot = 8;
    const LINK: Option<Slot> = Some(1);
    const PRESERVED: u64 = 0x3 << 8 | 0x3ff << 18;
    const SAVES_BELOW_FP: bool = true;
    const VECTOR_LENGTH: Option<&'static VectorLength> = Some(&VectorLength {
        slot: VLENB,
        dwarf: DWARF_VLENB,
        operation: &[gimli::DW_OP_bregx.0, 0xa2, 0x38],
        possible: &[4, 8, 16, 32, 64, 128, 256, 512, 1024],
        register_sets: &[NT_RISCV_VECTOR],
        // It follows vstart, vl, vtype and vcsr.
        in_register_set: |_, bytes| {
            Some(u64::from_le_bytes(*bytes.get(32..)?.first_chunk()?)).filter(|&it| it != 0)
        },
        in_signal_frame: |_, _| None,
    });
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
        match dwarf {
            1..32 => Some(dwarf as Slot),
            DWARF_VLENB => Some(VLENB),
            _ => None,
        }
    }

    fn pack(step: ShortStep) -> u16 {
        PACKING.pack(step)
    }

    #[inline]
    fn unpack(packed: u16, from_fp: bool) -> ShortStep {
        PACKING.unpack(packed, from_fp)
    }
}
