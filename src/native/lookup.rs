//! From a frame to its function, line and module.

use super::arguments::{items, output, required, store_sized};
use super::frame::outwards_frame;
use super::space::outwards_space;
use super::status::{self, OUTWARDS_ERROR_ARGUMENT, OUTWARDS_ERROR_UNSUPPORTED, OUTWARDS_OK};
use super::trace::HERE;
use core::ffi::{CStr, c_char, c_int};
use core::ptr::null;
use outwards::{Frame, Location, Locations};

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

impl From<Location<'_>> for outwards_location {
    #[inline]
    fn from(location: Location) -> Self {
        let pointer = |text: Option<&CStr>| text.map_or(null(), CStr::as_ptr);
        let build_id = location.module.and_then(|module| module.build_id);
        Self {
            size: size_of::<Self>(),
            function: pointer(location.function),
            symbol: pointer(location.symbol),
            start: location.start.unwrap_or(0),
            file: pointer(location.file),
            line: location.line,
            column: location.column,
            module: pointer(location.module.and_then(|module| module.path)),
            offset: location.module.map_or(0, |module| module.offset),
            build_id: build_id.map_or(null(), <[u8]>::as_ptr),
            build_id_size: build_id.map_or(0, <[u8]>::len),
            problem: pointer(location.problem),
            inlined: location.is_inlined,
        }
    }
}

#[inline]
fn locations_of(space: Option<&outwards_space>, frame: Frame) -> Locations<'_> {
    space.map_or_else(|| HERE.lookup(frame), |space| space.0.lookup(frame))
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
        let (space, frame) = unsafe { (space.as_ref(), *required(frame.cast())?) };
        let found = locations_of(space, frame)
            .nth(depth)
            .ok_or(OUTWARDS_ERROR_ARGUMENT)?;
        // SAFETY: the client's promise.
        unsafe { store_sized(location, &found.into()) }?;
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
        // SAFETY: the client's promises.
        let (space, frames, count, stride) = unsafe {
            let stride = (capacity > 0).then(|| required(locations.cast::<usize>()).copied());
            (
                space.as_ref(),
                items(frames.cast(), frame_count)?,
                output(count)?,
                stride.transpose()?.unwrap_or(0),
            )
        };
        if !stride.is_multiple_of(align_of::<usize>()) {
            return Err(OUTWARDS_ERROR_UNSUPPORTED);
        }
        let mut total = 0;
        for &frame in frames {
            for found in locations_of(space, frame) {
                if total < capacity {
                    // SAFETY: the client gives `capacity` elements of `stride` bytes.
                    unsafe {
                        let location = locations.byte_add(total * stride);
                        location.cast::<usize>().write(stride);
                        store_sized(location, &found.into())?;
                    }
                }
                total += 1;
            }
        }
        count.write(total);
        Ok(OUTWARDS_OK)
    })
}
