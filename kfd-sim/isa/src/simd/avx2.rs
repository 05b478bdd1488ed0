//! The functions of `portable`, where they are described, in AVX2. A row is four vectors.
#![allow(unsafe_op_in_unsafe_fn, reason = "the CPU's features are the callers' promise")]

use std::arch::x86_64::*;
use std::mem::transmute;

use super::Near;
use crate::row::Row;
use crate::window::Window;

#[inline(always)]
unsafe fn vectors(row: &Row) -> [__m256i; 4] {
    transmute(*row)
}

#[inline(always)]
unsafe fn row(vectors: [__m256i; 4]) -> Row {
    transmute(vectors)
}

/// A closure would not have the CPU's features, so the intrinsics in it would stay calls.
macro_rules! four {
    (|$index:ident| $value:expr) => {
        [four!($index 0, $value), four!($index 1, $value), four!($index 2, $value), four!($index 3, $value)]
    };
    ($index:ident $number:literal, $value:expr) => {{
        let $index: usize = $number;
        $value
    }};
}

/// `set` in the lanes where the top bit of `mask` is, else `clear`.
#[inline(always)]
unsafe fn choose(mask: __m256i, set: __m256i, clear: __m256i) -> __m256i {
    let (set, clear) = (_mm256_castsi256_ps(set), _mm256_castsi256_ps(clear));
    _mm256_castps_si256(_mm256_blendv_ps(clear, set, _mm256_castsi256_ps(mask)))
}

// With features of their own, these two are optimised once and not again in every operation.

#[inline]
#[target_feature(enable = "avx2")]
pub(crate) unsafe fn blend(to: &mut Row, active: u32, values: &Row) {
    if active == u32::MAX {
        *to = *values;
        return;
    }
    let shifts = _mm256_setr_epi32(31, 30, 29, 28, 27, 26, 25, 24);
    let (new, bits) = (vectors(values), _mm256_set1_epi32(active as i32));
    // Volatile, or this would become masked stores, which the next instruction's loads must wait for.
    let old = four!(|at| std::ptr::from_ref(to).cast::<__m256i>().add(at).read_volatile());
    *to = row(four!(|at| {
        let shifts = _mm256_sub_epi32(shifts, _mm256_set1_epi32(8 * at as i32));
        choose(_mm256_sllv_epi32(bits, shifts), new[at], old[at])
    }));
}

#[inline]
#[target_feature(enable = "avx2")]
pub(crate) unsafe fn top_bits(row: &Row) -> u32 {
    let [a, b, c, d] = vectors(row);
    let bytes = _mm256_packs_epi16(_mm256_packs_epi32(a, b), _mm256_packs_epi32(c, d));
    let in_order = _mm256_permutevar8x32_epi32(bytes, _mm256_setr_epi32(0, 4, 1, 5, 2, 6, 3, 7));
    _mm256_movemask_epi8(in_order) as u32
}

#[inline(always)]
pub(crate) unsafe fn extent(row: &Row) -> (u32, u32) {
    macro_rules! reduce {
        ($of_eight:ident, $of_four:ident) => {{
            let [a, b, c, d] = vectors(row);
            let eight = $of_eight($of_eight(a, b), $of_eight(c, d));
            let four = $of_four(_mm256_castsi256_si128(eight), _mm256_extracti128_si256(eight, 1));
            let two = $of_four(four, _mm_shuffle_epi32(four, 0b1110));
            _mm_cvtsi128_si32($of_four(two, _mm_shuffle_epi32(two, 1))) as u32
        }};
    }
    (reduce!(_mm256_min_epu32, _mm_min_epu32), reduce!(_mm256_max_epu32, _mm_max_epu32))
}

#[inline(always)]
pub(crate) unsafe fn permute(values: &Row, choices: &Row) -> Row {
    let (values, choices) = (vectors(values), vectors(choices));
    row(four!(|at| {
        let [a, b, c, d] = four!(|from| _mm256_permutevar8x32_epi32(values[from], choices[at]));
        let (odd, upper) = (_mm256_slli_epi32(choices[at], 28), _mm256_slli_epi32(choices[at], 27));
        choose(upper, choose(odd, d, c), choose(odd, b, a))
    }))
}

#[inline(always)]
pub(crate) unsafe fn widen_halves(dwords: &[u32; 16], shift: u32) -> [f64; 16] {
    let [a, b] = transmute::<[u32; 16], [__m256i; 2]>(*dwords);
    let (shift, mask) = (_mm_cvtsi32_si128(shift as i32), _mm256_set1_epi32(0xffff));
    let a = _mm256_and_si256(_mm256_srl_epi32(a, shift), mask);
    let b = _mm256_and_si256(_mm256_srl_epi32(b, shift), mask);
    // Packing works within 128 bits, and so leaves the quarters in the order 0, 2, 1, 3.
    let halves = _mm256_packus_epi32(a, b);
    let even = _mm256_cvtph_ps(_mm256_castsi256_si128(halves));
    let odd = _mm256_cvtph_ps(_mm256_extracti128_si256(halves, 1));
    transmute([
        _mm256_cvtps_pd(_mm256_castps256_ps128(even)),
        _mm256_cvtps_pd(_mm256_castps256_ps128(odd)),
        _mm256_cvtps_pd(_mm256_extractf128_ps(even, 1)),
        _mm256_cvtps_pd(_mm256_extractf128_ps(odd, 1)),
    ])
}

