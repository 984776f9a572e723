//! 32-bit Arm, little-endian, in both the Arm and the Thumb instruction set.

mod decode;
#[cfg(target_arch = "arm")]
pub mod host;

use super::effect::InstructionSet;
use super::packing::SavedPair;
use super::signal::in_order;
use super::{Arch, Block, ShortStep, SignalFrame, Slot, runs};

/// The slots are r0 to r15 and d8 to d15. Only the low half of the latter fits, so they are read
/// from where they were saved.
#[derive(Clone, Copy)]
pub struct Arm;

const D8: Slot = 16;

/// Where a `ucontext_t` has r0.
const CONTEXT_R0: u16 = 32;
const SIGINFO_SIZE: u16 = 128;

const PACKING: SavedPair = SavedPair {
    word: 4,
    size_unit: 4,
};

/// A trampoline that loads r7 and then ends with a system call of `call_size` bytes.
const fn trampoline(code: &'static [u8], call_size: usize, context: u16) -> SignalFrame {
    SignalFrame {
        code,
        instructions: match code.len() - call_size {
            2 => &[0, 2],
            _ => &[0, 4],
        },
        registers: Block::At(context + CONTEXT_R0),
        saved_at: &const { in_order::<16>(4) },
    }
}

impl Arch for Arm {
    type Values = [u64; 24];
    const ZEROS: Self::Values = [0; _];

    const MACHINE: object::elf::Machine = object::elf::EM_ARM;
    const WORD: u8 = 4;
    const IP: Slot = 15;
    const SP: Slot = 13;
    /// Thumb code has r7 instead, and such frames take the general step.
    const FP: Slot = 11;
    const LINK: Option<Slot> = Some(14);
    const PRESERVED: u64 = 0xff << 4;
    const PRESERVED_FLOATS: u64 = 0xff << D8;
    const SAVES_BELOW_FP: bool = true;
    const HAS_EXIDX: bool = true;
    /// Compilers and instruction sets each lay it out in their own way.
    const FRAME_RECORD: Option<ShortStep> = None;
    /// `mov r7, #1; svc 0` in Thumb-2 and Arm.
    const THREAD_EXITS: &'static [&'static [u8]] =
        &[b"\x4f\xf0\x01\x07\0\xdf", b"\x01\x70\xa0\xe3\0\0\0\xef"];
    /// `movs r0, r4`
    const COROUTINE_EXIT: Option<&'static [u8]> = Some(b"\x04\0\xb0\xe1");
    // `rt_sigreturn` (173) and `sigreturn` (119): in Thumb-2, Arm, the kernel's Arm and Thumb.
    const SIGNAL_FRAMES: &'static [SignalFrame] = &[
        trampoline(b"\x4f\xf0\xad\x07\0\xdf", 2, SIGINFO_SIZE),
        trampoline(b"\xad\x70\xa0\xe3\0\0\0\xef", 4, SIGINFO_SIZE),
        trampoline(b"\xad\x70\xa0\xe3\xad\0\x90\xef", 4, SIGINFO_SIZE),
        trampoline(b"\xad\x27\0\xdf", 2, SIGINFO_SIZE),
        trampoline(b"\x4f\xf0\x77\x07\0\xdf", 2, 0),
        trampoline(b"\x77\x70\xa0\xe3\0\0\0\xef", 4, 0),
        trampoline(b"\x77\x70\xa0\xe3\x77\0\x90\xef", 4, 0),
        trampoline(b"\x77\x27\0\xdf", 2, 0),
    ];
    const INSTRUCTIONS: Option<&'static InstructionSet> = Some(&decode::THUMB);
    const PERF_REGISTERS: &'static [Slot] = &runs::<16>(&[(0, 0..16)]);
    /// The kernel gives lr, sp and pc under aarch64's numbers too.
    const WIDE_PERF_REGISTERS: &'static [Slot] =
        &runs::<33>(&[(0, 0..16), (30, 14..15), (31, 13..14), (32, 15..16)]);
    const STATUS_REGISTERS: &'static [Slot] = &runs::<18>(&[(0, 0..16)]);

    fn instructions(
        read: &mut dyn FnMut(u64, &mut [u8]) -> usize,
        address: u64,
    ) -> Option<&'static InstructionSet> {
        Some(decode::set_at(read, address))
    }

    fn slot(dwarf: u16) -> Option<Slot> {
        match dwarf {
            0..=15 => Some(dwarf as Slot),
            // GCC names a double register by the single ones that it overlaps.
            80..=95 if dwarf.is_multiple_of(2) => Some((dwarf - 80) as Slot / 2 + D8),
            264..=271 => Some((dwarf - 264) as Slot + D8),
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

    /// The lowest bit selects Thumb.
    #[inline]
    fn code_address(saved: u64) -> u64 {
        saved & !1
    }
}
