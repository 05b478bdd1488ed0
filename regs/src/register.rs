//! One register, and its fields.

use core::fmt;

use crate::packed::{FieldEntry, RegisterEntry};

/// A register of one target. It displays as AMD's header spells it, with its prefix.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Register {
    pub(crate) entry: RegisterEntry,
    pub(crate) header: &'static str,
    pub(crate) base: Option<u32>,
}

impl Register {
    /// The name without its prefix, such as `GRBM_STATUS`.
    pub fn name(self) -> &'static str {
        self.entry.name()
    }

    /// What the header puts before the name: `mm`, `reg`, or `ix` for an indirect register.
    pub fn prefix(self) -> &'static str {
        self.entry.prefix()
    }

    /// The header that defines it, in Linux's `drivers/gpu/drm/amd/include/asic_reg/gc`.
    pub fn header(self) -> &'static str {
        self.header
    }

    /// Dwords from its segment's base; for an indirect register, the index that selects it.
    pub fn offset(self) -> u32 {
        self.entry.offset()
    }

    /// Its segment (`_BASE_IDX`); `None` for an indirect register, which is reached through
    /// another one and has no address.
    pub fn segment(self) -> Option<usize> {
        self.entry.segment()
    }

    /// The segment's base plus the offset, as packets count; `None` for an indirect register.
    pub fn dword_address(self) -> Option<u64> {
        self.base.map(|base| u64::from(base) + u64::from(self.offset()))
    }

    /// Bytes into the GPU's register space; `None` for an indirect register.
    pub fn byte_address(self) -> Option<u64> {
        self.dword_address().map(|dwords| dwords * 4)
    }

    /// Its fields, lowest first. The headers give some registers none.
    pub fn fields(self) -> impl ExactSizeIterator<Item = Field> + DoubleEndedIterator + Clone {
        self.entry.fields().map(Field::new)
    }

    /// The field with this name, in any case.
    pub fn field(self, name: &str) -> Option<Field> {
        self.fields().find(|field| field.name.eq_ignore_ascii_case(name))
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
            .field("name", &self.name())
            .field("dword_address", &self.dword_address())
            .finish_non_exhaustive()
    }
}

/// A run of bits in a register.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Field {
    name: &'static str,
    shift: u32,
    width: u32,
    width_is_inferred: bool,
}

impl Field {
    fn new(entry: FieldEntry) -> Self {
        Self {
            name: entry.name(),
            shift: entry.shift(),
            width: entry.width(),
            width_is_inferred: entry.width_is_inferred(),
        }
    }

    /// The name, such as `GUI_ACTIVE`.
    pub fn name(self) -> &'static str {
        self.name
    }

    /// Its lowest bit.
    pub fn low_bit(self) -> u32 {
        self.shift
    }

    /// Its highest bit.
    pub fn high_bit(self) -> u32 {
        self.shift + self.width - 1
    }

    /// How many bits it has.
    pub fn width(self) -> u32 {
        self.width
    }

    /// Whether the header's mask is missing or contradicts its shift. The field then starts at
    /// the shift, and ends no later than the next field starts.
    pub fn width_is_inferred(self) -> bool {
        self.width_is_inferred
    }

    /// Its bits, in place.
    pub fn mask(self) -> u64 {
        u64::MAX >> (64 - self.width) << self.shift
    }

    /// The field's part of a register's value.
    pub fn get(self, register_value: u64) -> u64 {
        (register_value & self.mask()) >> self.shift
    }

    /// `register_value` with this field replaced; `None` if `value` is too wide for it.
    pub fn put(self, register_value: u64, value: u64) -> Option<u64> {
        (value <= self.mask() >> self.shift)
            .then(|| register_value & !self.mask() | value << self.shift)
    }
}
