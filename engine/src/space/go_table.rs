//! Finds Go's table in a module.
//!
//! The table has no section of its own in a position-independent file that another linker made,
//! and it does not say where the code or the inlined calls are. The runtime's record of the module,
//! `moduledata`, points to all three. Go cannot run without it, so no stripping removes it.

use super::{Backing, Module};
use crate::elf::pclntab::{Header, Pclntab};
use crate::elf::{Extent, Fault, Format, Lazy, Optional};
use crate::sys::probe::PAGE;
use alloc::vec::Vec;
use object::elf;

/// The sections in which Go 1.26 and its forerunners put the record.
const SECTIONS: [&str; 2] = [".go.module", ".noptrdata"];

/// The record is read this far, in words. It begins with the table's address, and then has a slice
/// of each of the table's parts: an address, a length and a capacity.
const RECORD_WORDS: usize = 56;
const PARTS: usize = 6;
/// The start of the text, which its end follows.
const TEXT: usize = 22;
/// The slice of text sections is at this word or, in later versions, a few further on.
const EARLIEST_SECTIONS: usize = 39;
/// The linker starts a new section of text every 32 MiB at the soonest, and there are 4 GiB at most.
const MOST_SECTIONS: u64 = 256;

/// All addresses are link-time addresses.
pub struct GoTable {
    header: Header,
    address: u64,
    /// Where the data of functions begin.
    data: u64,
    /// Each section of code, and the offset by which the table knows its start.
    text: Vec<(Extent, u32)>,
}

impl GoTable {
    /// The table's offset for an address in Go's text.
    #[inline]
    pub fn offset_of(&self, address: u64) -> Option<u32> {
        let (code, start) = self.text.iter().find(|(code, _)| code.contains(address))?;
        start.checked_add(u32::try_from(address - code.address).ok()?)
    }

    /// A module that is read from its file must have passed [`Module::own_file`].
    pub fn in_module<'a>(&'a self, module: &'a Module) -> Pclntab<'a> {
        Pclntab {
            header: &self.header,
            bytes: module.bytes_at(self.address).unwrap_or_default(),
        }
    }

    pub fn function_data<'a>(&self, module: &'a Module) -> &'a [u8] {
        module.bytes_at(self.data).unwrap_or_default()
    }

    fn find(module: &Module) -> Result<Self, Fault> {
        let file = module.own_file().optional()?.map(|own| &own.file);
        let section = file.and_then(|file| {
            SECTIONS.into_iter().find_map(|name| {
                Some(Extent {
                    address: file.section_address(name)?,
                    size: file.plain_section(name).ok()?.len() as u64,
                })
            })
        });
        let layout = module.layout();
        if section.is_none() && !layout.has_go_note {
            return Err(Fault::Missing);
        }
        let module = match file {
            // The file's bytes are not those of a load that may yet be half relocated.
            Some(_) => module.placed_at(0),
            None => module.check_loaded_bytes().map(|()| module.clone())?,
        };
        let data = Data::of(&module);
        let writable = layout.segments.iter().filter(|it| it.writable);
        let segments = writable.rev().map(|segment| Extent {
            size: segment.file_size,
            ..segment.memory
        });
        let mut places = section
            .into_iter()
            .chain(segments.filter(|_| section.is_none()));
        (places.find_map(|place| data.search(place))).unwrap_or(Err(Fault::Corrupt))
    }
}

/// A module's initialised data, with pointers as link-time addresses.
struct Data<'a> {
    module: &'a Module,
    format: Format,
    /// In a file, these hold the pointers that the loader will store.
    relocations: &'a [u8],
}

impl<'a> Data<'a> {
    fn of(module: &'a Module) -> Self {
        let relocations = || {
            let dynamic = (module.backing() == Backing::File).then(|| module.dynamic().ok())??;
            let size = usize::try_from(dynamic.value(elf::DT_RELASZ)?).ok()?;
            dynamic.table(elf::DT_RELA)?.get(..size)
        };
        Self {
            module,
            format: module.layout().format(),
            relocations: relocations().unwrap_or_default(),
        }
    }

    /// Numbers as they stand, as far as they can be read.
    fn words(&self, address: u64, count: usize) -> Vec<u64> {
        let size = self.format.word_size();
        let mut bytes = alloc::vec![0; count * size];
        let length = (self.module).read(address.wrapping_add(self.module.bias()), &mut bytes);
        let words = bytes[..length].chunks(size);
        words.map_while(|word| self.format.word(word)).collect()
    }

