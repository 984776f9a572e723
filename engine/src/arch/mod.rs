//! What differs between processors. Each is a type, so any host unwinds any of them; only the
//! `host` modules, which touch live registers, are compiled for one alone.

pub mod aarch64;
pub mod arm;
pub mod effect;
pub mod fault;
pub mod i386;
mod live;
mod packing;
mod perf;
pub mod powerpc;
mod processor;
mod registers;
pub mod riscv64;
pub mod s390x;
mod signal;
mod translation;
mod vector_length;
mod x86;
pub mod x86_64;

pub use perf::PerfRegisters;
pub use processor::Processor;
pub use processor::with_arch;
pub use registers::{Registers, slots_in};
pub use signal::{Block, SignalFrame};
pub use vector_length::VectorLength;

cfg_select! {
    target_arch = "x86_64" => { pub use x86_64::{X86_64 as Host, host}; }
    target_arch = "x86" => { pub use i386::{I386 as Host, host}; }
    target_arch = "aarch64" => { pub use aarch64::{Aarch64 as Host, host}; }
    target_arch = "arm" => { pub use arm::{Arm as Host, host}; }
    target_arch = "powerpc" => { pub use powerpc::{Ppc as Host, host}; }
    all(target_arch = "powerpc64", target_endian = "big") => { pub use powerpc::{Ppc64 as Host, host}; }
    target_arch = "powerpc64" => { pub use powerpc::{Ppc64le as Host, host}; }
    target_arch = "riscv64" => { pub use riscv64::{Riscv64 as Host, host}; }
    target_arch = "s390x" => { pub use s390x::{S390x as Host, host}; }
}

/// Makes a function naked, for a body of `with_caller!`.
///
/// Under PowerPC's ELFv1 ABI a function's symbol is a descriptor in `.opd`, and rustc makes none for
/// a naked function. So the function is put in that section, by a name whose `#` hides the flags
/// that rustc adds, and its body begins with the descriptor.
#[doc(hidden)]
#[macro_export]
macro_rules! __naked {
    ($($function:tt)*) => {
        #[unsafe(naked)]
        #[cfg_attr(target_abi = "elfv1", unsafe(link_section = ".opd,\"aw\" #"))]
        $($function)*
    };
}
pub use __naked as naked;

/// The bits of this process's return addresses that are not a signature.
#[inline]
pub fn host_address_mask() -> u64 {
    cfg_select! {
        target_arch = "aarch64" => host::address_mask(),
        _ => u64::MAX,
    }
}

/// The calling thread's value of [`Arch::VECTOR_LENGTH`]. Asking may turn the vector unit on, so it
/// is for a walk that has met code that uses it.
pub fn host_vector_length() -> Option<u64> {
    cfg_select! {
        any(target_arch = "aarch64", target_arch = "riscv64") => host::vector_length(),
        _ => None,
    }
}

/// A register's place in a register set. The integer registers have their DWARF numbers.
pub type Slot = u8;
/// Stands for a register that no walk needs.
pub const NO_SLOT: Slot = Slot::MAX;

/// A numbering of registers, from runs of slots and the number at which each starts.
const fn runs<const N: usize>(runs: &[(usize, core::ops::Range<Slot>)]) -> [Slot; N] {
    let (mut slots, mut rest) = ([NO_SLOT; N], runs);
    while let [(first, run), others @ ..] = rest {
        let mut slot = run.start;
        while slot < run.end {
            slots[*first + (slot - run.start) as usize] = slot;
            slot += 1;
        }
        rest = others;
    }
    slots
}

