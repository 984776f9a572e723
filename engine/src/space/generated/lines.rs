//! The source lines of one generated function.

use alloc::vec::Vec;
use core::ffi::CStr;

/// Each row holds from its offset in the code up to the next row's. Changes allocate.
#[derive(Default)]
pub struct Lines {
    rows: Vec<Row>,
    /// Terminated paths.
    files: Vec<u8>,
}

struct Row {
    offset: u64,
    file: usize,
    line: u32,
    column: u32,
}

impl Lines {
    /// Without a file, the row has that of the one before. Call [`Self::sorted`] after the last.
    pub fn push(&mut self, offset: u64, file: Option<&CStr>, line: u32, column: u32) {
        let mut place = self.rows.last().map_or(usize::MAX, |row| row.file);
        if let Some(file) = file.map(CStr::to_bytes_with_nul)
            && self.files.get(place..) != Some(file)
        {
            place = self.files.len();
            self.files.extend_from_slice(file);
        }
        self.rows.push(Row {
            offset,
            file: place,
            line,
            column,
        });
    }

    pub fn sorted(mut self) -> Self {
        self.rows.sort_by_cached_key(|row| row.offset);
        self
    }

    /// The file, the line and the column.
    pub(super) fn at(&self, offset: u64) -> Option<(&CStr, u32, u32)> {
        let passed = self.rows.partition_point(|row| row.offset <= offset);
        let row = self.rows[..passed].last()?;
        let file = CStr::from_bytes_until_nul(self.files.get(row.file..)?).ok()?;
        (!file.is_empty()).then_some((file, row.line, row.column))
    }
}
