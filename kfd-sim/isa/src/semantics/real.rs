//! Floating-point arithmetic on a lane.
//!
//! Hardware approximates reciprocals, roots, logarithms, exponentials and sines to about one unit in the
//! last place. These are rounded from the host's double-precision results.

use std::f64::consts::TAU;

use super::division;
use super::float::{Env, Float, Format, Half, power_of_two, raised};
use super::kernel::{Form, Kernel, fast, fastest, mostly_fast, slow};

/// The lesser (or greater) number, with -0 below +0. A NaN loses to a number.
#[inline(always)]
pub(super) fn pick_number<F: Float, const MAX: bool>(a: F, b: F) -> F {
    if a.is_nan() {
        return if b.is_nan() { a.quieted() } else { b };
    }
    let (low, high) = if MAX { (a, b) } else { (b, a) };
    let take_b = low.host() < high.host() || (low.host() == high.host() && low.is_negative());
    if take_b { b } else { a }
}

/// Before GFX12: as [`pick_number`], but in IEEE mode a signalling NaN wins.
#[inline(always)]
fn pick<F: Float, const MAX: bool>(env: &Env, a: F, b: F) -> F {
    if env.ieee & F::FORMAT.is_signalling(a.bits()) {
        a.quieted()
    } else if env.ieee & F::FORMAT.is_signalling(b.bits()) {
        b.quieted()
    } else {
        pick_number::<F, MAX>(a, b)
    }
}

/// IEEE 754's `minimum` and `maximum`: any NaN wins.
#[inline(always)]
fn pick_nan<F: Float, const MAX: bool>(a: F, b: F) -> F {
    if a.is_nan() {
        a.quieted()
    } else if b.is_nan() {
        b.quieted()
    } else {
        pick_number::<F, MAX>(a, b)
    }
}

fn median<F: Float>(env: &Env, a: F, b: F, c: F) -> F {
    let (min, max) = (pick::<F, false>, pick::<F, true>);
    if a.is_nan() || b.is_nan() || c.is_nan() {
        return min(env, min(env, a, b), c);
    }
    max(env, min(env, max(env, a, b), c), min(env, a, b))
}

/// The `_num` forms of GFX12 are the older ones with IEEE mode off, which that generation lacks.
fn ordering<F: Float>(stem: &str) -> Option<Kernel> {
    Some(match stem.trim_end_matches("_num") {
        "min" => fast(|e: &mut Env, a: F, b: F| pick::<F, false>(e, a, b)),
        "max" => fast(|e: &mut Env, a: F, b: F| pick::<F, true>(e, a, b)),
        "min3" => {
            slow(|e: &mut Env, a: F, b: F, c: F| pick::<F, false>(e, pick::<F, false>(e, a, b), c))
        }
        "max3" => {
            slow(|e: &mut Env, a: F, b: F, c: F| pick::<F, true>(e, pick::<F, true>(e, a, b), c))
        }
        "minmax" => {
            slow(|e: &mut Env, a: F, b: F, c: F| pick::<F, true>(e, pick::<F, false>(e, a, b), c))
        }
        "maxmin" => {
            slow(|e: &mut Env, a: F, b: F, c: F| pick::<F, false>(e, pick::<F, true>(e, a, b), c))
        }
        "med3" => slow(|e: &mut Env, a: F, b: F, c: F| median(e, a, b, c)),
        "minimum" => slow(pick_nan::<F, false>),
        "maximum" => slow(pick_nan::<F, true>),
        "minimum3" => slow(|a: F, b: F, c: F| pick_nan::<F, false>(pick_nan::<F, false>(a, b), c)),
        "maximum3" => slow(|a: F, b: F, c: F| pick_nan::<F, true>(pick_nan::<F, true>(a, b), c)),
        "minimummaximum" => {
            slow(|a: F, b: F, c: F| pick_nan::<F, true>(pick_nan::<F, false>(a, b), c))
        }
        "maximumminimum" => {
            slow(|a: F, b: F, c: F| pick_nan::<F, false>(pick_nan::<F, true>(a, b), c))
        }
        _ => return None,
    })
}

/// As [`pick`], where neither is a NaN.
#[inline(always)]
fn pick_single<const MAX: bool>(a: f32, b: f32) -> f32 {
    let key = |value: f32| value.to_bits() as i32 ^ ((value.to_bits() as i32 >> 31) & i32::MAX);
    if (key(a) < key(b)) == MAX { b } else { a }
}

