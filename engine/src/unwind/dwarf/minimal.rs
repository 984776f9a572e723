//! A short cut through the tables that compilers write for ordinary functions.
//!
//! A first trace, and a profile of a large program, spend their time on working out rules. A short
//! step needs only three registers, and reading just those straight from the bytes takes a fifth
//! of the instructions. Whatever is unusual is left to gimli and [`FoundFde::rule_at`].
//!
//! [`FoundFde::rule_at`]: super::FoundFde::rule_at

use super::tables::{number, search_usual};
use crate::arch::{Dialect, Slot};
use crate::elf::Extent;
use crate::space::FrameSegment;
use crate::sys::prefetch;
use crate::unwind::Position;
use crate::unwind::rule::{Base, MinimalRule, RegisterRule};
use arrayvec::ArrayVec;
use gimli::constants::*;

/// The row for a position in a module's `.eh_frame`, where `fp` and `sp` are the DWARF numbers of
/// those registers. If the entry has only that row, and it is not the outermost frame's, its code
/// comes too: the authors of such entries may have left something out.
#[inline(never)]
#[unsafe(link_section = ".text.outwards_trace")]
pub fn minimal_rule_at(
    tables: &FrameSegment,
    at: Position,
    dialect: &Dialect,
    [fp, sp]: [Slot; 2],
) -> Option<(MinimalRule, Option<Extent>)> {
    let (table, wanted) = (tables.bytes, at.instruction());
    let header = tables.address.wrapping_add(tables.header.start as u64);
    let (first, place) = search_usual(table.get(tables.header.clone())?, wanted, header, dialect)?;
    let offset_of = |address: u64| usize::try_from(address.wrapping_sub(tables.address)).ok();
    let offset = offset_of(place)?;
    // The rest of the entry, and the CIE that most entries share.
    for next in [offset.wrapping_add(64), offset_of(first)?] {
        table.get(next).inspect(|&byte| prefetch(byte));
    }

    let (distance, mut fde) = Reader::entry(table, offset, dialect)?;
    let function = place
        .wrapping_add(8)
        .wrapping_add_signed(fde.number(dialect)?.into());
    let size = u64::try_from(fde.number(dialect)?).ok()?;
    let target = Some(wanted.wrapping_sub(function)).filter(|&target| target < size)?;
    // What follows the function may be a signal trampoline or a coroutine's end.
    if target + 1 == size && !at.is_exact {
        return None;
    }
    fde.block()?;

    let cie_offset = (offset + 4).checked_sub(distance as usize)?;
    let (0, mut cie) = Reader::entry(table, cie_offset, dialect)? else {
        return None;
    };
    cie.0 = (cie.0.strip_prefix(b"\x01zR")).or_else(|| cie.0.strip_prefix(b"\x01zPLR"))?;
    // aarch64's augmentations change no rule.
    while let letter @ 1.. = cie.byte()? {
        matches!(letter, b'B' | b'G').then_some(())?;
    }
    let (code_scale, data_scale, returns) = (cie.unsigned()?, cie.signed()?, cie.byte()?);
    dialect.slot(gimli::Register(returns.into()))?;
    // The encoding of the FDE's addresses comes last.
    if *cie.block()?.last()? != DW_EH_PE_pcrel.0 | DW_EH_PE_sdata4.0 {
        return None;
    }

    let mut row = MinimalRow {
        dialect,
        registers: [returns, fp, sp].map(u32::from),
        ip: at.ip,
        code_scale,
        data_scale,
        state: RowState::default(),
        initial: RowState::default(),
    };
    if row.run(cie, 0)? != (0, u64::MAX) {
        return None;
    }
    row.initial = row.state;
    let (from, to) = row.run(fde, target)?;
    let [returns, fp, sp] = row.state.saved;
    let is_outermost = returns.is_some_and(|returns| returns.base == Base::Unknown);
    let base = dialect.slot(gimli::Register(row.state.base?.try_into().ok()?))?;
    let rule = MinimalRule {
        is_outermost,
        cfa: RegisterRule::value(0, Base::Register(base), row.state.offset),
        returns,
        fp,
        sp,
    };
    let (address, is_blank) = (function, !is_outermost && from == 0 && to >= size);
    Some((rule, is_blank.then_some(Extent { address, size })))
}

#[derive(Clone, Copy, Default)]
struct RowState {
    /// The CFA's register and offset.
    base: Option<u32>,
    offset: i32,
    saved: [Option<RegisterRule>; 3],
}

struct MinimalRow<'a> {
    dialect: &'a Dialect,
    /// Those that [`RowState::saved`] is for.
    registers: [u32; 3],
    ip: u64,
    code_scale: u32,
    data_scale: i32,
    state: RowState,
    initial: RowState,
}

