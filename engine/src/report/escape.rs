//! Names and paths, which may hold any bytes, as text that is safe to show.

use core::fmt::{self, Display, Write};

/// Shows control characters, those that reorder text, and invalid UTF-8 as `\xNN` for each byte.
pub struct Printable<'a>(pub &'a [u8]);

impl Display for Printable<'_> {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        let escape = |out: &mut fmt::Formatter, bytes: &[u8]| {
            bytes
                .iter()
                .try_for_each(|byte| write!(out, "\\x{byte:02x}"))
        };
        for chunk in self.0.utf8_chunks() {
            for character in chunk.valid().chars() {
                if is_unsafe(character) {
                    escape(out, character.encode_utf8(&mut [0; 4]).as_bytes())?;
                } else {
                    out.write_char(character)?;
                }
            }
            escape(out, chunk.invalid())?;
        }
        Ok(())
    }
}

/// Whether a terminal or an editor would act on the character instead of showing it.
pub(super) fn is_unsafe(character: char) -> bool {
    character.is_control() || matches!(character, '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}')
}
