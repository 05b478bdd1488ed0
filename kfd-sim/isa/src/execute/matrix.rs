//! Matrix multiplication across a wave.
//!
//! AMD does not publish how the sums are rounded. Single and double precision factors go through a
//! chain of fused multiply-adds; narrower ones are summed in double precision and rounded once.

use super::Unit;
use super::conversion::dword;
use crate::instruction::{Element, Factor, Matrix, Place};
use crate::row::ROW;
use crate::semantics::float::{Float, Half, from_brain, to_brain};
use crate::semantics::minifloat::scale_factor;
use crate::simd::wide;
use crate::wave::{Wave, mode};

/// The most elements in a factor or a result, over all blocks.
const ELEMENTS: usize = 2048;

/// Unpacked matrices. Allocated when first needed, since most kernels have none.
#[derive(Debug)]
#[repr(C, align(64))]
pub(super) struct Temporaries {
    /// A and B, each with the first element of every line, then the second, and so on.
    pub(super) factors: [[f64; ELEMENTS]; 2],
    /// Row after row.
    pub(super) results: [f64; ELEMENTS],
    /// For each element of a sparse A, the element of B's line that it meets.
    partners: [u8; ELEMENTS],
}

impl Temporaries {
    #[cold]
    pub(super) fn boxed() -> Box<Self> {
        let zeros = [0.0; ELEMENTS];
        Box::new(Self { factors: [zeros; 2], results: zeros, partners: [0; ELEMENTS] })
    }
}

/// The values that start at bit `shift` of `low`, and may go on in `high`.
#[inline(always)]
fn values<const N: usize>(element: Element, [low, high]: [&[u32; N]; 2], shift: u32) -> [f64; N] {
    let mut values = [0.0; N];
    macro_rules! each {
        (|$lane:ident| $value:expr) => {
            for $lane in 0..N {
                values[$lane] = f64::from($value);
            }
        };
    }
    let shift = shift & 31;
    match element {
        Element::Half => each!(|lane| Half((low[lane] >> shift) as u16).to_f32()),
        Element::Brain => each!(|lane| from_brain((low[lane] >> shift) as u16)),
        Element::Single => each!(|lane| f32::from_bits(low[lane])),
        Element::ShortSingle => each!(|lane| f32::from_bits(low[lane] & !0x1fff)),
        Element::Double => {
            each!(|lane| f64::from_bits(u64::from(low[lane]) | u64::from(high[lane]) << 32))
        }
        Element::Small(format) => {
            each!(|lane| format.value(low[lane] >> shift | high[lane] << 1 << (31 - shift)))
        }
        Element::Integer { bits, signed } => {
            let (mask, sign) = (u32::MAX >> (32 - bits), u32::from(signed) << (bits - 1));
            each!(|lane| (low[lane] >> shift & mask ^ sign).wrapping_sub(sign) as i32)
        }
    }
    values
}

/// The element at `bit` of the registers from `first` on, in `N` lanes from `lane` on.
#[inline(always)]
fn read<const N: usize>(
    wave: &Wave,
    element: Element,
    first: u16,
    (lane, bit): (usize, usize),
) -> [f64; N] {
    let (low, high) = (first + (bit / 32) as u16, first + ((bit + element.bits() - 1) / 32) as u16);
    let index = lane % ROW / N;
    let lanes = |register| &wave.row(register, lane / ROW).0.as_chunks::<N>().0[index];
    values(element, [lanes(low), lanes(high)], bit as u32)
}

#[inline(always)]
fn unpack(wave: &Wave, factor: &Factor, lines: usize, to: &mut [f64; ELEMENTS]) {
    // There are 16, 32 or 64 lines, so a quarter of a wave64 lies within one group.
    for quarter in 0..lines * usize::from(factor.groups) / 16 {
        let (group, line) = (quarter * 16 / lines, quarter * 16 % lines);
        let lane = 16 * usize::from(factor.quarters[quarter]);
        for index in 0..usize::from(factor.per_lane) {
            let bit = index * factor.element.bits();
            let mut values = read::<16>(wave, factor.element, factor.register, (lane, bit));
            if factor.negate[index % 2] {
                values.iter_mut().for_each(|value| *value = -*value);
            }
            to[factor.position(group, index) * lines + line..][..16].copy_from_slice(&values);
        }
    }
    if let Some((place, first_bit)) = factor.scale {
        let mut scales = [0.0; 64];
        for lane in 0..64 {
            scales[lane] = scale_factor((dword(wave, place, 0, lane) >> first_bit) as u8);
        }
        for (position, values) in to.chunks_exact_mut(lines).enumerate() {
            let scales = &scales[position / 32 * lines..][..lines];
            (0..lines).for_each(|line| values[line] *= scales[line]);
        }
    }
}

