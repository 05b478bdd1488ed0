//! Runs of bits within a dword.

use core::fmt;

use super::EncodeError;

/// The values of a field that AMD has named.
pub type Names = &'static [(u32, &'static str)];

/// A named run of bits in one dword of a packet or register.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Field {
    name: &'static str,
    shift: u8,
    width: u8,
    values: Names,
    gfx12: Option<&'static Self>,
}

impl Field {
    /// For generated code, where a bad range fails the build.
    #[doc(hidden)]
    pub const fn new(name: &'static str, shift: u8, width: u8, values: Names) -> Self {
        assert!(width > 0 && shift + width <= 32);
        Self { name, shift, width, values, gfx12: None }
    }

    /// For generated code: what the same bits mean on GFX12.
    #[doc(hidden)]
    pub const fn or_on_gfx12(self, field: &'static Self) -> Self {
        Self { gfx12: Some(field), ..self }
    }

    pub(super) fn on_gfx12(&self) -> &Self {
        self.gfx12.unwrap_or(self)
    }

    /// AMD's name, in lower case.
    pub const fn name(&self) -> &'static str {
        self.name
    }

    /// The position of the lowest bit.
    #[inline]
    pub const fn low_bit(&self) -> u32 {
        self.shift as u32
    }

    /// The number of bits.
    #[inline]
    pub const fn width(&self) -> u32 {
        self.width as u32
    }

    /// The largest value.
    #[inline]
    pub const fn max(&self) -> u32 {
        u32::MAX >> (32 - self.width)
    }

    /// The field's bits, in place.
    #[inline]
    pub const fn mask(&self) -> u32 {
        self.max() << self.shift
    }

    /// For the low dword of an address, whose lowest bits are left out: the alignment it demands.
    #[inline]
    pub const fn alignment(&self) -> u32 {
        1 << self.shift
    }

    /// The field's value in `dword`.
    #[inline]
    pub const fn get(&self, dword: u32) -> u32 {
        dword >> self.shift & self.max()
    }

    /// `dword` with this field set to `value`.
    #[inline]
    pub const fn put(&self, dword: u32, value: u64) -> Result<u32, EncodeError> {
        if value > self.max() as u64 {
            return Err(EncodeError::TooWide { field: self.name, value, bits: self.width });
        }
        Ok(dword & !self.mask() | (value as u32) << self.shift)
    }

    /// AMD's name for one of the field's values.
    pub fn value_name(&self, value: u32) -> Option<&'static str> {
        self.values.iter().find(|(named, _)| *named == value).map(|(_, name)| *name)
    }

    /// For generated code: prints a value by name, if it has one.
    #[doc(hidden)]
    pub fn fmt_value(names: Names, value: u32, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match names.iter().find(|(named, _)| *named == value) {
            Some((_, name)) => f.write_str(name),
            None => write!(f, "{value}"),
        }
    }
}

/// A generated dword that is made of fields.
pub trait Dword: Copy + From<u32> + Into<u32> {
    /// The fields, lowest first.
    const FIELDS: &'static [Field];

    /// The bits that are set, yet belong to no field.
    fn reserved_bits(self) -> u32 {
        Self::FIELDS.iter().fold(self.into(), |bits, field| bits & !field.mask())
    }
}
