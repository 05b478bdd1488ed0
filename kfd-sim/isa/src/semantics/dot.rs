//! Dot products of packed elements within a lane.

use super::float::{BrainPair, Env, Float, Half, HalfPair, from_brain, to_brain};
use super::kernel::{Form, Kernel, fast, slow};
use super::minifloat;

/// The `index`th element of `bits` bits in `word`.
#[inline(always)]
pub(crate) fn element(word: u32, index: u32, bits: u32, signed: bool) -> i64 {
    let top = word << (32 - bits * (index + 1));
    if signed { i64::from(top as i32 >> (32 - bits)) } else { i64::from(top >> (32 - bits)) }
}

/// The immediate's bits 0 and 1 say whether `a` and `b` are signed.
fn integers<const BITS: u32, const SIGNED_SUM: bool>(signs: u8) -> Kernel {
    let kernel = fast(|env: &mut Env, a: u32, b: u32, c: u32| {
        let factor = |word: u32, index: u32, signed: u8| {
            let sign = u32::from(signed & 1) << (BITS - 1);
            ((word >> (BITS * index) & !(u32::MAX << BITS)) ^ sign).wrapping_sub(sign) as i32
        };
        let mut sum = element(c, 0, 32, SIGNED_SUM);
        for index in 0..32 / BITS {
            let (a, b) = (factor(a, index, env.immediate), factor(b, index, env.immediate >> 1));
            sum = sum.wrapping_add(i64::from(a).wrapping_mul(b.into()));
        }
        let min = if SIGNED_SUM { i32::MIN.into() } else { 0 };
        (if env.clamp { sum.clamp(min, min + i64::from(u32::MAX)) } else { sum }) as u32
    });
    kernel.with_immediate(signs)
}

/// AMD does not publish how the sum is rounded. It is kept wide here, and rounded once by the caller.
#[inline(always)]
fn pairs(a: u32, b: u32, sum: f64, value: impl Fn(u16) -> f32) -> f64 {
    let product =
        |shift: u32| f64::from(value((a >> shift) as u16)) * f64::from(value((b >> shift) as u16));
    product(0) + product(16) + sum
}

#[inline(always)]
fn from_half(bits: u16) -> f32 {
    Half(bits).to_f32()
}

pub(super) fn operation(name: &str) -> Option<Kernel> {
    let (stem, types) = name.strip_prefix("dot")?.split_once('_')?;
    let kernel = match types {
        "f32_f16" => {
            fast(|a: HalfPair, b: HalfPair, c: f32| pairs(a.0, b.0, c.into(), from_half) as f32)
        }
        "f32_bf16" => {
            slow(|a: BrainPair, b: BrainPair, c: f32| pairs(a.0, b.0, c.into(), from_brain) as f32)
        }
        "f16_f16" => slow(|a: HalfPair, b: HalfPair, c: Half| {
            Half::nearest(pairs(a.0, b.0, c.to_f64(), from_half))
        }),
        "bf16_bf16" => slow(|a: BrainPair, b: BrainPair, c: u16| {
            to_brain(pairs(a.0, b.0, from_brain(c).into(), from_brain) as f32)
        }),
        "f32_fp8_fp8" | "f32_fp8_bf8" | "f32_bf8_fp8" | "f32_bf8_bf8" => {
            minifloat::dot(&types[4..])
        }
        "i32_i16" => integers::<16, true>(3),
        "u32_u16" => integers::<16, false>(0),
        "i32_i8" | "i32_iu8" => integers::<8, true>(3),
        "u32_u8" => integers::<8, false>(0),
        "i32_i4" | "i32_iu4" => integers::<4, true>(3),
        "u32_u4" => integers::<4, false>(0),
        _ => return None,
    };
    Some(if stem.ends_with('c') { kernel.in_form(Form::Accumulate) } else { kernel })
}
