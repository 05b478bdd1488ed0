//! The dispatcher: checks a dispatch's registers, and gives each wave its first state.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use zerocopy::IntoBytes;

use crate::chip::Chip;
use crate::chip::Generation::{Gfx9, Gfx11, Gfx12};
use crate::instruction::Footprint;
use crate::observer::Checks;
use crate::registers::sgpr;
use crate::report::Hazard;
use crate::row::{ROW, Row, first_lanes};
use crate::wave::{GARBAGE, SPARE_ROWS, State, TrapState, Wave, mode};

/// The second-level trap handler, from `SET_TRAP_HANDLER`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct TrapHandler {
    /// The byte address of its code.
    pub code: u64,
    /// The byte address of its data.
    pub data: u64,
}

/// The raw state that a dispatch starts from. `None` is a register that was never written.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Registers {
    /// `COMPUTE_PGM_LO` and `_HI`, as a byte address.
    pub program: u64,
    /// `COMPUTE_PGM_RSRC1`.
    pub rsrc1: u32,
    /// `COMPUTE_PGM_RSRC2`.
    pub rsrc2: u32,
    /// `COMPUTE_PGM_RSRC3`, from the address that this chip has it at.
    pub rsrc3: Option<u32>,
    /// `COMPUTE_USER_DATA_0` to `_15`.
    pub user_data: [Option<u32>; 16],
    /// `COMPUTE_NUM_THREAD_X`, `_Y` and `_Z`: the size of a full workgroup.
    pub block: [u32; 3],
    /// The dispatch initiator's `CS_W32_EN`.
    pub wave32: bool,
    /// `COMPUTE_TMPRING_SIZE`.
    pub tmpring_size: Option<u32>,
    /// `COMPUTE_DISPATCH_SCRATCH_BASE_LO` and `_HI`, as a byte address.
    pub scratch_base: Option<u64>,
    /// Shader engines behind the queue, since GFX11 and later count scratch waves per engine.
    pub shader_engines: u32,
    /// The process's trap handler.
    pub trap_handler: Option<TrapHandler>,
}

/// A dispatch that hardware could not start.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum DispatchError {
    /// A workgroup of this shape has no threads, or too many.
    #[error("a workgroup of {0:?} threads is not 1 to 1024 in all")]
    BlockSize([u32; 3]),
    /// GFX9 has waves of 64 lanes only.
    #[error("the dispatch asks for wave32, which GFX9 does not have")]
    Wave32OnGfx9,
    /// More user SGPRs than there are.
    #[error("RSRC2 asks for {0} user SGPRs, but there are 16")]
    UserSgprs(u32),
    /// More bytes of LDS than a workgroup can have.
    #[error(
        "RSRC2 asks for {asked} bytes of LDS, but a workgroup can have {limit}; check the unit"
    )]
    LdsSize {
        /// What the registers ask for.
        asked: u32,
        /// The most that the chip gives.
        limit: u32,
    },
    /// More VGPRs than a wave can have.
    #[error("RSRC1 asks for {asked} VGPRs, but a wave can have {limit}; check the wave size")]
    Vgprs {
        /// What the registers ask for.
        asked: u32,
        /// The most that the chip gives.
        limit: u32,
    },
    /// The scratch ring cannot hold one workgroup.
    #[error("TMPRING_SIZE has room for {room} waves, but one workgroup has {needed}")]
    ScratchWaves {
        /// Waves that the ring holds.
        room: u32,
        /// Waves in a workgroup.
        needed: u32,
    },
}

/// A checked dispatch, shared by its workgroups.
#[derive(Debug)]
pub struct Dispatch {
    pub(crate) chip: &'static Chip,
    pub(crate) registers: Registers,
    pub(crate) checks: Checks,
    pub(crate) wave64: bool,
    /// The registers that a wave may name.
    pub(crate) allocation: Footprint,
    pub(crate) lds_bytes: u32,
    /// Each wave's part of the scratch ring.
    pub(crate) scratch_bytes: u32,
    waves_per_group: u32,
    scratch_slots: Option<u32>,
    hazards: Vec<Hazard>,
    /// The SGPRs up to EXEC's end, before the dispatcher adds those of a workgroup or wave.
    first_sgprs: [Row; 4],
    /// The rows that the waves of a full workgroup start with, one wave's after another's.
    first_rows: Vec<Row>,
    started: AtomicBool,
}

fn bits(value: u32, low: u32, count: u32) -> u32 {
    value >> low & ((1 << count) - 1)
}