impl MinimalRow<'_> {
    /// Runs instructions up to an offset in the function, and returns where that row starts and ends.
    #[inline(never)]
    #[allow(non_upper_case_globals)]
    #[unsafe(link_section = ".text.outwards_trace")]
    fn run(&mut self, mut code: Reader, target: u64) -> Option<(u64, u64)> {
        let (mut location, mut remembered) = (0, ArrayVec::<RowState, 2>::new());
        while let Some(byte) = code.byte() {
            let (op, operand) = match byte & 0xc0 {
                0 => (DwCfa(byte), 0),
                high => (DwCfa(high), u32::from(byte & 0x3f)),
            };
            let mut advance = 0;
            match op {
                DW_CFA_nop => {}
                DW_CFA_advance_loc => advance = operand,
                DW_CFA_advance_loc1 => advance = code.byte()?.into(),
                DW_CFA_advance_loc2 => advance = code.half(self.dialect)?.into(),
                DW_CFA_advance_loc4 => advance = code.number(self.dialect)? as u32,
                DW_CFA_def_cfa_offset => self.state.offset = code.unsigned()? as i32,
                DW_CFA_def_cfa_register => self.state.base = Some(code.unsigned()?),
                DW_CFA_def_cfa => {
                    self.state.base = Some(code.unsigned()?);
                    self.state.offset = code.unsigned()? as i32;
                }
                DW_CFA_def_cfa_expression => self.define_plt_cfa(code.block()?)?,
                DW_CFA_offset => self.save(operand, code.unsigned()? as i32)?,
                DW_CFA_offset_extended => self.save(code.unsigned()?, code.unsigned()? as i32)?,
                DW_CFA_offset_extended_sf => self.save(code.unsigned()?, code.signed()?)?,
                DW_CFA_restore => self.restore(operand),
                DW_CFA_restore_extended => self.restore(code.unsigned()?),
                DW_CFA_undefined => self.set(code.unsigned()?, RegisterRule::unknown(0)),
                DW_CFA_remember_state => remembered.try_push(self.state).ok()?,
                DW_CFA_restore_state => self.state = remembered.pop()?,
                DW_CFA_GNU_args_size => _ = code.unsigned()?,
                DW_CFA_AARCH64_negate_ra_state if self.dialect.vendor == gimli::Vendor::AArch64 => {
                }
                _ => return None,
            }
            let next = location + u64::from(advance) * u64::from(self.code_scale);
            if next > target {
                return Some((location, next));
            }
            location = next;
        }
        Some((location, u64::MAX))
    }

    /// The one expression that linkers write, for the PLT: `sp + offset + ((ip & 15 >= pushed) << scale)`.
    #[cold]
    fn define_plt_cfa(&mut self, expression: &[u8]) -> Option<()> {
        let &[_, offset @ ..0x40, _, _, _, _, pushed, _, scale, _, _] = expression else {
            return None;
        };
        let [ip, _, sp] = self.registers;
        let register = |number: u32| DwOp(DW_OP_breg0.0.wrapping_add(number as u8));
        let literal = |op: u8| op.checked_sub(DW_OP_lit0.0).filter(|&value| value < 16);
        let expected = [
            register(sp),
            DwOp(offset),
            register(ip),
            DwOp(0),
            DW_OP_lit15,
            DW_OP_and,
            DwOp(pushed),
            DW_OP_ge,
            DwOp(scale),
            DW_OP_shl,
            DW_OP_plus,
        ];
        let has_pushed = self.ip as u8 & 15 >= literal(pushed)?;
        self.state.offset = i32::from(offset) + (i32::from(has_pushed) << literal(scale)?);
        self.state.base = Some(sp);
        (expression == expected.map(|op| op.0)).then_some(())
    }

    fn index_of(&self, register: u32) -> Option<usize> {
        self.registers.iter().position(|&own| own == register)
    }

    fn save(&mut self, register: u32, factored: i32) -> Option<()> {
        let offset = factored.checked_mul(self.data_scale)?;
        self.set(register, RegisterRule::stored(0, Base::Cfa, offset));
        Some(())
    }

    fn set(&mut self, register: u32, recovery: RegisterRule) {
        if let Some(index) = self.index_of(register) {
            self.state.saved[index] = Some(recovery);
        }
    }

    fn restore(&mut self, register: u32) {
        if let Some(index) = self.index_of(register) {
            self.state.saved[index] = self.initial.saved[index];
        }
    }
}

/// Reads the small numbers that ordinary entries have, and refuses larger ones.
struct Reader<'a>(&'a [u8]);

impl<'a> Reader<'a> {
    /// The id or CIE pointer of the entry at `offset`, and what follows it.
    #[inline(always)]
    fn entry(table: &'a [u8], offset: usize, dialect: &Dialect) -> Option<(u32, Self)> {
        let mut rest = Self(table.get(offset..)?);
        let length = usize::try_from(rest.number(dialect)?).ok()?;
        let mut entry = Self(rest.0.get(..length)?);
        Some((entry.number(dialect)? as u32, entry))
    }

    #[inline(always)]
    fn take<const N: usize>(&mut self) -> Option<[u8; N]> {
        let (bytes, rest) = self.0.split_first_chunk()?;
        self.0 = rest;
        Some(*bytes)
    }

    #[inline(always)]
    fn byte(&mut self) -> Option<u8> {
        self.take().map(u8::from_ne_bytes)
    }

    fn half(&mut self, dialect: &Dialect) -> Option<u16> {
        self.take().map(match dialect.is_big_endian {
            true => u16::from_be_bytes,
            false => u16::from_le_bytes,
        })
    }

    #[inline(always)]
    fn number(&mut self, dialect: &Dialect) -> Option<i32> {
        self.take().map(|bytes| number(bytes, dialect))
    }

    /// A LEB128 number of up to two bytes. No larger frame has a short step.
    #[inline(always)]
    fn unsigned(&mut self) -> Option<u32> {
        match self.byte()? {
            only @ ..0x80 => Some(only.into()),
            low => {
                let high = self.byte().filter(|&high| high < 0x80)?;
                Some(u32::from(high) << 7 | u32::from(low & 0x7f))
            }
        }
    }

    /// A LEB128 number of one byte.
    #[inline(always)]
    fn signed(&mut self) -> Option<i32> {
        let only = self.byte().filter(|&only| only < 0x80)?;
        Some(i32::from((only << 1) as i8 >> 1))
    }

    #[inline(always)]
    fn block(&mut self) -> Option<&'a [u8]> {
        let length = self.unsigned()? as usize;
        self.0.split_off(..length)
    }
}
