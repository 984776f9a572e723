//! A function's name, and its readable form.

use alloc::ffi::CString;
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
    readable: Lazy<CString>,
}

impl Name {
    pub fn new(name: &[u8]) -> Result<Self, Fault> {
        let raw = CString::new(name)
            .ok()
            .filter(|raw| !raw.is_empty())
            .ok_or(Fault::Missing)?;
        Ok(Self {
            raw,
            readable: Lazy::default(),
        })
    }

    #[inline]
    pub fn raw(&self) -> &CStr {
        &self.raw
    }

    /// The demangled name, or the raw one if there is none.
    #[inline]
    pub fn readable(&self, image_is_haskell: impl FnOnce() -> Result<bool, Fault>) -> &CStr {
        let readable = self.readable.get(|| {
            let raw = self.raw.to_bytes();
            let text = match demangle(raw).ok_or_else(|| haskell::decode(raw)) {
                Ok(text) => text,
                Err(Some(text)) if image_is_haskell()? => text.into(),
                Err(_) => return Err(Fault::Missing),
            };
            CString::new(text).map_err(|_| Fault::Corrupt)
        });
        readable.unwrap_or(&self.raw)
    }
}