fn of_two<const MAX: bool>() -> Kernel {
    mostly_fast(
        #[inline(always)]
        |e: &mut Env, a: f32, b: f32| match e.assumes(!(a.is_nan() | b.is_nan())) {
            true => pick_single::<MAX>(a, b),
            false => pick::<f32, MAX>(e, a, b),
        },
    )
}

fn of_three<const MAX: bool>() -> Kernel {
    mostly_fast(
        #[inline(always)]
        |e: &mut Env, a: f32, b: f32, c: f32| match e
            .assumes(!(a.is_nan() | b.is_nan() | c.is_nan()))
        {
            true => pick_single::<MAX>(pick_single::<MAX>(a, b), c),
            false => pick::<f32, MAX>(e, pick::<f32, MAX>(e, a, b), c),
        },
    )
}

/// The unfused multiply-add, which flushes denormals in every mode.
#[inline(always)]
fn mad<F: Float>(env: &mut Env, a: F, b: F, c: F) -> F {
    let product = env.mul(a.flushed(), b.flushed()).flushed();
    env.add(product, c.flushed()).flushed()
}

/// The transcendental unit, whose single-precision forms flush denormals in every mode.
#[inline(always)]
fn transcendental<F: Float>(env: &mut Env, a: F, function: impl Fn(f64) -> f64) -> F {
    let flush = |value: F| if F::FORMAT == Format::Single { value.flushed() } else { value };
    let input = flush(a).to_f64();
    let exact = function(input);
    let result = flush(F::nearest(exact));
    env.raise_if(exact.is_nan() && !input.is_nan(), raised::INVALID);
    env.raise_if(exact.is_infinite() && input == 0.0, raised::DIVIDE_BY_ZERO);
    env.raise_if(exact.is_finite() && result.to_f64() != exact, raised::INEXACT);
    env.raise_if(
        input.is_finite() && input != 0.0 && result.to_f64().is_infinite(),
        raised::OVERFLOW,
    );
    result
}

/// 2 to the power `x`, closely enough to round to the same single as `f64::exp2`. It vectorises.
#[inline(always)]
pub(super) fn exp2_for_single(x: f64) -> f64 {
    /// Those of Taylor's series.
    const COEFFICIENTS: [f64; 14] = {
        let (mut all, mut power) = ([1.0; 14], 1);
        while power < all.len() {
            all[power] = all[power - 1] * std::f64::consts::LN_2 / power as f64;
            power += 1;
        }
        all
    };
    /// Adding this leaves the nearest integer, plus the exponent's bias, in the low bits.
    const ROUNDER: f64 = ((3u64 << 51) + 1023) as f64;
    let near = x.clamp(-200.0, 200.0);
    let whole = near + ROUNDER;
    let (rest, mut even, mut odd) = (near - (whole - ROUNDER), 0.0f64, 0.0f64);
    // Two short chains, and the first term last, where it rounds least.
    for pair in (1..COEFFICIENTS.len() / 2).rev() {
        even = even.mul_add(rest * rest, COEFFICIENTS[2 * pair]);
        odd = odd.mul_add(rest * rest, COEFFICIENTS[2 * pair + 1]);
    }
    let sum = odd.mul_add(rest, even).mul_add(rest, COEFFICIENTS[1]).mul_add(rest, 1.0);
    if x.is_nan() { x } else { sum * f64::from_bits(whole.to_bits() << 52) }
}

/// Rounds to a whole number. Only some of the host's ways to do that quiet a NaN.
#[inline(always)]
fn whole<F: Float>(a: F, round: impl Fn(f64) -> f64) -> F {
    if a.is_nan() { a.quieted() } else { F::nearest(round(a.to_f64())) }
}

/// The sine of a number of turns, exact at every quarter.
fn sine_of_turns(turns: f64) -> f64 {
    let near = if turns.abs() <= 0.5 { turns } else { turns - turns.round_ties_even() };
    (TAU * if near.abs() > 0.25 { 0.5f64.copysign(near) - near } else { near }).sin()
}

