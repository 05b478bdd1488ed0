//! The steps from which compilers build correctly rounded division and argument reduction.

use super::float::{Env, Float, Format, raised};
use super::kernel::{Kernel, mostly_fast};

/// The first 1,201 bits of 2/pi, which is as many as the hardware's table holds.
const TWO_OVER_PI: [u64; 19] = [
    0xa2f9_836e_4e44_1529,
    0xfc27_57d1_f534_ddc0,
    0xdb62_9599_3c43_9041,
    0xfe51_63ab_debb_c561,
    0xb724_6e3a_424d_d2e0,
    0x0649_2eea_09d1_921c,
    0xfe1d_eb1c_b129_a73e,
    0xe882_35f5_2ebb_4484,
    0xe99c_7026_b45f_7e41,
    0x3991_d639_8353_39f4,
    0x9c84_5f8b_bdf9_283b,
    0x1ff8_97ff_de05_980f,
    0xef2f_118b_5a0a_6d1f,
    0x6d36_7ecf_27cb_09b7,
    0x4f46_3f66_9e5f_ea2d,
    0x7527_bac7_ebe5_f17b,
    0x3d07_39f7_8a52_92ea,
    0x6bfb_5fb1_1f8d_5d08,
    0x5603_3046_fc7b_0000,
];

/// The power of two by which operands are moved away from the ends of the range.
const fn step<F: Float>() -> i32 {
    if matches!(F::FORMAT, Format::Double) { 128 } else { 64 }
}

/// `v_div_scale`: `value`, which is one of the other two, scaled so that Newton's iteration meets no
/// denormal. The flag says that the quotient has been scaled too.
///
/// The manual clears the flag for a zero operand, and for 2^-126 / 1. tinygrad's tests on RDNA 3 find it set.
pub(super) fn scale<F: Float>(env: &mut Env, value: F, denominator: F, numerator: F) -> (F, bool) {
    let (d, n) = (denominator.to_f64(), numerator.to_f64());
    if d == 0.0 || n == 0.0 {
        return (F::nearest(f64::NAN), true);
    }
    let (huge_gap, tiny_exponent) = if F::FORMAT == Format::Double { (768, 53) } else { (96, 23) };
    let smallest_normal = F::from_bits(1 << F::FORMAT.fraction_bits()).to_f64();
    let tiny_reciprocal = d.abs() > smallest_normal.recip();
    let gap = numerator.exponent() - denominator.exponent();
    let tiny_quotient = gap <= -huge_gap;
    let only = |which: f64, power: i32| if value.to_f64() == which { power } else { 0 };
    let (power, quotient_scaled) = if gap >= huge_gap {
        (only(d, step::<F>()), true)
    } else if denominator.exponent() == 0 {
        (step::<F>(), false)
    } else if tiny_reciprocal && tiny_quotient {
        // The manual scales up here, which would overflow.
        (only(d, -step::<F>()), true)
    } else if tiny_reciprocal {
        (-step::<F>(), false)
    } else if tiny_quotient {
        (only(n, step::<F>()), true)
    } else if numerator.exponent() <= tiny_exponent {
        (step::<F>(), false)
    } else {
        (0, false)
    };
    (if power == 0 { value } else { env.scale(value, power) }, quotient_scaled)
}

/// `v_div_fmas`: the last step, which undoes the scaling before it rounds.
pub(super) fn fused_and_unscaled<F: Float>(
    env: &mut Env,
    a: F,
    b: F,
    quotient: F,
    scaled: bool,
) -> F {
    if !scaled {
        return env.fma(a, b, quotient);
    }
    let power = if quotient.exponent() > F::FORMAT.bias() { step::<F>() } else { -step::<F>() };
    env.scaled_fma(a.to_f64(), b.to_f64(), quotient.to_f64(), power)
}

/// `v_div_fixup`: replaces the quotient where an operand is special or the result out of range.
pub(super) fn fix_up<F: Float>(env: &mut Env, quotient: F, denominator: F, numerator: F) -> F {
    let format = F::FORMAT;
    let (d, n) = (denominator.to_f64(), numerator.to_f64());
    let sign = (denominator.bits() ^ numerator.bits()) & format.sign();
    let signed = |magnitude: u64| F::from_bits(magnitude | sign);
    let gap = numerator.exponent() - denominator.exponent();
    if n.is_nan() {
        numerator.quieted()
    } else if d.is_nan() {
        denominator.quieted()
    } else if (d == 0.0 && n == 0.0) || (d.is_infinite() && n.is_infinite()) {
        env.raise_if(true, raised::INVALID);
        F::from_bits(format.sign() | format.infinity() | format.quiet_bit())
    } else if d == 0.0 || n.is_infinite() {
        env.raise_if(n.is_finite(), raised::DIVIDE_BY_ZERO);
        signed(format.infinity())
    } else if d.is_infinite() || n == 0.0 {
        signed(0)
    } else if gap < -format.bias() - format.fraction_bits() as i32 && format != Format::Half {
        env.scale(signed(1), -2)
    } else if !quotient.to_f64().is_finite() {
        env.scale(signed(format.infinity() - 1), 1)
    } else {
        signed(quotient.bits() & !format.sign())
    }
}

/// Whether a single is so far from both ends of the range that dividing needs no care.
#[inline(always)]
fn is_moderate(value: f32) -> bool {
    (value.to_bits() << 1).wrapping_sub((127 - 40) << 24) < 80 << 24
}

/// One of the three steps in single precision, where they seldom have anything to do.
pub(super) fn of_singles(name: &str) -> Kernel {
    match name {
        "div_scale_f32" => mostly_fast(
            #[inline(always)]
            |e: &mut Env, value: f32, d: f32, n: f32| match e
                .assumes(is_moderate(d) & is_moderate(n))
            {
                true => (value, false),
                false => scale(e, value, d, n),
            },
        ),
        "div_fmas_f32" => mostly_fast(
            #[inline(always)]
            |e: &mut Env, a: f32, b: f32, quotient: f32, scaled: bool| {
                let scaled = !e.assumes(!scaled) && scaled;
                if scaled {
                    fused_and_unscaled(e, a, b, quotient, true)
                } else {
                    e.fma(a, b, quotient)
                }
            },
        ),
        _ => mostly_fast(
            #[inline(always)]
            |e: &mut Env, quotient: f32, d: f32, n: f32| match e
                .assumes(is_moderate(d) & is_moderate(n) & quotient.is_finite())
            {
                true => quotient.copysign(f32::from_bits(d.to_bits() ^ n.to_bits())),
                false => fix_up(e, quotient, d, n),
            },
        ),
    }
}

/// `v_trig_preop_f64`: 53 bits of 2/pi, skipping those that only add whole turns to `value`.
pub(super) fn segment_of_two_over_pi(value: f64, segment: u32) -> f64 {
    let skipped = (segment & 31) as i32 * 53 + (value.exponent() - 1077).max(0);
    let word = |index: i32| u128::from(TWO_OVER_PI.get(index as usize).copied().unwrap_or(0));
    let window = word(skipped / 64) << 64 | word(skipped / 64 + 1);
    let bits = (window << (skipped % 64) >> (128 - 53)) as f64;
    let lift = if value.exponent() >= 1968 { 128 } else { 0 };
    Env { rounding: 0xf, ..Env::default() }.scale(bits, lift - 53 - skipped)
}
