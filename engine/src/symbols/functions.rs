//! The function that holds an address, by the symbol tables.

use alloc::boxed::Box;
use alloc::vec::Vec;
use core::cmp::Reverse;
use core::ops::Range;

use object::elf;

use super::access::Access;
use super::address_map::{Code, RangeMap};
use super::dwarf::Scope;
use super::haskell;
use super::name::{Name, Named};
use super::scans::Scans;
use super::shortcuts::Shortcuts;
use crate::elf::{ElfFile, Fault, Lazy, Optional, RawSymbol, SymbolTable};
use crate::space::Module;

/// An image's symbol for some code.
struct Function {
    start: u64,
    size: u64,
    binding: elf::SymbolBind,
    kind_and_section: (elf::SymbolType, elf::SymbolSection),
    is_dynamic: bool,
    name_offset: u32,
    symbol: Lazy<FunctionSymbol>,
}

/// A symbol whose name has been read, at its link-time address.
pub struct FunctionSymbol {
    pub name: Name,
    start: u64,
    size: u64,
    /// Whether its table has other symbols at that address.
    pub has_aliases: bool,
    chosen_alias: Lazy<&'static Self>,
}

impl FunctionSymbol {
    #[inline]
    pub fn named(&'static self) -> Named {
        Named {
            name: &self.name,
            start: self.start,
            size: self.size,
        }
    }
}

/// The symbols that start where number `index` does, itself included.
fn aliases(functions: &[Function], index: usize) -> Range<usize> {
    let is_alias = |it: &&Function| it.start == functions[index].start;
    let (before, rest) = functions.split_at(index);
    index - before.iter().rev().take_while(is_alias).count()
        ..index + rest.iter().take_while(is_alias).count()
}

impl Function {
    /// Among symbols that hold an address: one with a size, the innermost, then the most public.
    fn priority(&self) -> impl Ord + use<> {
        let publicity = match self.binding {
            elf::STB_LOCAL => 0,
            elf::STB_WEAK => 1,
            _ => 2,
        };
        (self.size > 0, self.start, publicity, Reverse(self.size))
    }

    fn range(&self) -> Range<u64> {
        self.start..self.start.saturating_add(self.size)
    }
}

/// An image's function symbols.
pub struct Functions {
    /// `.symtab`, wherever it was found. `.dynsym` is read from the module each time it is
    /// needed, because the image may have been loaded anew since.
    full: Option<(&'static ElfFile, SymbolTable<'static>)>,
    code: Code,
    scans: Scans<Box<[Function]>>,
    index: Lazy<(RangeMap, Box<[Function]>)>,
    is_haskell: Lazy<bool>,
    pub shortcuts: Lazy<Shortcuts>,
}

impl Functions {
    pub fn new(module: &Module, full: Option<(&'static ElfFile, SymbolTable<'static>)>) -> Self {
        let segments = module
            .layout()
            .segments
            .iter()
            .filter(|segment| segment.executable);
        let code = match full {
            Some((file, _)) => Code::new(file.code_ranges()),
            None => Code::new(segments.map(|segment| segment.memory.address..segment.memory.end())),
        };
        Self {
            full,
            code,
            scans: Scans::default(),
            index: Lazy::default(),
            is_haskell: Lazy::default(),
            shortcuts: Lazy::default(),
        }
    }

