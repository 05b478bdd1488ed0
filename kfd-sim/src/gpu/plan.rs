//! What a dispatch runs, and what each of its workgroups occupies.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use kfd_sim_isa::Dispatch;

use super::Queue;
use crate::chips::Chip;
use crate::hazards::Xccs;

/// Workgroup ids run from `start` up to `end`.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Grid {
    pub(super) start: [u32; 3],
    pub(super) end: [u32; 3],
    pub(super) block: [u32; 3],
    pub(super) last_block: [u32; 3],
}

impl Grid {
    pub(super) fn workgroups(&self) -> u32 {
        let along = |axis: usize| self.end[axis].saturating_sub(self.start[axis]);
        (0..3).map(along).fold(1, u32::saturating_mul)
    }

    pub(super) fn after(&self, mut id: [u32; 3]) -> Option<[u32; 3]> {
        for axis in 0..3 {
            id[axis] += 1;
            if id[axis] < self.end[axis] {
                return Some(id);
            }
            id[axis] = self.start[axis];
        }
        None
    }

    pub(super) fn size(&self, id: [u32; 3]) -> [u32; 3] {
        std::array::from_fn(|axis| {
            if id[axis] + 1 == self.end[axis] { self.last_block[axis] } else { self.block[axis] }
        })
    }
}

#[derive(Clone, Copy, Debug)]
pub(super) struct ScratchLayout {
    /// How many workgroups it holds for each XCC.
    pub(super) slots: u32,
    pub(super) base: Option<u64>,
    pub(super) wave_size: u32,
}

impl ScratchLayout {
    pub(super) fn collides_with(self, other: Self) -> bool {
        self.base == other.base && self.wave_size != other.wave_size
    }
}

/// What one workgroup occupies.
#[derive(Clone, Copy, Debug)]
pub(super) struct Footprint {
    pub(super) lanes: u32,
    pub(super) waves: u32,
    pub(super) vgpr_bytes_per_wave: u32,
    pub(super) lds_bytes: u32,
}

impl Footprint {
    /// How many such workgroups the queue's compute units on `xcc` hold. With none enabled, none.
    pub(super) fn capacity(self, chip: &Chip, queue: &Queue, xcc: usize) -> u32 {
        let units = queue.compute_units[xcc].load(Relaxed);
        let simds = chip.simds_per_unit();
        let waves_per_simd = (chip.vgpr_bytes_per_unit() / simds / self.vgpr_bytes_per_wave)
            .min(chip.waves_per_simd());
        let by_lds =
            (units * chip.lds_kib() * 1024).checked_div(self.lds_bytes).unwrap_or(u32::MAX);
        (units * simds * waves_per_simd).div_ceil(self.waves).min(by_lds)
    }
}

/// What a dispatch runs, and where.
#[derive(Debug)]
pub(super) struct Plan {
    pub(super) dispatch: Arc<Dispatch>,
    pub(super) grid: Grid,
    pub(super) footprint: Footprint,
    pub(super) xccs: Xccs,
    /// How many places round the XCCs the first workgroup goes.
    pub(super) first_xcc: u32,
}
