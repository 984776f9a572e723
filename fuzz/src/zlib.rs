//! The inflater, beside zlib-rs.

use outwards::internals::elf::inflate::{Inflater, SLACK, State};
use zlib_rs::{InflateConfig, ReturnCode};

const MOST_OUTPUT: usize = 1 << 20;
const GUARD: [u8; 64] = [0xa5; _];

/// The contents of a stream, inflated `step` bytes at a time from saved states.
fn in_steps(input: &[u8], step: usize) -> Option<Vec<u8>> {
    let (mut state, mut output) = (State::START, Vec::new());
    while output.len() <= MOST_OUTPUT {
        let wanted = output.len()..output.len() + step;
        output.resize(wanted.end + SLACK, 0);
        output.extend(GUARD);
        let mut inflater = Inflater::resume(&state)?;
        // SAFETY: the vector is that long.
        let length = unsafe { inflater.inflate(input, output.as_mut_ptr(), wanted) };
        assert!(output.ends_with(&GUARD));
        output.truncate(length?);
        state = *inflater.state();
        if state.is_at_end() {
            return Some(output);
        }
    }
    None
}

/// Whatever zlib-rs inflates must give the same bytes.
pub fn inflate(input: &[u8]) {
    let ours = in_steps(input, 64 << (input.len() % 10));
    let mut room = vec![0; MOST_OUTPUT];
    let (theirs, status) = zlib_rs::decompress_slice(&mut room, input, InflateConfig::default());
    if status == ReturnCode::Ok {
        assert!(ours.as_deref() == Some(theirs));
    }
}
