//! Every stack that `perf script` completes must be the same here.

use object::Object;
use recordings::Unwinder;
use recordings::outwards::{END_OUTERMOST, END_STACK_TRUNCATED, Frame, Library, Outwards};
use recordings::recording::{Mapping, Recording};
use std::collections::HashMap;

const EXACT: u64 = 1;
const SIGNAL_TRAMPOLINE: u64 = 2;

/// A frame as perf prints it: an offset in a file, within the call if it is a return address.
#[derive(Debug, PartialEq)]
struct Place<'a>(u64, &'a str);

/// The frames of a sample, and the name of the last.
type Stack<'a> = (Vec<Place<'a>>, &'a str);

/// Each sample is a line `TID SECONDS:`, a line `OFFSET NAME (PATH)` for each frame, and an empty one.
fn parse(script: &str) -> HashMap<(i32, u64), Stack<'_>> {
    let samples = script.split("\n\n").filter(|text| !text.trim().is_empty());
    let stacks = samples.map(|text| {
        let mut lines = text.trim().lines();
        let (thread, time) = lines.next().unwrap().split_once(' ').unwrap();
        let time = time.replace([' ', '.', ':'], "").parse().unwrap();
        let mut last_name = "";
        let places = lines.map(|line| {
            let (offset, rest) = line.trim().split_once(' ').unwrap();
            let path;
            (last_name, path) = rest.rsplit_once(" (").unwrap();
            Place(
                u64::from_str_radix(offset, 16).unwrap(),
                path.trim_end_matches(')'),
            )
        });
        (
            (thread.parse().unwrap(), time),
            (places.collect(), last_name),
        )
    });
    stacks.collect()
}

fn place<'a>(mappings: &'a [Mapping], frame: &Frame) -> Place<'a> {
    // perf takes a signal trampoline's address for a return address too.
    let is_return = frame.flags & EXACT == 0 || frame.flags & SIGNAL_TRAMPOLINE != 0;
    let address = frame.address - u64::from(is_return);
    let owner = mappings
        .iter()
        .rfind(|mapping| mapping.addresses.contains(&address));
    owner.map_or(Place(address, ""), |mapping| {
        let offset = address - mapping.addresses.start + mapping.file_offset;
        Place(offset, mapping.path.to_str().unwrap())
    })
}

/// Whether a stack ends in `clone`, or just after the entry point of the program or the loader.
fn is_complete(mappings: &[Mapping], (places, last_name): &Stack) -> bool {
    let is_near_entry = |mapping: &Mapping| {
        let address = mapping.file.as_ref()?.entry().wrapping_add(mapping.bias()?);
        let (entry, last) = (
            place(
                mappings,
                &Frame {
                    address,
                    flags: EXACT,
                },
            ),
            places.last()?,
        );
        Some(entry.1 == last.1 && last.0.wrapping_sub(entry.0) < 80)
    };
    last_name.contains("clone")
        || mappings
            .iter()
            .any(|mapping| is_near_entry(mapping) == Some(true))
}

fn compare(library: &Library, recording: &Recording) {
    let options = "script -i perf.data --no-inline --no-demangle --ns --max-stack 1024 -F tid,time,ip,sym,dso";
    let script = recording.perf(options).output().unwrap();
    assert!(
        script.status.success(),
        "{}",
        String::from_utf8_lossy(&script.stderr)
    );
    let script = String::from_utf8(script.stdout).unwrap();
    let stacks = parse(&script);

    let mut unwinder = Outwards::new(library, recording);
    let (mut theirs, mut ours, mut truncated, mut different) = (0, 0, 0, 0);
    for sample in &recording.samples {
        let (mappings, count) = (&recording.layouts[sample.layout], unwinder.unwind(sample));
        let frames = unwinder.frames[..count].iter();
        let places: Vec<_> = frames.map(|frame| place(mappings, frame)).collect();
        let expected = &stacks[&(sample.thread, sample.time)];
        if is_complete(mappings, expected) {
            theirs += 1;
            if places != expected.0 || unwinder.end != END_OUTERMOST {
                different += 1;
                eprintln!(
                    "perf: {:x?}\nhere: {places:x?}, end {}",
                    expected.0, unwinder.end
                );
            }
        }
        ours += usize::from(unwinder.end == END_OUTERMOST);
        truncated += usize::from(unwinder.end == END_STACK_TRUNCATED);
    }
    let (name, all) = (recording.name, recording.samples.len());
    println!(
        "{name}: {all} samples; perf completes {theirs}, of which {different} differ; \
         outwards completes {ours}, and finds {truncated} truncated"
    );
    assert!(different == 0 && ours >= theirs);
    assert!(
        2 * theirs + 10 >= ours,
        "perf completes too few to judge by"
    );
}

fn main() {
    recordings::for_each_recording(compare);
}
