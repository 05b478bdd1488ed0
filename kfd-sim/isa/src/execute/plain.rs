//! The short path for lane operations with no modifiers, under the usual floating-point mode.

use super::Unit;
use super::vector::{Temporaries, ZEROS, write_flags};
use crate::instruction::{Place, VectorOp};
use crate::semantics::float::Env;
use crate::semantics::kernel::{Kind, ROW, Row};
use crate::wave::{Wave, mode};

#[inline(always)]
fn rows<'a>(
    wave: &'a Wave,
    op: &VectorOp,
    index: usize,
    half: usize,
    copy: &'a mut [Row; 2],
) -> [&'a Row; 2] {
    let kind = op.kernel.sources[index];
    match op.sources[index].place {
        Place::Vector(register) if kind.is_64_bit() => {
            [wave.row(register, half), wave.row(register + 1, half)]
        }
        Place::Vector(register) => [wave.row(register, half), &ZEROS],
        Place::Scalar(scalar) if kind != Kind::Absent => {
            let value = wave.scalar(scalar);
            if index == 2 && kind == Kind::Mask {
                let bits = (value >> (ROW * half)) as u32;
                (0..ROW).for_each(|lane| copy[0].0[lane] = bits >> lane);
            } else {
                copy[0] = Row([value as u32; ROW]);
            }
            if kind.is_64_bit() {
                copy[1] = Row([(value >> 32) as u32; ROW]);
            }
            [&copy[0], &copy[1]]
        }
        _ => [&ZEROS; 2],
    }
}

/// Programs with a `main` run mostly in one lane, where rows would be a waste.
#[inline(always)]
fn one_lane(wave: &mut Wave, op: &VectorOp, mut env: Env, lane: usize) -> u64 {
    let mut sources = [0; 4];
    for index in 0..3 {
        let kind = op.kernel.sources[index];
        sources[index] = match op.sources[index].place {
            Place::Vector(register) => wave.lane_value(register, kind.is_64_bit(), lane),
            Place::Scalar(scalar) if kind != Kind::Absent => {
                wave.scalar(scalar) >> if kind == Kind::Mask { lane } else { 0 }
            }
            _ => break,
        };
    }
    let (value, flag) = op.kernel.lanes.one(&mut env, sources);
    if op.kernel.result != Kind::Absent {
        wave.set_lane_value(op.destination, op.kernel.result.is_64_bit(), lane, value);
    }
    u64::from(flag) << lane
}

/// Returns the half's flags.
///
/// # Safety
///
/// As for [`Unit::plain`].
#[inline(always)]
unsafe fn one_half(
    wave: &mut Wave,
    op: &VectorOp,
    env: &Env,
    half: usize,
    active: u32,
    temporaries: &mut Temporaries,
) -> u32 {
    let Temporaries { sources: [a, b, c, _], results: [outputs, _], .. } = temporaries;
    let inputs = [
        rows(wave, op, 0, half, a),
        rows(wave, op, 1, half, b),
        rows(wave, op, 2, half, c),
        [&ZEROS; 2],
    ];
    // SAFETY: the caller vouches for the CPU's features.
    unsafe { op.kernel.lanes.all(env, &inputs, outputs) };
    if op.kernel.result != Kind::Absent {
        wave.write_row(op.destination, half, active, &outputs.value[0]);
        if op.kernel.result.is_64_bit() {
            wave.write_row(op.destination + 1, half, active, &outputs.value[1]);
        }
    }
    outputs.flags & active
}

impl Unit<'_> {
    #[inline(always)]
    pub(super) fn may_run_plainly(&self, ops: &[VectorOp]) -> bool {
        let floats_allow = self.wave.plain_floats || !ops.iter().any(|op| op.has_floats);
        self.simd.0 && self.wave.mode & mode::INDEXING == 0 && floats_allow
    }

    /// # Safety
    ///
    /// The CPU has the features that [`super::Simd::detect`] looks for.
    #[cfg_attr(target_arch = "x86_64", target_feature(enable = "avx2,fma,bmi1,bmi2,lzcnt,popcnt"))]
    #[inline(never)]
    pub(super) unsafe fn plain(&mut self, op: &VectorOp) {
        let (wave, temporaries) = (&mut *self.wave, &mut self.work.vector);
        let env = Env {
            ieee: wave.mode & mode::IEEE != 0,
            immediate: op.kernel.immediate,
            ..Env::default()
        };
        let exec = wave.exec();
        let mut flags = 0;
        if exec.is_power_of_two() {
            flags = one_lane(wave, op, env, exec.trailing_zeros() as usize);
        } else {
            if exec as u32 != 0 {
                // SAFETY: the caller vouches for the CPU's features.
                flags = unsafe { one_half(wave, op, &env, 0, exec as u32, temporaries) }.into();
            }
            if exec >> ROW != 0 {
                // SAFETY: as above.
                flags |= u64::from(unsafe {
                    one_half(wave, op, &env, 1, (exec >> ROW) as u32, temporaries)
                }) << ROW;
            }
        }
        write_flags(wave, op, flags);
    }
}
