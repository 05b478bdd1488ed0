//! Floats of 8 bits and fewer, and the lane operations on them.

use super::float::{Env, Float};
use super::kernel::{Kernel, fast, slow};

/// What a format does with its highest codes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Specials {
    /// Infinities and NaNs, as in IEEE 754.
    Ieee,
    /// One NaN of each sign.
    Nan,
    /// One NaN, in place of -0. This is gfx942's dialect, FNUZ.
    UnsignedZero,
    /// All codes are numbers.
    None,
}

/// A binary floating-point format of up to 32 bits.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Minifloat {
    exponent_bits: u8,
    fraction_bits: u8,
    specials: Specials,
}

/// What becomes of a value beyond a format's range.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Overflow {
    /// An infinity, failing that a NaN, and failing that the greatest number.
    Special,
    /// The greatest number, unless the value is infinite.
    SaturateFinite,
    Saturate,
}

#[inline(always)]
fn power_of_two(exponent: i32) -> f64 {
    f64::from_bits(u64::from((1023 + exponent) as u32) << 52)
}

/// The factor that an E8M0 scale stands for.
#[inline(always)]
pub(crate) fn scale_factor(scale: u8) -> f64 {
    if scale == u8::MAX { f64::NAN } else { power_of_two(i32::from(scale) - 127) }
}

impl Minifloat {
    pub(crate) const HALF: Self = Self::ieee(5, 10);
    pub(crate) const SINGLE: Self = Self::ieee(8, 23);

    pub(crate) const fn ieee(exponent_bits: u8, fraction_bits: u8) -> Self {
        Self { exponent_bits, fraction_bits, specials: Specials::Ieee }
    }

    /// AMD's `bf8` (E5M2) or `fp8` (E4M3), in the FNUZ dialect or else in OCP's.
    #[inline(always)]
    fn byte(bf8: bool, fnuz: bool) -> Self {
        let specials = match (fnuz, bf8) {
            (true, _) => Specials::UnsignedZero,
            (false, true) => Specials::Ieee,
            (false, false) => Specials::Nan,
        };
        Self { exponent_bits: 4 + u8::from(bf8), fraction_bits: 3 - u8::from(bf8), specials }
    }

    /// The format that mnemonics call `name`.
    pub(crate) fn named(name: &str, fnuz: bool) -> Option<Self> {
        let finite = |exponent_bits, fraction_bits| Self {
            exponent_bits,
            fraction_bits,
            specials: Specials::None,
        };
        Some(match name {
            "f32" => Self::SINGLE,
            "f16" => Self::HALF,
            "bf16" => Self::ieee(8, 7),
            "fp8" | "bf8" => Self::byte(name == "bf8", fnuz),
            "fp6" => finite(2, 3),
            "bf6" => finite(3, 2),
            "fp4" => finite(2, 1),
            _ => return None,
        })
    }

    #[inline(always)]
    pub(crate) fn bits(self) -> usize {
        usize::from(1 + self.exponent_bits + self.fraction_bits)
    }

    #[inline(always)]
    fn sign(self) -> u32 {
        1 << (self.bits() - 1)
    }

    #[inline(always)]
    fn bias(self) -> i32 {
        (1 << (self.exponent_bits - 1)) - i32::from(self.specials != Specials::UnsignedZero)
    }

    /// The code of the greatest number.
    #[inline(always)]
    fn greatest(self) -> u32 {
        let reserved = match self.specials {
            Specials::Ieee => 1 << self.fraction_bits,
            Specials::Nan => 1,
            Specials::UnsignedZero | Specials::None => 0,
        };
        self.sign() - 1 - reserved
    }

    /// The value of the low bits of `bits`.
    #[inline(always)]
    pub(crate) fn value(self, bits: u32) -> f64 {
        let (magnitude, negative) = (bits & (self.sign() - 1), bits & self.sign() != 0);
        let exponent = (magnitude >> self.fraction_bits).max(1) as i32;
        let significand = magnitude as i32 - ((exponent - 1) << self.fraction_bits);
        let unit = power_of_two(exponent - self.bias() - i32::from(self.fraction_bits));
        let infinite = (self.specials == Specials::Ieee) & (magnitude == self.greatest() + 1);
        let stolen_zero = (self.specials == Specials::UnsignedZero) & negative & (magnitude == 0);
        let value = match () {
            () if infinite => f64::INFINITY,
            () if (magnitude > self.greatest()) | stolen_zero => f64::NAN,
            () => f64::from(significand) * unit,
        };
        if negative { -value } else { value }
    }

