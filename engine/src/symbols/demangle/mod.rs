//! C++ and Rust names as their authors wrote them.
//!
//! A C++ symbol is parsed by the grammar of the Itanium ABI into a [`tree`], which is then printed
//! in the notation of GNU's tools. Both steps are bounded in depth and in work.

mod operators;
mod parse;
mod print;
#[cfg(test)]
mod tests;
mod tree;

use alloc::vec::Vec;
use core::fmt::{self, Write};

/// Longer symbols are left as they are.
const MAX_SYMBOL_LENGTH: usize = 64 << 10;
/// Back-references let a short symbol stand for an exponentially long name.
const MAX_NAME_LENGTH: usize = 1 << 20;

pub fn may_be_mangled(symbol: &[u8]) -> bool {
    matches!(
        symbol,
        [b'_', b'Z' | b'R' | b'G', ..] | [b'_', b'_', b'_', b'Z', ..]
    )
}

/// `None` for a symbol that is not mangled, is malformed or is past a limit. Allocates, and takes
/// up to 512 KiB of stack.
pub fn demangle(symbol: &[u8]) -> Option<Vec<u8>> {
    if symbol.len() > MAX_SYMBOL_LENGTH || !may_be_mangled(symbol) {
        return None;
    }
    rust(symbol).or_else(|| cpp(symbol))
}

fn cpp(symbol: &[u8]) -> Option<Vec<u8>> {
    let (tree, root) = parse::parse(symbol)?;
    print::print(&tree, root, symbol.len())
}

fn rust(symbol: &[u8]) -> Option<Vec<u8>> {
    // The older scheme is C++'s, with a hash as the last part of the path.
    let is_hash = |part: &[u8]| part[19] == b'E' && part.starts_with(b"17h");
    let is_legacy = || symbol.starts_with(b"_ZN") && symbol.windows(20).any(is_hash);
    if !(symbol.starts_with(b"_R") || is_legacy()) {
        return None;
    }
    let name = rustc_demangle::try_demangle(str::from_utf8(symbol).ok()?).ok()?;
    let mut text = Bounded(Vec::with_capacity(symbol.len()));
    write!(text, "{name:#}").ok()?;
    Some(text.0)
}

struct Bounded(Vec<u8>);

impl Write for Bounded {
    fn write_str(&mut self, piece: &str) -> fmt::Result {
        // rustc-demangle stops at a million bytes, and then appends a complaint to the name.
        if self.0.len() + piece.len() > MAX_NAME_LENGTH / 2 {
            return Err(fmt::Error);
        }
        self.0.extend_from_slice(piece.as_bytes());
        Ok(())
    }
}
