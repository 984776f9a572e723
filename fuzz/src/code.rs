//! The targets whose input is machine code without tables, and a thread that runs it.

use crate::client::{Arch, Space, Stack, word};
use outwards::Registers;

/// The first byte of an input picks one; `scripts/fuzz-seeds` has the same order.
pub const ARCHES: [Arch; 9] = [
    X86_64,
    Arch::new(3, 1, 1),
    Arch::new(183, 2, 1),
    Arch::new(40, 1, 1),
    Arch::new(21, 2, 1),
    Arch::new(21, 2, 2),
    Arch::new(20, 1, 2),
    Arch::new(22, 2, 2),
    Arch::new(243, 2, 1),
];
const X86_64: Arch = Arch::new(62, 2, 1);
/// Where the code lies in its file.
pub const HEADERS: usize = 192;

/// A space whose only file, at `base`, has one segment and nothing but code. Go's has its note
/// too, and may be written to.
pub fn space_with(arch: Arch, base: u64, code: &[u8], is_go: bool) -> Space {
    let (word, size) = (arch.word_size(), (HEADERS + code.len()) as u64);
    let [.., class, data] = arch.0.to_le_bytes();
    let mut file = [&b"\x7fELF"[..], &[class, data, 1], &[0; 9]].concat();
    let mut put = |numbers: &[u64], size| {
        for &number in numbers {
            arch.put(&mut file, number, size);
        }
    };
    let (header_size, segment_size) = if word == 8 { (64, 56) } else { (52, 32) };
    let (shared_object, loadable, notes, read_and_execute, write) = (3, 1, 4, 5, 2);
    let (count, flags) = match is_go {
        true => (2, read_and_execute | write),
        false => (1, read_and_execute),
    };
    put(&[shared_object, arch.0.into()], 2);
    put(&[1], 4);
    put(&[0, header_size, 0], word);
    put(&[0], 4);
    put(&[header_size, segment_size, count, 0, 0, 0], 2);
    for (kind, start, size) in [
        (loadable, 0, size),
        (notes, header_size + 2 * segment_size, 16),
    ] {
        // The flags come second in one class, and after the sizes in the other.
        put(&[kind, flags][..word / 4], 4);
        put(&[start, start, 0, size, size], word);
        put(&[flags][..2 - word / 4], 4);
        put(&[0], word);
    }
    put(&[4, 0, 4], 4);
    file.extend(b"Go\0\0");
    file.resize(HEADERS, 0);
    file.extend(code);
    let mut space = Space::new(arch.0).unwrap();
    space.map(base, size, 0, &file);
    space
}

/// Eight choices, 36 registers and 28 words of stack at two bytes each, and then the code.
pub fn instructions(input: &[u8]) {
    let Some((&[arch, place, code_place, flags, ref starts @ ..], rest)) =
        input.split_first_chunk::<8>()
    else {
        return;
    };
    let Some((words, code)) = rest.split_at_checked(2 * (36 + 28)) else {
        return;
    };
    let arch = ARCHES[usize::from(arch) % ARCHES.len()];
    let base = match code_place % 8 {
        0 => 0,
        1 => (arch.last_address() - (HEADERS + code.len()) as u64) & !3,
        _ => 0x1000_0000,
    };
    let (first, start) = (base + HEADERS as u64, Stack::place(arch, place, 512));
    let words = words
        .as_chunks()
        .0
        .iter()
        .map(|&bytes| word(bytes, first, start));
    let repeated = words.clone().skip(36).cycle().take(512 / arch.word_size());
    let (space, stack) = (
        space_with(arch, base, code, false),
        Stack::new(arch, start, repeated),
    );
    for &offset in starts.as_chunks().0 {
        let offset = u64::from(u16::from_le_bytes(offset)) % (code.len() as u64 + 1);
        let mut words = words.clone();
        let registers = stack.registers(first + offset, || words.next().unwrap());
        space.walk(&registers, Some(&stack), flags);
    }
}

/// A call of GHC's `StgRun`, and its prologue.
const RUN: &[u8] =
    b"\xe8\x01\0\0\0\xc3\x48\x83\xec\x30\x48\x89\xe0\x48\x81\xec\0\x40\0\0\xff\xe7\xcc\xcc";
/// GHC's closure types: a stack, and each kind of frame.
const KINDS: [u64; 13] = [53, 29, 30, 31, 32, 33, 34, 35, 36, 55, 56, 57, 65];
/// The words of `StgRun`'s frame, in which the Haskell stack is hidden.
const RUN_FRAME: usize = 2048 + 6;
const HEAP_WORDS: usize = 96;

/// Eight choices, the layouts of 13 info tables, 96 words of heap at two bytes each, and the code.
/// What makes the thread a Haskell one is supplied here, since a fuzzer would not find it.
pub fn haskell(input: &[u8]) {
    let Some((&[place, size, saved, top, offset, flags, ..], rest)) =
        input.split_first_chunk::<8>()
    else {
        return;
    };
    let Some((layouts, rest)) = rest.split_at_checked(KINDS.len()) else {
        return;
    };
    let Some((heap, code)) = rest.split_at_checked(2 * HEAP_WORDS) else {
        return;
    };
    let base = 0x1000_0000;
    let run = base + HEADERS as u64;
    let info = |index: usize| run + (RUN.len() + 16 * (index % KINDS.len() + 1)) as u64;
    let mut text = RUN.to_vec();
    for (&layout, kind) in layouts.iter().zip(KINDS) {
        text.extend([layout as i8 as u64, kind].map(u64::to_le_bytes).concat());
    }
    let first = run + text.len() as u64;
    text.extend(code);

    let length = RUN_FRAME + 1 + HEAP_WORDS;
    let start = Stack::place(X86_64, place, 8 * length as u64);
    // The heap comes last, so that it can touch the end of the address space.
    let object = start + 8 * (RUN_FRAME as u64 + 1);
    let slot = |index: u8| object.wrapping_add(8 * (3 + u64::from(index)));
    let mut words = vec![0; RUN_FRAME];
    words.extend([run + 5, info(0), size.into(), slot(saved)]);
    let heap = heap.as_chunks().0.iter().skip(3);
    words.extend(heap.map(|&bytes: &[u8; 2]| match bytes[0] % 8 {
        0 | 1 => info(bytes[1].into()),
        _ => word(bytes, first, object),
    }));
    let stack = Stack::new(X86_64, start, words.into_iter());
    // r15 points 21 words into the chunk.
    let mut registers = stack.registers(first + u64::from(offset), || slot(21));
    registers.set(Registers::FP, slot(top));
    space_with(X86_64, base, &text, false).walk(&registers, Some(&stack), flags);
}
