//! The search table of an `.eh_frame_hdr`, read a word at a time from a space.

use crate::arch::{Arch, Host};
use crate::space::{Space, read_number};
use gimli::constants::{self as dw, DwEhPe};

const ENTRY_BYTES: u64 = 8;

/// Pairs of signed 32-bit offsets, of a function and of its FDE, in the order of the functions.
pub struct SortedTable {
    pub address: u64,
    pub size: u64,
    pub code_base: u64,
    pub fde_base: u64,
}

pub enum HeaderFault {
    Unreadable,
    Version,
    Encoding,
}

impl SortedTable {
    /// The table of the `.eh_frame_hdr` at `header`.
    pub fn of_header(space: &mut dyn Space, header: u64) -> Result<Self, HeaderFault> {
        let mut start = [0; 4];
        if !space.read(header, &mut start) {
            return Err(HeaderFault::Unreadable);
        }
        let [1, pointer, count, entries] = start else {
            return Err(HeaderFault::Version);
        };
        if DwEhPe(entries) != dw::DW_EH_PE_datarel | dw::DW_EH_PE_sdata4 {
            return Err(HeaderFault::Encoding);
        }
        let size_of = |encoding| match DwEhPe(encoding).format() {
            dw::DW_EH_PE_absptr => Ok(Host::WORD),
            dw::DW_EH_PE_udata4 | dw::DW_EH_PE_sdata4 => Ok(4),
            dw::DW_EH_PE_udata8 | dw::DW_EH_PE_sdata8 => Ok(8),
            _ => Err(HeaderFault::Encoding),
        };
        let (count_address, count_size) = (
            header.wrapping_add(4 + u64::from(size_of(pointer)?)),
            size_of(count)?,
        );
        let count =
            read_number::<Host>(space, count_address, count_size).ok_or(HeaderFault::Unreadable)?;
        Ok(Self {
            address: count_address.wrapping_add(count_size.into()),
            size: count.saturating_mul(ENTRY_BYTES),
            code_base: header,
            fde_base: header,
        })
    }

    /// The first or second offset of an entry, added to its base.
    fn field(&self, space: &mut dyn Space, index: u64, place: u64, base: u64) -> Option<u64> {
        let offset = read_number::<Host>(
            space,
            self.address.wrapping_add(index * ENTRY_BYTES + place),
            4,
        )?;
        Some(Host::wrap(base.wrapping_add(offset as i32 as u64)))
    }

    fn fde(&self, space: &mut dyn Space, index: u64) -> Option<u64> {
        self.field(space, index, 4, self.fde_base)
    }

    /// The FDE of the last function that starts at or before `address`.
    pub fn search(&self, space: &mut dyn Space, address: u64) -> Option<u64> {
        let (mut low, mut high) = (0, self.size / ENTRY_BYTES);
        while low < high {
            let middle = low.midpoint(high);
            if self.field(space, middle, 0, self.code_base)? <= address {
                low = middle + 1;
            } else {
                high = middle;
            }
        }
        self.fde(space, low.checked_sub(1)?)
    }

    /// The address of each FDE, as far as the table can be read.
    pub fn fdes(&self, space: &mut dyn Space) -> impl Iterator<Item = u64> {
        (0..self.size / ENTRY_BYTES).map_while(|index| self.fde(space, index))
    }
}
