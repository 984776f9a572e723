//! Naming and printing frames.

use super::session::LibdwSession;
use super::trace::{Backtrace, each_frame};
use core::ffi::{CStr, c_char, c_int, c_void};
use core::fmt::{self, Write};
use libc::FILE;
use outwards::internals::report::escape::Printable;
use outwards::internals::space::local;
use outwards::internals::symbols::{self, Detail, Line, Process};

/// What is known of an address. Unknown parts are NULL or 0.
#[repr(C, packed)]
pub struct Location {
    pub object_file: *const c_char,
    /// The symbol's own name, not demangled.
    pub function: *const c_char,
    pub source_file: *const c_char,
    pub lineno: u32,
    pub colno: u32,
}

#[derive(Default)]
struct Names {
    object: Option<&'static CStr>,
    function: Option<&'static CStr>,
    line: Option<Line<'static>>,
}

impl Names {
    #[inline]
    fn of(session: *mut LibdwSession, pc: *mut c_void) -> Self {
        if session.is_null() {
            return Self::default();
        }
        let address = pc.addr() as u64;
        let module = local::module(address);
        let calls = symbols::lookup(Process::This, module, address, Detail::Line);
        Self {
            object: module.map(|module| module.path()),
            function: (calls.symbol().map(|symbol| symbol.name))
                .or_else(|| crate::trampoline::name(address)),
            line: calls.line(),
        }
    }
}

/// Looks up exactly `pc`, and writes all of `*location`. Returns 0, or 1 if an argument is NULL
/// or neither a module nor registered code owns the address. The strings outlive the session.
/// Async-signal-safe.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn libdwLookupLocation(
    session: *mut LibdwSession,
    location: *mut Location,
    pc: *mut c_void,
) -> c_int {
    // SAFETY: the client gives a `Location` or NULL.
    let Some(location) = (unsafe { location.as_mut() }) else {
        return 1;
    };
    let names = Names::of(session, pc);
    let pointer = |text: Option<&CStr>| text.map_or(core::ptr::null(), CStr::as_ptr);
    *location = Location {
        object_file: pointer(names.object),
        function: pointer(names.function),
        source_file: pointer(names.line.map(|line| line.file)),
        lineno: names.line.map_or(0, |line| line.line),
        colno: names.line.map_or(0, |line| line.column),
    };
    c_int::from(names.object.is_none() && names.function.is_none())
}

/// Prints a line for each frame: its address, its function, and `(file:line.column)`, or
/// `(object)` where there is no line. What is unknown shows as `??`. For a NULL trace it prints a
/// warning. It writes through stdio, so it is not async-signal-safe.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn libdwPrintBacktrace(
    session: *mut LibdwSession,
    file: *mut FILE,
    trace: *mut Backtrace,
) {
    if file.is_null() {
        return;
    }
    let mut out = Stream {
        file,
        pending: arrayvec::ArrayString::new(),
    };
    if trace.is_null() {
        let _ = writeln!(out, "Warning: there is no backtrace to print").and_then(|()| out.flush());
    }
    let mut print = |pc: *mut c_void| {
        print_frame(&mut out, pc, &Names::of(session, pc))
            .and_then(|()| out.flush())
            .is_err()
            .into()
    };
    // SAFETY: the client gives a trace or NULL.
    unsafe { each_frame(trace, &mut print) };
}

fn print_frame(out: &mut Stream, pc: *mut c_void, names: &Names) -> fmt::Result {
    let text = |text: Option<&'static CStr>| Printable(text.unwrap_or(c"??").to_bytes());
    match pc.addr() {
        0 => write!(out, "  {:>24}", "(nil)")?,
        address => write!(out, "  {address:#24x}")?,
    }
    write!(out, "    {} ", text(names.function))?;
    match names.line {
        Some(Line { file, line, column }) => {
            writeln!(out, "({}:{line}.{column})", text(Some(file)))
        }
        None => writeln!(out, "({})", text(names.object)),
    }
}

/// Gathers a line, since `stderr` would make a system call of each piece.
struct Stream {
    file: *mut FILE,
    pending: arrayvec::ArrayString<256>,
}

impl Stream {
    fn flush(&mut self) -> fmt::Result {
        // SAFETY: the client gave an open stream.
        let written = unsafe {
            libc::fwrite(
                self.pending.as_ptr().cast(),
                1,
                self.pending.len(),
                self.file,
            )
        };
        if written == core::mem::take(&mut self.pending).len() {
            Ok(())
        } else {
            Err(fmt::Error)
        }
    }
}

impl Write for Stream {
    fn write_str(&mut self, text: &str) -> fmt::Result {
        text.chars().try_for_each(|character| {
            if self.pending.remaining_capacity() < character.len_utf8() {
                self.flush()?;
            }
            self.pending.write_char(character)
        })
    }
}
