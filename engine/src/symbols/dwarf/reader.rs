//! Numbers and attribute values, read from the bytes of a section.

use gimli::constants as dw;
use gimli::{DwForm, Encoding, Format, RunTimeEndian};

use crate::elf::Fault;

/// The value of an attribute, as far as naming cares.
#[derive(Clone, Copy, Default, PartialEq)]
pub enum Value {
    #[default]
    Absent,
    /// A constant, or an offset into another section.
    Number(u64),
    Address(u64),
    AddressIndex(u64),
    RangeListIndex(u64),
    /// From the start of the unit.
    UnitReference(u64),
    SectionReference(u64),
    SupplementReference(u64),
    /// Where the string starts in the reader's bytes.
    InlineString(u64),
    String(u64),
    LineString(u64),
    SupplementString(u64),
    StringIndex(u64),
    Other,
}

impl Value {
    #[inline]
    pub fn number(self) -> Option<u64> {
        match self {
            Self::Number(number) => Some(number),
            _ => None,
        }
    }
}

/// The size of a form's values, if they all have one.
#[inline]
pub fn fixed_size(form: DwForm, encoding: Encoding) -> Option<u8> {
    Some(match form {
        dw::DW_FORM_flag_present | dw::DW_FORM_implicit_const => 0,
        dw::DW_FORM_data1
        | dw::DW_FORM_ref1
        | dw::DW_FORM_flag
        | dw::DW_FORM_strx1
        | dw::DW_FORM_addrx1 => 1,
        dw::DW_FORM_data2 | dw::DW_FORM_ref2 | dw::DW_FORM_strx2 | dw::DW_FORM_addrx2 => 2,
        dw::DW_FORM_strx3 | dw::DW_FORM_addrx3 => 3,
        dw::DW_FORM_data4
        | dw::DW_FORM_ref4
        | dw::DW_FORM_strx4
        | dw::DW_FORM_addrx4
        | dw::DW_FORM_ref_sup4 => 4,
        dw::DW_FORM_data8 | dw::DW_FORM_ref8 | dw::DW_FORM_ref_sig8 | dw::DW_FORM_ref_sup8 => 8,
        dw::DW_FORM_data16 => 16,
        dw::DW_FORM_addr => encoding.address_size,
        dw::DW_FORM_ref_addr if encoding.version == 2 => encoding.address_size,
        dw::DW_FORM_ref_addr
        | dw::DW_FORM_sec_offset
        | dw::DW_FORM_strp
        | dw::DW_FORM_line_strp
        | dw::DW_FORM_strp_sup
        | dw::DW_FORM_GNU_ref_alt
        | dw::DW_FORM_GNU_strp_alt => encoding.format.word_size(),
        _ => return None,
    })
}

#[derive(Clone, Copy)]
pub struct Reader<'a> {
    bytes: &'a [u8],
    /// May lie past the end, where every read fails.
    pub offset: usize,
    endian: RunTimeEndian,
}

impl<'a> Reader<'a> {
    #[inline]
    pub fn new(bytes: &'a [u8], offset: usize, endian: RunTimeEndian) -> Self {
        Self {
            bytes,
            offset,
            endian,
        }
    }

    #[inline]
    pub fn is_at_end(&self) -> bool {
        self.offset >= self.bytes.len()
    }

    #[inline]
    pub fn skip(&mut self, length: u64) {
        self.offset = (self.offset).saturating_add(length.try_into().unwrap_or(usize::MAX));
    }

