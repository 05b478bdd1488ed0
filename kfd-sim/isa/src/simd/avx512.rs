//! The inner loops of matrix products in AVX-512. They are assembly because Rust 1.88 has no
//! intrinsics for it. Each needs a CPU for which [`is_present`] says yes.

use std::arch::asm;

pub(crate) fn is_present() -> bool {
    std::arch::is_x86_feature_detected!("avx512f")
}

/// Sets the two `to` to the doubles for the low and for the high halves of `dwords`.
#[inline(always)]
pub(crate) unsafe fn widen_pairs(dwords: &[u32; 16], to: [*mut [f64; 16]; 2]) {
    // SAFETY: it reads `dwords` and writes `to`, for which the caller vouches as for the CPU.
    unsafe {
        asm!(
            "vmovdqu32 zmm16, [{from}]",
            "vpsrld zmm17, zmm16, 16",
            ".irp n, 16, 17",
            "vpmovdw ymm\\n, zmm\\n",
            "vcvtph2ps zmm\\n, ymm\\n",
            ".endr",
            "vextractf64x4 ymm18, zmm16, 1",
            "vextractf64x4 ymm19, zmm17, 1",
            ".irp n, 16, 17, 18, 19",
            "vcvtps2pd zmm\\n, ymm\\n",
            ".endr",
            "vmovupd [{low}], zmm16",
            "vmovupd [{low} + 64], zmm18",
            "vmovupd [{high}], zmm17",
            "vmovupd [{high} + 64], zmm19",
            from = in(reg) dwords,
            low = in(reg) to[0],
            high = in(reg) to[1],
            out("zmm16") _, out("zmm17") _, out("zmm18") _, out("zmm19") _,
            options(nostack, preserves_flags),
        );
    }
}

/// To eight rows of 16 `singles`, adds `depth` products of eight doubles of `a` and 16 of `b`, and
/// rounds once. Each next doubles lie `pitch` bytes further on, and `depth` is not zero.
#[inline(always)]
pub(crate) unsafe fn accumulate(
    singles: &mut [[u32; 16]; 8],
    [a, b]: [*const f64; 2],
    pitch: usize,
    depth: usize,
) {
    // SAFETY: it writes only `singles`. The caller vouches for the CPU, and for what is read.
    unsafe {
        asm!(
            // Row n is in the registers 1n and 2n.
            ".irp n, 0, 1, 2, 3, 4, 5, 6, 7",
            "vcvtps2pd zmm1\\n, ymmword ptr [rdi + 64 * \\n]",
            "vcvtps2pd zmm2\\n, ymmword ptr [rdi + 64 * \\n + 32]",
            ".endr",
            "2:",
            "vmovupd zmm0, [rdx]",
            "vmovupd zmm1, [rdx + 64]",
            ".irp n, 0, 1, 2, 3, 4, 5, 6, 7",
            "vbroadcastsd zmm2, qword ptr [rsi + 8 * \\n]",
            "vfmadd231pd zmm1\\n, zmm2, zmm0",
            "vfmadd231pd zmm2\\n, zmm2, zmm1",
            ".endr",
            "add rsi, rax",
            "add rdx, rax",
            "dec rcx",
            "jnz 2b",
            ".irp n, 0, 1, 2, 3, 4, 5, 6, 7",
            "vcvtpd2ps ymm0, zmm1\\n",
            "vcvtpd2ps ymm1, zmm2\\n",
            "vmovups [rdi + 64 * \\n], ymm0",
            "vmovups [rdi + 64 * \\n + 32], ymm1",
            ".endr",
            "vzeroupper",
            in("rdi") singles,
            in("rsi") a,
            in("rdx") b,
            in("rax") pitch,
            in("rcx") depth,
            clobber_abi("C"),
            options(nostack),
        );
    }
}
