//! PowerPC, in both word sizes and byte orders. Each frame starts with a pointer to its caller's,
//! and a function saves the link register in its caller's frame.

mod decode;
#[cfg(any(target_arch = "powerpc", target_arch = "powerpc64"))]
pub mod host;
#[cfg(any(target_arch = "powerpc", target_arch = "powerpc64"))]
pub mod preserved;

use super::effect::InstructionSet;
use super::packing::FixedReturn;
use super::signal::in_order;
use super::{Arch, Block, ShortStep, SignalFrame, Slot, runs};

/// The slots are r0 to r31, the instruction address and the link register.
#[derive(Clone, Copy)]
pub struct PowerPc<const WORD: u8, const BIG_ENDIAN: bool>;

pub type Ppc = PowerPc<4, true>;
pub type Ppc64 = PowerPc<8, true>;
pub type Ppc64le = PowerPc<8, false>;

/// Where a `ucontext_t` has its registers, or with 32 bits a pointer to them.
const CONTEXT_64: u16 = 232;
const CONTEXT_32: u16 = 48;

/// The words of a `struct pt_regs` that have slots.
const PT_REGS: [(usize, core::ops::Range<Slot>); 2] = [(0, 0..33), (36, 33..34)];

/// Where that structure has each slot.
const fn saved_at(word: u16) -> [u16; 34] {
    let mut offsets = in_order(word);
    offsets[33] = 36 * word;
    offsets
}

const SIGNAL_FRAMES_32: [SignalFrame; 2] = [
    SignalFrame {
        code: b"\x38\0\0\xac\x44\0\0\x02", // li r0, 172; sc
        instructions: &[0, 4],
        // Past a frame for the handler, and the `siginfo_t`.
        registers: Block::Behind(80 + 128 + CONTEXT_32),
        saved_at: &saved_at(4),
    },
    SignalFrame {
        code: b"\x38\0\0\x77\x44\0\0\x02", // li r0, 119; sc
        instructions: &[0, 4],
        registers: Block::Behind(64 + 28),
        saved_at: &saved_at(4),
    },
];

/// `code` is `addi r1, r1, 128; li r0, 172; sc`.
const fn signal_frames_64(code: &'static [u8]) -> [SignalFrame; 3] {
    let kernel = SignalFrame {
        code,
        instructions: &[0],
        registers: Block::At(128 + CONTEXT_64),
        saved_at: &const { saved_at(8) },
    };
    let popped = SignalFrame {
        instructions: &[4, 8],
        registers: Block::At(CONTEXT_64),
        ..kernel
    };
    let qemu_user = SignalFrame {
        code: code.split_at(4).1,
        instructions: &[0, 4],
        registers: Block::At(144 + CONTEXT_64),
        ..kernel
    };
    [kernel, popped, qemu_user]
}

impl<const WORD: u8, const BIG_ENDIAN: bool> PowerPc<WORD, BIG_ENDIAN> {
    const LINK_SAVE: u8 = if WORD == 8 { 16 } else { 4 };
    const PACKING: FixedReturn = FixedReturn {
        return_depth: -(Self::LINK_SAVE as i64),
        size_unit: 16,
        fp_unit: WORD as i64,
    };
}

impl<const WORD: u8, const BIG_ENDIAN: bool> Arch for PowerPc<WORD, BIG_ENDIAN> {
    type Values = [u64; 34];
    const ZEROS: Self::Values = [0; _];

    const MACHINE: object::elf::Machine = if WORD == 8 {
        object::elf::EM_PPC64
    } else {
        object::elf::EM_PPC
    };
    const WORD: u8 = WORD;
    const BIG_ENDIAN: bool = BIG_ENDIAN;
    const IP: Slot = 32;
    const SP: Slot = 1;
    const FP: Slot = 31;
    const LINK: Option<Slot> = Some(33);
    const PRESERVED: u64 = 0x3ffff << 14;
    const LINKAGE: u8 = Self::LINK_SAVE + WORD;
    const FRAME_RECORD: Option<ShortStep> = None;
    const BACK_CHAIN_LINK: Option<u8> = Some(Self::LINK_SAVE);
    const ALWAYS_CHAINS: bool = true;
    /// LLVM describes a frame before its prologue has made it, and after its epilogue.
    const HAS_FAULTY_TABLES: bool = true;
    /// `li r0, 1; sc`. With 32 bits the parent's return follows, which would mislead a reading.
    const THREAD_EXITS: &'static [&'static [u8]] = &[b"\x38\0\0\x01\x44\0\0\x02"];
    const COROUTINE_EXIT: Option<&'static [u8]> = Some(match (WORD, BIG_ENDIAN) {
        (4, _) => b"\x7f\xe3\xfb\x79", // mr. r3, r31
        (_, true) => b"\xe8\x21\0\0",  // ld r1, 0(r1)
        (_, false) => b"\0\0\x21\xe8",
    });
    const SIGNAL_FRAMES: &'static [SignalFrame] = match (WORD, BIG_ENDIAN) {
        (4, _) => &SIGNAL_FRAMES_32,
        (_, true) => &signal_frames_64(b"\x38\x21\0\x80\x38\0\0\xac\x44\0\0\x02"),
        (_, false) => &signal_frames_64(b"\x80\0\x21\x38\xac\0\0\x38\x02\0\0\x44"),
    };
    const INSTRUCTIONS: Option<&'static InstructionSet> =
        Some(&decode::instructions::<WORD, BIG_ENDIAN>());
    const PERF_REGISTERS: &'static [Slot] = &runs::<37>(&PT_REGS);
    const STATUS_REGISTERS: &'static [Slot] = &runs::<48>(&PT_REGS);

    fn slot(dwarf: u16) -> Option<Slot> {
        match dwarf {
            0..=31 => Some(dwarf as Slot),
            65 => Self::LINK,
            67 => Some(Self::IP),
            _ => None,
        }
    }

    fn pack(step: ShortStep) -> u16 {
        Self::PACKING.pack(step)
    }

    #[inline]
    fn unpack(packed: u16, from_fp: bool) -> ShortStep {
        Self::PACKING.unpack(packed, from_fp)
    }
}
