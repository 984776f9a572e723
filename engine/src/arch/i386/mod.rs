//! 32-bit x86, System V calling convention.

#[cfg(target_arch = "x86")]
pub mod host;

use super::effect::InstructionSet;
use super::packing::FixedReturn;
use super::{Arch, Block, NO_SLOT, ShortStep, SignalFrame, Slot};

#[derive(Clone, Copy)]
pub struct I386;

/// Where a `struct sigcontext` has eax, ecx, edx, ebx, esp, ebp, esi, edi and eip.
const SAVED_AT: [u16; 9] = [44, 40, 36, 32, 28, 24, 20, 16, 56];
/// Where a `ucontext_t` has that structure.
const CONTEXT_MACHINE: u16 = 20;

/// For a handler without `SA_SIGINFO`. The signal's number is on the stack, then the registers.
const PLAIN_FRAME: SignalFrame = SignalFrame {
    code: b"\x58\xb8\x77\0\0\0\xcd\x80", // pop %eax; mov $119, %eax; int $0x80
    instructions: &[0],
    registers: Block::At(4),
    saved_at: &SAVED_AT,
};

const PACKING: FixedReturn = FixedReturn {
    return_depth: 4,
    size_unit: 4,
    fp_unit: 4,
};

impl Arch for I386 {
    type Values = [u64; 9];
    const ZEROS: Self::Values = [0; _];

    const MACHINE: object::elf::Machine = object::elf::EM_386;
    const WORD: u8 = 4;
    const IP: Slot = 8;
    const SP: Slot = 4;
    const FP: Slot = 5;
    const PRESERVED: u64 = 1 << 3 | 0x7 << 5;
    /// glibc's string functions count their pushes backwards, or miss some.
    const HAS_FAULTY_TABLES: bool = true;
    /// `lea (%esp,%ebx,4), %esp`
    const COROUTINE_EXIT: Option<&'static [u8]> = Some(b"\x8d\x24\x9c");
    const FRAME_RECORD: Option<ShortStep> = Some(ShortStep {
        from_fp: true,
        size: 8,
        return_depth: 4,
        fp_depth: 8,
    });
    const SIGNAL_FRAMES: &'static [SignalFrame] = &[
        SignalFrame {
            code: b"\xb8\xad\0\0\0\xcd\x80", // mov $173, %eax; int $0x80
            instructions: &[0, 5],
            // Past the handler's three arguments and the `siginfo_t`.
            registers: Block::At(12 + 128 + CONTEXT_MACHINE),
            saved_at: &SAVED_AT,
        },
        PLAIN_FRAME,
        SignalFrame {
            instructions: &[1, 6],
            registers: Block::At(0),
            ..PLAIN_FRAME
        },
    ];
    const INSTRUCTIONS: Option<&'static InstructionSet> = Some(&super::x86::I386);
    const PERF_REGISTERS: &'static [Slot] = &[0, 3, 1, 2, 6, 7, 5, 4, 8];
    /// `struct user_regs_struct`
    const STATUS_REGISTERS: &'static [Slot] = &[
        3, 1, 2, 6, 7, 5, 0, NO_SLOT, NO_SLOT, NO_SLOT, NO_SLOT, NO_SLOT, 8, NO_SLOT, NO_SLOT, 4,
        NO_SLOT,
    ];

    fn slot(dwarf: u16) -> Option<Slot> {
        (dwarf <= 8).then_some(dwarf as Slot)
    }

    fn pack(step: ShortStep) -> u16 {
        PACKING.pack(step)
    }

    #[inline]
    fn unpack(packed: u16, from_fp: bool) -> ShortStep {
        PACKING.unpack(packed, from_fp)
    }
}
