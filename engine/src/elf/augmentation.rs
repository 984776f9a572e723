//! Lets gimli read CIEs with aarch64's augmentations `B` and `G`, which it does not know.
//!
//! They say that return addresses are signed with the B key, and that the frame's memory is tagged.
//! Neither has data or changes a rule, so they are left out of the string that gimli sees.

use super::frames::Bytes;
use alloc::borrow::Cow;
use gimli::{Reader, ReaderOffsetId, Result, RunTimeEndian};

/// The only strings in a table of call-frame information are its augmentations.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct CfiReader<'a>(pub Bytes<'a>);

/// The same augmentation without those letters, if the others come in the usual order.
fn without_aarch64_letters(augmentation: &[u8]) -> Option<&'static [u8]> {
    const USUAL: [&[u8]; 8] = [
        b"zPLRS", b"zPRS", b"zLRS", b"zRS", b"zPLS", b"zPS", b"zLS", b"zS",
    ];
    let others = || augmentation.iter().filter(|letter| !b"BG".contains(letter));
    let length = Some(others().count()).filter(|&length| length < augmentation.len())?;
    let mut prefixes = USUAL.iter().filter_map(|usual| usual.get(..length));
    prefixes.find(|prefix| prefix.iter().eq(others()))
}

impl Reader for CfiReader<'_> {
    type Endian = RunTimeEndian;
    type Offset = usize;

    fn read_null_terminated_slice(&mut self) -> Result<Self> {
        let string = self.0.read_null_terminated_slice()?;
        let known = without_aarch64_letters(&string);
        Ok(Self(
            known.map_or(string, |known| Bytes::new(known, self.endian())),
        ))
    }

    #[inline]
    fn endian(&self) -> RunTimeEndian {
        self.0.endian()
    }

    #[inline]
    fn len(&self) -> usize {
        self.0.len()
    }

    #[inline]
    fn empty(&mut self) {
        self.0.empty();
    }

    #[inline]
    fn truncate(&mut self, length: usize) -> Result<()> {
        self.0.truncate(length)
    }

    #[inline]
    fn offset_from(&self, base: &Self) -> usize {
        Reader::offset_from(&self.0, &base.0)
    }

    #[inline]
    fn offset_id(&self) -> ReaderOffsetId {
        self.0.offset_id()
    }

    fn lookup_offset_id(&self, id: ReaderOffsetId) -> Option<usize> {
        self.0.lookup_offset_id(id)
    }

    #[inline]
    fn find(&self, byte: u8) -> Result<usize> {
        Reader::find(&self.0, byte)
    }

    #[inline]
    fn skip(&mut self, length: usize) -> Result<()> {
        self.0.skip(length)
    }

    #[inline]
    fn split(&mut self, length: usize) -> Result<Self> {
        Reader::split(&mut self.0, length).map(Self)
    }

    fn to_slice(&self) -> Result<Cow<'_, [u8]>> {
        self.0.to_slice()
    }

    fn to_string(&self) -> Result<Cow<'_, str>> {
        Reader::to_string(&self.0)
    }

    fn to_string_lossy(&self) -> Result<Cow<'_, str>> {
        Reader::to_string_lossy(&self.0)
    }

    #[inline]
    fn read_slice(&mut self, into: &mut [u8]) -> Result<()> {
        Reader::read_slice(&mut self.0, into)
    }
}

#[cfg(test)]
mod tests {
    use crate::arch::{Arch, aarch64::Aarch64};
    use crate::elf::frames::{Bases, FrameTable};

    #[test]
    fn the_letters_are_passed_over_wherever_assemblers_put_them() {
        for letters in ["zRB", "zRG", "zRBG", "zRBS", "zRSBG", "zRQ"] {
            let mut cie = [
                &[0, 0, 0, 0, 1],
                letters.as_bytes(),
                b"\0\x04\x78\x1e\x01\x1b",
            ]
            .concat();
            cie.splice(..0, (cie.len() as u32).to_le_bytes());
            let table = FrameTable {
                bytes: &cie,
                address: 0,
                is_debug_frame: false,
                bases: &Bases::NONE,
                dialect: Aarch64::DIALECT,
            };
            let read = (table.cie(0).ok())
                .map(|cie| (cie.is_signal_trampoline(), cie.fde_address_encoding()));
            let expected = (letters.contains('S'), Some(gimli::DwEhPe(0x1b)));
            assert_eq!(read, (letters != "zRQ").then_some(expected), "{letters}");
        }
    }
}
