//! The elements of formatted buffers, and how their components become register values.

#[path = "../generated/buffer_formats.rs"]
pub(crate) mod table;

use super::dot::element;
use super::float::{Float, Half};
use super::minifloat::{Minifloat, Overflow};

/// How a component's bits are read. The names are AMD's.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Number {
    Unorm,
    Snorm,
    Uscaled,
    Sscaled,
    Uint,
    Sint,
    Float,
}

/// A row of the generated table.
#[derive(Clone, Copy, Debug)]
pub(crate) struct BufferFormat {
    /// The bits of X, Y, Z and W, which lie in this order from bit 0 on.
    pub(crate) widths: [u8; 4],
    pub(crate) number: Number,
}

impl BufferFormat {
    pub(crate) fn bytes(self) -> u8 {
        self.widths.iter().sum::<u8>() / 8
    }

    pub(crate) fn components(self) -> usize {
        self.widths.iter().filter(|&&width| width != 0).count()
    }

    fn is_integer(self) -> bool {
        matches!(self.number, Number::Uint | Number::Sint)
    }

    fn is_signed(self) -> bool {
        matches!(self.number, Number::Snorm | Number::Sscaled | Number::Sint)
    }

    pub(crate) fn one(self) -> u32 {
        if self.is_integer() { 1 } else { 1f32.to_bits() }
    }

    /// The greatest integer in `width` bits.
    fn greatest(self, width: u8) -> f64 {
        f64::from(u32::MAX >> (32 - width) >> u8::from(self.is_signed()))
    }

    /// Floats of 10 and 11 bits are halves with no sign and a shorter fraction.
    fn float(width: u8) -> Minifloat {
        Minifloat::ieee(5, (width - 5).min(10))
    }

    /// The element's components as dwords. Those that it lacks are 0, but W is 1.
    pub(crate) fn unpack(self, mut bits: u128) -> [u32; 4] {
        let mut components = [0, 0, 0, self.one()];
        for (component, width) in components.iter_mut().zip(self.widths).take(self.components()) {
            let raw = element(bits as u32, 0, width.into(), self.is_signed());
            let single = |value: f64| (value as f32).to_bits();
            *component = match self.number {
                Number::Unorm | Number::Snorm => {
                    single((raw as f64 / self.greatest(width)).max(-1.0))
                }
                Number::Uscaled | Number::Sscaled => single(raw as f64),
                Number::Float if width < 32 => single(Self::float(width).value(raw as u32)),
                Number::Uint | Number::Sint | Number::Float => raw as u32,
            };
            bits >>= width;
        }
        components
    }

    pub(crate) fn pack(self, components: [u32; 4]) -> u128 {
        let pairs = components.into_iter().zip(self.widths).take(self.components());
        pairs.rev().fold(0, |bits, (component, width)| {
            let (value, greatest) = (f64::from(f32::from_bits(component)), self.greatest(width));
            let least = if self.is_signed() { -greatest - 1.0 } else { 0.0 };
            let integer = |value: f64| value.round_ties_even().clamp(least, greatest) as i64 as u32;
            let raw = match self.number {
                Number::Unorm | Number::Snorm => integer(value.clamp(-1.0, 1.0) * greatest),
                Number::Uscaled | Number::Sscaled => integer(value.trunc()),
                Number::Uint | Number::Sint => {
                    integer(element(component, 0, 32, self.is_signed()) as f64)
                }
                Number::Float if width == 32 => component,
                Number::Float if width < 16 && value < 0.0 => 0,
                Number::Float => Self::float(width).encode(value, None, Overflow::Special),
            };
            bits << width | u128::from(raw & u32::MAX >> (32 - width))
        })
    }

    /// A component as a `d16` load leaves it.
    pub(crate) fn to_short(self, component: u32) -> u16 {
        if self.is_integer() {
            component as u16
        } else {
            Half::from_f32(f32::from_bits(component)).0
        }
    }

    /// The component that a `d16` store means.
    pub(crate) fn widen_short(self, short: u16) -> u32 {
        if self.is_integer() {
            element(short.into(), 0, 16, self.is_signed()) as u32
        } else {
            Half(short).host().to_bits()
        }
    }
}
