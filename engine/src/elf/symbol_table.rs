//! Symbol tables of any word size and byte order, in a file or in loaded segments.

use core::ffi::CStr;
use core::ops::Range;

use object::elf::{self, Dyn32, Dyn64, FileHeader32, FileHeader64, Sym32, Sym64};
use object::read::elf::{Dyn, FileHeader, GnuHashTable, Sym};
use object::{Endian, Endianness, Pod, U32};

use super::Format;

/// One entry of a symbol table.
#[derive(Clone, Copy)]
pub struct RawSymbol {
    pub value: u64,
    pub size: u64,
    /// An offset for [`SymbolTable::name`].
    pub name: u32,
    pub kind: elf::SymbolType,
    pub binding: elf::SymbolBind,
    pub section: elf::SymbolSection,
}

#[derive(Clone, Copy)]
pub struct SymbolTable<'a> {
    format: Format,
    entries: &'a [u8],
    strings: &'a [u8],
    /// The index of the first of `entries`.
    first: u32,
    /// A `DT_GNU_HASH` table, or nothing.
    hash: &'a [u8],
}

impl<'a> SymbolTable<'a> {
    pub fn new(format: Format, entries: &'a [u8], strings: &'a [u8]) -> Self {
        Self {
            format,
            entries,
            strings,
            first: 0,
            hash: &[],
        }
    }

    /// The hashed part of a `.dynsym`: the symbols that other modules can bind to. `table` follows
    /// the pointers of the dynamic section.
    pub fn dynamic(
        format: Format,
        strings_size: u64,
        table: impl Fn(elf::DynamicTag) -> Option<&'a [u8]>,
    ) -> Option<Self> {
        let (endian, hash) = (format.endian, table(elf::DT_GNU_HASH));
        let (first, end) = match hash {
            Some(hash) if format.is_64 => gnu_hashed::<FileHeader64<_>>(hash, endian)?,
            Some(hash) => gnu_hashed::<FileHeader32<_>>(hash, endian)?,
            None => (0, hashed_count(table(elf::DT_HASH)?, format)?),
        };
        let offset = |index: u32| (index as usize).checked_mul(entry_size(format));
        let entries = table(elf::DT_SYMTAB)?.get(offset(first)?..offset(end)?)?;
        let strings = table(elf::DT_STRTAB)?.get(..strings_size.try_into().ok()?)?;
        Some(Self {
            first,
            hash: hash.unwrap_or_default(),
            ..Self::new(format, entries, strings)
        })
    }

    pub fn machine(&self) -> elf::Machine {
        self.format.machine
    }

    pub fn count(&self) -> usize {
        self.entries.len() / entry_size(self.format)
    }

