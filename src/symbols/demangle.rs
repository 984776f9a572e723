//! C++ and Rust names as their authors wrote them.

use alloc::string::String;
use core::fmt::{self, Write};

/// Longer names, mangled or demangled, are left as they are.
const MAX_LENGTH: usize = 64 << 10;
/// Levels of the C++ grammar. Parsing takes up to 4.5 KiB of the 1 MiB side stack for each, and
/// printing, which goes deeper through back-references, under 1 KiB.
const MAX_PARSING_DEPTH: u32 = 128;
const MAX_PRINTING_DEPTH: u32 = 384;
/// Each of the [`ambiguities`] doubles the parser's work. Real names have one at most.
const MAX_AMBIGUITIES: usize = 6;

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
    if !name.starts_with(b"_Z") || ambiguities(name) > MAX_AMBIGUITIES {
        return None;
    }
    let parsing = cpp_demangle::ParseOptions::default().recursion_limit(MAX_PARSING_DEPTH);
    let printing = cpp_demangle::DemangleOptions::new().recursion_limit(MAX_PRINTING_DEPTH);
    let mut text = Bounded::default();
    let symbol = cpp_demangle::Symbol::new_with_options(name, &parsing).ok()?;
    symbol.structured_demangle(&mut text, &printing).ok()?;
    Some(text.0)
}

/// Counts what may be a template parameter with arguments (`T_I`, `T0_I`) after a conversion
/// operator (`cv`). Only a trial parse tells whether the arguments are the operator's.
fn ambiguities(name: &[u8]) -> usize {
    let operator = name.windows(2).position(|pair| pair == b"cv");
    let after = name.split_at(operator.unwrap_or(name.len())).1;
    let has_arguments = |parameter: &&[u8]| {
        let number = parameter
            .iter()
            .take_while(|byte| byte.is_ascii_digit())
            .count();
        parameter.split_at(number).1.starts_with(b"_I")
    };
    after
        .split(|&byte| byte == b'T')
        .filter(has_arguments)
        .count()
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
