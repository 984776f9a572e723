//! From a frame to its function, line and module.

use super::arguments::{required, store_sized};
use super::frame::{OUTWARDS_FRAME_SIGNAL_TRAMPOLINE, outwards_frame};
use super::space::outwards_space;
use super::status::{self, OUTWARDS_ERROR_ARGUMENT, OUTWARDS_ERROR_UNSUPPORTED, OUTWARDS_OK};
use crate::elf::Fault;
use crate::space::{Backing, Module, local};
use crate::symbols::{self, Call, Calls, Detail, Process};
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
    /// 0 also for code that the compiler has merged from several lines of `file`.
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

/// The calls of one frame, and what their locations have in common.
struct NamedFrame<'a> {
    frame: &'a outwards_frame,
    calls: Calls<'a>,
}

impl<'a> NamedFrame<'a> {
    #[inline]
    fn new(space: Option<&'a outwards_space>, frame: &'a outwards_frame) -> Self {
        let address = frame.instruction();
        let (process, module) = match space {
            Some(space) => (Process::Other, space.module(address)),
            None => (Process::This, local::module_of_frame(frame.load(), address)),
        };
        let calls = symbols::lookup(process, module, address, Detail::Calls);
        Self { frame, calls }
    }

    fn location(&self, call: Call) -> outwards_location {
        let address = self.frame.instruction();
        let mut location = outwards_location {
            size: size_of::<outwards_location>(),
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
        };
        if call.name.is_none() && self.frame.flags & OUTWARDS_FRAME_SIGNAL_TRAMPOLINE != 0 {
            let name = crate::trampoline::NAME.as_ptr();
            (location.function, location.symbol, location.start) = (name, name, address);
        }
        let Some(module) = self.calls.module() else {
            return location;
        };
        let text = |text: &CStr| {
            lasting(module, text.to_bytes_with_nul()).map_or(null(), |kept| kept.as_ptr().cast())
        };
        (location.module, location.offset) = (text(module.path()), module.link_address(address));
        if let Some(id) = module.build_id().and_then(|id| lasting(module, id)) {
            (location.build_id, location.build_id_size) = (id.as_ptr(), id.len());
        }
        if !self.calls.is_complete() || call.name.is_none() || call.line.is_none() {
            // Damage says more than absence, which is often its result.
            let problem = symbols::problems(module).min_by_key(|it| it.fault == Fault::Missing);
            location.problem = problem.map_or(null(), |problem| text(problem.message));
        }
        location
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
        let named = NamedFrame::new(space, frame);
        let call = named.calls.clone().at_depth(depth);
        let found = named.location(call.ok_or(OUTWARDS_ERROR_ARGUMENT)?);
        // SAFETY: the client's promise.
        unsafe { store_sized(location, &found) }?;
        Ok(OUTWARDS_OK)
    })
}

/// Describes all functions that are active in `frame_count` frames. The locations follow the order
/// of the frames: for each, its inlined calls, innermost first, and then one whose `inlined` is
/// false. Stores the first `capacity` of them, and sets `*count` to how many there are in all, which
/// may be more. Set `locations[0].size` first, unless `capacity` is 0; it serves for every element.
/// Returns 0 or an error. Async-signal-safe for this process, the first call included.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn outwards_lookup_frames(
    space: *const outwards_space,
    frames: *const outwards_frame,
    frame_count: usize,
    locations: *mut outwards_location,
    capacity: usize,
    count: *mut usize,
) -> c_int {
    status::of(|| {
        if count.is_null() || frames.is_null() && frame_count > 0 {
            return Err(OUTWARDS_ERROR_ARGUMENT);
        }
        // SAFETY: the client's promises.
        let (space, stride) = unsafe {
            let stride = (capacity > 0).then(|| required(locations.cast::<usize>()).copied());
            (space.as_ref(), stride.transpose()?.unwrap_or(0))
        };
        if !stride.is_multiple_of(align_of::<usize>()) {
            return Err(OUTWARDS_ERROR_UNSUPPORTED);
        }
        let mut total = 0;
        for index in 0..frame_count {
            // SAFETY: the client gives so many frames.
            let named = NamedFrame::new(space, unsafe { &*frames.add(index) });
            for call in named.calls.clone() {
                if total < capacity {
                    // SAFETY: the client gives `capacity` elements of `stride` bytes.
                    unsafe {
                        let location = locations.byte_add(total * stride);
                        location.cast::<usize>().write(stride);
                        store_sized(location, &named.location(call))?;
                    }
                }
                total += 1;
            }
        }
        // SAFETY: the client's promise.
        unsafe { count.write(total) };
        Ok(OUTWARDS_OK)
    })
}
