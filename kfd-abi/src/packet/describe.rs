//! Listing a packet's fields by name, for people.

use core::fmt;

use super::{Dword, Field};
use crate::{Generation, GpuAddr, Target};

/// The value of one field of a packet.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Value<'a> {
    /// A count or a size.
    Count(u64),
    /// Data, a mask, or a selector without a name.
    Bits(u64),
    /// A selector, with AMD's name for it.
    Named(&'static str, u32),
    /// A memory address.
    Address(GpuAddr),
    /// A register's dword address.
    Register(u32),
    /// Values for consecutive registers, from the one at this dword address.
    Registers(u32, &'a [u32]),
    /// A payload.
    Data(&'a [u32]),
    /// Bits that belong to no field, in place in the packet's dword with this index.
    Reserved(usize, u32),
}

impl fmt::Display for Value<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match *self {
            Self::Count(count) => write!(f, "{count}"),
            Self::Bits(bits @ ..10) => write!(f, "{bits}"),
            Self::Bits(bits) => write!(f, "{bits:#x}"),
            Self::Named(name, _) => f.write_str(name),
            Self::Address(address) => write!(f, "{address}"),
            Self::Register(register) => write!(f, "{register:#x}"),
            Self::Registers(first, values) => write!(f, "{first:#x}:{}", Value::Data(values)),
            Self::Reserved(dword, bits) => write!(f, "{bits:#x} in dword {dword}"),
            Self::Data(dwords) => {
                f.write_str("[")?;
                for (index, dword) in dwords.iter().enumerate() {
                    write!(f, "{}{dword:#x}", if index == 0 { "" } else { " " })?;
                }
                f.write_str("]")
            }
        }
    }
}

/// A packet that can list its fields.
pub trait Describe {
    /// AMD's name for the packet.
    fn name(&self) -> &'static str;

    /// Gives each field to `fields`, in the packet's order.
    fn describe(&self, fields: &mut Fields<'_>);
}

/// Receives the fields of a packet.
pub struct Fields<'a> {
    target: Target,
    visit: &'a mut dyn FnMut(&'static str, Value<'_>),
}

impl<'a> Fields<'a> {
    /// Passes each field to `visit`, under the name that it has on `target`.
    pub fn new(target: Target, visit: &'a mut dyn FnMut(&'static str, Value<'_>)) -> Self {
        Self { target, visit }
    }

    /// The GPU that the packet is for.
    pub const fn target(&self) -> Target {
        self.target
    }

    /// Lists the `bits` of the packet's dword with this index that belong to no field, if any.
    pub fn reserved(&mut self, dword: usize, bits: u32) -> &mut Self {
        if bits == 0 { self } else { self.add("reserved", Value::Reserved(dword, bits)) }
    }

    /// Lists the bits beside `field`, the only one of the dword at this byte offset in `dwords`.
    #[doc(hidden)] // For `kfd-pm4` and `kfd-sdma`.
    pub fn beyond(&mut self, dwords: &[u32], offset: usize, field: Field) -> &mut Self {
        self.reserved(offset / 4, dwords.get(offset / 4).map_or(0, |dword| dword & !field.mask()))
    }

    /// Lists one field.
    pub fn add(&mut self, name: &'static str, value: Value<'_>) -> &mut Self {
        (self.visit)(name, value);
        self
    }

    /// Lists a memory address.
    pub fn address(&mut self, name: &'static str, address: GpuAddr) -> &mut Self {
        self.add(name, Value::Address(address))
    }

    /// Lists a count or a size.
    pub fn count(&mut self, name: &'static str, count: impl Into<u64>) -> &mut Self {
        self.add(name, Value::Count(count.into()))
    }

    /// Lists data or a mask.
    pub fn bits(&mut self, name: &'static str, bits: impl Into<u64>) -> &mut Self {
        self.add(name, Value::Bits(bits.into()))
    }

    /// Lists the fields of a dword, except those that are zero and have no name for zero.
    pub fn dword<D: Dword>(&mut self, dword: D) -> &mut Self {
        let gfx12 = self.target.generation() >= Some(Generation::Gfx12);
        for field in D::FIELDS {
            let field = if gfx12 { field.on_gfx12() } else { field };
            let value = field.get(dword.into());
            match field.value_name(value) {
                Some(name) => self.add(field.name(), Value::Named(name, value)),
                None if value != 0 => self.bits(field.name(), value),
                None => continue,
            };
        }
        match dword.reserved_bits() {
            0 => self,
            reserved => self.bits("reserved", reserved),
        }
    }
}

impl fmt::Debug for Fields<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Fields").field("target", &self.target).finish_non_exhaustive()
    }
}