/// A fraction in [0.5, 1) and a power of two. Zeros, infinities and NaNs come back with power 0.
fn split(value: f64) -> (f64, i32) {
    if value == 0.0 || !value.is_finite() {
        return (value, 0);
    }
    let (normal, lifted) =
        if value.is_normal() { (value, 0) } else { (value * (1u64 << 60) as f64, 60) };
    let fraction = normal.to_bits() & !Format::Double.infinity() | 0.5f64.to_bits();
    (f64::from_bits(fraction), normal.exponent() - 1022 - lifted)
}

fn fraction<F: Float>(env: &mut Env, a: F) -> F {
    let result = env.add(a, F::nearest(-a.to_f64().floor()));
    // A tiny negative number must not round up to 1.
    if result.to_f64() == 1.0 { F::from_bits(result.bits() - 1) } else { result }
}

/// The operation `stem` on the format `F`.
pub(super) fn operation<F: Float>(stem: &str) -> Option<Kernel> {
    let fused = || fastest(|e: &mut Env, a: F, b: F, c: F| e.fma(a, b, c));
    let unfused = || fast(|e: &mut Env, a: F, b: F, c: F| mad(e, a, b, c));
    Some(match stem {
        "add" => fastest(|e: &mut Env, a: F, b: F| e.add(a, b)),
        "sub" => {
            fastest(|e: &mut Env, a: F, b: F| e.add(a, if b.is_nan() { b } else { b.negated() }))
        }
        "subrev" => {
            fast(|e: &mut Env, a: F, b: F| e.add(b, if a.is_nan() { a } else { a.negated() }))
        }
        "mul" => fastest(|e: &mut Env, a: F, b: F| e.mul(a, b)),
        "fma" | "fma_legacy" => fused(),
        "fmac" => fused().in_form(Form::Accumulate),
        "fmaak" => fused().in_form(Form::AddLiteral),
        "fmamk" => fused().in_form(Form::MultiplyLiteral),
        "mad" | "mad_legacy" => unfused(),
        "mac" => unfused().in_form(Form::Accumulate),
        "madak" => unfused().in_form(Form::AddLiteral),
        "madmk" => unfused().in_form(Form::MultiplyLiteral),
        "floor" => fast(|a: F| whole(a, f64::floor)),
        "ceil" => fast(|a: F| whole(a, f64::ceil)),
        "trunc" => fast(|a: F| whole(a, f64::trunc)),
        "rndne" => fast(|a: F| whole(a, f64::round_ties_even)),
        "fract" => slow(fraction::<F>),
        "ldexp" => slow(|e: &mut Env, a: F, power: i32| e.scale(a, power)),
        "frexp_mant" => slow(|a: F| F::nearest(split(a.to_f64()).0)),
        "frexp_exp_i32" => slow(|a: F| split(a.to_f64()).1),
        "rcp" => fast(|e: &mut Env, a: F| transcendental(e, a, f64::recip)),
        "rsq" => fast(|e: &mut Env, a: F| transcendental(e, a, |x| x.sqrt().recip())),
        "sqrt" => fast(|e: &mut Env, a: F| transcendental(e, a, f64::sqrt)),
        "exp" | "exp_legacy" => slow(|e: &mut Env, a: F| transcendental(e, a, f64::exp2)),
        "log" | "log_legacy" => slow(|e: &mut Env, a: F| transcendental(e, a, f64::log2)),
        "sin" => slow(|a: F| F::nearest(sine_of_turns(a.to_f64()))),
        "cos" => slow(|a: F| F::nearest(sine_of_turns(0.25 - a.to_f64().fract().abs()))),
        "div_scale" => slow(division::scale::<F>),
        "div_fmas" => slow(division::fused_and_unscaled::<F>),
        "div_fixup" | "div_fixup_legacy" => slow(division::fix_up::<F>),
        _ => return ordering::<F>(stem),
    })
}

/// The face of a cube map that a direction points at: its id, two coordinates and twice the major axis.
fn cube(x: f32, y: f32, z: f32) -> [f32; 4] {
    if z.abs() >= x.abs() && z.abs() >= y.abs() {
        if z < 0.0 { [5.0, -x, -y, 2.0 * z] } else { [4.0, x, -y, 2.0 * z] }
    } else if y.abs() >= x.abs() {
        if y < 0.0 { [3.0, x, -z, 2.0 * y] } else { [2.0, x, z, 2.0 * y] }
    } else if x < 0.0 {
        [1.0, z, -y, 2.0 * x]
    } else {
        [0.0, -z, -y, 2.0 * x]
    }
}

