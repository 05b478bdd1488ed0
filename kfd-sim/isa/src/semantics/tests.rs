//! Lane operations against the host CPU, LLVM's software floats and plain definitions.

use fastrand::Rng;
use rustc_apfloat::{Float as _, FloatConvert, ieee};

use super::float::{Env, Float, Half};
use super::kernel::{Kind, RowAt, RowOp, Value, join};
use super::{lane_operation, scalar};
use crate::opcodes::table::OPCODES;
use crate::row::{ROW, Row};
use crate::simd::{MAY_USE_AVX512, Simd};
use crate::step::{Chains, Context, Registers, Step};

/// Bits that are often at an edge, as integers or as floats of any size.
pub(crate) fn edgy(random: &mut Rng) -> u64 {
    let edges = [
        0, 1, 0x7fff, 0x8000, 0xffff, 0x7f80, 0x7ff0, 0x7c00, 0x3c00, 0x3f80, 0x0080, 0x0010,
        0x7f7f,
    ];
    (0..4).fold(0, |bits, _| {
        bits << 16
            | if random.bool() { edges[random.usize(..edges.len())] } else { random.u64(..1 << 16) }
    })
}

fn apply(name: &str, mut env: Env, sources: &[u64]) -> (u64, bool) {
    let kernel = lane_operation(name).expect(name);
    env.immediate = kernel.immediate;
    (kernel.one)(&mut env, std::array::from_fn(|index| sources.get(index).copied().unwrap_or(0)))
}

fn same<F: Float>(a: F, b: F) -> bool {
    a.bits() == b.bits() || (a.is_nan() && b.is_nan())
}

#[test]
fn halves_convert_as_llvms_software_floats_do() {
    for bits in (0..=u16::MAX).filter(|bits| bits & 0x7fff <= 0x7c00) {
        let exact: ieee::Double = ieee::Half::from_bits(bits.into()).convert(&mut false).value;
        let value = Half(bits).to_f64();
        assert_eq!(u128::from(value.to_bits()), exact.to_bits());
        let tie = if bits & 0x7fff < 0x7bff {
            (value + Half(bits + 1).to_f64()) / 2.0
        } else {
            65520f64.copysign(value)
        };
        for wide in [value, tie, tie.next_up(), tie.next_down()] {
            let narrow: ieee::Half =
                ieee::Double::from_bits(wide.to_bits().into()).convert(&mut false).value;
            assert_eq!(u128::from(Half::nearest(wide).0), narrow.to_bits(), "{wide:e}");
        }
    }
}

#[test]
fn half_fma_rounds_once() {
    let mut random = Rng::with_seed(1);
    for _ in 0..50_000 {
        let sources = [(); 3].map(|()| edgy(&mut random) & 0xffff);
        let [a, b, c] = sources.map(|bits| ieee::Half::from_bits(bits.into()));
        let expected = Half(a.mul_add(b, c).value.to_bits() as u16);
        assert!(
            same(Half::from_bits(apply("fma_f16", Env::default(), &sources).0), expected),
            "{sources:x?}"
        );
    }
}

/// The host's result and exception flags for a sum or product, under one of MXCSR's rounding modes.
#[cfg(target_arch = "x86_64")]
fn host_arithmetic(multiply: bool, mode: u32, mut a: f64, b: f64) -> (f64, u32) {
    let (mut control, mut saved) = (0x1f80 | mode << 13, 0u32);
    // SAFETY: these are SSE2 instructions on our own variables, and MXCSR is restored within the block.
    unsafe {
        std::arch::asm!(
            "stmxcsr [{saved}]", "ldmxcsr [{control}]",
            "test {multiply}, {multiply}", "jz 2f", "mulsd {a}, {b}", "jmp 3f", "2:", "addsd {a}, {b}", "3:",
            "stmxcsr [{control}]", "ldmxcsr [{saved}]",
            saved = in(reg) &raw mut saved, control = in(reg) &raw mut control, multiply = in(reg_byte) u8::from(multiply),
            a = inout(xmm_reg) a, b = in(xmm_reg) b,
        );
    }
    (a, control)
}