    /// The same, with each pointer's link-time address beside the number.
    fn pointers(&self, address: u64, count: usize) -> Vec<(u64, u64)> {
        let (size, words) = (self.format.word_size(), self.words(address, count));
        let link = |&word: &u64| (word, self.module.link_address(word));
        let mut pointers: Vec<_> = words.iter().map(link).collect();
        for relocation in self.relocations.chunks_exact(3 * size) {
            let field = |index: usize| self.format.word(&relocation[index * size..]).unwrap_or(0);
            let index = usize::try_from(field(0).wrapping_sub(address) / size as u64);
            if let Some(pointer) = index.ok().and_then(|index| pointers.get_mut(index)) {
                // In a plugin, the list of text sections counts from a symbol.
                let symbol = (field(1) >> if size == 8 { 32 } else { 8 }) as usize;
                let symbols = self.module.dynamic_symbols().ok().filter(|_| symbol != 0);
                let base = symbols
                    .and_then(|it| it.get(symbol))
                    .map_or(0, |it| it.value);
                let target = base.wrapping_add(field(2));
                *pointer = (target, target);
            }
        }
        pointers
    }

    /// Knows the record by its slices, whose lengths need no relocation.
    fn search(&self, place: Extent) -> Option<Result<GoTable, Fault>> {
        /// Data can look like the start of a record, and each look passes over all relocations.
        const MOST_TRIED: usize = 64;
        const START: usize = 1 + 3 * PARTS;
        let (size, mut tried) = (self.format.word_size(), 0);
        for piece in (place.address..place.end()).step_by(PAGE as usize) {
            let words = self.words(piece, PAGE as usize / size + START - 1);
            if words.is_empty() {
                break;
            }
            for (index, start) in words.windows(START).enumerate() {
                let is_slice = |it: &[u64]| it[1] == it[2] && it[1] != 0 && it[0] != it[1];
                // The pairs of the last part are in the one before, with each function's record.
                if !start[1..].chunks(3).all(is_slice) || start[14] / 32 < start[17] {
                    continue;
                }
                match self.table_of_record(piece + (index * size) as u64) {
                    Err(Fault::Missing) if tried < MOST_TRIED => tried += 1,
                    Err(Fault::Missing) => return None,
                    found => return Some(found),
                }
            }
        }
        None
    }

    fn table_of_record(&self, record: u64) -> Result<GoTable, Fault> {
        let words = self.pointers(record, RECORD_WORDS);
        let &[(_, address), (_, names), ..] = &words[..] else {
            return Err(Fault::Missing);
        };
        let bytes = self.module.bytes_at(address).ok_or(Fault::Missing)?;
        let header = Header::parse(bytes, self.format)?;
        let is_sections = |&at: &usize| {
            let (length, capacity) = (words[at + 1].0, words[at + 2].0);
            length == capacity && (1..=MOST_SECTIONS).contains(&length)
        };
        let at = (EARLIEST_SECTIONS..words.len() - 2).find(is_sections);
        let at = at.filter(|_| names.wrapping_sub(address) == header.names() as u64);
        let at = at.ok_or(Fault::Corrupt)?;
        // Go 1.26 took the start of the text out of the header, and put the table's end in the record.
        let has_end = matches!(self.pointers(address + 8, 3)[..], [_, _, (0, _)]);
        // Like the runtime, this reads the list only if it has several.
        let (start, end) = (words[TEXT], words[TEXT + 1]);
        let sections = match words[at + 1].0 as usize {
            1 => alloc::vec![(0, 0), (end.1.wrapping_sub(start.1), 0), start],
            count => self.pointers(words[at].1, 3 * count),
        };
        let text = sections.as_chunks().0.iter().map(|&[start, end, base]| {
            let code = Extent {
                address: base.1,
                size: end.0.checked_sub(start.0)?,
            };
            let segment = self.module.layout().code_segment_at(code.address)?;
            (code.end() <= segment.memory.end()).then_some((code, start.0.try_into().ok()?))
        });
        Ok(GoTable {
            header,
            address,
            data: words[at - 1 - usize::from(has_end)].1,
            text: text.collect::<Option<_>>().ok_or(Fault::Corrupt)?,
        })
    }
}

/// Marks a module whose problems have that of its Go table.
struct Noted;

impl Module {
    /// Go's table. Once it is known that there is none, asking costs two loads for each attachment.
    #[inline]
    pub(crate) fn go_table(&self) -> Result<&GoTable, Fault> {
        match self.known_go_table() {
            Some(known @ (Ok(_) | Err(Fault::Missing))) => known,
            _ => self.find_go_table(),
        }
    }

    /// The outcome of [`Module::go_table`], if that needs no search.
    #[inline]
    pub(crate) fn known_go_table(&self) -> Option<Result<&GoTable, Fault>> {
        self.image().attachment::<Lazy<GoTable>>()?.outcome()
    }

    #[cold]
    fn find_go_table(&self) -> Result<&GoTable, Fault> {
        let slot = self.image().attached(|| Some(Lazy::default()));
        let table = slot.ok_or(Fault::Exhausted)?.get(|| GoTable::find(self));
        table.map_err(|fault| self.note_in_go_table(fault))
    }

    /// Records the first damage that is met, and hands `fault` back.
    #[cold]
    pub(crate) fn note_in_go_table(&self, fault: Fault) -> Fault {
        if fault != Fault::Missing && !fault.passes() {
            self.origin().attachments().get_or_make(|| {
                (self.problems()).note(fault, "Go's table in", self.path().to_bytes());
                Some(Noted)
            });
        }
        fault
    }
}
