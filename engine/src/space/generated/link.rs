//! Finishes an object file that a runtime has loaded, so that it reads as a linked file does.
//!
//! Runtimes set the addresses of the sections and leave the rest to the debugger: symbols count from
//! their sections, and DWARF still has its relocations.

use crate::space::copied_fde::number_of;
use alloc::vec::Vec;
use object::elf::{self, Machine};

struct Object<'a> {
    bytes: &'a mut [u8],
    word: u64,
    is_big_endian: bool,
}

#[derive(Clone, Copy)]
struct Section {
    kind: u32,
    is_code: bool,
    /// 0 for one that a linker would not load.
    address: u64,
    offset: u64,
    size: u64,
    link: u64,
    info: u64,
}

/// What a relocation stores, from the sum of its symbol and its addend.
#[derive(Clone, Copy)]
enum Operation {
    Absolute,
    Relative,
    Add,
    Subtract,
}

/// What compilers use in DWARF and in `.eh_frame`, with the size of the field. The rest are for code,
/// or for the places of variables.
fn operation(machine: Machine, kind: u64) -> Option<(Operation, u64)> {
    use Operation::*;
    let [wide, narrow, wide_relative, narrow_relative] = match (machine, kind) {
        (elf::EM_X86_64, _) => [1, 10, 24, 2],
        (elf::EM_386, _) => [0, 1, 0, 2],
        (elf::EM_AARCH64, _) => [257, 258, 260, 261],
        (elf::EM_ARM, _) => [0, 2, 0, 3],
        (elf::EM_PPC, _) => [0, 1, 0, 26],
        (elf::EM_PPC64, _) => [38, 1, 44, 26],
        (elf::EM_S390, _) => [22, 4, 23, 5],
        (elf::EM_RISCV, 33..=36) => return Some((Add, 1 << (kind - 33))),
        (elf::EM_RISCV, 37..=40) => return Some((Subtract, 1 << (kind - 37))),
        (elf::EM_RISCV, 54..=56) => return Some((Absolute, 1 << (kind - 54))),
        (elf::EM_RISCV, _) => [2, 1, 0, 57],
        _ => return None,
    };
    let all = [
        (wide, Absolute, 8),
        (narrow, Absolute, 4),
        (wide_relative, Relative, 8),
        (narrow_relative, Relative, 4),
    ];
    let (_, operation, size) = all.into_iter().find(|it| it.0 == kind && kind != 0)?;
    Some((operation, size))
}

