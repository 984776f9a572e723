//! Runs an FDE's instructions up to an address.
//!
//! gimli decodes them. Its own table keeps a stack of rows that would not fit on a signal stack,
//! and refuses sequences in hand-written assembly that libgcc accepts.

use super::{FoundFde, expression};
use crate::arch::{Dialect, Slot};
use crate::elf::frames::Instructions;
use crate::unwind::rule::{Base, Kind, RegisterRule, Rule};
use arrayvec::ArrayVec;
use core::ops::Range;
use gimli::{CallFrameInstruction as Op, Register, UnwindExpression};

/// Each state that is still remembered at the address costs a pass over the instructions.
const MOST_REMEMBERED: u32 = 256;
/// Compilers give a CIE one or two. These lie on the caller's stack.
const MOST_INITIAL_RECOVERIES: usize = 20;

impl FoundFde<'_> {
    /// Writes the rule for a run-time address, and returns the addresses that share it.
    #[inline(never)]
    pub fn rule_at(&self, address: u64, rule: &mut Rule) -> Option<Range<u64>> {
        let mut row = self.blank_row(address, rule);
        self.run_cie(&mut row)?;
        self.table
            .with_fde_instructions(self.fde, |instructions| row.run(instructions))?;

        self.finish(&mut row)
    }

    /// Offers `visit` each rule in turn with its run-time addresses, while it returns true. This
    /// takes one pass over the instructions, where `rule_at` would take one for each rule.
    #[inline(never)]
    pub fn each_rule(&self, visit: &mut dyn FnMut(&Rule, Range<u64>) -> bool) -> Option<()> {
        let mut rule = Rule::blank();
        let mut row = self.blank_row(self.code().address, &mut rule);
        self.run_cie(&mut row)?;
        self.table
            .with_fde_instructions(self.fde, |mut instructions| {
                while row.target < self.fde.end_address() {
                    row.run_for_good(&mut instructions)?;
                    let settled = (
                        row.rule.head,
                        row.rule.recoveries.clone(),
                        row.cfa,
                        row.cfa_expression,
                        row.location,
                    );
                    row.end = self.fde.end_address();
                    row.run(instructions.clone())?;
                    let end = self.finish(&mut row)?.end;
                    if !visit(row.rule, row.target.wrapping_add(self.bias)..end) {
                        break;
                    }
                    (
                        row.rule.head,
                        row.rule.recoveries,
                        row.cfa,
                        row.cfa_expression,
                        row.location,
                    ) = settled;
                    row.rule.expressions.clear();
                    row.target = row.end;
                }
                Some(())
            })
    }

    #[inline(always)]
    fn blank_row<'a>(&self, address: u64, rule: &'a mut Rule) -> Row<'a> {
        let cie = self.fde.cie();
        Row {
            rule,
            dialect: self.table.dialect,
            initial: ArrayVec::new(),
            cfa: (None, 0),
            cfa_expression: None,
            target: address.wrapping_sub(self.bias),
            location: self.fde.initial_address(),
            end: self.fde.end_address(),
            code_scale: cie.code_alignment_factor(),
            data_scale: cie.data_alignment_factor(),
            is_in_cie: true,
        }
    }

    #[inline(always)]
    fn run_cie(&self, row: &mut Row) -> Option<()> {
        let cie = self.fde.cie();
        let kind = if cie.is_signal_trampoline() {
            Kind::Signal
        } else {
            Kind::Call
        };
        row.rule.reset(
            kind,
            self.source,
            row.dialect.slot(cie.return_address_register())?,
        );
        self.cie_table
            .with_cie_instructions(cie, |instructions| row.run(instructions))?;
        row.initial
            .try_extend_from_slice(&row.rule.recoveries)
            .ok()?;
        row.is_in_cie = false;
        Some(())
    }

    /// Completes a row's rule, and returns its run-time addresses.
    #[inline(always)]
    fn finish(&self, row: &mut Row) -> Option<Range<u64>> {
        let range = row.location.wrapping_add(self.bias)..row.end.wrapping_add(self.bias);
        let from_register = || {
            Some(RegisterRule::value(
                0,
                Base::Register(row.cfa.0?),
                row.cfa.1.try_into().ok()?,
            ))
        };
        let plain_cfa = from_register();
        let cfa = row.cfa_expression.or(plain_cfa);
        let rule = &mut *row.rule;
        if rule
            .recovery(rule.head.return_slot)
            .is_some_and(|recovery| recovery.base == Base::Unknown)
        {
            rule.reset(Kind::Outermost, self.source, self.table.dialect.ip);
            rule.head.cfa = plain_cfa.unwrap_or(rule.head.cfa);
            return Some(range);
        }
        rule.head.cfa = cfa?;
        self.adopt_expressions(rule)?;
        Some(range)
    }

    /// Until now an expression's offset was its place in a table, inverted for the CIE's.
    fn adopt_expressions(&self, rule: &mut Rule) -> Option<()> {
        for recovery in rule.recoveries.iter_mut().chain([&mut rule.head.cfa]) {
            let Base::Expression(length) = recovery.base else {
                continue;
            };
            let (table, offset) = match recovery.offset {
                offset @ 0.. => (self.table, offset),
                inverted => (self.cie_table, !inverted),
            };
            let bytes = table.bytes.get(offset as usize..)?.get(..length.into())?;
            *recovery = match expression::simplify(bytes, *recovery, table.dialect) {
                Some(simple) => simple,
                None => {
                    let offset = rule.expressions.len() as i32;
                    rule.expressions.try_extend_from_slice(bytes).ok()?;
                    RegisterRule {
                        offset,
                        ..*recovery
                    }
                }
            };
        }
        Some(())
    }
}

