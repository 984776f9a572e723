//! The line of source text at which a call stands.

use super::text::width;
use crate::report::escape::Printable;
use crate::report::model::Call;
use crate::sys::{File, Stamp};
use alloc::ffi::CString;
use arrayvec::ArrayVec;
use core::fmt::{self, Display};

/// Of a longer line, the start is shown.
const LONGEST_LINE: usize = 200;
const LARGEST_FILE: u64 = 64 << 20;

pub struct Source(ArrayVec<u8, LONGEST_LINE>);

impl Source {
    /// Allocates.
    pub fn read(call: &Call) -> Option<Self> {
        let path = CString::new(call.file).ok().filter(|_| call.line != 0)?;
        // Reading a pipe or a terminal would take the program's input, and neither has a size.
        Stamp::of(&path)
            .ok()
            .filter(|stamp| (1..=LARGEST_FILE).contains(&stamp.size()))?;
        let file = File::open(&path).ok()?;
        let (mut text, mut line, mut buffer) = (ArrayVec::new(), 1, [0; 4096]);
        while line <= call.line {
            let count = file.read(&mut buffer).ok()?;
            for &byte in buffer.get(..count)? {
                if byte == b'\n' {
                    line += 1;
                } else if line == call.line && byte != b'\r' {
                    let _ = text.try_push(byte);
                }
            }
            if count == 0 {
                break;
            }
        }
        (!text.is_empty()).then_some(Self(text))
    }

    pub fn text(&self) -> impl Display {
        shown(&self.0)
    }

    /// Columns count bytes, from 1.
    pub(crate) fn width_before(&self, column: u32) -> Option<usize> {
        Some(width(shown(self.0.get(..column.checked_sub(1)? as usize)?)))
    }
}

fn shown(text: &[u8]) -> impl Display {
    fmt::from_fn(move |out| {
        let mut pieces = text.split(|&byte| byte == b'\t').map(Printable);
        pieces.next().map_or(Ok(()), |first| first.fmt(out))?;
        pieces.try_for_each(|piece| write!(out, "    {piece}"))
    })
}
