//! A function's name, and its readable form.

use alloc::ffi::CString;
use alloc::vec::Vec;
use core::ffi::CStr;

use super::{demangle, haskell};
use crate::elf::{Fault, Lazy};

/// A symbol at its link-time address.
#[derive(Clone, Copy)]
pub struct Named {
    pub name: &'static Name,
    pub start: u64,
    pub size: u64,
}

/// A copy of a name. It stays valid whatever happens to the file or the module that it is from.
pub struct Name {
    raw: CString,
    /// Whether `raw` is known to be readable as it is.
    is_plain: bool,
    readable: Lazy<CString>,
}

/// Takes no more memory than the text needs.
fn copy(text: &[u8]) -> Result<CString, Fault> {
    CString::new(text).map_err(|_| Fault::Corrupt)
}

impl Name {
    pub fn new(name: &[u8]) -> Result<Self, Fault> {
        if name.is_empty() {
            return Err(Fault::Missing);
        }
        Ok(Self {
            raw: copy(name)?,
            is_plain: !demangle::may_be_mangled(name) && haskell::decode(name).is_none(),
            readable: Lazy::default(),
        })
    }

    /// A name that reads as `qualified`.
    pub fn in_scope(name: &[u8], qualified: &[u8]) -> Result<Self, Fault> {
        let name = Self {
            is_plain: false,
            ..Self::new(name)?
        };
        name.readable.get(|| copy(qualified))?;
        Ok(name)
    }

    #[inline]
    pub fn raw(&self) -> &CStr {
        &self.raw
    }

    /// The demangled name if it has been made, and else the raw one.
    pub fn best_known(&self) -> &CString {
        self.readable.peek().unwrap_or(&self.raw)
    }

    /// The demangled name, or the raw one if there is none.
    #[inline]
    pub fn readable(&self, image_is_haskell: impl FnOnce() -> Result<bool, Fault>) -> &CStr {
        if self.is_plain {
            return &self.raw;
        }
        let readable = self.readable.get(|| {
            let raw = self.raw.to_bytes();
            let text: Vec<u8> = match demangle(raw).ok_or_else(|| haskell::decode(raw)) {
                Ok(text) => text,
                Err(Some(text)) if image_is_haskell()? => text.into(),
                Err(_) => return Err(Fault::Missing),
            };
            copy(&text)
        });
        readable.unwrap_or(&self.raw)
    }

    /// Whether this symbol is for the function that DWARF calls `function`, or a clone of it.
    pub fn is_symbol_of(&self, function: &Self) -> bool {
        let (symbol, function) = (self.raw.to_bytes(), function.raw.to_bytes());
        let before = |text: &'_ [u8], end| text.iter().take_while(|&&byte| byte != end).count();
        if symbol == function || symbol[..before(symbol, b'.')] == *function {
            return true;
        }
        // Without a linkage name, DWARF has only the identifier.
        let identifier = &function[..before(function, b'<')];
        let encoded = [
            alloc::format!("{}", identifier.len()).as_bytes(),
            identifier,
        ]
        .concat();
        symbol.starts_with(b"_Z") && symbol.windows(encoded.len()).any(|part| part == encoded)
    }
}
