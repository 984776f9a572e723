//! `.eh_frame` and `.debug_frame` as one kind of table, read through gimli.

use crate::arch::Arch;
use gimli::{BaseAddresses, CieOrFde, DebugFrame, EhFrame, RunTimeEndian, UnwindSection};

pub type Bytes<'a> = gimli::EndianSlice<'a, RunTimeEndian>;
pub type Cie<'a> = gimli::CommonInformationEntry<Bytes<'a>>;
pub type Fde<'a> = gimli::FrameDescriptionEntry<Bytes<'a>>;
pub type Instructions<'a> = gimli::CallFrameInstructionIter<'a, Bytes<'a>>;

#[derive(Clone, Copy)]
pub struct FrameTable<'a> {
    pub bytes: &'a [u8],
    /// Where the bytes belong, which their relative pointers count from.
    pub address: u64,
    pub is_debug_frame: bool,
    pub bases: &'a Bases,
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

pub fn bytes_of<A: Arch>(bytes: &[u8]) -> Bytes<'_> {
    Bytes::new(
        bytes,
        if A::BIG_ENDIAN {
            RunTimeEndian::Big
        } else {
            RunTimeEndian::Little
        },
    )
}

/// Evaluates `$body` with gimli's view of a table, whose type depends on the table's kind.
macro_rules! with_section {
    ($table:expr, |$section:ident, $bases:ident| $body:expr) => {{
        let bytes = bytes_of::<A>($table.bytes);
        let $bases = &BaseAddresses::default().set_eh_frame($table.address)
            .set_text($table.bases.text)
            .set_got($table.bases.data);
        if $table.is_debug_frame {
            with_section!(DebugFrame::from(bytes) => $section, $body)
        } else {
            with_section!(EhFrame::from(bytes) => $section, $body)
        }
    }};
    ($new:expr => $section:ident, $body:expr) => {{
        let mut $section = $new;
        $section.set_address_size(A::WORD);
        $section.set_vendor(A::DWARF_VENDOR);
        $body
    }};
}

impl<'a> FrameTable<'a> {
    pub fn cie<A: Arch>(&self, offset: usize) -> gimli::Result<Cie<'a>> {
        with_section!(self, |section, bases| section
            .cie_from_offset(bases, offset.into()))
    }

    pub fn fde<A: Arch>(&self, offset: usize) -> Option<Fde<'a>> {
        self.fde_with::<A>(offset, |offset| self.cie::<A>(offset))
            .ok()
    }

    /// The FDE at `offset`, whose CIE comes from `cie_at`.
    #[inline(never)]
    pub fn fde_with<A: Arch>(
        &self,
        offset: usize,
        cie_at: impl Fn(usize) -> gimli::Result<Cie<'a>>,
    ) -> gimli::Result<Fde<'a>> {
        with_section!(self, |section, bases| section.fde_from_offset(
            bases,
            offset.into(),
            |_, _, at| cie_at(at.0)
        ))
    }

    /// Visits the offset of each FDE, up to the table's end or the first damaged length.
    pub fn each_fde<A: Arch>(&self, mut visit: impl FnMut(usize)) {
        with_section!(self, |section, bases| {
            let mut entries = section.entries(bases);
            while let Ok(Some(entry)) = entries.next() {
                if let CieOrFde::Fde(fde) = entry {
                    visit(fde.offset());
                }
            }
        })
    }

    pub fn with_cie_instructions<A: Arch, R>(
        &self,
        cie: &Cie<'a>,
        run: impl FnOnce(Instructions) -> R,
    ) -> R {
        with_section!(
            self,
            |section, bases| run(cie.instructions(&section, bases))
        )
    }

    pub fn with_fde_instructions<A: Arch, R>(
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
