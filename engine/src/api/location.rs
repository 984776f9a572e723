//! From a frame to its functions, lines and module.

use super::{AddressSpace, Frame};
use crate::elf::Fault;
use crate::space::{Backing, Module, local};
use crate::symbols::{self, Call, Calls, Detail, Process, SIGNAL_TRAMPOLINE};
use core::ffi::CStr;
use core::fmt;

/// One function that is active in a frame. The strings come from files, so they may hold any bytes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Location<'a> {
    /// The function's name, demangled if it is C++, Rust or Haskell.
    pub function: Option<&'a CStr>,
    /// The function's name as the linker knows it.
    pub symbol: Option<&'a CStr>,
    /// The run-time address of the symbol. An inlined call has none.
    pub start: Option<u64>,
    /// The source file.
    pub file: Option<&'a CStr>,
    /// 0 if it is unknown, or if the compiler has merged the code of several lines.
    pub line: u32,
    /// 0 if it is unknown.
    pub column: u32,
    /// Whether the function was inlined into that of the next location.
    pub is_inlined: bool,
    /// The program or library that has the code.
    pub module: Option<ModuleInfo<'a>>,
    /// If a name, a line or the inlined calls are unknown: what is missing or unreadable.
    pub problem: Option<&'a CStr>,
}

/// What identifies an address's module, so that it can be named elsewhere.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct ModuleInfo<'a> {
    /// The path under which the file was loaded.
    pub path: Option<&'a CStr>,
    /// The link-time address that was looked up, as `addr2line` takes it for that file.
    pub offset: u64,
    /// The file's GNU build id.
    pub build_id: Option<&'a [u8]>,
}

/// The functions that are active in a frame: any inlined ones, innermost first, and then always the
/// one that holds them, even if nothing is known of it.
///
/// ```
/// let trace = outwards::Backtrace::capture();
/// let innermost = outwards::ThisProcess::new().lookup(trace.frames()[0]).last().unwrap();
/// assert!(!innermost.is_inlined && innermost.function.is_some());
/// ```
#[derive(Clone)]
pub struct Locations<'a> {
    frame: Frame,
    calls: Calls<'a>,
}

impl<'a> Locations<'a> {
    #[inline]
    pub(super) fn new(space: Option<&'a AddressSpace>, frame: Frame) -> Self {
        let address = frame.instruction();
        let (process, module) = match space {
            Some(space) => (
                Process::Target(space.target().at(frame.moment())),
                space.module(address),
            ),
            None => (Process::This, local::module_of_frame(frame.load(), address)),
        };
        let calls = symbols::lookup(process, module, address, Detail::Calls);
        Self { frame, calls }
    }

    pub(super) fn of_calls(frame: Frame, calls: Calls<'a>) -> Self {
        Self { frame, calls }
    }

    fn location(&self, mut call: Call<'a>) -> Location<'a> {
        let (address, module) = (self.frame.instruction(), self.calls.module());
        let is_whole = self.calls.is_complete() && call.name.is_some() && call.line.is_some();
        if call.name.is_none() && self.frame.is_signal_trampoline() {
            let name = Some(SIGNAL_TRAMPOLINE);
            (call.name, call.raw_name, call.start) = (name, name, Some(address));
        }
        Location {
            function: call.name,
            symbol: call.raw_name,
            start: call.start,
            file: call.line.map(|line| line.file),
            line: call.line.map_or(0, |line| line.line),
            column: call.line.map_or(0, |line| line.column),
            is_inlined: call.inlined,
            module: module.map(|module| ModuleInfo {
                offset: module.link_address(address),
                ..lasting_info(module)
            }),
            problem: (!is_whole).then(|| self.problem()).flatten(),
        }
    }

    fn problem(&self) -> Option<&'a CStr> {
        self.calls.problem().or_else(|| {
            let module = self.calls.tables()?;
            // Damage says more than absence, which is often its result.
            let problem = symbols::problems(module).min_by_key(|it| it.fault == Fault::Missing)?;
            lasting_text(module, problem.message)
        })
    }
}

/// What belongs to a module of another process goes with its space. The C interface promises more,
/// so the session keeps a copy.
#[inline]
fn lasting<'a>(module: &'a Module, bytes: &'a [u8]) -> Option<&'a [u8]> {
    match module.backing() {
        Backing::Memory => Some(bytes),
        Backing::File => module.origin().session().keep(bytes),
    }
}

#[inline]
fn lasting_text<'a>(module: &'a Module, text: &'a CStr) -> Option<&'a CStr> {
    let kept = lasting(module, text.to_bytes_with_nul())?;
    // SAFETY: these are the bytes of a `CStr`.
    Some(unsafe { CStr::from_bytes_with_nul_unchecked(kept) })
}

/// The path and the build id, which are looked up in the session only once.
#[inline]
fn lasting_info(module: &Module) -> ModuleInfo<'_> {
    let find = || ModuleInfo {
        path: lasting_text(module, module.path()),
        offset: 0,
        build_id: module.build_id().and_then(|id| lasting(module, id)),
    };
    if module.backing() == Backing::Memory {
        return find();
    }
    let kept = module.origin().attachments().get_or_make(|| {
        let info = find();
        let is_whole = info.path.is_some() && info.build_id == module.build_id();
        // SAFETY: the session owns the bytes, and outlives its modules' files.
        is_whole.then(|| unsafe { core::mem::transmute::<ModuleInfo, ModuleInfo<'static>>(info) })
    });
    kept.copied().unwrap_or_else(find)
}

impl<'a> Iterator for Locations<'a> {
    type Item = Location<'a>;

    #[inline]
    fn next(&mut self) -> Option<Location<'a>> {
        let call = self.calls.next()?;
        Some(self.location(call))
    }

    #[inline]
    fn nth(&mut self, depth: usize) -> Option<Location<'a>> {
        let call = self.calls.nth(depth)?;
        Some(self.location(call))
    }
}

impl fmt::Debug for Locations<'_> {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        out.debug_list().entries(self.clone()).finish()
    }
}
