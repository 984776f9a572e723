//! The lines of glibc's `backtrace_symbols` and `backtrace_symbols_fd`. Programs parse them, so
//! each oddity of the two is kept.

use super::escape::Printable;
use super::settings::choice;
use crate::arch::{Arch, Host};
use crate::elf::Origin;
use crate::space::{Local, Module, Space};
use crate::symbols::{self, Line};
use crate::sys::{environment, probe, side_stack};
use crate::unwind::{Cursor, Frame};
use core::fmt::{self, Write};
use core::sync::atomic::Ordering::Relaxed;
use core::sync::atomic::{AtomicU8, AtomicUsize};

/// The address of `argv`, or 0.
static ARGUMENTS: AtomicUsize = AtomicUsize::new(0);

/// glibc calls the program by whatever `argv[0]` holds at the time.
pub fn note_arguments(argv: usize) {
    ARGUMENTS.store(argv, Relaxed);
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Dialect {
    /// `backtrace_symbols`
    Strings,
    /// `backtrace_symbols_fd`
    Descriptor,
}

/// What is to be said of one address.
pub struct Entry {
    address: u64,
    path: &'static [u8],
    name: &'static [u8],
    /// What the offset counts from: the symbol, or without one the module's bias.
    base: u64,
    line: Option<Line>,
    is_full: bool,
}

impl Entry {
    /// `inner` is the address that comes before `address` in the trace.
    pub fn new(address: u64, inner: Option<u64>) -> Self {
        let (is_full, space) = (wants_full_names(), &mut Local::new());
        let mut entry = Self {
            address,
            path: b"",
            name: b"",
            base: 0,
            line: None,
            is_full,
        };
        // Without a loader, glibc knows of no module.
        let is_known = |module: &Module| is_full || module.image.layout.dynamic.is_some();
        let Some(module) = space.module(address).filter(is_known) else {
            return entry;
        };
        (entry.path, entry.base) = (path(&module), module.bias);
        let mut symbol = symbols::exported(&module, address);
        if is_full {
            let is_exact = is_trampoline(space, address)
                || inner.is_some_and(|inner| is_trampoline(space, inner));
            let call = address.wrapping_sub(1);
            let is_call = !is_exact && symbols::function(&module, call).is_some();
            let instruction = if is_call { call } else { address };
            symbol = symbols::function(&module, instruction).or(symbol);
            // The line within the function that is named, and not within one that it inlined.
            entry.line = symbols::calls(&module, instruction)
                .last()
                .and_then(|call| call.line);
        }
        if let Some(symbol) = symbol {
            (entry.name, entry.base) = (symbol.name.to_bytes(), symbol.start);
        }
        entry
    }

    /// Gives the line in pieces, without an end.
    pub fn write(&self, dialect: Dialect, sink: &mut dyn FnMut(&[u8])) {
        let _ = self.write_to(dialect, &mut Sink(sink));
    }

    fn write_to(&self, dialect: Dialect, out: &mut Sink) -> fmt::Result {
        let text = |out: &mut Sink, text: &[u8]| {
            if self.is_full {
                return write!(out, "{}", Printable(text));
            }
            out.0(text);
            Ok(())
        };
        let is_strings = dialect == Dialect::Strings;
        text(out, self.path)?;
        if !self.path.is_empty() {
            if !self.name.is_empty() || self.base != 0 {
                out.write_char('(')?;
                text(out, self.name)?;
                let sign = if self.address < self.base { '-' } else { '+' };
                match self.address.abs_diff(self.base) {
                    0 if is_strings => write!(out, "+0)"),
                    offset => write!(out, "{sign}{offset:#x})"),
                }?;
            } else if is_strings {
                out.write_str("()")?;
            }
            out.write_str(if is_strings { " " } else { "" })?;
        }
        match self.address {
            0 if is_strings => write!(out, "[(nil)]"),
            address => write!(out, "[{address:#x}]"),
        }?;
        match self.line {
            Some(Line { file, line, .. }) => {
                write!(out, " at {}:{line}", Printable(file.to_bytes()))
            }
            None => Ok(()),
        }
    }
}

struct Sink<'a>(&'a mut dyn FnMut(&[u8]));

impl Write for Sink<'_> {
    fn write_str(&mut self, text: &str) -> fmt::Result {
        self.0(text.as_bytes());
        Ok(())
    }
}

fn wants_full_names() -> bool {
    const VARIABLE: &str = "OUTWARDS_NAMES";
    const UNREAD: u8 = 2;
    static IS_FULL: AtomicU8 = AtomicU8::new(UNREAD);
    if IS_FULL.load(Relaxed) == UNREAD {
        let read = || side_stack::run(|| choice(VARIABLE, &[("glibc", false), ("full", true)]));
        IS_FULL.store(
            u8::from(environment::is_set(VARIABLE) && read() == Some(true)),
            Relaxed,
        );
    }
    IS_FULL.load(Relaxed) == 1
}

fn is_trampoline(space: &mut Local, address: u64) -> bool {
    let frame = || Frame::<Host>::new([(Host::IP, address)].into_iter().collect(), false);
    side_stack::run(|| Cursor::new(frame()).is_at_signal_trampoline(space)) == Some(true)
}

fn path(module: &Module) -> &'static [u8] {
    let is_program = matches!(
        module.image.origin,
        Origin::Loaded {
            is_program: true,
            ..
        }
    );
    is_program
        .then(first_argument)
        .flatten()
        .unwrap_or(module.image.path().to_bytes())
}

fn first_argument() -> Option<&'static [u8]> {
    // SAFETY: the arguments last as long as the process, and so does a program's replacement.
    let bytes = |address, length| unsafe { probe::bytes(address, length) };
    let pointer = bytes(ARGUMENTS.load(Relaxed) as u64, size_of::<usize>())?;
    let (start, mut length) = (Host::number(pointer), 0);
    loop {
        let at = start.checked_add(length as u64)?;
        let page = bytes(at, (probe::PAGE - at % probe::PAGE) as usize)?;
        match page.iter().position(|&byte| byte == 0) {
            Some(end) => return bytes(start, length + end),
            None => length += page.len(),
        }
    }
}
