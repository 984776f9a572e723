//! What an instruction does, in terms that hold on every processor.
//!
//! Only what bears on finding a caller is described: whole words moving between general registers
//! and memory, and where control goes next. Registers carry their DWARF numbers.

use arrayvec::ArrayVec;

/// A general register's DWARF number, or [`SCRATCH`].
pub type Reg = u8;

/// Holds a value between two effects of one instruction. Every general register is below it.
pub const SCRATCH: Reg = 34;

/// No supported processor has a longer instruction.
pub const LONGEST_INSTRUCTION: usize = 15;

/// `base + index * scale + offset`. Addresses relative to the instruction are already absolute.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Sum {
    pub base: Option<Reg>,
    pub index: Option<(Reg, i8)>,
    pub offset: i64,
}

impl Sum {
    pub const fn number(offset: i64) -> Self {
        Self {
            base: None,
            index: None,
            offset,
        }
    }

    pub const fn of(base: Reg, offset: i64) -> Self {
        Self {
            base: Some(base),
            index: None,
            offset,
        }
    }

    pub const fn indexed(self, index: Reg, scale: i8) -> Self {
        Self {
            index: Some((index, scale)),
            ..self
        }
    }
}

/// How a load widens what it reads.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Width {
    pub bytes: u8,
    pub signed: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Effect {
    /// `to = value`
    Set { to: Reg, value: Sum },
    /// `to = *from`
    Load { to: Reg, from: Sum, width: Width },
    /// `*to = value`, a whole word. `None` is a value that is not described.
    Store { to: Sum, value: Option<Reg> },
    /// Loads or stores the registers of a mask, the lowest first, in the words from `at` upwards.
    Several {
        registers: u32,
        at: Sum,
        is_load: bool,
    },
    /// The register gets a value that is not described, as when the stack is realigned.
    Clobber(Reg),
    /// Extends the sign of a value that was loaded from less than a word.
    ExtendSign(Reg),
    /// Sets the condition that a following branch tests.
    Compare(Reg, Sum),
}

impl Effect {
    /// Loads or stores a whole word of `word` bytes.
    pub fn transfer(register: Reg, place: Sum, word: u8, is_load: bool) -> Self {
        if is_load {
            let width = Width {
                bytes: word,
                signed: false,
            };
            Self::Load {
                to: register,
                from: place,
                width,
            }
        } else {
            Self::Store {
                to: place,
                value: Some(register),
            }
        }
    }
}

/// In order. Each sees the results of those before it.
pub type Effects = ArrayVec<Effect, 6>;

/// When a branch is taken, in terms of the [`Effect::Compare`] before it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Condition {
    Equal,
    NotEqual,
    Other,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Target {
    Address(u64),
    Register(Reg),
}

/// Where control goes once the effects have happened.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Flow {
    Next,
    /// Goes on to the next instruction, and may be there only to fill a gap.
    Idle,
    Branch(u64, Condition),
    Jump(Target),
    /// The effects leave out the return address, which the callee takes away again.
    Call(Target),
    /// Returns to the address in a register, then releases `arguments` more bytes of stack.
    Return {
        to: Reg,
        arguments: u16,
    },
    /// Returns to the address in a register, or else goes on to the next instruction.
    MayReturn(Reg),
    /// Execution does not continue here.
    Trap,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Instruction {
    pub length: u8,
    pub effects: Effects,
    pub flow: Flow,
}

/// A processor whose instructions can be read.
#[derive(Debug)]
pub struct InstructionSet {
    /// Describes the instruction at the start of the bytes, which lie at the given address.
    pub decode: fn(&[u8], u64) -> Option<Instruction>,
    /// Bytes in an address.
    pub word: u8,
    /// Every instruction starts at a multiple of this.
    pub alignment: u8,
    /// False for most bytes that start no call. It is much quicker than decoding them.
    pub may_be_call: fn(&[u8]) -> bool,
    /// No call instruction is longer.
    pub longest_call: u8,
    /// The ABI keeps the stack pointer a multiple of this at each call.
    pub call_alignment: u8,
    pub stack_pointer: Reg,
    pub frame_pointer: Reg,
    /// Where a call leaves its return address. `None` if it pushes it.
    pub link: Option<Reg>,
    /// Where a function leaves its result.
    pub result: Reg,
    /// The registers that a function hands back unchanged, without the stack pointer.
    pub preserved: &'static [Reg],
}
