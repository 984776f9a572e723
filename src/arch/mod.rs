//! What differs between processors. Each is a type, so any host unwinds any of them; only the
//! `host` modules, which touch live registers, are compiled for one alone.

pub mod effect;
mod processor;
mod registers;
mod x86;
pub mod x86_64;

pub use processor::Processor;
pub(crate) use processor::with_arch;
pub use registers::{Registers, slots_in};
#[cfg(target_arch = "x86_64")]
pub use x86_64::{X86_64 as Host, host};

/// A register's place in a register set. The integer registers have their DWARF numbers.
pub type Slot = u8;
/// Stands for a register that no walk needs.
pub const NO_SLOT: Slot = Slot::MAX;

pub trait Arch: Copy + 'static {
    /// One `u64` for each slot, 64 at most.
    type Values: Copy + AsRef<[u64]> + AsMut<[u64]>;
    const ZEROS: Self::Values;

    const MACHINE: object::elf::Machine;
    const PROCESSOR: Processor = Processor::of::<Self>();
    /// Bytes in an address.
    const WORD: u8;
    const BIG_ENDIAN: bool = false;
    const DWARF_VENDOR: gimli::Vendor = gimli::Vendor::Default;
    const IP: Slot;
    const SP: Slot;
    const FP: Slot;
    const LINK: Option<Slot> = None;
    /// The slots that a call preserves, as a mask.
    const PRESERVED: u64;
    /// The frame of a function that has set up its frame pointer.
    const FRAME_RECORD: Option<ShortStep>;
    /// The kinds of frame that the kernel builds for a signal handler, the commonest first.
    const SIGNAL_FRAMES: &'static [SignalFrame];
    /// How to read instructions, for code that has no unwind table.
    const INSTRUCTIONS: Option<&'static effect::InstructionSet> = None;
    /// The slot of each register in perf's numbering, from `asm/perf_regs.h`.
    const PERF_REGISTERS: &'static [Slot];
    /// The same, when a 64-bit kernel has sampled a program of this processor.
    const WIDE_PERF_REGISTERS: &'static [Slot] = Self::PERF_REGISTERS;
    /// The slot of every word of `elf_gregset_t`, which core files and ptrace give.
    const STATUS_REGISTERS: &'static [Slot];

    /// The slot of a DWARF register, or `None` for one that no walk needs.
    fn slot(dwarf: u16) -> Option<Slot>;

    /// A step as a number from 8 up to 2^14, not counting `from_fp`. The engine keeps the number
    /// only if [`Arch::unpack`] gives the step back, so fields that do not fit may just be cut.
    fn pack(step: ShortStep) -> u16;
    fn unpack(packed: u16, from_fp: bool) -> ShortStep;

    /// The address to which a saved return address leads, without signature or mode bits.
    #[inline]
    fn code_address(saved: u64) -> u64 {
        saved
    }

    /// Cuts a sum down to an address.
    #[inline]
    fn wrap(value: u64) -> u64 {
        value & (u64::MAX >> (64 - 8 * Self::WORD))
    }

    /// The number that up to eight bytes of this processor's memory hold.
    #[inline]
    fn number(bytes: &[u8]) -> u64 {
        let mut all = [0; 8];
        if Self::BIG_ENDIAN {
            all[8 - bytes.len()..].copy_from_slice(bytes);
            u64::from_be_bytes(all)
        } else {
            all[..bytes.len()].copy_from_slice(bytes);
            u64::from_le_bytes(all)
        }
    }
}

/// The commonest way from a frame to its caller, which needs only two registers:
/// `sp' = (fp or sp) + size`, `ip' = *(sp' - return_depth)`, `fp' = *(sp' - fp_depth)`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct ShortStep {
    pub from_fp: bool,
    pub size: u64,
    pub return_depth: u64,
    /// Zero if the frame pointer is unchanged.
    pub fp_depth: u64,
}

/// A signal trampoline, and where the kernel leaves the interrupted registers for it.
pub struct SignalFrame {
    pub code: &'static [u8],
    /// The offset of each instruction in `code`.
    pub instructions: &'static [u8],
    /// Each slot's offset from the trampoline's stack pointer.
    pub saved_at: &'static [u16],
}
