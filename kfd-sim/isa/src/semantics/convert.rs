//! Conversions and packing.

use super::float::{BrainPair, Env, Float, Half, from_brain, to_brain};
use super::kernel::{Form, Kernel, fast, slow};

#[inline(always)]
fn pack(low: u16, high: u16) -> u32 {
    u32::from(low) | u32::from(high) << 16
}

fn half_toward_zero(value: f32) -> u16 {
    let nearest = Half::from_f32(value);
    nearest.0 - u16::from(nearest.to_f32().abs() > value.abs())
}

fn signed_normalised(value: f64) -> u16 {
    (value.clamp(-1.0, 1.0) * 32767.0).round_ties_even() as i16 as u16
}

fn unsigned_normalised(value: f64) -> u16 {
    (value * 65535.0).round_ties_even() as u16
}

fn insert_byte(value: f32, index: u32, into: u32) -> u32 {
    let shift = 8 * (index & 3);
    into & !(0xff << shift) | u32::from(value.round_ties_even() as u8) << shift
}

pub(super) fn operation(name: &str) -> Option<Kernel> {
    name.strip_prefix("cvt_").map_or_else(|| packing(name), conversion)
}

// Rust's casts to integers saturate and turn NaN into 0, as the hardware does.
fn conversion(name: &str) -> Option<Kernel> {
    let byte = |index| {
        fast(|e: &mut Env, a: u32| f32::from((a >> (8 * (e.immediate & 3))) as u8))
            .with_immediate(index)
    };
    Some(match name {
        "f32_i32" => fast(|e: &mut Env, a: i32| e.round::<f32>(a.into())),
        "f32_u32" => fast(|e: &mut Env, a: u32| e.round::<f32>(a.into())),
        "f32_f64" => fast(|e: &mut Env, a: f64| e.round::<f32>(a)),
        "f32_f16" => fast(|a: Half| if a.is_nan() { a.quieted() } else { a }.to_f32()),
        "f32_bf16" => slow(from_brain),
        "f64_i32" => fast(|a: i32| f64::from(a)),
        "f64_u32" => fast(|a: u32| f64::from(a)),
        "f64_f32" => fast(|a: f32| f64::from(a)),
        "f16_f32" => {
            fast(|e: &mut Env, a: f32| if e.exact { e.round(a.into()) } else { Half::from_f32(a) })
        }
        "f16_i16" => slow(|e: &mut Env, a: i16| e.round::<Half>(a.into())),
        "f16_u16" => slow(|e: &mut Env, a: u16| e.round::<Half>(a.into())),
        "i32_f32" => fast(|a: f32| a as i32),
        "u32_f32" => fast(|a: f32| a as u32),
        "i32_f64" => fast(|a: f64| a as i32),
        "u32_f64" => fast(|a: f64| a as u32),
        "i16_f16" => slow(|a: Half| a.to_f32() as i16),
        "u16_f16" => slow(|a: Half| a.to_f32() as u16),
        "i32_i16" => slow(|a: i16| i32::from(a)),
        "u32_u16" => slow(|a: u16| u32::from(a)),
        "flr_i32_f32" | "floor_i32_f32" => slow(|a: f32| a.floor() as i32),
        "rpi_i32_f32" | "nearest_i32_f32" => slow(|a: f32| (f64::from(a) + 0.5).floor() as i32),
        "off_f32_i4" => slow(|a: i32| (a << 28 >> 28) as f32 / 16.0),
        "f32_ubyte0" => byte(0),
        "f32_ubyte1" => byte(1),
        "f32_ubyte2" => byte(2),
        "f32_ubyte3" => byte(3),
        "norm_i16_f16" => slow(|a: Half| signed_normalised(a.to_f64())),
        "norm_u16_f16" => slow(|a: Half| unsigned_normalised(a.to_f64())),
        "pkrtz_f16_f32" | "pk_rtz_f16_f32" => {
            slow(|a: f32, b: f32| pack(half_toward_zero(a), half_toward_zero(b)))
        }
        "pk_f16_f32" => slow(|e: &mut Env, a: f32, b: f32| {
            let [low, high] = [a, b].map(|value| {
                let half = e.round::<Half>(value.into());
                if e.saturate && value.is_finite() { half.saturated() } else { half }
            });
            pack(low.0, high.0)
        }),
        "pk_bf16_f32" => fast(|a: f32, b: f32| BrainPair(pack(to_brain(a), to_brain(b)))),
        "pknorm_i16_f32" | "pk_norm_i16_f32" => slow(normalised_pair::<f32, true>),
        "pknorm_u16_f32" | "pk_norm_u16_f32" => slow(normalised_pair::<f32, false>),
        "pknorm_i16_f16" | "pk_norm_i16_f16" => slow(normalised_pair::<Half, true>),
        "pknorm_u16_f16" | "pk_norm_u16_f16" => slow(normalised_pair::<Half, false>),
        "pk_i16_f32" => slow(|a: f32, b: f32| pack(a as i16 as u16, b as i16 as u16)),
        "pk_u16_f32" => slow(|a: f32, b: f32| pack(a as u16, b as u16)),
        "pk_i16_i32" => slow(|a: i32, b: i32| {
            pack(a.clamp(-32768, 32767) as u16, b.clamp(-32768, 32767) as u16)
        }),
        "pk_u16_u32" => slow(|a: u32, b: u32| pack(a.min(65535) as u16, b.min(65535) as u16)),
        "pk_u8_f32" => slow(insert_byte),
        "pkaccum_u8_f32" => slow(insert_byte).in_form(Form::Accumulate),
        _ => return None,
    })
}

fn normalised_pair<F: Float, const SIGNED: bool>(a: F, b: F) -> u32 {
    let normalised = if SIGNED { signed_normalised } else { unsigned_normalised };
    pack(normalised(a.to_f64()), normalised(b.to_f64()))
}

fn saturated_bytes(values: [i32; 2], min: i32) -> u16 {
    u16::from_le_bytes(values.map(|value| value.clamp(min, min + 255) as u8))
}

fn packing(name: &str) -> Option<Kernel> {
    Some(match name {
        "pack_b32_f16" => fast(|a: Half, b: Half| pack(a.0, b.0)),
        "sat_pk_u8_i16" => slow(|a: i32| saturated_bytes([a << 16 >> 16, a >> 16], 0)),
        "ashr_pk_i8_i32" => slow(|a: i32, b: i32, by: u32| {
            saturated_bytes([a, b].map(|x| x.wrapping_shr(by)), -128)
        }),
        "ashr_pk_u8_i32" => {
            slow(|a: i32, b: i32, by: u32| saturated_bytes([a, b].map(|x| x.wrapping_shr(by)), 0))
        }
        _ => return None,
    })
}
