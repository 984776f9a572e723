//! From a frame to its function, line and module.

use super::arguments::{required, store_sized};
use super::frame::{OUTWARDS_FRAME_SIGNAL_TRAMPOLINE, outwards_frame};
use super::space::outwards_space;
use super::status::{self, OUTWARDS_ERROR_ARGUMENT, OUTWARDS_OK};
use crate::elf::Fault;
use crate::space::{Backing, Module, generated, local};
use crate::symbols::{self, Call};
use core::ffi::{CStr, c_char, c_int};
use core::ptr::null;

/// One function that is active in a frame. What is unknown is NULL or 0. The strings and the build
/// id last as long as the space's session, and without one as long as the process. They come
/// from files, so they may hold any bytes.
#[repr(C)]
pub struct outwards_location {
    /// `sizeof(outwards_location)`, set by the caller.
    pub size: usize,
    /// The function's name, demangled if it is C++, Rust or Haskell.
    pub function: *const c_char,
    /// The function's name as the linker knows it.
    pub symbol: *const c_char,
    /// The run-time address of the symbol. An inlined call has none.
    pub start: u64,
    /// The source file.
    pub file: *const c_char,
    pub line: u32,
    pub column: u32,
    /// The path under which the program or library was loaded.
    pub module: *const c_char,
    /// The link-time address that was looked up, as `addr2line` takes it for the module's file.
    pub offset: u64,
    pub build_id: *const u8,
    pub build_id_size: usize,
    /// If a name, a line or the inlined calls are unknown: what is missing or unreadable.
    pub problem: *const c_char,
    /// Whether the function was inlined into the one at the next depth.
    pub inlined: bool,
}

fn pointer(text: Option<&CStr>) -> *const c_char {
    text.map_or(null(), CStr::as_ptr)
}

/// What belongs to a module of another process goes with its space, so the session keeps a copy.
#[inline]
fn lasting<'a>(module: &'a Module, bytes: &'a [u8]) -> Option<&'a [u8]> {
    match module.backing() {
        Backing::Memory => Some(bytes),
        Backing::File => module.origin().session().keep(bytes),
    }
}

impl outwards_location {
    fn new(call: Call) -> Self {
        Self {
            size: size_of::<Self>(),
            function: pointer(call.name),
            symbol: pointer(call.raw_name),
            start: call.start.unwrap_or(0),
            file: pointer(call.line.map(|line| line.file)),
            line: call.line.map_or(0, |line| line.line),
            column: call.line.map_or(0, |line| line.column),
            module: null(),
            offset: 0,
            build_id: null(),
            build_id_size: 0,
            problem: null(),
            inlined: call.inlined,
        }
    }

    fn in_module(module: &Module, address: u64, depth: usize) -> Option<Self> {
        let mut calls = symbols::calls(module, address);
        let knows_inlining = calls.is_complete();
        let call = calls.nth(depth)?;
        let is_complete = knows_inlining && call.name.is_some() && call.line.is_some();
        // Damage says more than absence, which is often its result.
        let problem =
            || symbols::problems(module).min_by_key(|problem| problem.fault == Fault::Missing);
        let build_id = module.build_id().and_then(|id| lasting(module, id));
        let text = |text: &CStr| {
            lasting(module, text.to_bytes_with_nul()).map_or(null(), |kept| kept.as_ptr().cast())
        };
        Some(Self {
            module: text(module.path()),
            offset: module.link_address(address),
            build_id: build_id.map_or(null(), <[u8]>::as_ptr),
            build_id_size: build_id.map_or(0, <[u8]>::len),
            problem: (!is_complete)
                .then(problem)
                .flatten()
                .map_or(null(), |problem| text(problem.message)),
            ..Self::new(call)
        })
    }
}

/// Describes one of the functions that are active in `frame`. Depth 0 is the innermost and always
/// exists; while `location->inlined` is set, there is another depth. Set `location->size` first.
/// Returns 0, also when nothing is known of the address, or an error. Async-signal-safe for this
/// process, the first call included.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn outwards_lookup(
    space: *const outwards_space,
    frame: *const outwards_frame,
    depth: usize,
    location: *mut outwards_location,
) -> c_int {
    status::of(|| {
        // SAFETY: the client's promises.
        let (space, frame) = unsafe { (space.as_ref(), required(frame)?) };
        let address = frame.instruction();
        let module = match space {
            Some(space) => space.module(address),
            None => local::module_of_frame(frame.load(), address),
        };
        let is_here = space.is_none() && module.is_none_or(|it| it.backing() == Backing::Memory);
        let registered = is_here.then(|| generated::name(address)).flatten();
        let found = match module {
            Some(module) if registered.is_none() => {
                outwards_location::in_module(module, address, depth)
            }
            _ => (depth == 0).then(|| {
                let (start, name) = registered.map(|(code, name)| (code.address, name)).unzip();
                outwards_location::new(Call {
                    raw_name: name,
                    name,
                    start,
                    line: None,
                    inlined: false,
                })
            }),
        };
        let mut found = found.ok_or(OUTWARDS_ERROR_ARGUMENT)?;
        if found.symbol.is_null() && frame.flags & OUTWARDS_FRAME_SIGNAL_TRAMPOLINE != 0 {
            let name = crate::trampoline::NAME.as_ptr();
            (found.function, found.symbol, found.start) = (name, name, address);
        }
        // SAFETY: the client's promise.
        unsafe { store_sized(location, &found) }?;
        Ok(OUTWARDS_OK)
    })
}
