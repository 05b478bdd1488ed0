//! Matrix multiplication across a wave.
//!
//! AMD does not publish how the sums are rounded. Single and double precision factors go through a
//! chain of fused multiply-adds; narrower ones are summed in double precision and rounded once.

use super::Unit;
use super::conversion::dword;
use crate::instruction::{Element, Factor, Matrix, Place};
use crate::semantics::float::{Float, Half, from_brain, to_brain};
use crate::semantics::kernel::ROW;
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

#[inline(never)]
fn addend<const N: usize>(wave: &Wave, matrix: &Matrix, line: usize) -> [f64; N] {
    let mut row = match matrix.addend {
        Place::Vector(first) => {
            read(wave, matrix.accumulator, first, matrix.result_position(wave.wave64, line))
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

/// Sums in `F`. The product of two narrow factors is exact in a double, so fusing changes nothing there.
#[inline(always)]
fn multiply<F: Float, const N: usize>(wave: &Wave, matrix: &Matrix, work: &mut Temporaries) {
    let Temporaries { factors: [a, b], results, partners } = work;
    let (lines, (mask, chosen)) = (matrix.lines(), matrix.broadcast);
    let b = b.as_chunks::<N>().0;
    for (line, result) in results.as_chunks_mut::<N>().0[..lines].iter_mut().enumerate() {
        let block = line / N;
        let row = (block & !usize::from(mask) | usize::from(chosen)) * N + line % N;
        let start = addend::<N>(wave, matrix, line);
        let mut sums = [F::nearest(0.0); N];
        (0..N).for_each(|column| sums[column] = F::nearest(start[column]));
        for position in 0..matrix.factors[0].depth() {
            let at = position * lines + row;
            let partner = if matrix.sparsity.is_some() { partners[at].into() } else { position };
            let (left, right) = (F::nearest(a[at]), &b[partner * (lines / N) + block]);
            for column in 0..N {
                sums[column] = left.nearest_fma(F::nearest(right[column]), sums[column]);
            }
        }
        (0..N).for_each(|column| result[column] = sums[column].to_f64());
    }
}

#[inline(never)]
fn write<const N: usize>(wave: &mut Wave, matrix: &Matrix, line: usize, mut sums: [f64; N]) {
    let (lane, bit) = matrix.result_position(wave.wave64, line);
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

#[inline(always)]
fn square<const N: usize>(wave: &mut Wave, matrix: &Matrix, work: &mut Temporaries) {
    if matrix.factors[0].element == Element::Single {
        multiply::<f32, N>(wave, matrix, work);
    } else {
        multiply::<f64, N>(wave, matrix, work);
    }
    // The destination may overlap the addend, so it is written last.
    for line in 0..matrix.lines() {
        write(wave, matrix, line, work.results.as_chunks::<N>().0[line]);
    }
}

#[inline(always)]
fn execute(wave: &mut Wave, matrix: &Matrix, work: &mut Temporaries) {
    for index in 0..2 {
        unpack(wave, &matrix.factors[index], matrix.lines(), &mut work.factors[index]);
    }
    if let Some(indices) = matrix.sparsity {
        find_partners(wave, &matrix.factors[0], matrix.lines(), indices, &mut work.partners);
    }
    match matrix.size {
        4 => square::<4>(wave, matrix, work),
        16 => square::<16>(wave, matrix, work),
        _ => square::<32>(wave, matrix, work),
    }
}

wide! {
    /// # Safety
    ///
    /// [`Simd::detect`](crate::simd::Simd::detect) has said yes.
    unsafe fn execute_wide(wave: &mut Wave, matrix: &Matrix, work: &mut Temporaries) {
        execute(wave, matrix, work);
    }
}

impl Unit<'_> {
    /// Matrix instructions ignore EXEC.
    #[inline(never)]
    pub(super) fn matrix(&mut self, matrix: &Matrix) {
        let work = self.work.matrix.get_or_insert_with(Temporaries::boxed);
        if self.simd.is_wide() {
            // SAFETY: `simd` is set only if the CPU has the features.
            unsafe { execute_wide(self.wave, matrix, work) }
        } else {
            execute(self.wave, matrix, work);
        }
    }
}
