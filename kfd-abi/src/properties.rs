//! What differs between GPUs, as data. Reach a row through [`Target::properties`].
//!
//! Sources are named with each column. `amdkfd/`, `amdgpu/` and `gc_*.h` are in Linux 7.3, under
//! `drivers/gpu/drm/amd`; ROCr is AMD's HSA runtime, and kfdtest is its driver test suite.
//!
//! [`Target::properties`]: crate::Target::properties

use core::fmt;

pub(crate) mod rows;

/// A family of GPUs that share packet formats and instruction encodings, oldest first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
#[non_exhaustive]
pub enum Generation {
    /// Vega and CDNA 1 to 4: gfx900 to gfx950.
    Gfx9,
    /// RDNA 1: gfx1010 to gfx1013.
    Gfx10,
    /// RDNA 2: gfx1030 to gfx1036.
    Gfx10_3,
    /// RDNA 3 and 3.5: gfx1100 to gfx1153.
    Gfx11,
    /// RDNA 4: gfx1200 and gfx1201.
    Gfx12,
}

impl Generation {
    /// Every generation, oldest first.
    pub const ALL: &[Self] = &[Self::Gfx9, Self::Gfx10, Self::Gfx10_3, Self::Gfx11, Self::Gfx12];
}

impl fmt::Display for Generation {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Self::Gfx9 => "GFX9",
            Self::Gfx10 => "GFX10.1",
            Self::Gfx10_3 => "GFX10.3",
            Self::Gfx11 => "GFX11",
            Self::Gfx12 => "GFX12",
        })
    }
}

/// All that an encoder or a runtime must know about one processor.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Properties {
    /// The family.
    pub generation: Generation,
    /// Waves may have 32 lanes as well as 64 (LLVM).
    pub wave32: bool,
    /// Leading kernel arguments can be loaded into SGPRs (LLVM's `kernarg-preload`).
    pub kernarg_preload: bool,
    /// Which register takes the descriptor's third resource word (`gc_*_offset.h`).
    pub rsrc3: Rsrc3,
    /// A dispatch must set `COMPUTE_PGM_RSRC1.PRIV`, or its waves cannot be preempted
    /// (`amdkfd/kfd_debug.h`, `kfd_dbg_has_cwsr_workaround`; kfdtest, `NeedCwsrWA`).
    pub set_priv: bool,
    /// A dispatch sets `COMPUTE_PGM_RSRC2.TRAP_PRESENT` (kfdtest, `Dispatch::BuildIb`). On GFX12
    /// that bit turns on dynamic VGPRs instead (`gc_12_0_0_sh_mask.h`).
    pub set_trap_present: bool,
    /// Bytes in one unit of `COMPUTE_PGM_RSRC2.LDS_SIZE` (LLVM's AMDGPU user guide).
    pub lds_unit_bytes: u32,
    /// HIP's grid barrier is `ds_gws_barrier`, which a launcher must first set up (ROCm's device
    /// libraries, `__ockl_grid_sync`; CLR, `gwsInitSupported_`).
    pub gws_grid_barrier: bool,
    /// The vector registers.
    pub vgprs: Vgprs,
    /// Private memory.
    pub scratch: Scratch,
    /// The area in which the driver saves preempted waves.
    pub wave_save: WaveSave,
    /// The command processor.
    pub pm4: Pm4,
    /// The copy engines.
    pub sdma: Sdma,
    /// Which second-level trap handler fits.
    #[doc(hidden)] // It names the handlers that `kfd` embeds.
    pub trap_handler: rows::TrapHandler,
}

/// Where `COMPUTE_PGM_RSRC3` is.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Rsrc3 {
    /// There is no such register.
    Absent,
    /// Where `gc_9_4_2_offset.h` puts it. The later address is a CU mask on these GPUs.
    Gfx90a,
    /// Where `gc_10_1_0_offset.h` and its successors put it.
    Gfx10,
}

/// A SIMD's vector registers, as a wave of 64 lanes counts them. For one of 32, each figure doubles.
/// From `getTotalNumVGPRs`, `getVGPRAllocGranule` and `getVGPREncodingGranule` in LLVM.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Vgprs {
    /// How many its waves share.
    pub per_simd: u32,
    /// A wave gets a multiple of this.
    pub allocation_unit: u32,
    /// The unit of the count in `COMPUTE_PGM_RSRC1`.
    pub descriptor_unit: u32,
}

impl Vgprs {
    /// How many waves of either size get their registers on one SIMD, given the count in their
    /// `COMPUTE_PGM_RSRC1`.
    pub const fn waves_per_simd(&self, granulated_count: u32) -> u32 {
        let used = granulated_count.saturating_add(1).saturating_mul(self.descriptor_unit);
        self.per_simd / self.allocation_unit / used.div_ceil(self.allocation_unit)
    }
}

/// How scratch is addressed, and how `COMPUTE_TMPRING_SIZE` describes it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Scratch {
    /// Where a wave gets its address (LLVM's `architected-flat-scratch`).
    pub base: ScratchBase,
    /// Bytes in one unit of `WAVESIZE` (ROCr, `AqlQueue::FillComputeTmpRingSize`).
    pub wave_size_unit_bytes: u32,
    /// Width of `WAVESIZE` (`gc_*_sh_mask.h`).
    pub wave_size_bits: u32,
    /// What `WAVES` is counted over (ROCr, as above).
    pub waves_per: WavesPer,
}

