//! Floating-point formats, and arithmetic under a wave's rounding mode.
//!
//! Rounding to nearest is the host's. Other modes, and exception flags, come from LLVM's software floats.

use std::ops::{Add, Mul};

use rustc_apfloat::{Float as SoftFloat, FloatConvert, Round, Status, StatusAnd, ieee};

use super::kernel::{Value, values};

/// The bits of `TRAPSTS.EXCP`.
pub(crate) mod raised {
    pub(crate) const INVALID: u8 = 1;
    pub(crate) const INPUT_DENORMAL: u8 = 2;
    pub(crate) const DIVIDE_BY_ZERO: u8 = 4;
    pub(crate) const OVERFLOW: u8 = 8;
    pub(crate) const UNDERFLOW: u8 = 16;
    pub(crate) const INEXACT: u8 = 32;
    pub(crate) const INTEGER_DIVIDE_BY_ZERO: u8 = 64;
}

/// An IEEE 754 binary format.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Format {
    Half,
    Single,
    Double,
}

impl Format {
    #[inline(always)]
    pub(crate) const fn fraction_bits(self) -> u32 {
        match self {
            Self::Half => 10,
            Self::Single => 23,
            Self::Double => 52,
        }
    }

    #[inline(always)]
    pub(crate) const fn sign(self) -> u64 {
        1 << ((16 << self as u32) - 1)
    }

    /// Also the mask of the exponent.
    #[inline(always)]
    pub(crate) const fn infinity(self) -> u64 {
        self.sign() - (1 << self.fraction_bits())
    }

    #[inline(always)]
    pub(crate) const fn quiet_bit(self) -> u64 {
        1 << (self.fraction_bits() - 1)
    }

    #[inline(always)]
    pub(crate) const fn bias(self) -> i32 {
        (self.infinity() >> (self.fraction_bits() + 1)) as i32
    }

    /// Which of MODE's two rounding and denormal fields applies: halves share the doubles'.
    #[inline(always)]
    pub(crate) const fn mode_field(self) -> usize {
        !matches!(self, Self::Single) as usize
    }

    #[inline(always)]
    pub(crate) fn is_signalling(self, bits: u64) -> bool {
        let magnitude = bits & (self.sign() - 1);
        magnitude > self.infinity() && magnitude & self.quiet_bit() == 0
    }

    #[inline(always)]
    pub(crate) fn is_denormal(self, bits: u64) -> bool {
        bits & self.infinity() == 0 && bits & (self.sign() - 1) != 0
    }
}

/// A binary16 number.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Half(pub(crate) u16);

impl Half {
    #[inline(always)]
    pub(crate) fn to_f32(self) -> f32 {
        crate::simd::widen_half(self.0)
    }

    #[inline(always)]
    pub(crate) fn from_f32(value: f32) -> Self {
        let magnitude = value.abs().to_bits();
        let bits = if value.is_nan() {
            0x7e00 | (magnitude >> 13 & 0x3ff)
        } else if magnitude < 113 << 23 {
            // The last place of 0.5 is that of a denormal half, so the host's addition rounds for us.
            (value.abs() + 0.5).to_bits().wrapping_sub(0.5f32.to_bits())
        } else {
            let rebased = magnitude.wrapping_sub(112 << 23);
            (rebased.wrapping_add(0xfff + (rebased >> 13 & 1)) >> 13).min(0x7c00)
        };
        Self((bits | (value.to_bits() >> 16 & 0x8000)) as u16)
    }

    /// The greatest finite number in place of an infinity.
    #[inline(always)]
    pub(crate) fn saturated(self) -> Self {
        Self(self.0 - u16::from(self.0 & 0x7fff == 0x7c00))
    }
}

/// For the exponent of a normal double.
#[inline(always)]
pub(crate) fn power_of_two(exponent: i32) -> f64 {
    f64::from_bits(u64::from(exponent.wrapping_add(1023) as u32) << 52)
}

/// The value of a bfloat16.
#[inline(always)]
pub(crate) fn from_brain(bits: u16) -> f32 {
    f32::from_bits(u32::from(bits) << 16)
}

/// The nearest bfloat16.
#[inline(always)]
pub(crate) fn to_brain(value: f32) -> u16 {
    let bits = value.to_bits();
    let rounded = if value.is_nan() {
        bits | 0x40_0000
    } else {
        bits.wrapping_add(0x7fff + (bits >> 16 & 1))
    };
    (rounded >> 16) as u16
}

/// Two halves in a dword.
#[derive(Clone, Copy, Debug)]
pub(crate) struct HalfPair(pub(crate) u32);

