//! One wave's registers.

use zerocopy::IntoBytes;

use crate::instruction::{Footprint, Scalar};
use crate::registers::{FIRST_AGPR, sgpr};
use crate::report::{Exception, Site};
use crate::row::{ROW, Row};

/// What a register holds before anything sets it: no valid address, and a NaN as a float.
pub(crate) const GARBAGE: u32 = 0xffc0_dead;

/// Rows for what lowered code prepares and computes: two for each half of three sources and a
/// result, of two operations.
pub(crate) const TEMPORARY_ROWS: usize = 32;

/// The rows after those hold the commonest constants, from -1 on.
const CONSTANT_ROWS: usize = 34;

/// The rows that come before the registers.
pub(crate) const SPARE_ROWS: usize = TEMPORARY_ROWS + CONSTANT_ROWS;

/// The row that has `value` in every lane, if there is one.
pub(crate) fn constant_row(value: u32) -> Option<usize> {
    let index = value.wrapping_add(1) as usize;
    (index < CONSTANT_ROWS).then_some(TEMPORARY_ROWS + index)
}

/// The bits of the MODE register, where GFX9 to GFX11 have them.
pub(crate) mod mode {
    pub(crate) const DENORMALS_SHIFT: u32 = 4;
    pub(crate) const DX10_CLAMP: u32 = 1 << 8;
    pub(crate) const IEEE: u32 = 1 << 9;
    pub(crate) const EXCEPTIONS_SHIFT: u32 = 12;
    pub(crate) const HALF_OVERFLOW: u32 = 1 << 23;
    pub(crate) const INDEXING: u32 = 1 << 27;
    pub(crate) const SKIP_VECTORS: u32 = 1 << 28;
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) enum State {
    Ready,
    /// Has given up the rest of its turn.
    Sleeping,
    AtBarrier,
    AtGlobalBarrier {
        resource: u32,
        ticket: u64,
    },
    Halted,
    #[default]
    Ended,
}

/// What only the trap path and hardware-register instructions touch.
#[derive(Debug, Default)]
pub(crate) struct TrapState {
    pub(crate) in_handler: bool,
    /// STATUS.HALT, which takes effect when the handler returns.
    pub(crate) halt: bool,
    /// The causes, laid out as TRAPSTS.
    pub(crate) status: u32,
    /// The program looks at the arithmetic flags, so they must be collected.
    pub(crate) flags_watched: bool,
    pub(crate) scheduling_mode: u32,
    /// The last exception, or `s_sethalt`, outside the handler.
    pub(crate) cause: Option<(Option<Exception>, Site)>,
}

/// The SGPRs start a cache line, so that a wave starts with an aligned copy.
#[derive(Debug)]
#[repr(C, align(64))]
pub(crate) struct Wave {
    pub(crate) sgprs: [u32; 256],
    /// The spare rows, then one for each half of each register. It never shrinks.
    pub(crate) rows: Vec<Row>,
    pub(crate) wave64: bool,
    /// Its number in the workgroup.
    pub(crate) index: u32,
    /// The lanes that it started with.
    pub(crate) threads: u64,
    pub(crate) pc: u64,
    pub(crate) state: State,
    pub(crate) mode: u32,
    /// What of MODE decides how instructions are lowered.
    pub(crate) lowering_mode: u32,
    /// Where its part of the scratch ring starts.
    pub(crate) scratch_offset: u64,
    /// GFX10 and later keep this apart from the SGPRs.
    pub(crate) scratch_base: u64,
    /// The barrier's generation when the wave last signalled it.
    pub(crate) signalled_in: u64,
    pub(crate) trap: TrapState,
}

impl Default for Wave {
    fn default() -> Self {
        Self {
            sgprs: [0; 256],
            rows: Vec::new(),
            wave64: false,
            index: 0,
            threads: 0,
            pc: 0,
            state: State::Ended,
            mode: 0,
            lowering_mode: 0,
            scratch_offset: 0,
            scratch_base: 0,
            signalled_in: 0,
            trap: TrapState::default(),
        }
    }
}

impl Wave {
    #[inline(always)]
    pub(crate) fn halves(&self) -> usize {
        1 + usize::from(self.wave64)
    }

    #[inline(always)]
    pub(crate) fn lanes(&self) -> usize {
        ROW * self.halves()
    }

    #[inline(always)]
    pub(crate) fn scalar(&self, scalar: Scalar) -> u64 {
        let high =
            if scalar.wide { self.sgprs[usize::from(scalar.register.wrapping_add(1))] } else { 0 };
        u64::from(self.sgprs[usize::from(scalar.register)])
            | u64::from(high) << 32
            | scalar.constant
    }

    #[inline(always)]
    pub(crate) fn sgpr(&self, register: u8) -> u32 {
        self.sgprs[usize::from(register)]
    }

