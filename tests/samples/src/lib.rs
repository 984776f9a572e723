//! `perf record --call-graph dwarf` recordings of distribution programs, on x86-64, and the library
//! as their unwinder. `benches/samples` uses them too.

pub mod outwards;
pub mod recording;

use recording::{Recording, Sample};

/// A name and a shell command. Between them they have threads, children, `dlopen`, the vDSO, C++
/// and stacks that are too deep for the copy.
const PROGRAMS: [(&str, &str); 5] = [
    (
        "perl",
        r#"perl -MPOSIX -MData::Dumper -e 'for (1..6000) { $h{$_ % 50} = [time, strftime("%c", gmtime $_), sort map { rand } 1..20]; Dumper($h{1}) }'"#,
    ),
    (
        "xz",
        "head -c 900000 /usr/bin/perf | xz -T2 --block-size=400000",
    ),
    (
        "bash",
        r#"bash -c 'f() { (($1 < 2)) || { f $(($1 - 1)); f $(($1 - 2)); }; }; f 20'"#,
    ),
    ("g++", "echo '#include <map>' | g++ -O2 -S -xc++ - -o -"),
    (
        "gdb",
        "gdb -nx -batch -ex 'info functions alloc' /usr/bin/bash",
    ),
];

pub const MOST_FRAMES: usize = 1024;

pub trait Unwinder {
    /// Unwinds a sample into a buffer of its own, and returns the number of frames.
    fn unwind(&mut self, sample: &Sample) -> usize;
}

/// Calls `job` with each recording, and the library whose path is the program's argument.
pub fn for_each_recording(job: fn(&outwards::Library, &Recording)) {
    let library = std::env::args().nth(1).expect("the library's path");
    let library = outwards::Library::load(&library);
    for (name, command) in PROGRAMS {
        job(&library, &Recording::make(name, command));
    }
}
