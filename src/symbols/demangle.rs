//! C++ and Rust names as their authors wrote them.

use alloc::string::String;
use core::fmt::{self, Write};

/// Longer names, mangled or demangled, are left as they are.
const MAX_LENGTH: usize = 64 << 10;
/// Levels of the C++ grammar. Parsing takes up to 4.5 KiB of the 1 MiB side stack for each, and
/// printing, which goes deeper through back-references, under 1 KiB.
const MAX_PARSING_DEPTH: u32 = 128;
const MAX_PRINTING_DEPTH: u32 = 384;

/// `None` for a name that is not mangled, is malformed or is past a limit. Allocates.
pub fn demangle(name: &[u8]) -> Option<String> {
    if name.len() > MAX_LENGTH {
        return None;
    }
    rust(name).or_else(|| cpp(name))
}

fn rust(name: &[u8]) -> Option<String> {
    let name = str::from_utf8(name).ok()?;
    // The older scheme is C++'s, with a hash as the last part of the path.
    if !(name.starts_with("_R") || name.starts_with("_ZN") && name.contains("17h")) {
        return None;
    }
    let mut text = Bounded::default();
    write!(text, "{:#}", rustc_demangle::try_demangle(name).ok()?).ok()?;
    Some(text.0)
}

fn cpp(name: &[u8]) -> Option<String> {
    // Without this, a C function named `f` would be read as the type `float`.
    if !name.starts_with(b"_Z") {
        return None;
    }
    let parsing = cpp_demangle::ParseOptions::default().recursion_limit(MAX_PARSING_DEPTH);
    let printing = cpp_demangle::DemangleOptions::new().recursion_limit(MAX_PRINTING_DEPTH);
    let mut text = Bounded::default();
    let symbol = cpp_demangle::Symbol::new_with_options(name, &parsing).ok()?;
    symbol.structured_demangle(&mut text, &printing).ok()?;
    Some(text.0)
}

/// Back-references let a short name stand for an exponentially long one.
#[derive(Default)]
struct Bounded(String);

impl Write for Bounded {
    fn write_str(&mut self, piece: &str) -> fmt::Result {
        if self.0.len() + piece.len() > MAX_LENGTH {
            return Err(fmt::Error);
        }
        self.0.write_str(piece)
    }
}
