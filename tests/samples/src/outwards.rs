//! The built library, through its C interface.

use crate::recording::{Mapping, Recording, Sample, VDSO};
use crate::{MOST_FRAMES, Unwinder};
use std::ffi::{c_char, c_int, c_void};
use std::ptr::{null, null_mut};

const ARCH_X86_64: u32 = 0x0102003e;
const MAPPING_REPLACE: u64 = 1;
const SAMPLE_ABI_64: u64 = 2;
pub const END_OUTERMOST: c_int = 1;
pub const END_STACK_TRUNCATED: c_int = 7;

type Space = *mut c_void;

/// `outwards_mapping`: the range and offset, the path, the build id, the contents and the flags.
#[repr(C)]
struct CMapping(usize, [u64; 3], *const c_char, Bytes, Bytes, u64);

/// `outwards_sample`: the ABI and mask, the registers and the stack.
#[repr(C)]
struct CSample(usize, [u64; 2], *const u64, Bytes);

#[repr(C)]
struct Bytes(*const u8, usize);

impl Bytes {
    fn of(bytes: &[u8]) -> Self {
        Self(bytes.as_ptr(), bytes.len())
    }
}

#[repr(C)]
#[derive(Clone, Copy, Default)]
pub struct Frame {
    pub address: u64,
    pub flags: u64,
}

#[derive(Clone, Copy)]
pub struct Library {
    create: unsafe extern "C" fn(u32, *const c_void, &mut Space) -> c_int,
    add_mapping: unsafe extern "C" fn(Space, &CMapping) -> c_int,
    trace: unsafe extern "C" fn(
        Space,
        &CSample,
        *const c_void,
        *mut Frame,
        usize,
        &mut usize,
    ) -> c_int,
}

impl Library {
    pub fn load(path: &str) -> Self {
        // SAFETY: the types are those of outwards.h, and the library is never unloaded.
        unsafe {
            let library = Box::leak(Box::new(libloading::Library::new(path).unwrap()));
            Self {
                create: *library.get("outwards_space_create").unwrap(),
                add_mapping: *library.get("outwards_space_add_mapping").unwrap(),
                trace: *library.get("outwards_trace_sample").unwrap(),
            }
        }
    }

    fn space(&self, mappings: &[Mapping]) -> Space {
        let mut space = null_mut();
        // SAFETY: the options may be null.
        assert_eq!(unsafe { (self.create)(ARCH_X86_64, null(), &mut space) }, 0);
        for mapping in mappings {
            let Mapping {
                addresses, path, ..
            } = mapping;
            let contents = if path.to_bytes() == VDSO {
                mapping.bytes
            } else {
                &[]
            };
            let given = CMapping(
                size_of::<CMapping>(),
                [
                    addresses.start,
                    addresses.end - addresses.start,
                    mapping.file_offset,
                ],
                path.as_ptr(),
                Bytes::of(&mapping.build_id),
                Bytes::of(contents),
                MAPPING_REPLACE,
            );
            // SAFETY: the pointers outlast the call.
            let status = unsafe { (self.add_mapping)(space, &given) };
            assert!(status == 0 || !mapping.is_code, "{path:?}: {status}");
        }
        space
    }
}

pub struct Outwards {
    library: Library,
    spaces: Vec<Space>,
    pub frames: [Frame; MOST_FRAMES],
    pub end: c_int,
}

impl Outwards {
    pub fn new(library: &Library, recording: &Recording) -> Self {
        let layouts = recording.layouts.iter();
        Self {
            library: *library,
            spaces: layouts.map(|layout| library.space(layout)).collect(),
            frames: [Frame::default(); _],
            end: 0,
        }
    }
}

impl Unwinder for Outwards {
    fn unwind(&mut self, sample: &Sample) -> usize {
        let given = CSample(
            size_of::<CSample>(),
            [SAMPLE_ABI_64, sample.mask],
            sample.registers.as_ptr(),
            Bytes::of(&sample.stack),
        );
        let (space, frames, mut count) = (self.spaces[sample.layout], self.frames.as_mut_ptr(), 0);
        // SAFETY: the pointers outlast the call, and the buffer has that room.
        self.end =
            unsafe { (self.library.trace)(space, &given, null(), frames, MOST_FRAMES, &mut count) };
        count
    }
}