#[inline(always)]
pub(crate) unsafe fn near(offsets: &Row, to: &mut Near) -> bool {
    let all = vectors(offsets);
    let distances @ [a, b, c, d] = four!(|at| {
        _mm256_sub_epi32(all[at], _mm256_broadcastd_epi32(_mm256_castsi256_si128(all[at])))
    });
    let any = _mm256_or_si256(_mm256_or_si256(a, b), _mm256_or_si256(c, d));
    to.starts = four!(|at| offsets.0[8 * at]);
    to.choices = row(four!(|at| _mm256_srli_epi32(distances[at], 2)));
    _mm256_testz_si256(any, _mm256_set1_epi32(!28)) != 0
}

#[inline(always)]
pub(crate) unsafe fn gather_near(from: Window<'_>, further: usize, near: &Near) -> Row {
    let choices = vectors(&near.choices);
    row(four!(|at| {
        _mm256_permutevar8x32_epi32(from.read(near.starts[at] as usize + further), choices[at])
    }))
}

#[inline(always)]
pub(crate) fn prefetch(window: Window<'_>, offset: usize) {
    // SAFETY: every x86-64 has the instruction, and it accesses nothing.
    unsafe { _mm_prefetch(window.start().wrapping_add(offset).cast(), _MM_HINT_T0) };
}

/// A lane's `N` dwords, at the bottom of a vector.
#[inline(always)]
unsafe fn dwords<const N: usize>(from: Window<'_>, offset: u32) -> __m128i {
    let at = offset as usize;
    match N {
        1 => _mm_cvtsi32_si128(from.read(at)),
        2 => _mm_cvtsi64_si128(from.read(at)),
        3 => _mm_insert_epi32(_mm_cvtsi64_si128(from.read(at)), from.read(at + 8), 2),
        _ => from.read(at),
    }
}

#[inline(always)]
pub(crate) unsafe fn gather<const N: usize>(from: Window<'_>, offsets: &Row) -> [Row; N] {
    // Gather instructions are slower than this on AMD's CPUs, and on Intel's since Downfall.
    let columns = four!(|at| {
        let [a, b, c, d] = four!(|lane| {
            let (low, high) = (offsets.0[8 * at + lane], offsets.0[8 * at + lane + 4]);
            _mm256_set_m128i(dwords::<N>(from, high), dwords::<N>(from, low))
        });
        let first = (_mm256_unpacklo_epi32(a, b), _mm256_unpacklo_epi32(c, d));
        let last = (_mm256_unpackhi_epi32(a, b), _mm256_unpackhi_epi32(c, d));
        [
            _mm256_unpacklo_epi64(first.0, first.1),
            _mm256_unpackhi_epi64(first.0, first.1),
            _mm256_unpacklo_epi64(last.0, last.1),
            _mm256_unpackhi_epi64(last.0, last.1),
        ]
    });
    let mut rows = [Row::default(); N];
    for index in 0..N {
        rows[index] = row(four!(|at| columns[at][index]));
    }
    rows
}

#[inline(always)]
pub(crate) unsafe fn add_to_all(values: &Row, addend: u32) -> Row {
    let (values, addend) = (vectors(values), _mm256_set1_epi32(addend as i32));
    row(four!(|at| _mm256_add_epi32(values[at], addend)))
}

#[inline(always)]
pub(crate) unsafe fn is_progression(row: &Row, first: u32, step: u32) -> bool {
    let (values, step) = (vectors(row), _mm256_set1_epi32(step as i32));
    let steps = _mm256_mullo_epi32(step, _mm256_setr_epi32(0, 1, 2, 3, 4, 5, 6, 7));
    let mut expected = _mm256_add_epi32(_mm256_set1_epi32(first as i32), steps);
    let mut differences = _mm256_setzero_si256();
    for eight in values {
        differences = _mm256_or_si256(differences, _mm256_xor_si256(eight, expected));
        expected = _mm256_add_epi32(expected, _mm256_slli_epi32(step, 3));
    }
    _mm256_testz_si256(differences, differences) != 0
}

#[inline(always)]
pub(crate) unsafe fn exceeds_by(row: &Row, other: &Row, difference: u32) -> bool {
    let (values, expected) = (vectors(row), vectors(&add_to_all(other, difference)));
    let [a, b, c, d] = four!(|at| _mm256_xor_si256(values[at], expected[at]));
    let wrong = _mm256_or_si256(_mm256_or_si256(a, b), _mm256_or_si256(c, d));
    _mm256_testz_si256(wrong, wrong) != 0
}