    #[inline]
    fn rest(&self) -> &'a [u8] {
        self.bytes.get(self.offset..).unwrap_or_default()
    }

    #[inline]
    pub fn byte(&mut self) -> Result<u8, Fault> {
        let byte = *self.bytes.get(self.offset).ok_or(Fault::Corrupt)?;
        self.offset += 1;
        Ok(byte)
    }

    /// A number of `size` bytes. Of a longer one than eight, the value is not known.
    #[inline]
    pub fn sized(&mut self, size: u8) -> Result<u64, Fault> {
        let size = usize::from(size);
        let value = match self.rest().first_chunk() {
            Some(word) if size < 8 && self.endian == RunTimeEndian::Little => {
                u64::from_le_bytes(*word) & !(u64::MAX << (8 * size))
            }
            Some(word) if size == 8 && self.endian == RunTimeEndian::Little => {
                u64::from_le_bytes(*word)
            }
            _ => self.sized_bytewise(size)?,
        };
        self.offset += size;
        Ok(value)
    }

    #[inline(never)]
    fn sized_bytewise(self, size: usize) -> Result<u64, Fault> {
        let bytes = self.bytes.get(self.offset..).and_then(|it| it.get(..size));
        let bytes = bytes.ok_or(Fault::Corrupt)?.iter();
        let push = |value: u64, &byte| value << 8 | u64::from(byte);
        Ok(match self.endian {
            RunTimeEndian::Little => bytes.rfold(0, push),
            RunTimeEndian::Big => bytes.fold(0, push),
        })
    }

    /// Returns the number and how many bits it was given in.
    #[inline]
    fn leb128(&mut self) -> Result<(u64, u32), Fault> {
        let mut byte = self.byte()?;
        let (mut value, mut bits) = (u64::from(byte & 0x7f), 7u32);
        while byte >= 0x80 {
            byte = self.byte()?;
            value |= u64::from(byte & 0x7f).unbounded_shl(bits);
            bits = bits.saturating_add(7);
        }
        Ok((value, bits))
    }

    #[inline]
    pub fn unsigned(&mut self) -> Result<u64, Fault> {
        Ok(self.leb128()?.0)
    }

    #[inline]
    pub fn signed(&mut self) -> Result<i64, Fault> {
        let (value, bits) = self.leb128()?;
        let unused = 64u32.saturating_sub(bits);
        Ok((value << unused).cast_signed() >> unused)
    }

    pub fn string(&mut self) -> Result<&'a [u8], Fault> {
        let string = core::ffi::CStr::from_bytes_until_nul(self.rest());
        let string = string.map_err(|_| Fault::Corrupt)?.to_bytes();
        self.offset += string.len() + 1;
        Ok(string)
    }

    /// The size of the unit or line program that starts here, with the length's own bytes.
    pub fn initial_length(&mut self) -> Result<(usize, Format), Fault> {
        let (length, format) = match self.sized(4)? {
            0xffff_ffff => (self.sized(8)?, Format::Dwarf64),
            length => (length, Format::Dwarf32),
        };
        let size = length.saturating_add(format.initial_length_size().into());
        Ok((size.try_into().map_err(|_| Fault::Corrupt)?, format))
    }

    /// The form must not be `DW_FORM_implicit_const`, whose value lies in the abbreviation.
    #[inline]
    pub fn value(&mut self, mut form: DwForm, encoding: Encoding) -> Result<Value, Fault> {
        while form == dw::DW_FORM_indirect {
            form = DwForm(self.unsigned()? as u16);
        }
        let number = match (fixed_size(form, encoding), form) {
            (Some(size), _) => self.sized(size)?,
            (_, dw::DW_FORM_sdata) => self.signed()?.cast_unsigned(),
            (_, dw::DW_FORM_block1) => self.sized(1)?,
            (_, dw::DW_FORM_block2) => self.sized(2)?,
            (_, dw::DW_FORM_block4) => self.sized(4)?,
            (_, dw::DW_FORM_string) => {
                let start = self.offset as u64;
                return self.string().map(|_| Value::InlineString(start));
            }
            _ => self.unsigned()?,
        };
        Ok(match form {
            dw::DW_FORM_data1
            | dw::DW_FORM_data2
            | dw::DW_FORM_data4
            | dw::DW_FORM_data8
            | dw::DW_FORM_udata
            | dw::DW_FORM_sdata
            | dw::DW_FORM_sec_offset => Value::Number(number),
            dw::DW_FORM_addr => Value::Address(number),
            dw::DW_FORM_addrx
            | dw::DW_FORM_addrx1
            | dw::DW_FORM_addrx2
            | dw::DW_FORM_addrx3
            | dw::DW_FORM_addrx4
            | dw::DW_FORM_GNU_addr_index => Value::AddressIndex(number),
            dw::DW_FORM_rnglistx => Value::RangeListIndex(number),
            dw::DW_FORM_ref1
            | dw::DW_FORM_ref2
            | dw::DW_FORM_ref4
            | dw::DW_FORM_ref8
            | dw::DW_FORM_ref_udata => Value::UnitReference(number),
            dw::DW_FORM_ref_addr => Value::SectionReference(number),
            dw::DW_FORM_ref_sup4 | dw::DW_FORM_ref_sup8 | dw::DW_FORM_GNU_ref_alt => {
                Value::SupplementReference(number)
            }
            dw::DW_FORM_strp => Value::String(number),
            dw::DW_FORM_line_strp => Value::LineString(number),
            dw::DW_FORM_strp_sup | dw::DW_FORM_GNU_strp_alt => Value::SupplementString(number),
            dw::DW_FORM_strx
            | dw::DW_FORM_strx1
            | dw::DW_FORM_strx2
            | dw::DW_FORM_strx3
            | dw::DW_FORM_strx4
            | dw::DW_FORM_GNU_str_index => Value::StringIndex(number),
            dw::DW_FORM_block1
            | dw::DW_FORM_block2
            | dw::DW_FORM_block4
            | dw::DW_FORM_block
            | dw::DW_FORM_exprloc => {
                self.skip(number);
                Value::Other
            }
            dw::DW_FORM_flag
            | dw::DW_FORM_flag_present
            | dw::DW_FORM_data16
            | dw::DW_FORM_ref_sig8
            | dw::DW_FORM_loclistx => Value::Other,
            _ => return Err(Fault::Corrupt),
        })
    }
}
