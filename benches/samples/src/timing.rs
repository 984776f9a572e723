//! Time for each frame, and how time and memory grow with the number of samples.

use crate::peers::{Framehop, Libunwind};
use recordings::Unwinder;
use recordings::outwards::{Library, Outwards};
use recordings::recording::{Recording, Sample};
use std::hint::black_box;
use std::time::Instant;

const ROUNDS: usize = 7;
/// Samples are timed in batches, and each batch's least time counts, so interruptions drop out.
const BATCH: usize = 16;

/// Where a sample is when its turn comes.
#[derive(Clone, Copy, PartialEq)]
enum Samples {
    /// In the processor's cache, as when a profiler has just read it.
    Fresh,
    /// In an array of the whole recording.
    Stored,
}

/// Goes through the recording once, and lowers each batch's time. Returns the number of frames.
fn pass(unwinder: &mut dyn Unwinder, all: &[Sample], samples: Samples, least: &mut [f64]) -> usize {
    let batches = all.chunks(BATCH).zip(least).map(|(batch, least)| {
        for sample in batch.iter().filter(|_| samples == Samples::Fresh) {
            black_box(sample.registers);
            black_box(sample.stack.iter().step_by(64).max());
        }
        let start = Instant::now();
        let frames: usize = batch.iter().map(|sample| unwinder.unwind(sample)).sum();
        *least = least.min(start.elapsed().as_nanos() as f64);
        frames
    });
    batches.sum()
}

/// Each subject's number of frames, and its nanoseconds for each. The subjects take turns.
fn measure<const N: usize>(
    mut subjects: [&mut dyn Unwinder; N],
    all: &[Sample],
    samples: Samples,
) -> [(usize, f64); N] {
    let mut results = [(); N].map(|()| (0, vec![f64::MAX; all.len().div_ceil(BATCH)]));
    for _ in 0..ROUNDS {
        for (subject, (frames, least)) in subjects.iter_mut().zip(&mut results) {
            *frames = pass(*subject, all, samples, least);
        }
    }
    results.map(|(frames, least)| (frames, least.iter().sum::<f64>() / frames as f64))
}

fn thread_seconds() -> f64 {
    let mut now = libc::timespec {
        tv_sec: 0,
        tv_nsec: 0,
    };
    // SAFETY: the clock exists, and the place is ours.
    unsafe { libc::clock_gettime(libc::CLOCK_THREAD_CPUTIME_ID, &mut now) };
    now.tv_sec as f64 + now.tv_nsec as f64 / 1e9
}

fn resident_kibibytes() -> i64 {
    let pages = std::fs::read_to_string("/proc/self/statm").unwrap();
    4 * pages.split(' ').nth(1).unwrap().parse::<i64>().unwrap()
}

/// Unwinds `count` samples, going round the recording. Returns the processor time that it took.
fn run(unwinder: &mut dyn Unwinder, all: &[Sample], count: usize) -> f64 {
    let start = thread_seconds();
    for sample in all.iter().cycle().take(count) {
        unwinder.unwind(sample);
    }
    thread_seconds() - start
}

pub fn beside_peers(library: &Library, recording: &Recording) {
    let all = &recording.samples[..];
    let ours = &mut Outwards::new(library, recording);
    let (framehop, libunwind) = (
        &mut Framehop::new(recording),
        &mut Libunwind::new(recording),
    );
    let first = [
        run(ours, all, all.len()),
        run(framehop, all, all.len()),
        run(libunwind, all, all.len()),
    ];
    let [fresh, stored] = [Samples::Fresh, Samples::Stored]
        .map(|samples| measure([ours, framehop, libunwind], all, samples));

    println!(
        "{:5}{:5} samples  frames  first pass     fresh samples     stored samples",
        recording.name,
        all.len()
    );
    for (index, name) in ["outwards", "framehop", "libunwind"]
        .into_iter()
        .enumerate()
    {
        let frames = fresh[index].0;
        print!(
            "  {name:16}{frames:8}{:9.0} ns",
            first[index] * 1e9 / frames as f64
        );
        for times in [fresh, stored] {
            print!(
                "{:8.1} ns{:6.1}x ",
                times[index].1,
                times[index].1 / times[0].1
            );
        }
        println!();
    }
    let (few, before) = (run(ours, all, 100_000), resident_kibibytes());
    let (many, growth) = (run(ours, all, 1_000_000), resident_kibibytes() - before);
    println!(
        "  a million samples take {:.1} times as long as 100,000, and {growth} KiB more\n",
        many / few
    );
}
