//! One decoded instruction as [`Effect`]s.

use yaxpeax_x86::long_mode::{self, Opcode, Operand, RegSpec};

use super::{AX, BP, CX, DI, DX, Mode, R11, SI, SP};
use crate::arch::effect::{Condition, Effect, Effects, Flow, Reg, SCRATCH, Sum, Target, Width};

pub struct Translation<'a> {
    pub mode: &'a Mode,
    pub decoded: &'a long_mode::Instruction,
    /// The address of the following instruction.
    pub next: u64,
    pub effects: Effects,
}

impl Translation<'_> {
    pub fn flow(&mut self) -> Option<Flow> {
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
            JRCXZ | JECXZ | LOOP | LOOPZ | LOOPNZ => {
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
        let (sp, bp) = (self.mode.number(SP), self.mode.number(BP));
        match opcode {
            CDQE => self.add(Effect::ExtendSign(self.mode.number(AX))),
            PUSH | POP | PUSHF | POPF if self.decoded.prefixes.operand_size() => {
                self.add(Effect::Clobber(sp));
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
                self.push(Some(bp));
                self.set(bp, Sum::of(sp, 0));
                self.set(sp, Sum::of(sp, -self.immediate(0)?));
            }
            LEAVE => {
                self.set(sp, Sum::of(bp, 0));
                self.pop(bp);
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
                        let left = self.enclosing_register(0).unwrap_or(SCRATCH);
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
            if bytes == Some(self.mode.word) {
                self.add(Effect::Store {
                    to,
                    value: self.word_register(1),
                });
            }
            return Some(());
        }
        // Writing 32 bits clears the rest of a register. Narrower writes keep it.
        let register = self.register(0).filter(|register| register.width() >= 4)?;
        let to = self.mode.enclosing(register)?;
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
            let number = if register.width() < self.mode.word {
                (number as u32).into()
            } else {
                number
            };
            self.set(to, Sum::number(number));
        } else if signed {
            self.set(to, Sum::of(self.enclosing_register(1)?, 0));
            self.add(Effect::ExtendSign(to));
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
                    self.clobber(self.mode.enclosing(reg));
                }
            }
            return;
        }
        // The decoder does not list the implicit operands of what it calls complex instructions.
        if behavior
            .operand_access(0)
            .is_some_and(|access| access.is_write())
        {
            self.clobber(self.enclosing_register(0));
        }
        let implicit: &[u8] = match self.decoded.opcode() {
            MOVS | CMPS => &[CX, SI, DI],
            STOS | SCAS => &[CX, DI],
            LODS => &[AX, CX, SI],
            SYSCALL => &[AX, CX, R11],
            RDTSCP => &[AX, CX, DX],
            RDTSC | RDPRU | RDPKRU | XGETBV => &[AX, DX],
            SYSENTER | XBEGIN => &[AX],
            _ => &[],
        };
        for &encoding in implicit {
            self.clobber(Some(self.mode.number(encoding)));
        }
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

    pub fn push(&mut self, value: Option<Reg>) {
        let sp = self.mode.number(SP);
        let top = Sum::of(sp, -i64::from(self.mode.word));
        self.add(Effect::Store { to: top, value });
        self.set(sp, top);
    }

    fn pop(&mut self, to: Reg) {
        let sp = self.mode.number(SP);
        self.add(Effect::Load {
            to,
            from: Sum::of(sp, 0),
            width: self.mode.whole_width(),
        });
        if to != sp {
            self.set(sp, Sum::of(sp, self.mode.word.into()));
        }
    }

    pub fn set(&mut self, to: Reg, value: Sum) {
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

    fn enclosing_register(&self, index: u8) -> Option<Reg> {
        self.mode.enclosing(self.register(index)?)
    }

    fn word_register(&self, index: u8) -> Option<Reg> {
        self.mode.whole(self.register(index)?)
    }

    /// The register that holds a word operand. One in memory is loaded into [`SCRATCH`].
    fn word_in_register(&mut self, index: u8) -> Option<Reg> {
        self.word_register(index).or_else(|| {
            self.add(Effect::Load {
                to: SCRATCH,
                from: self.memory(index)?,
                width: self.mode.whole_width(),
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
            // This is how 32-bit code encodes an absolute address.
            Some(base) if base == RegSpec::RIP && self.mode.word == 4 => Sum::number(offset.into()),
            Some(base) if base == RegSpec::RIP => {
                Sum::number(self.next.wrapping_add_signed(offset.into()) as i64)
            }
            Some(base) => Sum::of(self.mode.whole(base)?, offset.into()),
        };
        match index {
            None => Some(sum),
            Some((index, scale)) => Some(sum.indexed(self.mode.whole(index)?, scale as i8)),
        }
    }
}
