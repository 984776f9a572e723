//! Names, lines and inlined calls from Go's own table, as `runtime.CallersFrames` gives them.

use alloc::boxed::Box;
use alloc::ffi::CString;
use core::ffi::CStr;

use super::sources::{for_session, of_image};
use super::{Call, Line, Symbol, noting_exhaustion};
use crate::elf::pclntab::Pclntab;
use crate::elf::{Fault, Lazy};
use crate::space::{GoTable, Module};
use crate::sys::{HashTrie, hash_of};

/// What has been copied of one build's table.
struct Copies {
    /// Each function's entry, and then the end of the last.
    entries: Box<[u32]>,
    functions: Box<[Lazy<Function>]>,
    strings: HashTrie<Text>,
}

/// A name or a path.
struct Text {
    place: usize,
    raw: CString,
    /// For a generic function, its name with `...` for the shapes of its type arguments.
    short: Option<CString>,
}

struct Function {
    name: &'static Text,
    rows: Box<[Row]>,
}

/// As [`crate::elf::pclntab::Row`], with the strings.
struct Row {
    end: u32,
    line: Option<(&'static Text, u32)>,
    inlined: Option<(&'static Text, u32)>,
}

impl Text {
    fn new(place: usize, text: &[u8]) -> Result<Self, Fault> {
        let copy = |parts: &[&[u8]]| CString::new(parts.concat()).map_err(|_| Fault::Corrupt);
        let open = text.iter().position(|&byte| byte == b'[');
        let close = text.iter().rposition(|&byte| byte == b']');
        let brackets = open.zip(close).filter(|(open, close)| open < close);
        let short = brackets.map(|(open, close)| copy(&[&text[..=open], b"...", &text[close..]]));
        Ok(Self {
            place,
            raw: copy(&[text])?,
            short: short.transpose()?,
        })
    }
}

impl Copies {
    fn new(module: &Module, table: &GoTable) -> Result<Self, Fault> {
        module.check_loaded_bytes()?;
        let entries: Box<[u32]> = table.in_module(module).entries().collect();
        Ok(Self {
            functions: entries.iter().skip(1).map(|_| Lazy::default()).collect(),
            entries,
            strings: HashTrie::new(),
        })
    }

    fn text(&self, table: Pclntab, place: usize) -> Result<&'static Text, Fault> {
        let (hash, strings) = (hash_of(place), &self.strings);
        let text = match strings.find(hash, |text| text.place == place) {
            Some(text) => text,
            None => (strings.insert(hash, Text::new(place, table.string(place)?)?, |a, b| {
                a.place == b.place
            }))
            .ok_or(Fault::Exhausted)?,
        };
        // SAFETY: the image has the copies, and the session has the image.
        Ok(unsafe { for_session(text) })
    }

    /// A function keeps its name if only its lines are damaged.
    fn read(&self, module: &Module, go: &GoTable, index: usize) -> Result<Function, Fault> {
        module.check_loaded_bytes()?;
        let table = go.in_module(module);
        let function = table.function(index)?;
        let rows = function.rows(go.function_data(module));
        let rows = rows.map_err(|fault| module.note_in_go_table(fault));
        let with_text = |pair: Option<(usize, u32)>| {
            pair.map(|(place, number)| Ok::<_, Fault>((self.text(table, place)?, number)))
                .transpose()
        };
        let rows = rows.unwrap_or_default().into_iter().map(|row| {
            Ok(Row {
                end: row.end,
                line: with_text(row.line)?,
                inlined: with_text(row.inlined)?,
            })
        });
        Ok(Function {
            name: self.text(table, function.name_place()?)?,
            rows: rows.collect::<Result<_, Fault>>()?,
        })
    }
}

impl Function {
    fn row(&self, distance: u32) -> Option<&Row> {
        (self.rows).get(self.rows.partition_point(|row| row.end <= distance))
    }
}

/// One of the calls that are active at an instruction.
#[derive(Clone, Copy)]
pub struct GoCall {
    function: &'static Function,
    /// A run-time address.
    start: u64,
    size: u32,
    /// `None` in a C function that Go's linker has listed, or where the rows are damaged.
    row: Option<&'static Row>,
}

impl GoCall {
    /// The innermost call at a run-time address.
    #[inline]
    pub fn at(module: &Module, address: u64) -> Option<Self> {
        let call = (module.go_table()).and_then(|table| Self::in_table(module, table, address));
        noting_exhaustion(module, call)
    }

    #[inline(never)]
    fn in_table(module: &Module, table: &GoTable, address: u64) -> Result<Self, Fault> {
        let offset = (table.offset_of(module.link_address(address))).ok_or(Fault::Missing)?;
        let copies = of_image(module, || Copies::new(module, table))?;
        let after = copies.entries.partition_point(|&entry| entry <= offset);
        let index = after.checked_sub(1).ok_or(Fault::Missing)?;
        let function = copies.functions.get(index).ok_or(Fault::Missing)?;
        let function = (function.get(|| copies.read(module, table, index)))
            .map_err(|fault| module.note_in_go_table(fault))?;
        let entry = copies.entries[index];
        let room = copies.entries[after].wrapping_sub(entry);
        let size = function.rows.last().map_or(room, |row| row.end);
        let distance = offset.wrapping_sub(entry);
        if distance >= size {
            return Err(Fault::Missing);
        }
        Ok(Self {
            function,
            start: address.wrapping_sub(distance.into()),
            size,
            row: function.row(distance),
        })
    }

    pub fn symbol(&self) -> Symbol<'static> {
        Symbol {
            name: &self.function.name.raw,
            start: self.start,
            size: self.size.into(),
        }
    }

    pub fn line(&self) -> Option<Line<'static>> {
        let (file, line) = self.row?.line?;
        Some(Line {
            file: &file.raw,
            line,
            column: 0,
        })
    }

    /// Whether the table has more than the function's name.
    pub fn has_rows(&self) -> bool {
        self.row.is_some()
    }

    /// The call that is `count` further out, if so many were inlined.
    #[inline(never)]
    pub fn caller(&self, count: usize) -> Option<Self> {
        let row = (0..count).try_fold(self.row?, |row, _| self.function.row(row.inlined?.1))?;
        Some(Self {
            row: Some(row),
            ..*self
        })
    }

    #[inline(never)]
    pub fn call(&self) -> Call<'static> {
        let inlined = self.row.and_then(|row| row.inlined);
        let name = inlined.map_or(self.function.name, |(name, _)| name);
        let readable: &CStr = name.short.as_ref().unwrap_or(&name.raw);
        Call {
            raw_name: Some(&name.raw),
            name: Some(readable),
            start: inlined.is_none().then_some(self.start),
            line: self.line(),
            inlined: inlined.is_some(),
        }
    }
}
