//! The usual matrix instruction: one dense block of 16-bit floats, summed into singles.
//!
//! Everything goes by 16 lanes, a "piece" of a register, whose places are worked out beforehand.

use zerocopy::{FromBytes, IntoBytes};

use crate::execute::Unit;
use crate::execute::conversion::dword;
use crate::execute::matrix::Temporaries;
use crate::instruction::{Element, Matrix, Place};
use crate::semantics::float::from_brain;
#[cfg(target_arch = "x86_64")]
use crate::simd::avx512;
use crate::simd::{wide, widen_halves};
use crate::wave::Wave;

pub(super) struct Dense {
    matrix: Matrix,
    /// For each factor: the piece of a register, and where its low halves go. The high ones are
    /// the lines' next elements.
    pairs: [Box<[[u16; 2]]>; 2],
    /// For each 16 columns and then each row, its piece of the addend and of the result.
    sums: Box<[[u16; 2]]>,
    #[cfg(target_arch = "x86_64")]
    has_avx512: bool,
}

impl Dense {
    pub(super) fn new(matrix: &Matrix, wave: &Wave) -> Option<Self> {
        let (size, element) = (usize::from(matrix.size), matrix.factors[0].element);
        let is_plain = matrix.factors.iter().all(|it| {
            (it.element, it.negate) == (element, [false; 2]) && it.scale.is_none() && it.run >= 2
        });
        let suits = is_plain
            && matches!(element, Element::Half | Element::Brain)
            && (matrix.blocks, matrix.sparsity, matrix.broadcast) == (1, None, (0, 0))
            && matrix.accumulator == Element::Single
            && size >= 16
            && !(matrix.absolute_addend || matrix.negate_addend || matrix.heeds_overflow_mode);
        if !suits {
            return None;
        }
        let piece = |first: u16, bit: usize, lane: usize| {
            (2 * wave.row_index(first + (bit / 32) as u16, 0) + lane / 16) as u16
        };
        let parts = size / 16;
        let pairs = matrix.factors.map(|factor| {
            let mut pairs = Vec::new();
            for quarter in 0..parts * usize::from(factor.groups) {
                for index in (0..factor.per_lane.into()).step_by(2) {
                    let lane = 16 * usize::from(factor.quarters[quarter]);
                    let to = factor.position(quarter / parts, index) * parts + quarter % parts;
                    pairs.push([piece(factor.register, 16 * index, lane), to as u16]);
                }
            }
            pairs.into()
        });
        let addend = if let Place::Vector(first) = matrix.addend { first } else { 0 };
        let sums = (0..parts * size).map(|index| {
            let (lane, bit) = matrix.result_position(wave.wave64, index % size);
            [addend, matrix.destination].map(|first| piece(first, bit, lane + index / size * 16))
        });
        Some(Self {
            matrix: *matrix,
            pairs,
            sums: sums.collect(),
            #[cfg(target_arch = "x86_64")]
            has_avx512: crate::simd::has_avx512(),
        })
    }

    #[inline(always)]
    unsafe fn widen(&self, dwords: &[u32; 16], [low, high]: [&mut [f64; 16]; 2]) {
        // SAFETY: the caller vouches for the CPU's features, and `new` has looked for AVX-512.
        unsafe {
            match self.matrix.factors[0].element {
                #[cfg(target_arch = "x86_64")]
                Element::Half if self.has_avx512 => avx512::widen_pairs(dwords, [low, high]),
                Element::Half => {
                    (*low, *high) = (widen_halves(dwords, 0), widen_halves(dwords, 16))
                }
                _ => {
                    for (lane, &dword) in dwords.iter().enumerate() {
                        low[lane] = from_brain(dword as u16).into();
                        high[lane] = from_brain((dword >> 16) as u16).into();
                    }
                }
            }
        }
    }