pub trait Arch: Copy + 'static {
    /// One `u64` for each slot, 60 at most.
    type Values: Copy + AsRef<[u64]> + AsMut<[u64]>;
    const ZEROS: Self::Values;

    const MACHINE: object::elf::Machine;
    const PROCESSOR: Processor = Processor::of::<Self>();
    /// Bytes in an address.
    const WORD: u8;
    const BIG_ENDIAN: bool = false;
    const DIALECT: &'static Dialect = &Dialect {
        word: Self::WORD,
        is_big_endian: Self::BIG_ENDIAN,
        vendor: Self::DWARF_VENDOR,
        ip: Self::IP,
        slot: Self::slot,
    };
    const DWARF_VENDOR: gimli::Vendor = gimli::Vendor::Default;
    const IP: Slot;
    const SP: Slot;
    const FP: Slot;
    const LINK: Option<Slot> = None;
    /// The general registers that a call preserves, as a mask of slots.
    const PRESERVED: u64;
    /// The floating-point registers that a call preserves, if they have slots. Each has 8 bytes.
    const PRESERVED_FLOATS: u64 = 0;
    /// The canonical frame address of a call, less the caller's stack pointer.
    const CFA_BIAS: u8 = 0;
    /// How far above the caller's stack pointer a function may save registers.
    const LINKAGE: u8 = 0;
    /// Where in those bytes it saves the caller's stack pointer itself.
    const OWN_SP_SAVED_AT: Option<u8> = None;
    /// Whether a function saves registers below the address in its frame pointer.
    const SAVES_BELOW_FP: bool = false;
    /// Whether a saved return address may carry a signature in its high bits.
    const SIGNS_RETURN_ADDRESSES: bool = false;
    const VECTOR_LENGTH: Option<&'static VectorLength> = None;
    /// Whether modules describe their frames in `.ARM.exidx`.
    const HAS_EXIDX: bool = false;
    /// Whether common tables are known to be wrong at some instructions.
    const HAS_FAULTY_TABLES: bool = false;
    /// The frame of a function that has set up its frame pointer.
    const FRAME_RECORD: Option<ShortStep>;
    /// If the stack pointer points to the caller's: how far above that the return address is.
    const BACK_CHAIN_LINK: Option<u8> = None;
    /// Whether the ABI demands that chain of all code.
    const ALWAYS_CHAINS: bool = false;
    /// The code with which C libraries end a thread whose function returns, if no table marks it.
    const THREAD_EXITS: &'static [&'static [u8]] = &[];
    /// The code to which `makecontext` makes a function return, if no table marks it.
    const COROUTINE_EXIT: Option<&'static [u8]> = None;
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

    /// How to read the instructions around `address`.
    #[inline]
    fn instructions(
        _read: &mut dyn FnMut(u64, &mut [u8]) -> usize,
        _address: u64,
    ) -> Option<&'static effect::InstructionSet> {
        Self::INSTRUCTIONS
    }

    /// The slot of a DWARF register, or `None` for one that no walk needs.
    fn slot(dwarf: u16) -> Option<Slot>;

    /// The length of the instruction at the start of `code`, if a glance shows that it neither moves
    /// the stack pointer nor calls a function.
    #[inline]
    fn leaf_instruction(_code: &[u8]) -> Option<usize> {
        None
    }

    /// A step as a number from 8 up to 2^14, not counting `from_fp`. The engine keeps the number
    /// only if [`Arch::unpack`] gives the step back, so fields that do not fit may just be cut.
    fn pack(step: ShortStep) -> u16;
    fn unpack(packed: u16, from_fp: bool) -> ShortStep;

    /// The address to which a saved return address leads, without mode bits.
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
    pub return_depth: i64,
    /// Zero if the frame pointer is unchanged.
    pub fp_depth: i64,
}

/// What reading a processor's unwind tables depends on. It is a value and not a type, so that one
/// copy of that code serves every processor.
pub struct Dialect {
    pub word: u8,
    pub is_big_endian: bool,
    pub vendor: gimli::Vendor,
    pub ip: Slot,
    slot: fn(u16) -> Option<Slot>,
}

impl Dialect {
    /// For reading the same tables with an eye to other registers.
    pub const fn with_slots(&self, slot: fn(u16) -> Option<Slot>) -> Self {
        Self { slot, ..*self }
    }

    pub fn slot(&self, register: gimli::Register) -> Option<Slot> {
        (self.slot)(register.0)
    }
}
