//! One register, and its fields.

use core::fmt;

use crate::Block;
use crate::packed::{FieldEntry, RegisterEntry, compare};

/// A register of one target. It displays as AMD's header spells it, with its prefix.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Register {
    pub(crate) entry: RegisterEntry,
    pub(crate) base: Option<u32>,
}

impl Register {
    /// The block that it belongs to.
    pub const fn block(self) -> Block {
        self.entry.block()
    }

    /// The name without its prefix, such as `GRBM_STATUS`.
    pub const fn name(self) -> &'static str {
        self.entry.name()
    }

    /// What the header puts before the name: `mm`, `reg`, or `ix` for an indirect register.
    pub const fn prefix(self) -> &'static str {
        self.entry.prefix()
    }

    /// The header that defines it, in Linux's `drivers/gpu/drm/amd/include/asic_reg`.
    pub const fn header(self) -> &'static str {
        self.entry.header()
    }

    /// Dwords from its segment's base; for an indirect register, the index that selects it.
    pub const fn offset(self) -> u32 {
        self.entry.offset()
    }

    /// Its segment (`_BASE_IDX`); `None` for an indirect register, which is reached through
    /// another one and has no address.
    pub const fn segment(self) -> Option<usize> {
        self.entry.segment()
    }

    /// The segment's base plus the offset, as packets count. `None` for an indirect register, and
    /// where the map lacks the [base](crate::RegisterMap::with_block_bases).
    pub const fn dword_address(self) -> Option<u64> {
        match self.base {
            Some(base) => Some(base as u64 + self.offset() as u64),
            None => None,
        }
    }

    /// Bytes into the GPU's register space; `None` if it has no dword address.
    pub fn byte_address(self) -> Option<u64> {
        self.dword_address().map(|dwords| dwords * 4)
    }

    /// Its fields, lowest first. The headers give some registers none.
    pub fn fields(self) -> impl ExactSizeIterator<Item = Field> + DoubleEndedIterator + Clone {
        (0..self.entry.field_count()).map(move |at| Field(self.entry.field(at)))
    }

    /// The field with this name, in any case.
    pub const fn field(self, name: &str) -> Option<Field> {
        let mut at = 0;
        while at < self.entry.field_count() {
            let field = self.entry.field(at);
            if compare(field.name, name).is_eq() {
                return Some(Field(field));
            }
            at += 1;
        }
        None
    }

    /// 32, or 64 for the few indirect registers whose fields go past bit 31.
    pub fn bits(self) -> u32 {
        if self.fields().any(|field| field.high_bit() >= 32) { 64 } else { 32 }
    }

    /// Each field with its part of `value`.
    ///
    /// ```
    /// # use kfd_regs::{RegisterMap, Target};
    /// let size = RegisterMap::new(Target::GFX1100)?.find("COMPUTE_TMPRING_SIZE").unwrap();
    /// let parts = size.decode(0x4_020).map(|(field, value)| (field.name(), value));
    /// assert!(parts.eq([("WAVES", 32), ("WAVESIZE", 4)]));
    /// # Ok::<(), Box<dyn core::error::Error>>(())
    /// ```
    pub fn decode(self, value: u64) -> impl ExactSizeIterator<Item = (Field, u64)> + Clone {
        self.fields().map(move |field| (field, field.get(value)))
    }

    /// The bits of `value` that belong to no field.
    pub fn unnamed_bits(self, value: u64) -> u64 {
        self.fields().fold(value, |rest, field| rest & !field.mask())
    }
}

impl fmt::Display for Register {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}{}", self.prefix(), self.name())
    }
}

impl fmt::Debug for Register {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Register")
            .field("block", &self.block())
            .field("name", &self.name())
            .field("dword_address", &self.dword_address())
            .finish_non_exhaustive()
    }
}

/// A run of bits in a register.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Field(FieldEntry);

impl Field {
    /// The name, such as `GUI_ACTIVE`.
    pub const fn name(self) -> &'static str {
        self.0.name
    }

    /// Its lowest bit.
    pub const fn low_bit(self) -> u32 {
        self.0.shift
    }

    /// Its highest bit.
    pub const fn high_bit(self) -> u32 {
        self.0.shift + self.0.width - 1
    }

    /// How many bits it has.
    pub const fn width(self) -> u32 {
        self.0.width
    }

    /// Whether the header's mask is missing or contradicts its shift. The field then starts at
    /// the shift, and ends no later than the next field starts.
    pub const fn width_is_inferred(self) -> bool {
        self.0.width_is_inferred
    }

    /// Its bits, in place.
    pub const fn mask(self) -> u64 {
        u64::MAX >> (64 - self.0.width) << self.0.shift
    }

    /// The field's part of a register's value.
    pub fn get(self, register_value: u64) -> u64 {
        (register_value & self.mask()) >> self.0.shift
    }

    /// `register_value` with this field replaced; `None` if `value` is too wide for it.
    pub fn put(self, register_value: u64, value: u64) -> Option<u64> {
        (value <= self.mask() >> self.0.shift)
            .then(|| register_value & !self.mask() | value << self.0.shift)
    }
}
