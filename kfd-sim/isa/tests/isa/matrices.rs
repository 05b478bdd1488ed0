//! Matrix products, with operands placed as AMD's guides to MFMA and WMMA place them.

use crate::assembled::{assemble, one_wave, with_lanes, with_wave_size};
use crate::compiled::Compiled;
use crate::gpu::Gpu;

#[test]
#[ignore = "needs clang-22 and ld.lld-22"]
fn products_equal_the_hosts() {
    // Target, intrinsic, size, depth, elements per lane of a factor, its first k, and the row of result `r`.
    for (target, call, size, depth, held, first_k, row) in [
        ("gfx1100", "wmma_f32_16x16x16_f16_w32(a, b, c)", 16, 16, 16, "0", "2 * r + t / 16"),
        (
            "gfx1201",
            "wmma_f32_16x16x16_f16_w32_gfx12(a, b, c)",
            16,
            16,
            8,
            "t / 16 * 8",
            "t / 16 * 8 + r",
        ),
        (
            "gfx908",
            "mfma_f32_16x16x16f16(a, b, c, 0, 0, 0)",
            16,
            16,
            4,
            "t / 16 * 4",
            "t / 16 * 4 + r",
        ),
        (
            "gfx942",
            "mfma_f32_32x32x8f16(a, b, c, 0, 0, 0)",
            32,
            8,
            4,
            "t / 32 * 4",
            "r / 4 * 8 + t / 32 * 4 + r % 4",
        ),
    ] {
        let lanes = if target.starts_with("gfx9") { 64 } else { 32 };
        let results = size * size / lanes;
        let source = format!(
            "__attribute__((amdgpu_kernel)) void run(int *left, int *right, float *out) {{
                unsigned t = __builtin_amdgcn_workitem_id_x(), line = t % {size};
                _Float16 __attribute__((ext_vector_type({held}))) a, b;
                float __attribute__((ext_vector_type({results}))) c = 1;
                for (int e = 0; e < {held}; e++) a[e] = left[line * {depth} + {first_k} + e], b[e] = right[({first_k} + e) * {size} + line];
                c = __builtin_amdgcn_{call};
                for (int r = 0; r < {results}; r++) out[({row}) * {size} + line] = c[r];
            }}"
        );
        let mut random = fastrand::Rng::with_seed(1);
        let [left, right] =
            [(); 2].map(|()| (0..size * depth).map(|_| random.i32(-99..99)).collect::<Vec<_>>());
        let mut gpu = Gpu::new(target);
        let arguments =
            [gpu.upload(&left), gpu.upload(&right), gpu.upload(&vec![0f32; size * size])];
        let registers =
            Compiled::new(target, "-O2", &source).load(&mut gpu, lanes as u32, &arguments);
        gpu.run_cleanly(&registers, 1);
        let product = |at: usize| {
            1 + (0..depth)
                .map(|k| left[at / size * depth + k] * right[k * size + at % size])
                .sum::<i32>()
        };
        let expected: Vec<_> = (0..size * size).map(|at| product(at) as f32).collect();
        assert_eq!(gpu.download::<f32>(arguments[2], size * size), expected, "{call}");
    }
}

/// The bits of `v[register]` in `lane` before any mask, as `matrix_products.py` has them.
fn mixed(register: usize, lane: usize) -> u32 {
    let number = ((register * 64 + lane) as u64).wrapping_mul(0x9e37_79b9_7f4a_7c15);
    ((number ^ number >> 29).wrapping_mul(0xbf58_476d_1ce4_e5b9) >> 32) as u32
}

/// Runs `instruction` on v8 to v63, and digests v32 to v63. `masks` are A's, B's and C's random and set bits.
fn digest_after(target: &str, lanes: usize, instruction: &str, masks: &[u64]) -> u64 {
    let word = |(lane, register): (usize, usize)| {
        let [random, set] = match register {
            ..16 => [masks[0], masks[1]],
            16..24 => [masks[2], masks[3]],
            24 => [u64::MAX, 0],
            25..32 => [0x0101_0101_0101_0101, 0x7e7e_7e7e_7e7e_7e7e],
            _ => [masks[4], masks[5]],
        }
        .map(|mask| (mask >> (register % 2 * 32)) as u32);
        mixed(register, lane) & random | set
    };
    let each = |line: fn(String, usize) -> String| -> String {
        (8..64)
            .step_by(4)
            .map(|first| line(format!("v[{first}:{}]", first + 3), 4 * first))
            .collect()
    };
    let loads =
        each(|data, offset| format!("global_load_dwordx4 {data}, v0, s[0:1] offset:{offset};"));
    let stores =
        each(|data, offset| format!("global_store_dwordx4 v0, {data}, s[0:1] offset:{offset};"));
    let wait = "s_waitcnt 0";
    let text = format!("v_lshlrev_b32 v0, 8, v0; {loads} {wait}; {instruction}; {stores} s_endpgm");
    let mut gpu = Gpu::new(target);
    let program = gpu.upload(&assemble(&with_lanes(target, lanes), &text));
    let data = gpu.upload(&(0..64 * lanes).map(|at| word((at / 64, at % 64))).collect::<Vec<_>>());
    gpu.run_cleanly(&with_wave_size(one_wave(target, program, data), lanes), 1);
    let words: Vec<u32> = gpu.download(data, 64 * lanes);
    let results = (32..64).flat_map(|register| (0..lanes).map(move |lane| lane * 64 + register));
    results
        .fold(0, |digest, at| digest.wrapping_mul(0x100_0000_01b3).wrapping_add(words[at].into()))
}

#[test]
#[ignore = "needs llvm-mc-22"]
fn every_instruction_and_modifier_agrees_with_amds_calculator() {
    let rows: Vec<_> = include_str!("../generated/matrix_products.txt").lines().skip(1).collect();
    let differs = |row: &&str| {
        let fields: Vec<_> = row.split(" | ").collect();
        let (target, lanes) = fields[0].split_once(' ').unwrap();
        let numbers: Vec<_> =
            fields[2].split(' ').map(|hex| u64::from_str_radix(hex, 16).unwrap()).collect();
        digest_after(target, lanes.parse().unwrap(), fields[1], &numbers) != numbers[6]
    };
    assert!(rows.len() > 300);
    assert_eq!(rows.into_iter().filter(differs).collect::<Vec<_>>(), [""; 0]);
}
