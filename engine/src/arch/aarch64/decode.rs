//! AArch64 instructions as [`Effect`]s.

use yaxpeax_arch::{Decoder, U8Reader};
use yaxpeax_arm::armv8::a64::{InstDecoder, Opcode, Operand, ShiftStyle, SizeCode};

use crate::arch::effect::{
    Condition, Effect, Effects, Flow, Instruction, InstructionSet, Reg, SCRATCH, Sum, Target, Width,
};

pub static INSTRUCTIONS: InstructionSet = InstructionSet {
    decode,
    word: 8,
    alignment: 4,
    may_be_call: |_| true,
    longest_call: 4,
    call_alignment: 16,
    stack_pointer: SP,
    frame_pointer: 29,
    link: Some(LINK),
    result: 0,
    preserved: &[19, 20, 21, 22, 23, 24, 25, 26, 27, 28, 29],
};

const LINK: Reg = 30;
const SP: Reg = 31;
const NOP: u32 = 0xd503_201f;

fn decode(bytes: &[u8], address: u64) -> Option<Instruction> {
    let bytes = bytes.first_chunk::<4>()?;
    let bits = u32::from_le_bytes(*bytes);
    let mut translation = Translation {
        address,
        effects: Effects::new(),
    };
    let flow = match InstDecoder::default().decode(&mut U8Reader::new(bytes)) {
        _ if bits == NOP => Flow::Idle,
        Ok(decoded) => translation.flow(decoded.opcode, decoded.operands, bits)?,
        // The decoder lacks SVE, in which only `addvl` and `addpl` move the stack pointer.
        Err(_) if bits >> 25 & 0xf == 2 => {
            let adds = bits & 0xffa0_f800 == 0x0420_5000;
            translation
                .effects
                .extend(adds.then_some(Effect::Clobber(bits as u8 & 31)));
            Flow::Next
        }
        Err(_) => return None,
    };
    Some(Instruction {
        length: 4,
        effects: translation.effects,
        flow,
    })
}

struct Translation {
    address: u64,
    effects: Effects,
}

impl Translation {
    fn flow(&mut self, opcode: Opcode, operands: [Operand; 4], bits: u32) -> Option<Flow> {
        use Opcode::*;
        let target = operands.iter().find_map(|operand| match *operand {
            Operand::PCOffset(offset) => Some(self.address.wrapping_add_signed(offset)),
            _ => None,
        });
        let through = || whole(operands[0]).map(Target::Register);
        Some(match opcode {
            B => Flow::Jump(Target::Address(target?)),
            BL => Flow::Call(Target::Address(target?)),
            BR | BRAA | BRAAZ | BRAB | BRABZ => Flow::Jump(through()?),
            BLR | BLRAA | BLRAAZ | BLRAB | BLRABZ => Flow::Call(through()?),
            Bcc(0) | BCcc(0) => Flow::Branch(target?, Condition::Equal),
            Bcc(1) | BCcc(1) => Flow::Branch(target?, Condition::NotEqual),
            Bcc(_) | BCcc(_) | CBZ | CBNZ | TBZ | TBNZ => Flow::Branch(target?, Condition::Other),
            RET => Flow::Return {
                to: whole(operands[0])?,
                arguments: 0,
            },
            RETAA | RETAB | RETAASPPC | RETABSPPC | RETAASPPCR | RETABSPPCR => Flow::Return {
                to: LINK,
                arguments: 0,
            },
            Invalid | UDF | BRK | HLT | HVC | SMC | ERET | ERETAA | ERETAB => Flow::Trap,
            // The walker takes the signature off a return address.
            PACIA | PACIB | AUTIA | AUTIB | XPACI | CCMP | CCMN => Flow::Next,
            SVC => {
                self.add(Effect::Clobber(0));
                Flow::Next
            }
            _ => {
                let accesses_memory = bits & 0x0a00_0000 == 0x0800_0000;
                if accesses_memory {
                    self.access(opcode, operands);
                } else if self.calculate(opcode, operands).is_none() {
                    self.effects.clear();
                    self.clobber(operands[0]);
                }
                Flow::Next
            }
        })
    }

    /// Describes the instruction exactly, if it is of a form that compilers use on addresses.
    fn calculate(&mut self, opcode: Opcode, [to, left, right, _]: [Operand; 4]) -> Option<()> {
        use Opcode::*;
        let zero = |operand| matches!(operand, Operand::Register(_, 31));
        let value = match (opcode, left) {
            (SUBS, _) if zero(to) => {
                let with = self.term(right, 1)?;
                let with = with
                    .index
                    .map_or(with, |(register, _)| Sum::of(register, 0));
                self.add(Effect::Compare(enclosing(left)?, with));
                return Some(());
            }
            (MOVZ, _) => Sum::number(immediate(left)?),
            (MOVN, _) if whole(to).is_some() => Sum::number(!immediate(left)?),
            (ADR, Operand::PCOffset(offset)) => {
                Sum::number(offset.wrapping_add_unsigned(self.address))
            }
            (ADRP, Operand::PCOffset(offset)) => {
                Sum::number(offset.wrapping_add_unsigned(self.address & !0xfff))
            }
            (ORR, _) if zero(left) => match right {
                Operand::RegShift(_, 0, size, from) => {
                    Sum::of(whole(Operand::Register(size, from))?, 0)
                }
                _ => Sum::number(immediate(right)?),
            },
            (ADD | SUB, _) => {
                let term = self.term(right, if opcode == ADD { 1 } else { -1 })?;
                Sum {
                    base: Some(whole(left)?),
                    ..term
                }
            }
            _ => return None,
        };
        self.add(Effect::Set {
            to: enclosing(to)?,
            value,
        });
        Some(())
    }