impl Object<'_> {
    fn field(&mut self, offset: u64, size: u64) -> Option<&mut [u8]> {
        let rest = self.bytes.get_mut(offset.try_into().ok()?..)?;
        rest.get_mut(..size.try_into().ok()?)
    }

    fn get(&mut self, offset: u64, size: u64) -> Option<u64> {
        let is_big_endian = self.is_big_endian;
        Some(number_of(self.field(offset, size)?, is_big_endian))
    }

    fn set(&mut self, offset: u64, size: u64, value: u64) -> Option<()> {
        let is_big_endian = self.is_big_endian;
        let field = self.field(offset, size)?;
        field.copy_from_slice(&value.to_le_bytes()[..field.len()]);
        if is_big_endian {
            field.reverse();
        }
        Some(())
    }

    fn sections(&mut self) -> Option<Vec<Section>> {
        let word = self.word;
        let (table, count) = (self.get(24 + 2 * word, word)?, self.get(36 + 3 * word, 2)?);
        self.field(table, count * (16 + 6 * word))?;
        let section = |index: u64| {
            let start = table + index * (16 + 6 * word);
            let flags = self.get(start + 8, word)?;
            let has = |flag: elf::SectionFlags| flags & flag.0 != 0;
            Some(Section {
                kind: self.get(start + 4, 4)? as u32,
                is_code: has(elf::SHF_EXECINSTR),
                address: self.get(start + 8 + word, word)? * u64::from(has(elf::SHF_ALLOC)),
                offset: self.get(start + 8 + 2 * word, word)?,
                size: self.get(start + 8 + 3 * word, word)?,
                link: self.get(start + 8 + 4 * word, 4)?,
                info: self.get(start + 12 + 4 * word, 4)?,
            })
        };
        (0..count).map(section).collect()
    }

    fn symbol_size(&self) -> u64 {
        8 + 2 * self.word
    }

    /// Wasmtime calls its objects linked, though their symbols count from their sections.
    fn place_symbols(&mut self, table: Section, all: &[Section], is_linked: bool) -> Option<()> {
        let (word, size) = (self.word, self.symbol_size());
        for symbol in (0..table.size / size).map(|index| table.offset + index * size) {
            let section = self.get(symbol + if word == 8 { 6 } else { 14 }, 2)?;
            let base = all.get(section as usize).map_or(0, |it| it.address);
            let value = self.get(symbol + word, word)?;
            if !is_linked || value < base {
                self.set(symbol + word, word, value.wrapping_add(base))?;
            }
        }
        Some(())
    }

    fn relocate(&mut self, table: Section, all: &[Section], machine: Machine) -> Option<()> {
        let (symbols, target) = (all.get(table.link as usize)?, all.get(table.info as usize)?);
        let (word, has_addends) = (self.word, table.kind == elf::SHT_RELA.0);
        let size = word * (2 + u64::from(has_addends));
        let count = if target.is_code { 0 } else { table.size / size };
        for entry in (0..count).map(|index| table.offset + index * size) {
            let (offset, info) = (self.get(entry, word)?, self.get(entry + word, word)?);
            let kind_bits = if word == 8 { 32 } else { 8 };
            let Some((operation, width)) = operation(machine, info & ((1 << kind_bits) - 1)) else {
                continue;
            };
            let symbol = Some((info >> kind_bits) * self.symbol_size() + word);
            let symbol = symbol.filter(|&symbol| symbol < symbols.size)?;
            let place = (offset.checked_add(width)? <= target.size).then_some(offset)?;
            let place = target.offset.checked_add(place)?;
            let old = self.get(place, width)?;
            let addend = match has_addends {
                true => self.get(entry + 2 * word, word)?,
                false => old,
            };
            let sum = (self.get(symbols.offset.checked_add(symbol)?, word)?).wrapping_add(addend);
            let new = match operation {
                Operation::Absolute => sum,
                Operation::Relative => sum.wrapping_sub(target.address.wrapping_add(offset)),
                Operation::Add => old.wrapping_add(sum),
                Operation::Subtract => old.wrapping_sub(sum),
            };
            self.set(place, width, new)?;
        }
        Some(())
    }
}

/// `None` if the object is malformed. Allocates.
pub fn link(bytes: &mut [u8]) -> Option<()> {
    let &[0x7f, b'E', b'L', b'F', class @ (1 | 2), order, ..] = &*bytes else {
        return None;
    };
    // Tables that overlap could list the same entries over and over.
    let mut budget = bytes.len() as u64;
    let mut object = Object {
        bytes,
        word: 4 * u64::from(class),
        is_big_endian: order == 2,
    };
    let is_linked = object.get(16, 2)? != u64::from(elf::ET_REL.0);
    let (machine, all) = (Machine(object.get(18, 2)? as u16), object.sections()?);
    let of_kinds = |kinds: [elf::SectionType; 2]| {
        (all.iter()).filter(move |section| kinds.iter().any(|kind| kind.0 == section.kind))
    };
    let relocations = of_kinds([elf::SHT_REL, elf::SHT_RELA]).filter(|_| !is_linked);
    for &table in of_kinds([elf::SHT_SYMTAB; 2]).chain(relocations) {
        object.field(table.offset, table.size)?;
        budget = budget.checked_sub(table.size)?;
        match table.kind == elf::SHT_SYMTAB.0 {
            true => object.place_symbols(table, &all, is_linked),
            false => object.relocate(table, &all, machine),
        }?;
    }
    Some(())
}