#[test]
#[cfg(target_arch = "x86_64")]
fn directed_rounding_and_the_inexact_flag_equal_the_hosts() {
    let mut random = Rng::with_seed(2);
    for _ in 0..40_000 {
        let (a, mode, multiply) = (edgy(&mut random), random.u8(..4), random.bool());
        let b = if random.bool() {
            edgy(&mut random)
        } else {
            a ^ random.u64(..) & 0x803f_ffff_ffff_ffff & edgy(&mut random)
        };
        // x86 numbers "down" and "up" the other way round.
        let (expected, flags) = host_arithmetic(
            multiply,
            [0, 2, 1, 3][usize::from(mode)],
            f64::from_bits(a),
            f64::from_bits(b),
        );
        let mut env = Env { rounding: mode << 2, exact: true, ..Env::default() };
        let (result, _) = (lane_operation(if multiply { "mul_f64" } else { "add_f64" })
            .unwrap()
            .one)(&mut env, [a, b, 0, 0]);
        assert!(
            same(f64::from_bits(result), expected),
            "{a:x} {b:x} in mode {mode}: {result:x}, not {expected:e}"
        );
        assert_eq!(u32::from(env.raised) & 32, flags & 32, "{a:x} {b:x} in mode {mode}");
    }
}

/// Newton's iteration between the three division instructions, as compilers order it.
fn divide<F: Float>(suffix: &str, n: F, d: F) -> F {
    let step =
        |name: &str, sources: &[u64]| apply(&format!("{name}_{suffix}"), Env::default(), sources);
    let fma = |a: F, b: F, c: F| a.nearest_fma(b, c);
    let scaled_d = F::from_bits(step("div_scale", &[d.bits(), d.bits(), n.bits()]).0);
    let (scaled_n, flag) = step("div_scale", &[n.bits(), d.bits(), n.bits()]);
    let residue = |quotient: F, of: F| fma(scaled_d.negated(), quotient, of);
    let (scaled_n, estimate) =
        (F::from_bits(scaled_n), F::from_bits(step("rcp", &[scaled_d.bits()]).0));
    let reciprocal = fma(residue(estimate, F::nearest(1.0)), estimate, estimate);
    let rough = F::from_host(scaled_n.host() * reciprocal.host());
    let close = fma(residue(rough, scaled_n), reciprocal, rough);
    let last = step(
        "div_fmas",
        &[residue(close, scaled_n).bits(), reciprocal.bits(), close.bits(), flag.into()],
    )
    .0;
    F::from_bits(step("div_fixup", &[last, d.bits(), n.bits()]).0)
}

#[test]
fn division_is_correctly_rounded_over_the_whole_range() {
    let mut random = Rng::with_seed(3);
    for _ in 0..40_000 {
        let (n, d) = (f64::from_bits(edgy(&mut random)), f64::from_bits(edgy(&mut random)));
        assert!(same(divide("f64", n, d), n / d), "{n:e} / {d:e}");
        let (n, d) = (f32::from_bits(n.to_bits() as u32), f32::from_bits(d.to_bits() as u32));
        assert!(same(divide("f32", n, d), n / d), "{n:e} / {d:e}");
    }
}

#[test]
fn trig_preop_reduces_huge_angles_as_the_hosts_sine_does() {
    for exponent in (0..1020).step_by(7) {
        let angle = 1.234_567_890_123 * 2f64.powi(exponent);
        let scaled = if exponent >= 945 { angle * 2f64.powi(-128) } else { angle };
        // Each product is split into two doubles, and whole turns of four quarters are dropped.
        let quarters = (0..3).fold(0.0, |sum, segment| {
            let part = f64::from_bits(
                apply("trig_preop_f64", Env::default(), &[angle.to_bits(), segment]).0,
            );
            sum + scaled * part % 4.0 + scaled.mul_add(part, -(scaled * part)) % 4.0
        });
        assert!(
            ((quarters * std::f64::consts::FRAC_PI_2).sin() - angle.sin()).abs() < 1e-13,
            "{angle:e}"
        );
    }
}