/// Two bfloat16s in a dword.
#[derive(Clone, Copy, Debug)]
pub(crate) struct BrainPair(pub(crate) u32);

values! {
    Half: Half, |bits| Half(bits as u16), |value: Half| u64::from(value.0);
    HalfPair: HalfPair, |bits| HalfPair(bits as u32), |value: HalfPair| u64::from(value.0);
    BrainPair: BrainPair, |bits| BrainPair(bits as u32), |value: BrainPair| u64::from(value.0);
}

/// `f32`, `f64` or [`Half`].
pub(crate) trait Float: Value {
    const FORMAT: Format;
    /// A host type in which a sum or product of two, rounded again to `Self`, is correctly rounded.
    type Host: Copy + PartialOrd + Add<Output = Self::Host> + Mul<Output = Self::Host>;

    fn host(self) -> Self::Host;
    fn from_host(value: Self::Host) -> Self;
    fn to_f64(self) -> f64;
    fn nearest(value: f64) -> Self;
    fn nearest_fma(self, b: Self, c: Self) -> Self;

    #[inline(always)]
    fn is_nan(self) -> bool {
        self.host().partial_cmp(&self.host()).is_none()
    }

    #[inline(always)]
    fn is_negative(self) -> bool {
        self.bits() & Self::FORMAT.sign() != 0
    }

    #[inline(always)]
    fn negated(self) -> Self {
        Self::from_bits(self.bits() ^ Self::FORMAT.sign())
    }

    #[inline(always)]
    fn quieted(self) -> Self {
        Self::from_bits(self.bits() | Self::FORMAT.quiet_bit())
    }

    #[inline(always)]
    fn flushed(self) -> Self {
        if self.exponent() == 0 { Self::from_bits(self.bits() & Self::FORMAT.sign()) } else { self }
    }

    /// The biased exponent field.
    #[inline(always)]
    fn exponent(self) -> i32 {
        ((self.bits() & Self::FORMAT.infinity()) >> Self::FORMAT.fraction_bits()) as i32
    }
}

macro_rules! host_float {
    ($($type:ty: $format:ident),*) => {$(
        impl Float for $type {
            const FORMAT: Format = Format::$format;
            type Host = Self;
            #[inline(always)]
            fn host(self) -> Self {
                self
            }
            #[inline(always)]
            fn from_host(value: Self) -> Self {
                value
            }
            #[inline(always)]
            fn to_f64(self) -> f64 {
                self.into()
            }
            #[inline(always)]
            fn nearest(value: f64) -> Self {
                value as Self
            }
            #[inline(always)]
            fn nearest_fma(self, b: Self, c: Self) -> Self {
                self.mul_add(b, c)
            }
        }
    )*};
}
host_float!(f32: Single, f64: Double);

impl Float for Half {
    const FORMAT: Format = Format::Half;
    type Host = f32;

    #[inline(always)]
    fn host(self) -> f32 {
        self.to_f32()
    }

    #[inline(always)]
    fn from_host(value: f32) -> Self {
        Self::from_f32(value)
    }

    #[inline(always)]
    fn to_f64(self) -> f64 {
        self.to_f32().into()
    }

    #[inline(always)]
    fn nearest(value: f64) -> Self {
        // Rounding to odd on the way keeps the second rounding right.
        let single = value as f32;
        let (above, below) =
            (f64::from(single).abs() > value.abs(), f64::from(single).abs() < value.abs());
        Self::from_f32(f32::from_bits(
            single.to_bits().wrapping_sub(above.into()) | u32::from(above | below),
        ))
    }

    #[inline(always)]
    fn nearest_fma(self, b: Self, c: Self) -> Self {
        // A double holds every bit that can decide a tie between halves.
        Self::nearest(self.to_f64() * b.to_f64() + c.to_f64())
    }
}

/// What an operation sees besides its sources.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Env {
    /// MODE's four rounding bits.
    pub(crate) rounding: u8,
    /// Honour `rounding`, and collect `raised`.
    pub(crate) exact: bool,
    /// MODE's IEEE bit: minimum and maximum pass on signalling NaNs.
    pub(crate) ieee: bool,
    /// The instruction's clamp bit, which saturates integers.
    pub(crate) clamp: bool,
    /// MODE's FP16_OVFL: an overflow to 16 bits or fewer gives the greatest number.
    pub(crate) saturate: bool,
    /// A predicate, truth table or the like, fixed when the instruction is decoded.
    pub(crate) immediate: u8,
    pub(crate) raised: u8,
    /// The operation is in a loop over a row, and may leave rare cases to a call for the lane alone.
    pub(crate) is_in_row: bool,
    pub(crate) is_deferred: bool,
}