/// Each thread's x, y and z in ten bits each, in whole waves of either size.
pub(crate) fn thread_ids([width, height, depth]: [u32; 3]) -> Vec<Row> {
    let mut rows =
        vec![Row::default(); ((width * height * depth) as usize).div_ceil(ROW).next_multiple_of(2)];
    let ids = (0..depth).flat_map(|z| {
        (0..height).flat_map(move |y| (0..width).map(move |x| x | y << 10 | z << 20))
    });
    ids.enumerate().for_each(|(thread, id)| rows[thread / ROW].0[thread % ROW] = id);
    rows
}

impl Registers {
    pub(crate) fn privileged(&self) -> bool {
        self.rsrc1 & 1 << 20 != 0
    }

    pub(crate) fn scratch_enabled(&self) -> bool {
        self.rsrc2 & 1 != 0
    }

    pub(crate) fn user_sgprs(&self) -> u32 {
        bits(self.rsrc2, 1, 5)
    }

    /// Whether the workgroup's id in this dimension is asked for.
    pub(crate) fn wants_group_id(&self, dimension: usize) -> bool {
        self.rsrc2 >> (7 + dimension) & 1 != 0
    }

    fn wants_group_info(&self) -> bool {
        self.rsrc2 & 1 << 10 != 0
    }

    /// How many of the thread's ids are asked for.
    pub(crate) fn thread_id_count(&self) -> u32 {
        (bits(self.rsrc2, 11, 2) + 1).min(3)
    }

    /// The rows with the thread ids of a workgroup of that size, wave after wave.
    fn first_rows(&self, chip: &Chip, size: [u32; 3]) -> Vec<Row> {
        let count = self.thread_id_count();
        let (registers, width) = if chip.packed_thread_ids { (1, 10 * count) } else { (count, 10) };
        let mut rows = Vec::new();
        for wave in thread_ids(size).chunks(if self.wave32 { 1 } else { 2 }) {
            for register in 0..registers {
                rows.extend(
                    wave.iter().map(|ids| Row(ids.0.map(|id| bits(id, 10 * register, width)))),
                );
            }
        }
        rows
    }

    fn hazards(&self, chip: &Chip, vgprs: u32) -> Vec<Hazard> {
        let mut hazards = Vec::new();
        let wrong = |value, problem| Some(Hazard::WrongRsrc3 { value, problem });
        hazards.extend(match (chip.rsrc3_bits, self.rsrc3) {
            (Some(_), None) => Some(Hazard::Rsrc3NeverWritten),
            (Some(known), Some(value)) if value & !known != 0 => {
                wrong(value, "reserved bits are set")
            }
            (_, Some(value)) if chip.unified_agprs && self.accum_offset() > vgprs => {
                wrong(value, "ACCUM_OFFSET is beyond the VGPRs that RSRC1 allocates")
            }
            (_, Some(value)) if self.wave32 && value & 0xf != 0 => {
                wrong(value, "only a wave64 has shared VGPRs")
            }
            _ => None,
        });
        // tinygrad sets the bit on GFX11.5 too, and runs there.
        let is_tolerated = self.privileged() && chip.generation == Gfx11;
        if self.privileged() != chip.needs_priv && !is_tolerated {
            hazards.push(Hazard::WrongPriv { wanted: chip.needs_priv });
        }
        hazards.extend(match (chip.generation, self.rsrc2 & 1 << 6 != 0) {
            (Gfx9, false) if self.trap_handler.is_some() => Some(Hazard::TrapNotPresent),
            (Gfx12, true) => Some(Hazard::TrapPresentOnGfx12),
            _ => None,
        });
        hazards
    }

    fn accum_offset(&self) -> u32 {
        (bits(self.rsrc3.unwrap_or(0), 0, 6) + 1) * 4
    }

    /// The registers of each file that a wave gets, and its vector registers in all.
    fn allocation(&self, chip: &Chip) -> Result<(Footprint, u32), DispatchError> {
        let total =
            (bits(self.rsrc1, 0, 6) + 1) * if self.wave32 || chip.unified_agprs { 8 } else { 4 };
        if total > 256 && !chip.unified_agprs {
            return Err(DispatchError::Vgprs { asked: total, limit: 256 });
        }
        let (vgprs, agprs) = match chip.generation {
            Gfx9 if chip.unified_agprs => {
                (self.accum_offset().min(total), total.saturating_sub(self.accum_offset()))
            }
            Gfx9 => (total, total),
            _ => (total, 0),
        };
        // GFX9 counts SGPRs in eights and allocates them in sixteens. Later waves get them all.
        let sgprs = if chip.generation == Gfx9 {
            ((bits(self.rsrc1, 6, 4) + 1) * 8).next_multiple_of(16)
        } else {
            128
        };
        Ok((Footprint { sgprs: sgprs as u16, vgprs: vgprs as u16, agprs: agprs as u16 }, total))
    }