#[test]
fn integer_operations_equal_wide_arithmetic() {
    type Definition = fn(i128, i128, i128) -> i128;
    fn signed(value: i128, bits: u32) -> i128 {
        value << (128 - bits) >> (128 - bits)
    }
    let cases: [(&str, bool, Definition); 12] = [
        ("add_nc_u32", true, |a, b, _| (a + b).min(u32::MAX.into())),
        ("sub_nc_u32", true, |a, b, _| (a - b).max(0)),
        ("sub_nc_i32", true, |a, b, _| {
            (signed(a, 32) - signed(b, 32)).clamp(i32::MIN.into(), i32::MAX.into())
        }),
        ("mul_hi_i32", false, |a, b, _| (signed(a, 32) * signed(b, 32)) >> 32),
        ("mad_i32_i24", false, |a, b, c| signed(a, 24) * signed(b, 24) + c),
        ("mad_u32_u16", true, |a, b, c| (a % 65536 * (b % 65536) + c).min(u32::MAX.into())),
        ("bfe_i32", false, |a, b, c| {
            if c % 32 == 0 { 0 } else { signed(signed(a, 32) >> (b % 32), c as u32 % 32) }
        }),
        ("alignbit_b32", false, |a, b, c| ((a << 32) + b) >> (c % 32)),
        ("med3_u32", false, |a, b, c| a + b + c - a.min(b).min(c) - a.max(b).max(c)),
        ("cls_i32", false, |a, _, _| {
            (1..32).find(|bit| a >> (31 - bit) & 1 != a >> 31).unwrap_or(-1)
        }),
        ("dot4_i32_i8", false, |a, b, c| {
            c + (0..4).map(|i| signed(a >> (8 * i), 8) * signed(b >> (8 * i), 8)).sum::<i128>()
        }),
        ("sad_u8", false, |a, b, c| {
            c + (0..4).map(|i| ((a >> (8 * i)) % 256 - (b >> (8 * i)) % 256).abs()).sum::<i128>()
        }),
    ];
    let mut random = Rng::with_seed(4);
    for (name, clamp, definition) in cases {
        for _ in 0..2000 {
            let sources = [(); 3].map(|()| edgy(&mut random) >> 32);
            let expected =
                definition(sources[0].into(), sources[1].into(), sources[2].into()) as u32;
            assert_eq!(
                apply(name, Env { clamp, ..Env::default() }, &sources).0,
                expected.into(),
                "{name} {sources:x?}"
            );
        }
    }
}

#[test]
fn operations_that_work_in_dwords_equal_the_hosts_whole_ones() {
    let mut random = Rng::with_seed(7);
    for _ in 0..2000 {
        let [a, b, c] = [(); 3].map(|()| edgy(&mut random));
        let by = random.u32(..);
        let of = |name, sources: &[u64]| apply(name, Env::default(), sources);
        assert_eq!(of("lshlrev_b64", &[by.into(), a]).0, a.wrapping_shl(by));
        assert_eq!(of("lshrrev_b64", &[by.into(), a]).0, a.wrapping_shr(by));
        assert_eq!(of("ashrrev_i64", &[by.into(), a]).0, (a as i64).wrapping_shr(by) as u64);
        assert_eq!(of("lshl_add_u64", &[a, by.into(), c]).0, (a << (by & 7)).wrapping_add(c));
        assert_eq!(
            of("mad_u64_u32", &[a >> 32, b >> 32, c]),
            ((a >> 32) * (b >> 32)).overflowing_add(c)
        );
        let (bytes, selector) = (a.to_le_bytes(), usize::from(random.u8(..20)));
        let permuted = match selector {
            0..8 => bytes[selector],
            8..12 => (bytes[selector % 4 * 2 + 1] as i8 >> 7) as u8,
            12 => 0,
            _ => 255,
        };
        assert_eq!(
            of("perm_b32", &[a >> 32, a, (selector << 8) as u64]).0 as u16 >> 8,
            permuted.into()
        );
        let (single, power) = (f32::from_bits(b as u32), random.i32(-600..600));
        let scaled = f32::from_bits(of("ldexp_f32", &[b, power as u64]).0 as u32);
        let soft = ieee::Single::from_bits(single.to_bits().into()).scalbn(power).to_bits();
        assert!(same(scaled, f32::from_bits(soft as u32)), "{single:e} {power}");
    }
}

