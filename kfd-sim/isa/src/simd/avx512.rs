//! AVX-512, for the commonest operations and the inner loops of matrix products. Each function
//! needs a CPU for which [`has_avx512`](super::has_avx512) says yes.
//!
//! Rust 1.88 has no intrinsics for it. So the products are assembly, and the rest is left out there.

use std::arch::asm;

#[cfg(avx512)]
pub(crate) use rows::*;

/// The functions of `portable`, where they are described. A row is two vectors.
#[cfg(avx512)]
#[allow(unsafe_op_in_unsafe_fn, reason = "the CPU's features are the callers' promise")]
#[allow(clippy::incompatible_msrv, reason = "the build script has looked")]
mod rows {
    use std::arch::x86_64::*;
    use std::mem::transmute;

    use crate::row::Row;

    #[inline]
    #[target_feature(enable = "avx512f")]
    pub(crate) unsafe fn blend(to: &mut Row, active: u32, values: &Row) {
        let ([low, high], to) =
            (transmute::<Row, [__m512i; 2]>(*values), std::ptr::from_mut(to).cast::<__m512i>());
        if active == u32::MAX {
            to.write(low);
            return to.add(1).write(high);
        }
        // Volatile, as in AVX2.
        let old = [to.read_volatile(), to.add(1).read_volatile()];
        to.write(_mm512_mask_blend_epi32(active as u16, old[0], low));
        to.add(1).write(_mm512_mask_blend_epi32((active >> 16) as u16, old[1], high));
    }

    #[inline]
    #[target_feature(enable = "avx512f,avx512dq")]
    pub(crate) unsafe fn top_bits(row: &Row) -> u32 {
        let [low, high] = transmute::<Row, [__m512i; 2]>(*row);
        u32::from(_mm512_movepi32_mask(low)) | u32::from(_mm512_movepi32_mask(high)) << 16
    }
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