    /// Bytes for each wave, and how many workgroups fit.
    fn scratch(
        &self,
        chip: &Chip,
        waves_per_group: u32,
    ) -> Result<(u32, Option<u32>), DispatchError> {
        let ring = self.tmpring_size.unwrap_or(0);
        let (room, bytes) =
            (bits(ring, 0, 12), bits(ring, 12, chip.scratch_size_bits) * chip.scratch_unit);
        if !self.scratch_enabled() || bytes == 0 {
            return Ok((0, None));
        }
        if room < waves_per_group {
            return Err(DispatchError::ScratchWaves { room, needed: waves_per_group });
        }
        let rings = if chip.generation >= Gfx11 { self.shader_engines.max(1) } else { 1 };
        Ok((bytes, Some((room / waves_per_group).saturating_mul(rings))))
    }
}

impl Dispatch {
    /// Checks `registers` as the dispatcher of `chip` would meet them.
    ///
    /// # Errors
    ///
    /// If no workgroup could ever start.
    pub fn new(chip: &'static Chip, registers: &Registers) -> Result<Arc<Self>, DispatchError> {
        Self::with_checks(chip, registers, Checks::default())
    }

    /// As [`Dispatch::new`], for workgroups that are checked as they run.
    ///
    /// # Errors
    ///
    /// The same.
    pub fn with_checks(
        chip: &'static Chip,
        registers: &Registers,
        checks: Checks,
    ) -> Result<Arc<Self>, DispatchError> {
        let threads = registers.block.into_iter().fold(1, u32::saturating_mul);
        let lds_bytes = bits(registers.rsrc2, 15, 9) * chip.lds_unit;
        if !(1..=1024).contains(&threads) {
            return Err(DispatchError::BlockSize(registers.block));
        } else if registers.wave32 && chip.generation == Gfx9 {
            return Err(DispatchError::Wave32OnGfx9);
        } else if registers.user_sgprs() > 16 {
            return Err(DispatchError::UserSgprs(registers.user_sgprs()));
        } else if lds_bytes > chip.lds_bytes {
            return Err(DispatchError::LdsSize { asked: lds_bytes, limit: chip.lds_bytes });
        }
        let waves_per_group = threads.div_ceil(if registers.wave32 { 32 } else { 64 });
        let (allocation, vgprs) = registers.allocation(chip)?;
        let (scratch_bytes, scratch_slots) = registers.scratch(chip, waves_per_group)?;
        let mut first_sgprs = [Row([GARBAGE; ROW]); 4];
        let user = &registers.user_data[..registers.user_sgprs() as usize];
        for (register, value) in first_sgprs[0].0.iter_mut().zip(user) {
            *register = value.unwrap_or(GARBAGE);
        }
        Ok(Arc::new(Self {
            chip,
            registers: registers.clone(),
            checks,
            wave64: !registers.wave32,
            allocation,
            lds_bytes,
            scratch_bytes,
            waves_per_group,
            scratch_slots,
            hazards: registers.hazards(chip, vgprs),
            first_sgprs,
            first_rows: registers.first_rows(chip, registers.block),
            started: AtomicBool::new(false),
        }))
    }

    /// What is doubtful about the registers themselves.
    pub fn hazards(&self) -> &[Hazard] {
        &self.hazards
    }

    /// Waves in a full workgroup.
    pub fn waves_per_group(&self) -> u32 {
        self.waves_per_group
    }

    /// How many workgroups the scratch ring holds at once, or `None` if the dispatch has no scratch.
    pub fn scratch_slots(&self) -> Option<u32> {
        self.scratch_slots
    }

    /// The LDS that a workgroup may use, which is often less than it has.
    pub(crate) fn usable_lds(&self) -> u32 {
        self.checks.lds_bytes.map_or(self.lds_bytes, |asked| asked.min(self.lds_bytes))
    }

    /// True for one caller only.
    pub(crate) fn claim_first_group(&self) -> bool {
        !self.started.load(Ordering::Relaxed) && !self.started.swap(true, Ordering::Relaxed)
    }

    /// The SGPRs that follow the user's, in order.
    pub(crate) fn system_sgprs(
        &self,
        id: [u32; 3],
        group_info: u32,
        scratch_offset: u32,
    ) -> impl Iterator<Item = u32> {
        let registers = &self.registers;
        let group_id = |dimension| {
            (registers.wants_group_id(dimension) && self.chip.generation < Gfx12)
                .then_some(id[dimension])
        };
        let info = registers.wants_group_info().then_some(group_info);
        let offset = (registers.scratch_enabled() && !self.chip.architected_scratch)
            .then_some(scratch_offset);
        [group_id(0), group_id(1), group_id(2), info, offset].into_iter().flatten()
    }