struct Row<'a> {
    rule: &'a mut Rule,
    dialect: &'static Dialect,
    /// The CIE's recoveries, which `DW_CFA_restore` goes back to.
    initial: ArrayVec<RegisterRule, MOST_INITIAL_RECOVERIES>,
    /// The CFA's register and offset. They outlive an expression that overrides them.
    cfa: (Option<Slot>, i64),
    cfa_expression: Option<RegisterRule>,
    target: u64,
    /// The row applies from `location` up to `end`.
    location: u64,
    end: u64,
    code_scale: u64,
    data_scale: i64,
    is_in_cie: bool,
}

impl Row<'_> {
    #[inline(never)]
    fn run(&mut self, mut instructions: Instructions) -> Option<()> {
        let mut remembered = 0;
        while let Some(op) = instructions.next().ok()? {
            match self.destination(&op, self.location) {
                Some(next) if next > self.target => {
                    self.end = self.end.min(next);
                    break;
                }
                Some(next) => self.location = next,
                None if op != Op::RememberState => self.apply(op)?,
                None if self.skip_to_restore(&mut instructions) => {}
                None if remembered < MOST_REMEMBERED => remembered += 1,
                None => return None,
            }
        }
        Some(())
    }

    /// Runs the instructions that hold for the target and for every later address, which leaves
    /// out those after a state that is still remembered there.
    fn run_for_good(&mut self, instructions: &mut Instructions) -> Option<()> {
        let mut ahead = instructions.clone();
        while let Some(op) = ahead.next().ok()? {
            match self.destination(&op, self.location) {
                Some(next) if next > self.target => break,
                Some(next) => self.location = next,
                None if op != Op::RememberState => self.apply(op)?,
                None if self.skip_to_restore(&mut ahead) => {}
                None => break,
            }
            *instructions = ahead.clone();
        }
        Some(())
    }

    fn destination(&self, op: &Op<usize>, from: u64) -> Option<u64> {
        match *op {
            Op::SetLoc { address } => Some(address),
            Op::AdvanceLoc { delta } => {
                Some(from.saturating_add(u64::from(delta).saturating_mul(self.code_scale)))
            }
            _ => None,
        }
    }

    /// If the state being remembered is restored before the target, all in between has no effect
    /// and is skipped. Otherwise it is never needed. Either way nothing has to be stored.
    fn skip_to_restore(&mut self, instructions: &mut Instructions) -> bool {
        let (mut ahead, mut location, mut depth) = (instructions.clone(), self.location, 1u32);
        let mut arguments_size = self.rule.head.arguments_size;
        while depth > 0 {
            let Ok(Some(op)) = ahead.next() else {
                return false;
            };
            location = self.destination(&op, location).unwrap_or(location);
            match op {
                _ if location > self.target => return false,
                Op::RememberState => depth = depth.saturating_add(1),
                Op::RestoreState => depth -= 1,
                Op::ArgsSize { size } => arguments_size = size as u32,
                _ => {}
            }
        }
        (*instructions, self.location, self.rule.head.arguments_size) =
            (ahead, location, arguments_size);
        true
    }

    fn apply(&mut self, op: Op<usize>) -> Option<()> {
        let scale = self.data_scale;
        let scaled = |factored: i64| factored.wrapping_mul(scale);
        let at_cfa = |load, factored| {
            Some(RegisterRule {
                slot: 0,
                base: Base::Cfa,
                load,
                offset: scaled(factored).try_into().ok()?,
            })
        };
        let (register, recovery) = match op {
            Op::DefCfa { register, offset } => return self.set_cfa(register, offset as i64),
            Op::DefCfaSf {
                register,
                factored_offset,
            } => return self.set_cfa(register, scaled(factored_offset)),
            Op::DefCfaRegister { register } => return self.set_cfa(register, self.cfa.1),
            Op::Offset {
                register,
                factored_offset,
            } => (register, at_cfa(true, factored_offset as i64)),
            Op::OffsetExtendedSf {
                register,
                factored_offset,
            } => (register, at_cfa(true, factored_offset)),
            Op::ValOffset {
                register,
                factored_offset,
            } => (register, at_cfa(false, factored_offset as i64)),
            Op::ValOffsetSf {
                register,
                factored_offset,
            } => (register, at_cfa(false, factored_offset)),
            Op::Expression {
                register,
                expression,
            } => (register, self.expression(expression, true)),
            Op::ValExpression {
                register,
                expression,
            } => (register, self.expression(expression, false)),
            Op::Undefined { register } => (register, Some(RegisterRule::unknown(0))),
            Op::Register {
                dest_register,
                src_register,
            } => {
                let base = self
                    .dialect
                    .slot(src_register)
                    .map_or(Base::Unknown, Base::Register);
                (dest_register, Some(RegisterRule::value(0, base, 0)))
            }
            other => return self.apply_to_row(other),
        };
        self.dialect.slot(register).map_or(Some(()), |slot| {
            self.rule.set(RegisterRule { slot, ..recovery? })
        })
    }

    fn apply_to_row(&mut self, op: Op<usize>) -> Option<()> {
        match op {
            Op::DefCfaOffset { offset } => self.cfa.1 = offset as i64,
            Op::DefCfaOffsetSf { factored_offset } => {
                self.cfa.1 = factored_offset.wrapping_mul(self.data_scale)
            }
            Op::DefCfaExpression { expression } => {
                self.cfa_expression = Some(self.expression(expression, false)?)
            }
            Op::SameValue { register } => self
                .dialect
                .slot(register)
                .into_iter()
                .for_each(|slot| self.rule.keep(slot)),
            Op::Restore { register } => {
                if let Some(slot) = self.dialect.slot(register) {
                    self.rule.keep(slot);
                    self.rule.recoveries.extend(
                        self.initial
                            .iter()
                            .copied()
                            .find(|initial| initial.slot == slot),
                    );
                }
            }
            Op::ArgsSize { size } => self.rule.head.arguments_size = size as u32,
            // `run` consumes each restore that has a matching remember.
            Op::RestoreState => return None,
            // Return addresses are stripped of their signature whether they have one or not.
            _ => {}
        }
        Some(())
    }

    fn set_cfa(&mut self, register: Register, offset: i64) -> Option<()> {
        (self.cfa, self.cfa_expression) = ((self.dialect.slot(register), offset), None);
        Some(())
    }

    fn expression(&self, expression: UnwindExpression<usize>, load: bool) -> Option<RegisterRule> {
        let offset = i32::try_from(expression.offset).ok()?;
        let base = Base::Expression(expression.length.try_into().ok()?);
        Some(RegisterRule {
            slot: 0,
            base,
            load,
            offset: if self.is_in_cie { !offset } else { offset },
        })
    }
}
