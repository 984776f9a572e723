//! The lines of glibc's `backtrace_symbols` and `backtrace_symbols_fd`. Programs parse them, so
//! each oddity of the two is kept.

use super::escape::Printable;
use super::settings::choice;
use crate::arch::{Arch, Host};
use crate::space::{Local, Module, local};
use crate::symbols::{self, Line};
use crate::sys::{environment, probe, side_stack};
use crate::unwind::{Cursor, Frame};
use core::ffi::{CStr, c_char};
use core::fmt::{self, Write};
use core::ptr::null_mut;
use core::sync::atomic::Ordering::Relaxed;
use core::sync::atomic::{AtomicPtr, AtomicU8};

/// `argv`, and what its first element was at start-up.
static ARGUMENTS: AtomicPtr<*const c_char> = AtomicPtr::new(null_mut());
static FIRST_NAME: AtomicPtr<c_char> = AtomicPtr::new(null_mut());

/// glibc calls the program by whatever `argv[0]` holds at the time.
///
/// # Safety
/// `argv` must be null or the process's own.
pub unsafe fn note_arguments(argv: *const *const c_char) {
    // SAFETY: the caller's promise.
    if let Some(&name) = unsafe { argv.as_ref() } {
        // The kernel puts the strings just above the array. A program that loads the library late
        // may have put another there, which it may free.
        const LARGEST_ARGUMENTS: usize = 8 << 20;
        if name.addr().wrapping_sub(argv.addr()) < LARGEST_ARGUMENTS {
            FIRST_NAME.store(name.cast_mut(), Relaxed);
        }
        ARGUMENTS.store(argv.cast_mut(), Relaxed);
    }
}

/// What the addresses of one call share.
#[derive(Default)]
pub struct Entries {
    /// The address that came before in the trace.
    inner: Option<u64>,
    /// The module that it was in. Most frames are in their neighbour's.
    module: Option<&'static Module>,
    program: Option<Option<&'static [u8]>>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Dialect {
    /// `backtrace_symbols`
    Strings,
    /// `backtrace_symbols_fd`
    Descriptor,
}

/// What is to be said of one address.
pub struct BacktraceSymbol {
    address: u64,
    path: &'static [u8],
    name: &'static [u8],
    /// What the offset counts from: the symbol, or without one the module's bias.
    base: u64,
    line: Option<Line<'static>>,
    is_full: bool,
}

impl Entries {
    /// Looks up the next address of the trace.
    pub fn next(&mut self, address: u64) -> BacktraceSymbol {
        let inner = self.inner.replace(address);
        let (is_full, space) = (wants_full_names(), &mut Local::new());
        let mut entry = BacktraceSymbol {
            address,
            path: b"",
            name: b"",
            base: 0,
            line: None,
            is_full,
        };
        // Without a loader, glibc knows of no module.
        let is_known = |module: &&Module| is_full || module.layout().dynamic.is_some();
        let same = self.module.filter(|module| module.owns(address));
        self.module = same.or_else(|| local::module(address));
        let Some(module) = self.module.filter(is_known) else {
            return entry;
        };
        (entry.path, entry.base) = (self.path(module), module.bias());
        let mut symbol = symbols::exported(module, address);
        if is_full {
            let is_exact = is_trampoline(space, address)
                || inner.is_some_and(|inner| is_trampoline(space, inner));
            let call = address.wrapping_sub(1);
            let is_call = !is_exact && symbols::function(module, call).is_some();
            let instruction = if is_call { call } else { address };
            symbol = symbols::function(module, instruction).or(symbol);
            // The line within the function that is named, and not within one that it inlined.
            entry.line = symbols::calls(module, instruction)
                .last()
                .and_then(|call| call.line)
                .filter(|line| line.line != 0);
        }
        if let Some(symbol) = symbol {
            (entry.name, entry.base) = (symbol.name.to_bytes(), symbol.start);
        }
        entry
    }

    fn path(&mut self, module: &'static Module) -> &'static [u8] {
        module
            .is_program()
            .then(|| *self.program.get_or_insert_with(first_argument))
            .flatten()
            .unwrap_or(module.path().to_bytes())
    }
}

impl BacktraceSymbol {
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
                out.0(b"(");
                text(out, self.name)?;
                out.0(if self.address < self.base { b"-" } else { b"+" });
                match self.address.abs_diff(self.base) {
                    0 if is_strings => out.0(b"0"),
                    offset => out.hexadecimal(offset),
                }
                out.0(b")");
            } else if is_strings {
                out.write_str("()")?;
            }
            out.write_str(if is_strings { " " } else { "" })?;
        }
        out.0(b"[");
        match self.address {
            0 if is_strings => out.0(b"(nil)"),
            address => out.hexadecimal(address),
        }
        out.0(b"]");
        match self.line {
            Some(Line { file, line, .. }) => {
                write!(out, " at {}:{line}", Printable(file.to_bytes()))
            }
            None => Ok(()),
        }
    }
}

struct Sink<'a>(&'a mut dyn FnMut(&[u8]));

impl Sink<'_> {
    /// Like `{:#x}`, which would take half of a line's time.
    fn hexadecimal(&mut self, number: u64) {
        let (mut text, digits) = (
            *b"0x0000000000000000",
            (number | 1).ilog2() as usize / 4 + 1,
        );
        for (place, digit) in text[2..2 + digits].iter_mut().rev().enumerate() {
            *digit = b"0123456789abcdef"[(number >> (4 * place)) as usize & 15];
        }
        self.0(&text[..2 + digits]);
    }
}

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

fn first_argument() -> Option<&'static [u8]> {
    // SAFETY: the array lasts as long as the process.
    let name = unsafe { *ARGUMENTS.load(Relaxed).as_ref()? };
    if !name.is_null() && name == FIRST_NAME.load(Relaxed) {
        // SAFETY: so do the kernel's strings, after which the stack ends with zeros.
        return Some(unsafe { CStr::from_ptr(name) }.to_bytes());
    }
    // SAFETY: a program keeps the name that it has given itself.
    let bytes = |address, length| unsafe { probe::bytes(address, length) };
    let (start, mut length) = (name.expose_provenance() as u64, 0);
    loop {
        let at = start.checked_add(length as u64)?;
        let page = bytes(at, (probe::PAGE - at % probe::PAGE) as usize)?;
        match page.iter().position(|&byte| byte == 0) {
            Some(end) => return bytes(start, length + end),
            None => length += page.len(),
        }
    }
}
