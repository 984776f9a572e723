//! A rule as bytes that a client keeps. Only the process that wrote them reads them.

use super::rule::{Base, Kind, RegisterRule, Rule, Source};

const KINDS: [Kind; 3] = [Kind::Call, Kind::Signal, Kind::Outermost];
const RECOVERY_BYTES: usize = 7;

fn encode(recovery: &RegisterRule) -> [u8; RECOVERY_BYTES] {
    let (base, detail) = match recovery.base {
        Base::Unknown => (0, 0),
        Base::Cfa => (1, 0),
        Base::Register(slot) => (2, slot),
        Base::Expression(length) => (3, length),
    };
    let [a, b, c, d] = recovery.offset.to_ne_bytes();
    [
        recovery.slot,
        base << 1 | u8::from(recovery.load),
        detail,
        a,
        b,
        c,
        d,
    ]
}

fn decode(&[slot, form, detail, a, b, c, d]: &[u8; RECOVERY_BYTES]) -> RegisterRule {
    RegisterRule {
        slot,
        base: match form >> 1 {
            1 => Base::Cfa,
            2 => Base::Register(detail),
            3 => Base::Expression(detail),
            _ => Base::Unknown,
        },
        load: form & 1 != 0,
        offset: i32::from_ne_bytes([a, b, c, d]),
    }
}

impl Rule {
    /// Writes what a step needs of a table's rule. `None` if it does not fit.
    pub fn store(&self, into: &mut [u8]) -> Option<()> {
        let head = [
            KINDS.iter().position(|&kind| kind == self.head.kind)? as u8,
            self.head.return_slot,
            self.recoveries.len().try_into().ok()?,
            self.expressions.len().try_into().ok()?,
        ];
        let recoveries = [&self.head.cfa]
            .into_iter()
            .chain(&self.recoveries)
            .flat_map(encode);
        let mut room = into.iter_mut();
        head.into_iter()
            .chain(recoveries)
            .chain(self.expressions.iter().copied())
            .try_for_each(|byte| room.next().map(|place| *place = byte))
    }

    /// Makes this the rule that [`Rule::store`] wrote.
    pub fn load(&mut self, stored: &[u8]) -> Option<()> {
        let (&[kind, return_slot, count, expression_bytes], rest) = stored.split_first_chunk()?;
        let (cfa, rest) = rest.split_first_chunk()?;
        let (recoveries, rest) = rest.split_at_checked(usize::from(count) * RECOVERY_BYTES)?;
        self.reset(*KINDS.get(usize::from(kind))?, Source::EhFrame, return_slot);
        self.head.cfa = decode(cfa);
        for recovery in recoveries.as_chunks().0 {
            self.recoveries.try_push(decode(recovery)).ok()?;
        }
        self.expressions
            .try_extend_from_slice(rest.get(..expression_bytes.into())?)
            .ok()
    }
}
