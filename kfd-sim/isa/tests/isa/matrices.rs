//! Matrix products, with operands placed as AMD's guides to MFMA and WMMA place them.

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
