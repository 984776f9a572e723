//! What a language runtime tells of its code.

use super::session::{bytes, with_c_path};
use super::std::path::Path;
use super::std::time::SystemTime;
use super::{AddressSpace, Architecture, Mapping, ThisProcess};
use crate::elf::{Extent, Fault};
use crate::error::Error;
use crate::space::foreign::Bytes;
use crate::space::generated::{self, Format, Lines, Owner, interpreters};
use crate::sys::heap::try_box;
use crate::sys::{File, side_stack};
use crate::unwind::registration;
use alloc::boxed::Box;
use core::ffi::{CStr, c_void};
use core::ops::Range;

pub use interpreters::InterpreterQuery;

/// Code that was generated at run time, or an interpreter's bytecode. Give a name, a table or both.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Code<'a> {
    /// What the name and the lines are for.
    pub addresses: Range<u64>,
    /// The function's name.
    pub name: Option<&'a CStr>,
    /// In any order. They need a name.
    pub lines: &'a [CodeLine<'a>],
    /// CIEs and FDEs in the format of `.eh_frame`. Each FDE says which code it covers.
    pub eh_frame: &'a [u8],
    /// The address from which the table's relative pointers count, if it is not that of the bytes.
    pub eh_frame_address: Option<u64>,
}

/// The place in the source of a function's code, from an offset up to the next line's.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct CodeLine<'a> {
    /// From the start of the function.
    pub offset: u64,
    /// `None` for the file of the element before.
    pub file: Option<&'a CStr>,
    /// Counts from 1.
    pub line: u32,
    /// 0 if it is unknown.
    pub column: u32,
}

impl<'a> Code<'a> {
    /// A function with a name.
    pub fn new(addresses: Range<u64>, name: &'a CStr) -> Self {
        Self {
            addresses,
            name: Some(name),
            ..Self::default()
        }
    }

    /// For the C interface, which may add a table whose end is unknown.
    #[doc(hidden)]
    pub fn copy(&self, architecture: Architecture) -> Result<generated::Code, Error> {
        let Range { start, end } = self.addresses;
        let (address, size) = (start, end.saturating_sub(start));
        let is_sound = match self.name {
            Some(_) => size > 0 && self.lines.iter().all(|line| line.offset < size),
            None => self.lines.is_empty(),
        };
        let copy = || {
            let (mut code, mut lines) = (generated::Code::default(), Lines::default());
            for it in self.lines {
                lines.push(it.offset, it.file, it.line, it.column);
            }
            if let Some(name) = self.name {
                code.add_function(Extent { address, size }, name, lines.sorted());
            }
            let table = Bytes {
                address: (self.eh_frame_address).unwrap_or(self.eh_frame.as_ptr().addr() as u64),
                bytes: self.eh_frame,
            };
            (code.add_copied_table(table, architecture.0)).then_some(code)
        };
        is_sound.then_some(()).ok_or(Error::Argument)?;
        (side_stack::run(copy).ok_or(Error::OutOfMemory)?).ok_or(Error::BadTable)
    }

    fn copy_unless_empty(&self, architecture: Architecture) -> Result<generated::Code, Error> {
        match self.name {
            None if self.eh_frame.is_empty() => Err(Error::Argument),
            _ => self.copy(architecture),
        }
    }
}

/// Keeps code of this process registered. Drop it before the code is freed or replaced.
#[derive(Debug)]
#[must_use = "dropping it removes the code"]
pub struct Registration(Box<u8>);

impl Registration {
    fn handle(&self) -> u64 {
        (&raw const *self.0).addr() as u64
    }
}

impl Drop for Registration {
    fn drop(&mut self) {
        registration::remove(self.handle());
    }
}

/// Keeps an interpreter's frames in this process's traces. Dropping it waits for the calls that are
/// under way.
#[derive(Debug)]
#[must_use = "dropping it removes the interpreter"]
pub struct Interpreter(usize);

impl Drop for Interpreter {
    fn drop(&mut self) {
        interpreters::remove(self.0);
    }
}

impl ThisProcess {
    /// Makes traces cross and name generated code. All is copied. Where registrations overlap, the
    /// one that starts last prevails. This takes a lock, but no trace waits for it.
    ///
    /// ```
    /// use outwards::{Code, CodeLine, Frame, ThisProcess};
    ///
    /// let (process, bytecode) = (ThisProcess::new(), vec![0u8; 32]);
    /// let start = bytecode.as_ptr() as u64;
    /// let lines = [CodeLine { offset: 0, file: Some(c"fib.calc"), line: 7, column: 0 }];
    /// let mut code = Code::new(start..start + 32, c"fib");
    /// code.lines = &lines;
    /// let _registration = process.register(&code)?;
    ///
    /// let location = process.lookup(Frame::at(start + 5)).next().unwrap();
    /// assert_eq!((location.function, location.line), (Some(c"fib"), 7));
    /// # Ok::<(), outwards::Error>(())
    /// ```
    ///
    /// # Errors
    /// [`Error::Argument`], [`Error::BadTable`] or [`Error::OutOfMemory`]
    pub fn register(self, code: &Code) -> Result<Registration, Error> {
        let code = code.copy_unless_empty(Architecture::HOST)?;
        let new = Registration(try_box(0).ok_or(Error::OutOfMemory)?);
        (registration::register(new.handle(), &code).then_some(new)).ok_or(Error::OutOfMemory)
    }