#[inline(never)]
fn find_partners(
    wave: &Wave,
    a: &Factor,
    lines: usize,
    indices: (u16, u8),
    to: &mut [u8; ELEMENTS],
) {
    for lane in 0..lines * usize::from(a.groups) {
        let source = 16 * usize::from(a.quarters[lane / 16]) + lane % 16;
        let (bits, group, line) =
            (wave.lane(indices.0, source) >> indices.1, lane / lines, lane % lines);
        for index in 0..usize::from(a.per_lane) {
            let position = a.position(group, index);
            to[position * lines + line] =
                (position / 2 * 4) as u8 | (bits >> (2 * index)) as u8 & 3;
        }
    }
}

/// The lane and bit where a result's `index`th `N` elements start.
fn piece_position<const N: usize>(wave: &Wave, matrix: &Matrix, index: usize) -> (usize, usize) {
    let pieces = usize::from(matrix.size) / N;
    let (lane, bit) = matrix.result_position(wave.wave64, index / pieces);
    (lane + index % pieces * N, bit)
}

#[inline(never)]
fn addend<const N: usize>(wave: &Wave, matrix: &Matrix, piece: usize) -> [f64; N] {
    let mut row = match matrix.addend {
        Place::Vector(first) => {
            read(wave, matrix.accumulator, first, piece_position::<N>(wave, matrix, piece))
        }
        place => {
            let [low, high] = [0, 1].map(|index| [dword(wave, place, index, 0)]);
            [values(matrix.accumulator, [&low, &high], 0)[0]; N]
        }
    };
    if matrix.absolute_addend {
        row.iter_mut().for_each(|value| *value = value.abs());
    }
    if matrix.negate_addend {
        row.iter_mut().for_each(|value| *value = -*value);
    }
    row
}

/// Where an element of A is, and the line of B that it meets, for a `line` of the result.
#[inline(always)]
fn terms<'w>(
    matrix: &Matrix,
    partners: &'w [u8; ELEMENTS],
    size: usize,
    line: usize,
) -> impl Iterator<Item = (usize, usize)> + use<'w> {
    let (lines, (mask, chosen), block) = (matrix.lines(), matrix.broadcast, line / size);
    let row = (block & !usize::from(mask) | usize::from(chosen)) * size + line % size;
    let is_sparse = matrix.sparsity.is_some();
    (0..matrix.factors[0].depth()).map(move |position| {
        let at = position * lines + row;
        (at, if is_sparse { partners[at].into() } else { position } * (lines / size) + block)
    })
}

/// Adds the products to the results, summing in `F`. The product of two narrow factors is exact in a
/// double, so fusing changes nothing there.
#[inline(always)]
fn multiply<F: Float, const N: usize>(matrix: &Matrix, work: &mut Temporaries) {
    let Temporaries { factors: [a, b], results, partners } = work;
    let b = b.as_chunks::<N>().0;
    for (line, result) in results.as_chunks_mut::<N>().0[..matrix.lines()].iter_mut().enumerate() {
        let mut sums = [F::nearest(0.0); N];
        (0..N).for_each(|column| sums[column] = F::nearest(result[column]));
        for (left, right) in terms(matrix, partners, N, line) {
            let (left, right) = (F::nearest(a[left]), &b[right]);
            for column in 0..N {
                sums[column] = left.nearest_fma(F::nearest(right[column]), sums[column]);
            }
        }
        (0..N).for_each(|column| result[column] = sums[column].to_f64());
    }
}

/// As [`multiply`], an element at a time.
fn multiply_plainly<F: Float>(matrix: &Matrix, work: &mut Temporaries) {
    let (Temporaries { factors: [a, b], results, partners }, size) = (work, matrix.size.into());
    for (index, result) in results[..matrix.lines() * size].iter_mut().enumerate() {
        let add = |sum: F, (left, right): (usize, usize)| {
            F::nearest(a[left]).nearest_fma(F::nearest(b[right * size + index % size]), sum)
        };
        *result =
            terms(matrix, partners, size, index / size).fold(F::nearest(*result), add).to_f64();
    }
}

