//! The symbol that `dladdr` gives for an address.

use alloc::boxed::Box;
use alloc::vec::Vec;
use core::cmp::Reverse;

use object::elf;

use super::address_map::RangeMap;
use super::name::{Name, Named};
use crate::elf::{Fault, Lazy, RawSymbol};
use crate::space::Module;

/// An image's dynamic symbols, for code and data alike.
pub struct Exports {
    map: RangeMap,
    symbols: Box<[(RawSymbol, Lazy<Name>)]>,
}

impl Exports {
    pub fn new(module: &Module) -> Result<Self, Fault> {
        let (mut symbols, mut ranges) = (Vec::new(), Vec::new());
        // An undefined function has a value where its PLT entry serves as its address.
        let has_address = |symbol: &RawSymbol| {
            (symbol.section != elf::SHN_UNDEF || symbol.value != 0)
                && symbol.section != elf::SHN_ABS
                && symbol.kind != elf::STT_TLS
                && symbol.binding != elf::STB_LOCAL
        };
        module
            .dynamic_symbols()?
            .for_each(has_address, |mut symbol| {
                if symbol.kind == elf::STT_FUNC {
                    symbol.value = module.code_of(symbol.value).unwrap_or(symbol.value);
                }
                let length = if symbol.section == elf::SHN_UNDEF {
                    1
                } else {
                    symbol.size.max(1)
                };
                ranges.push((
                    symbol.value..symbol.value.saturating_add(length),
                    symbols.len() as u32,
                ));
                symbols.push((symbol, Lazy::default()));
            });
        // The closest one wins, and among aliases the first in the table.
        let priority = |number: u32| {
            (
                symbols.get(number as usize).map(|(symbol, _)| symbol.value),
                Reverse(number),
            )
        };
        Ok(Self {
            map: RangeMap::new(ranges, priority),
            symbols: symbols.into(),
        })
    }

    pub fn named(&'static self, module: &Module, address: u64) -> Result<Named, Fault> {
        let (symbol, name) = self
            .map
            .get(address)
            .and_then(|number| self.symbols.get(number))
            .ok_or(Fault::Missing)?;
        let name = name.get(|| {
            Name::new(
                module
                    .dynamic_symbols()?
                    .name(symbol.name)
                    .ok_or(Fault::Corrupt)?,
            )
        })?;
        Ok(Named {
            name,
            start: symbol.value,
            size: symbol.size,
        })
    }
}