    /// Makes `waves` those of the workgroup `id`, and returns how many it has.
    pub(crate) fn start_waves(
        &self,
        waves: &mut Vec<Wave>,
        id: [u32; 3],
        size: [u32; 3],
        slot: u32,
        spoil: bool,
    ) -> usize {
        let size: [u32; 3] = std::array::from_fn(|axis| size[axis].min(self.registers.block[axis]));
        let partial =
            (size != self.registers.block).then(|| self.registers.first_rows(self.chip, size));
        let registers =
            if self.chip.packed_thread_ids { 1 } else { self.registers.thread_id_count() };
        let rows_each = (registers as usize) << u8::from(self.wave64);
        let first_rows = partial.as_ref().unwrap_or(&self.first_rows);
        let (threads, lanes) =
            (size.iter().product::<u32>() as usize, ROW << u8::from(self.wave64));
        let count = threads.div_ceil(lanes);
        if waves.len() < count {
            waves.resize_with(count, Wave::default);
        }
        let (mut system, first_mode) = ([GARBAGE; 5], self.first_mode());
        self.system_sgprs(id, 0, 0).enumerate().for_each(|(index, value)| system[index] = value);
        for (index, wave) in waves[..count].iter_mut().enumerate() {
            (wave.wave64, wave.index, wave.pc) =
                (self.wave64, index as u32, self.registers.program & !3);
            (wave.state, wave.trap, wave.signalled_in) = (State::Ready, TrapState::default(), 0);
            wave.reserve(self.allocation);
            if spoil {
                wave.spoil_vgprs();
            }
            let place = u64::from(slot) * u64::from(self.waves_per_group) + index as u64;
            wave.scratch_offset = place.wrapping_mul(self.scratch_bytes.into());
            wave.set_mode(first_mode);
            let sgprs = self.first_sgprs.as_bytes();
            wave.sgprs.as_mut_bytes()[..sgprs.len()].copy_from_slice(sgprs);
            wave.sgprs[self.registers.user_sgprs() as usize..][..5].copy_from_slice(&system);
            self.set_sgprs(wave, id, count as u32);
            wave.threads = first_lanes((threads - index * lanes).min(lanes));
            wave.set_scalar(sgpr::EXEC, true, wave.threads);
            wave.rows[SPARE_ROWS..][..rows_each]
                .copy_from_slice(&first_rows[index * rows_each..][..rows_each]);
        }
        count
    }

    fn first_mode(&self) -> u32 {
        let Registers { rsrc1, rsrc2, .. } = self.registers;
        // GFX12 has neither bit, and acts as if DX10_CLAMP were set and IEEE clear.
        let switches = match self.chip.generation {
            Gfx12 => mode::DX10_CLAMP,
            _ => (bits(rsrc1, 21, 1) * mode::DX10_CLAMP) | (bits(rsrc1, 23, 1) * mode::IEEE),
        };
        bits(rsrc1, 12, 8)
            | switches
            | (bits(rsrc1, 26, 1) * mode::HALF_OVERFLOW)
            | bits(rsrc2, 24, 7) << mode::EXCEPTIONS_SHIFT
    }

    fn set_sgprs(&self, wave: &mut Wave, id: [u32; 3], waves: u32) {
        let registers = &self.registers;
        wave.set_scc(false);
        // Only the group's information and the scratch offset differ between its waves.
        if registers.wants_group_info() || registers.scratch_enabled() {
            let info = u32::from(wave.index == 0) << 31 | wave.index << 20 | waves;
            let values = self.system_sgprs(id, info, wave.scratch_offset as u32);
            let system = &mut wave.sgprs[registers.user_sgprs() as usize..];
            values.enumerate().for_each(|(register, value)| system[register] = value);
        }
        wave.scratch_base = u64::from(GARBAGE) * 0x1_0000_0001;
        if let Some(base) = registers.scratch_base.filter(|_| self.chip.architected_scratch) {
            wave.scratch_base = base.wrapping_add(wave.scratch_offset);
            if self.chip.generation == Gfx9 {
                wave.set_scalar(sgpr::FLAT_SCRATCH, true, wave.scratch_base);
            }
        }
        if self.chip.generation == Gfx12 {
            let ttmp = &mut wave.sgprs[usize::from(sgpr::TTMP)..];
            (ttmp[8], ttmp[9]) = (wave.index << 25, id[0]);
            if registers.wants_group_id(1) || registers.wants_group_id(2) {
                ttmp[7] =
                    id[1] & 0xffff | if registers.wants_group_id(2) { id[2] << 16 } else { 0 };
            }
        }
    }
}
