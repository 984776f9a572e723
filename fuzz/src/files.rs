//! The targets whose input is a whole file.

use crate::client::{Arch, Space, Stack, word};
use object::{Object, ObjectSection};
use outwards::Frame;
use outwards::internals::elf::Layout;
use outwards::internals::space::generated::Code;
use outwards::internals::unwind::registration;
use std::fs::File;
use std::hash::BuildHasher;
use std::os::fd::{AsRawFd, FromRawFd};
use std::os::unix::fs::FileExt;
use std::sync::LazyLock;

/// An input, mapped as the loader would.
struct Loaded {
    space: Space,
    arch: Arch,
    code: u64,
    code_size: u64,
}

impl Loaded {
    fn new(file: &[u8]) -> Option<Self> {
        let layout = Layout::of_file(file)?;
        let arch = Arch::new(layout.machine.0, file[4], file[5]);
        let mut space = Space::new(arch.0)?;
        let bias = if layout.is_program { 0 } else { 0x1000_0000 };
        let mut code = None;
        for segment in layout.segments.iter().take(6) {
            let start = segment.memory.address.wrapping_add(bias);
            space.map(start, segment.memory.size, segment.file_offset, file);
            if segment.executable {
                // The seeds' functions begin at their entry points.
                let skipped = layout.entry.saturating_sub(segment.memory.address);
                code = Some((
                    start.wrapping_add(skipped),
                    segment.memory.size.wrapping_sub(skipped),
                ));
            }
        }
        let (code, code_size) = code?;
        Some(Self {
            space,
            arch,
            code,
            code_size: code_size.clamp(1, 1 << 16),
        })
    }

    fn spread(&self, count: u64, shift: u8) -> impl Iterator<Item = u64> {
        let offsets =
            (0..count).map(move |index| index * self.code_size / count + u64::from(shift));
        offsets.map(|offset| self.code.wrapping_add(offset % self.code_size))
    }
}

/// The padding of the ELF header, which the library ignores, gives the targets their choices.
fn choices(file: &[u8]) -> [u8; 7] {
    file[9..16].try_into().unwrap()
}

/// Headers, sections, compression, symbols, DWARF and demangling.
pub fn elf(file: &[u8]) {
    let Some(loaded) = Loaded::new(file) else {
        return;
    };
    let [shift, format, ..] = choices(file);
    let addresses = loaded.spread(12, shift);
    let frames: Vec<_> = addresses.map(Frame::at).collect();
    loaded.space.print(&frames, format.into());
}

/// `.eh_frame` and its header, `.debug_frame`, expressions and arm's tables.
pub fn tables(file: &[u8]) {
    let Some(loaded) = Loaded::new(file) else {
        return;
    };
    let choices @ [shift, place, flags, ..] = choices(file);
    let start = Stack::place(loaded.arch, place.wrapping_add(2), 512);
    let mut state = rustc_hash::FxBuildHasher.hash_one(choices);
    let mut next = || {
        state = state.wrapping_mul(6364136223846793005).wrapping_add(1);
        let [kind, offset, ..] = state.to_be_bytes();
        word(
            [if kind & 7 < 6 { kind & 7 } else { kind }, offset],
            loaded.code,
            start,
        )
    };
    let words = std::iter::repeat_with(&mut next).take(512 / loaded.arch.word_size());
    let stack = Stack::new(loaded.arch, start, words);
    for ip in loaded.spread(5, shift) {
        let registers = stack.registers(ip, &mut next);
        (loaded.space).walk(&registers, Some(&stack), flags);
    }
    register(file);
}

fn register(file: &[u8]) -> Option<()> {
    let file = object::read::elf::ElfFile64::<object::Endianness>::parse(file).ok()?;
    let table = file.section_by_name(".eh_frame")?.data().ok()?;
    let (mut code, start) = (Code::default(), table.as_ptr() as u64);
    if code.add_table(start, start + table.len() as u64) {
        registration::register(start, &code);
        registration::remove(start);
    }
    Some(())
}

/// Notes, lists of files, the loader's list, and files that are rebuilt from dumped memory.
pub fn core_file(input: &[u8]) {
    static CORE: LazyLock<(File, String)> = LazyLock::new(|| {
        // SAFETY: the name is terminated, and the descriptor is new.
        let file = unsafe { File::from_raw_fd(libc::memfd_create(c"core".as_ptr(), 0)) };
        let path = format!("/proc/self/fd/{}", file.as_raw_fd());
        (file, path)
    });
    let (file, path) = &*CORE;
    file.write_all_at(input, 0).unwrap();
    file.set_len(input.len() as u64).unwrap();
    let Some(space) = Space::of_core(path) else {
        return;
    };
    for thread in space.0.threads().take(4) {
        space.print(&space.walk(&thread.registers, None, 0), input.len());
    }
}

/// Changes a few bytes of a file and moves none, since offsets lead to them. Headers get more
/// than their share of changes, and zero padding less.
pub fn mutate_in_place(file: &mut [u8], size: usize, seed: u32) -> usize {
    let mut random = fastrand::Rng::with_seed(seed.into());
    if size == 0 || random.u8(..) == 0 {
        return random.usize(..=size);
    }
    let reach = if random.u8(..3) == 0 { 4096 } else { size };
    let places = std::iter::repeat_with(|| random.usize(..reach.min(size)));
    let place = places.take(16).find(|&place| file[place] != 0);
    let start = place.unwrap_or(0).saturating_sub(random.usize(..16));
    let window = &mut file[start..size.min(start + (1 << random.u8(..6)))];
    libfuzzer_sys::fuzzer_mutate(window, window.len(), window.len());
    size
}
