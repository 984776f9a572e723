//! Runs the opcodes of an entry, which undo a prologue by moving a virtual stack pointer.

use crate::arch::arm::Arm;
use crate::arch::{Arch, Slot, slots_in};
use crate::unwind::rule::{Base, Kind, RegisterRule, Rule, Source};

const LINK: Slot = 14;
const DWARF_D0: u16 = 256;

pub fn describe(bytes: &mut dyn Iterator<Item = u8>, rule: &mut Rule) -> Option<()> {
    rule.reset(Kind::Call, Source::ArmExidx, LINK);
    let mut stack = Stack {
        rule,
        pointer: RegisterRule::value(0, Base::Register(Arm::SP), 0),
    };
    while let Some(opcode) = bytes.next().filter(|&opcode| opcode != 0xb0) {
        stack.run(opcode, bytes)?;
    }
    let cfa = stack.pointer;
    rule.head.cfa = cfa;
    // The form that packs.
    for recovery in &mut rule.recoveries {
        if recovery.base == cfa.base && !cfa.load {
            let offset = recovery.offset.checked_sub(cfa.offset)?;
            *recovery = RegisterRule::stored(recovery.slot, Base::Cfa, offset);
        }
    }
    if rule.recovery(Arm::IP).is_some() {
        rule.head.return_slot = Arm::IP;
    }
    Some(())
}

struct Stack<'a> {
    rule: &'a mut Rule,
    pointer: RegisterRule,
}

impl Stack<'_> {
    fn run(&mut self, opcode: u8, rest: &mut dyn Iterator<Item = u8>) -> Option<()> {
        let count = (opcode & 7) + 1;
        match opcode {
            0x00..=0x3f => self.advance(4 * i32::from(opcode) + 4),
            0x40..=0x7f => self.advance(-4 * i32::from(opcode & 0x3f) - 4),
            0x80..=0x8f => self.pop(u16::from_be_bytes([opcode, rest.next()?]) << 4),
            0x90..=0x9c | 0x9e => {
                let slot = opcode & 0xf;
                let unchanged = RegisterRule::value(slot, Base::Register(slot), 0);
                let value = self.rule.recovery(slot).unwrap_or(unchanged);
                self.pointer = RegisterRule { slot: 0, ..value };
                Some(())
            }
            0xa0..=0xaf => self.pop(((1 << count) - 1) << 4 | u16::from(opcode & 8) << 11),
            0xb1 => self.pop(rest.next().filter(|&mask| mask < 0x10)?.into()),
            0xb2 => {
                let mut words = 0;
                for shift in [0, 7, 14, 21] {
                    let byte = rest.next()?;
                    words |= i32::from(byte & 0x7f) << shift;
                    if byte < 0x80 {
                        return self.advance(0x204 + 4 * words);
                    }
                }
                None
            }
            // `fstmfdx` stores one word more than the registers.
            0xb3 => self.pop_range(0, rest.next()?).and(self.advance(4)),
            0xb8..=0xbf => self.pop_doubles(8, count).and(self.advance(4)),
            // Wireless MMX registers, which no walk needs.
            0xc0..=0xc5 => self.advance(8 * i32::from(count)),
            0xc6 => self.advance(8 * i32::from(rest.next()? & 0xf) + 8),
            0xc7 => self.advance(4 * rest.next()?.count_ones() as i32),
            0xc8 => self.pop_range(16, rest.next()?),
            0xc9 => self.pop_range(0, rest.next()?),
            0xd0..=0xd7 => self.pop_doubles(8, count),
            _ => None,
        }
    }

    /// No rule can count on from a pointer that was itself popped.
    fn advance(&mut self, bytes: i32) -> Option<()> {
        self.pointer.offset = self.pointer.offset.checked_add(bytes)?;
        (!self.pointer.load).then_some(())
    }

    fn pop_into(&mut self, slot: Option<Slot>, size: i32) -> Option<()> {
        if let Some(slot) = slot {
            let RegisterRule { base, offset, .. } = self.pointer;
            self.rule.set(RegisterRule::stored(slot, base, offset))?;
        }
        self.advance(size)
    }

    /// An empty mask means that the frame refuses to be unwound.
    fn pop(&mut self, mask: u16) -> Option<()> {
        slots_in(mask.into()).try_for_each(|slot| self.pop_into(Some(slot), 4))?;
        if let Some(popped) = self.rule.recovery(Arm::SP) {
            self.pointer = RegisterRule { slot: 0, ..popped };
            self.rule.keep(Arm::SP);
        }
        (mask != 0).then_some(())
    }

    fn pop_range(&mut self, bank: u8, range: u8) -> Option<()> {
        self.pop_doubles(bank + (range >> 4), (range & 0xf) + 1)
    }

    fn pop_doubles(&mut self, first: u8, count: u8) -> Option<()> {
        (first..first + count)
            .try_for_each(|number| self.pop_into(Arm::slot(DWARF_D0 + u16::from(number)), 8))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn rule(bytes: &[u8]) -> Option<Rule> {
        let mut rule = Rule::blank();
        describe(&mut bytes.iter().copied(), &mut rule).map(|()| rule)
    }

    fn saved(slot: Slot, offset: i32) -> RegisterRule {
        RegisterRule::stored(slot, Base::Cfa, offset)
    }

    #[test]
    fn a_frame_with_doubles_and_a_large_array() {
        // add sp, #0x404; vpop {d8-d9}; pop {r4, r5, lr}
        let rule = rule(&[0xb2, 0x80, 0x01, 0xc9, 0x81, 0xa9, 0xb0, 0xff]).unwrap();
        assert_eq!(
            rule.head.cfa,
            RegisterRule::value(0, Base::Register(13), 0x420)
        );
        let expected = [(16, -28), (17, -20), (4, -12), (5, -8), (14, -4)];
        assert_eq!(rule.recoveries[..], expected.map(|(a, b)| saved(a, b)));
    }

    #[test]
    fn a_frame_pointer_that_points_into_the_saved_registers() {
        // mov sp, fp; sub sp, #4; pop {fp, lr}
        let rule = rule(&[0x9b, 0x40, 0x84, 0x80]).unwrap();
        assert_eq!(rule.head.cfa, RegisterRule::value(0, Base::Register(11), 4));
        assert_eq!(rule.recoveries[..], [saved(11, -8), saved(14, -4)]);
    }

    #[test]
    fn a_popped_stack_pointer_and_address() {
        let rule = rule(&[0x8e, 0x00]).unwrap();
        assert_eq!(
            rule.head.cfa,
            RegisterRule::stored(0, Base::Register(13), 0)
        );
        assert_eq!(rule.head.return_slot, 15);
    }

    #[test]
    fn refusals_and_damage_give_no_rule() {
        for bytes in [
            &[0x80, 0][..],
            &[0x9d],
            &[0xb1, 0x10],
            &[0xb2, 0x80],
            &[0xff],
        ] {
            assert_eq!(rule(bytes), None, "{bytes:x?}");
        }
        let mut random = fastrand::Rng::with_seed(1);
        for _ in 0..20_000 {
            rule(&random.u64(..).to_le_bytes());
        }
    }
}