    #[inline(always)]
    pub(crate) fn pair(&self, register: u8) -> u64 {
        self.scalar(Scalar::register(register, true))
    }

    #[inline(always)]
    pub(crate) fn set_scalar(&mut self, register: u8, wide: bool, value: u64) {
        self.sgprs[usize::from(register)] = value as u32;
        self.sgprs[usize::from(if wide { register.wrapping_add(1) } else { sgpr::SINK })] =
            (value >> 32) as u32;
    }

    /// A lane mask, of the wave's size.
    #[inline(always)]
    pub(crate) fn mask(&self, register: u8) -> u64 {
        self.scalar(Scalar::register(register, self.wave64))
    }

    #[inline(always)]
    pub(crate) fn exec(&self) -> u64 {
        self.mask(sgpr::EXEC)
    }

    #[inline(always)]
    pub(crate) fn scc(&self) -> bool {
        self.sgpr(sgpr::SCC) != 0
    }

    #[inline(always)]
    pub(crate) fn set_scc(&mut self, value: bool) {
        self.sgprs[usize::from(sgpr::SCC)] = value.into();
    }

    /// Makes the vector registers of `footprint` exist. Others must not be touched.
    #[inline]
    pub(crate) fn reserve(&mut self, footprint: Footprint) {
        let registers =
            footprint.vgprs.max(if footprint.agprs > 0 { FIRST_AGPR + footprint.agprs } else { 0 });
        let rows = self.row_index(registers, 0);
        if self.rows.len() < rows {
            self.grow(rows);
        }
    }

    #[cold]
    fn grow(&mut self, rows: usize) {
        self.rows.resize(rows, Row([GARBAGE; ROW]));
        for (index, row) in (0u32..).zip(&mut self.rows[TEMPORARY_ROWS..SPARE_ROWS]) {
            *row = Row([index.wrapping_sub(1); ROW]);
        }
    }

    pub(crate) fn spoil_vgprs(&mut self) {
        self.rows[SPARE_ROWS..].fill(Row([GARBAGE; ROW]));
    }

    #[inline(always)]
    pub(crate) fn row_index(&self, register: u16, half: usize) -> usize {
        SPARE_ROWS + (usize::from(register) << u8::from(self.wave64)) + half
    }

    #[inline(always)]
    pub(crate) fn row(&self, register: u16, half: usize) -> &Row {
        &self.rows[self.row_index(register, half)]
    }

    #[inline(always)]
    pub(crate) fn row_mut(&mut self, register: u16, half: usize) -> &mut Row {
        let index = self.row_index(register, half);
        &mut self.rows[index]
    }

    /// Every lane of a register, in order.
    #[inline(always)]
    pub(crate) fn register_bytes(&mut self, register: u16) -> &mut [u8] {
        let (first, halves) = (self.row_index(register, 0), self.halves());
        self.rows[first..][..halves].as_mut_bytes()
    }

    #[inline(always)]
    pub(crate) fn lane(&self, register: u16, lane: usize) -> u32 {
        self.row(register, lane / ROW).0[lane % ROW]
    }

    #[inline(always)]
    pub(crate) fn set_lane(&mut self, register: u16, lane: usize, value: u32) {
        self.row_mut(register, lane / ROW).0[lane % ROW] = value;
    }

    /// One lane of a register, or of a pair if `wide`.
    #[inline(always)]
    pub(crate) fn lane_value(&self, register: u16, wide: bool, lane: usize) -> u64 {
        u64::from(self.lane(register, lane))
            | if wide { u64::from(self.lane(register + 1, lane)) << 32 } else { 0 }
    }

    #[inline(always)]
    pub(crate) fn set_lane_value(&mut self, register: u16, wide: bool, lane: usize, value: u64) {
        self.set_lane(register, lane, value as u32);
        if wide {
            self.set_lane(register + 1, lane, (value >> 32) as u32);
        }
    }

    /// The arithmetic exceptions that trap.
    pub(crate) fn enabled_exceptions(&self) -> u8 {
        (self.mode >> mode::EXCEPTIONS_SHIFT) as u8 & 0x7f
    }

    /// Whether rounding must be done, and flags collected, in software.
    #[inline(always)]
    pub(crate) fn needs_exact_floats(&self) -> bool {
        self.mode & (0xf | 0x7f << mode::EXCEPTIONS_SHIFT) != 0 || self.trap.flags_watched
    }

    pub(crate) fn set_mode(&mut self, value: u32) {
        self.mode = value;
        let bits = 0xf << mode::DENORMALS_SHIFT | mode::IEEE | mode::HALF_OVERFLOW | mode::INDEXING;
        self.lowering_mode = value & bits | u32::from(self.needs_exact_floats());
    }
}
