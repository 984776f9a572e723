//! Go's table, and the record that leads to it. A fuzzer would find neither, so the input says how
//! to damage a sound program.

use crate::client::{Arch, Stack, word};
use crate::code::{ARCHES, HEADERS, space_with};

/// Each with its number in the runtime and its flags.
const FUNCTIONS: [(&str, u8, u8); 8] = [
    ("main.generic[go.shape.int]", 0, 0),
    ("runtime.sigpanic", 1, 0),
    ("runtime.goexit", 2, 5),
    ("runtime.mcall", 3, 6),
    ("runtime.systemstack", 4, 6),
    ("runtime.cgocallback", 5, 6),
    ("runtime.asmcgocall", 6, 6),
    ("crosscall2", 0, 4),
];
const FUNCTION_SIZE: u64 = 32;
const TEXT_SIZE: u64 = FUNCTION_SIZE * FUNCTIONS.len() as u64;
/// Frame sizes at 1, files at 6, lines at 9, and the indexes of inlined calls at 14.
const VALUES: &[u8] = &[
    0, 2, 4, 32, 28, 0, 2, 32, 0, 20, 8, 2, 24, 0, 0, 8, 2, 24, 0,
];

fn numbers(arch: Arch, numbers: &[u64], size: usize) -> Vec<u8> {
    let mut bytes = Vec::new();
    (numbers.iter()).for_each(|&number| arch.put(&mut bytes, number, size));
    bytes
}

/// The table's parts: names, units, files, values, and the functions with their index.
fn parts(arch: Arch, is_recent: bool) -> [Vec<u8>; 5] {
    let (mut names, mut index, mut records) = (Vec::new(), Vec::new(), Vec::new());
    for (&(name, id, flags), entry) in FUNCTIONS.iter().zip((0..).step_by(FUNCTION_SIZE as usize)) {
        let place = 8 * (FUNCTIONS.len() + 1) + records.len();
        index.extend(numbers(arch, &[entry, place as u64], 4));
        let fields = [entry, names.len() as u64, 0, 0, 1, 6, 9, 3, 0, 1];
        records.extend(numbers(arch, &fields[..9 + usize::from(is_recent)], 4));
        records.extend([id, flags, 0, 4]);
        records.extend(numbers(arch, &[0, 0, 14, 0, 0, 0, 0], 4));
        names.extend(name.bytes().chain([0]));
    }
    index.extend(numbers(arch, &[TEXT_SIZE, 0], 4));
    let functions = [index, records].concat();
    [
        names,
        vec![0; 4],
        b"main.go\0".into(),
        VALUES.into(),
        functions,
    ]
}

/// What follows the file's headers: code, an inlined call, a section of text, the table and its record.
fn program(arch: Arch, is_recent: bool) -> Vec<u8> {
    let (size, parts) = (arch.word_size(), parts(arch, is_recent));
    let here = |bytes: &[u8]| (HEADERS + bytes.len()) as u64;
    let mut bytes = vec![0; TEXT_SIZE as usize];
    let calls = here(&bytes);
    bytes.extend([0; 24]);
    let sections = here(&bytes);
    bytes.extend(numbers(arch, &[0, TEXT_SIZE, HEADERS as u64], size));

    let (table, count) = (here(&bytes), FUNCTIONS.len() as u64);
    let (mut header, mut record) = (vec![count, 1, HEADERS as u64], vec![table]);
    let mut place = 8 + 8 * size as u64;
    for length in parts.iter().map(|part| part.len() as u64) {
        header.push(place);
        record.extend([table + place, length, length]);
        place += length;
    }
    record.extend([record[13], count + 1, count + 1]);
    record.resize(22, 0);
    record.extend([HEADERS as u64, HEADERS as u64 + TEXT_SIZE]);
    record.resize(38, 0);
    record.extend([calls, sections, 1, 1]);
    record.resize(56, 0);
    bytes.extend(numbers(arch, &[0xffff_fff0 + u64::from(is_recent)], 4));
    bytes.extend([0, 0, 1, size as u8]);
    bytes.extend(numbers(arch, &header, size));
    bytes.extend(parts.concat());
    bytes.resize(bytes.len().next_multiple_of(8), 0);
    bytes.extend(numbers(arch, &record, size));
    bytes
}

/// Four choices, 36 registers and 28 words of stack at two bytes each, and then changes to the
/// program: two bytes for a place, and its new value.
pub fn go(input: &[u8]) {
    let Some((&[arch, place, flags, offset], rest)) = input.split_first_chunk() else {
        return;
    };
    let Some((words, changes)) = rest.split_at_checked(2 * (36 + 28)) else {
        return;
    };
    let arch = ARCHES[usize::from(arch) % ARCHES.len()];
    let mut program = program(arch, flags & 2 != 0);
    for &[low, high, value] in changes.as_chunks().0 {
        let place = usize::from(u16::from_le_bytes([low, high])) % program.len();
        program[place] = value;
    }
    let base = 0x1000_0000;
    let space = space_with(arch, base, &program, true);
    let (first, start) = (base + HEADERS as u64, Stack::place(arch, place, 512));
    let words = words.as_chunks().0.iter();
    let words = words.map(|&bytes| word(bytes, first, start));
    let repeated = words.clone().skip(36).cycle().take(512 / arch.word_size());
    let stack = Stack::new(arch, start, repeated);
    for entry in (first..first + TEXT_SIZE).step_by(FUNCTION_SIZE as usize) {
        let mut words = words.clone();
        let ip = entry + u64::from(offset) % FUNCTION_SIZE;
        let registers = stack.registers(ip, || words.next().unwrap());
        let frames = space.walk(&registers, Some(&stack), flags);
        space.print(&frames, flags.into());
        if changes.is_empty() && flags & 1 == 0 && offset == 8 {
            let calls = space.0.lookup(frames[0]);
            assert_eq!(calls.count(), 2, "the sound program must be read");
        }
    }
}