    /// Adds their products to the eight rows from `line` on, in the 16 columns from `column` on.
    #[inline(always)]
    fn accumulate(
        &self,
        singles: &mut [[u32; 16]; 8],
        [a, b]: [&[f64]; 2],
        [line, column]: [usize; 2],
    ) {
        let (size, depth) = (usize::from(self.matrix.size), self.matrix.factors[0].depth());
        let (a, b) = (&a[..depth * size], &b[..depth * size]);
        assert!(depth > 0 && line + 8 <= size && column + 16 <= size);
        #[cfg(target_arch = "x86_64")]
        if self.has_avx512 {
            let starts = [a[line..].as_ptr(), b[column..].as_ptr()];
            // SAFETY: the CPU has it, and each of `depth` steps reads within its `size` doubles.
            return unsafe { avx512::accumulate(singles, starts, size * size_of::<f64>(), depth) };
        }
        // Two rows at a time keep the host's multipliers busy.
        for (two, line) in singles.as_chunks_mut::<2>().0.iter_mut().zip((line..).step_by(2)) {
            let mut sums = [[0.0f64; 16]; 2];
            (0..32).for_each(|at| {
                sums[at / 16][at % 16] = f32::from_bits(two[at / 16][at % 16]).into()
            });
            for (a, b) in a.chunks_exact(size).zip(b.chunks_exact(size)) {
                let (left, right) = (&a[line..][..2], &b[column..][..16]);
                for at in 0..16 {
                    sums[0][at] = left[0].mul_add(right[at], sums[0][at]);
                    sums[1][at] = left[1].mul_add(right[at], sums[1][at]);
                }
            }
            (0..32)
                .for_each(|at| two[at / 16][at % 16] = (sums[at / 16][at % 16] as f32).to_bits());
        }
    }

    wide! {
        /// Leaves a product with a NaN to the general path: the host picks its sign and payload.
        pub(super) unsafe fn run(&self, unit: &mut Unit<'_>) -> Option<()> {
            let (size, addend) = (usize::from(self.matrix.size), self.matrix.addend);
            let constant = matches!(addend, Place::Scalar(_)).then(|| dword(unit.wave, addend, 0, 0));
            let Temporaries { factors, results, .. } =
                &mut **unit.work.matrix.get_or_insert_with(Temporaries::boxed);
            let pieces = pieces_of(unit.wave.rows.as_mut_bytes());
            for (pairs, to) in self.pairs.iter().zip(&mut *factors) {
                let to = to.as_chunks_mut().0;
                for &[from, low] in pairs {
                    let (low, high) = to[low.into()..].split_at_mut(size / 16);
                    // SAFETY: the caller vouches for the CPU's features.
                    unsafe { self.widen(&pieces[usize::from(from)], [&mut low[0], &mut high[0]]) };
                }
            }
            // The result may overlap the addend, so it is written last.
            let singles = &mut pieces_of(results.as_mut_bytes())[..self.sums.len()];
            for (to, &[from, _]) in singles.iter_mut().zip(&self.sums) {
                *to = constant.map_or(pieces[usize::from(from)], |value| [value; 16]);
            }
            for (index, eight) in singles.as_chunks_mut().0.iter_mut().enumerate() {
                let place = [(8 * index) & (size - 1), ((8 * index) >> size.ilog2()) * 16];
                self.accumulate(eight, [&factors[0], &factors[1]], place);
            }
            let magnitudes = singles.as_flattened().iter().map(|bits| bits & !(1 << 31));
            if magnitudes.fold(0, u32::max) > f32::INFINITY.to_bits() {
                return None;
            }
            for (from, &[_, to]) in singles.iter().zip(&self.sums) {
                pieces[usize::from(to)] = *from;
            }
            Some(())
        }
    }
}

#[inline(always)]
fn pieces_of(bytes: &mut [u8]) -> &mut [[u32; 16]] {
    FromBytes::mut_from_bytes(bytes).expect("whole, aligned rows")
}