    fn full(&self) -> Result<Option<SymbolTable<'static>>, Fault> {
        let checked = |(file, table): (&ElfFile, _)| file.check_unchanged().map(|()| table);
        self.full.map(checked).transpose()
    }

    /// Whether the file of the `.symtab` has been found overwritten.
    pub(crate) fn is_stale(&self) -> bool {
        self.full.is_some_and(|(file, _)| file.has_changed())
    }

    /// The number of the symbol at `address`, and how many there are, once they have been sorted.
    #[inline]
    pub fn rank(&self, address: u64) -> Option<(usize, usize)> {
        let (map, functions) = self.index.peek()?;
        Some((map.get(address)?, functions.len()))
    }

    #[inline]
    pub fn symbol(
        &'static self,
        module: &Module,
        address: u64,
        access: &Access,
    ) -> Result<&'static FunctionSymbol, Fault> {
        let (functions, best) = self.find(module, address, access)?;
        self.read(module, functions, best, access)
    }

    /// Of the symbols at one address, the one for the `function` that DWARF has there. Where equal
    /// functions were folded into one, another's name would not go with the lines.
    #[inline(never)]
    pub(crate) fn symbol_of_function(
        &'static self,
        module: &Module,
        address: u64,
        function: impl FnOnce() -> Result<Scope, Fault>,
        access: &Access,
    ) -> Result<&'static FunctionSymbol, Fault> {
        let (functions, best) = self.find(module, address, access)?;
        let usual = self.read(module, functions, best, access)?;
        let chosen = access.get(&usual.chosen_alias, || {
            let function = function()?;
            // Compilers fold only functions of one binding. Other aliases are the author's, and
            // then the public name is the one that callers know.
            let may_be_folded = function.may_be_folded();
            let is_rival =
                |alias: &Function| may_be_folded || alias.binding == functions[best].binding;
            let (name, mut chosen) = (function.name(access)?, None);
            let is_internal = !may_be_folded && name.raw().to_bytes().starts_with(b"__");
            if is_internal || usual.name.is_symbol_of(name) {
                return Ok(usual);
            }
            for alias in aliases(functions, best).filter(|&alias| is_rival(&functions[alias])) {
                let symbol = self.read(module, functions, alias, access)?;
                if symbol.name.raw() == name.raw()
                    || chosen.is_none() && symbol.name.is_symbol_of(name)
                {
                    chosen = Some(symbol);
                }
            }
            Ok(chosen.unwrap_or(usual))
        });
        Ok(chosen.optional()?.copied().unwrap_or(usual))
    }

    pub fn entry(
        &'static self,
        module: &Module,
        address: u64,
    ) -> Result<super::verbatim::Entry<'static>, Fault> {
        let (functions, best) = Access::with(|access| self.find(module, address, access))?;
        let function = &functions[best];
        let in_file = || self.full().ok()??.terminated_name(function.name_offset);
        let name = match (!function.is_dynamic).then(in_file).flatten() {
            Some(versioned) if versioned.to_bytes().contains(&b'@') => versioned,
            _ => Access::with(|access| self.read(module, functions, best, access))?
                .name
                .raw(),
        };
        let (kind, section) = function.kind_and_section;
        let symbol = RawSymbol {
            value: function.start,
            size: function.size,
            name: function.name_offset,
            kind,
            binding: function.binding,
            section,
        };
        Ok(super::verbatim::Entry { name, symbol })
    }

    /// Symbols in the order of their addresses, and which of them is best for `address`.
    #[inline]
    fn find(
        &self,
        module: &Module,
        address: u64,
        access: &Access,
    ) -> Result<(&[Function], usize), Fault> {
        let entries = self.full.map_or(0, |(_, table)| table.count());
        if self.index.peek().is_none()
            && let Some(found) =
                (self.scans).get(entries, address, access, || self.scan(module, address))?
            && !found.is_empty()
        {
            return Ok((found, 0));
        }
        let (map, functions) = access.get(&self.index, || self.sort(module))?;
        Ok((functions, map.get(address).ok_or(Fault::Missing)?))
    }

    /// The name is without any `@VERSION`, which the linker adds to some names in `.symtab`.
    #[inline]
    fn read(
        &self,
        module: &Module,
        functions: &'static [Function],
        index: usize,
        access: &Access,
    ) -> Result<&'static FunctionSymbol, Fault> {
        let function = &functions[index];
        access.get(&function.symbol, || {
            let table = match self.full.filter(|_| !function.is_dynamic) {
                Some((file, table)) => access.check(file).map(|()| Some(table))?,
                None => module.dynamic_symbols().optional()?,
            };
            let name = table.and_then(|table| table.name(function.name_offset));
            let name = name.ok_or(Fault::Corrupt)?;
            let is_there = |other: &&Function| other.start == function.start;
            let before = functions[..index].iter().rev().take_while(is_there);
            let mut others = before.chain(functions[index + 1..].iter().take_while(is_there));
            Ok(FunctionSymbol {
                name: Name::new(name.split(|&byte| byte == b'@').next().unwrap_or(name))?,
                start: function.start,
                size: function.size,
                has_aliases: others.any(|other| other.is_dynamic == function.is_dynamic),
                chosen_alias: Lazy::default(),
            })
        })
    }

    pub(crate) fn is_haskell(&self, module: &Module) -> Result<bool, Fault> {
        let found = self.is_haskell.get(|| {
            let mut tables = module
                .dynamic_symbols()
                .optional()?
                .into_iter()
                .chain(self.full()?);
            Ok(tables.any(|table| haskell::mentions_runtime(table.strings())))
        });
        found.copied()
    }

    /// Visits each symbol for code that passes `wanted`, which sees a symbol first and cheaply.
    #[inline]
    fn for_each(
        &self,
        module: &Module,
        wanted: impl Fn(&RawSymbol) -> bool,
        mut visit: impl FnMut(Function),
    ) -> Result<(), Fault> {
        for (table, is_dynamic) in [
            (self.full()?, false),
            (module.dynamic_symbols().optional()?, true),
        ] {
            let Some(table) = table else { continue };
            table.for_each(&wanted, |symbol| {
                if let Some(start) = self.entry_point(module, &table, &symbol) {
                    let RawSymbol {
                        size,
                        binding,
                        name,
                        ..
                    } = symbol;
                    visit(Function {
                        start,
                        size,
                        binding,
                        kind_and_section: (symbol.kind, symbol.section),
                        is_dynamic,
                        name_offset: name,
                        symbol: Lazy::default(),
                    });
                }
            });
        }
        Ok(())
    }

    /// Where a symbol's code starts, if it stands for code.
    fn entry_point(&self, module: &Module, table: &SymbolTable, symbol: &RawSymbol) -> Option<u64> {
        if matches!(symbol.section, elf::SHN_UNDEF | elf::SHN_ABS) || symbol.name == 0 {
            return None;
        }
        let start = match symbol.kind {
            // On arm, the lowest bit says that a function is Thumb code.
            elf::STT_FUNC | elf::STT_GNU_IFUNC if table.machine() == elf::EM_ARM => {
                symbol.value & !1
            }
            elf::STT_FUNC | elf::STT_GNU_IFUNC => module.code_of(symbol.value)?,
            // Assembly often gives code no type, and GHC calls some of it an object.
            elf::STT_NOTYPE | elf::STT_OBJECT => symbol.value,
            _ => return None,
        };
        self.code.end_from(start)?;
        // `$x` and its like mark a kind of instruction, and `.L` an assembler's own label.
        let is_mark = symbol.kind == elf::STT_NOTYPE
            && matches!(table.name(symbol.name)?, [b'$', ..] | [b'.', b'L', ..]);
        (!is_mark).then_some(start)
    }

    /// Finds only symbols with a size, best first; the others are known by their neighbours.
    fn scan(&self, module: &Module, address: u64) -> Result<Box<[Function]>, Fault> {
        let mut found: Vec<Function> = Vec::new();
        let is_indirect = module.has_descriptors();
        let near = |symbol: &RawSymbol| {
            address.wrapping_sub(symbol.value & !1) <= symbol.size || is_indirect
        };
        self.for_each(module, near, |function| {
            if function.range().contains(&address) {
                let is_best = found
                    .first()
                    .is_none_or(|best| function.priority() > best.priority());
                found.push(function);
                let last = found.len() - 1;
                found.swap(if is_best { 0 } else { last }, last);
            }
        })?;
        let start = found.first().map(|best| best.start);
        found.retain(|function| Some(function.start) == start);
        Ok(found.into())
    }

    fn sort(&self, module: &Module) -> Result<(RangeMap, Box<[Function]>), Fault> {
        let mut functions = Vec::with_capacity(self.full.map_or(0, |(_, table)| table.count()));
        self.for_each(module, |_| true, |function| functions.push(function))?;
        functions.sort_by_cached_key(|function| function.start);
        let mut ranges: Vec<_> = functions
            .iter()
            .map(Function::range)
            .zip(0..u32::MAX)
            .collect();

        // A symbol without a size reaches to the next one, unless local symbols have been
        // stripped: then the code after it is as likely a nameless neighbour's.
        let has_locals = functions
            .iter()
            .any(|function| function.binding == elf::STB_LOCAL && function.size > 0);
        let mut next = u64::MAX;
        for aliases in ranges.chunk_by_mut(|a, b| a.0.start == b.0.start).rev() {
            let start = aliases[0].0.start;
            let is_sized = aliases.iter().any(|(range, _)| !range.is_empty());
            for (range, number) in aliases.iter_mut().filter(|_| !is_sized) {
                let reaches = has_locals
                    && !functions
                        .get(*number as usize)
                        .is_some_and(|f| self.ends_startup_code(f));
                range.end = self
                    .code
                    .end_from(start)
                    .filter(|_| reaches)
                    .unwrap_or(start + 1)
                    .min(next);
            }
            next = start;
        }
        let priority = |number: u32| {
            (
                functions.get(number as usize).map(Function::priority),
                Reverse(number),
            )
        };
        Ok((RangeMap::new(ranges, priority), functions.into()))
    }

    /// gcc's start-up code ends in a function without a size, right before the program's own
    /// code. That may start without a symbol, as GHC's does.
    fn ends_startup_code(&self, function: &Function) -> bool {
        !function.is_dynamic
            && self
                .full
                .and_then(|(_, table)| table.name(function.name_offset))
                == Some(b"frame_dummy")
    }
}