    /// Rounds to nearest, or stochastically: up if the dropped bits and the top ones of `seed` carry.
    pub(crate) fn encode(self, value: f64, seed: Option<u32>, overflow: Overflow) -> u32 {
        let sign = if value.is_sign_negative() { self.sign() } else { 0 };
        if value.is_nan() {
            return match self.specials {
                Specials::Ieee => {
                    self.sign() | (self.greatest() + 1) | 1 << (self.fraction_bits - 1)
                }
                Specials::Nan => self.sign() | (self.greatest() + 1),
                Specials::UnsignedZero => self.sign(),
                Specials::None => sign | self.greatest(),
            };
        }
        let exponent = (value.exponent() - 1023).clamp(1 - self.bias(), 128);
        let units = value.abs() * power_of_two(i32::from(self.fraction_bits) - exponent);
        let rounded = match seed {
            // As many bits count as a single loses.
            Some(seed) => {
                let noise = seed & u32::MAX.unbounded_shl(9 + u32::from(self.fraction_bits));
                (units + f64::from(noise) * power_of_two(-32)).floor()
            }
            None => units.round_ties_even(),
        };
        let code = (((exponent + self.bias() - 1) as u32) << self.fraction_bits)
            .saturating_add(rounded as u32);
        let saturates = self.specials == Specials::None
            || overflow == Overflow::Saturate
            || (overflow == Overflow::SaturateFinite && value.is_finite());
        // The code after the greatest number is the infinity, or the NaN.
        match code.min(self.greatest() + u32::from(!saturates)) {
            0 if self.specials == Specials::UnsignedZero => 0,
            code => sign | code,
        }
    }
}

/// The bits of [`Env::immediate`] in this module's operations.
mod flag {
    pub(super) const BF8: u8 = 1;
    pub(super) const SECOND_BF8: u8 = 2;
    pub(super) const FNUZ: u8 = 4;
    pub(super) const KEEPS_INFINITY: u8 = 8;
}

#[inline(always)]
fn format(env: &Env, which: u8) -> Minifloat {
    Minifloat::byte(env.immediate & which != 0, env.immediate & flag::FNUZ != 0)
}

#[inline(always)]
fn widen(env: &Env, byte: u32) -> f32 {
    format(env, flag::BF8).value(byte) as f32
}

fn narrow(env: &Env, value: f32, seed: Option<u32>) -> u32 {
    let overflow = match (env.saturate, env.immediate & flag::KEEPS_INFINITY) {
        (false, _) => Overflow::Special,
        (true, 0) => Overflow::Saturate,
        (true, _) => Overflow::SaturateFinite,
    };
    format(env, flag::BF8).encode(value.into(), seed, overflow)
}

/// An unscaled conversion between singles and 8-bit floats.
///
/// With `keeps_infinity`, FP16_OVFL saturates only what was finite.
pub(crate) fn conversion(name: &str, fnuz: bool, keeps_infinity: bool) -> Option<Kernel> {
    let kernel = match name.replace("bf8", "fp8").as_str() {
        "cvt_f32_fp8" => fast(|e: &mut Env, a: u32| widen(e, a)),
        "cvt_pk_f32_fp8" => fast(|e: &mut Env, a: u16| {
            let [low, high] = [widen(e, a.into()), widen(e, u32::from(a) >> 8)];
            u64::from(low.to_bits()) | u64::from(high.to_bits()) << 32
        }),
        "cvt_pk_fp8_f32" => slow(|e: &mut Env, a: f32, b: f32| {
            (narrow(e, a, None) | narrow(e, b, None) << 8) as u16
        }),
        "cvt_sr_fp8_f32" => slow(|e: &mut Env, a: f32, seed: u32| narrow(e, a, Some(seed))),
        _ => return None,
    };
    Some(kernel.with_immediate(
        (u8::from(name.contains("bf8")) * flag::BF8)
            | (u8::from(fnuz) * flag::FNUZ)
            | (u8::from(keeps_infinity) * flag::KEEPS_INFINITY),
    ))
}

/// The dot product of four 8-bit floats of `types`, such as `fp8_bf8`.
pub(super) fn dot(types: &str) -> Kernel {
    let kernel = slow(|e: &mut Env, a: u32, b: u32, c: f32| {
        let (left, right) = (format(e, flag::BF8), format(e, flag::SECOND_BF8));
        let product = |shift: u32| left.value(a >> shift) * right.value(b >> shift);
        (product(0) + product(8) + product(16) + product(24) + f64::from(c)) as f32
    });
    kernel.with_immediate(
        (u8::from(types.starts_with("bf8")) * flag::BF8)
            | (u8::from(types.ends_with("bf8")) * flag::SECOND_BF8),
    )
}
