//! The targets whose input is what a runtime has published.

use crate::client::{Arch, Space, Stack, word};
use outwards::{AddressSpace, Architecture, Frame, Mapping, Sample, Session, Start, WalkOptions};
use std::fs::File;
use std::os::fd::{AsRawFd, FromRawFd};
use std::os::unix::fs::FileExt;
use std::sync::LazyLock;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

/// Where the seeds have their code.
const CODE: u64 = 0x10000;
const X86_64: Arch = Arch::new(62, 2, 1);

fn with_code(mut space: Space) -> Space {
    let mut mapping = Mapping::default();
    mapping.addresses = CODE..CODE + 0x1000;
    space.0.add_mapping(&mapping).unwrap();
    space
}

fn places() -> impl Iterator<Item = u64> {
    (CODE..CODE + 0x200).step_by(23)
}

fn names(space: &AddressSpace) -> Vec<String> {
    let locations = places().flat_map(|address| space.lookup(Frame::at(address)));
    (locations.map(|it| format!("{:?}", (it.function, it.start, it.file, it.line)))).collect()
}

/// A file that is read as it grows must give the names of one that is read whole.
fn follow(input: &[u8], set: impl Fn(&mut AddressSpace, &str)) -> Space {
    static FILE: LazyLock<(File, String)> = LazyLock::new(|| {
        // SAFETY: the name is terminated, and the descriptor is new.
        let file = unsafe { File::from_raw_fd(libc::memfd_create(c"file".as_ptr(), 0)) };
        let path = format!("/proc/self/fd/{}", file.as_raw_fd());
        (file, path)
    });
    let (file, path) = &*FILE;
    let [mut growing, mut whole] = [(); 2].map(|()| with_code(Space::new(X86_64.0).unwrap()));
    file.set_len(0).unwrap();
    set(&mut growing.0, path);
    set(&mut whole.0, path);
    for part in [3, 2, 1] {
        file.write_all_at(&input[..input.len() / part], 0).unwrap();
        growing.0.refresh_code();
        growing.0.lookup(Frame::at(CODE)).count();
    }
    assert_eq!(names(&growing.0), names(&whole.0));
    growing
}

fn walk(space: &Space, time: u64) {
    const RSP_AND_RIP: u64 = 3 << 7;
    let start = Stack::place(X86_64, 2, 256);
    let words = (0..32).map(|index| word([index % 6, index * 7], CODE, start));
    let stack = Stack::new(X86_64, start, words);
    let (mut options, mut frames) = (WalkOptions::default(), [Frame::default(); 8]);
    options.time = time;
    for ip in places().step_by(4) {
        let sample = Start::Sample(Sample {
            is_64_bit: true,
            mask: RSP_AND_RIP,
            registers: &[start, ip].map(u64::to_ne_bytes).concat(),
            stack: &stack.bytes,
        });
        let (count, _) = space.0.trace(sample, &options, &mut frames).unwrap();
        space.print(&frames[..count], ip as usize);
    }
}

pub fn perf_map(input: &[u8]) {
    walk(&follow(input, |it, path| it.set_perf_map(path).unwrap()), 0);
}

pub fn jitdump(input: &[u8]) {
    let space = follow(input, |it, path| it.set_jitdump(path).unwrap());
    walk(&space, input.len() as u64 % 8 * 1000);
}

#[repr(C)]
struct Descriptor {
    version_and_action: [u32; 2],
    relevant_and_first: [AtomicUsize; 2],
}

#[unsafe(no_mangle)]
static __jit_debug_descriptor: Descriptor = Descriptor {
    version_and_action: [1, 0],
    relevant_and_first: [const { AtomicUsize::new(0) }; _],
};

/// The input is an object in this process's GDB JIT interface. It is read as a profiler would, so that
/// it goes with the session.
pub fn jit_object(input: &[u8]) {
    static MAPS: LazyLock<String> =
        LazyLock::new(|| std::fs::read_to_string("/proc/self/maps").unwrap());
    let entry = [0, 0, input.as_ptr() as u64, input.len() as u64];
    let [_, first] = &__jit_debug_descriptor.relevant_and_first;
    first.store(entry.as_ptr().expose_provenance(), Relaxed);

    let space = (Session::new().unwrap()).space(Architecture::HOST, Default::default());
    let mut space = with_code(Space(space.unwrap()));
    let program = MAPS.lines().find(|line| line.contains(" r-xp ")).unwrap();
    let numbers = program
        .split(['-', ' '])
        .flat_map(|it| u64::from_str_radix(it, 16));
    let [start, end, offset, ..] = numbers.collect::<Vec<_>>()[..] else {
        panic!("{program}");
    };
    let mapping = Mapping::new(start..end, offset, "/proc/self/exe".as_ref());
    space.0.add_mapping(&mapping).unwrap();
    space.0.set_process(std::process::id(), None).unwrap();
    names(&space.0);
    walk(&space, 0);
    first.store(0, Relaxed);
}
