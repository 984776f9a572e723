//! What users ask for through the environment. Everything here allocates.

use super::escape::Printable;
use super::output::complain;
use super::{Log, Style, signals};
use crate::sys::environment::variable;
use crate::sys::output::working_directory;
use alloc::vec::Vec;
use core::ffi::c_int;

/// The forms in which a trace can be written.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Format {
    /// For people: numbered and aligned, with recursion folded.
    #[default]
    Text,
    /// One object on one line, which can be named again later.
    Json,
    /// Valgrind's `at` and `by` lines.
    Valgrind,
    /// Valgrind's `stack` and `frame` elements.
    Xml,
}

/// How signals are reported.
pub struct Settings {
    pub style: Style,
    pub has_all_threads: bool,
    pub destination: Destination,
}

pub enum Destination {
    Descriptor(Log),
    /// A file to append to. In its path, `%p` stands for the process id and `%%` for `%`.
    File(Vec<u8>),
}

impl Destination {
    /// A relative path counts from the present working directory, wherever the program goes later.
    pub fn file(pattern: &[u8]) -> Self {
        let mut buffer = [0; libc::PATH_MAX as usize];
        let mut path = Vec::new();
        if let Some(folder) = working_directory(&mut buffer).filter(|_| !pattern.starts_with(b"/"))
        {
            for &byte in folder.iter().chain(b"/") {
                path.extend(core::iter::repeat_n(byte, 1 + usize::from(byte == b'%')));
            }
        }
        path.extend(pattern);
        Self::File(path)
    }
}

impl Settings {
    /// Reads every variable, and acts on none.
    pub fn read_all() -> (Self, Vec<c_int>) {
        (Self::from_environment(), chosen_signals())
    }

    pub(super) fn from_environment() -> Self {
        let formats = [
            ("text", Format::Text),
            ("json", Format::Json),
            ("valgrind", Format::Valgrind),
            ("xml", Format::Xml),
        ];
        let path = variable("OUTWARDS_OUTPUT").unwrap_or_default();
        Self {
            style: Style {
                format: choice("OUTWARDS_FORMAT", &formats),
                keeps_start_up: choice("OUTWARDS_FRAMES", &[("main", false), ("all", true)]),
            },
            has_all_threads: choice("OUTWARDS_THREADS", &[("one", false), ("all", true)]),
            destination: match path.trim_ascii() {
                b"" => Destination::Descriptor(Log::STANDARD_ERROR),
                path => Destination::file(path),
            },
        }
    }
}

/// The meaning of a variable's word. The first of `words` is the default.
pub(super) fn choice<T: Copy>(name: &str, words: &[(&str, T)]) -> T {
    let value = variable(name).unwrap_or_default();
    let value = value.trim_ascii();
    let found = words
        .iter()
        .find(|(word, _)| word.as_bytes().eq_ignore_ascii_case(value));
    if found.is_none() && !value.is_empty() {
        let known = words
            .iter()
            .map(|(word, _)| *word)
            .collect::<Vec<_>>()
            .join(", ");
        complain(format_args!(
            "{name}: ignoring \"{}\", which is not one of {known}",
            Printable(value)
        ));
    }
    found.unwrap_or(&words[0]).1
}

pub(super) const SIGNALS: &str = "OUTWARDS_SIGNALS";

pub(super) fn chosen_signals() -> Vec<c_int> {
    const ON: [&str; 8] = [
        "fatal", "on", "yes", "y", "true", "enable", "enabled", "all",
    ];
    const OFF: [&str; 8] = [
        "none", "off", "no", "n", "false", "disable", "disabled", "0",
    ];
    let is_among = |word: &[u8], words: &[&str]| {
        (words.iter()).any(|known| known.as_bytes().eq_ignore_ascii_case(word))
    };
    let value = variable(SIGNALS).unwrap_or_default();
    let mut chosen = Vec::new();
    let words = value.split(|&byte| byte == b',' || byte.is_ascii_whitespace());
    for word in words.filter(|word| !word.is_empty() && !is_among(word, &OFF)) {
        // Among other signals, 1 is the number of SIGHUP.
        if is_among(word, &ON) || value.trim_ascii() == b"1" {
            chosen.extend(signals::FATAL);
        } else if let Some(number) = signals::parse(word) {
            chosen.push(number);
        } else {
            complain(format_args!(
                "{SIGNALS}: ignoring \"{}\", which is neither fatal nor a signal that can be reported",
                Printable(word)
            ));
        }
    }
    chosen
}
