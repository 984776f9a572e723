//! x86-64 instructions as [`Effect`]s.

use arrayvec::ArrayVec;
use yaxpeax_arch::LengthedInstruction;
use yaxpeax_x86::long_mode::{self as x86, Opcode, Operand, RegSpec, register_class as class};

use super::vector;
use crate::arch::effect::{
    Condition, Effect, Flow, Instruction, InstructionSet, Reg, SCRATCH, Sum, Target, Width,
};

pub static INSTRUCTIONS: InstructionSet = InstructionSet {
    decode,
    word: WORD,
    alignment: 1,
    longest_call: 9,
    call_alignment: 16,
    stack_pointer: SP,
    frame_pointer: BP,
    link: None,
    result: AX,
    preserved: &super::CALLEE_SAVED,
};

const WORD: u8 = 8;
/// DWARF numbers, in the order in which instructions encode the registers.
const NUMBERS: [Reg; 16] = [0, 2, 1, 3, 7, 6, 4, 5, 8, 9, 10, 11, 12, 13, 14, 15];
const AX: Reg = NUMBERS[0];
const CX: Reg = NUMBERS[1];
const DX: Reg = NUMBERS[2];
const SP: Reg = NUMBERS[4];
const BP: Reg = NUMBERS[5];
const SI: Reg = NUMBERS[6];
const DI: Reg = NUMBERS[7];
const WHOLE: Width = Width {
    bytes: WORD,
    signed: false,
};

fn decode(bytes: &[u8], address: u64) -> Option<Instruction> {
    let Ok(decoded) = x86::InstDecoder::default().decode_slice(bytes) else {
        return unknown_vector(bytes);
    };
    let length = u8::try_from(decoded.len().to_const()).ok()?;
    let next = address.wrapping_add(length.into());
    let mut translation = Translation {
        decoded: &decoded,
        next,
        effects: ArrayVec::new(),
    };
    let flow = match bytes {
        // Zeros would pass for `add %al, (%rax)`, but they are always filling or data.
        [0, 0, ..] => Flow::Trap,
        // Code finds its own address by calling the next instruction, a `pop`.
        [0xe8, 0, 0, 0, 0, 0x58..=0x5f, ..] => {
            translation.set(SCRATCH, Sum::number(next as i64));
            translation.push(Some(SCRATCH));
            Flow::Next
        }
        _ => translation.flow()?,
    };
    Some(Instruction {
        length,
        effects: translation.effects,
        flow,
    })
}

fn unknown_vector(bytes: &[u8]) -> Option<Instruction> {
    let layout = vector::layout(bytes)?;
    // The operands are as long as those of a `mov` with the same bytes.
    let mut stand_in = ArrayVec::<u8, 7>::from_iter([0x8b]);
    stand_in.extend(bytes.iter().skip(layout.operands).take(6).copied());
    let operands = x86::InstDecoder::default()
        .decode_slice(&stand_in)
        .ok()?
        .len()
        .to_const()
        - 1;
    let length = layout.operands as u8 + operands as u8 + layout.immediate_bytes;
    let result = layout
        .result
        .and_then(|encoding| NUMBERS.get(usize::from(encoding)));
    let effects = result
        .map(|&register| Effect::Clobber(register))
        .into_iter()
        .collect();
    (usize::from(length) <= bytes.len()).then_some(Instruction {
        length,
        effects,
        flow: Flow::Next,
    })
}

struct Translation<'a> {
    decoded: &'a x86::Instruction,
    /// The address of the following instruction.
    next: u64,
    effects: ArrayVec<Effect, 6>,
}