/// Operations that exist in one format only, or differ there from [`operation`].
pub(super) fn fixed_format(name: &str) -> Option<Kernel> {
    // Direct3D 9 wants zero times anything to be zero.
    let zero_fma = || {
        slow(
            |e: &mut Env, a: f32, b: f32, c: f32| {
                if a == 0.0 || b == 0.0 { c } else { e.fma(a, b, c) }
            },
        )
    };
    let zero_mad = || {
        slow(|e: &mut Env, a: f32, b: f32, c: f32| {
            if a.flushed() == 0.0 || b.flushed() == 0.0 {
                mad(e, 0.0, 0.0, c)
            } else {
                mad(e, a, b, c)
            }
        })
    };
    let cube_part = |part| {
        slow(|e: &mut Env, x: f32, y: f32, z: f32| cube(x, y, z)[usize::from(e.immediate)])
            .with_immediate(part)
    };
    Some(match name {
        "mul_legacy_f32" | "mul_dx9_zero_f32" => {
            slow(|e: &mut Env, a: f32, b: f32| if a == 0.0 || b == 0.0 { 0.0 } else { e.mul(a, b) })
        }
        "fma_legacy_f32" | "fma_dx9_zero_f32" => zero_fma(),
        "fmac_legacy_f32" | "fmac_dx9_zero_f32" => zero_fma().in_form(Form::Accumulate),
        "mad_legacy_f32" => zero_mad(),
        "mac_legacy_f32" => zero_mad().in_form(Form::Accumulate),
        "mullit_f32" => slow(|e: &mut Env, a: f32, b: f32, c: f32| match () {
            () if b <= f32::MIN || b.is_nan() || c <= 0.0 || c.is_nan() => f32::MIN,
            () if a == 0.0 || b == 0.0 => 0.0,
            () => e.mul(a, b),
        }),
        "rcp_iflag_f32" => fast(|e: &mut Env, a: f32| {
            e.raise_if(a.flushed() == 0.0, raised::INTEGER_DIVIDE_BY_ZERO);
            a.flushed().recip().flushed()
        }),
        "div_scale_f32" | "div_fmas_f32" | "div_fixup_f32" => division::of_singles(name),
        "min_f32" | "min_num_f32" => of_two::<false>(),
        "max_f32" | "max_num_f32" => of_two::<true>(),
        "min3_f32" | "min3_num_f32" => of_three::<false>(),
        "max3_f32" | "max3_num_f32" => of_three::<true>(),
        "exp_f32" => fast(
            #[inline(always)]
            |e: &mut Env, a: f32| match e.exact {
                true => transcendental(e, a, f64::exp2),
                false => (exp2_for_single(a.flushed().into()) as f32).flushed(),
            },
        ),
        // A double holds any single times any of these powers.
        "ldexp_f32" => fast(
            #[inline(always)]
            |e: &mut Env, a: f32, power: i32| match e.exact {
                true => e.scale(a, power),
                false => (f64::from(a) * power_of_two(power.clamp(-400, 400))) as f32,
            },
        ),
        "ldexp_f16" => slow(|e: &mut Env, a: Half, power: i16| e.scale(a, power.into())),
        "frexp_exp_i16_f16" => slow(|a: Half| split(a.to_f64()).1 as i16),
        "trig_preop_f64" => slow(division::segment_of_two_over_pi),
        "cubeid_f32" => cube_part(0),
        "cubesc_f32" => cube_part(1),
        "cubetc_f32" => cube_part(2),
        "cubema_f32" => cube_part(3),
        "fma_mix_f32" => operation::<f32>("fma")?,
        "mad_mix_f32" => operation::<f32>("mad")?,
        "fma_mixlo_f16" | "fma_mixhi_f16" => fast(|e: &mut Env, a: f32, b: f32, c: f32| {
            let single = e.fma(a, b, c);
            e.round::<Half>(single.into())
        }),
        "mad_mixlo_f16" | "mad_mixhi_f16" => slow(|e: &mut Env, a: f32, b: f32, c: f32| {
            let single = mad(e, a, b, c);
            e.round::<Half>(single.into())
        }),
        _ => return None,
    })
}
