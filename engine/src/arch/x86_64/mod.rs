//! x86-64, System V calling convention.

#[cfg(target_arch = "x86_64")]
pub mod host;

use super::effect::InstructionSet;
use super::{Arch, Block, NO_SLOT, ShortStep, SignalFrame, Slot};

#[derive(Clone, Copy)]
pub struct X86_64;

/// Where a `ucontext_t` has rax, rdx, rcx, rbx, rsi, rdi, rbp, rsp, r8 to r15 and rip.
const CONTEXT_OFFSETS: [u16; 17] = [
    144, 136, 152, 128, 112, 104, 120, 160, 40, 48, 56, 64, 72, 80, 88, 96, 168,
];

impl Arch for X86_64 {
    type Values = [u64; 17];
    const ZEROS: Self::Values = [0; _];

    const MACHINE: object::elf::Machine = object::elf::EM_X86_64;
    const WORD: u8 = 8;
    const IP: Slot = 16;
    const SP: Slot = 7;
    const FP: Slot = 6;
    const PRESERVED: u64 = 1 << 3 | 1 << 6 | 0xf << 12;
    const FRAME_RECORD: Option<ShortStep> = Some(ShortStep {
        from_fp: true,
        size: 16,
        return_depth: 8,
        fp_depth: 16,
    });
    /// musl's `mov %eax, %edi; xor %eax, %eax; mov $60, %al; syscall`.
    const THREAD_EXITS: &'static [&'static [u8]] = &[b"\x89\xc7\x31\xc0\xb0\x3c\x0f\x05"];
    const SIGNAL_FRAMES: &'static [SignalFrame] = &[
        SignalFrame {
            code: b"\x48\xc7\xc0\x0f\0\0\0\x0f\x05", // mov $15, %rax; syscall
            instructions: &[0, 7],
            registers: Block::At(0),
            saved_at: &CONTEXT_OFFSETS,
        },
        SignalFrame {
            code: b"\xb8\x0f\0\0\0\x0f\x05", // mov $15, %eax; syscall
            instructions: &[0, 5],
            registers: Block::At(0),
            saved_at: &CONTEXT_OFFSETS,
        },
    ];
    const INSTRUCTIONS: Option<&'static InstructionSet> = Some(&super::x86::X86_64);
    /// rax, rbx, rcx, rdx, rsi, rdi, rbp, rsp, rip, the flags, six segments and r8 to r15.
    const PERF_REGISTERS: &'static [Slot] = &[
        0, 3, 2, 1, 4, 5, 6, 7, 16, NO_SLOT, NO_SLOT, NO_SLOT, NO_SLOT, NO_SLOT, NO_SLOT, NO_SLOT,
        8, 9, 10, 11, 12, 13, 14, 15,
    ];
    /// `struct user_regs_struct`
    const STATUS_REGISTERS: &'static [Slot] = &[
        15, 14, 13, 12, 6, 3, 11, 10, 9, 8, 0, 2, 1, 4, 5, NO_SLOT, 16, NO_SLOT, NO_SLOT, 7,
        NO_SLOT, NO_SLOT, NO_SLOT, NO_SLOT, NO_SLOT, NO_SLOT, NO_SLOT,
    ];

    fn slot(dwarf: u16) -> Option<Slot> {
        (dwarf <= 16).then_some(dwarf as Slot)
    }

    #[inline]
    fn leaf_instruction(code: &[u8]) -> Option<usize> {
        super::x86::leaf::length(code)
    }

    /// The size is a multiple of 8, which leaves three bits for rbp's depth in words.
    fn pack(step: ShortStep) -> u16 {
        (step.size & 0x3ff8 | (step.fp_depth as u64 / 8) & 7) as u16
    }

    #[inline]
    fn unpack(packed: u16, from_fp: bool) -> ShortStep {
        let packed = u64::from(packed);
        ShortStep {
            from_fp,
            size: packed & 0x3ff8,
            return_depth: 8,
            fp_depth: (packed & 7) as i64 * 8,
        }
    }
}