#[test]
fn exp2_rounds_as_the_hosts_does() {
    for single in (0..=u32::MAX).step_by(4099).map(f32::from_bits) {
        let (ours, hosts) = (super::real::exp2_for_single(single.into()), f64::from(single).exp2());
        assert!(same(ours as f32, hosts as f32), "{single:e}");
    }
}

#[test]
fn comparisons_equal_the_hosts() {
    let mut random = Rng::with_seed(5);
    for _ in 0..2000 {
        let sources = [edgy(&mut random) & 0xffff_0001, edgy(&mut random) & 0xffff_0001];
        let ([x, y], [i, j]) =
            (sources.map(|bits| f32::from_bits(bits as u32)), sources.map(|bits| bits as i32));
        let unordered = x.is_nan() || y.is_nan();
        let floats = [
            ("lt", x < y),
            ("ge", x >= y),
            ("neq", x != y),
            ("lg", x != y && !unordered),
            ("nle", x > y || unordered),
            ("u", unordered),
        ];
        for (predicate, expected) in floats {
            assert_eq!(
                apply(&format!("cmp_{predicate}_f32"), Env::default(), &sources).1,
                expected,
                "{x} {predicate} {y}"
            );
        }
        for (predicate, expected) in [
            ("lt", i < j),
            ("le", i <= j),
            ("eq", i == j),
            ("lg", i != j),
            ("ge", i >= j),
            ("gt", i > j),
        ] {
            let operation = scalar::operation(&format!("cmp_{predicate}_i32")).unwrap();
            assert_eq!(
                (operation.apply.call)(sources[0], sources[1], 0, !expected).1,
                expected,
                "{i} {predicate} {j}"
            );
        }
    }
}

#[test]
fn every_row_loop_equals_its_single_lane_form() {
    let mut random = Rng::with_seed(6);
    let named = [false, true].into_iter().flat_map(|allowed| {
        MAY_USE_AVX512.set(allowed);
        OPCODES.iter().filter_map(|opcode| {
            Some((opcode.name, lane_operation(opcode.name.strip_prefix("v_")?)?))
        })
    });
    for (name, kernel) in named {
        let mut rows = [(); 8].map(|()| Row([(); ROW].map(|()| edgy(&mut random) as u32)));
        let (mask, ieee, immediate) = (random.u32(..), random.bool(), kernel.immediate);
        let mut env = Env { ieee, immediate, ..Env::default() };
        // Operations with no row loop still run, since none may panic.
        let expected = (0..ROW).map(|lane| {
            let sources = std::array::from_fn(|index| match kernel.sources[index] {
                Kind::Mask => (mask >> lane).into(),
                _ => join([&rows[2 * index], &rows[2 * index + 1]], lane),
            });
            (kernel.one)(&mut env, sources)
        });
        let expected: Vec<_> = expected.collect();
        let Some(run) = kernel.row.filter(|_| Simd::detect().is_wide()) else { continue };
        let pair = |first: usize| [first, first + 1].map(RowAt::new);
        let (sources, result) = ([0, 2, 4].map(pair), pair(6));
        let op = RowOp { sources, result, exec: 0, mask: 1, flags_to: [2; 2], ieee, immediate };
        let mut sgprs = [mask; 256];
        (sgprs[0], rows[7]) = (u32::MAX, Row::default());
        let registers = Registers { rows: rows.as_mut_ptr(), sgprs: &raw mut sgprs };
        // SAFETY: the CPU has the features, the rows exist, and no row operation has a context.
        unsafe { Chains::new(&[Step::new(run, op)]).run(|| registers, Context::dangling()) };
        for (lane, (value, flag)) in expected.into_iter().enumerate() {
            let result = join([&rows[6], &rows[7]], lane);
            assert!(kernel.result.dwords() == 0 || result == value, "{name}");
            assert!(!kernel.flag || (sgprs[2] >> lane & 1 != 0) == flag, "{name}");
        }
    }
}
