//! `.eh_frame` and `.debug_frame` as one kind of table, read through gimli.

use super::augmentation::CfiReader;
use crate::arch::Dialect;
use gimli::{BaseAddresses, DebugFrame, EhFrame, Reader, RunTimeEndian, UnwindSection};

pub type Bytes<'a> = gimli::EndianSlice<'a, RunTimeEndian>;
pub type Cie<'a> = gimli::CommonInformationEntry<CfiReader<'a>>;
pub type Fde<'a> = gimli::FrameDescriptionEntry<CfiReader<'a>>;
pub type Instructions<'a> = gimli::CallFrameInstructionIter<'a, CfiReader<'a>>;

#[derive(Clone, Copy)]
pub struct FrameTable<'a> {
    pub bytes: &'a [u8],
    /// Where the bytes belong, which their relative pointers count from.
    pub address: u64,
    pub is_debug_frame: bool,
    pub bases: &'a Bases,
    pub dialect: &'static Dialect,
}

/// What text-relative and data-relative pointers count from. Only registered tables have these.
#[derive(Clone, Copy, Default)]
pub struct Bases {
    pub text: u64,
    pub data: u64,
}

impl Bases {
    pub const NONE: Self = Self { text: 0, data: 0 };
}

pub fn bytes_of<'a>(bytes: &'a [u8], dialect: &Dialect) -> Bytes<'a> {
    Bytes::new(
        bytes,
        if dialect.is_big_endian {
            RunTimeEndian::Big
        } else {
            RunTimeEndian::Little
        },
    )
}

/// Evaluates `$body` with gimli's view of a table, whose type depends on the table's kind.
macro_rules! with_section {
    ($table:expr, |$section:ident, $bases:ident| $body:expr) => {{
        let dialect = $table.dialect;
        let bytes = CfiReader(bytes_of($table.bytes, dialect));
        let $bases = &BaseAddresses::default().set_eh_frame($table.address)
            .set_text($table.bases.text)
            .set_got($table.bases.data);
        if $table.is_debug_frame {
            with_section!(DebugFrame::from(bytes) => $section, dialect, $body)
        } else {
            with_section!(EhFrame::from(bytes) => $section, dialect, $body)
        }
    }};
    ($new:expr => $section:ident, $dialect:ident, $body:expr) => {{
        let mut $section = $new;
        $section.set_address_size($dialect.word);
        $section.set_vendor($dialect.vendor);
        $body
    }};
}

impl<'a> FrameTable<'a> {
    #[inline(never)]
    pub fn cie(&self, offset: usize) -> gimli::Result<Cie<'a>> {
        with_section!(self, |section, bases| section
            .cie_from_offset(bases, offset.into()))
    }

    pub fn fde(&self, offset: usize) -> Option<Fde<'a>> {
        self.fde_with(offset, |offset| self.cie(offset)).ok()
    }

    /// The FDE at `offset`, whose CIE comes from `cie_at`.
    #[inline(never)]
    pub fn fde_with(
        &self,
        offset: usize,
        cie_at: impl Fn(usize) -> gimli::Result<Cie<'a>>,
    ) -> gimli::Result<Fde<'a>> {
        // gimli would ask for the CIE from within, with both parsers on the caller's stack at once.
        let cie = cie_at(self.cie_offset(offset)?)?;
        self.fde_under(offset, &cie)
    }

    #[inline(never)]
    fn cie_offset(&self, fde: usize) -> gimli::Result<usize> {
        with_section!(self, |section, bases| section
            .partial_fde_from_offset(bases, fde.into())
            .map(|fde| fde.cie_offset().0))
    }

    #[inline(never)]
    fn fde_under(&self, offset: usize, cie: &Cie<'a>) -> gimli::Result<Fde<'a>> {
        with_section!(self, |section, bases| section.fde_from_offset(
            bases,
            offset.into(),
            |_, _, _| Ok(cie.clone())
        ))
    }

    /// Visits the offset of each FDE, up to the table's end or the first damaged length. gimli's
    /// iterator would also end at a CIE that it does not understand.
    pub fn each_fde(&self, mut visit: impl FnMut(usize)) {
        let cie_mark = if self.is_debug_frame { u32::MAX } else { 0 };
        let mut rest = bytes_of(self.bytes, self.dialect);
        while let offset = self.bytes.len() - rest.len()
            && let Ok((length, _)) = rest.read_initial_length()
            && (length > 0 || self.is_debug_frame)
            && let Ok(mut record) = rest.split(length)
        {
            if record.read_u32().is_ok_and(|mark| mark != cie_mark) {
                visit(offset);
            }
        }
    }

    pub fn with_cie_instructions<R>(
        &self,
        cie: &Cie<'a>,
        run: impl FnOnce(Instructions) -> R,
    ) -> R {
        with_section!(
            self,
            |section, bases| run(cie.instructions(&section, bases))
        )
    }

    pub fn with_fde_instructions<R>(
        &self,
        fde: &Fde<'a>,
        run: impl FnOnce(Instructions) -> R,
    ) -> R {
        with_section!(
            self,
            |section, bases| run(fde.instructions(&section, bases))
        )
    }
}
