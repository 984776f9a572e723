//! The function that holds an address, by the symbol tables.

use alloc::boxed::Box;
use alloc::vec::Vec;
use core::cmp::Reverse;
use core::ops::Range;

use object::elf;

use super::address_map::{Code, RangeMap};
use super::haskell;
use super::name::{Name, Named};
use super::scans::Scans;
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
    name: Lazy<Name>,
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
    scans: Scans<Option<Function>>,
    index: Lazy<(RangeMap, Box<[Function]>)>,
    is_haskell: Lazy<bool>,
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
        }
    }

    fn full(&self) -> Result<Option<SymbolTable<'static>>, Fault> {
        let checked = |(file, table): (&ElfFile, _)| file.check_unchanged().map(|()| table);
        self.full.map(checked).transpose()
    }

    /// Whether the file of the `.symtab` has been found overwritten.
    pub fn is_stale(&self) -> bool {
        self.full.is_some_and(|(file, _)| file.has_changed())
    }

    pub fn named(&'static self, module: &Module, address: u64) -> Result<Named, Fault> {
        let function = self.find(module, address)?;
        Ok(Named {
            name: self.name(module, function)?,
            start: function.start,
            size: function.size,
        })
    }

    pub fn entry(
        &'static self,
        module: &Module,
        address: u64,
    ) -> Result<super::verbatim::Entry<'static>, Fault> {
        let function = self.find(module, address)?;
        let in_file = || self.full().ok()??.terminated_name(function.name_offset);
        let name = match (!function.is_dynamic).then(in_file).flatten() {
            Some(versioned) if versioned.to_bytes().contains(&b'@') => versioned,
            _ => self.name(module, function)?.raw(),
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

    fn find(&self, module: &Module, address: u64) -> Result<&Function, Fault> {
        let entries = self.full.map_or(0, |(_, table)| table.count());
        if self.index.peek().is_none()
            && let Some(Some(function)) = self
                .scans
                .get(entries, address, || self.scan(module, address))?
        {
            return Ok(function);
        }
        let (map, functions) = self.index.get(|| self.sort(module))?;
        map.get(address)
            .and_then(|number| functions.get(number))
            .ok_or(Fault::Missing)
    }

    /// The name without any `@VERSION`, which the linker adds to some names in `.symtab`.
    fn name<'a>(&self, module: &Module, function: &'a Function) -> Result<&'a Name, Fault> {
        function.name.get(|| {
            let table = if function.is_dynamic {
                module.dynamic_symbols().optional()?
            } else {
                self.full()?
            };
            let name = table
                .and_then(|table| table.name(function.name_offset))
                .ok_or(Fault::Corrupt)?;
            Name::new(name.split(|&byte| byte == b'@').next().unwrap_or(name))
        })
    }

    pub fn is_haskell(&self, module: &Module) -> Result<bool, Fault> {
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
                        name: Lazy::default(),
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

    /// Finds only symbols with a size; the others are known by their neighbours.
    fn scan(&self, module: &Module, address: u64) -> Result<Option<Function>, Fault> {
        let mut best: Option<Function> = None;
        let is_indirect = module.has_descriptors();
        let near = |symbol: &RawSymbol| {
            address.wrapping_sub(symbol.value & !1) <= symbol.size || is_indirect
        };
        self.for_each(module, near, |function| {
            if function.range().contains(&address)
                && best
                    .as_ref()
                    .is_none_or(|best| function.priority() > best.priority())
            {
                best = Some(function);
            }
        })?;
        Ok(best)
    }

    fn sort(&self, module: &Module) -> Result<(RangeMap, Box<[Function]>), Fault> {
        let mut functions = Vec::with_capacity(self.full.map_or(0, |(_, table)| table.count()));
        self.for_each(module, |_| true, |function| functions.push(function))?;
        let mut ranges: Vec<_> = functions
            .iter()
            .map(Function::range)
            .zip(0..u32::MAX)
            .collect();
        ranges.sort_by_cached_key(|(range, _)| range.start);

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