    /// Adds an interpreter's own frames to traces and crash reports, but not to cursors. For each
    /// native frame, innermost first, `next` is asked until it gives `None`. It gives the address of
    /// each call that the native frame runs, innermost first, in code that is [registered](Self::register).
    ///
    /// `next` runs wherever a trace is taken, so it must be async-signal-safe if any such place is.
    ///
    /// # Errors
    /// [`Error::OutOfMemory`] if there are four already.
    pub fn register_interpreter(
        self,
        next: fn(&mut InterpreterQuery) -> Option<u64>,
    ) -> Result<Interpreter, Error> {
        unsafe extern "C" fn ask(next: *mut c_void, query: *mut InterpreterQuery) -> u64 {
            type Next = fn(&mut InterpreterQuery) -> Option<u64>;
            // SAFETY: the data is the function that was given, and the query is lent to this call.
            unsafe { core::mem::transmute::<*mut c_void, Next>(next)(&mut *query) }.unwrap_or(0)
        }
        // SAFETY: a safe function may be called at any time, and lasts for good.
        unsafe { self.register_callback(ask, next as *mut c_void) }
    }

    /// # Safety
    /// Until the result is dropped, any thread may call `callback` with `data` at any time.
    #[doc(hidden)]
    pub unsafe fn register_callback(
        self,
        callback: interpreters::Callback,
        data: *mut c_void,
    ) -> Result<Interpreter, Error> {
        // SAFETY: the caller's promise.
        let number = unsafe { interpreters::add(callback, data) };
        number.map(Interpreter).ok_or(Error::OutOfMemory)
    }

    /// Lets the next lookups see all that this process's perf map, jitdump and GDB JIT interface hold
    /// by now. Without it, a run of lookups may lag behind them by some milliseconds.
    pub fn refresh_code(self) {
        generated::OWN.doubt();
    }
}

impl AddressSpace {
    /// Says which process a space for samples stands for, so that its perf map, its jitdump and its
    /// GDB JIT interface are found. The spaces of live processes and core files know already.
    ///
    /// `started` is when the process began, to within a second. It is needed if that may have ended.
    /// In a [clone](Self::try_clone), what the parent had generated keeps its names.
    ///
    /// # Errors
    /// [`Error::NoProcess`] or [`Error::OutOfMemory`]
    pub fn set_process(&mut self, pid: u32, started: Option<SystemTime>) -> Result<(), Error> {
        let pid = pid.try_into().map_err(|_| Error::NoProcess)?;
        let since_1970 = |time: SystemTime| time.duration_since(SystemTime::UNIX_EPOCH);
        let started = started.map(|time| since_1970(time).unwrap_or_default());
        let is_found = (self.mappings.generated.files).follow(&|| Owner::of(pid, started))?;
        is_found.then_some(()).ok_or(Error::NoProcess)
    }

    /// Names generated code by the perf map at `path`, whoever owns it, and by no other.
    ///
    /// # Errors
    /// [`Error::FileMissing`], [`Error::FileUnreadable`] or [`Error::OutOfMemory`]
    pub fn set_perf_map(&mut self, path: impl AsRef<Path>) -> Result<(), Error> {
        self.follow(Format::PerfMap, path.as_ref())
    }

    /// Like [`Self::set_perf_map`], for a jitdump. One that is among the mappings needs no such call.
    ///
    /// # Errors
    /// As for [`Self::set_perf_map`].
    pub fn set_jitdump(&mut self, path: impl AsRef<Path>) -> Result<(), Error> {
        self.follow(Format::Jitdump, path.as_ref())
    }

    fn follow(&mut self, format: Format, path: &Path) -> Result<(), Error> {
        with_c_path(bytes(Some(path)), |path| {
            (File::open(path).and_then(|file| file.size())).map_err(Fault::from)?;
            let is_set = (self.mappings.generated.files).set_path(format, path.to_bytes());
            is_set.then_some(()).ok_or(Error::OutOfMemory)
        })
    }

    /// Like [`ThisProcess::refresh_code`].
    pub fn refresh_code(&self) {
        self.mappings.generated.doubt();
    }

    /// Like [`ThisProcess::register`], for code of the other process. Its table serves outside that
    /// one's modules. Where the space has no mapping yet, the addresses become one without a file.
    ///
    /// # Errors
    /// As for [`ThisProcess::register`].
    pub fn add_code(&mut self, code: &Code) -> Result<(), Error> {
        if code.addresses.is_empty() {
            return Err(Error::Argument);
        }
        let copy = code.copy_unless_empty(self.architecture())?;
        let mapping = Mapping {
            addresses: code.addresses.clone(),
            ..Mapping::default()
        };
        let is_added = self.add_mapping(&mapping) != Err(Error::OutOfMemory)
            && (self.mappings.generated.registry).register(code.addresses.start, &copy);
        is_added.then_some(()).ok_or(Error::OutOfMemory)
    }

    /// Removes the code that was last added with this first address.
    ///
    /// # Errors
    /// [`Error::Argument`] if there is none.
    pub fn remove_code(&mut self, start: u64) -> Result<(), Error> {
        let removed = self.mappings.generated.registry.remove(start);
        removed.map(drop).ok_or(Error::Argument)
    }
}