    /// The second operand of a sum, as an offset or an index.
    fn term(&mut self, operand: Operand, sign: i8) -> Option<Sum> {
        use ShiftStyle::*;
        let Operand::RegShift(style, shift @ 0..=6, size, register) = operand else {
            return Some(Sum::number(immediate(operand)?.wrapping_mul(sign.into())));
        };
        let mut index = enclosing(Operand::Register(size, register))?;
        match style {
            LSR | ASR | ROR => return None,
            SXTB | SXTH | SXTW => {
                self.add(Effect::Set {
                    to: SCRATCH,
                    value: Sum::of(index, 0),
                });
                self.add(Effect::ExtendSign(SCRATCH));
                index = SCRATCH;
            }
            _ => {}
        }
        Some(Sum::number(0).indexed(index, sign << shift))
    }

    fn access(&mut self, opcode: Opcode, operands: [Operand; 4]) {
        use Opcode::*;
        let found = (0..)
            .zip(operands)
            .find_map(|(count, last)| Some((count, self.place(last)?)));
        let Some((count, (place, update))) = found else {
            return;
        };
        let registers = &operands[..count];
        let narrow = |bytes, signed| Some(Width { bytes, signed });
        let load = match opcode {
            LDR | LDUR | LDP | LDNP => {
                narrow(if whole(operands[0]).is_some() { 8 } else { 4 }, false)
            }
            LDRB => narrow(1, false),
            LDRH => narrow(2, false),
            LDRSB => narrow(1, true),
            LDRSH => narrow(2, true),
            LDRSW => narrow(4, true),
            _ => None,
        };
        let nth = |index: i64, base| Sum {
            base,
            offset: place.offset + 8 * index,
            ..place
        };
        if let Some(width) = load {
            // The first of a pair may overwrite the base.
            let mut base = place.base;
            if let (2, Some(register)) = (count, base) {
                self.add(Effect::Set {
                    to: SCRATCH,
                    value: Sum::of(register, 0),
                });
                base = Some(SCRATCH);
            }
            for (index, &operand) in (0..).zip(registers) {
                if let Some(to) = enclosing(operand) {
                    self.add(Effect::Load {
                        to,
                        from: nth(index, base),
                        width,
                    });
                }
            }
        } else if matches!(opcode, STR | STUR | STP | STNP) {
            for (index, &operand) in (0..).zip(registers) {
                if let Operand::Register(SizeCode::X, _) = operand {
                    self.add(Effect::Store {
                        to: nth(index, place.base),
                        value: whole(operand),
                    });
                }
            }
        } else if !matches!(
            opcode,
            STRB | STRH | STRW | STURB | STURH | STLR | STLRB | STLRH | STLUR | STLURB | STLURH
        ) {
            // Exclusive and atomic forms. Some of their registers are only read.
            registers.iter().for_each(|&operand| self.clobber(operand));
        }
        update.into_iter().for_each(|effect| self.add(effect));
    }

    /// The address of a memory operand, and what then happens to its base.
    fn place(&self, operand: Operand) -> Option<(Sum, Option<Effect>)> {
        let at = |base: u16, offset: i32| Sum::of(base as Reg, offset.into());
        let moved = |base, offset| Effect::Set {
            to: base as Reg,
            value: at(base, offset),
        };
        Some(match operand {
            Operand::RegPreIndex(base, offset, writes) => {
                (at(base, offset), writes.then(|| moved(base, offset)))
            }
            Operand::RegPostIndex(base, offset) => (at(base, 0), Some(moved(base, offset))),
            Operand::RegPostIndexReg(base, _) => (at(base, 0), Some(Effect::Clobber(base as Reg))),
            Operand::RegRegOffset(base, index, _, _, shift) => {
                (at(base, 0).indexed(index as Reg, 1 << shift.min(4)), None)
            }
            Operand::PCOffset(offset) => (
                Sum::number(offset.wrapping_add_unsigned(self.address)),
                None,
            ),
            _ => return None,
        })
    }

    fn clobber(&mut self, operand: Operand) {
        if let Some(register) = enclosing(operand) {
            self.add(Effect::Clobber(register));
        }
    }

    fn add(&mut self, effect: Effect) {
        // No instruction has more effects than fit.
        let _ = self.effects.try_push(effect);
    }
}

/// The general register that is or contains the operand. The zero register is none.
fn enclosing(operand: Operand) -> Option<Reg> {
    match operand {
        Operand::Register(_, number @ 0..=30) | Operand::RegisterOrSP(_, number) => {
            Some(number as Reg)
        }
        _ => None,
    }
}

fn whole(operand: Operand) -> Option<Reg> {
    let wide = matches!(
        operand,
        Operand::Register(SizeCode::X, _) | Operand::RegisterOrSP(SizeCode::X, _)
    );
    enclosing(operand).filter(|_| wide)
}

fn immediate(operand: Operand) -> Option<i64> {
    match operand {
        Operand::Immediate(number) => Some(number.into()),
        Operand::Imm64(number) => Some(number as i64),
        Operand::ImmShift(number, shift) => i64::from(number).checked_shl(shift.into()),
        _ => None,
    }
}
