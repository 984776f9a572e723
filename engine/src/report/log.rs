//! Whether a descriptor is still a place for messages.
//!
//! A program that closes descriptor 2 gives that number to whatever it opens next, which may be a
//! database or a client's connection. One that sends its standard error to a log may make the very
//! same calls, so the two are told apart by what the descriptor leads to and how it is open.

use crate::sys::Once;
use crate::sys::descriptor::{Descriptor, Identity, Status};
use crate::sys::heap::try_box;
use crate::sys::output::is_terminal;
use core::ffi::c_int;

const STANDARD_INPUT: Descriptor = Descriptor(libc::STDIN_FILENO);
const STANDARD_OUTPUT: Descriptor = Descriptor(libc::STDOUT_FILENO);
const STANDARD_ERROR: Descriptor = Descriptor(libc::STDERR_FILENO);
/// `/dev/kmsg`
const KERNEL_LOG: (u32, u32) = (1, 11);

static INHERITED: Once<Identity> = Once::new();

/// Remembers the standard error that the process was given.
pub fn note_standard_error() {
    if let Some(identity) = STANDARD_ERROR.identity().and_then(try_box) {
        let _ = INHERITED.set(identity);
    }
}

/// A descriptor that is meant for messages.
#[derive(Clone, Copy)]
pub struct Log {
    descriptor: Descriptor,
    /// What it led to when the program chose it.
    chosen: Option<Identity>,
}

impl Log {
    pub const STANDARD_ERROR: Self = Self {
        descriptor: STANDARD_ERROR,
        chosen: None,
    };

    /// The descriptor that the program has just named.
    pub fn chosen(descriptor: c_int) -> Self {
        let descriptor = Descriptor(descriptor);
        let chosen = descriptor.identity();
        Self { descriptor, chosen }
    }

    /// The descriptor, at the end of its file, unless writing to it could destroy something.
    pub(crate) fn for_writing(self) -> Option<c_int> {
        let Self { descriptor, chosen } = self;
        let status = descriptor.status()?;
        let is_chosen = chosen == Some(status.identity);
        // No process inherits a descriptor that closes on `exec`, and `dup2` clears that flag.
        let is_inherited = INHERITED.get() == Some(&status.identity)
            && descriptor.0 == libc::STDERR_FILENO
            && !descriptor.closes_on_exec();
        let is_log = match status.kind {
            libc::S_IFBLK => false,
            libc::S_IFREG => is_chosen || is_log_file(descriptor, &status, is_inherited),
            _ if is_chosen || is_inherited => true,
            _ => !descriptor.closes_on_exec() && is_log_stream(descriptor, &status),
        };
        if is_log && status.kind == libc::S_IFREG {
            descriptor.seek(libc::SEEK_END);
        }
        is_log.then_some(descriptor.0)
    }
}

/// A log is text that grows at its end. Data is binary, locked, read back or written in places.
fn is_log_file(file: Descriptor, status: &Status, is_inherited: bool) -> bool {
    const SAMPLE: usize = 4096;
    let (is_write_only, appends) = (file.is_write_only(), file.appends());
    let is_at_end = appends || file.seek(libc::SEEK_CUR) >= Some(status.size);
    if is_inherited && (is_write_only || is_at_end) {
        return true;
    }
    if file.is_locked() {
        return false;
    }
    if status.size == 0 {
        return true;
    }
    if file.closes_on_exec() && !appends {
        return false;
    }
    // Text may have colours, and the characters from the bell to the carriage return.
    let is_text = |bytes: &[u8]| bytes.iter().all(|byte| matches!(byte, 7..=13 | 27 | 32..));
    let (mut head, mut tail) = ([0; SAMPLE], [0; SAMPLE]);
    let Some(tail) = file.read_at(status.size.saturating_sub(SAMPLE as u64), &mut tail) else {
        return is_write_only && is_at_end;
    };
    // Truncating a log behind its writer's back leaves a hole at its start.
    let is_head =
        |head: &[u8]| is_text(head) || is_write_only && head.first_chunk() == Some(&[0; 64]);
    let signs = [
        is_write_only,
        is_at_end,
        tail.ends_with(b"\n"),
        STANDARD_OUTPUT.identity() == Some(status.identity),
    ];
    is_text(tail)
        && file.read_at(0, &mut head).is_some_and(is_head)
        && signs.iter().filter(|&&sign| sign).count() >= 2
}

fn is_log_stream(stream: Descriptor, status: &Status) -> bool {
    /// How far to look for the descriptor of which this is a copy.
    const DESCRIPTORS: c_int = 256;
    let is_same = |other: Descriptor| other.identity() == Some(status.identity);
    match status.kind {
        libc::S_IFCHR => {
            status.device == KERNEL_LOG || is_terminal(stream.0) && !stream.is_terminal_master()
        }
        // `pipe` numbers the reading end first, so it gives out 2 for writing only with 0 or 1.
        libc::S_IFIFO => {
            let is_reading_end = |other: Descriptor| is_same(other) && !other.is_write_only();
            stream.is_write_only()
                && STANDARD_OUTPUT.status().is_some()
                && ![STANDARD_INPUT, STANDARD_OUTPUT]
                    .into_iter()
                    .any(is_reading_end)
        }
        // A socket has a second number only if the program has copied it on purpose.
        libc::S_IFSOCK => {
            let others = (0..DESCRIPTORS).filter(|&other| other != stream.0);
            stream.has_peer(b"/journal/stdout") || others.map(Descriptor).any(is_same)
        }
        _ => false,
    }
}
