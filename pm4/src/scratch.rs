//! Sizing scratch, the memory behind kernels' stacks.
//!
//! Each running wave gets a slot of one size. A queue needs scratch of its own, and must be drained
//! before its [`ScratchLayout`] changes. Sizes are for one XCC, which is what a PM4 queue drives.

use kfd_abi::packet::EncodeError;
use kfd_abi::properties::{Properties, Scratch, WavesPer};
use kfd_abi::{Generation, GpuAddr, Target};

use crate::address::shifted_address;
use crate::error::DispatchError;
use crate::registers::{self, BufferWord1, BufferWord3Gfx9, BufferWord3Gfx10, TmpringSize};

/// A wave's offset into scratch, and a buffer descriptor's size, have 32 bits.
const MAX_BYTES: u64 = u32::MAX as u64;

/// The figures of a GPU that scratch depends on, from its topology node.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct DeviceShape {
    /// Over all XCCs: `simd_count / simd_per_cu`.
    pub compute_units: u32,
    /// Shader engines over all XCCs: `array_count / simd_arrays_per_engine`.
    pub engines: u32,
    /// `num_xcc`.
    pub xccs: u32,
    /// `max_slots_scratch_cu`.
    pub slots_per_cu: u32,
}

impl DeviceShape {
    /// One XCC, whose compute units have 32 slots each.
    pub const fn new(compute_units: u32, engines: u32) -> Self {
        Self { compute_units, engines, xccs: 1, slots_per_cu: 32 }
    }

    /// Shares the compute units and engines among `xccs` XCCs.
    #[must_use]
    pub const fn with_xccs(self, xccs: u32) -> Self {
        Self { xccs, ..self }
    }

    /// Sets the scratch slots of a compute unit.
    #[must_use]
    pub const fn with_slots_per_cu(self, slots_per_cu: u32) -> Self {
        Self { slots_per_cu, ..self }
    }
}

/// How much scratch a dispatch can use, and how little it can do with.
///
/// ```
/// # use kfd_abi::{GpuAddr, Target};
/// # use kfd_pm4::scratch::{DeviceShape, ScratchNeed};
/// let shape = DeviceShape::new(96, 6);
/// let need = ScratchNeed::new(Target::GFX1100, shape, 1024, 32, 8)?;
/// assert_eq!((need.min_bytes(), need.full_bytes()), (6 * 8 * 32768, 96 * 32 * 32768));
/// let layout = need.layout(GpuAddr::new(0x1_0000_0000), 16 << 20)?;
/// assert!(layout.serves(&need) && layout.bytes() <= 16 << 20);
/// # Ok::<(), kfd_pm4::dispatch::DispatchError>(())
/// ```
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct ScratchNeed {
    rules: &'static Scratch,
    wave_bytes: u32,
    engines: u32,
    /// Slots on each engine, which must hold a whole workgroup.
    min_slots: u32,
    /// Slots on each engine that keep it full, as far as the register can count.
    full_slots: u32,
}

impl ScratchNeed {
    /// For waves of `wave_lanes` lanes with `lane_bytes` each, `group_waves` to a workgroup.
    pub fn new(
        target: Target,
        shape: DeviceShape,
        lane_bytes: u32,
        wave_lanes: u32,
        group_waves: u32,
    ) -> Result<Self, DispatchError> {
        let rules = &target.properties()?.scratch;
        let DeviceShape { compute_units, engines, xccs, slots_per_cu } = shape;
        if [compute_units, xccs, slots_per_cu, wave_lanes, group_waves].contains(&0)
            || engines < xccs
        {
            return Err(DispatchError::EmptyShape);
        }
        let slots = u64::from(compute_units.div_ceil(engines)) * u64::from(slots_per_cu);
        let engines = engines / xccs;
        let countable = TmpringSize::WAVES.max() / counted_engines(rules, engines);
        if group_waves > countable {
            return Err(DispatchError::TooManyWaves { waves: group_waves, max: countable });
        }

        let unit = u64::from(rules.wave_size_unit_bytes);
        let addressable = MAX_BYTES / (u64::from(engines) * u64::from(group_waves)) / unit;
        let max_wave_bytes = addressable.min((1 << rules.wave_size_bits) - 1) * unit;
        // Lanes are interleaved dword by dword.
        let wave_bytes = u64::from(lane_bytes.div_ceil(4)) * u64::from(wave_lanes) * 4;
        if wave_bytes > max_wave_bytes {
            let max = (max_wave_bytes / u64::from(wave_lanes)) as u32 & !3;
            return Err(DispatchError::StackTooLarge { bytes: lane_bytes, max });
        }
        Ok(Self {
            rules,
            wave_bytes: wave_bytes.next_multiple_of(unit) as u32,
            engines,
            min_slots: group_waves,
            full_slots: slots.clamp(group_waves.into(), countable.into()) as u32,
        })
    }

    /// The least need whose layouts serve both. They must be for one GPU.
    #[must_use]
    pub fn union(self, other: Self) -> Self {
        Self {
            wave_bytes: self.wave_bytes.max(other.wave_bytes),
            min_slots: self.min_slots.max(other.min_slots),
            full_slots: self.full_slots.max(other.full_slots),
            ..self
        }
    }

    /// The size of a slot.
    pub const fn wave_bytes(&self) -> u32 {
        self.wave_bytes
    }

    /// The smallest allocation that works: one workgroup on each shader engine.
    pub fn min_bytes(&self) -> u64 {
        self.row_bytes() * u64::from(self.min_slots)
    }

    /// The allocation above which more brings nothing. It is under 4 GiB.
    pub fn full_bytes(&self) -> u64 {
        self.row_bytes() * u64::from(self.slots_in(MAX_BYTES))
    }