    pub fn name(&self, offset: u32) -> Option<&'a [u8]> {
        self.terminated_name(offset).map(CStr::to_bytes)
    }

    pub fn terminated_name(&self, offset: u32) -> Option<&'a CStr> {
        CStr::from_bytes_until_nul(self.strings.get(offset as usize..)?).ok()
    }

    /// The strings, for a search that need not know whose they are.
    pub fn strings(&self) -> &'a [u8] {
        self.strings
    }

    /// Visits the `wanted` entries in order.
    #[inline]
    pub fn for_each(&self, wanted: impl Fn(&RawSymbol) -> bool, visit: impl FnMut(RawSymbol)) {
        match self.format.is_64 {
            true => self.entries::<Sym64<_>>(0).filter(wanted).for_each(visit),
            false => self.entries::<Sym32<_>>(0).filter(wanted).for_each(visit),
        }
    }

    /// `index` is the symbol's in its whole section, as a relocation gives it.
    pub fn get(&self, index: usize) -> Option<RawSymbol> {
        let skipped = index.checked_sub(self.first as usize)?;
        match self.format.is_64 {
            true => self.entries::<Sym64<_>>(skipped).next(),
            false => self.entries::<Sym32<_>>(skipped).next(),
        }
    }

    /// The first definition of `name`.
    pub fn defined(&self, name: &[u8]) -> Option<RawSymbol> {
        self.defined_as(name, |_| true)
    }

    /// The first that `fits`, which is asked before the name is read.
    pub fn defined_as(&self, name: &[u8], fits: impl Fn(&RawSymbol) -> bool) -> Option<RawSymbol> {
        let is_it = |symbol: &RawSymbol| {
            let text = self.strings.get(symbol.name as usize..).unwrap_or_default();
            symbol.section != elf::SHN_UNDEF && matches!(text.strip_prefix(name), Some([0, ..]))
        };
        self.candidates(name)?
            .map_while(|index| self.get(index))
            .find(|symbol| fits(symbol) && is_it(symbol))
    }

    /// The indices at which `name` may be: its chain of the hash table, or else all.
    fn candidates(&self, name: &[u8]) -> Option<Range<usize>> {
        let (words, endian) = (whole_items::<U32<_>>(self.hash), self.format.endian);
        let [bucket_count, _, filter_count, _, rest @ ..] = words else {
            return Some(0..self.count());
        };
        let filter =
            (filter_count.get(endian) as usize).checked_mul(self.format.word_size() / 4)?;
        let (buckets, chains) =
            (rest.get(filter..)?).split_at_checked(bucket_count.get(endian) as usize)?;
        let bucket = (elf::gnu_hash(name) as usize).checked_rem(buckets.len())?;
        let start = buckets[bucket].get(endian);
        let chain = chains.get(start.checked_sub(self.first)? as usize..)?;
        let last = chain.iter().position(|hash| hash.get(endian) & 1 != 0)?;
        Some(start as usize..(start as usize).checked_add(last + 1)?)
    }

    fn entries<S: Sym<Endian = Endianness>>(
        &self,
        skipped: usize,
    ) -> impl Iterator<Item = RawSymbol> {
        let endian = self.format.endian;
        whole_items::<S>(self.entries)
            .iter()
            .skip(skipped)
            .map(move |symbol| RawSymbol {
                value: symbol.st_value(endian).into(),
                size: symbol.st_size(endian).into(),
                name: symbol.st_name(endian),
                kind: symbol.st_type(),
                binding: symbol.st_bind(),
                section: symbol.st_shndx(endian),
            })
    }
}

fn entry_size(format: Format) -> usize {
    if format.is_64 {
        size_of::<Sym64<Endianness>>()
    } else {
        size_of::<Sym32<Endianness>>()
    }
}

fn whole_items<T: Pod>(bytes: &[u8]) -> &[T] {
    object::slice_from_bytes(bytes, bytes.len() / size_of::<T>()).map_or(&[], |(items, _)| items)
}

impl Format {
    /// The values of a tag in a dynamic section.
    pub fn dynamic_values(self, dynamic: &[u8], tag: elf::DynamicTag) -> impl Iterator<Item = u64> {
        let (wide, narrow) = if self.is_64 {
            (dynamic, &[][..])
        } else {
            (&[][..], dynamic)
        };
        let wide = dynamic_values::<Dyn64<_>>(wide, self.endian, tag);
        wide.chain(dynamic_values::<Dyn32<_>>(narrow, self.endian, tag))
    }
}

fn dynamic_values<D: Dyn>(
    dynamic: &[u8],
    endian: D::Endian,
    tag: elf::DynamicTag,
) -> impl Iterator<Item = u64> {
    whole_items::<D>(dynamic)
        .iter()
        .take_while(move |entry| entry.d_tag(endian) != elf::DT_NULL)
        .filter(move |entry| entry.d_tag(endian) == tag)
        .map(move |entry| entry.d_val(endian).into())
}

fn gnu_hashed<Elf: FileHeader>(hash: &[u8], endian: Elf::Endian) -> Option<(u32, u32)> {
    let table = GnuHashTable::<Elf>::parse(endian, hash).ok()?;
    Some((table.symbol_base(), table.symbol_table_length(endian)?))
}

/// The second word of a `DT_HASH` table. Its words have 64 bits on s390x alone.
fn hashed_count(hash: &[u8], format: Format) -> Option<u32> {
    let offset = if format.is_64 && format.machine == elf::EM_S390 {
        12
    } else {
        4
    };
    Some(format.endian.read_u32(*hash.get(offset..)?.first_chunk()?))
}
