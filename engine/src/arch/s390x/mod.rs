//! IBM Z. A function saves registers in an area at the bottom of its caller's frame.

mod decode;
#[cfg(target_arch = "s390x")]
pub mod host;

use super::effect::InstructionSet;
use super::packing::FixedReturn;
use super::{Arch, Block, ShortStep, SignalFrame, Slot, runs};

/// The slots are r0 to r15, the eight floating-point registers in which leaf functions keep
/// general ones, and the instruction address.
#[derive(Clone, Copy)]
pub struct S390x;

const SAVE_AREA: u16 = 160;

/// Where an `mcontext_t` has r0 to r15, then f0, f2, f4, f6, f1, f3, f5, f7 and the address.
const SAVED_AT: [u16; 25] = [
    16, 24, 32, 40, 48, 56, 64, 72, 80, 88, 96, 104, 112, 120, 128, 136, 216, 232, 248, 264, 224,
    240, 256, 272, 8,
];
/// Where a `ucontext_t` has that structure.
const CONTEXT_MACHINE: u16 = 40;

const PACKING: FixedReturn = FixedReturn {
    return_depth: -112,
    size_unit: 8,
    fp_unit: -88,
};

impl Arch for S390x {
    type Values = [u64; 25];
    const ZEROS: Self::Values = [0; _];

    const MACHINE: object::elf::Machine = object::elf::EM_S390;
    const WORD: u8 = 8;
    const BIG_ENDIAN: bool = true;
    const IP: Slot = 24;
    const SP: Slot = 15;
    const FP: Slot = 11;
    const LINK: Option<Slot> = Some(14);
    const PRESERVED: u64 = 0xff << 6;
    const CFA_BIAS: u8 = SAVE_AREA as u8;
    const LINKAGE: u8 = 128;
    const OWN_SP_SAVED_AT: Option<u8> = Some(120);
    const FRAME_RECORD: Option<ShortStep> = None;
    /// Only code built with `-mbackchain` keeps the chain.
    const BACK_CHAIN_LINK: Option<u8> = Some(112);
    const SIGNAL_FRAMES: &'static [SignalFrame] = &[
        SignalFrame {
            code: b"\x0a\xad", // svc 173
            instructions: &[0],
            // Past room for the trampoline, and the `siginfo_t`.
            registers: Block::At(SAVE_AREA + 8 + 128 + CONTEXT_MACHINE),
            saved_at: &SAVED_AT,
        },
        SignalFrame {
            code: b"\x0a\x77", // svc 119
            instructions: &[0],
            registers: Block::Behind(SAVE_AREA + 8),
            saved_at: &SAVED_AT,
        },
    ];
    const INSTRUCTIONS: Option<&'static InstructionSet> = Some(&decode::INSTRUCTIONS);
    /// r0 to r15, f0 to f15, the status mask and the address.
    const PERF_REGISTERS: &'static [Slot] = &runs::<34>(&[
        (0, 0..17),
        (17, 20..21),
        (18, 17..18),
        (19, 21..22),
        (20, 18..19),
        (21, 22..23),
        (22, 19..20),
        (23, 23..24),
        (33, 24..25),
    ]);
    const STATUS_REGISTERS: &'static [Slot] = &runs::<27>(&[(1, 24..25), (2, 0..16)]);

    fn slot(dwarf: u16) -> Option<Slot> {
        match dwarf {
            0..=23 => Some(dwarf as Slot),
            65 => Some(Self::IP),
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
