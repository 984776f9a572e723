//! Gathers text, so that it leaves in one piece.

use super::Log;
use crate::sys::output::{write_all, write_or_give_up};
use crate::sys::side_stack::attempt;
use crate::sys::syscall::Errno;
use alloc::vec::Vec;
use core::ffi::c_int;
use core::fmt::{self, Write};

pub struct Output {
    descriptor: c_int,
    pending: Vec<u8>,
    can_grow: bool,
    failure: Option<Errno>,
}

impl Output {
    pub fn new(descriptor: c_int) -> Self {
        Self {
            descriptor,
            pending: Vec::new(),
            can_grow: true,
            failure: None,
        }
    }

    /// Waits for the reader as long as it takes, so call it off the side stack.
    pub fn finish(self) -> Result<(), Errno> {
        self.failure
            .map_or_else(|| write_all(self.descriptor, &self.pending), Err)
    }

    /// Writes what there is without raising a signal or waiting long. Call it on a side stack.
    pub fn flush(&mut self) -> Result<(), Errno> {
        if self.failure.is_none() {
            self.failure = write_or_give_up(self.descriptor, &self.pending).err();
        }
        self.pending.clear();
        self.failure.map_or(Ok(()), Err)
    }

    fn has_room(&self, text: &str) -> bool {
        text.len() <= self.pending.capacity() - self.pending.len()
    }
}

/// When memory is exhausted, the text leaves in several pieces.
impl Write for Output {
    fn write_str(&mut self, text: &str) -> fmt::Result {
        if !self.has_room(text) && self.can_grow {
            self.can_grow = attempt(|| self.pending.reserve(text.len().max(4096))).is_some();
        }
        if !self.has_room(text) {
            self.flush().map_err(|_| fmt::Error)?;
        }
        if self.has_room(text) {
            self.pending.extend_from_slice(text.as_bytes());
        } else {
            self.failure = write_or_give_up(self.descriptor, text.as_bytes()).err();
        }
        self.failure.map_or(Ok(()), |_| Err(fmt::Error))
    }
}

/// Tells the user of a mistake, in one line on standard error. Call it on a side stack.
pub fn complain(message: fmt::Arguments) {
    let Some(descriptor) = Log::STANDARD_ERROR.for_writing() else {
        return;
    };
    let mut output = Output::new(descriptor);
    let _ = writeln!(output, "outwards: {message}");
    let _ = output.flush();
}
