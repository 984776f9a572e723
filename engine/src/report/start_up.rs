//! The frames outside `main` or a thread's first function, which tell a reader nothing.

use super::model::{Ending, Frame, Thread, split_path};

/// The C libraries' functions that start a program or a thread, less any prefix of an alias.
const NAMES: [&[u8]; 9] = [
    b"start",
    b"libc_start_main",
    b"libc_start_main_impl",
    b"libc_start_main_stage2",
    b"libc_start_call_main",
    b"start_thread",
    b"thread_start",
    b"clone",
    b"clone3",
];

const C_LIBRARIES: [&[u8]; 4] = [b"libc.so", b"libc-2.", b"libpthread", b"ld-musl-"];

pub fn trim(thread: &mut Thread) {
    let frames = &mut thread.frames;
    let is_main = |frame: &Frame| matches!(frame.call.symbol, b"main" | b"main.cold");
    let outside = frames.iter().rev().position(is_main);
    let is_whole = thread.ending == Ending::WHOLE;
    // Further in, it may be a program that calls its own `main`, or one that runs another's.
    let count = match outside.filter(|&count| count <= 4) {
        Some(count @ 1..) => {
            thread.ending = Ending::WHOLE;
            count
        }
        Some(0) => 0,
        None => starters(frames, is_whole),
    };
    frames.truncate((frames.len() - count).max(1));
}

/// How many of the outermost frames start the program or the thread. Without names, they are
/// known by their places: `_start` and two in the C library, or two in the C library.
fn starters(frames: &[Frame], is_whole: bool) -> usize {
    let [.., second, outermost] = frames else {
        return 0;
    };
    let is_usual = is_whole && is_in_c_library(second);
    let is_starter = |&(depth, frame): &(usize, &Frame)| match frame.call.symbol {
        b"" => is_usual && (depth == 0 || is_in_c_library(frame)),
        name => {
            let name = name.strip_prefix(b"__GI_").unwrap_or(name);
            let bare = &name[name.iter().take_while(|&&byte| byte == b'_').count()..];
            // A program may have a `start` of its own.
            NAMES.contains(&bare) && (name != b"start" || is_in_c_library(frame))
        }
    };
    let most = if is_in_c_library(outermost) { 2 } else { 3 };
    frames
        .iter()
        .rev()
        .enumerate()
        .take(most)
        .take_while(is_starter)
        .count()
}

fn is_in_c_library(frame: &Frame) -> bool {
    let (_, file) = split_path(frame.place.map_or(b"", |place| place.module));
    C_LIBRARIES.iter().any(|name| file.starts_with(name))
}