/// Where a wave gets the address of scratch.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum ScratchBase {
    /// From user SGPRs: a buffer descriptor and the flat scratch base.
    UserSgprs,
    /// From `COMPUTE_DISPATCH_SCRATCH_BASE_LO` and `_HI`.
    Register,
}

/// The part of a GPU over which `COMPUTE_TMPRING_SIZE.WAVES` counts.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum WavesPer {
    /// The whole GPU. The count must be a multiple of the shader engines.
    Gpu,
    /// One chiplet. The count must be a multiple of its shader engines.
    Xcc,
    /// One shader engine.
    Engine,
}

/// The terms of the wave-save (CWSR) area's size, from `kfd_queue_ctx_save_restore_size` in
/// `amdkfd/kfd_queue.c`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct WaveSave {
    /// Waves saved for each CU.
    pub waves_per_cu: u32,
    /// A cap on one XCC's waves, for each of its shader engines.
    pub max_waves_per_engine: Option<u32>,
    /// Bytes of vector registers in a CU.
    pub vgpr_bytes_per_cu: u32,
    /// The smaller figure on which Linux 6.12.0 to 6.17.8 insist, where they had it wrong.
    pub old_vgpr_bytes_per_cu: Option<u32>,
    /// Bytes of scalar and hardware registers in a CU.
    pub other_register_bytes_per_cu: u32,
    /// Bytes of LDS in a CU; `None` means the node's `lds_size_in_kb`.
    pub lds_bytes_per_cu: Option<u32>,
    /// Bytes of control stack for each wave.
    pub control_stack_bytes_per_wave: u32,
    /// A cap on the control stack's size.
    pub max_control_stack_bytes: Option<u32>,
}

/// How a processor's compute queues differ.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Pm4 {
    /// Cache actions are given as `GCR_CNTL` (`amdgpu/nvd.h`), and not as in `amdgpu/soc15d.h`.
    pub gcr: bool,
    /// Fences act on a metadata cache (`amdgpu/gfx_v*.c`, `*_ring_emit_fence`).
    pub metadata_cache: bool,
    /// A release can write L2 back and keep its lines. GFX9's form covers the memory type NC
    /// (`amdgpu/gfx_v9_0.c`, `AMDGPU_FENCE_FLAG_TC_WB_ONLY`). Where VRAM has the type RW instead
    /// (`amdgpu/gmc_v9_0.c`), only gfx942 and gfx950 are known to work with it (tinygrad).
    pub write_back_only: bool,
    /// WAIT_REG_MEM64 is defined (`amdgpu/nvd.h`).
    pub wait64: bool,
    /// DMA_DATA's count has 26 bits (`amdgpu/nvd.h`), and not 21 (`amdgpu/soc15d.h`).
    pub wide_dma_count: bool,
    /// The longest DMA_DATA that all sources allow, as a multiple of 32 bytes. From GFX11 it is far
    /// below what the field holds (Mesa, `cp_dma_max_byte_count`).
    pub dma_chunk_bytes: u32,
    /// False where Mesa avoids DMA_DATA altogether (`ac_fill_feature_info`, `has_cp_dma`).
    pub dma_usable: bool,
    /// DMA_DATA goes through the L2 when asked to (Mesa, `cp_dma_use_L2`).
    pub dma_through_l2: bool,
    /// `COMPUTE_PGM_RSRC3` has `GLG_EN` (`gc_12_0_0_sh_mask.h`).
    pub group_launch_guarantee: bool,
    /// A cooperative dispatch sets `COMPUTE_RESOURCE_LIMITS.FORCE_SIMD_DIST`
    /// (`amdkfd/kfd_mqd_manager_v9.c`, `update_mqd`).
    pub cooperative_simd_dist: bool,
}

/// What a processor's SDMA engines need.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Sdma {
    /// The packet format.
    pub version: SdmaVersion,
    /// False where AMD's runtime avoids the engines (ROCr, `GpuAgent::InitDma`).
    pub usable: bool,
    /// The engine for copies out of VRAM, where AMD's runtime keeps engine 0 for uploads (ROCr,
    /// `GpuAgent::DmaCopyOnEngine`).
    pub download_engine: Option<u32>,
    /// Each submission is padded to at least this many bytes (ROCr, `BlitSdma::Initialize`).
    pub min_submission_bytes: u32,
    /// A poll of memory can, rarely, end too soon (ROCr, `BlitSdma::SubmitCommand`).
    pub poll_may_end_early: bool,
    /// Bits of a linear copy's count on which all sources agree (ROCr, `CreateBlitSdma`).
    pub copy_count_bits: u32,
}

/// The version of an SDMA engine, as far as its packets differ; oldest first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
#[non_exhaustive]
pub enum SdmaVersion {
    /// 4.0 to 4.2: gfx900 to gfx90c, except gfx90a.
    V4,
    /// 4.4: gfx90a, gfx942 and gfx950.
    V4_4,
    /// 5.0: GFX10.1.
    V5,
    /// 5.2: GFX10.3.
    V5_2,
    /// 6: GFX11.
    V6,
    /// 7.0: GFX12.
    V7,
}