    /// The bytes of one slot on every engine.
    fn row_bytes(&self) -> u64 {
        u64::from(self.wave_bytes) * u64::from(self.engines)
    }

    fn slots_in(&self, bytes: u64) -> u32 {
        let slots = bytes.min(MAX_BYTES).checked_div(self.row_bytes()).unwrap_or(0);
        slots.min(self.full_slots.into()) as u32
    }

    /// Lays out as many slots as fit in `bytes` at `base`, a multiple of 256. Fewer slots only
    /// mean fewer waves at a time.
    pub fn layout(&self, base: GpuAddr, bytes: u64) -> Result<ScratchLayout, DispatchError> {
        if self.wave_bytes == 0 {
            return Ok(ScratchLayout::NONE);
        }
        let slots = self.slots_in(bytes);
        if slots < self.min_slots {
            return Err(DispatchError::ScratchTooSmall { bytes, min: self.min_bytes() });
        }
        let waves = slots * counted_engines(self.rules, self.engines);
        let tmpring = (self.wave_bytes / self.rules.wave_size_unit_bytes)
            << TmpringSize::WAVESIZE.low_bit()
            | waves << TmpringSize::WAVES.low_bit();
        Ok(ScratchLayout {
            base,
            base_registers: shifted_address("scratch", base)?,
            tmpring,
            bytes: (self.row_bytes() * u64::from(slots)) as u32,
            wave_bytes: self.wave_bytes,
            slots,
        })
    }
}

/// The engines over which `WAVES` counts.
fn counted_engines(rules: &Scratch, engines: u32) -> u32 {
    if rules.waves_per == WavesPer::Engine { 1 } else { engines }
}

/// Where a queue's scratch is, and how it is cut into slots. It suits waves of either size.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct ScratchLayout {
    pub(crate) base: GpuAddr,
    pub(crate) base_registers: [u32; 2],
    pub(crate) tmpring: u32,
    pub(crate) bytes: u32,
    pub(crate) wave_bytes: u32,
    /// On each engine.
    pub(crate) slots: u32,
}

impl ScratchLayout {
    /// For kernels that use no scratch.
    pub const NONE: Self = Self {
        base: GpuAddr::NULL,
        base_registers: [0; 2],
        tmpring: 0,
        bytes: 0,
        wave_bytes: 0,
        slots: 0,
    };

    /// The first byte.
    pub const fn base(&self) -> GpuAddr {
        self.base
    }

    /// The bytes that waves may touch.
    pub const fn bytes(&self) -> u64 {
        self.bytes as u64
    }

    /// The size of a slot.
    pub const fn wave_bytes(&self) -> u32 {
        self.wave_bytes
    }

    /// The value of `COMPUTE_TMPRING_SIZE`.
    pub const fn tmpring_size(&self) -> TmpringSize {
        TmpringSize::from_bits(self.tmpring)
    }

    /// The buffer descriptor that an AQL queue holds, as ROCr's `AqlQueue::InitScratchSRD` has it.
    pub fn queue_descriptor(&self, target: Target) -> Result<[u32; 4], EncodeError> {
        let gpu = target.properties()?;
        let mut word1 = BufferWord1::from_bits(self.base.hi());
        let mut word3 = BufferWord3Gfx10::from_bits(scratch_format(gpu, 64));
        if gpu.generation >= Generation::Gfx11 {
            // There the swizzle is a field of two bits, and this is its low one.
            word1.set_cache_swizzle(true);
            word3.set_resource_level(false);
        } else {
            word1.set_swizzle_enable(true);
        }
        if gpu.wave32 {
            // Firmware fills it in for each kernel.
            word3 = word3.with_index_stride(0)?;
        }
        Ok([self.base.lo(), word1.into(), self.bytes, word3.into()])
    }

    /// Whether a dispatch with this need runs in it, unchanged.
    #[inline]
    pub const fn serves(&self, need: &ScratchNeed) -> bool {
        need.wave_bytes == 0 || self.wave_bytes >= need.wave_bytes && self.slots >= need.min_slots
    }
}

/// Dwords, interleaved lane by lane: as ROCr's `AqlQueue::FillBufRsrcWord3`, with the stride that
/// the firmware adds for AQL queues only.
pub(crate) fn scratch_format(gpu: &Properties, wave_lanes: u32) -> u32 {
    let build = || -> Result<u32, EncodeError> {
        // The field counts doublings from 8 lanes.
        let stride = (wave_lanes / 8).ilog2();
        let common = BufferWord3Gfx9::new()
            .with_dst_sel_x(registers::SQ_SEL_X)?
            .with_dst_sel_y(registers::SQ_SEL_Y)?
            .with_dst_sel_z(registers::SQ_SEL_Z)?
            .with_dst_sel_w(registers::SQ_SEL_W)?
            .with_index_stride(stride)?
            .with_add_tid_enable(true);
        Ok(if gpu.generation == Generation::Gfx9 {
            // ROCr sets bit 19 as GFX8's element size of 4 bytes, and so do all who followed it.
            let word =
                common.with_user_vm_enable(true).with_num_format(registers::BUF_NUM_FORMAT_UINT)?;
            word.with_data_format(registers::BUF_DATA_FORMAT_32)?.into()
        } else {
            let word = BufferWord3Gfx10::from_bits(common.into()).with_resource_level(true);
            let word = word.with_format(registers::GFX10_FORMAT_32_UINT)?;
            word.with_oob_select(registers::OOB_SELECT_DISABLED)?.into()
        })
    };
    build().expect("each generated value fits its generated field")
}