impl Env {
    /// Whether to give the result for the usual case, which is dropped again unless `is_usual`.
    #[inline(always)]
    pub(crate) fn assumes(&mut self, is_usual: bool) -> bool {
        self.is_deferred = !is_usual;
        self.is_in_row
    }

    #[inline(always)]
    pub(crate) fn add<F: Float>(&mut self, a: F, b: F) -> F {
        if self.exact {
            self.scaled_fma(a.to_f64(), 1.0, b.to_f64(), 0)
        } else {
            F::from_host(a.host() + b.host())
        }
    }

    #[inline(always)]
    pub(crate) fn mul<F: Float>(&mut self, a: F, b: F) -> F {
        if self.exact {
            let zero = if a.is_negative() == b.is_negative() { 0.0 } else { -0.0 };
            self.scaled_fma(a.to_f64(), b.to_f64(), zero, 0)
        } else {
            F::from_host(a.host() * b.host())
        }
    }

    #[inline(always)]
    pub(crate) fn fma<F: Float>(&mut self, a: F, b: F, c: F) -> F {
        if self.exact {
            self.scaled_fma(a.to_f64(), b.to_f64(), c.to_f64(), 0)
        } else {
            a.nearest_fma(b, c)
        }
    }

    #[inline(always)]
    pub(crate) fn round<F: Float>(&mut self, value: f64) -> F {
        if self.exact {
            self.scaled_fma(value, 1.0, 0f64.copysign(value), 0)
        } else {
            F::nearest(value)
        }
    }

    /// `value * 2^scale`, rounded once.
    pub(crate) fn scale<F: Float>(&mut self, value: F, scale: i32) -> F {
        let wide = value.to_f64();
        if scale.unsigned_abs() < 500 && (wide == 0.0 || (1e-150..1e150).contains(&wide.abs())) {
            self.round(wide * power_of_two(scale))
        } else {
            self.scaled_fma(wide, 1.0, 0f64.copysign(wide), scale.clamp(-4096, 4096))
        }
    }

    /// `(a * b + c) * 2^scale`, rounded once.
    #[inline(always)]
    pub(crate) fn scaled_fma<F: Float>(&mut self, a: f64, b: f64, c: f64, scale: i32) -> F {
        F::from_bits(self.software_fma([a, b, c], scale, F::FORMAT))
    }

    #[cold]
    fn software_fma(&mut self, operands: [f64; 3], scale: i32, format: Format) -> u64 {
        let modes = [
            Round::NearestTiesToEven,
            Round::TowardPositive,
            Round::TowardNegative,
            Round::TowardZero,
        ];
        let round = modes[usize::from(self.rounding >> (2 * format.mode_field()) & 3)];
        let [a, b, c]: [ieee::Quad; 3] = operands
            .map(|value| ieee::Double::from_bits(value.to_bits().into()).convert(&mut false).value);
        let mut wide = a.mul_add_r(b, c, Round::TowardZero);
        if wide.status.contains(Status::INEXACT) {
            // Round to odd, so that the bits lost here still count when narrowing.
            wide.value = ieee::Quad::from_bits(wide.value.to_bits() | 1);
        } else if wide.value.is_zero() {
            // The sign of an exact zero depends on the mode.
            wide = a.mul_add_r(b, c, round);
        }
        let scaled = if scale == 0 { wide.value } else { wide.value.scalbn(scale) };
        let narrow = match format {
            Format::Half => narrow::<ieee::Half>(scaled, round),
            Format::Single => narrow::<ieee::Single>(scaled, round),
            Format::Double => narrow::<ieee::Double>(scaled, round),
        };
        for (status, bit) in [
            (Status::INVALID_OP, raised::INVALID),
            (Status::OVERFLOW, raised::OVERFLOW),
            (Status::UNDERFLOW, raised::UNDERFLOW),
            (Status::INEXACT, raised::INEXACT),
        ] {
            self.raise_if((wide.status | narrow.status).contains(status), bit);
        }
        narrow.value as u64
    }

    #[inline(always)]
    pub(crate) fn raise_if(&mut self, condition: bool, bits: u8) {
        if self.exact && condition {
            self.raised |= bits;
        }
    }
}

fn narrow<T: SoftFloat>(value: ieee::Quad, round: Round) -> StatusAnd<u128>
where
    ieee::Quad: FloatConvert<T>,
{
    value.convert_r(round, &mut false).map(T::to_bits)
}