impl Translation<'_> {
    fn flow(&mut self) -> Option<Flow> {
        use Opcode::*;
        Some(match self.decoded.opcode() {
            RETURN => {
                self.pop(SCRATCH);
                let arguments = self.immediate(0).unwrap_or(0) as u16;
                Flow::Return {
                    to: SCRATCH,
                    arguments,
                }
            }
            NOP => Flow::Idle,
            CALL => Flow::Call(self.target()),
            JMP => Flow::Jump(self.target()),
            JZ => Flow::Branch(self.relative()?, Condition::Equal),
            JNZ => Flow::Branch(self.relative()?, Condition::NotEqual),
            JRCXZ | JECXZ | LOOP | LOOPZ | LOOPNZ | XBEGIN => {
                self.clobber_results();
                Flow::Branch(self.relative()?, Condition::Other)
            }
            opcode if opcode.is_jcc() => Flow::Branch(self.relative()?, Condition::Other),
            INT if self.immediate(0) == Some(3) => Flow::Trap,
            // Filling, faults, and what no program of ours executes.
            Invalid | HLT | UD0 | UD1 | UD2 | IN | OUT | INS | OUTS | CLI | STI | CALLF | JMPF
            | RETF | IRET | IRETD | IRETQ | SYSRET | SYSEXIT => Flow::Trap,
            _ => {
                if self.data_movement().is_none() {
                    self.effects.clear();
                    self.clobber_results();
                }
                Flow::Next
            }
        })
    }

    /// Describes the instruction exactly, if it is of a form that compilers use on addresses.
    fn data_movement(&mut self) -> Option<()> {
        use Opcode::*;
        let opcode = self.decoded.opcode();
        match opcode {
            CDQE => {}
            PUSH | POP | PUSHF | POPF if self.decoded.prefixes.operand_size() => {
                self.add(Effect::Clobber(SP));
            }
            PUSH => {
                let value = self.word_in_register(0);
                self.push(value);
            }
            PUSHF => self.push(None),
            POP | POPF => {
                let to = self.word_register(0).unwrap_or(SCRATCH);
                self.pop(to);
            }
            ENTER if self.immediate(1) == Some(0) => {
                self.push(Some(BP));
                self.set(BP, Sum::of(SP, 0));
                self.set(SP, Sum::of(SP, -self.immediate(0)?));
            }
            LEAVE => {
                self.set(SP, Sum::of(BP, 0));
                self.pop(BP);
            }
            MOV | MOVSX | MOVSXD | MOVZX => self.copy(matches!(opcode, MOVSX | MOVSXD))?,
            LEA => self.set(self.word_register(0)?, self.memory(1)?),
            ADD | SUB => {
                let (to, sign) = (self.word_register(0)?, if opcode == ADD { 1 } else { -1 });
                let value = match self.immediate(1) {
                    Some(amount) => Sum::of(to, amount.wrapping_mul(sign.into())),
                    None => Sum::of(to, 0).indexed(self.word_in_register(1)?, sign),
                };
                self.set(to, value);
            }
            XCHG => {
                let (left, right) = (self.word_register(0)?, self.word_register(1)?);
                self.set(SCRATCH, Sum::of(left, 0));
                self.set(left, Sum::of(right, 0));
                self.set(right, Sum::of(SCRATCH, 0));
            }
            CMP => {
                let compare = match self.immediate(1) {
                    Some(number) => {
                        let left = self.register(0).and_then(enclosing).unwrap_or(SCRATCH);
                        Effect::Compare(left, Sum::number(number))
                    }
                    None => {
                        Effect::Compare(self.word_register(0)?, Sum::of(self.word_register(1)?, 0))
                    }
                };
                self.add(compare);
            }
            _ => return None,
        }
        Some(())
    }

    fn copy(&mut self, signed: bool) -> Option<()> {
        let bytes = self.decoded.mem_size().and_then(|size| size.bytes_size());
        if let Some(to) = self.memory(0) {
            if bytes == Some(WORD) {
                self.add(Effect::Store {
                    to,
                    value: self.word_register(1),
                });
            }
            return Some(());
        }
        // Writing 32 bits clears the rest of a register. Narrower writes keep it.
        let register = self.register(0).filter(|register| register.width() >= 4)?;
        let to = enclosing(register)?;
        if let Some(from) = self.memory(1) {
            self.add(Effect::Load {
                to,
                from,
                width: Width {
                    bytes: bytes?,
                    signed,
                },
            });
        } else if let Some(number) = self.immediate(1) {
            let number = if register.width() == 4 {
                (number as u32).into()
            } else {
                number
            };
            self.set(to, Sum::number(number));
        } else {
            self.set(to, Sum::of(self.word_register(1)?, 0));
        }
        Some(())
    }

    /// Clobbers every general register that the instruction writes.
    fn clobber_results(&mut self) {
        use Opcode::*;
        let behavior = self.decoded.behavior();
        if let Ok(operands) = behavior.all_operands() {
            for (operand, access) in operands.iter() {
                if let (Operand::Register { reg }, true) = (operand, access.is_write()) {
                    self.clobber(enclosing(reg));
                }
            }
            return;
        }
        // The decoder does not list the implicit operands of what it calls complex instructions.
        if behavior
            .operand_access(0)
            .is_some_and(|access| access.is_write())
        {
            self.clobber(self.register(0).and_then(enclosing));
        }
        let implicit: &[Reg] = match self.decoded.opcode() {
            MOVS | CMPS => &[CX, SI, DI],
            STOS | SCAS => &[CX, DI],
            LODS => &[AX, CX, SI],
            SYSCALL => &[AX, CX, 11],
            RDTSCP => &[AX, CX, DX],
            RDTSC | RDPRU | RDPKRU | XGETBV => &[AX, DX],
            SYSENTER | XBEGIN => &[AX],
            _ => &[],
        };
        implicit
            .iter()
            .for_each(|&register| self.clobber(Some(register)));
    }

    fn target(&mut self) -> Target {
        match self.relative() {
            Some(address) => Target::Address(address),
            None => Target::Register(self.word_in_register(0).unwrap_or_else(|| {
                self.add(Effect::Clobber(SCRATCH));
                SCRATCH
            })),
        }
    }

    fn push(&mut self, value: Option<Reg>) {
        let top = Sum::of(SP, -i64::from(WORD));
        self.add(Effect::Store { to: top, value });
        self.set(SP, top);
    }

    fn pop(&mut self, to: Reg) {
        self.add(Effect::Load {
            to,
            from: Sum::of(SP, 0),
            width: WHOLE,
        });
        if to != SP {
            self.set(SP, Sum::of(SP, WORD.into()));
        }
    }

    fn set(&mut self, to: Reg, value: Sum) {
        self.add(Effect::Set { to, value });
    }

    fn clobber(&mut self, register: Option<Reg>) {
        if let Some(register) = register {
            self.add(Effect::Clobber(register));
        }
    }

    fn add(&mut self, effect: Effect) {
        // No instruction has more effects than fit.
        let _ = self.effects.try_push(effect);
    }

    fn operand(&self, index: u8) -> Operand {
        if index < self.decoded.operand_count() {
            self.decoded.operand(index)
        } else {
            Operand::Nothing
        }
    }

    fn register(&self, index: u8) -> Option<RegSpec> {
        match self.operand(index) {
            Operand::Register { reg } => Some(reg),
            _ => None,
        }
    }

    fn word_register(&self, index: u8) -> Option<Reg> {
        self.register(index).and_then(whole)
    }

    /// The register that holds a word operand. One in memory is loaded into [`SCRATCH`].
    fn word_in_register(&mut self, index: u8) -> Option<Reg> {
        self.word_register(index).or_else(|| {
            self.add(Effect::Load {
                to: SCRATCH,
                from: self.memory(index)?,
                width: WHOLE,
            });
            Some(SCRATCH)
        })
    }

    fn immediate(&self, index: u8) -> Option<i64> {
        Some(match self.operand(index) {
            Operand::ImmediateI8 { imm } => imm.into(),
            Operand::ImmediateU8 { imm } => imm.into(),
            Operand::ImmediateI16 { imm } => imm.into(),
            Operand::ImmediateU16 { imm } => imm.into(),
            Operand::ImmediateI32 { imm } => imm.into(),
            Operand::ImmediateU32 { imm } => imm.into(),
            Operand::ImmediateI64 { imm } => imm,
            Operand::ImmediateU64 { imm } => imm as i64,
            _ => return None,
        })
    }

    fn relative(&self) -> Option<u64> {
        Some(self.next.wrapping_add_signed(self.immediate(0)?))
    }

    /// The address of a memory operand, unless it is thread-local or narrower than a word.
    fn memory(&self, index: u8) -> Option<Sum> {
        if self.decoded.prefixes.fs() || self.decoded.prefixes.gs() {
            return None;
        }
        let (base, index, offset) = match self.operand(index) {
            Operand::AbsoluteU32 { addr } => (None, None, addr as i32),
            Operand::MemDeref { base } => (Some(base), None, 0),
            Operand::Disp { base, disp } => (Some(base), None, disp),
            Operand::MemIndexScale { index, scale } => (None, Some((index, scale)), 0),
            Operand::MemIndexScaleDisp { index, scale, disp } => (None, Some((index, scale)), disp),
            Operand::MemBaseIndexScale { base, index, scale } => {
                (Some(base), Some((index, scale)), 0)
            }
            Operand::MemBaseIndexScaleDisp {
                base,
                index,
                scale,
                disp,
            } => (Some(base), Some((index, scale)), disp),
            _ => return None,
        };
        let sum = match base {
            None => Sum::number(offset.into()),
            Some(base) if base == RegSpec::RIP => {
                Sum::number(self.next.wrapping_add_signed(offset.into()) as i64)
            }
            Some(base) => Sum::of(whole(base)?, offset.into()),
        };
        match index {
            None => Some(sum),
            Some((index, scale)) => Some(sum.indexed(whole(index)?, scale as i8)),
        }
    }
}

/// The general register that is or contains `register`.
fn enclosing(register: RegSpec) -> Option<Reg> {
    let encoding = match register.class() {
        class::Q | class::D | class::W | class::RB => register.num(),
        class::B => register.num() % 4,
        _ => return None,
    };
    NUMBERS.get(usize::from(encoding)).copied()
}

fn whole(register: RegSpec) -> Option<Reg> {
    enclosing(register).filter(|_| register.width() == WORD)
}
