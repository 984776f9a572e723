//! framehop and libunwind, with a space for each layout and their caches on.

use framehop::x86_64::{CacheX86_64, UnwindRegsX86_64, UnwinderX86_64};
use framehop::{ExplicitModuleSectionInfo, Module, Unwinder as _};
use object::{Object, ObjectSection, ObjectSegment};
use recordings::recording::{Mapping, Recording, Sample};
use recordings::{MOST_FRAMES, Unwinder};
use std::ffi::c_void;

const BP: usize = 6;
const SP: usize = 7;
const IP: usize = 8;

pub struct Framehop {
    spaces: Vec<UnwinderX86_64<&'static [u8]>>,
    cache: CacheX86_64,
    frames: [u64; MOST_FRAMES],
}

impl Framehop {
    pub fn new(recording: &Recording) -> Self {
        let space = |mappings: &Vec<Mapping>| {
            let mut space = UnwinderX86_64::new();
            mappings
                .iter()
                .filter_map(Self::module)
                .for_each(|module| space.add_module(module));
            space
        };
        Self {
            spaces: recording.layouts.iter().map(space).collect(),
            cache: CacheX86_64::new(),
            frames: [0; _],
        }
    }

    fn module(mapping: &Mapping) -> Option<Module<&'static [u8]>> {
        let file = mapping.file.as_ref()?;
        let range = |name| {
            file.section_by_name(name)
                .map(|it| it.address()..it.address() + it.size())
        };
        let data = |name| file.section_by_name(name)?.data().ok();
        let sections = ExplicitModuleSectionInfo {
            text_svma: range(".text"),
            text: data(".text"),
            got_svma: range(".got"),
            eh_frame_svma: range(".eh_frame"),
            eh_frame: data(".eh_frame"),
            eh_frame_hdr_svma: range(".eh_frame_hdr"),
            eh_frame_hdr: data(".eh_frame_hdr"),
            ..Default::default()
        };
        Some(Module::new(
            String::new(),
            mapping.addresses.clone(),
            mapping.bias()?,
            sections,
        ))
    }
}

impl Unwinder for Framehop {
    fn unwind(&mut self, sample: &Sample) -> usize {
        let [ip, sp, bp] = [IP, SP, BP].map(|index| sample.registers[index]);
        let mut read = |address: u64| {
            let bytes = sample
                .stack
                .get(address.wrapping_sub(sp) as usize..)
                .ok_or(())?;
            Ok(u64::from_le_bytes(*bytes.first_chunk().ok_or(())?))
        };
        let registers = UnwindRegsX86_64::new(ip, sp, bp);
        let mut walk =
            self.spaces[sample.layout].iter_frames(ip, registers, &mut self.cache, &mut read);
        let mut count = 0;
        while count < MOST_FRAMES
            && let Ok(Some(frame)) = walk.next()
        {
            self.frames[count] = frame.address();
            count += 1;
        }
        std::hint::black_box(&self.frames);
        count
    }
}

/// The structures of `libunwind.c`.
#[repr(C)]
struct Region {
    start: u64,
    size: usize,
    bytes: *const u8,
    header: u64,
}

#[repr(C)]
struct Walk(*const Region, usize, Region, *const u64);

unsafe extern "C" {
    safe fn peer_space() -> *mut c_void;
    fn peer_unwind(space: *mut c_void, walk: &Walk, frames: *mut u64, capacity: usize) -> usize;
}

impl Region {
    fn new(start: u64, bytes: &[u8], header: u64) -> Self {
        let (size, bytes) = (bytes.len(), bytes.as_ptr());
        Self {
            start,
            size,
            bytes,
            header,
        }
    }

    fn of_module(mapping: &Mapping) -> Option<Vec<Self>> {
        let (file, bias) = (mapping.file.as_ref()?, mapping.bias()?);
        let header = file.section_by_name(".eh_frame_hdr")?.address() + bias;
        let region = |segment: object::Segment| {
            Self::new(segment.address() + bias, segment.data().unwrap(), header)
        };
        Some(file.segments().map(region).collect())
    }
}

pub struct Libunwind {
    spaces: Vec<(*mut c_void, Vec<Region>)>,
    frames: [u64; MOST_FRAMES],
}

impl Libunwind {
    pub fn new(recording: &Recording) -> Self {
        let space = |mappings: &Vec<Mapping>| {
            (
                peer_space(),
                mappings
                    .iter()
                    .filter_map(Region::of_module)
                    .flatten()
                    .collect(),
            )
        };
        Self {
            spaces: recording.layouts.iter().map(space).collect(),
            frames: [0; _],
        }
    }
}

impl Unwinder for Libunwind {
    fn unwind(&mut self, sample: &Sample) -> usize {
        let (space, regions) = &self.spaces[sample.layout];
        let stack = Region::new(sample.registers[SP], &sample.stack, 0);
        let walk = Walk(
            regions.as_ptr(),
            regions.len(),
            stack,
            sample.registers.as_ptr(),
        );
        // SAFETY: the regions outlast the call, and the buffer has that room.
        unsafe { peer_unwind(*space, &walk, self.frames.as_mut_ptr(), MOST_FRAMES) }
    }
}