#[inline(never)]
fn write<const N: usize>(wave: &mut Wave, matrix: &Matrix, piece: usize, mut sums: [f64; N]) {
    let (lane, bit) = piece_position::<N>(wave, matrix, piece);
    if matrix.heeds_overflow_mode && wave.mode & mode::HALF_OVERFLOW != 0 {
        let greatest = if matrix.accumulator == Element::Half { 65504.0 } else { f32::MAX.into() };
        for sum in sums.iter_mut().filter(|sum| sum.is_finite()) {
            *sum = sum.clamp(-greatest, greatest);
        }
    }
    let (register, shift) = (matrix.destination + (bit / 32) as u16, (bit % 32) as u32);
    macro_rules! each {
        ($register:expr, |$old:pat_param, $sum:ident| $new:expr) => {{
            let row =
                &mut wave.row_mut($register, lane / ROW).0.as_chunks_mut::<N>().0[lane % ROW / N];
            for column in 0..N {
                let ($old, $sum) = (row[column], sums[column]);
                row[column] = $new;
            }
        }};
    }
    let beside = |old: u32, short: u16| old & !(0xffff << shift) | u32::from(short) << shift;
    match matrix.accumulator {
        Element::Half => each!(register, |old, sum| beside(old, Half::nearest(sum).0)),
        Element::Brain => each!(register, |old, sum| beside(old, to_brain(sum as f32))),
        Element::Double => {
            each!(register, |_, sum| sum.to_bits() as u32);
            each!(register + 1, |_, sum| (sum.to_bits() >> 32) as u32);
        }
        Element::Integer { .. } if matrix.clamp => each!(register, |_, sum| sum as i32 as u32),
        Element::Integer { .. } => each!(register, |_, sum| sum as i64 as u32),
        _ => each!(register, |_, sum| (sum as f32).to_bits()),
    }
}

wide! {
    /// Returns whether no result is a NaN. The host picks their signs and payloads, and may pick
    /// otherwise in a vector.
    ///
    /// # Safety
    ///
    /// [`Simd::detect`](crate::simd::Simd::detect) has said yes.
    unsafe fn compute_wide(wave: &Wave, matrix: &Matrix, work: &mut Temporaries) -> bool {
        for (factor, to) in matrix.factors.iter().zip(&mut work.factors) {
            unpack(wave, factor, matrix.lines(), to);
        }
        match (matrix.factors[0].element, matrix.size) {
            (Element::Single, 4) => multiply::<f32, 4>(matrix, work),
            (Element::Single, 16) => multiply::<f32, 16>(matrix, work),
            (Element::Single, _) => multiply::<f32, 32>(matrix, work),
            (_, 4) => multiply::<f64, 4>(matrix, work),
            (_, 16) => multiply::<f64, 16>(matrix, work),
            _ => multiply::<f64, 32>(matrix, work),
        }
        let results = &work.results[..matrix.lines() * usize::from(matrix.size)];
        !results.iter().fold(false, |any, result| any | result.is_nan())
    }
}

#[cold]
fn compute_plainly(wave: &Wave, matrix: &Matrix, work: &mut Temporaries) {
    for (factor, to) in matrix.factors.iter().zip(&mut work.factors) {
        unpack(wave, factor, matrix.lines(), to);
    }
    match matrix.factors[0].element {
        Element::Single => multiply_plainly::<f32>(matrix, work),
        _ => multiply_plainly::<f64>(matrix, work),
    }
}

impl Unit<'_> {
    /// Matrix instructions ignore EXEC.
    #[inline(never)]
    pub(super) fn matrix(&mut self, matrix: &Matrix) {
        match matrix.size {
            4 => self.in_pieces::<4>(matrix),
            _ => self.in_pieces::<16>(matrix),
        }
    }

    /// Reads and writes results `N` at a time.
    fn in_pieces<const N: usize>(&mut self, matrix: &Matrix) {
        let (wave, lines) = (&mut *self.wave, matrix.lines());
        let work = &mut **self.work.matrix.get_or_insert_with(Temporaries::boxed);
        if let Some(indices) = matrix.sparsity {
            find_partners(wave, &matrix.factors[0], lines, indices, &mut work.partners);
        }
        let pieces = lines * usize::from(matrix.size) / N;
        let start = |work: &mut Temporaries| {
            for (piece, to) in work.results.as_chunks_mut().0[..pieces].iter_mut().enumerate() {
                *to = addend::<N>(wave, matrix, piece);
            }
        };
        start(work);
        // SAFETY: `simd` is set only if the CPU has the features.
        if !(self.simd.is_wide() && unsafe { compute_wide(wave, matrix, work) }) {
            start(work);
            compute_plainly(wave, matrix, work);
        }
        // The destination may overlap the addend, so it is written last.
        for piece in 0..pieces {
            write(wave, matrix, piece, work.results.as_chunks::<N>().0[piece]);
        }
    }
}
